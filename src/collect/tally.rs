//! The running totals behind one set of labels. They outlive the counters that feed them.

use super::layout::{GroupLayout, Layout};
use super::scale::{Activity, Interval};
use super::survey::GroupSurvey;
use crate::model::{Coverage, Labels, Rows};

/// A counter that has worked is doubted only after it has run this long for nothing.
const STUCK_AFTER_NS: u64 = 1_000_000_000;

pub struct Tally {
    pub labels: Labels,
    totals: Vec<Total>,
    coverage: Vec<(Coverage, Heard)>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    sum: i128,
    /// The highest sum so far: a difference that dips holds its value until it has caught up.
    published: u64,
    heard: Heard,
    ever_ran: bool,
    ever_waited: bool,
    /// It must rise, and did not the last time that it ran.
    is_stuck: bool,
}

/// What the counters said in the present reading.
#[derive(Clone, Copy, Default)]
struct Heard {
    anything: bool,
    ran: bool,
    starved: bool,
}

impl Heard {
    fn note(&mut self, activity: Activity) {
        self.anything = true;
        self.ran |= activity == Activity::Ran;
        self.starved |= activity == Activity::Starved;
    }
}

impl Tally {
    pub fn new(labels: Labels, layout: &Layout) -> Tally {
        let totals = vec![Total::default(); layout.events.len()];
        Tally { labels, totals, coverage: vec![Default::default(); layout.covered.len()] }
    }

    /// Goes on from the totals that `old` had under another layout.
    pub fn inherit(&mut self, old: &Tally, [old_layout, layout]: [&Layout; 2]) {
        for (total, event) in self.totals.iter_mut().zip(&layout.events) {
            if let Some(index) = old_layout.events.iter().position(|e| e.metric == event.metric) {
                *total = old.totals[index];
            }
        }
        for (coverage, name) in self.coverage.iter_mut().zip(layout.covered.iter()) {
            if let Some(index) = old_layout.covered.iter().position(|old| old == name) {
                *coverage = old.coverage[index];
            }
        }
    }

    pub fn start_reading(&mut self) {
        self.totals.iter_mut().for_each(|total| total.heard = Heard::default());
        self.coverage.iter_mut().for_each(|(_, heard)| *heard = Heard::default());
    }

    /// `counts` has the interval's count for each of the group's counters.
    pub fn add(
        &mut self,
        group: &GroupLayout,
        interval: Interval,
        counts: &[u64],
        survey: &mut GroupSurvey,
    ) {
        survey.note(interval.activity);
        for output in &group.outputs {
            let total = &mut self.totals[output.event];
            let before = total.sum;
            for &(counter, weight) in &output.terms {
                total.sum =
                    total.sum.saturating_add(i128::from(counts[counter]) * i128::from(weight));
            }
            let rose = total.sum > before;
            let is_telling = rose || before == 0 || interval.time.running >= STUCK_AFTER_NS;
            if output.must_rise && interval.activity == Activity::Ran && is_telling {
                // Of several CPUs in one series, any that rises keeps it.
                total.is_stuck = !rose && (total.is_stuck || !total.heard.ran);
                survey.note_pulse(output.event, rose);
            }
            total.heard.note(interval.activity);
            total.ever_ran |= interval.activity == Activity::Ran;
            total.ever_waited |= matches!(interval.activity, Activity::Waiting | Activity::Starved);
        }
        if let Some(index) = group.coverage {
            let (time, heard) = &mut self.coverage[index];
            time.enabled = time.enabled.saturating_add(interval.time.enabled);
            time.running = time.running.saturating_add(interval.time.running);
            heard.note(interval.activity);
        }
    }

    pub fn publish(&mut self, rows: &mut Rows) {
        let counts = self.totals.iter_mut().map(|total| {
            total.published = total.published.max(total.sum.clamp(0, u64::MAX.into()) as u64);
            let Heard { anything, ran, starved } = total.heard;
            // A cgroup that has not run yet truly has 0; one that ran without a counter has not.
            let is_measured =
                anything && (ran || !starved) && (total.ever_ran || !total.ever_waited);
            (is_measured && !total.is_stuck).then_some(total.published)
        });
        let coverage = self.coverage.iter().map(|(time, heard)| heard.anything.then_some(*time));
        rows.push(&self.labels, counts, coverage);
    }
}
