//! Owns every counter, and turns readings into snapshots whose totals never fall.

mod admit;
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
pub use service::{Handle, spawn};
pub use startup::Setup;

use crate::config::Config;
use crate::model::*;
use crate::perf::{Kernel, Privileges};
use cgroups::CgroupScope;
use layout::Layout;
use status_log::StatusLog;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use system::SystemScope;

/// Starved groups are split at most this often, since it means opening every counter anew.
const BETWEEN_SPLITS: Duration = Duration::from_secs(60);

pub struct Environment {
    pub kernel: Rc<dyn Kernel>,
    pub circumstances: Circumstances,
}

/// Looks at the host again.
pub type Survey = Box<dyn Fn(&dyn Kernel) -> Result<Setup, String>>;

pub struct Collector {
    scopes: Scopes,
    config: Config,
    kernel: Rc<dyn Kernel>,
    privileges: Privileges,
    survey: Survey,
    last_split: Option<Instant>,
    read_errors: u64,
    status_log: StatusLog,
}

/// The counters of one plan.
struct Scopes {
    environment: Environment,
    system: Vec<SystemScope>,
    cgroups: Option<CgroupScope>,
    /// A cgroup scope in which nothing can count.
    refused: Option<Layout>,
    cpus: Arc<[Labels]>,
    /// Those that were online when the plan was made.
    known_cpus: CpuList,
    /// Why `auto` is not the BPF engine.
    fallback_cause: Option<String>,
}

impl Collector {
    /// Counts nothing per cgroup until the first reading.
    pub fn start(
        setup: Setup,
        config: Config,
        kernel: Rc<dyn Kernel>,
        privileges: Privileges,
        survey: Survey,
    ) -> Collector {
        let circumstances = Circumstances::of(&setup.host, privileges);
        let scopes =
            Scopes::start(setup, &config, Environment { kernel: kernel.clone(), circumstances });
        scopes.log_engine();
        let status_log = StatusLog::default();
        Collector {
            scopes,
            config,
            kernel,
            privileges,
            survey,
            last_split: None,
            read_errors: 0,
            status_log,
        }
    }

    pub fn fallback_cause(&self) -> Option<&str> {
        self.scopes.fallback_cause.as_deref()
    }

    fn follow_changes(&mut self) {
        if let Some(cgroups) = &mut self.scopes.cgroups {
            cgroups.follow_changes(&self.scopes.environment);
        }
    }

    pub fn read(&mut self) -> Snapshot {
        let snapshot = self.scopes.read(&mut self.read_errors);
        self.status_log.note(&snapshot);
        if self.scopes.could_split()
            && self.last_split.is_none_or(|at| at.elapsed() > BETWEEN_SPLITS)
        {
            self.last_split = Some(Instant::now());
            self.plan_anew("a group gets no counters");
        }
        snapshot
    }

    /// Some CPU has come or gone, and `online` are those that are there now.
    fn follow_cpus(&mut self, online: &CpuList) {
        let wanted = online.within(self.config.cpus.as_ref());
        if wanted.iter().any(|cpu| !self.scopes.known_cpus.contains(cpu)) {
            self.plan_anew("a new CPU is online");
        }
        // A frozen counter shows only at the second reading, when its time has stood still.
        for _ in 0..2 {
            self.read();
        }
    }

    /// Every series goes on from where it stands. The old counters run until the new ones do.
    fn plan_anew(&mut self, why: &str) {
        tracing::info!(why, "planning the counters anew");
        let setup = match (self.survey)(&*self.kernel) {
            Ok(setup) => setup,
            Err(reason) => return tracing::warn!(reason, "cannot plan anew"),
        };
        let has_room = self.kernel.spare_descriptors() >= self.scopes.descriptors();
        if !has_room {
            self.scopes.read(&mut self.read_errors);
            self.scopes.close();
        }
        let circumstances = Circumstances::of(&setup.host, self.privileges);
        let mut new = Scopes::start(
            setup,
            &self.config,
            Environment { kernel: self.kernel.clone(), circumstances },
        );
        new.read(&mut self.read_errors);
        if has_room {
            self.follow_changes();
            self.scopes.read(&mut self.read_errors);
            new.read(&mut self.read_errors);
        }
        let old = std::mem::replace(&mut self.scopes, new);
        self.scopes.inherit(old);
    }
}

impl Scopes {
    fn read(&mut self, errors: &mut u64) -> Snapshot {
        let (started, environment) = (Instant::now(), &self.environment);
        let mut scopes: Vec<_> =
            self.system.iter_mut().map(|s| s.read(environment, errors)).collect();
        scopes.extend(self.cgroups.as_mut().map(|scope| scope.read(environment, errors)));
        scopes.extend(self.refused.as_ref().map(|layout| layout.report(&[], Rows::default())));
        Snapshot {
            scopes,
            cpus: self.cpus.clone(),
            cgroups: self.cgroups.as_ref().map(CgroupScope::report),
            read_duration: started.elapsed(),
            read_errors: *errors,
        }
    }

    fn could_split(&self) -> bool {
        self.system.iter().any(SystemScope::could_split)
            || self.cgroups.iter().any(CgroupScope::could_split)
    }

    /// No fewer than it holds.
    fn descriptors(&self) -> usize {
        let system: usize = self.system.iter().map(|scope| scope.layout.descriptors()).sum();
        system + self.cgroups.as_ref().map_or(0, CgroupScope::descriptors)
    }

    /// Makes room for another plan's counters.
    fn close(&mut self) {
        self.system.iter_mut().for_each(SystemScope::close);
        self.cgroups.iter_mut().for_each(CgroupScope::close);
    }

    fn inherit(&mut self, old: Scopes) {
        for old in old.system {
            if let Some(new) =
                self.system.iter_mut().find(|new| new.layout.scope == old.layout.scope)
            {
                new.inherit(old);
            }
        }
        if let Some((new, old)) = self.cgroups.as_mut().zip(old.cgroups) {
            new.inherit(old);
        }
    }
}
