//! Chooses the engine, and opens each scope's counters.

use super::cgroups::CgroupScope;
use super::engine::{BpfMeter, Meter, PerfMeter};
use super::layout::Layout;
use super::system::SystemScope;
use super::{Collector, Environment};
use crate::cgroup;
use crate::config::{CgroupConfig, Config};
use crate::host::Host;
use crate::model::text::path_text;
use crate::model::{Engine, Labels, Scope, State, Status};
use crate::perf::SharedKernel;
use crate::plan::ScopePlan;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

/// Every scope under one engine, before any counter stays open.
struct Prepared {
    system: Vec<Layout>,
    /// Without a meter, nothing in it can count.
    cgroups: Option<(Layout, Option<Metered>)>,
}

type Metered = (PathBuf, Box<dyn Meter>);

impl Collector {
    /// `plan` is asked for an engine, since under `perf` the scopes compete for counters.
    pub fn start(
        plan: impl Fn(Engine) -> Vec<ScopePlan>,
        config: &Config,
        host: &Host,
        cpus: Arc<[Labels]>,
        mut environment: Environment,
    ) -> Collector {
        let prepare = |engine| prepare(plan(engine), engine, &config.cgroups, host, &environment);
        let (mut prepared, mut refusal) = prepare(config.cgroups.engine.first_choice());
        if let Some(State { reason, .. }) =
            refusal.take_if(|_| config.cgroups.engine == Engine::Auto)
        {
            (prepared, refusal) = prepare(Engine::Perf);
            if refusal.is_none() {
                tracing::warn!(reason, "using the perf engine, which costs more for each cgroup");
            }
        }
        let Prepared { system, cgroups } = prepared;
        if let Some((layout, Some((_, meter)))) = &cgroups {
            let layouts =
                system.iter().filter(|layout| layout.scope == Scope::Host).chain([layout]);
            let shared = layouts
                .flat_map(|layout| &layout.groups)
                .filter_map(|group| Some((meter.shared_form(group)?, group.cpus.clone())));
            environment.kernel = Rc::new(SharedKernel::new(environment.kernel, shared.collect()));
        }

        let start = |layout| SystemScope::start(layout, config.host.by, host, &environment);
        let system = system.into_iter().map(start).collect();
        // The cgroups come last, since they take what descriptors are left.
        let (cgroups, refused) = match cgroups {
            Some((layout, Some((root, meter)))) => {
                tracing::info!(root = path_text(&root), engine = %meter.engine(), "counting cgroups");
                (Some(CgroupScope::start(layout, meter, root, &config.cgroups, &environment)), None)
            }
            other => (None, other.map(|(layout, _)| layout.refused(refusal))),
        };
        let status_log = Default::default();
        Collector { environment, system, cgroups, refused, cpus, read_errors: 0, status_log }
    }
}

/// Also returns why the engine cannot count cgroups, where some event could be counted.
fn prepare(
    plans: Vec<ScopePlan>,
    engine: Engine,
    config: &CgroupConfig,
    host: &Host,
    environment: &Environment,
) -> (Prepared, Option<State>) {
    let mut system: Vec<_> =
        plans.into_iter().map(|plan| Layout::admit(plan, environment)).collect();
    let layout = system.extract_if(.., |layout| layout.scope == Scope::Cgroup).next();
    let start_meter = |layout: &Layout| -> Result<Metered, State> {
        let root = cgroup::find_root(&host.mounts, config.root.as_deref(), engine)
            .map_err(|reason| State::new(Status::Failed, reason))?;
        let meter: Box<dyn Meter> = match engine {
            Engine::Bpf => Box::new(BpfMeter::load(layout, &root, config, environment)?),
            _ => Box::new(PerfMeter::new(layout, environment)),
        };
        Ok((root, meter))
    };
    let started = layout.as_ref().filter(|layout| !layout.groups.is_empty()).map(start_meter);
    let refusal = started.as_ref().and_then(|started| started.as_ref().err().cloned());
    let cgroups = layout.map(|layout| (layout, started.and_then(Result::ok)));
    (Prepared { system, cgroups }, refusal)
}
