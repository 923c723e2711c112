//! Which metric each total of a row belongs to, as plans come and go.

use super::Metrics;
use crate::model::*;
use std::time::SystemTime;

/// So many columns that the config has lost keep their totals, in case they come back.
const RETIRED_COLUMNS_KEPT: usize = 8;

/// What must be the same for a total to go on under another plan.
#[derive(Clone, PartialEq)]
enum Metric {
    Event { name: String, unit: Unit, kind: MetricKind, is_setting: bool },
    Coverage { group: String },
}

pub struct Column {
    /// With which of the metric's totals this is: a histogram and a group have several.
    key: (Metric, usize),
    since: SystemTime,
    /// The number of the last snapshot that had it; 0 is none.
    last_snapshot: u64,
    /// Its event's status allows a series.
    pub has_counts: bool,
}

impl Column {
    pub fn is_gauge(&self) -> bool {
        matches!(self.key.0, Metric::Event { kind: MetricKind::Gauge, .. })
    }

    pub fn is_setting(&self) -> bool {
        matches!(self.key.0, Metric::Event { is_setting: true, .. })
    }
}

#[derive(Default)]
pub struct Columns {
    /// Those of `shape`, and then those that only earlier plans had.
    pub all: Vec<Column>,
    pub shape: RowShape,
    snapshots: u64,
}

impl Columns {
    /// Returns for each new column where its total has been.
    pub fn set(&mut self, metrics: &Metrics, now: SystemTime) -> Vec<Option<usize>> {
        let events = metrics.events.iter().map(|EventReport { event, .. }| {
            let (name, unit, kind) = (event.metric.clone(), event.unit, event.kind());
            (Metric::Event { name, unit, kind, is_setting: event.is_setting() }, kind.buckets())
        });
        let groups = metrics.groups.iter().map(|group| Metric::Coverage { group: group.clone() });
        let keys = (events.clone().map(|(event, _)| (event, 0)))
            .chain(groups.flat_map(|group| [(group.clone(), 0), (group, 1)]))
            .chain(events.flat_map(|(event, last)| (1..=last).map(move |n| (event.clone(), n))));

        let mut old: Vec<_> = self.all.drain(..).zip((0..).map(Some)).collect();
        let take_or_start = |key| match old.iter().position(|(column, _)| column.key == key) {
            Some(known) => old.remove(known),
            None => (Column { key, since: now, last_snapshot: 0, has_counts: true }, None),
        };
        let mut new: Vec<_> = keys.map(take_or_start).collect();
        // What the last snapshot showed is always kept, or the next could show it lower.
        old.order_by_key(|(column, _)| std::cmp::Reverse(column.last_snapshot));
        let shown = old.partition_point(|(c, _)| c.last_snapshot == self.snapshots.max(1));
        let lost = old.split_off(shown.max(RETIRED_COLUMNS_KEPT).min(old.len()));
        // A metric's totals must agree, so it keeps all of them or none.
        old.retain(|(kept, _)| lost.iter().all(|(lost, _)| lost.key.0 != kept.key.0));
        new.extend(old);

        let origins;
        ((self.all, origins), self.shape) = (new.into_iter().unzip(), metrics.shape());
        origins
    }

    pub fn in_use(&self) -> &[Column] {
        &self.all[..self.shape.width]
    }

    pub fn has_in_other_unit(&self, event: &Event) -> bool {
        self.in_use().iter().any(|column| {
            matches!(&column.key.0, Metric::Event { name, unit, .. }
                if *name == event.metric && *unit != event.unit)
        })
    }

    /// When each event was first counted, and then each group.
    pub fn start_times(&self) -> Vec<SystemTime> {
        self.in_use().iter().filter(|c| c.key.1 == 0).map(|column| column.since).collect()
    }

    /// `events` have their present states.
    pub fn start_snapshot(&mut self, events: &[EventReport]) {
        self.snapshots += 1;
        self.all[..self.shape.width].iter_mut().for_each(|c| c.last_snapshot = self.snapshots);
        for (index, (event, buckets)) in events.iter().zip(&self.shape.buckets).enumerate() {
            for column in buckets.clone().chain([index]) {
                self.all[column].has_counts = event.state.status.has_counts();
            }
        }
    }
}
