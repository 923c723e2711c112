//! Scales a multiplexed group's counts up to the whole time, where that is honest. Pure.

use super::counter::Delta;
use super::layout::GroupLayout;
use super::row::Times;

const MILLISECOND: u64 = 1_000_000;
/// A shorter measurement shows mostly the order in which the counters and their times are read.
const LEAST_RUNNING_NS: u64 = MILLISECOND;
/// A series may lag by this much enabled time while it waits for a measurement. Then it is absent.
const MOST_LAG_NS: u64 = 250 * MILLISECOND;
/// Far longer than the kernel takes to rotate its groups. Such a wait is never estimated.
const STARVED_AFTER_NS: u64 = 1000 * MILLISECOND;
/// A counter that has worked is doubted only after it has run this long for nothing.
const DOUBTED_AFTER_NS: u64 = 1000 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    has_estimated: bool,
    /// For each counter, what rounding has left over, in 2^-32. Else rare events would read low.
    fractions: Vec<u32>,
    /// Events that must rise: those that have, and those that did not when they last ran.
    have_risen: Vec<usize>,
    pub at_zero: Vec<usize>,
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
        let share = running as f64 / enabled as f64;
        // Nearly all of the time is enough, however short that time was.
        if share >= 0.9 || share >= group.least_share && running >= LEAST_RUNNING_NS {
            self.fractions.resize(self.pending.values.len(), 0);
            let counters = self.pending.values.iter().zip(&mut self.fractions);
            delta.values.extend(counters.map(|(&n, left)| scale(n, enabled, running, left)));
            (self.progress, self.has_estimated) = (Progress::Counted, true);
            delta.estimated = enabled;
            self.check_rises(delta, running, group);
            self.pending.clear();
        } else if enabled >= STARVED_AFTER_NS {
            delta.values.extend(&self.pending.values);
            self.progress = Progress::Starved;
            self.pending.clear();
        } else if self.progress == Progress::Counted
            && (!self.has_estimated || enabled > MOST_LAG_NS)
        {
            self.progress = Progress::Waiting;
        }
        running == enabled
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
        let group = GroupLayout {
            pmu: "cpu".into(),
            class: crate::model::PmuClass::Core,
            cpus: Default::default(),
            attrs: Vec::new(),
            outputs: Vec::new(),
            is_pinned: false,
            coverage: Some(0),
            least_share: 0.05,
        };
        let mut estimator = Estimator::default();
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
        let steps = run(&[(5, 10, 10), (0, 200_000, 0), (0, 100_000, 0), (1, 100_000, 100_000)]);
        assert_eq!(steps, [(5, Counted), (0, Counted), (0, Waiting), (4, Counted)]);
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
