//! A name that this CPU's tables do not take: another CPU's, a tracepoint, or a mistake.

use super::cpu_type::CPU_TYPES;
use super::native::{LookupError, Natives};
use super::stems::{self, stem};
use super::{Catalog, Core, CpuType, generic, portable, uncore};
use crate::model::text::{did_you_mean, nearest, same_name};

/// Names that x86 kernels list in sysfs on some CPUs, and that no table has.
const SYSFS_NAMES: &str = "slots mem-loads mem-loads-aux mem-stores cycles-t cycles-ct \
    topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound topdown-heavy-ops \
    topdown-br-mispredict topdown-fetch-lat topdown-mem-bound topdown-total-slots \
    topdown-slots-issued topdown-slots-retired topdown-fetch-bubbles topdown-recovery-bubbles \
    tx-start tx-commit tx-abort tx-capacity tx-conflict";

/// Tracepoint subsystems that share their name with some CPU's event.
const AMBIGUOUS_SUBSYSTEMS: [&str; 2] = ["dev", "probe"];

pub enum Unknown {
    /// A CPU of this type takes it.
    OnOtherCpu(&'static str),
    /// Some CPU has the event, and this is what is wrong with the rest.
    Malformed(String),
    OnNoCpu,
}

impl Unknown {
    /// Unless another CPU takes the name, this one's reason to refuse it says most.
    pub fn or_here(self, reason: Option<&str>) -> Unknown {
        match (self, reason) {
            (known @ Unknown::OnOtherCpu(_), _) | (known, None) => known,
            (_, Some(reason)) => Unknown::Malformed(reason.to_owned()),
        }
    }
}

/// What the core tables of other CPUs make of `text`. The `asked` cores are passed over.
pub fn among_cores(text: &str, asked: &[Core]) -> Unknown {
    let files_of = |cpu: &CpuType| match asked.iter().any(|core| std::ptr::eq(core.cpu_type, cpu)) {
        true => Vec::new(),
        false => cpu.tables().concat(),
    };
    let ask = |cpu: &CpuType| Natives::of(cpu).encode(text).map(|_| cpu.name);
    among(text, stems::CORE.files_with(stem(text)), files_of, ask)
}

pub fn among_uncores(text: &str) -> Unknown {
    if let Some(([_, cpus], _)) = uncore::aliases().find(|([name, _], _)| same_name(name, text))
        && let Some(cpu) = CPU_TYPES.iter().find(|cpu| cpu.is_among(cpus, &cpu.example()))
    {
        return Unknown::OnOtherCpu(cpu.name);
    }
    let tables = |cpu: &CpuType| uncore::Tables::of(&cpu.example());
    let ask = |cpu: &CpuType| {
        Ok(tables(cpu).find(text, None)?.identifier.map_or(cpu.name, |_| "some Arm systems"))
    };
    among(text, uncore::files_for(stem(text)), |cpu| tables(cpu).files(), ask)
}

/// Asks the first CPU that has each of the `untried` files, until one takes the name.
fn among(
    text: &str,
    mut untried: Vec<&str>,
    files_of: impl Fn(&CpuType) -> Vec<String>,
    ask: impl Fn(&CpuType) -> Result<&'static str, LookupError>,
) -> Unknown {
    let mut first_refusal = None;
    for cpu in CPU_TYPES.iter() {
        let files = if untried.is_empty() { break } else { files_of(cpu) };
        let is_own = |file: &&str| files.iter().any(|own| own == file);
        if !untried.iter().any(is_own) {
            continue;
        }
        // The core types of a hybrid CPU share a file, and each sees its own part.
        untried.retain(|file| !is_own(file) || cpu.pmu.starts_with("cpu_"));
        match ask(cpu) {
            Ok(cpu) => return Unknown::OnOtherCpu(cpu),
            Err(error) => {
                let tell =
                    |why| format!("no CPU has an event named {text:?}; on {}, {why}", cpu.name);
                first_refusal = first_refusal.or_else(|| error.reason().map(tell));
            }
        }
    }
    first_refusal.map_or(Unknown::OnNoCpu, Unknown::Malformed)
}

/// The native events of any CPU for which the start of `text` may be a slip.
pub fn near_stems(text: &str) -> Vec<&'static str> {
    nearest(stem(text), 0.8, stems::CORE.stems().chain(stems::UNCORE.stems()))
}

impl Catalog {
    /// `own_reason` is why this CPU's core tables refuse `text`, if they have the event.
    pub(super) fn classify(&self, text: &str, own_reason: Option<&str>) -> Unknown {
        let is_subsystem = AMBIGUOUS_SUBSYSTEMS.iter().any(|name| same_name(name, stem(text)));
        let is_in_sysfs = SYSFS_NAMES.split(' ').any(|name| same_name(name, text));
        match among_cores(text, &self.cores).or_here(own_reason) {
            Unknown::Malformed(_) if is_subsystem => Unknown::OnNoCpu,
            Unknown::OnNoCpu if is_in_sysfs => Unknown::OnOtherCpu("some Intel CPUs"),
            known => known,
        }
    }

    /// A clause with the nearest names of any kind.
    pub(super) fn nearest(&self, text: &str) -> String {
        let rest = text.find(['.', ':']).map_or("", |at| &text[at..]);
        let on_other_cpus = near_stems(text).into_iter().take(3).map(|s| s.to_uppercase() + rest);
        let exists = |name: &String| {
            matches!(among_cores(name, &[]), Unknown::OnOtherCpu(_))
                || matches!(among_uncores(name), Unknown::OnOtherCpu(_))
        };
        let mut names: Vec<_> = self.cores.iter().flat_map(|core| core.natives.names()).collect();
        names.extend(on_other_cpus.filter(exists));
        let portable = portable::ALL.iter().flat_map(portable::Portable::names);
        let others = portable.chain(uncore::ALL.iter().map(|event| event.name));
        names.extend(others.map(str::to_owned).chain(generic::ALL.iter().map(|e| e.name.clone())));
        did_you_mean(text, names.iter().map(String::as_str))
    }
}
