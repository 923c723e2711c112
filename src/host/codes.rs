//! The native codes that a whole architecture shares, and that `probe` and the catalogue reason
//! about. The tables have all others.

pub mod amd {
    pub const CYCLES: u64 = 0x76;
    pub const INSTRUCTIONS: u64 = 0xc0;
    pub const BRANCHES: u64 = 0xc2;
}

pub mod intel {
    pub const CYCLES: u64 = 0x3c;
    pub const INSTRUCTIONS: u64 = 0xc0;
    pub const REF_CYCLES: u64 = 0x13c;
    pub const LLC_REFERENCES: u64 = 0x4f2e;
    pub const LLC_MISSES: u64 = 0x412e;
    pub const BRANCHES: u64 = 0xc4;
    pub const BRANCH_MISSES: u64 = 0xc5;
    pub const SLOTS: u64 = 0x1a4;

    /// In the order of their bits in CPUID leaf 10. Every core has the first seven.
    pub const ARCHITECTURAL: [u64; 8] = [
        CYCLES,
        INSTRUCTIONS,
        REF_CYCLES,
        LLC_REFERENCES,
        LLC_MISSES,
        BRANCHES,
        BRANCH_MISSES,
        SLOTS,
    ];

    /// The kernel's codes for the fixed counters, from counter 0 on.
    pub const FIXED_CODES: [u64; 7] = [0x100, 0x200, 0x300, 0x400, 0x500, 0x600, 0x700];
    pub const FIXED_REF_CYCLES: u64 = FIXED_CODES[2];
    pub const FIXED_SLOTS: u64 = FIXED_CODES[3];
    /// `energy-ram`, on the `power` PMU.
    pub const RAPL_DRAM: u64 = 3;

    /// Not architectural, though the same since Sandy Bridge and Goldmont.
    pub const LOADS_AND_STORES: [u64; 2] = [0x81d0, 0x82d0];

    /// The offcore, load-latency and front-end events of all cores.
    pub const CODES_WITH_CONFIG1: [u64; 13] = [
        0x1b7, 0x2b7, 0x1bb, 0x12a, 0x12b, 0x1cd, 0x5d0, 0x100b, 0x1c6, 0x2c6, 0x3c6, 0x40ad, 0x4c2,
    ];

    pub const ANY_THREAD: u64 = 1 << 21;
}
