//! Owns every counter, and turns readings into snapshots whose totals never fall.

mod cgroups;
mod explain;
mod hotplug;
mod layout;
mod scale;
mod service;
mod status_log;
mod subject;
mod survey;
mod system;
mod tally;
#[cfg(test)]
mod tests;

pub use explain::Circumstances;
pub use service::spawn;

use crate::cgroup;
use crate::config::Config;
use crate::host::Host;
use crate::model::text::path_text;
use crate::model::*;
use crate::perf::Kernel;
use crate::plan::ScopePlan;
use cgroups::CgroupScope;
use layout::Layout;
use status_log::StatusLog;
use std::sync::Arc;
use std::time::Instant;
use system::SystemScope;

pub struct Environment {
    pub kernel: Box<dyn Kernel>,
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
    /// Opens the counters. The cgroups come last, since they take what descriptors are left.
    pub fn start(
        plans: Vec<ScopePlan>,
        config: &Config,
        host: &Host,
        cpus: Arc<[Labels]>,
        environment: Environment,
    ) -> Collector {
        let (per_cgroup, system): (Vec<_>, Vec<_>) =
            plans.into_iter().partition(|plan| plan.scope == Scope::Cgroup);
        let start = |plan| SystemScope::start(plan, config.host.by, host, &environment);
        let system = system.into_iter().map(start).collect();
        let (mut cgroups, mut refused) = (None, None);
        for plan in per_cgroup {
            match cgroup::find_root(&host.mounts, config.cgroups.root.as_deref()) {
                Err(reason) => {
                    refused = Some(Layout::refused(plan, State::new(Status::Failed, reason)))
                }
                Ok(root) => match Layout::admit(plan, &environment) {
                    layout if layout.groups.is_empty() => refused = Some(layout),
                    layout => {
                        tracing::info!(root = path_text(&root), engine = %Engine::Perf, "counting cgroups");
                        cgroups =
                            Some(CgroupScope::start(layout, root, &config.cgroups, &environment));
                    }
                },
            }
        }
        let status_log = StatusLog::default();
        Collector { environment, system, cgroups, refused, cpus, read_errors: 0, status_log }
    }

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
        scopes.extend(self.refused.as_ref().map(|layout| layout.report(&[], Vec::new())));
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
