//! Owns every counter, and turns readings into snapshots whose totals never fall.

mod cgroups;
mod engine;
mod explain;
mod hotplug;
mod layout;
mod scale;
mod service;
mod startup;
mod status_log;
mod subject;
mod survey;
mod system;
mod tally;
#[cfg(test)]
mod tests;

pub use explain::Circumstances;
pub use service::spawn;

use crate::model::*;
use crate::perf::Kernel;
use cgroups::CgroupScope;
use layout::Layout;
use status_log::StatusLog;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;
use system::SystemScope;

pub struct Environment {
    pub kernel: Rc<dyn Kernel>,
    pub circumstances: Circumstances,
}

pub struct Collector {
    environment: Environment,
    system: Vec<SystemScope>,
    cgroups: Option<CgroupScope>,
    /// A cgroup scope in which nothing can count.
    refused: Option<Layout>,
    cpus: Arc<[Labels]>,
    read_errors: u64,
    status_log: StatusLog,
}

impl Collector {
    fn follow_changes(&mut self) {
        if let Some(cgroups) = &mut self.cgroups {
            cgroups.follow_changes(&self.environment);
        }
    }

    fn read(&mut self) -> Snapshot {
        let started = Instant::now();
        let Collector { environment, read_errors, .. } = self;
        let mut scopes: Vec<_> =
            self.system.iter_mut().map(|s| s.read(environment, read_errors)).collect();
        scopes.extend(self.cgroups.as_mut().map(|scope| scope.read(environment, read_errors)));
        scopes.extend(self.refused.as_ref().map(|layout| layout.report(&[], Rows::default())));
        let snapshot = Snapshot {
            scopes,
            cpus: self.cpus.clone(),
            cgroups: self.cgroups.as_ref().map(CgroupScope::report),
            read_duration: started.elapsed(),
            read_errors: self.read_errors,
        };
        self.status_log.note(&snapshot);
        snapshot
    }
}
