//! The totals of every series, for as long as the process lives. Sources come and go, and only add
//! to them. Pure: the caller gives the time.
//!
//! A count that leaves a cgroup's series before any snapshot has shown it goes to the remainder, so
//! the rises of the published cgroups and of the remainder add up to all that the sources gave.

mod cgroups;
mod pairs;
mod table;

pub use cgroups::{Retention, SeriesId};

use crate::model::*;
use cgroups::{CgroupRecords, Removed};
use pairs::{Neighbour, Pairs};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use table::{Metric, RowIndex, ScopeTable, Total};

/// What one source measures.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub scope: Scope,
    pub events: Vec<EventReport>,
    /// The groups that have coverage.
    pub groups: Vec<String>,
}

/// Whose work a count is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// In the host and uncore scopes.
    Machine,
    Cgroup(SeriesId),
    /// In the cgroup scope: tasks that are in no cgroup with a series.
    Unattributed,
}

/// Where one source's [`Metrics`] lie in the store, until the next [`Store::declare`].
#[derive(Clone, Copy, Debug)]
pub struct Columns {
    scope: Scope,
    first_event: usize,
    first_group: usize,
}

#[derive(Default)]
pub struct Store {
    tables: BTreeMap<Scope, ScopeTable>,
    cgroups: CgroupRecords,
    pairs: Pairs,
}

impl Store {
    /// Says what the sources of a new plan measure, and returns the columns of each. A metric that
    /// an earlier plan had goes on from its total. A series is absent until a source shows it.
    pub fn declare(&mut self, sources: &[&Metrics], now: SystemTime) -> Vec<Columns> {
        let mut metrics = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        let place = |source: &&Metrics| {
            let (events, groups) = metrics.entry(source.scope).or_default();
            let (first_event, first_group) = (events.len(), groups.len() / 2);
            events.extend(source.events.iter().map(Metric::of_event));
            groups.extend(source.groups.iter().flat_map(|group| Metric::of_group(group)));
            Columns { scope: source.scope, first_event, first_group }
        };
        let columns = sources.iter().map(place).collect();
        metrics.keys().for_each(|scope| _ = self.tables.entry(*scope).or_default());
        for (scope, table) in &mut self.tables {
            let (events, groups) = metrics.remove(scope).unwrap_or_default();
            table.set_metrics(events, groups, now);
            // No source will speak of an ended cgroup again, so its final values stay.
            let running = self.cgroups.running().filter(|_| *scope == Scope::Cgroup);
            running.for_each(|series| table.withhold(Some(&series.rows)));
            table.withhold(None);
        }
        columns
    }

    /// A total cannot go on in another unit, and starting it anew would make it fall.
    pub fn would_change_unit(&self, scope: Scope, event: &Event) -> bool {
        self.tables.get(&scope).is_some_and(|table| table.has_in_other_unit(event))
    }

    pub fn writer(&mut self, columns: Columns, now: SystemTime) -> Writer<'_> {
        let table = self.tables.entry(columns.scope).or_default();
        Writer { table, cgroups: &mut self.cgroups, pairs: &mut self.pairs, columns, now }
    }

    pub fn set_retention(&mut self, retention: Retention, now: Instant) {
        self.cgroups.retention = retention;
        let removed = self.cgroups.evict(now);
        self.free(removed);
    }

    /// Starts the series of a cgroup, or continues that of an earlier one at the same path.
    /// `is_in_ancestor` says that another series includes this one's counts.
    pub fn start_cgroup(&mut self, path: &Arc<Path>, is_in_ancestor: bool) -> SeriesId {
        let id = self.cgroups.start(path, is_in_ancestor);
        // An earlier plan may have left it series that this one does not count.
        if let (Some(table), Some(series)) =
            (self.tables.get_mut(&Scope::Cgroup), self.cgroups.get(id))
        {
            table.withhold(Some(&series.rows));
        }
        id
    }

    /// The cgroup has been removed. Its series keeps its final value for the retention time.
    pub fn end_cgroup(&mut self, id: SeriesId, now: Instant) {
        let removed = self.cgroups.end(id, now);
        self.free(removed);
    }

    /// The cgroup runs on, but is no longer counted, so its total would be stale.
    pub fn hide_cgroup(&mut self, id: SeriesId, now: Instant) {
        let removed = self.cgroups.hide(id, now);
        self.free(removed);
    }

    pub fn has_cgroup(&self, id: SeriesId) -> bool {
        self.cgroups.get(id).is_some()
    }

    pub fn has_labels(&self, id: SeriesId) -> bool {
        self.cgroups.get(id).is_some_and(|series| series.labels.is_some())
    }

    /// A cgroup's series is published once it has labels.
    pub fn set_labels(&mut self, id: SeriesId, labels: &Labels) {
        self.cgroups
            .get_mut(id)
            .into_iter()
            .for_each(|series| series.labels = Some(labels.clone()));
    }

    /// How many cgroups are tracked, waiting and ended.
    pub fn count_cgroups(&self) -> [usize; 3] {
        self.cgroups.count()
    }

    pub fn evicted_cgroups(&self) -> u64 {
        self.cgroups.evicted
    }

    /// Takes the series of cgroups whose retention time has passed. Call it only right before a
    /// snapshot: a series that ended and started anew between two would be seen to fall.
    pub fn expire(&mut self, now: Instant) {
        let removed = self.cgroups.expire(now);
        self.free(removed);
    }

    fn free(&mut self, removed: Removed) {
        let Some(table) = self.tables.get_mut(&Scope::Cgroup) else { return };
        for series in removed {
            table.unattribute(&series.rows, series.is_in_ancestor);
            table.free_rows(series.rows);
        }
    }

    /// The most pairs that have a series.
    pub fn limit_pairs(&mut self, limit: usize) {
        self.pairs.limit = limit;
    }

    pub fn publish_pairs(&mut self, now: SystemTime) -> Rows {
        self.pairs.publish(&self.cgroups, now)
    }

    /// `metrics` has the events and groups of all of a scope's sources, with their present states.
    pub fn publish(&mut self, metrics: Metrics) -> ScopeReport {
        let Metrics { scope, events, groups } = metrics;
        let table = self.tables.entry(scope).or_default();
        let has_counts: Vec<_> = events.iter().map(|e| e.state.status.has_counts()).collect();
        let mut rows = Rows::new(events.len(), groups.len(), std::mem::take(&mut table.heads));
        let mut unattributed = Rows::new(events.len(), groups.len(), RowHeads::default());
        if scope == Scope::Cgroup {
            for series in self.cgroups.iter_mut() {
                match &series.labels {
                    _ if series.is_hidden() => {
                        table.unattribute(&series.rows, series.is_in_ancestor)
                    }
                    Some(labels) => {
                        let has_gauges = series.is_running();
                        table.publish(&series.rows, labels, &has_counts, has_gauges, &mut rows);
                        series.was_published = true;
                    }
                    None => {}
                }
            }
        }
        let into = if scope == Scope::Cgroup { &mut unattributed } else { &mut rows };
        table.publish_own_rows(&has_counts, into);
        table.heads = rows.heads.clone();
        ScopeReport { scope, events, groups, rows, unattributed, since: table.start_times() }
    }
}

/// One source's way into the store.
pub struct Writer<'a> {
    table: &'a mut ScopeTable,
    cgroups: &'a mut CgroupRecords,
    pairs: &'a mut Pairs,
    columns: Columns,
    now: SystemTime,
}

impl Writer<'_> {
    /// False for a cgroup whose series has gone. Its work then belongs to whatever is around it.
    pub fn has(&self, subject: Subject) -> bool {
        !matches!(subject, Subject::Cgroup(id) if self.cgroups.get(id).is_none())
    }

    pub fn add_wait(&mut self, waiter: SeriesId, behind: Neighbour, nanoseconds: u64) {
        self.pairs.add(waiter, behind, nanoseconds, self.now);
    }

    /// The series of a subject that it [`has`](Self::has), with `labels` after the subject's own.
    pub fn row(&mut self, subject: Subject, labels: &Labels) -> RowWriter<'_> {
        let index: Option<&mut RowIndex> = match subject {
            Subject::Cgroup(id) => {
                Some(&mut self.cgroups.get_mut(id).expect("it has a series").rows)
            }
            Subject::Machine | Subject::Unattributed => None,
        };
        let (events, times) = self.table.row(index, labels, self.now);
        RowWriter {
            events: &mut events[self.columns.first_event..],
            times: &mut times[2 * self.columns.first_group..],
        }
    }
}

/// `event` and `group` are indexes into the source's own [`Metrics`].
pub struct RowWriter<'a> {
    events: &'a mut [Total],
    times: &'a mut [Total],
}

impl RowWriter<'_> {
    /// Adds to a counter. After a negative `delta`, the series holds its value until it has caught
    /// up. Unless `is_complete`, it is absent until a later call says otherwise.
    pub fn add(&mut self, event: usize, delta: i128, is_complete: bool) {
        self.events[event].add(delta, is_complete);
    }

    /// Sets a gauge, or takes its series away.
    pub fn set(&mut self, event: usize, level: Option<u64>) {
        self.events[event].set(level);
    }

    /// Adds a group's enabled and running time, or takes their series away.
    pub fn add_coverage(&mut self, group: usize, times: Option<[i128; 2]>) {
        for (total, time) in self.times[2 * group..].iter_mut().zip(times.unwrap_or_default()) {
            total.add(time, times.is_some());
        }
    }
}
