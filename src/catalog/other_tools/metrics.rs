//! The names of other tools' metrics and groups, which are no events, and what to use for them.

use super::aliases;
use crate::catalog::{data, set_members, set_names};
use crate::model::text::same_name;
use std::sync::LazyLock;

/// More than the levels of the top-down hierarchy.
const MOST_ANCESTORS: usize = 8;

static KNOWN: LazyLock<String> = LazyLock::new(|| data::packed("other-tools/metric-names"));

/// A line of `data/other-tools/metrics.txt`.
pub struct Lead {
    pub sets: &'static str,
    pub events: &'static str,
    pub ratio: &'static str,
    pub names: &'static str,
}

pub fn leads() -> impl Iterator<Item = Lead> {
    let rows = data::rows(include_str!("../../../data/other-tools/metrics.txt"));
    rows.map(|([sets, events, ratio], names)| Lead { sets, events, ratio, names })
}

/// toplev's names are perf's without the prefix.
fn is_named(known: &str, name: &str) -> bool {
    same_name(known, name) || known.strip_prefix("tma_").is_some_and(|node| same_name(node, name))
}

fn lead(name: &str) -> Option<Lead> {
    let is_event = aliases::alias(name).is_some();
    leads().find(|lead| !is_event && lead.names.split(' ').any(|known| is_named(known, name)))
}

/// What `name` is, and the metric that it is a part of.
pub fn known(name: &str) -> Option<(&'static str, &'static str)> {
    let rows = || data::rows(&KNOWN);
    let exact = rows().find(|([known, _], _)| *known == name);
    let ([_, kind], parent) =
        exact.or_else(|| rows().find(|([known, _], _)| is_named(known, name)))?;
    let kind = match kind {
        "likwid" => "one of likwid's groups of metrics",
        "group" => "one of perf's groups of metrics",
        _ => "one of perf's metrics",
    };
    Some((kind, parent))
}

impl Lead {
    /// Such as "`set: topdown`, which has the event ... and gives the ratio ...".
    fn describe(&self) -> String {
        let sets: Vec<_> = data::list(self.sets).map(|set| format!("`set: {set}`")).collect();
        let events: Vec<_> = data::list(self.events).collect();
        let noun = if events.len() == 1 { "event" } else { "events" };
        let (sets, events) = (sets.join(" and "), events.join(", "));
        let what = match (sets.is_empty(), events.is_empty()) {
            (true, _) => format!("the {noun} {events}"),
            (_, true) => sets,
            _ => format!("{sets} or its {noun} {events}"),
        };
        data::list(self.ratio).fold(what, |what, ratio| format!("{what}, for the ratio {ratio}"))
    }
}

/// The events that `set:` gives for another tool's name.
pub fn members_for(name: &str) -> Option<Vec<&'static str>> {
    let lead = lead(name)?;
    let of_sets: Vec<_> = data::list(lead.sets).flat_map(set_members).flatten().collect();
    Some(if of_sets.is_empty() { data::list(lead.events).collect() } else { of_sets })
}

/// Says that `name` is a set or a metric, and what to use.
pub fn advice(name: &str) -> Option<String> {
    if name.contains(':') {
        return None;
    }
    if let Some(set) = set_names().into_iter().find(|set| same_name(set, name)) {
        return Some(format!("{name} is a set, not an event; write `set: {set}`"));
    }
    let (kind, parent) = known(name)?;
    let start = format!("{name} is {kind}, not an event");
    if let Some(lead) = lead(name) {
        return Some(format!("{start}; use {}", lead.describe()));
    }
    let ancestors = std::iter::successors(Some(parent), |name| Some(known(name)?.1));
    let nearest = ancestors.take(MOST_ANCESTORS).find_map(|name| Some((name, lead(name)?)));
    Some(match nearest {
        Some((whole, lead)) => {
            format!("{start}; it is a part of {whole}, so start with {}", lead.describe())
        }
        None => format!(
            "{start}; no set stands for it, so list the events of its formula, and divide them under `ratios:`"
        ),
    })
}
