//! Workloads of known cost, which catch a PMU that opens and then counts nonsense.

use super::{Check, Verdict};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::host::Host;
use crate::host::perf::{GroupKind, Kernel, Linux, Reading, move_to, workloads};
use crate::model::CpuList;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::ops::RangeInclusive;

const INSTRUCTIONS: u64 = 50_000_000;
const FAULTS: u64 = 5000;
/// A count is an estimate while others multiplex the counters, so the best of several runs is taken.
const ATTEMPTS: usize = 5;

struct KnownWorkload {
    name: &'static str,
    event: &'static str,
    work: fn(),
    known: u64,
    unit: &'static str,
    /// What the count may be, as a multiple of `known`.
    plausible: RangeInclusive<f64>,
}

fn run_loop() {
    workloads::run_instructions(INSTRUCTIONS);
}

const TRIALS: [KnownWorkload; 3] = [
    KnownWorkload {
        name: "page-faults",
        event: "page-faults:u",
        work: || workloads::take_page_faults(FAULTS as usize),
        known: FAULTS,
        unit: "page faults",
        plausible: 0.98..=1.05,
    },
    KnownWorkload {
        name: "instructions",
        event: "instructions:u",
        work: run_loop,
        known: INSTRUCTIONS,
        unit: "instructions",
        plausible: 0.98..=1.05,
    },
    // No core retires more than 16 of them in a cycle, or takes more than 8 cycles for one.
    KnownWorkload {
        name: "cycles",
        event: "cycles:u",
        work: run_loop,
        known: INSTRUCTIONS,
        unit: "instructions",
        plausible: 0.0625..=8.0,
    },
];

pub fn checks(host: &Host, catalog: &Catalog, kernel: &Linux, config: &Config) -> Vec<Check> {
    let cpus = usable_cpus(host, config);
    TRIALS.iter().map(|trial| check(trial, catalog, kernel, &cpus)).collect()
}

/// Those that the config counts and this process may run on.
pub fn usable_cpus(host: &Host, config: &Config) -> CpuList {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let is_allowed = |cpu: &u32| (*cpu as usize) < CpuSet::MAX_CPU && allowed.is_set(*cpu as usize);
    host.online().within(config.cpus.as_ref()).iter().filter(is_allowed).collect()
}

/// Runs `work` with this thread, and what it starts, on `cpu`.
pub fn on_cpu<T>(cpu: u32, work: impl FnOnce() -> T) -> Option<T> {
    let allowed = sched_getaffinity(None).ok()?;
    move_to(cpu).then_some(())?;
    let outcome = work();
    sched_setaffinity(None, &allowed).ok().map(|()| outcome)
}

/// Tries each type of core.
fn check(trial: &KnownWorkload, catalog: &Catalog, kernel: &Linux, cpus: &CpuList) -> Check {
    let targets = catalog.resolve(trial.event).into_iter().flat_map(|event| event.targets);
    let counts = targets.filter_map(|target| {
        let cpu = cpus.within(target.cpus.as_ref()).iter().next()?;
        let group = kernel
            .open(&Vec::from_iter(target.encoding.ok()?.attrs()), cpu, GroupKind::ThisThread)
            .ok()?;
        let once = || {
            let [mut before, mut after] = <[Reading; 2]>::default();
            group.read(&mut before).ok()?;
            (trial.work)();
            group.read(&mut after).ok()?;
            let running =
                after.running.checked_sub(before.running).filter(|&running| running > 0)?;
            let scale = after.enabled.saturating_sub(before.enabled) as f64 / running as f64;
            Some(after.values[0].saturating_sub(before.values[0]) as f64 * scale)
        };
        let error = |count: &f64| (count - trial.known as f64).abs();
        on_cpu(cpu, || {
            (0..ATTEMPTS).filter_map(|_| once()).min_by(|a, b| error(a).total_cmp(&error(b)))
        })?
    });
    judge(trial, &counts.collect::<Vec<_>>())
}

fn judge(trial: &KnownWorkload, counts: &[f64]) -> Check {
    if counts.is_empty() {
        return Check::skipped(trial.name, "the event does not open, or gets no counter");
    }
    let is_plausible =
        counts.iter().all(|count| trial.plausible.contains(&(count / trial.known as f64)));
    let counts: Vec<_> = counts.iter().map(|count| format!("{count:.0}")).collect();
    let detail =
        format!("{} counted in a workload of {} {}", counts.join(" and "), trial.known, trial.unit);
    let remedy = "do not trust this host's counts; fix or turn off the hypervisor's virtual PMU";
    Check::new(trial.name, if is_plausible { Verdict::Ok } else { Verdict::Fail }, detail, remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_and_nonsense_fail() {
        let verdict =
            |trial: usize, counts: &[f64]| judge(&TRIALS[trial], counts).result.to_string();
        assert_eq!(
            [verdict(1, &[50_001_000.0]), verdict(2, &[25e6]), verdict(1, &[])],
            ["ok", "ok", "skipped"]
        );
        for (trial, count) in [(1, 0.0), (1, 25e6), (1, 2.8e14), (2, 0.0), (2, 2.8e14)] {
            assert_eq!(verdict(trial, &[50e6, count]), "fail", "{count}");
        }
    }
}
