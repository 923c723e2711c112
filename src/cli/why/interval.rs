//! What each cgroup did between two readings of `/api/v1/status`. Pure.

use crate::ratios::{built_in, is_uneven};
use serde::Deserialize;
use std::collections::BTreeMap;

pub type LabelMap = BTreeMap<String, String>;
/// By the event's name in its metric, in its unit. What was not counted is absent.
pub type Figures = BTreeMap<String, f64>;

/// The fields with a default are those that an older exporter lacks.
#[derive(Deserialize)]
pub struct Status {
    time: f64,
    #[serde(default)]
    series_include_inner: Option<bool>,
    scopes: Vec<Scope>,
    #[serde(default)]
    contention: Vec<Pair>,
}

#[derive(Deserialize)]
struct Scope {
    scope: String,
    events: Vec<Event>,
    rows: Vec<Row>,
}

#[derive(Clone, Deserialize)]
pub struct Event {
    pub name: String,
    #[serde(default)]
    kind: String,
    counts_per_unit: f64,
    #[serde(default)]
    pub status: String,
    pub reason: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    labels: LabelMap,
    counts: Vec<Option<f64>>,
}

#[derive(Deserialize)]
struct Pair {
    labels: LabelMap,
    seconds: f64,
    since: f64,
}

pub struct Interval {
    pub seconds: f64,
    pub series_include_inner: bool,
    pub events: Vec<Event>,
    /// By their paths.
    pub cgroups: BTreeMap<String, Cgroup>,
    pub waits: Vec<Wait>,
}

#[derive(Default)]
pub struct Cgroup {
    pub labels: LabelMap,
    /// A gauge has its last level.
    pub rises: Figures,
    /// The totals at the first reading.
    pub earlier: Figures,
}

pub struct Wait {
    /// The waiting cgroup's path.
    pub cgroup: String,
    pub behind: LabelMap,
    pub seconds: f64,
}

impl Status {
    fn of_cgroups(&self) -> Option<&Scope> {
        self.scopes.iter().find(|scope| scope.scope == "cgroup")
    }

    /// For each row, by its labels: the events that have a value.
    fn values(&self) -> BTreeMap<&LabelMap, Vec<(&Event, f64)>> {
        let Some(Scope { events, rows, .. }) = self.of_cgroups() else { return BTreeMap::new() };
        let values = |row: &Row| {
            let counted = events
                .iter()
                .zip(&row.counts)
                .filter_map(|(event, count)| Some((event, (*count)?)));
            counted.map(|(event, count)| (event, count / event.counts_per_unit)).collect()
        };
        rows.iter().map(|row| (&row.labels, values(row))).collect()
    }
}

impl Interval {
    /// The built-in ratio of this name. `figures` are sums over CPUs.
    pub fn ratio(&self, name: &str, figures: &Figures) -> Option<f64> {
        let ratio = built_in::named(name).expect("`why` asks for built-in ratios");
        let names = &ratio.formula.names;
        let is_uneven = is_uneven(names.iter().map(|name| self.is_partial(name)));
        ratio.value(|index| figures.get(&names[index]).copied()).filter(|_| !is_uneven)
    }

    pub fn is_partial(&self, name: &str) -> bool {
        self.events.iter().any(|event| event.name == name && event.status == "partial")
    }

    pub fn between(first: &Status, second: &Status) -> Interval {
        let (before, mut cgroups) = (first.values(), BTreeMap::<String, Cgroup>::new());
        for (labels, values) in second.values() {
            let cgroup =
                cgroups.entry(labels.get("cgroup").cloned().unwrap_or_default()).or_default();
            cgroup.labels = labels.clone();
            cgroup.labels.remove("cpu");
            for (event, value) in values {
                let earlier = match before.get(labels).filter(|_| event.kind != "gauge") {
                    Some(row) => {
                        row.iter().find(|(e, _)| e.name == event.name).map(|found| found.1)
                    }
                    None => Some(0.0),
                };
                // A total that has fallen is that of a restarted exporter.
                if let Some(earlier) = earlier.filter(|&earlier| earlier <= value) {
                    *cgroup.rises.entry(event.name.clone()).or_default() += value - earlier;
                    *cgroup.earlier.entry(event.name.clone()).or_default() += earlier;
                }
            }
        }
        let before = BTreeMap::from_iter(first.contention.iter().map(|pair| (&pair.labels, pair)));
        let waits = second.contention.iter().filter_map(|pair| {
            // A pair that has only just been given a series brings its earlier wait with it.
            let earlier =
                if pair.since > first.time { 0.0 } else { before.get(&pair.labels)?.seconds };
            let behind = pair.labels.iter().filter_map(|(name, value)| {
                Some((name.strip_prefix("behind_")?.to_owned(), value.clone()))
            });
            Some(Wait {
                cgroup: pair.labels.get("cgroup")?.clone(),
                behind: behind.collect(),
                seconds: pair.seconds - earlier,
            })
        });
        Interval {
            seconds: second.time - first.time,
            series_include_inner: second.series_include_inner.unwrap_or(true),
            events: second.of_cgroups().map(|scope| scope.events.clone()).unwrap_or_default(),
            cgroups,
            waits: waits.filter(|wait| wait.seconds > 0.0).collect(),
        }
    }
}
