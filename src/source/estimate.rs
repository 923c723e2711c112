//! Scales a multiplexed group's counts up to the whole time, where that is honest. Pure.

use super::counter::Delta;
use super::layout::GroupLayout;
use super::row::Times;
use std::mem::take;

const MILLISECOND: u64 = 1_000_000;
/// A shorter measurement shows mostly the order in which the counters and their times are read.
const LEAST_RUNNING_NS: u64 = MILLISECOND;
/// Up to so much enabled time waits for its own measurement while the series is shown.
const MOST_PENDING_NS: u64 = 250 * MILLISECOND;
/// Where no earlier measurement can stand in for that time, the total may lack this part of itself.
const MOST_LAG: f64 = 0.01;
/// Far longer than the kernel takes to rotate its groups. Such a wait is never estimated.
pub const STARVED_AFTER_NS: u64 = 1000 * MILLISECOND;
/// A counter that has worked is doubted only after it has run this long for nothing.
const DOUBTED_AFTER_NS: u64 = 1000 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// The total is up to date, or lags by little.
    #[default]
    Counted,
    /// The time since the last estimate waits for a measurement to stand in for it.
    Waiting,
    Starved,
}

/// The state of one group for one series.
#[derive(Debug, Default)]
pub struct Estimator {
    pub progress: Progress,
    /// Not yet estimated.
    pending: Delta,
    /// All the enabled time that has its estimate.
    estimated_ns: u64,
    /// Only for a group that takes turns.
    bridge: Option<Box<Bridge>>,
    /// For each counter, what rounding has left over, in 2^-32. Else rare events would read low.
    fractions: Vec<u32>,
    /// Events that must rise: those that have, and those that did not when they last ran.
    have_risen: Vec<usize>,
    pub at_zero: Vec<usize>,
}

/// Estimates the pending time from the measurement before it, until the one after it is there. Else
/// a series with little work would lack most of its count.
#[derive(Debug, Default)]
struct Bridge {
    /// The latest counts, with their running time.
    measured: Delta,
    /// What the total has been given ahead, and `estimated` the time that this stands for.
    advanced: Delta,
}

impl Bridge {
    /// The counts of all of `pending`, if enough has been measured.
    fn estimate(&self, pending: &Delta, least_share: f64) -> Option<Vec<u64>> {
        let mut known = self.measured.clone();
        known.add_delta(pending);
        let unmeasured = pending.enabled - pending.running;
        let estimate = |(counter, &count): (usize, &u64)| {
            let of_unmeasured = scale(count, unmeasured, known.running, &mut 0);
            of_unmeasured.saturating_add(pending.value(counter) as u64)
        };
        is_enough(known.running, known.running + unmeasured, least_share)
            .then(|| known.values.iter().enumerate().map(estimate).collect())
    }

    /// Takes out of `delta` what the total has been given already. What it was given too much is
    /// taken out of later ones.
    fn deduct(&mut self, delta: &mut Delta) {
        for (count, advanced) in delta.values.iter_mut().zip(&mut self.advanced.values) {
            (*count, *advanced) =
                (count.saturating_sub(*advanced), advanced.saturating_sub(*count));
        }
        delta.estimated = delta.estimated.saturating_sub(take(&mut self.advanced.estimated));
    }

    /// `delta` has an estimate of all the pending time, and keeps what is new in that.
    fn advance(&mut self, delta: &mut Delta) {
        let earlier = self.advanced.clone();
        self.deduct(delta);
        self.advanced = earlier;
        self.advanced.add([0, 0], &delta.values);
        self.advanced.estimated += delta.estimated;
    }

    /// Slivers are added up, until one measurement is long enough by itself.
    fn remember(&mut self, measured: &Delta) {
        if measured.running >= LEAST_RUNNING_NS {
            self.measured.clear();
        }
        self.measured.add_delta(measured);
    }
}

pub fn is_enough(running: u64, enabled: u64, least_share: f64) -> bool {
    running >= LEAST_RUNNING_NS && running as f64 >= least_share * enabled as f64
}

impl Estimator {
    /// Replaces the values of `delta` with the counts to add. Returns whether they are exact.
    pub fn estimate(&mut self, delta: &mut Delta, group: &GroupLayout) -> bool {
        if !group.is_hardware() || delta.enabled == 0 {
            delta.estimated = delta.enabled;
            return true;
        }
        delta.running = delta.running.min(delta.enabled);
        self.pending.add_delta(delta);
        delta.values.clear();
        let Delta { enabled, running, .. } = self.pending;
        if group.takes_turns || running < enabled {
            self.bridge.get_or_insert_default();
        }
        // Nearly all of the time is enough, however short that time was.
        if running as f64 >= 0.9 * enabled as f64 || is_enough(running, enabled, group.least_share)
        {
            self.fractions.resize(self.pending.values.len(), 0);
            let counters = self.pending.values.iter().zip(&mut self.fractions);
            delta.values.extend(counters.map(|(&n, left)| scale(n, enabled, running, left)));
            (self.progress, delta.estimated) = (Progress::Counted, enabled);
            self.estimated_ns = self.estimated_ns.saturating_add(enabled);
            self.check_rises(delta, running, group);
            if let Some(bridge) = &mut self.bridge {
                bridge.deduct(delta);
                bridge.remember(&self.pending);
            }
            self.pending.clear();
        } else if enabled >= STARVED_AFTER_NS {
            delta.values.extend(&self.pending.values);
            self.bridge.take().into_iter().for_each(|mut bridge| bridge.deduct(delta));
            self.progress = Progress::Starved;
            self.pending.clear();
        } else if self.progress != Progress::Starved {
            let is_shown = enabled <= MOST_PENDING_NS && self.bridge_pending(delta, group);
            self.progress = if is_shown { Progress::Counted } else { Progress::Waiting };
        }
        running == enabled
    }

    /// Returns whether the total then lacks next to nothing.
    fn bridge_pending(&mut self, delta: &mut Delta, group: &GroupLayout) -> bool {
        let (bridge, enabled) = (self.bridge.get_or_insert_default(), self.pending.enabled);
        if let Some(counts) = bridge.estimate(&self.pending, group.least_share) {
            (delta.values, delta.estimated) = (counts, enabled);
            bridge.advance(delta);
        }
        (enabled - bridge.advanced.estimated) as f64 <= MOST_LAG * self.estimated_ns as f64
    }

    fn check_rises(&mut self, counts: &Delta, running: u64, group: &GroupLayout) {
        for output in group.outputs.iter().filter(|output| output.must_rise) {
            let has_risen = self.have_risen.contains(&output.event);
            if output.count(|counter| counts.value(counter)) > 0 {
                self.have_risen.extend((!has_risen).then_some(output.event));
                self.at_zero.retain(|&event| event != output.event);
            } else if (!has_risen || running >= DOUBTED_AFTER_NS)
                && !self.at_zero.contains(&output.event)
            {
                self.at_zero.push(output.event);
            }
        }
    }

    /// Those of a `delta` that it has estimated.
    pub fn times(&self, delta: &Delta) -> Times {
        Times {
            enabled: delta.enabled.into(),
            running: delta.running.into(),
            estimated: (self.progress != Progress::Starved).then_some(delta.estimated.into()),
            is_measured: delta.estimated > 0,
        }
    }

    /// Whether some enabled time still waits for its estimate.
    pub fn lags(&self) -> bool {
        self.pending.enabled > 0
    }

    /// Whether the event's total may be published.
    pub fn is_complete(&self, event: usize) -> bool {
        self.progress == Progress::Counted && !self.at_zero.contains(&event)
    }
}

/// `count` times a fraction, to the nearest whole number.
pub fn part_of(count: u64, numerator: u64, denominator: u64) -> u64 {
    scale(count, numerator, denominator.max(1), &mut (1 << 31))
}

/// `fraction` is what rounding has left over, in 2^-32.
fn scale(count: u64, enabled: u64, running: u64, fraction: &mut u32) -> u64 {
    let (product, running) = (u128::from(count) * u128::from(enabled), u128::from(running));
    let carry;
    (*fraction, carry) = fraction.overflowing_add((((product % running) << 32) / running) as u32);
    (product / running + u128::from(carry)).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::Progress::*;
    use super::*;

    /// Feeds intervals of (count, enabled, running), with the times in microseconds.
    fn run(intervals: &[(u64, u64, u64)]) -> Vec<(i128, Progress)> {
        let (group, mut estimator) = (GroupLayout::example(true), Estimator::default());
        let estimate = |&(count, enabled, running): &(u64, u64, u64)| {
            let (enabled, running) = (enabled * 1000, running * 1000);
            let mut delta = Delta { enabled, running, estimated: 0, values: vec![count] };
            estimator.estimate(&mut delta, &group);
            (delta.value(0), estimator.progress)
        };
        intervals.iter().map(estimate).collect()
    }

    #[test]
    fn each_interval_is_scaled_by_its_own_times() {
        // Scaling the lifetime total would give 1000, then 100 * 200 / 110 = 181.
        let steps = run(&[(100, 100_000, 10_000), (0, 100_000, 100_000)]);
        assert_eq!(steps, [(1000, Counted), (0, Counted)]);
    }

    #[test]
    fn time_without_a_counter_is_carried_into_the_next_run() {
        let steps = run(&[(0, 30_000, 0), (0, 0, 0), (50, 10_000, 10_000)]);
        assert_eq!(steps, [(0, Waiting), (0, Waiting), (200, Counted)]);
    }

    #[test]
    fn a_sliver_is_never_scaled_up() {
        assert_eq!(run(&[(7, 900_000, 2700)]), [(0, Waiting)], "too small a share");
        assert_eq!(run(&[(7, 1000, 500)]), [(0, Waiting)], "too short a time");
        assert_eq!(run(&[(7, 2_000_000, 6000)]), [(7, Starved)]);
        assert_eq!(run(&[(7, 10, 10)]), [(7, Counted)], "a short time that was counted whole");
    }

    #[test]
    fn a_series_lags_by_little_or_is_absent() {
        let steps = run(&[(5, 500, 500), (0, 4, 0), (0, 2996, 0), (2, 1000, 1000)]);
        assert_eq!(steps, [(5, Counted), (0, Counted), (0, Waiting), (8, Counted)]);
        let steps = run(&[(5, 50_000, 50_000), (0, 200_000, 0), (0, 100_000, 0)]);
        assert_eq!(steps, [(5, Counted), (20, Counted), (0, Waiting)]);
    }

    #[test]
    fn the_last_measurement_stands_in_until_the_next_corrects_it() {
        let counts = |later| {
            let start = [(20, 2000, 2000), (0, 3000, 0), (0, 1000, 0)];
            let steps = run(&[&start[..], &[(later, 1000, 1000), (100, 1000, 1000)]].concat());
            assert!(steps.iter().all(|step| step.1 == Counted));
            Vec::from_iter(steps.into_iter().map(|step| step.0))
        };
        assert_eq!(counts(30), [20, 30, 10, 5 * 30 - 40, 100]);
        assert_eq!(counts(2), [20, 30, 10, 0, 5 * 2 - 40 + 100]);
    }

    #[test]
    fn a_starved_stretch_is_not_estimated() {
        assert_eq!(run(&[(0, 5_000_000, 0), (7, 10, 10)]), [(0, Starved), (7, Counted)]);
    }

    #[test]
    fn rounding_does_not_lose_rare_events() {
        assert_eq!(run(&[(1, 3000, 2000); 1000]).iter().map(|step| step.0).sum::<i128>(), 1500);
    }

    #[test]
    fn large_products_do_not_overflow() {
        assert_eq!(run(&[(1 << 60, 1 << 52, 1 << 51)])[0].0, 1 << 61);
        assert_eq!(run(&[(1 << 62, 1 << 52, 1 << 48)])[0].0, u64::MAX.into());
    }
}
