//! The account of a workload's time, in the parts of `data/time.txt`. Pure.

use super::{Row, ScopeInterval};
use serde::Serialize;
use std::sync::LazyLock;

pub const RUNNING: &str = "running";
const BLOCKED: [&str; 3] = ["disk", "memory", "kernel"];

static PARTS: LazyLock<Vec<TimePart>> = LazyLock::new(|| {
    let lines = include_str!("../../data/time.txt").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| parse(line).unwrap_or_else(|| panic!("data/time.txt: {line}"))).collect()
});

#[derive(Serialize)]
pub struct TimePart {
    pub name: &'static str,
    pub title: &'static str,
    pub meaning: &'static str,
    #[serde(skip)]
    terms: Vec<Term>,
}

struct Term {
    /// The `<name>` of its metric.
    event: &'static str,
    is_subtracted: bool,
    is_optional: bool,
}

/// What one workload's threads did.
#[derive(Clone)]
pub struct Account {
    /// For each of [`TimePart::all`], in thread-seconds a second. What was not counted is `None`.
    rates: Vec<Option<f64>>,
}

fn parse(line: &'static str) -> Option<TimePart> {
    let (name, rest) = line.split_once(' ')?;
    let (sum, prose) = rest.trim_start().split_once(' ')?;
    let (title, meaning) = prose.trim_start().split_once(": ")?;
    let term = |(position, word): (usize, &'static str)| Term {
        event: word.trim_end_matches('?'),
        is_subtracted: position > 0,
        is_optional: word.ends_with('?'),
    };
    let terms = sum.split('+').flat_map(|words| words.split('-').enumerate()).map(term).collect();
    Some(TimePart { name, title, meaning, terms })
}

impl TimePart {
    pub fn all() -> &'static [TimePart] {
        &PARTS
    }

    /// Its name in `stat` and `top`, which show it as a percentage of one thread's time.
    pub fn column(&self) -> String {
        format!("time_{}_%", self.name)
    }

    fn rate(&self, scope: &ScopeInterval, row: &Row) -> Option<f64> {
        let term = |term: &Term| match scope.position(term.event).filter(|&n| row.is_counted[n]) {
            Some(event) => {
                Some(scope.rate(row, event)? * if term.is_subtracted { -1.0 } else { 1.0 })
            }
            None => term.is_optional.then_some(0.0),
        };
        let sum: f64 = self.terms.iter().map(term).sum::<Option<_>>()?;
        // Terms that cancel leave a rounding error, of either sign.
        Some(if sum > 1e-9 { sum } else { 0.0 })
    }
}

impl ScopeInterval {
    /// The cgroup `/` and the remainder have one too, since neither engine gives them idle time.
    pub fn account(&self, row: &Row) -> Account {
        Account { rates: PARTS.iter().map(|part| part.rate(self, row)).collect() }
    }

    /// The parts whose events are counted. One alone divides nothing, so then there is none.
    pub fn time_parts(&self) -> Vec<&'static TimePart> {
        if self.name != "cgroup" {
            return Vec::new();
        }
        let is_there = |term: &Term| term.is_optional || self.counts(term.event);
        let parts = Vec::from_iter(PARTS.iter().filter(|part| part.terms.iter().all(is_there)));
        if parts.len() > 1 { parts } else { Vec::new() }
    }

    /// Whether the account has so many events that a table shows its parts in their place.
    pub fn has_blocked_time(&self) -> bool {
        self.time_parts().iter().any(|part| BLOCKED.contains(&part.name))
    }

    /// Whether a column for this event would repeat the account. CPU time keeps its own.
    pub fn is_in_account(&self, event: usize) -> bool {
        let name = &*self.events[event].name;
        let is_term = |part: &TimePart| part.terms.iter().any(|term| term.event == name);
        let counted = self.time_parts();
        let is_counted = |part: &TimePart| counted.iter().any(|other| other.name == part.name);
        let mut own = PARTS.iter().filter(|part| is_term(part)).peekable();
        name != "task_clock_seconds"
            && self.has_blocked_time()
            && own.peek().is_some()
            && own.all(is_counted)
    }
}

impl Account {
    pub fn parts(&self) -> impl Iterator<Item = (&'static TimePart, Option<f64>)> + Clone {
        PARTS.iter().zip(self.rates.iter().copied())
    }

    /// Of two workloads together. A part that one of them lacks would be too low.
    pub fn plus(self, other: Account) -> Account {
        let both = self.rates.into_iter().zip(other.rates);
        Account { rates: both.map(|(a, b)| Some(a? + b?)).collect() }
    }

    /// In thread-seconds a second, so it can exceed 1.
    pub fn get(&self, part: &str) -> Option<f64> {
        self.parts().find(|(known, _)| known.name == part)?.1
    }

    /// Of the parts that were counted, if any was.
    pub fn sum(&self) -> Option<f64> {
        self.rates.iter().flatten().copied().reduce(|a, b| a + b)
    }

    /// What a full bar stands for: the clock, or all the time of a workload that has more.
    pub fn scale(&self) -> f64 {
        self.sum().unwrap_or(0.0).max(1.0)
    }

    /// Only then is it sleep that the parts leave of the clock.
    pub fn is_complete(&self) -> bool {
        !self.rates.contains(&None)
    }

    /// Each part's share of their sum, which shows the split of a light workload too.
    pub fn shares(&self) -> impl Iterator<Item = Option<f64>> {
        let sum = self.sum().filter(|&sum| sum > 0.0);
        self.rates.iter().map(move |&rate| Some(rate? / sum?))
    }
}
