//! Splits a target's wait for a CPU by what it waited for.

use super::thresholds::LEAST_LISTED;
use super::{CPU_TIME, Target, WAIT};
use crate::derive::Interval;
use crate::model::Labels;
use std::collections::BTreeMap;

pub const PARTS: [&str; 3] = [
    "run_queue_wait_others_seconds",
    "run_queue_wait_self_seconds",
    "run_queue_wait_throttled_seconds",
];

pub struct Waiting<'a> {
    pub seconds: f64,
    pub cpu_time: f64,
    /// The wait, as a share of the wait and the CPU time together.
    pub share: f64,
    /// Absent if it did not wait, or if they are not counted.
    pub parts: Option<Parts<'a>>,
}

/// Shares of the wait.
pub struct Parts<'a> {
    pub others: f64,
    /// Those of `others` that are known, the largest first.
    pub neighbours: Vec<(&'a Labels, f64)>,
    pub own: f64,
    pub throttled: f64,
}

pub fn of<'a>(target: &Target, interval: &'a Interval) -> Option<Waiting<'a>> {
    let rises = &target.rises;
    let (seconds, cpu_time, share) = (rises.get(WAIT)?, rises.get(CPU_TIME)?, rises.ratio("wait")?);
    Some(Waiting { seconds, cpu_time, share, parts: split(seconds, target, interval) })
}

fn split<'a>(wait: f64, target: &Target, interval: &'a Interval) -> Option<Parts<'a>> {
    let share = |part| Some(target.rises.get(part).filter(|_| wait > 0.0)? / wait);
    let [others, own, throttled] = PARTS.map(share);
    // To each of a pod's containers the others are neighbours, but not to the pod.
    let (mut within, mut shares) = (0.0, BTreeMap::<&Labels, f64>::new());
    for pair in interval.waits.iter().filter(|pair| target.series.contains(&*pair.cgroup)) {
        let is_own = pair.behind.get("cgroup").is_some_and(|path| target.contains(path));
        *if is_own { &mut within } else { shares.entry(&pair.behind).or_default() } +=
            pair.seconds / wait;
    }
    let listed = shares.into_iter().filter(|(_, share)| *share >= LEAST_LISTED);
    let mut neighbours = Vec::from_iter(listed.map(|(labels, share)| (labels, share.min(1.0))));
    neighbours.sort_by(|a, b| b.1.total_cmp(&a.1));
    Some(Parts { others: others? - within, neighbours, own: own? + within, throttled: throttled? })
}

impl Waiting<'_> {
    /// The share of the wait that has a cause.
    pub fn explained(&self) -> f64 {
        self.parts.as_ref().map_or(0.0, |parts| parts.others + parts.own + parts.throttled)
    }
}
