//! One reading, from a snapshot of this process or from the JSON of `/api/v1/status`.

use super::Event;
use super::ratios::{self, Ratio, ScopeRatio};
use crate::model::{Labels, Row, ScopeReport, Snapshot, Unit};
use serde::{Deserialize, Deserializer};
use std::time::SystemTime;

#[derive(Clone, Deserialize)]
pub struct Status {
    pub time: f64,
    /// When the exporter was started, and the seconds since then on a clock that cannot step.
    pub started: Option<f64>,
    pub uptime: Option<f64>,
    pub series_include_inner: Option<bool>,
    pub scopes: Vec<Scope>,
    #[serde(default)]
    pub contention: Vec<Pair>,
    /// What the reader should know about counts that this process takes.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Scope {
    pub scope: String,
    pub events: Vec<Event>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default, deserialize_with = "known_ratios")]
    pub ratios: Vec<ScopeRatio>,
    pub rows: Vec<Totals>,
    #[serde(default)]
    pub unattributed: Vec<Totals>,
}

#[derive(Clone, Deserialize)]
pub struct Totals {
    pub labels: Labels,
    /// When they were 0.
    pub since: Option<f64>,
    #[serde(default)]
    pub ended: bool,
    pub counts: Vec<Option<f64>>,
    /// Each group's enabled and running time.
    #[serde(default)]
    pub coverage: Vec<Option<[f64; 2]>>,
}

#[derive(Clone, Deserialize, serde::Serialize)]
pub struct Pair {
    pub labels: Labels,
    pub seconds: f64,
    pub since: f64,
}

/// A later release may list some that this one cannot work out.
fn known_ratios<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ScopeRatio>, D::Error> {
    let listed = Vec::<serde_json::Value>::deserialize(from)?;
    Ok(listed.into_iter().flat_map(serde_json::from_value).collect())
}

pub fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Most rows have only one set, which is then shared with the store.
pub fn labels_of(row: Row) -> Labels {
    match row.label_sets() {
        [only, empty] | [empty, only] if empty.is_empty() => only.clone(),
        _ => row.labels().collect(),
    }
}

impl Pair {
    pub fn of_row(row: Row) -> Pair {
        let seconds = row.count(0).unwrap_or(0) as f64 / Unit::NANOSECONDS.counts_per_unit;
        Pair { labels: labels_of(row), seconds, since: unix_time(row.since()) }
    }
}

impl Status {
    pub fn of_snapshot(snapshot: &Snapshot, own_ratios: &[Ratio]) -> Status {
        let totals = |row: Row| Totals {
            labels: labels_of(row),
            since: Some(unix_time(row.since())),
            ended: row.has_ended(),
            counts: row.counts().map(|count| Some(count? as f64)).collect(),
            coverage: row
                .coverage()
                .map(|t| Some([t?.enabled as f64, t?.running as f64]))
                .collect(),
        };
        let scope = |report: &ScopeReport| Scope {
            scope: report.scope.to_string(),
            events: report.events.iter().map(Event::of_report).collect(),
            groups: report.groups.clone(),
            ratios: ratios::of_report(own_ratios, report),
            rows: report.rows.iter().map(totals).collect(),
            unattributed: report.unattributed.iter().map(totals).collect(),
        };
        Status {
            time: unix_time(snapshot.taken),
            started: Some(unix_time(snapshot.started)),
            uptime: Some(snapshot.uptime.as_secs_f64()),
            series_include_inner: snapshot.cgroups.as_ref().map(|cgroups| cgroups.is_recursive),
            scopes: snapshot.scopes.iter().map(scope).collect(),
            contention: snapshot.contention.iter().map(Pair::of_row).collect(),
            notes: Vec::new(),
        }
    }

    pub fn scope(&self, name: &str) -> Option<&Scope> {
        self.scopes.iter().find(|scope| scope.scope == name)
    }

    /// For the first reading of counters that have just been opened. A multiplexed group that has
    /// not had its turn withholds its total, which is still 0.
    pub fn fill_in_zeros(&mut self) {
        for Scope { events, rows, unattributed, .. } in &mut self.scopes {
            for row in rows.iter_mut().chain(unattributed) {
                let counts = row.counts.iter_mut().zip(&*events);
                for (count, _) in counts.filter(|(_, event)| event.has_counts()) {
                    count.get_or_insert(0.0);
                }
            }
        }
    }

    /// Its notes, and then each cause for which events are not counted in full, once.
    pub fn explanations(&self) -> Vec<String> {
        let mut causes = Vec::<(&str, &str, Vec<&str>)>::new();
        for Event { name, status, reason, .. } in self.scopes.iter().flat_map(|s| &s.events) {
            let Some(reason) = reason else { continue };
            match causes.iter_mut().find(|known| known.0 == status && known.1 == reason) {
                Some((.., names)) if names.contains(&name.as_str()) => {}
                Some((.., names)) => names.push(name),
                None => causes.push((status, reason, vec![name])),
            }
        }
        // The cause comes first, since a screen may have room only for the start.
        let sentence = |(status, reason, names): (_, _, Vec<_>)| match names[..] {
            [name] => format!("{name} is {status}: {reason}"),
            _ => format!("{} events are {status}: {reason} ({})", names.len(), names.join(", ")),
        };
        causes.sort_by_key(|(.., names)| std::cmp::Reverse(names.len()));
        self.notes.iter().cloned().chain(causes.into_iter().map(sentence)).collect()
    }

    pub fn counts_anything(&self) -> bool {
        self.scopes.iter().flat_map(|scope| &scope.events).any(Event::has_counts)
    }
}
