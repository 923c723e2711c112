//! What each row did between two readings. Pure.

use super::LabelMap;
use super::listed_ratios::{self, BoundRatio};
use super::status::{Event, Scope, Status, Totals};
use crate::derive::ratios::ScopeRatio;
use std::collections::{BTreeMap, HashMap};

pub struct Interval {
    /// 0 if the exporter has given the same reading twice.
    pub seconds: f64,
    pub series_include_inner: bool,
    pub scopes: Vec<ScopeInterval>,
    pub waits: Vec<Wait>,
}

pub struct ScopeInterval {
    pub name: String,
    pub seconds: f64,
    pub events: Vec<Event>,
    pub ratios: Vec<BoundRatio>,
    /// Whether its rows have a coverage.
    pub has_groups: bool,
    pub rows: Vec<Row>,
    /// The work that is in no cgroup's row.
    pub unattributed: Option<Row>,
}

#[derive(Clone)]
pub struct Row {
    pub labels: LabelMap,
    /// For each event, in its unit. A gauge has its last level. What was not counted is `None`.
    pub rises: Vec<Option<f64>>,
    /// The totals at the first reading.
    pub earlier: Vec<Option<f64>>,
    /// How far each group's enabled and running time have risen.
    times: Vec<Option<[f64; 2]>>,
    /// Its cgroup has been removed.
    pub has_ended: bool,
}

pub struct Wait {
    /// The waiting cgroup's path.
    pub cgroup: String,
    pub behind: LabelMap,
    pub seconds: f64,
}

impl Interval {
    pub fn between(first: &Status, second: &Status) -> Interval {
        let is_same_run = first.started == second.started;
        let seconds = match first.uptime.zip(second.uptime).filter(|_| is_same_run) {
            Some((before, now)) => now - before,
            None => second.time - first.time,
        };
        let of_scope = |now: &Scope| {
            let before = first.scopes.iter().find(|before| before.scope == now.scope);
            let before = before.filter(|_| is_same_run);
            ScopeInterval::between(before, first.time, now, seconds)
        };
        Interval {
            seconds,
            series_include_inner: second.series_include_inner.unwrap_or(true),
            scopes: second.scopes.iter().map(of_scope).collect(),
            waits: if is_same_run { waits(first, second) } else { Vec::new() },
        }
    }

    pub fn take_scope(&mut self, name: &str) -> Option<ScopeInterval> {
        Some(self.scopes.remove(self.scopes.iter().position(|scope| scope.name == name)?))
    }
}

fn waits(first: &Status, second: &Status) -> Vec<Wait> {
    let before = BTreeMap::from_iter(first.contention.iter().map(|pair| (&pair.labels, pair)));
    let waits = second.contention.iter().filter_map(|pair| {
        // A pair that has only just been given a series brings its earlier wait with it.
        let earlier = if pair.since > first.time { 0.0 } else { before.get(&pair.labels)?.seconds };
        let behind = pair.labels.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix("behind_")?.to_owned(), value.clone()))
        });
        Some(Wait {
            cgroup: pair.labels.get("cgroup")?.clone(),
            behind: behind.collect(),
            seconds: pair.seconds - earlier,
        })
    });
    waits.filter(|wait| wait.seconds > 0.0).collect()
}

/// A process keeps its row when it takes another name.
fn identity(row: &Totals) -> Vec<(&String, &String)> {
    row.labels.iter().filter(|(name, _)| *name != "command").collect()
}

/// The first reading of a scope, as the second one sees it. A reload may have moved its columns.
struct Baseline<'a> {
    time: f64,
    rows: HashMap<Vec<(&'a String, &'a String)>, &'a Totals>,
    events: Vec<Option<usize>>,
    groups: Vec<Option<usize>>,
}

impl<'a> Baseline<'a> {
    fn new(before: &'a Scope, time: f64, now: &Scope) -> Baseline<'a> {
        let event = |e: &Event| before.events.iter().position(|known| known.name == e.name);
        let group = |name| before.groups.iter().position(|known| known == name);
        let rows = before.rows.iter().chain(&before.unattributed);
        Baseline {
            time,
            rows: rows.map(|row| (identity(row), row)).collect(),
            events: now.events.iter().map(event).collect(),
            groups: now.groups.iter().map(group).collect(),
        }
    }

    /// What the row had then, in the columns of now.
    fn of(&self, now: &'a Totals) -> Option<Totals> {
        let earlier = self.rows.get(&identity(now)).filter(|earlier| earlier.since == now.since);
        let (counts, coverage) = match earlier {
            Some(earlier) => (
                self.events.iter().map(|&index| *earlier.counts.get(index?)?).collect(),
                self.groups.iter().map(|&index| *earlier.coverage.get(index?)?).collect(),
            ),
            // A row that was absent and is back, such as an offline CPU's, has nothing to subtract.
            None if now.since.map_or(now.labels.contains_key("cgroup"), |s| s > self.time) => {
                (vec![Some(0.0); self.events.len()], vec![Some([0.0; 2]); self.groups.len()])
            }
            None => return None,
        };
        Some(Totals { labels: LabelMap::new(), counts, coverage, ..*now })
    }
}

impl Row {
    fn between(before: Option<Totals>, now: &Totals, events: &[Event], is_of_tasks: bool) -> Row {
        let (counts, coverage) = before.map(|row| (row.counts, row.coverage)).unwrap_or_default();
        let follows_tasks = is_of_tasks && !now.labels.contains_key("cpu");
        let figures = events.iter().enumerate().map(|(index, event)| {
            let earlier =
                if event.is_gauge() { Some(0.0) } else { counts.get(index).copied().flatten() };
            let both = earlier.zip(now.counts.get(index).copied().flatten());
            // A total that has fallen is that of a restarted exporter.
            let both = both.filter(|(earlier, now)| earlier <= now);
            // A total also stands still while its tasks run where the event is not counted.
            let may_be_elsewhere = event.is_partial() && follows_tasks;
            let both = both
                .filter(|&(earlier, now)| !(may_be_elsewhere && earlier > 0.0 && earlier == now));
            let unit = event.counts_per_unit;
            both.map(|(earlier, now)| ((now - earlier) / unit, earlier / unit)).unzip()
        });
        let (rises, earlier) = figures.unzip();
        let times = coverage.iter().zip(&now.coverage).map(|(before, now)| {
            before.zip(*now).map(|(before, now)| [now[0] - before[0], now[1] - before[1]])
        });
        let labels = now.labels.clone();
        Row { labels, rises, earlier, times: times.collect(), has_ended: now.ended }
    }

    /// The least share of the time in which one of its groups had counters.
    pub fn coverage(&self) -> Option<f64> {
        let enabled = self.times.iter().flatten().filter(|[enabled, _]| *enabled > 0.0);
        enabled.map(|[enabled, running]| running / enabled).min_by(f64::total_cmp)
    }

    pub fn has_figures(&self) -> bool {
        self.rises.iter().any(Option::is_some) || self.coverage().is_some()
    }

    /// A sum that lacks a part would be too low, unless the event's status says so.
    fn add(&mut self, other: &Row, events: &[Event]) {
        for (own, other) in [(&mut self.rises, &other.rises), (&mut self.earlier, &other.earlier)] {
            for ((own, other), event) in own.iter_mut().zip(other).zip(events) {
                let sum = own.zip(*other).map(|(a, b)| a + b);
                *own = sum.or(own.or(*other).filter(|_| event.is_partial()));
            }
        }
        for (own, other) in self.times.iter_mut().zip(&other.times) {
            *own = own.zip(*other).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]).or(*own).or(*other);
        }
    }
}

impl ScopeInterval {
    fn between(before: Option<&Scope>, time: f64, now: &Scope, seconds: f64) -> ScopeInterval {
        let baseline = before.map(|before| Baseline::new(before, time, now));
        let is_of_tasks = !["host", "uncore"].contains(&&*now.scope);
        let row = |totals| {
            let before = baseline.as_ref().and_then(|b| b.of(totals));
            Row::between(before, totals, &now.events, is_of_tasks)
        };
        ScopeInterval {
            name: now.scope.clone(),
            seconds,
            events: now.events.clone(),
            ratios: listed_ratios::of_scope(now),
            has_groups: !now.groups.is_empty(),
            rows: now.rows.iter().map(row).collect(),
            unattributed: now.unattributed.first().map(row),
        }
    }

    /// Sums the rows that differ only in labels that are not kept.
    pub fn sum_by(&mut self, is_kept: impl Fn(&str) -> bool) {
        let mut positions = HashMap::<LabelMap, usize>::new();
        for mut row in std::mem::take(&mut self.rows) {
            row.labels.retain(|name, _| is_kept(name));
            match positions.get(&row.labels) {
                Some(&position) => self.rows[position].add(&row, &self.events),
                None => {
                    positions.insert(row.labels.clone(), self.rows.len());
                    self.rows.push(row);
                }
            }
        }
    }

    /// For each event: the rise in a second, or a gauge's level.
    pub fn rates(&self, row: &Row) -> Vec<Option<f64>> {
        let rate = |(rise, event): (&Option<f64>, &Event)| {
            rise.map(|rise| if event.is_gauge() { rise } else { rise / self.seconds })
        };
        row.rises.iter().zip(&self.events).map(rate).collect()
    }

    /// For each of [`Self::ratios`]. A share is a part of 1.
    pub fn ratio_values(&self, row: &Row) -> Vec<Option<f64>> {
        let (labels, rates) = (Vec::from_iter(row.labels.clone()), self.rates(row));
        let value = |BoundRatio { ratio, events, is_uneven }: &BoundRatio| {
            let bound = ScopeRatio { ratio, events: events.clone(), is_uneven: *is_uneven };
            bound.value(&labels, &rates)
        };
        self.ratios.iter().map(value).collect()
    }
}
