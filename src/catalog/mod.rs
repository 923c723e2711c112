//! Event names, and the native codes that they come to on a CPU.

mod core;
mod generic;
mod resolve;
mod syntax;
mod sysfs;
#[cfg(test)]
mod tests;

pub use core::{Core, Counter};
pub use generic::DUMMY;

use crate::host::{CpuId, Host, Pmu, Tracefs};
use crate::model::PmuClass;

#[derive(Debug)]
pub struct Catalog {
    /// Never empty.
    pub cores: Vec<Core>,
    /// The PMUs that are not a core's.
    pub others: Vec<Pmu>,
    tracefs: Tracefs,
}

impl Catalog {
    pub fn of_host(host: &Host) -> Catalog {
        let others = host.pmus.iter().filter(|pmu| pmu.class != PmuClass::Core).cloned().collect();
        Catalog { cores: Core::all_of(host), others, tracefs: host.tracefs.clone() }
    }

    /// Answers for another CPU. Tracepoints belong to the kernel, so they stay this host's.
    pub fn of_cpu(id: &CpuId, host: &Host) -> Catalog {
        Catalog { cores: Core::assumed(id), others: Vec::new(), tracefs: host.tracefs.clone() }
    }

    /// The name of a CPU's microarchitecture.
    pub fn cpu_type(&self, _cpu: u32) -> &str {
        "unknown"
    }
}
