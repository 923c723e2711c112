//! What a plan takes in descriptors and makes in series.

use super::cgroup_perf::Remainder;
use super::{ScopeLayout, in_use};
use crate::catalog::Catalog;
use crate::config::{CgroupConfig, Config};
use crate::host::Host;
use crate::model::{CpuList, Engine, Labels, MetricGroup, Scope};
use crate::plan::{Group, Plan, expected_coverage, series_labels};
use std::collections::{BTreeMap, HashSet};

/// Each CPU on which cgroups are counted has a group of this many that watches for hotplug.
pub const SENTINELS: usize = 2;
/// Each CPU whose groups take turns has a spacer of this many, which varies their rotation.
const SPACER: usize = 2;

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
    let [fds, fds_per_cgroup] = descriptors(plan, engine, &config.cgroups);
    let mut cost = Cost { fds, fds_per_cgroup, ..Cost::default() };
    for scope in [Scope::Host, Scope::Uncore] {
        let labels = |pmu: &str, cpu| series_labels(scope, config.host.by, host, pmu, cpu);
        cost.add_series(scope.into(), series(&plan.of_scope(scope), labels));
    }
    let per_cgroup = plan.of_scope(Scope::Cgroup);
    let cpu_label = |cpu: u32| config.cgroups.per_cpu.then(|| ("cpu", cpu.to_string()));
    cost.series_per_cgroup = series(&per_cgroup, |_, cpu| cpu_label(cpu).into_iter().collect());
    let layout = ScopeLayout::of_engine(plan);
    let watched = layout.cpus.iter().count();
    let (mut remainder_series, remainder_fds) = remainder(plan, &layout, engine);
    let (mut per_aggregate, mut pairs) = (series(&per_cgroup, |_, _| Labels::default()), 0);
    for source in in_use(plan) {
        let own = source.cost_in(plan, &config.cgroups);
        let series: usize = source.counted(plan).iter().map(|(e, _)| e.kind().series()).sum();
        let is_per_cpu = source.open.is_none() && config.cgroups.per_cpu;
        cost.series_per_cgroup += series * if is_per_cpu { watched } else { 1 };
        per_aggregate += if source.are_settings { 0 } else { series };
        remainder_series += if own.has_remainder { series } else { 0 };
        pairs += own.pairs;
    }
    cost.cgroups = if cost.series_per_cgroup == 0 { 0 } else { cgroups.len() };
    let shares = plan.groups.iter().zip(expected_coverage(plan, catalog));
    let takes_turns = shares.filter(|(group, share)| {
        *share < 1.0 && (engine == Engine::Bpf || plan.scope_of(group) == Scope::Host)
    });
    let spaced: CpuList = takes_turns.flat_map(|(group, _)| group.cpus.iter()).collect();
    cost.fds += SPACER * spaced.iter().count() + SENTINELS * watched;
    cost.fds += remainder_fds + cost.cgroups * fds_per_cgroup;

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
fn remainder(plan: &Plan, layout: &ScopeLayout, engine: Engine) -> (usize, usize) {
    if engine == Engine::Bpf {
        return (HashSet::<_>::from_iter(layout.events_in_groups()).len(), 0);
    }
    let (remainder, host) = (Remainder::closed(layout), plan.of_scope(Scope::Host));
    let of_host = host.groups.iter().rfind(|group| !group.is_hardware()).map(Group::attrs);
    let is_shared = of_host.is_some_and(|all| remainder.attrs.iter().all(|a| all.contains(a)));
    let cpus = if is_shared { 0 } else { layout.cpus.iter().count() };
    (remainder.outputs(layout).count(), remainder.attrs.len() * cpus)
}

/// Those of the groups and of the declared sources: for the host, and for each cgroup.
pub fn descriptors(plan: &Plan, engine: Engine, config: &CgroupConfig) -> [usize; 2] {
    let mut sums = [0; 2];
    for group in &plan.groups {
        let is_per_cgroup = engine == Engine::Perf && plan.scope_of(group) == Scope::Cgroup;
        sums[usize::from(is_per_cgroup)] += group.attrs().len() * group.cpus.iter().count();
    }
    in_use(plan).map(|source| source.cost_in(plan, config)).fold(sums, |[fixed, each], cost| {
        [fixed + cost.descriptors, each + cost.descriptors_per_cgroup]
    })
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
