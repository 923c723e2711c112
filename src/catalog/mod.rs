//! Event names, and the native codes that they come to on a CPU.

mod core;
mod counters;
mod cpu_type;
mod data;
mod event_dir;
mod filters;
mod generic;
mod limits;
mod listing;
mod native;
#[cfg(test)]
mod oracle_tests;
mod portable;
mod resolve;
mod sets;
mod syntax;
mod sysfs;
#[cfg(test)]
mod tests;
mod tracepoints;
mod uncore;
mod unknown;

pub use core::Core;
pub use counters::{Counter, Demand, is_metric};
pub use cpu_type::CpuType;
pub use generic::{CPU_CLOCK, DUMMY, TASK_CLOCK, generic_name};
pub use listing::Entry;
pub use native::perf_json;
pub use sets::{set_members, set_names};

use crate::host::{CpuId, Host, Pmu, Tracefs};
use crate::model::PmuClass;
use native::index::EventIndex;
use std::path::Path;

#[derive(Debug)]
pub struct Catalog {
    /// Never empty.
    pub cores: Vec<Core>,
    /// The PMUs that are not a core's.
    pub others: Vec<Pmu>,
    tracefs: Tracefs,
    index: EventIndex,
}

impl Catalog {
    pub fn of_host(host: &Host) -> Catalog {
        let others = host.pmus.iter().filter(|pmu| pmu.class != PmuClass::Core).cloned().collect();
        Catalog { others, ..Catalog::new(Core::all_of(host), host) }
    }

    /// Answers for another CPU. Tracepoints belong to the kernel, so they stay this host's.
    pub fn of_cpu(id: &CpuId, host: &Host) -> Catalog {
        Catalog::new(Core::assumed(id), host)
    }

    fn new(cores: Vec<Core>, host: &Host) -> Catalog {
        let (tracefs, index) = (host.tracefs.clone(), EventIndex::default());
        Catalog { cores, others: Vec::new(), tracefs, index }
    }

    pub fn load_event_dir(&mut self, dir: &Path) -> Result<(), String> {
        self.cores.iter_mut().try_for_each(|core| event_dir::load(dir, core))
    }

    /// A sentence for the user, where the built-in tables lack a core.
    pub fn unknown_cpu(&self) -> Option<String> {
        let id = &self.cores.iter().find(|core| !core.cpu_type.is_known())?.id;
        Some(format!(
            "The CPU {id} is unknown to this release, so it has only architectural and sysfs \
             events, and those of --event-dir."
        ))
    }
}
