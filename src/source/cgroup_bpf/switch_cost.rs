//! Has the program time itself on one CPU, for `check` and `doctor`.

use super::BpfSource;
use crate::config::CgroupConfig;
use crate::host::Host;
use crate::model::Cause;
use crate::plan::Plan;
use crate::source::{Environment, Source};
use std::time::Duration;

/// Few enough for the program to time each run of its hooks.
const NAPS: usize = 80;
const ROUNDS: usize = 5;

/// In nanoseconds.
pub struct SwitchCost {
    /// With a reading.
    pub whole: f64,
    /// `None` without hardware events.
    pub reading: Option<f64>,
}

/// Call it on a thread that stays on the one CPU of `plan`. Each nap is a switch to idle, and one back.
pub fn time_switches(
    plan: &Plan,
    config: &CgroupConfig,
    host: &Host,
    environment: &Environment,
) -> Result<SwitchCost, Cause> {
    // A budget that never acts has all the work of one that does not act yet.
    let overhead_budget = config.overhead_budget.map(|_| 1.0);
    let config = CgroupConfig { overhead_budget, limit: 1, ..config.clone() };
    let (mut source, _) = BpfSource::open(plan, &config, host, environment)?;
    for (group, opened) in source.layout.groups.iter().zip(&source.cpus[0].groups) {
        if let Err(errno) = opened {
            return Err(environment.errors.explain(*errno, group.class));
        }
    }
    if !source.cpus[0].is_started {
        return Err(Cause::CpusOffline);
    }
    source.discard();
    let rounds = (0..ROUNDS).map(|_| {
        (0..NAPS).for_each(|_| std::thread::sleep(Duration::from_micros(1)));
        source.flush_for_host();
        let [.., overhead, switches, reading, readings] = source.take_tallies().map(|n| n as f64);
        let reading = (readings > 0.0).then(|| (reading, reading / readings));
        let (all_readings, each) = reading.unwrap_or_default();
        let whole = (overhead - all_readings) / switches.max(1.0) + each;
        SwitchCost { whole, reading: reading.map(|_| each) }
    });
    // Interrupts and a hypervisor only add to it.
    Ok(rounds.min_by(|a, b| a.whole.total_cmp(&b.whole)).expect("there is a round"))
}
