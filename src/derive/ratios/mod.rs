//! Figures that are derived from counts: the built-in ratios, and the user's. Pure.
//!
//! `promql.py` of the dashboards applies the same rules to the same formulas.
//! `tests/ratios/cases.json` holds both to the same values.

pub mod built_in;
mod names;
mod steps;
#[cfg(test)]
mod tests;

pub use names::{check_names, find_event};

use crate::model::{Event, Expression, Labels, Scope, ScopeReport, Status};
use serde::{Deserialize, Serialize};

/// A row with one of these labels has the counts of one kind of core.
const LABELS_OF_ONE_CORE: [&str; 3] = ["cpu", "core", "core_type"];

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ratio {
    pub name: String,
    pub title: String,
    /// The user's have none.
    pub meaning: Option<String>,
    /// Each name stands for an event's rate per second, or for a gauge's level.
    #[serde(rename = "steps", with = "steps")]
    pub formula: Expression,
    #[serde(rename = "formula")]
    pub formula_text: String,
    pub unit: RatioUnit,
    /// The name of the ratio that this one helps to split.
    pub part_of: Option<String>,
    /// It is not for the host and the cgroup `/`, whose `task-clock` includes idle time.
    #[serde(rename = "workloads_only")]
    pub is_for_workloads: bool,
    /// It is a share of the slots.
    #[serde(rename = "topdown")]
    pub is_topdown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RatioUnit {
    Plain,
    /// A part of 1.
    Share,
    Hertz,
}

/// A ratio whose events one scope counts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ScopeRatio {
    #[serde(flatten)]
    pub ratio: Ratio,
    /// For each name of the formula, an index into the scope's events.
    pub events: Vec<usize>,
    /// See [`is_uneven`].
    #[serde(rename = "uneven")]
    pub is_uneven: bool,
}

impl Ratio {
    pub fn of_user(name: &str, formula: Expression) -> Ratio {
        Ratio {
            name: name.to_owned(),
            title: name.to_owned(),
            meaning: None,
            formula_text: formula.spell(|name| formula.names[name].clone()),
            formula,
            unit: RatioUnit::Plain,
            part_of: None,
            is_for_workloads: false,
            is_topdown: false,
        }
    }

    /// `rate` gives that of each name of the formula. A divisor of 0 gives no value.
    pub fn value(&self, rate: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let value = self.formula.evaluate(|name| rate(name).unwrap_or(f64::NAN), f64::NAN);
        // Adding 0 turns -0 into 0.
        value.is_finite().then_some(value + 0.0)
    }

    pub fn in_words(&self, value: f64) -> String {
        match self.unit {
            RatioUnit::Plain => format!("{value:.1}"),
            RatioUnit::Share => format!("{:.0}%", 100.0 * value),
            RatioUnit::Hertz => format!("{:.2} GHz", value / 1e9),
        }
    }

    /// Its name in `stat`, which shows a share as a percentage.
    pub fn column(&self) -> String {
        match self.unit {
            RatioUnit::Plain => self.name.clone(),
            RatioUnit::Share => format!("{}_%", self.name),
            RatioUnit::Hertz => format!("{}_hertz", self.name),
        }
    }
}

impl ScopeRatio {
    /// Whether a row with these labels can have a value.
    pub fn applies_to(&self, labels: &Labels) -> bool {
        let is_root = self.ratio.is_for_workloads && labels.get("cgroup") == Some("/");
        let is_one_core = || LABELS_OF_ONE_CORE.iter().any(|name| labels.get(name).is_some());
        !is_root && (!self.is_uneven || is_one_core())
    }

    /// Whether each of its names is one of so many events. One from elsewhere may be malformed.
    pub fn fits(&self, events: usize) -> bool {
        self.ratio.formula.names.len() <= self.events.len()
            && self.events.iter().all(|&event| event < events)
    }
}

/// Whether some of a ratio's events are counted on fewer CPUs than the others, as on a hybrid CPU.
/// A sum over CPUs then has other work above the line than below it.
pub fn is_uneven(are_partial: impl Iterator<Item = bool> + Clone) -> bool {
    [true, false].iter().all(|kind| are_partial.clone().any(|is_partial| is_partial == *kind))
}

/// The built-in ratios and then the user's `own`, as far as `events` count what they need.
pub fn of_events(own: &[Ratio], scope: Scope, events: &[(&Event, Status)]) -> Vec<ScopeRatio> {
    let metrics = Vec::from_iter(events.iter().map(|(event, _)| event.metric.as_str()));
    // The user's names win, so that a new built-in ratio breaks no config.
    let is_free = |ratio: &&Ratio| {
        let column = ratio.column();
        !own.iter().any(|other| other.name == ratio.name || other.name == column)
            && !metrics.contains(&column.as_str())
    };
    let fits = |ratio: &&Ratio| scope == Scope::Cgroup || !ratio.is_for_workloads;
    let bind = |ratio: &Ratio| {
        let find = |name: &String| {
            let index = find_event(name, events.iter().map(|(event, _)| *event))?;
            events[index].1.has_counts().then_some(index)
        };
        let found: Vec<_> = ratio.formula.names.iter().map(find).collect::<Option<_>>()?;
        // Where a source beside the engine is partial, it leaves out whole cgroups.
        let by_cpu =
            found.iter().filter(|&&index| events[index].0.declared.is_none_or(|d| d.is_of_engine));
        let is_uneven = is_uneven(by_cpu.map(|&index| events[index].1 == Status::Partial));
        Some(ScopeRatio { ratio: ratio.clone(), events: found, is_uneven })
    };
    let mut candidates: Vec<&Ratio> = built_in::made_of(&metrics).filter(is_free).collect();
    candidates.extend(own);
    candidates.into_iter().filter(fits).filter_map(bind).collect()
}

/// The built-in ratios of events that a server has summed, where `fits` says that those cover the
/// same work.
pub fn of_stored(events: &[super::Event], fits: impl Fn(&[&str]) -> bool) -> Vec<ScopeRatio> {
    let bind = |ratio: &Ratio| {
        let names = Vec::from_iter(ratio.formula.names.iter().map(String::as_str));
        let find = |name: &&str| events.iter().position(|event| event.name == *name);
        let events = names.iter().map(find).collect::<Option<_>>().filter(|_| fits(&names))?;
        Some(ScopeRatio { ratio: ratio.clone(), events, is_uneven: false })
    };
    built_in::all().iter().filter_map(bind).collect()
}

pub fn of_report(own: &[Ratio], report: &ScopeReport) -> Vec<ScopeRatio> {
    let events = Vec::from_iter(report.events.iter().map(|e| (&*e.event, e.state.status)));
    of_events(own, report.scope, &events)
}
