//! Judges what holds a workload back: from an [`Interval`] to findings, and from those to words. Pure.

mod finding;
mod memory;
mod rules;
mod target;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;
mod unseen;
mod verdict;
mod waiting;
mod words;

pub use target::Target;
pub use words::Answer;

use crate::derive::Interval;

const CPU_TIME: &str = "task_clock_seconds";
const WAIT: &str = "run_queue_wait_seconds";

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NoSuchTarget(String),
    #[error("{0}")]
    Ambiguous(String),
    #[error("the exporter gave the same reading twice")]
    SameReading,
}

/// What the rules look at.
struct Case<'a> {
    target: Target<'a>,
    interval: &'a Interval,
    waiting: Option<waiting::Waiting<'a>>,
    /// The totals reach back before the interval.
    has_past: bool,
}

/// `interval` is one of [`Interval::of_cgroups`].
pub fn answer(target: &str, interval: &Interval, has_past: bool) -> Result<Answer, Refusal> {
    if interval.seconds <= 0.0 {
        return Err(Refusal::SameReading);
    }
    let target = Target::find(target, interval)?;
    let case = Case { waiting: waiting::of(&target, interval), target, interval, has_past };
    let findings = Vec::from_iter(rules::ALL.iter().filter_map(|rule| rule(&case)));
    let (verdict, causes) = case.judge(&findings);
    let evidence = Vec::from_iter(findings.iter().flat_map(|finding| &finding.evidence));
    let suspicion = memory::suspicion(&case, &evidence);
    Ok(Answer::of(&case, verdict, &causes, &evidence, suspicion))
}
