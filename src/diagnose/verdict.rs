//! Weighs the findings: which of them matter, and what they add up to.

use super::finding::Finding;
use super::thresholds::*;
use super::{CPU_TIME, Case, WAIT};

#[derive(serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    HeldBack,
    Running,
    Asleep,
    Unknown,
}

/// A finding that matters.
pub struct Cause<'a> {
    pub finding: &'a Finding<'a>,
    pub seconds: f64,
    /// Of the time in which the workload wanted to work.
    pub share: f64,
}

impl Case<'_> {
    /// The worst cause is the first.
    pub fn judge<'a>(&self, findings: &'a [Finding]) -> (Verdict, Vec<Cause<'a>>) {
        let mut causes = Vec::from_iter(findings.iter().filter_map(|finding| {
            let seconds = finding.seconds?;
            Some(Cause { finding, seconds, share: self.weigh(seconds)? })
        }));
        causes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let verdict =
            if causes.is_empty() { self.acquit(findings) } else { Some(Verdict::HeldBack) };
        (verdict.unwrap_or(Verdict::Unknown), causes)
    }

    /// The share of a loss of these seconds, if it matters.
    pub fn weigh(&self, seconds: f64) -> Option<f64> {
        let share = seconds / self.target.wanted_time()?;
        let is_long = seconds >= NOTABLE_LOSS_ON_CLOCK * self.interval.seconds;
        (is_long && share >= NOTABLE_LOSS).then_some(share)
    }

    /// Whether the part of the wait for a CPU that has no cause matters.
    pub fn has_unexplained_wait(&self) -> bool {
        let unexplained = self.waiting.as_ref().map(|w| w.seconds * (1.0 - w.explained()));
        unexplained.is_some_and(|seconds| self.weigh(seconds).is_some())
    }

    /// `None` where something that was not seen may hold it back.
    fn acquit(&self, findings: &[Finding]) -> Option<Verdict> {
        let rises = &self.target.rises;
        let (cpu_time, wait) = (rises.get(CPU_TIME)?, rises.get(WAIT)?);
        // The CPU time of `/` includes the idle time.
        let is_seen = !rises.is_partial(WAIT) && !self.target.series.contains("/");
        if !is_seen || self.has_unexplained_wait() {
            None
        } else if cpu_time + wait >= BUSY * self.interval.seconds {
            findings.iter().all(|finding| finding.seconds.is_some()).then_some(Verdict::Running)
        } else {
            self.target.is_blocking_seen().then_some(Verdict::Asleep)
        }
    }
}
