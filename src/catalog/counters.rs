//! A core's hardware counters, and which events fit on them together.

use super::CpuType;
use super::native::perf_json::{FIRST_FIXED, Register};
use super::native::{Layout, Natives};
use crate::host::{CpuId, Host, Pmu};
use crate::model::{Attr, CounterKind, CpuList, Disposition, TYPE_CACHE, TYPE_HARDWARE};
use serde::Serialize;

const INTEL_FIXED: [&str; 7] = [
    "instructions",
    "cycles",
    "ref-cycles",
    "slots",
    "topdown-bad-spec",
    "topdown-fe-bound",
    "topdown-retiring",
];
/// In a mask, each of Intel's top-down metrics has a bit of its own from here on.
const FIRST_METRIC: u64 = 48;
const GENERAL: u64 = u32::MAX as u64;

#[derive(Clone, Debug, Serialize)]
pub struct Counter {
    pub kind: CounterKind,
    pub index: u32,
    /// The one event that a fixed counter counts.
    pub counts: Option<&'static str>,
    pub disposition: Disposition,
}

/// What one event needs of the PMU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// A bit for each counter that will do.
    pub counters: u64,
    /// It takes its neighbour too.
    pub is_pair: bool,
    /// A register that it needs, and the value for it.
    pub register: Option<(Register, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Fixed ones first. Empty where their number is unknown, and then everything fits.
    pub all: Vec<Counter>,
    offcore_registers: usize,
    has_pairs: bool,
    /// Without SMT, a core from Sandy Bridge to Skylake has its sibling's counters too.
    has_siblings: bool,
}

/// Intel's top-down metrics take no counter, but `slots` must lead them.
pub fn is_metric(config: u64) -> bool {
    config & !0x0700 == 0x8000
}

impl Counters {
    /// On bare metal, with SMT and the watchdog on.
    pub fn assumed(id: &CpuId, cpu_type: &CpuType) -> Counters {
        Counters::new(id, cpu_type, cpu_type.counters(), true)
    }

    pub fn of_host(id: &CpuId, cpu_type: &CpuType, pmu: &Pmu, host: &Host) -> Counters {
        let (processor, (general, fixed)) = (&host.processor, cpu_type.counters());
        // CPUID speaks for one type of core only.
        let by_cpuid = processor.general_counters.filter(|_| host.core_pmus().nth(1).is_none());
        let may_have_fewer = processor.hypervisor.is_some() || !cpu_type.is_known();
        let fixed =
            processor.fixed_counters.filter(|_| may_have_fewer).map_or(fixed, |n| (0..n).collect());
        let general = pmu.findings.general_counters.or(by_cpuid).unwrap_or(general);
        Counters::new(id, cpu_type, (general, fixed), host.watchdog)
    }

    fn new(id: &CpuId, cpu_type: &CpuType, counters: (u32, CpuList), watchdog: bool) -> Counters {
        let (general, fixed) = counters;
        let names = if Layout::of(id) == Layout::Arm { &["cycles"][..] } else { &INTEL_FIXED };
        let free =
            |kind, index, counts| Counter { kind, index, counts, disposition: Disposition::Free };
        let fixed = fixed
            .iter()
            .filter_map(|n| Some(free(CounterKind::Fixed, n, Some(*names.get(n as usize)?))));
        let mut all: Vec<_> = fixed
            .chain((0..general.min(32)).map(|n| free(CounterKind::General, n, None)))
            .collect();
        let counts_cycles =
            |counter: &&mut Counter| counter.counts.is_none_or(|event| event == "cycles");
        if watchdog && let Some(taken) = all.iter_mut().find(counts_cycles) {
            taken.disposition = Disposition::Watchdog;
        }
        Counters {
            all,
            offcore_registers: if cpu_type.name.starts_with("nehalem") { 1 } else { 2 },
            has_pairs: Layout::of(id) == Layout::Amd
                && matches!(id, CpuId::X86 { family: 0x17.., .. }),
            has_siblings: general == 8 && cpu_type.counters().0 == 4,
        }
    }

    fn mask(&self, is_wanted: impl Fn(&Counter) -> bool) -> u64 {
        let bit = |c: &Counter| {
            1 << (c.index + if c.kind == CounterKind::Fixed { FIRST_FIXED } else { 0 })
        };
        self.all.iter().filter(|counter| is_wanted(counter)).map(bit).sum()
    }

    pub fn free(&self, kind: CounterKind) -> u32 {
        self.mask(|c| c.kind == kind && c.disposition == Disposition::Free).count_ones()
    }

    pub fn has_fixed(&self, index: u32) -> bool {
        let is_it =
            |counter: &Counter| counter.kind == CounterKind::Fixed && counter.index == index;
        self.all.is_empty() || self.all.iter().any(is_it)
    }

    /// Whether `counters` has a bit for each general counter.
    pub fn all_general_are_in(&self, counters: u64) -> bool {
        self.mask(|counter| counter.kind == CounterKind::General) & !counters == 0
    }

    pub fn without_watchdog(&self) -> Counters {
        let mut freed = self.clone();
        freed.all.iter_mut().for_each(|counter| counter.disposition = Disposition::Free);
        freed
    }

    pub fn demand(&self, attr: &Attr, natives: &Natives) -> Demand {
        let fixed = |index: u64| 1 << (u64::from(FIRST_FIXED) + index);
        let (config, is_native) =
            (attr.config[0], ![TYPE_HARDWARE, TYPE_CACHE].contains(&attr.kind));
        let mut demand = Demand { counters: GENERAL, is_pair: false, register: None };
        match (natives.layout, config) {
            _ if !is_native => {}
            (Layout::Arm, 0x11) | (Layout::Intel, 0xc0) => demand.counters |= fixed(0),
            (Layout::Intel, 0x3c | 0x20_003c) => demand.counters |= fixed(1),
            (Layout::Intel, _) if is_metric(config) => {
                return Demand { counters: 1 << (FIRST_METRIC + (config >> 8 & 7)), ..demand };
            }
            // A fixed counter's own event has the number 0, and the counter's as its mask.
            (Layout::Intel, 0x100..=0x700) if config & 0xff == 0 => {
                demand.counters = fixed((config >> 8) - 1)
            }
            (Layout::Intel, _) => {
                let (counters, register) = natives.constraints(config);
                let is_on_first_four = matches!(config & 0xff, 0xc6 | 0xcd | 0xd0..=0xd3);
                let is_widened = self.has_siblings && counters == 0xf && !is_on_first_four;
                demand.counters = if is_widened { GENERAL } else { counters & GENERAL };
                demand.register =
                    register.map(|r| (r, attr.config[1])).filter(|(_, value)| *value != 0);
            }
            (Layout::Amd, _) => {
                demand.is_pair = self.has_pairs && Layout::Amd.event_number(config) == 3
            }
            _ => {}
        }
        // The table is silent, or names a counter that is not here: the kernel will decide.
        if demand.counters & self.mask(|_| true) == 0 {
            demand.counters = GENERAL;
        }
        demand
    }

    /// Whether all of them can count at once.
    pub fn fit(&self, demands: &[Demand]) -> bool {
        let registers = [
            (Register::Offcore, self.offcore_registers),
            (Register::Frontend, 1),
            (Register::Latency, 1),
        ];
        let has_registers = registers.into_iter().all(|(register, most)| {
            let values = demands.iter().filter_map(|d| d.register).filter(|r| r.0 == register);
            std::collections::BTreeSet::from_iter(values.map(|r| r.1)).len() <= most
        });
        let free = self.mask(|counter| counter.disposition == Disposition::Free)
            | u64::MAX << FIRST_METRIC;
        let masks = demands
            .iter()
            .flat_map(|d| std::iter::repeat_n(d.counters & free, 1 + usize::from(d.is_pair)));
        let mut holders = [0; 64];
        self.all.is_empty()
            || has_registers && masks.into_iter().all(|mask| seat(mask, &mut holders, &mut 0))
    }
}

/// Finds one of the counters in `mask`, moving others aside. `holders` has the mask of the event on
/// each counter.
fn seat(mask: u64, holders: &mut [u64; 64], tried: &mut u64) -> bool {
    while mask & !*tried != 0 {
        let counter = (mask & !*tried).trailing_zeros() as usize;
        *tried |= 1 << counter;
        if holders[counter] == 0 || seat(holders[counter], holders, tried) {
            holders[counter] = mask;
            return true;
        }
    }
    false
}
