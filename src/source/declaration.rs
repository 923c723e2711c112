//! What a source says of itself. The config, `events`, `check`, the estimate of memory and the
//! outputs know a source only by this.

use super::{SOURCES, ScopeLayout, Source};
use crate::catalog::{Catalog, DeclaredEvent};
use crate::config::{CgroupConfig, Config, ConfigError};
use crate::host::Host;
use crate::model::*;
use crate::plan::{Plan, Planned};
use std::path::Path;

/// A `usize` stands for a metric, by its place in `metrics`.
pub struct Declaration {
    /// Users see it where a perf event has its PMU.
    pub name: &'static str,
    pub component: Component,
    pub metrics: &'static [DeclaredMetric],
    /// Its metrics are gauges of how a cgroup is set up. A sum of those has no meaning, so they are
    /// in no aggregate and no remainder.
    pub are_settings: bool,
    pub health: &'static [HealthMetric],
    /// Why this host lacks a metric.
    pub why_not: fn(&Host, usize) -> Option<Cause>,
    /// Why it cannot be measured while only these CPUs are counted.
    pub why_not_on: fn(&Host, &CpuList, usize) -> Option<Cause>,
    /// Whether this process could open it. It changes nothing.
    pub try_access: fn(&Host) -> Result<(), Cause>,
    /// Of measuring these metrics.
    pub cost: fn(&[usize], &CgroupConfig) -> SourceCost,
    /// `None` where the BPF engine's program takes the measurements.
    pub open: Option<Open>,
    /// Present for a source that writes to the host, and undoes that. Only a config may turn such
    /// a source on.
    pub tidy_up: Option<fn()>,
}

/// The path is the directory of the cgroup `/`.
type Open = fn(ScopeLayout, &Host, &Path) -> Result<Box<dyn Source>, Cause>;

/// What a source takes beside the series of its metrics, which follow from their kinds.
#[derive(Default)]
pub struct SourceCost {
    pub descriptors: usize,
    pub descriptors_per_cgroup: usize,
    pub bytes: usize,
    pub bytes_per_cgroup: usize,
    /// It also measures the work outside the cgroups.
    pub has_remainder: bool,
    /// The most series that it has for pairs of cgroups.
    pub pairs: usize,
}

impl Declaration {
    /// For the fields that a source has nothing to say about.
    pub const DEFAULTS: Declaration = Declaration {
        name: "",
        component: Component::Software,
        metrics: &[],
        are_settings: false,
        health: &[],
        why_not: |_, _| None,
        why_not_on: |_, _, _| None,
        try_access: |_| Ok(()),
        cost: |_, _| SourceCost::default(),
        open: None,
        tidy_up: None,
    };

    pub fn named(name: &str) -> Option<&'static Declaration> {
        SOURCES.iter().copied().find(|source| source.name == name)
    }

    /// Its events in the cgroup scope, refused or not.
    pub fn part_of(&self, plan: &Plan) -> Plan {
        let is_own = |e: &Planned| e.event.declared.is_some_and(|d| d.source == self.name);
        plan.keeping(|planned| planned.scope == Scope::Cgroup && is_own(planned))
    }

    /// Its events that are not refused, each with its metric.
    pub fn counted<'a>(&self, plan: &'a Plan) -> Vec<(&'a Event, usize)> {
        let all = plan.events.iter().filter_map(|e| Some((&*e.event, e.of_source()?)));
        all.filter(|(_, d)| d.source == self.name).map(|(event, d)| (event, d.index)).collect()
    }

    pub fn cost_in(&self, plan: &Plan, config: &CgroupConfig) -> SourceCost {
        (self.cost)(&Vec::from_iter(self.counted(plan).iter().map(|(_, index)| *index)), config)
    }
}

/// The sources that measure something in `plan`.
pub fn in_use(plan: &Plan) -> impl Iterator<Item = &'static Declaration> {
    SOURCES.iter().copied().filter(|source| !source.counted(plan).is_empty())
}

/// For the catalogue. Without a `host`, it answers for another, which may have all of them.
pub fn declared_events(host: Option<&Host>) -> Vec<DeclaredEvent> {
    // From the top, where no PMU has its type.
    let numbered = SOURCES.iter().zip((0..=u32::MAX).rev());
    let events = numbered.flat_map(|(source, source_number)| {
        let (is_of_engine, is_setting) = (source.open.is_none(), source.are_settings);
        source.metrics.iter().enumerate().map(move |(index, metric)| DeclaredEvent {
            declared: Declared { source: source.name, metric, index, is_of_engine, is_setting },
            component: source.component,
            source_number,
            refusal: host.and_then(|host| (source.why_not)(host, index)),
        })
    });
    events.collect()
}

/// The planner groups perf's events, and each source judges its own. `engine` is `bpf` or `perf`.
pub fn plan(
    config: &Config,
    engine: Engine,
    host: &Host,
    catalog: &Catalog,
) -> Result<Plan, ConfigError> {
    let mut plan = crate::plan::plan(config, engine, &host.online(), catalog)?;
    for Planned { scope, event, refusal, .. } in &mut plan.events {
        let Some(Declared { source, index, is_of_engine, .. }) = event.declared else { continue };
        let cause = match Declaration::named(source) {
            _ if *scope != Scope::Cgroup => Some(Cause::OnlyPerCgroup),
            _ if is_of_engine && engine == Engine::Perf => Some(Cause::NeedsBpfEngine),
            _ if plan.cpus.is_empty() => Some(Cause::NoListedCpu),
            source => source.and_then(|source| (source.why_not_on)(host, &plan.cpus, index)),
        };
        *refusal = event.targets[0].encoding.clone().err().or(cause.map(State::from));
    }
    Ok(plan)
}

/// Call it before the process ends.
pub fn tidy_up() {
    SOURCES.iter().filter_map(|source| source.tidy_up).for_each(|tidy_up| tidy_up());
}
