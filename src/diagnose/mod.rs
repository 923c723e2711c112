//! Judges what holds a workload back: from an [`Interval`] to findings, and from those to words. Pure.

mod answer;
mod change;
pub mod course;
mod finding;
mod lookup;
mod remedy;
mod replicas;
mod rules;
pub mod screen;
mod suspect;
mod target;
#[cfg(test)]
mod tests;
mod thresholds;
mod time;
mod unseen;
mod usage;
mod verdict;
mod waiting;
mod words;

pub use answer::{Answer, CauseJson, Ranking};
pub use change::Change;
pub use finding::Kind;
pub use lookup::{meaning, process_id, ranked_name};
pub use replicas::{Replica, Replicas, median};
pub use usage::Usage;
pub use verdict::{Doubt, Verdict};
pub use words::{known_as, percent};

use crate::derive::{Interval, Row, Wait};
use crate::model::Labels;
use foldhash::HashMap;
use target::Target;

pub const CPU_TIME: &str = "task_clock_seconds";
pub const WAIT: &str = "run_queue_wait_seconds";

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    NoSuchTarget(String),
    #[error("{0}")]
    Ambiguous(String),
    #[error("the exporter gave the same reading twice")]
    SameReading,
}

/// Gives the verdict on any workload of an interval that has one row for each cgroup.
pub struct Diagnosis<'a> {
    interval: &'a Interval,
    waits: HashMap<&'a str, Vec<&'a Wait>>,
    /// The totals reach back before the interval.
    has_past: bool,
    context: Context,
}

/// What is known beside an interval.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// Keeps a workload that has no cause from being cleared.
    pub doubt: Option<Doubt>,
    /// The interval has only the workload's own rows, so nobody can be suspected.
    pub lacks_neighbours: bool,
}

/// What the rules look at.
struct Case<'a> {
    target: Target<'a>,
    interval: &'a Interval,
    waiting: Option<waiting::Waiting<'a>>,
    has_past: bool,
    context: Context,
}

/// A workload's worst cause, without the words.
#[derive(Clone)]
pub struct Headline {
    pub kind: Kind,
    /// Of the time in which it wanted to work.
    pub share: f64,
    pub culprit: Option<Labels>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(interval: &'a Interval, has_past: bool) -> Self {
        Diagnosis {
            interval,
            waits: interval.waits_by_cgroup(),
            has_past,
            context: Context::default(),
        }
    }

    pub fn within(self, context: Context) -> Self {
        Diagnosis { context, ..self }
    }

    /// The name under which [`Self::answer`] finds what `typed` means, in a later interval too.
    /// `cgroups_of` gives a process's cgroups, or says why it cannot.
    pub fn full_name(
        &self,
        typed: Option<&str>,
        cgroups_of: impl FnOnce(i32) -> Result<Vec<String>, String>,
    ) -> Result<Option<String>, Refusal> {
        let cgroups = lookup::counted(self.interval)?;
        typed.map(|typed| lookup::full_name(typed, cgroups, cgroups_of)).transpose()
    }

    pub fn answer(&self, name: &str) -> Result<Answer, Refusal> {
        self.has_lasted()?;
        Ok(Answer::of(&self.case(Target::find(name, self.interval)?)))
    }

    pub fn of_row(&self, row: &'a Row) -> Option<Answer> {
        Some(Answer::of(&self.case_of_row(row)?))
    }

    pub fn worst_cause(&self, row: &'a Row) -> Option<Headline> {
        self.case_of_row(row)?.judge().1
    }

    /// It has answers for the `most` that are held back worst.
    pub fn ranking(&self, most: usize) -> Result<Ranking, Refusal> {
        self.has_lasted()?;
        let all = Target::all(lookup::counted(self.interval)?, self.interval);
        Ok(Ranking::of(all.map(|target| self.case(target)), self.interval.seconds, most))
    }

    fn has_lasted(&self) -> Result<(), Refusal> {
        (self.interval.seconds > 0.0).then_some(()).ok_or(Refusal::SameReading)
    }

    fn case_of_row(&self, row: &'a Row) -> Option<Case<'a>> {
        self.has_lasted().ok()?;
        Some(self.case(Target::of_row(row, self.interval.cgroups()?, self.interval)))
    }

    fn case(&self, target: Target<'a>) -> Case<'a> {
        let waiting = waiting::of(&target, &self.waits);
        Case {
            target,
            interval: self.interval,
            waiting,
            has_past: self.has_past,
            context: self.context,
        }
    }
}
