//! The running totals behind one set of labels. They outlive the counters that feed them.

use super::layout::{GroupLayout, Layout};
use super::scale::{Activity, Interval};
use super::survey::GroupSurvey;
use crate::model::{Coverage, Labels, Rows};
use std::collections::BTreeMap;
use std::time::SystemTime;

/// A counter that has worked is doubted only after it has run this long for nothing.
const STUCK_AFTER_NS: u64 = 1_000_000_000;

pub struct Tally {
    pub labels: Labels,
    since: SystemTime,
    totals: Vec<Total>,
    coverage: Vec<(Coverage, Heard)>,
    absent_totals: Absent<Total>,
    absent_coverage: Absent<(Coverage, Heard)>,
}

/// What earlier layouts had and this one lacks, by name, since a later one may have it again.
type Absent<T> = Vec<(String, T)>;

/// Gives each of `new` the earlier value of its name, and returns the values that found no place.
fn carry<'a, T: Copy + 'a>(
    absent: &'a Absent<T>,
    old: impl Iterator<Item = (&'a String, &'a T)>,
    new: impl Iterator<Item = (&'a String, &'a mut T)>,
) -> Absent<T> {
    let mut earlier: BTreeMap<_, _> =
        absent.iter().map(|(name, value)| (name, value)).chain(old).collect();
    for (name, value) in new {
        if let Some(earlier) = earlier.remove(name) {
            *value = *earlier;
        }
    }
    earlier.into_iter().map(|(name, value)| (name.clone(), *value)).collect()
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
        Tally {
            labels,
            since: SystemTime::now(),
            totals: vec![Total::default(); layout.events.len()],
            coverage: vec![Default::default(); layout.covered.len()],
            absent_totals: Vec::new(),
            absent_coverage: Vec::new(),
        }
    }

    /// Goes on from the totals that `old` had under another layout.
    pub fn inherit(&mut self, old: &Tally, layouts: [&Layout; 2]) {
        self.since = old.since;
        let [old_metrics, metrics] = layouts.map(|layout| layout.identities.iter());
        self.absent_totals =
            carry(&old.absent_totals, old_metrics.zip(&old.totals), metrics.zip(&mut self.totals));
        let [old_groups, groups] = layouts.map(|layout| layout.covered.iter());
        self.absent_coverage = carry(
            &old.absent_coverage,
            old_groups.zip(&old.coverage),
            groups.zip(&mut self.coverage),
        );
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

    pub fn publish(&mut self, shared: &[(&'static str, String)], rows: &mut Rows) {
        let counts = self.totals.iter_mut().map(|total| {
            total.published = total.published.max(total.sum.clamp(0, u64::MAX.into()) as u64);
            let Heard { anything, ran, starved } = total.heard;
            // A cgroup that has not run yet truly has 0; one that ran without a counter has not.
            let is_measured =
                anything && (ran || !starved) && (total.ever_ran || !total.ever_waited);
            (is_measured && !total.is_stuck).then_some(total.published)
        });
        let coverage = self.coverage.iter().map(|(time, heard)| heard.anything.then_some(*time));
        rows.push(shared.iter().chain(&*self.labels), self.since, counts, coverage);
    }
}
