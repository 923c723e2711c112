//! What a plan takes in descriptors and makes in series.

use super::{Plan, series_labels};
use crate::config::Config;
use crate::host::Host;
use crate::model::{CpuList, Engine, Labels, Scope};
use std::collections::HashSet;

/// Each CPU on which cgroups are counted has a group of this many that watches for hotplug.
pub const SENTINELS: usize = 2;

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Cost {
    /// Counters.
    pub fds: usize,
    /// Of counts and coverage.
    pub series: usize,
    pub cgroups: usize,
    pub fds_per_cgroup: usize,
    pub series_per_cgroup: usize,
}

pub fn cost(plan: &Plan, engine: Engine, config: &Config, host: &Host, cgroups: usize) -> Cost {
    let mut cost = Cost::default();
    for group in &plan.groups {
        let is_per_cgroup = engine == Engine::Perf && plan.scope_of(group) == Scope::Cgroup;
        let sum = if is_per_cgroup { &mut cost.fds_per_cgroup } else { &mut cost.fds };
        *sum += group.attrs().len() * group.cpus.iter().count();
    }
    for scope in [Scope::Host, Scope::Uncore] {
        let labels = |pmu: &str, cpu| series_labels(scope, config.host.by, host, pmu, cpu);
        cost.series += series(&plan.of_scope(scope), labels);
    }
    let per_cgroup = plan.of_scope(Scope::Cgroup);
    let cpu_label = |cpu: u32| config.cgroups.per_cpu.then(|| ("cpu", cpu.to_string()));
    cost.series_per_cgroup = series(&per_cgroup, |_, cpu| cpu_label(cpu).into_iter().collect());
    let watched: CpuList = per_cgroup.groups.iter().flat_map(|group| group.cpus.iter()).collect();
    cost.cgroups = if watched.is_empty() { 0 } else { cgroups };
    cost.fds += SENTINELS * watched.iter().count() + cost.cgroups * cost.fds_per_cgroup;
    cost.series += cost.cgroups * cost.series_per_cgroup;
    cost
}

fn series(plan: &Plan, labels_of: impl Fn(&str, u32) -> Labels) -> usize {
    let (mut counts, mut coverages) = (HashSet::new(), HashSet::new());
    for group in &plan.groups {
        for labels in group.cpus.iter().map(|cpu| labels_of(&group.pmu, cpu)) {
            counts.extend(group.members.iter().map(|member| (labels.clone(), member.event)));
            coverages.extend(group.is_hardware().then(|| (labels, plan.name_of(group))));
        }
    }
    counts.len() + 2 * coverages.len()
}
