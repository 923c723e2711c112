//! One reading, from a snapshot of this process or from the JSON of `/api/v1/status`.

use super::interval::Buckets;
use super::ratios::ScopeRatio;
use super::{Event, allowance};
use crate::model::{CompactSort, Labels};
use serde::{Deserialize, Deserializer};

/// They come with the waits, and only refine them. Many hosts cannot tell them.
const REFINEMENTS: [&str; 5] = [
    "smt_shared_time_seconds",
    "interrupt_time_seconds",
    "steal_time_seconds",
    allowance::LIMIT,
    allowance::WEIGHT,
];

#[derive(Clone, Deserialize)]
pub struct Status {
    pub time: f64,
    /// When the exporter was started, and the seconds since then on a clock that cannot step.
    pub started: Option<f64>,
    pub uptime: Option<f64>,
    /// Of the kernel that it runs on.
    pub boot_id: Option<String>,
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
    #[serde(default, deserialize_with = "listed_histograms")]
    pub buckets: Vec<Buckets>,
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

/// From the buckets of every event, of which most have none.
pub fn histograms(of_events: impl Iterator<Item = Option<Vec<f64>>>) -> Vec<Buckets> {
    let known = of_events.enumerate().filter_map(|(event, counts)| Some((event, counts?)));
    known.filter(|(_, counts)| !counts.is_empty()).collect()
}

fn listed_histograms<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Buckets>, D::Error> {
    Ok(histograms(Vec::deserialize(from)?.into_iter()))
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
                for (count, _) in counts.filter(|(_, event)| event.may_count() && !event.is_gauge())
                {
                    count.get_or_insert(0.0);
                }
            }
        }
    }

    /// Its notes, and then each cause for which events are not counted in full, once.
    pub fn explanations(&self) -> Vec<String> {
        [self.main_explanations(), self.side_explanations()].concat()
    }

    /// Those that are worth room on a screen.
    pub fn main_explanations(&self) -> Vec<String> {
        [self.notes.clone(), self.causes(false)].concat()
    }

    /// Why this host lacks refinements of the waits that it counts.
    pub fn side_explanations(&self) -> Vec<String> {
        self.causes(true)
    }

    fn causes(&self, of_refinements: bool) -> Vec<String> {
        let events = || self.scopes.iter().flat_map(|scope| &scope.events);
        let has_waits = events().any(|e| e.name == "run_queue_wait_seconds" && e.has_counts());
        let is_wanted = |Event { name, status, .. }: &&Event| {
            let is_lacking = status == "unsupported" && REFINEMENTS.contains(&name.as_str());
            of_refinements == (has_waits && is_lacking)
        };
        let mut causes = Vec::<(&str, &str, Vec<&str>)>::new();
        for Event { name, status, reason, .. } in events().filter(is_wanted) {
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
        causes.order_by_key(|(.., names)| std::cmp::Reverse(names.len()));
        causes.into_iter().map(sentence).collect()
    }

    pub fn may_count_anything(&self) -> bool {
        self.scopes.iter().flat_map(|scope| &scope.events).any(Event::may_count)
    }
}
