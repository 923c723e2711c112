//! One reading, from a snapshot of this process or from the JSON of `/api/v1/status`.

use super::Event;
use super::ratios::ScopeRatio;
use crate::model::Labels;
use serde::{Deserialize, Deserializer};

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
    /// See [`crate::model::PairTotals`].
    pub shown_since: Option<f64>,
    pub seconds_before: Option<f64>,
}

/// A later release may list some that this one cannot work out.
fn known_ratios<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ScopeRatio>, D::Error> {
    let listed = Vec::<serde_json::Value>::deserialize(from)?;
    Ok(listed.into_iter().flat_map(serde_json::from_value).collect())
}

impl Status {
    pub fn scope(&self, name: &str) -> Option<&Scope> {
        self.scopes.iter().find(|scope| scope.scope == name)
    }

    /// For the first reading of counters that have just been opened. A multiplexed group that has
    /// not had its turn withholds its total, which is still 0. So does an event that is unproven.
    pub fn fill_in_zeros(&mut self) {
        for Scope { events, rows, unattributed, .. } in &mut self.scopes {
            for row in rows.iter_mut().chain(unattributed) {
                let counts = row.counts.iter_mut().zip(&*events);
                for (count, _) in counts.filter(|(_, event)| event.may_count()) {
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

    pub fn may_count_anything(&self) -> bool {
        self.scopes.iter().flat_map(|scope| &scope.events).any(Event::may_count)
    }
}
