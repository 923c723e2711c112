//! Owns every counter, and turns readings into snapshots whose totals never fall.

mod admit;
mod beginnings;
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

use crate::config::{Config, Source};
use crate::model::*;
use crate::perf::{Kernel, Privileges};
use beginnings::Beginnings;
use cgroups::{CgroupScope, CgroupTotals};
use layout::Layout;
use status_log::StatusLog;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use system::SystemScope;

/// Splitting opens every counter anew, so the wait doubles for as long as it does not help.
const BETWEEN_SPLITS: Duration = Duration::from_secs(60);
/// How often a reading asks whether parked counters would run now, and for how many turns.
const BETWEEN_RETRIES: Duration = Duration::from_secs(5);
const RETRY_TURNS: usize = 8;

pub struct Environment {
    pub kernel: Rc<dyn Kernel>,
    pub circumstances: Circumstances,
}

/// Looks at the host again. The source gives the lines for what is wrong in the config.
pub type Survey = Box<dyn Fn(&dyn Kernel, &Source, &Config) -> Result<Setup, String>>;

pub struct Collector {
    scopes: Scopes,
    config: Config,
    kernel: Rc<dyn Kernel>,
    privileges: Privileges,
    survey: Survey,
    next_split: Instant,
    split_wait: Duration,
    next_retry: Instant,
    read_errors: u64,
    status_log: StatusLog,
    beginnings: Beginnings,
}

/// The counters of one plan.
struct Scopes {
    environment: Environment,
    system: Vec<SystemScope>,
    cgroups: Option<CgroupScope>,
    /// A cgroup scope in which nothing can count.
    refused: Option<Layout>,
    /// An earlier plan's, while this one counts no cgroups.
    cgroup_totals: Option<CgroupTotals>,
    /// Closed scopes of earlier plans, which this one lacks.
    system_totals: Vec<SystemScope>,
    /// A `cgroups.root` that is not there yet.
    awaited_root: Option<PathBuf>,
    cpus: Arc<[Labels]>,
    /// Those that were online when the plan was made.
    known_cpus: CpuList,
    parked: Vec<admit::Parked>,
    /// Why `auto` is not the BPF engine.
    fallback_cause: Option<String>,
    started: SystemTime,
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
        let scopes = Scopes::start(setup, &config, kernel.clone(), privileges);
        scopes.log_engine();
        Collector {
            scopes,
            config,
            kernel,
            privileges,
            survey,
            next_split: Instant::now(),
            split_wait: BETWEEN_SPLITS,
            next_retry: Instant::now() + BETWEEN_RETRIES,
            read_errors: 0,
            status_log: StatusLog::default(),
            beginnings: Beginnings::default(),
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
        if self.scopes.awaited_root.take_if(|root| root.exists()).is_some() {
            self.plan_anew("cgroups.root has appeared");
        }
        let mut snapshot = self.scopes.read(&mut self.read_errors);
        self.beginnings.stamp(&mut snapshot, self.scopes.started);
        self.status_log.note(&snapshot);
        self.follow_room();
        snapshot
    }

    /// Plans anew when other programs have taken counters, or given them back.
    fn follow_room(&mut self) {
        let (now, is_starved) = (Instant::now(), self.scopes.is_starved());
        if now >= self.next_split && is_starved {
            (self.next_split, self.split_wait) = (now + self.split_wait, self.split_wait * 2);
            self.plan_anew("a group gets no counters");
        } else if now >= self.next_split {
            self.split_wait = BETWEEN_SPLITS;
        }
        if now >= self.next_retry && !self.scopes.parked.is_empty() {
            self.next_retry = now + BETWEEN_RETRIES;
            // One at each try, in turn, so that a scrape never waits long.
            self.scopes.parked.rotate_left(1);
            let admit::Parked { attrs, cpus } = &self.scopes.parked[0];
            if self.kernel.starved_cpus(attrs, cpus, RETRY_TURNS).is_empty() {
                self.plan_anew("counters have become free");
            }
        }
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

    fn plan_anew(&mut self, why: &str) {
        tracing::info!(why, "planning the counters anew");
        match (self.survey)(&*self.kernel, &Source::default(), &self.config) {
            Ok(setup) => self.change_plan(setup),
            Err(reason) => tracing::warn!(reason, "cannot plan anew"),
        }
    }

    /// After a failure, the old config counts on.
    fn reload(&mut self, source: &Source, config: Config) -> Result<(), String> {
        let setup = (self.survey)(&*self.kernel, source, &config)?;
        self.scopes.check_units(&setup)?;
        let engine = |scopes: &Scopes| scopes.cgroups.as_ref().map(|scope| scope.meter.engine());
        let old_engine = engine(&self.scopes);
        self.config = config;
        self.change_plan(setup);
        if engine(&self.scopes) != old_engine {
            self.scopes.log_engine();
        }
        self.read();
        Ok(())
    }

    /// Every series goes on from where it stands. The old counters run until the new ones do.
    fn change_plan(&mut self, setup: Setup) {
        // A cgroup's starved group would make every trial of the new plan fail.
        let is_blocking =
            |scope: &CgroupScope| scope.meter.engine() == Engine::Perf && scope.is_starved();
        let has_room = self.kernel.spare_descriptors() >= self.scopes.descriptors()
            && !self.scopes.cgroups.iter().any(is_blocking);
        if !has_room {
            self.scopes.read(&mut self.read_errors);
            self.scopes.close();
        }
        let mut new = Scopes::start(setup, &self.config, self.kernel.clone(), self.privileges);
        new.read(&mut self.read_errors);
        if has_room {
            self.follow_changes();
            self.scopes.read_beside(&mut new, &mut self.read_errors);
        }
        let old = std::mem::replace(&mut self.scopes, new);
        self.scopes.inherit(old);
        crate::perf::release_free_memory();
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
            taken: SystemTime::now(),
            scopes,
            cpus: self.cpus.clone(),
            cgroups: self.cgroups.as_ref().map(CgroupScope::report),
            read_duration: started.elapsed(),
            read_errors: *errors,
        }
    }

    /// Reads a last time, and `next` right after, so that next to nothing falls between the two.
    fn read_beside(&mut self, next: &mut Scopes, errors: &mut u64) {
        for old in &mut self.system {
            let new = next.system.iter_mut().find(|new| new.layout.scope == old.layout.scope);
            old.read(&self.environment, errors);
            if let Some(new) = new {
                new.read(&next.environment, errors);
            }
        }
        if let Some(old) = &mut self.cgroups {
            old.read_beside(next.cgroups.as_mut());
        }
    }

    /// A total cannot go on in another unit, and starting it anew would make it fall.
    fn check_units(&self, next: &Setup) -> Result<(), String> {
        let layouts = self.system.iter().map(|scope| &scope.layout);
        for layout in layouts.chain(self.cgroups.iter().map(|scope| &scope.layout)) {
            for new in next.for_bpf.events.iter().filter(|new| new.scope == layout.scope) {
                let Event { metric, unit, .. } = &*new.event;
                if layout.events.iter().any(|old| old.metric == *metric && old.unit != *unit) {
                    return Err(format!(
                        "the metric {metric} would change its unit; rename it, or restart"
                    ));
                }
            }
        }
        Ok(())
    }

    fn is_starved(&self) -> bool {
        self.system.iter().any(SystemScope::is_starved)
            || self.cgroups.iter().any(CgroupScope::is_starved)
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
        for mut old in old.system.into_iter().chain(old.system_totals) {
            old.close();
            match self.system.iter_mut().find(|new| new.layout.scope == old.layout.scope) {
                Some(new) => new.inherit(old),
                None => self.system_totals.push(old),
            }
        }
        match (&mut self.cgroups, old.cgroups.map(CgroupScope::into_totals).or(old.cgroup_totals)) {
            (Some(new), Some(totals)) => new.inherit(totals),
            (_, totals) => self.cgroup_totals = totals,
        }
    }
}
