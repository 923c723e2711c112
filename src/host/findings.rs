//! What `probe` found out about a PMU, which sysfs and CPUID do not tell.

/// The default is what holds where nothing was tried: every claim is believed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// How many general counters the kernel lets one group have.
    pub general_counters: Option<u32>,
    /// Sysfs lists the term `any`, and the kernel refuses it.
    pub refuses_any_thread: bool,
    /// Sysfs lists Intel's top-down metrics, and they do not open or stay at 0.
    pub lacks_metrics: bool,
    /// Codes of fixed counters that the kernel would put on a general counter.
    pub unknown_fixed_codes: Vec<u64>,
    /// Events that need a second register, which the kernel would not write.
    pub codes_without_config1: Vec<u64>,
    /// Events that all work causes, and that stayed at 0.
    pub silent_codes: Vec<u64>,
    /// On the `power` PMU: the kernel counts a quarter of the memory's energy.
    pub has_wrong_dram_unit: bool,
    pub guest_support: super::GuestSupport,
}
