//! What a plan takes in descriptors and makes in series.

use super::{ScopeLayout, in_use};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::host::Host;
use crate::model::{Attr, CpuList, Engine, Labels, MetricGroup, Scope, TYPE_SOFTWARE};
use crate::plan::{Group, Plan, expected_coverage, series_labels};
use std::collections::{BTreeMap, HashSet};

/// Each CPU on which cgroups are counted has a group of this many that watches for hotplug.
pub const SENTINELS: usize = 2;
/// Each CPU whose groups take turns has a spacer of this many, which varies their rotation.
const SPACER: usize = 2;
/// The software events of page faults, of other faults and of migrations.
const NEVER_IDLE: [u64; 6] = [2, 4, 5, 6, 7, 8];

/// Whether the idle task cannot cause the event, so that the `perf` engine can know its remainder.
pub fn is_never_idle(attr: &Attr) -> bool {
    attr.kind == TYPE_SOFTWARE && NEVER_IDLE.contains(&attr.config[0])
}

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Cost {
    /// Counters.
    pub fds: usize,
    /// Of counts and coverage.
    pub series: usize,
    /// The same for each value of `collect[]` that has any.
    pub series_by_group: BTreeMap<MetricGroup, usize>,
    pub cgroups: usize,
    pub fds_per_cgroup: usize,
    pub series_per_cgroup: usize,
}

/// `cgroups` has the labels of each one that is counted.
pub fn cost(
    plan: &Plan,
    engine: Engine,
    config: &Config,
    (host, catalog): (&Host, &Catalog),
    cgroups: &[Labels],
) -> Cost {
    let mut cost = Cost::default();
    for group in &plan.groups {
        let is_per_cgroup = engine == Engine::Perf && plan.scope_of(group) == Scope::Cgroup;
        let sum = if is_per_cgroup { &mut cost.fds_per_cgroup } else { &mut cost.fds };
        *sum += group.descriptors();
    }
    for scope in [Scope::Host, Scope::Uncore] {
        let labels = |pmu: &str, cpu| series_labels(scope, config.host.by, host, pmu, cpu);
        cost.add_series(scope.into(), series(&plan.of_scope(scope), labels));
    }
    let per_cgroup = plan.of_scope(Scope::Cgroup);
    let cpu_label = |cpu: u32| config.cgroups.per_cpu.then(|| ("cpu", cpu.to_string()));
    cost.series_per_cgroup = series(&per_cgroup, |_, cpu| cpu_label(cpu).into_iter().collect());
    let watched = ScopeLayout::of_engine(plan).cpus;
    let (mut remainder_series, remainder_fds) = remainder(plan, &per_cgroup, engine);
    let (mut per_aggregate, mut pairs) = (series(&per_cgroup, |_, _| Labels::default()), 0);
    for source in in_use(plan) {
        let own = source.cost_in(plan, &config.cgroups);
        let series: usize = source.counted(plan).iter().map(|(e, _)| e.kind().series()).sum();
        let is_per_cpu = source.open.is_none() && config.cgroups.per_cpu;
        cost.series_per_cgroup += series * if is_per_cpu { watched.iter().count() } else { 1 };
        per_aggregate += series;
        remainder_series += if own.has_remainder { series } else { 0 };
        pairs += own.pairs;
        cost.fds += own.descriptors;
        cost.fds_per_cgroup += own.descriptors_per_cgroup;
    }
    cost.cgroups = if cost.series_per_cgroup == 0 { 0 } else { cgroups.len() };
    let shares = plan.groups.iter().zip(expected_coverage(plan, catalog));
    let takes_turns = shares.filter(|(group, share)| {
        *share < 1.0 && (engine == Engine::Bpf || plan.scope_of(group) == Scope::Host)
    });
    let spaced: CpuList = takes_turns.flat_map(|(group, _)| group.cpus.iter()).collect();
    cost.fds += SPACER * spaced.iter().count();
    cost.fds += remainder_fds;
    cost.fds += SENTINELS * watched.iter().count() + cost.cgroups * cost.fds_per_cgroup;

    let aggregate = &config.cgroups.aggregate;
    let aggregates = cgroups.iter().filter_map(|labels| aggregate.labels_for(labels));
    let aggregates = HashSet::<_>::from_iter(aggregates).len();
    cost.add_series(MetricGroup::Aggregate, aggregates * per_aggregate);
    let (published, with_remainder) = match aggregate.only {
        true => (aggregates, MetricGroup::Aggregate),
        false => (cost.cgroups, MetricGroup::Cgroup),
    };
    cost.series_per_cgroup *= usize::from(!aggregate.only);
    cost.add_series(MetricGroup::Cgroup, cost.cgroups * cost.series_per_cgroup);
    cost.add_series(with_remainder, remainder_series);
    cost.add_series(MetricGroup::Contention, pairs.min(published * (published + 1)));
    cost
}

impl Cost {
    fn add_series(&mut self, group: MetricGroup, series: usize) {
        if series > 0 {
            self.series += series;
            *self.series_by_group.entry(group).or_default() += series;
        }
    }
}

/// The series of the work outside the cgroups, and the descriptors that only they need.
fn remainder(plan: &Plan, per_cgroup: &Plan, engine: Engine) -> (usize, usize) {
    let members = per_cgroup.groups.iter().flat_map(|group| &group.members);
    let software = |groups: &[Group]| groups.iter().rfind(|group| !group.is_hardware()).cloned();
    match software(&per_cgroup.groups) {
        _ if engine == Engine::Bpf => (HashSet::<_>::from_iter(members.map(|m| m.event)).len(), 0),
        Some(group)
            if per_cgroup.groups.iter().all(|g| g.cpus.within(Some(&group.cpus)) == g.cpus) =>
        {
            let attrs: Vec<_> = group.attrs().into_iter().filter(is_never_idle).collect();
            let of_host = software(&plan.of_scope(Scope::Host).groups).map(|group| group.attrs());
            let is_shared = of_host.is_some_and(|all| attrs.iter().all(|attr| all.contains(attr)));
            let events =
                group.members.iter().filter(|m| m.encoding.attrs().all(|a| is_never_idle(&a)));
            let events = HashSet::<_>::from_iter(events.map(|member| member.event));
            (events.len(), if is_shared { 0 } else { attrs.len() * group.cpus.iter().count() })
        }
        _ => (0, 0),
    }
}

fn series(plan: &Plan, labels_of: impl Fn(&str, u32) -> Labels) -> usize {
    let (mut counts, mut coverages) = (HashSet::new(), HashSet::new());
    for (group, name) in plan.groups.iter().zip(plan.group_names()) {
        for labels in group.cpus.iter().map(|cpu| labels_of(&group.pmu, cpu)) {
            counts.extend(group.members.iter().map(|member| (labels.clone(), member.event)));
            coverages.extend(group.is_hardware().then(|| (labels, name.clone())));
        }
    }
    counts.len() + 2 * coverages.len()
}
