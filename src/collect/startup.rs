//! Chooses the engine, and opens each scope's counters.

use super::admit::{Parked, admit};
use super::cgroups::CgroupScope;
use super::engine::{BpfMeter, Meter, PerfMeter};
use super::layout::Layout;
use super::system::SystemScope;
use super::{Circumstances, Environment, Scopes};
use crate::cgroup;
use crate::config::{CgroupConfig, Config};
use crate::host::Host;
use crate::model::text::path_text;
use crate::model::{Engine, Labels, Scope, State, Status};
use crate::perf::{Kernel, Privileges, SharedKernel};
use crate::plan::Plan;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

/// The host as it is now, and what to count on it.
pub struct Setup {
    pub host: Host,
    /// The labels of `pmu_cpu_info`.
    pub cpus: Arc<[Labels]>,
    pub container_logs: PathBuf,
    pub for_bpf: Plan,
    pub for_perf: Plan,
}

/// The plan for one engine, as the kernel has admitted it.
struct Prepared {
    plan: Plan,
    parked: Vec<Parked>,
    cgroups: Layout,
    /// `None` where no event could be counted per cgroup.
    meter: Option<Result<RootAndMeter, State>>,
}

type RootAndMeter = (PathBuf, Box<dyn Meter>);

impl Scopes {
    pub fn start(
        setup: Setup,
        config: &Config,
        kernel: Rc<dyn Kernel>,
        privileges: Privileges,
    ) -> Scopes {
        let started = SystemTime::now();
        let awaited_root = config.cgroups.root.clone().filter(|root| !root.exists());
        let circumstances = Circumstances::of(&setup.host, privileges);
        let mut environment = Environment { kernel, circumstances };
        let Setup { host, cpus, container_logs, for_bpf, for_perf } = setup;
        let prepare = |plan: &Plan, engine| {
            prepare(plan.clone(), engine, &config.cgroups, &host, &environment)
        };
        let mut prepared = match config.cgroups.engine {
            Engine::Perf => prepare(&for_perf, Engine::Perf),
            _ => prepare(&for_bpf, Engine::Bpf),
        };
        let mut fallback_cause = None;
        if let (Engine::Auto, Some(Err(state))) = (config.cgroups.engine, &prepared.meter) {
            fallback_cause = Some(state.reason.clone());
            prepared = prepare(&for_perf, Engine::Perf);
        }
        let Prepared { plan, parked, cgroups, meter } = prepared;
        if let Some(Ok((_, meter))) = &meter {
            let shared = plan.groups.iter().filter(|g| plan.scope_of(g) != Scope::Uncore);
            let shared = shared.filter_map(|g| {
                Some((meter.shared_form(&g.attrs(), g.is_hardware())?, g.cpus.clone()))
            });
            environment.kernel = Rc::new(SharedKernel::new(environment.kernel, shared.collect()));
        }

        let layouts =
            [Scope::Host, Scope::Uncore].map(|scope| Layout::new(scope, plan.of_scope(scope)));
        let system = layouts.into_iter().filter(|layout| !layout.events.is_empty());
        let system = system
            .map(|layout| SystemScope::start(layout, config.host.by, &host, &environment))
            .collect();
        // The cgroups come last, since they take what descriptors are left.
        let (cgroups, refused) = match meter {
            Some(Ok((root, meter))) => {
                let (names, config) = (cgroup::Names::new(container_logs), &config.cgroups);
                (Some(CgroupScope::start(cgroups, meter, root, names, config, &environment)), None)
            }
            Some(Err(state)) => (None, Some(cgroups.refused(state))),
            None => (None, Some(cgroups).filter(|layout| !layout.events.is_empty())),
        };
        let known_cpus = host.online();
        Scopes {
            environment,
            system,
            cgroups,
            refused,
            cgroup_totals: None,
            system_totals: Vec::new(),
            awaited_root,
            cpus,
            known_cpus,
            parked,
            fallback_cause,
            started,
        }
    }

    pub fn log_engine(&self) {
        let Some(cgroups) = &self.cgroups else { return };
        if let Some(reason) = &self.fallback_cause {
            tracing::warn!(reason, "using the perf engine, which costs more for each cgroup");
        }
        let root = path_text(cgroups.tree.root());
        tracing::info!(root, engine = %cgroups.meter.engine(), "counting cgroups");
    }
}

fn prepare(
    plan: Plan,
    engine: Engine,
    config: &CgroupConfig,
    host: &Host,
    environment: &Environment,
) -> Prepared {
    let (plan, parked) = admit(plan, environment);
    let cgroups = Layout::new(Scope::Cgroup, plan.of_scope(Scope::Cgroup));
    let meter = (!cgroups.groups.is_empty()).then(|| {
        let root = cgroup::find_root(&host.mounts, config.root.as_deref(), engine)
            .map_err(|reason| State::new(Status::Failed, reason))?;
        let meter: Box<dyn Meter> = match engine {
            Engine::Bpf => Box::new(BpfMeter::load(&cgroups, &root, config, environment)?),
            _ => Box::new(PerfMeter::new(&cgroups, environment)),
        };
        Ok((root, meter))
    });
    Prepared { plan, parked, cgroups, meter }
}
