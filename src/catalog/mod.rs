//! Event names, and the native codes that they come to on a CPU.

mod core;
mod counters;
mod cpu_type;
mod data;
mod declared;
mod errata;
mod event_dir;
mod filters;
mod first_of;
mod formula;
mod generic;
mod limits;
mod listing;
mod modifiers;
mod native;
#[cfg(test)]
mod oracle_tests;
mod other_tools;
mod portable;
mod resolve;
mod sets;
mod stems;
mod syntax;
mod sysfs;
#[cfg(test)]
mod tests;
mod topics;
mod tracepoints;
mod trials;
mod uncore;
mod unknown;

pub use core::Core;
pub use counters::{Counter, Demand, is_metric};
pub use cpu_type::CpuType;
pub use declared::DeclaredEvent;
pub use generic::{
    CONTEXT_SWITCHES, CPU_CLOCK, CPU_MIGRATIONS, PAGE_FAULTS, TASK_CLOCK, generic_name, is_fault,
};
pub use listing::Entry;
pub use native::perf_json;
pub use other_tools::advice as metric_advice;
pub use portable::portable_names;
pub use sets::{set_members, set_names};
pub use syntax::name_term_hints;
pub use sysfs::BY_TYPE;
pub use topics::Topics;
pub use trials::trial_rows;

use crate::host::{CpuId, Host, Pmu, Tracefs};
use crate::model::{Event, PmuClass};
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Catalog {
    /// Never empty.
    pub cores: Vec<Core>,
    /// The PMUs that are not a core's.
    pub others: Vec<Pmu>,
    /// The events that are not perf's. Sources lie above the catalogue, so its maker fills this.
    pub declared: Vec<DeclaredEvent>,
    tracefs: Tracefs,
    procfs: PathBuf,
    /// The events of `first_of` whose entries have been chosen by more than their names.
    chosen: Vec<Event>,
    /// It answers for another CPU, whose PMUs are not there to be read.
    pub is_assumed: bool,
    uncore: OnceCell<uncore::Tables>,
}

impl Catalog {
    pub fn of_host(host: &Host) -> Catalog {
        let others = host.pmus.iter().filter(|pmu| pmu.class != PmuClass::Core).cloned().collect();
        Catalog { others, ..Catalog::new(Core::all_of(host), host) }
    }

    /// Answers for another CPU. Tracepoints and software events belong to the kernel, so they stay
    /// this host's.
    pub fn of_cpu(id: &CpuId, host: &Host) -> Catalog {
        let mut others = uncore::assumed_pmus(id);
        others.extend(host.pmus.iter().filter(|pmu| pmu.class.is_software()).cloned());
        Catalog { others, is_assumed: true, ..Catalog::new(Core::assumed(id), host) }
    }

    fn new(cores: Vec<Core>, host: &Host) -> Catalog {
        Catalog {
            cores,
            others: Vec::new(),
            declared: Vec::new(),
            tracefs: host.tracefs.clone(),
            procfs: host.procfs.clone(),
            chosen: Vec::new(),
            is_assumed: false,
            uncore: OnceCell::new(),
        }
    }

    /// What a reason calls the machine that it is about.
    fn machine(&self) -> String {
        match self.cores[0].cpu_type {
            _ if !self.is_assumed => "this host".to_owned(),
            cpu if cpu.is_known() => cpu.name.to_owned(),
            _ => format!("the CPU {}, as far as this release knows,", self.cores[0].id),
        }
    }

    pub fn load_event_dir(&mut self, dir: &Path) -> Result<(), String> {
        self.cores.iter_mut().try_for_each(|core| event_dir::load(dir, core))
    }

    pub fn assume_watchdog_off(&mut self) {
        self.cores.iter_mut().for_each(|core| core.counters = core.counters.without_watchdog());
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
