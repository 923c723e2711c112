//! How much of the time each group should have its counters.

use super::Plan;
use super::packing::Needs;
use crate::catalog::Catalog;

/// For each group, while one selected cgroup runs. The kernel takes groups in order until one does
/// not fit, and then starts with the next at each turn.
pub fn expected_coverage(plan: &Plan, catalog: &Catalog) -> Vec<f64> {
    let mut shares = vec![1.0; plan.groups.len()];
    for core in &catalog.cores {
        let competing =
            plan.groups.iter().enumerate().filter(|(_, g)| g.pmu == core.name && g.is_hardware());
        let competing: Vec<_> =
            competing.map(|(index, g)| (index, Needs::of(core, &g.members))).collect();
        let mut turns = vec![0_u32; competing.len()];
        for first in 0..competing.len() {
            let mut demands = Vec::new();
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
