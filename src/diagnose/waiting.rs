//! Splits a target's wait for a CPU by what it waited for.

use super::thresholds::*;
use super::{CPU_TIME, Target, WAIT};
use crate::derive::Wait;
use crate::model::{CompactSort, Labels};
use foldhash::HashMap;
use std::collections::BTreeMap;

pub const PARTS: [&str; 3] = [
    "run_queue_wait_others_seconds",
    "run_queue_wait_self_seconds",
    "run_queue_wait_throttled_seconds",
];

/// The labels by which series are one neighbour: a pod, a workload's pods, and a guest's services.
const WHOLES: [&[&str]; 4] =
    [&["namespace", "pod", "workload"], &["namespace", "workload"], &["vm"], &["machine"]];

pub struct Waiting<'a> {
    pub seconds: f64,
    pub cpu_time: f64,
    /// Absent if they are not counted.
    pub parts: Option<Parts<'a>>,
    pub single: Option<SingleWaits>,
}

/// In seconds.
pub struct Parts<'a> {
    pub others: f64,
    /// Those of `others` that are known, the largest first.
    pub neighbours: Vec<(&'a Labels, f64)>,
    pub own: f64,
    pub throttled: f64,
}

/// How many have ended.
#[derive(Clone, Copy)]
pub struct SingleWaits {
    pub all: f64,
    /// Longer than [`QUEUED`].
    pub queued: f64,
    /// Longer than [`STALL`].
    pub stalls: f64,
}

pub fn of<'a>(target: &Target, pairs: &HashMap<&str, Vec<&'a Wait>>) -> Option<Waiting<'a>> {
    let (seconds, cpu_time) = (target.rises.get(WAIT)?, target.rises.get(CPU_TIME)?);
    Some(Waiting { seconds, cpu_time, parts: split(target, pairs), single: single_waits(target) })
}

fn single_waits(target: &Target) -> Option<SingleWaits> {
    let over = |seconds| -> Option<f64> {
        target.rows.iter().map(|row| target.cgroups.waits_longer_than(row, seconds)).sum()
    };
    Some(SingleWaits { all: over(0.0)?, queued: over(QUEUED)?, stalls: over(STALL)? })
}

fn split<'a>(target: &Target, pairs: &HashMap<&str, Vec<&'a Wait>>) -> Option<Parts<'a>> {
    let [others, own, throttled] = PARTS.map(|part| target.rises.get(part));
    // To each of a pod's containers the others are neighbours, but not to the pod.
    let (mut within, mut behind) = (0.0, BTreeMap::<&Labels, f64>::new());
    for pair in target.rows.iter().filter_map(|row| pairs.get(row.path())).flatten() {
        let is_own = pair.behind.get("cgroup").is_some_and(|path| target.contains(path));
        *if is_own { &mut within } else { behind.entry(&pair.behind).or_default() } += pair.seconds;
    }
    let mut neighbours = Vec::from_iter(behind);
    neighbours.order_by(|a, b| b.1.total_cmp(&a.1));
    let others = (others? - within).max(0.0);
    Some(Parts { others, neighbours, own: own? + within, throttled: throttled? })
}

impl Waiting<'_> {
    /// The wait behind kernel threads and for idle CPUs, or all of it if it is not divided.
    pub fn unexplained(&self) -> f64 {
        let explained = self.parts.as_ref().map_or(0.0, |p| p.others + p.own + p.throttled);
        (self.seconds - explained).max(0.0)
    }

    pub fn largest_part(&self) -> f64 {
        let known = self.parts.as_ref().map_or(0.0, |p| p.others.max(p.own).max(p.throttled));
        known.max(self.unexplained())
    }
}

impl Parts<'_> {
    /// The narrowest neighbour that had most of the wait behind others, with its share of that.
    pub fn culprit(&self) -> Option<(Labels, f64)> {
        let alone = self.neighbours.first().map(|&(labels, seconds)| (labels.clone(), seconds));
        let wholes = WHOLES.iter().filter_map(|names| self.heaviest_by(names));
        let (labels, seconds) = (alone.into_iter().chain(wholes))
            .find(|(_, seconds)| *seconds >= CULPRIT_SHARE * self.others)?;
        // The empty path stands for all that is outside `cgroups.root`.
        (labels.get("cgroup") != Some("")).then(|| (labels, self.share_of_others(seconds)))
    }

    pub fn share_of_others(&self, seconds: f64) -> f64 {
        (seconds / self.others).min(1.0)
    }

    fn heaviest_by(&self, names: &[&str]) -> Option<(Labels, f64)> {
        let mut sums = BTreeMap::<Labels, f64>::new();
        for (labels, seconds) in &self.neighbours {
            if names.iter().take(2).all(|name| labels.get(name).is_some()) {
                *sums.entry(labels.only(|name| names.contains(&name))).or_default() += seconds;
            }
        }
        sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
