//! An event of a scope, as the JSON of the routes has it.

use super::allowance::{LIMIT, WEIGHT};
use crate::model::{self, Cause, EventReport};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Event {
    /// As the config spells it.
    input: String,
    pub name: String,
    kind: String,
    /// Of a histogram's buckets, in counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Vec<u64>>,
    /// A gauge that is never summed over cgroups.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    setting: bool,
    unit: String,
    pub counts_per_unit: f64,
    pub status: String,
    pub reason: Option<String>,
    placements: Vec<Placement>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Placement {
    pmu: String,
    group: String,
    native: String,
    config: String,
    departure: Option<String>,
}

impl Event {
    pub fn of_report(EventReport { event, state, placements }: &EventReport) -> Event {
        let placement = |model::Placement { pmu, group, encoding, .. }: &_| Placement {
            pmu: pmu.clone(),
            group: group.clone(),
            native: encoding.natives(),
            config: encoding.codes(),
            departure: encoding.departure.clone(),
        };
        Event {
            input: event.input.clone(),
            name: event.metric.clone(),
            kind: <&str>::from(event.kind()).into(),
            bounds: event.kind().bounds().map(Vec::from),
            setting: event.is_setting(),
            unit: event.unit.name.into(),
            counts_per_unit: event.unit.counts_per_unit,
            status: state.status.to_string(),
            reason: state.cause.as_ref().map(Cause::reason),
            placements: placements.iter().map(placement).collect(),
        }
    }

    /// A server has its values in base units, and of its state only the status.
    pub fn of_stored(name: &str, is_gauge: bool, bounds: &[f64], status: Option<&str>) -> Event {
        // Bounds are whole numbers, and the only histogram has nanoseconds.
        let counts_per_unit = model::Unit::NANOSECONDS.counts_per_unit;
        let finite = bounds.iter().filter(|bound| bound.is_finite());
        let counts = BTreeSet::from_iter(finite.map(|b| (b * counts_per_unit).round() as u64));
        let counting = model::Status::Counting.to_string();
        let trouble = status.filter(|status| *status != counting);
        Event {
            name: name.into(),
            kind: if is_gauge { "gauge" } else { "counter" }.into(),
            bounds: (!bounds.is_empty()).then(|| Vec::from_iter(counts)),
            setting: [LIMIT, WEIGHT].contains(&name),
            counts_per_unit,
            status: trouble.map_or(counting, str::to_owned),
            reason: trouble.map(|status| {
                format!("it was `{status}` on that node, and `doctor` there says why")
            }),
            ..Event::default()
        }
    }

    pub fn is_gauge(&self) -> bool {
        self.kind == "gauge"
    }

    /// Of several rows' values. A sum that lacks a part would be too low, and settings have none.
    pub fn sum(&self, values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
        values.reduce(|a, b| Some(a? + b?).filter(|_| !self.setting)).flatten()
    }

    pub fn is_histogram(&self) -> bool {
        self.bounds.is_some()
    }

    /// Of a histogram's buckets, in its unit.
    pub fn bounds(&self) -> impl Iterator<Item = f64> {
        self.bounds.iter().flatten().map(|&bound| bound as f64 / self.counts_per_unit)
    }

    /// A status of a later release leaves it to the rows.
    pub fn has_counts(&self) -> bool {
        self.status.parse().map_or(true, model::Status::has_counts)
    }

    pub fn may_count(&self) -> bool {
        self.status.parse().map_or(true, model::Status::may_count)
    }

    pub fn is_partial(&self) -> bool {
        self.status.parse() == Ok(model::Status::Partial)
    }

    /// A reload may give an old name to another event.
    pub fn is_same_as(&self, other: &Event) -> bool {
        (&self.name, &self.input) == (&other.name, &other.input)
            && self.counts_per_unit == other.counts_per_unit
    }

    pub fn is_in_group(&self, group: &str) -> bool {
        self.placements.iter().any(|placement| placement.group == group)
    }
}
