//! What this host cannot count of an x86 CPU's events. The kernel would open each of these, and
//! then count 0 or another event.

use super::counters::is_metric;
use super::native::Layout;
use super::sysfs::names_pmu;
use super::{Catalog, Core};
use crate::host::{Host, Pmu, amd, intel};
use crate::model::{Attr, Cause, TYPE_CACHE, TYPE_HARDWARE, Term};

/// The bits of `config` that select the event and its unit mask.
const EVENT_AND_MASK: u64 = 0xffff;

/// What CPUID and sysfs say against the tables. The findings of `probe` are on the core's PMU.
#[derive(Debug, Default)]
pub struct Limits {
    /// CPUID leaf 10 marks these as missing.
    missing_codes: Vec<u64>,
    /// `caps/pmu_name`, where it shows that the kernel does not know the CPU.
    generic_driver: Option<String>,
    /// One PMU stands for several types of core.
    has_mixed_cores: bool,
    /// The kernel refuses `any` before version 3 of the PMU, and KVM offers version 2.
    is_before_any_thread: bool,
}

impl Limits {
    pub fn of_host(host: &Host, pmu: &Pmu) -> Limits {
        let processor = &host.processor;
        let is_vm = processor.hypervisor.is_some();
        let is_marked = |bit: &usize| processor.missing_events >> bit & 1 == 1;
        // On bare metal the tables know better about slots, which only one type of core may have,
        // and about the fixed counters.
        let missing = (0..7 + usize::from(is_vm)).filter(is_marked);
        let mut missing_codes: Vec<_> = missing.map(|bit| intel::ARCHITECTURAL[bit]).collect();
        let on_fixed = [1, 0, 2, 7].iter().zip(intel::FIXED_CODES);
        missing_codes.extend(on_fixed.filter(|(bit, _)| is_vm && is_marked(bit)).map(|f| f.1));
        // A hypervisor need not say that the CPU is hybrid, and may move the guest between cores.
        let has_types = super::CpuType::all_of(&host.cpus[0].id).nth(1).is_some();
        Limits {
            missing_codes,
            generic_driver: pmu.caps.get("pmu_name").filter(|n| n.starts_with("generic")).cloned(),
            has_mixed_cores: pmu.name == "cpu" && (processor.is_hybrid || is_vm && has_types),
            is_before_any_thread: processor.perfmon_version.is_some_and(|version| version < 3),
        }
    }
}

impl Catalog {
    /// For `info` and `doctor`.
    pub fn limit_notes(&self) -> Vec<Cause> {
        let mut notes: Vec<_> = self.cores.iter().flat_map(Core::limit_notes).collect();
        notes.dedup();
        let pmus = self.cores.iter().map(|core| &core.pmu).chain(&self.others);
        notes.extend(pmus.filter_map(fault_of).map(Cause::NotInCatalog));
        notes
    }

    /// The fault of a PMU that one of these `pmu/event/` names would be opened on.
    pub(super) fn pmu_fault(&self, events: &[&str]) -> Option<String> {
        let wanted = || events.iter().filter_map(|event| event.split('/').next());
        let named = self.others.iter().filter(|pmu| wanted().any(|w| names_pmu(w, &pmu.name)));
        named.filter_map(fault_of).next()
    }
}

fn fault_of(pmu: &Pmu) -> Option<String> {
    pmu.fault.clone().or_else(|| wrong_dram_unit(pmu))
}

pub(super) fn wrong_dram_unit(pmu: &Pmu) -> Option<String> {
    let reason = "this kernel has the wrong unit for the memory's energy on this CPU, and would \
                  count a quarter of it; boot Linux 6.1 or later";
    pmu.findings.has_wrong_dram_unit.then(|| reason.into())
}

impl Core {
    pub(super) fn has_any_thread(&self) -> bool {
        self.pmu.formats.contains_key("any")
            && !self.limits.is_before_any_thread
            && !self.pmu.findings.refuses_any_thread
    }

    pub(super) fn has_metrics(&self) -> bool {
        self.pmu.events.contains_key("topdown-retiring")
            && !self.pmu.findings.lacks_metrics
            && self.has_fixed_counter(intel::FIXED_SLOTS)
            && !self.limits.missing_codes.contains(&intel::FIXED_SLOTS)
    }

    /// Why this host cannot count `term`, and what helps.
    pub(super) fn limit_on(&self, term: &Term) -> Option<Cause> {
        if !self.is_present || !matches!(self.natives.layout, Layout::Intel | Layout::Amd) {
            return None;
        }
        let (name, code) = (&term.native, self.code_of(term));
        if self.counts_nothing() {
            return Some(counts_nothing());
        }
        let event = code.map(|code| code & self.event_bits());
        if event.is_some_and(|event| self.limits.missing_codes.contains(&event)) {
            return Some(limit(format!("CPUID says that this PMU lacks {name}"), FULL_PMU));
        }
        let is_native = term.attr.kind == self.pmu.kind;
        let by_driver = || match self.id.has_intel_events() {
            true => self.intel_limit(term),
            false => None,
        };
        let silent = || {
            event.filter(|event| self.pmu.findings.silent_codes.contains(event))?;
            Some(limit(format!("{name} opens, but stays at 0 on a CPU that runs"), FULL_PMU))
        };
        by_driver().or_else(silent).or_else(|| self.dropped_bits(term).filter(|_| is_native))
    }

    fn limit_notes(&self) -> Vec<Cause> {
        if self.counts_nothing() {
            return vec![counts_nothing()];
        }
        let mut notes = Vec::from_iter(self.why_only_architectural());
        notes.extend(self.limits.generic_driver.as_ref().map(|driver| {
            limit(
                format!(
                    "{}, so only events that any counter can take are counted",
                    unknown_to(driver)
                ),
                NEWER_KERNEL,
            )
        }));
        let silent = self.pmu.findings.silent_codes.iter().filter(|&&code| self.should_have(code));
        let codes = std::collections::BTreeSet::from_iter(silent.chain(&self.limits.missing_codes));
        let names: Vec<_> = codes
            .into_iter()
            .flat_map(|&code| self.natives.decode(code, 0).into_iter().next())
            .collect();
        if !names.is_empty() {
            notes
                .push(limit(format!("the PMU {} lacks {}", self.name, names.join(", ")), FULL_PMU));
        }
        notes
    }

    fn intel_limit(&self, term: &Term) -> Option<Cause> {
        let (name, [config, config1, ..]) = (&term.native, term.attr.config);
        let (event, findings) = (config & EVENT_AND_MASK, &self.pmu.findings);
        if term.attr.kind == TYPE_HARDWARE {
            return None;
        }
        let is_native = term.attr.kind == self.pmu.kind;
        let is_architectural = is_native
            && (intel::ARCHITECTURAL[..7].contains(&event) || event == intel::FIXED_REF_CYCLES);
        if !is_architectural && let Some(reason) = self.why_only_architectural() {
            return Some(reason);
        }
        if !is_native {
            let driver = self.limits.generic_driver.as_ref()?;
            return Some(limit(
                format!("{}, and has no code for {name}", unknown_to(driver)),
                NEWER_KERNEL,
            ));
        }
        if config & intel::ANY_THREAD != 0 && !self.has_any_thread() {
            return Some(limit(
                format!("this PMU cannot count {name} for both threads of a core"),
                "count it for each thread",
            ));
        }
        if is_metric(config) {
            let umask = format!("umask={:#x}", config >> 8);
            let is_listed = self.pmu.events.values().any(|event| event.terms.ends_with(&umask));
            return (!is_listed || !self.has_metrics()).then(|| {
                limit(format!("this PMU lacks the top-down metric {name}"), "use the set topdown")
            });
        }
        if intel::FIXED_CODES.contains(&event) {
            return (!self.has_fixed_counter(event)).then(|| {
                limit(
                    format!(
                        "{name} needs fixed counter {}, which this PMU or kernel lacks",
                        (event >> 8) - 1
                    ),
                    "choose the event's form for a general counter",
                )
            });
        }
        if let Some(driver) = &self.limits.generic_driver
            && !is_architectural
            && !self.counters.all_general_are_in(self.natives.constraints(config).0)
        {
            return Some(limit(
                format!(
                    "{}, and may put {name} on a counter that cannot count it",
                    unknown_to(driver)
                ),
                NEWER_KERNEL,
            ));
        }
        let is_ignored =
            self.limits.generic_driver.is_some() || findings.codes_without_config1.contains(&event);
        (config1 != 0 && is_ignored).then(|| {
            limit(format!("this kernel would count {name} without its config1"), NEWER_KERNEL)
        })
    }

    /// The driver clears the bits of `config` for which it lists no term.
    fn dropped_bits(&self, Term { native, attr, .. }: &Term) -> Option<Cause> {
        let formats = self.pmu.formats.values().filter(|format| format.word == 0);
        let known = formats.map(|format| format.mask).reduce(|all, mask| all | mask)?;
        let dropped = self.natives.layout.without_control_bits(attr.config[0]) & !known;
        (dropped != 0).then(|| {
            limit(
                format!(
                    "the PMU {} has no term for the bits {dropped:#x} of {native}, and \
                 would count another event",
                    self.name
                ),
                "check the code, or use a newer kernel",
            )
        })
    }

    fn why_only_architectural(&self) -> Option<Cause> {
        let is_silent = |code: &u64| {
            self.pmu.findings.silent_codes.contains(code)
                && self.natives.decode(*code, 0).iter().any(|name| name.starts_with("MEM_"))
        };
        if self.limits.has_mixed_cores {
            Some(limit(
                "the kernel has one PMU for this CPU's two types of core, whose codes \
                 differ, so only architectural events are counted"
                    .into(),
                "use a newer kernel on bare metal",
            ))
        } else if self.limits.generic_driver.is_none()
            && intel::LOADS_AND_STORES.iter().all(is_silent)
        {
            Some(limit(
                "the hypervisor answers 0 for this CPU's own events, so only \
                 architectural events are counted"
                    .into(),
                FULL_PMU,
            ))
        } else {
            None
        }
    }

    pub fn counts_nothing(&self) -> bool {
        let cycles = if self.id.is_amd() { amd::CYCLES } else { intel::CYCLES };
        [cycles, intel::INSTRUCTIONS].iter().all(|c| self.pmu.findings.silent_codes.contains(c))
    }

    fn has_fixed_counter(&self, code: u64) -> bool {
        self.counters.has_fixed((code >> 8) as u32 - 1)
            && !self.pmu.findings.unknown_fixed_codes.contains(&code)
    }

    /// Whether a code's silence is news: another limit may explain it.
    fn should_have(&self, code: u64) -> bool {
        self.limits.generic_driver.is_none()
            && (!intel::FIXED_CODES.contains(&code) || self.has_fixed_counter(code))
    }

    /// AMD's event number goes on above bit 32, and Intel's unit mask above bit 40.
    fn event_bits(&self) -> u64 {
        EVENT_AND_MASK | if self.id.is_amd() { 0xf << 32 } else { 0xff << 40 }
    }

    /// The native code behind a term, as far as it matters here.
    fn code_of(&self, term: &Term) -> Option<u64> {
        let Attr { kind, config: [config, ..], .. } = term.attr;
        // The upper half of a generic event names the PMU.
        let [what, _operation, result, _] = (config as u32).to_le_bytes().map(usize::from);
        match kind {
            _ if kind == self.pmu.kind => Some(config),
            _ if self.id.is_amd() => term.native_config,
            TYPE_HARDWARE => GENERIC_HARDWARE.get(what).copied().flatten(),
            TYPE_CACHE if what == LAST_LEVEL_CACHE => {
                [intel::LLC_REFERENCES, intel::LLC_MISSES].get(result).copied()
            }
            TYPE_CACHE if what == BRANCH_PREDICTOR => {
                [intel::BRANCHES, intel::BRANCH_MISSES].get(result).copied()
            }
            _ => None,
        }
    }
}

/// What Intel's driver programs for the generic hardware events, by their number.
const GENERIC_HARDWARE: [Option<u64>; 10] = [
    Some(intel::CYCLES),
    Some(intel::INSTRUCTIONS),
    Some(intel::LLC_REFERENCES),
    Some(intel::LLC_MISSES),
    Some(intel::BRANCHES),
    Some(intel::BRANCH_MISSES),
    Some(intel::REF_CYCLES),
    None,
    None,
    Some(intel::FIXED_REF_CYCLES),
];
/// The kernel's numbers for two of its generic caches.
const LAST_LEVEL_CACHE: usize = 2;
const BRANCH_PREDICTOR: usize = 5;

const FULL_PMU: &str = "use an instance type or a hypervisor setting with the full PMU";
const NEWER_KERNEL: &str = "use a newer kernel";

fn limit(limit: String, remedy: &'static str) -> Cause {
    Cause::PmuLimit { limit, remedy }
}

fn counts_nothing() -> Cause {
    let text = "the PMU's counters open, but stay at 0 on a CPU that runs";
    limit(text.into(), "fix or turn off the hypervisor's virtual PMU")
}

fn unknown_to(driver: &str) -> String {
    format!("the kernel does not know this CPU (its driver is {driver})")
}
