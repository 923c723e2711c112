//! How much of the time each group should have its counters.

use super::packing::Needs;
use super::{Group, Plan};
use crate::catalog::Catalog;
use crate::model::Scope;

/// Intel's smallest units, such as the UBox, have no more.
const FEWEST_UNCORE_COUNTERS: usize = 2;

/// An uncore PMU's counters are not known. So where its groups may not all fit, their expected
/// coverage is only the most that they can get.
pub fn coverage_is_upper_bound(plan: &Plan, group: &Group) -> bool {
    let pmu_type = |group: &Group| group.attrs().first().map(|attr| attr.kind);
    let on_pmu = || plan.groups.iter().filter(|other| pmu_type(other) == pmu_type(group));
    plan.scope_of(group) == Scope::Uncore
        && on_pmu().count() > 1
        && on_pmu().map(|other| other.attrs().len()).sum::<usize>() > FEWEST_UNCORE_COUNTERS
}

/// For each group, while one selected cgroup runs. The kernel takes the pinned groups, then the
/// others in order until one does not fit, and then starts with the next at each turn.
pub fn expected_coverage(plan: &Plan, catalog: &Catalog) -> Vec<f64> {
    let mut shares = vec![1.0; plan.groups.len()];
    for core in &catalog.cores {
        let on_core =
            plan.groups.iter().enumerate().filter(|(_, g)| g.pmu == core.name && g.is_hardware());
        let (pinned, competing): (Vec<_>, Vec<_>) = on_core.partition(|(_, g)| g.is_pinned);
        let pinned: Vec<_> = pinned
            .iter()
            .flat_map(|(_, g)| Needs::of(core, &g.members).demands().to_vec())
            .collect();
        let competing: Vec<_> =
            competing.into_iter().map(|(index, g)| (index, Needs::of(core, &g.members))).collect();
        let mut turns = vec![0_u32; competing.len()];
        for first in 0..competing.len() {
            let mut demands = pinned.clone();
            for position in (first..competing.len()).chain(0..first) {
                demands.extend(competing[position].1.demands());
                if !core.counters.fit(&demands) {
                    break;
                }
                turns[position] += 1;
            }
        }
        for ((index, _), turns) in competing.iter().zip(turns) {
            shares[*index] = f64::from(turns) / competing.len() as f64;
        }
    }
    shares
}
