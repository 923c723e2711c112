//! Waits for a CPU. The BPF engine's program takes them from the scheduler, as the last group of
//! each charge.

use super::{Declaration, SourceCost};
use crate::config::CgroupConfig;
use crate::host::Host;
use crate::model::{Cause, CpuList, DeclaredMetric, MetricKind, Unit};
use crate::store::RowWriter;

pub const SOURCE: Declaration = Declaration {
    name: "scheduler",
    metrics: &METRICS,
    why_not,
    why_not_on,
    cost,
    ..Declaration::DEFAULTS
};

/// In the order in which the program keeps them.
pub const METRICS: [DeclaredMetric; 5] = [
    time("run-queue-wait", "Time in which tasks were runnable and not running"),
    time("run-queue-wait-self", "The wait for a CPU that other tasks of the same cgroup had"),
    time("run-queue-wait-others", "The wait for a CPU that tasks of other cgroups had"),
    time(
        "run-queue-wait-throttled",
        "The wait while the cgroup's own CPU limit, or an ancestor's, held it back",
    ),
    time("smt-shared-time", "Time on a CPU while another cgroup ran on the core's other thread"),
];
const BEHIND_SELF: usize = 1;
const BEHIND_OTHERS: usize = 2;
pub const SMT_SHARED: usize = 4;

/// For each series of a pair, with the pairs that are followed beside it.
const PAIR_BYTES: usize = 3 << 10;

const fn time(name: &'static str, description: &'static str) -> DeclaredMetric {
    let (kind, unit) = (MetricKind::Counter, Unit::NANOSECONDS);
    DeclaredMetric { name, native: None, kind, unit, description }
}

fn why_not(host: &Host, metric: usize) -> Option<Cause> {
    let has_no_smt = host.cpus.iter().all(|cpu| cpu.siblings.is_empty());
    (metric == SMT_SHARED && has_no_smt).then_some(Cause::NoSmt)
}

fn why_not_on(host: &Host, cpus: &CpuList, metric: usize) -> Option<Cause> {
    let mut siblings = cpus.iter().map(|cpu| &host.cpu(cpu).siblings);
    let is_unseen = |of: &CpuList| of.iter().count() > 1 || of.within(Some(cpus)) != *of;
    (metric == SMT_SHARED && siblings.any(is_unseen)).then_some(Cause::UncountedSibling)
}

/// The pairs divide `run-queue-wait-others`, and come with it.
fn cost(metrics: &[usize], config: &CgroupConfig) -> SourceCost {
    let pairs = if metrics.contains(&BEHIND_OTHERS) { config.contention_pairs } else { 0 };
    let lists = 1 + usize::from(config.aggregate.only);
    let bytes = lists * PAIR_BYTES * pairs.min(1 << 30);
    SourceCost { bytes, has_remainder: true, pairs, ..SourceCost::default() }
}

/// `wanted` has events with their metrics, and `times` each metric's nanoseconds. `within` is the
/// part of the wait behind others that was behind cgroups of the row itself.
pub fn write(wanted: &[(usize, usize)], times: &[u64], within: u64, row: &mut RowWriter) {
    for &(event, metric) in wanted {
        let moved = match metric {
            BEHIND_SELF => i128::from(within),
            BEHIND_OTHERS => -i128::from(within),
            _ => 0,
        };
        row.add(event, i128::from(times[metric]) + moved, true);
    }
}
