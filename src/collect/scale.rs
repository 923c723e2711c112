//! Turns a group's raw totals into what to add for one interval.

use crate::model::Coverage;
use crate::perf::Reading;

/// Far longer than the kernel takes to rotate multiplexed groups.
const STARVED_AFTER_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Ran,
    /// No time passed: a cgroup did not run, or the kernel has stopped a per-CPU group.
    Idle,
    /// Wanted counters and got none, for a time that the next run will stand in for.
    Waiting,
    /// Has waited too long for an estimate to be honest.
    Starved,
}

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub activity: Activity,
    pub time: Coverage,
}

#[derive(Debug, Default)]
pub struct Scaler {
    last: Coverage,
    counters: Vec<CounterState>,
    /// Enabled time since the group last ran.
    waited: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct CounterState {
    last: u64,
    /// The part of a count that rounding left over, in 2^-32, or rare events would read low.
    fraction: u32,
}

impl Scaler {
    /// Replaces the values of `reading` with the interval's estimated counts. Software groups
    /// are never multiplexed, so they pass `scaled` as false.
    pub fn advance(&mut self, reading: &mut Reading, scaled: bool) -> Interval {
        let enabled = step(&mut self.last.enabled, reading.enabled);
        let running = step(&mut self.last.running, reading.running);
        let running = if scaled { running.min(enabled) } else { enabled };
        let carried = if self.waited < STARVED_AFTER_NS { self.waited } else { 0 };
        let wanted = enabled.saturating_add(carried);

        self.counters.resize(reading.values.len(), CounterState::default());
        for (value, counter) in reading.values.iter_mut().zip(&mut self.counters) {
            *value = step(&mut counter.last, *value);
            if running > 0 && running < wanted {
                *value = counter.scale(*value, wanted, running);
            }
        }

        self.waited = if running > 0 { 0 } else { self.waited.saturating_add(enabled) };
        let activity = match (enabled, running) {
            (0, _) => Activity::Idle,
            (_, 1..) => Activity::Ran,
            _ if self.waited < STARVED_AFTER_NS => Activity::Waiting,
            _ => Activity::Starved,
        };
        Interval { activity, time: Coverage { enabled, running } }
    }
}

impl CounterState {
    fn scale(&mut self, count: u64, enabled: u64, running: u64) -> u64 {
        let (product, running) = (u128::from(count) * u128::from(enabled), u128::from(running));
        let fraction = (((product % running) << 32) / running) as u32;
        let carry;
        (self.fraction, carry) = self.fraction.overflowing_add(fraction);
        (product / running + u128::from(carry)).try_into().unwrap_or(u64::MAX)
    }
}

/// The rise from `last` to `now`. A total may wrap; one that falls adds nothing.
fn step(last: &mut u64, now: u64) -> u64 {
    let rise = now.wrapping_sub(std::mem::replace(last, now));
    if rise > i64::MAX as u64 { 0 } else { rise }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds totals of (value, enabled, running).
    fn run(readings: &[(u64, u64, u64)]) -> Vec<(u64, Activity)> {
        let mut scaler = Scaler::default();
        let advance = |&(value, enabled, running)| {
            let mut reading = Reading { enabled, running, values: vec![value], is_final: false };
            let interval = scaler.advance(&mut reading, true);
            (reading.values[0], interval.activity)
        };
        readings.iter().map(advance).collect()
    }

    #[test]
    fn each_interval_is_scaled_by_its_own_times() {
        // Scaling the lifetime total would give 1000, then 100 * 200 / 110 = 181.
        let steps = run(&[(100, 100, 10), (100, 200, 110)]);
        assert_eq!(steps, [(1000, Activity::Ran), (0, Activity::Ran)]);
    }

    #[test]
    fn time_without_a_counter_is_carried_into_the_next_run() {
        let steps = run(&[(0, 30, 0), (0, 30, 0), (50, 40, 10)]);
        assert_eq!(steps, [(0, Activity::Waiting), (0, Activity::Idle), (200, Activity::Ran)]);
    }

    #[test]
    fn a_starved_stretch_is_not_estimated() {
        let steps = run(&[(0, 5 * STARVED_AFTER_NS, 0), (7, 5 * STARVED_AFTER_NS + 10, 10)]);
        assert_eq!(steps, [(0, Activity::Starved), (7, Activity::Ran)]);
    }

    #[test]
    fn rounding_does_not_lose_rare_events() {
        let readings: Vec<_> = (1..=1000).map(|n| (n, 3 * n, 2 * n)).collect();
        assert_eq!(run(&readings).iter().map(|step| step.0).sum::<u64>(), 1500);
    }

    #[test]
    fn large_products_do_not_overflow() {
        assert_eq!(run(&[(1 << 60, 1 << 62, 1 << 61)])[0].0, 1 << 61);
        assert_eq!(run(&[(1 << 62, 1 << 62, 1)])[0].0, u64::MAX);
    }

    #[test]
    fn a_wrap_counts_on_and_a_fall_adds_nothing() {
        let half = i64::MAX as u64;
        let steps = run(&[(half, 1, 1), (2 * half, 2, 2), (3, 3, 3), (1, 4, 4), (6, 5, 5)]);
        assert_eq!(steps[2..].iter().map(|step| step.0).collect::<Vec<_>>(), [5, 0, 5]);
    }
}
