//! Where a workload's time goes when it is not at its own work. The BPF engine's program takes that
//! from the scheduler, as the last words of each charge.

use super::{Declaration, SourceCost};
use crate::config::CgroupConfig;
use crate::host::Host;
use crate::host::perf::bpf::{Charger, Features, LATENCY_BOUNDS, word::*};
use crate::model::{Cause, CpuList, DeclaredMetric, MetricKind, Unit};
use crate::plan::{Origin, Plan};
use crate::store::RowWriter;

pub const SOURCE: Declaration = Declaration {
    name: "scheduler",
    metrics: &METRICS,
    why_not,
    why_not_on,
    cost,
    ..Declaration::DEFAULTS
};

/// In the order of the program's words.
const METRICS: [DeclaredMetric; 12] = [
    time("run-queue-wait", "Time in which tasks were runnable and not running"),
    time("run-queue-wait-self", "The wait for a CPU that other tasks of the same cgroup had"),
    time("run-queue-wait-others", "The wait for a CPU that tasks of other cgroups had"),
    time(
        "run-queue-wait-throttled",
        "The wait while the cgroup's own CPU limit, or an ancestor's, held it back",
    ),
    time("io-wait", "Time in which tasks were blocked on a disk or a network file system"),
    time("memory-wait", "Time in which tasks were held up for lack of memory"),
    time("kernel-wait", "Time in which tasks were in any other uninterruptible sleep"),
    time("smt-shared-time", "Time on a CPU while another cgroup ran on the core's other thread"),
    time("interrupt-time", "The part of the time on a CPU that interrupt handlers took"),
    time("steal-time", "The part of the time on a CPU that the hypervisor took"),
    time("reclaim-time", "The part of the time on a CPU that is also in memory-wait"),
    DeclaredMetric {
        kind: MetricKind::Histogram(&LATENCY_BOUNDS),
        ..time("run-queue-latency", "The lengths of single waits for a CPU")
    },
];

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

/// Hooks on every interrupt cost too much for a set or a default, so that takes the event's own name.
pub fn may_time_handlers(plan: &Plan) -> bool {
    let listed = plan.events.iter().filter(|planned| planned.origin == Origin::Listed);
    listed.filter_map(|planned| planned.of_source()).any(|own| *own.metric == METRICS[INTERRUPTS])
}

/// Why a kernel in which the program loads cannot tell a metric. A stand-in is another way to the
/// interrupts' time than the kernel's own total.
pub fn lack(kernel: Features, has_stand_in: bool, metric: usize) -> Option<Cause> {
    match metric {
        _ if !kernel.has_waits => Some(Cause::NoSchedInfo),
        MEMORY | RECLAIM if !kernel.has_pressure => Some(Cause::NoPressure),
        INTERRUPTS if !kernel.has_interrupt_time && !has_stand_in => Some(Cause::NoInterruptTime),
        STEAL if !kernel.has_steal_time => Some(Cause::NoStealTime),
        _ => None,
    }
}

/// How what such a kernel tells departs from a metric's meaning.
pub fn departure(charger: &Charger, metric: usize) -> Option<&'static str> {
    match metric {
        IO | KERNEL if !charger.features.has_pressure => {
            Some("without PSI, it includes such waits for lack of memory")
        }
        MEMORY | RECLAIM if charger.misses_some_stalls => {
            Some("on a CPU it has only reclaim and compaction, since the kernel refuses fentry")
        }
        INTERRUPTS if charger.samples_interrupts => Some(
            "it is sampled at the kernel's ticks, and misses hard interrupts, unless it is listed by name",
        ),
        _ => None,
    }
}

/// `wanted` has events with their metrics, and `words` are the scheduler's. `within` is the part of
/// the wait behind others that was behind cgroups of the row itself.
pub fn write(wanted: &[(usize, usize)], words: &[u64], within: u64, row: &mut RowWriter) {
    for &(event, metric) in wanted {
        let more = match metric {
            BEHIND_SELF => i128::from(within),
            BEHIND_OTHERS => -i128::from(within),
            MEMORY => words[RECLAIM].into(),
            _ => 0,
        };
        match metric {
            LATENCY => row.observe(event, words[LATENCY], &words[LATENCY + 1..]),
            _ => row.add(event, i128::from(words[metric]) + more, true),
        }
    }
}
