//! The totals of every series, for as long as the process lives. Sources come and go, and only add
//! to them.
//!
//! A count that leaves a cgroup's series before any snapshot has shown it goes to the remainder, so
//! the rises of the published cgroups and of the remainder add up to all that the sources gave.
//! For Prometheus, the same goes for the count of a series that it has only had at 0.

mod aggregates;
mod cgroups;
mod columns;
mod health;
mod hold;
mod pairs;
mod table;
mod writer;

pub use cgroups::{Retention, SeriesId};
pub use health::HealthTotals;
pub use hold::Scrape;
pub use writer::{RowWriter, Writer};

use crate::config::AggregateConfig;
use crate::model::*;
use aggregates::Aggregates;
use cgroups::{CgroupRecord, CgroupRecords, Removed};
use columns::Columns;
use hold::Hold;
use pairs::Pairs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use table::Table;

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
pub struct Place {
    scope: Scope,
    first_event: usize,
    first_group: usize,
}

#[derive(Default)]
pub struct Store {
    /// By [`Scope`].
    scopes: [ScopeTotals; 3],
    cgroups: CgroupRecords,
    aggregates: Aggregates,
    /// Of cgroups, and of aggregates.
    pairs: (Pairs, Pairs),
    hold: Hold,
    last_snapshot: Option<LastSnapshot>,
}

#[derive(Default)]
struct ScopeTotals {
    columns: Columns,
    /// The machine's rows; in the cgroup scope, the remainder's one.
    own: Table,
    /// The sources have given all that was counted before this.
    flushed: Option<SystemTime>,
}

impl ScopeTotals {
    fn publish_own(&mut self) -> Rows {
        let mut rows = Rows::new(self.columns.shape.clone());
        self.own.publish(&self.columns, &Labels::default(), true, None, &mut rows);
        rows
    }
}

/// The last one that had the cgroups.
#[derive(Clone, Copy)]
struct LastSnapshot {
    at: Instant,
    flushed: SystemTime,
}

impl LastSnapshot {
    /// For a new series with a part of a cgroup's work since that snapshot. Work that may be old is not
    /// held at 0, or it would all seem to be of one interval.
    fn birth_within(last: Option<LastSnapshot>, cgroup: &CgroupRecord, now: Instant) -> Instant {
        let is_recent = last.is_some_and(|last| now - last.at < LONGEST_HOLD);
        cgroup.born.filter(|_| !is_recent).unwrap_or(now)
    }
}

/// What a snapshot has of the cgroups, beside their scope's report.
#[derive(Default)]
pub struct CgroupExtras {
    pub contention: Rows,
    pub aggregates: Option<AggregateReport>,
}

impl Store {
    /// Says what the sources of a new plan measure, and returns the place of each. A metric that
    /// an earlier plan had goes on from its total. A series is absent until a source shows it.
    /// The sources have nothing from before `now`.
    pub fn declare(&mut self, sources: &[&Metrics], now: SystemTime) -> Vec<Place> {
        for scope in [Scope::Host, Scope::Cgroup, Scope::Uncore] {
            let ScopeTotals { columns, own, flushed, .. } = &mut self.scopes[scope as usize];
            let origins = columns.set(&Metrics::joined(scope, sources), now);
            own.rearrange(&origins);
            own.withhold();
            *flushed = Some(now);
            if scope == Scope::Cgroup {
                self.aggregates.tables().for_each(|table| table.rearrange(&origins));
                self.cgroups.iter_mut().for_each(|series| series.rows.rearrange(&origins));
                // No source will speak of an ended cgroup again, so its final values stay.
                let running = self.cgroups.iter_mut().filter(|series| series.is_running());
                running.for_each(|series| series.rows.withhold());
            }
        }
        let place = |index: usize| {
            let Metrics { scope, events, groups } =
                Metrics::joined(sources[index].scope, &sources[..index]);
            Place { scope, first_event: events.len(), first_group: groups.len() }
        };
        (0..sources.len()).map(place).collect()
    }

    /// A total cannot go on in another unit, and starting it anew would make it fall.
    pub fn would_change_unit(&self, scope: Scope, event: &Event) -> bool {
        self.scopes[scope as usize].columns.has_in_other_unit(event)
    }

    pub fn writer(&mut self, place: Place, now: SystemTime) -> Writer<'_> {
        let scope = &mut self.scopes[place.scope as usize];
        let counted_from = scope.flushed.unwrap_or(now);
        let start = RowStart { time: now, counted_from, born: Instant::now() };
        let Store { cgroups, pairs, last_snapshot, .. } = self;
        Writer { scope, cgroups, pairs, place, start, last_snapshot: *last_snapshot }
    }

    /// The scope's sources have given all that was counted before `flushed`.
    pub fn finish_drain(&mut self, scope: Scope, flushed: SystemTime) {
        self.scopes[scope as usize].flushed = Some(flushed);
    }

    pub fn keep_undelivered(&mut self, since: Option<Instant>) {
        self.cgroups.undelivered_since = since;
    }

    pub fn note_scrape(&mut self, scrape: Scrape) {
        self.hold.note(scrape);
    }

    /// Returns the time of birth up to which Prometheus gets the counts of the latest snapshot, which
    /// may be given out for `reused`.
    pub fn release(&mut self, read_at: Instant, reused: Duration, starts_at_zero: bool) -> Instant {
        // A series must outlast its hold, or its count would never be seen.
        let longest = LONGEST_HOLD.min(self.cgroups.retention.time / 2).saturating_sub(reused);
        self.hold.release(read_at, if starts_at_zero { longest } else { Duration::ZERO })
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
        self.make_publishable(id);
        // An earlier plan may have left it series that this one does not count.
        self.cgroups.get_mut(id).into_iter().for_each(|series| series.rows.withhold());
        id
    }

    /// The cgroup has been removed. Its series keeps its final value for the retention time.
    pub fn end_cgroup(&mut self, id: SeriesId, now: Instant) {
        let removed = self.cgroups.end(id, now);
        self.free(removed);
    }

    /// The cgroup runs on, but is no longer counted, so its total would be stale.
    pub fn hide_cgroup(&mut self, id: SeriesId, now: Instant) {
        self.cgroups.get_mut(id).into_iter().for_each(|series| series.aggregate = None);
        let removed = self.cgroups.hide(id, now);
        self.free(removed);
    }

    pub fn has_cgroup(&self, id: SeriesId) -> bool {
        self.cgroups.get(id).is_some()
    }

    pub fn has_current_labels(&self, id: SeriesId) -> bool {
        self.cgroups.get(id).is_some_and(|s| s.labels.is_some() && !s.has_outdated_labels)
    }

    pub fn outdate_labels(&mut self) {
        self.cgroups.iter_mut().for_each(|series| series.has_outdated_labels = true);
    }

    /// A cgroup's series is published once it has labels.
    pub fn set_labels(&mut self, id: SeriesId, labels: &Labels) {
        let Some(series) = self.cgroups.get_mut(id) else { return };
        (series.labels, series.has_outdated_labels) = (Some(labels.clone()), false);
        self.make_publishable(id);
    }

    fn make_publishable(&mut self, id: SeriesId) {
        if let Some(series) = self.cgroups.get_mut(id).filter(|series| !series.is_hidden()) {
            series.born = series.born.or_else(|| series.labels.is_some().then(Instant::now));
            series.join_aggregate(&self.aggregates.config);
        }
    }

    pub fn set_aggregation(&mut self, config: &AggregateConfig) {
        self.aggregates.configure(config);
        for series in self.cgroups.iter_mut() {
            series.aggregate = None;
            if !series.is_hidden() {
                series.join_aggregate(config);
            }
        }
    }

    /// How many cgroups are tracked, waiting and ended.
    pub fn count_cgroups(&self) -> [usize; 3] {
        self.cgroups.count()
    }

    pub fn evicted_cgroups(&self) -> u64 {
        self.cgroups.evicted
    }

    fn free(&mut self, removed: Removed) {
        let scope = &mut self.scopes[Scope::Cgroup as usize];
        for mut series in removed {
            let is_aggregated = !series.is_in_ancestor
                && self.aggregates.has_room_for(&series, &self.cgroups.retention);
            if is_aggregated {
                self.aggregates.add(&series, scope, self.last_snapshot);
            }
            let is_in_other_series =
                series.is_in_ancestor || is_aggregated && self.aggregates.config.only;
            unattribute(&mut series, is_in_other_series, scope, &self.hold);
        }
    }

    /// The most pairs that have a series.
    pub fn limit_pairs(&mut self, limit: usize) {
        let of_aggregates = if self.aggregates.config.only { limit } else { 0 };
        self.pairs.0.set_limit(limit);
        self.pairs.1.set_limit(of_aggregates);
    }

    /// For the host or the uncore scope. `metrics` has the events and groups of all of the scope's
    /// sources, with their present states.
    pub fn publish_machine(&mut self, metrics: Metrics) -> ScopeReport {
        let scope = &mut self.scopes[metrics.scope as usize];
        scope.columns.start_snapshot(&metrics.events);
        let (rows, since) = (scope.publish_own(), scope.columns.start_times());
        ScopeReport { rows, since, ..metrics.without_series() }
    }

    /// Takes the series of cgroups whose retention time has passed. Call it only right before a
    /// snapshot: a series that ended and started anew between two would be seen to fall.
    pub fn expire(&mut self, now: Instant) {
        let removed = self.cgroups.expire(now);
        self.free(removed);
    }

    pub fn publish_cgroups(
        &mut self,
        metrics: Metrics,
        now: Instant,
        extras: &mut CgroupExtras,
    ) -> ScopeReport {
        let Store { scopes, cgroups, aggregates, hold, .. } = self;
        let scope = &mut scopes[Scope::Cgroup as usize];
        scope.columns.start_snapshot(&metrics.events);

        for series in cgroups.iter().filter(|series| series.aggregate.is_some()) {
            if !cgroups.is_aggregated_above(series) {
                aggregates.add(series, scope, self.last_snapshot);
            }
        }
        let sums = aggregates.publish(cgroups, scope, hold, now);

        let mut rows = Rows::new(scope.columns.shape.clone());
        for series in cgroups.iter_mut() {
            if series.is_hidden() {
                // One that was evicted has now given its aggregate the last counts.
                let is_aggregated = series.aggregate.take().is_some() && aggregates.config.only;
                unattribute(series, series.is_in_ancestor || is_aggregated, scope, hold);
            } else if let Some(labels) = &series.labels {
                let is_running = series.is_running();
                series.rows.publish(&scope.columns, labels, is_running, series.born, &mut rows);
                series.was_published = true;
            }
        }

        let time = SystemTime::now();
        self.last_snapshot = Some(LastSnapshot { at: now, flushed: scope.flushed.unwrap_or(time) });
        let contention = self.pairs.1.publish(cgroups, time);
        *extras = CgroupExtras {
            contention: self.pairs.0.publish(cgroups, time),
            aggregates: (!aggregates.config.by.is_empty()).then_some(AggregateReport {
                rows: sums,
                is_only: aggregates.config.only,
                contention,
            }),
        };
        let (unattributed, since) = (scope.publish_own(), scope.columns.start_times());
        ScopeReport { rows, unattributed, since, ..metrics.without_series() }
    }
}

/// For a cgroup that has lost its series. What a client has not had of it goes to that client's
/// remainder, unless another series has it too.
fn unattribute(series: &mut CgroupRecord, is_in_other: bool, scope: &mut ScopeTotals, hold: &Hold) {
    series.rows.unattribute(&scope.columns, (!is_in_other).then_some(&mut scope.own));
    let was_held = series.born.take_if(|born| hold.holds(*born)).is_some();
    if was_held && series.was_published && !is_in_other {
        series.rows.hand_over_unscraped(&scope.columns, &mut scope.own);
    }
}

impl Metrics {
    /// Those of all `sources` in one scope.
    pub fn joined(scope: Scope, sources: &[&Metrics]) -> Metrics {
        let sources = || sources.iter().filter(|source| source.scope == scope);
        let events = sources().flat_map(|source| source.events.clone()).collect();
        Metrics { scope, events, groups: sources().flat_map(|s| s.groups.clone()).collect() }
    }

    pub fn shape(&self) -> RowShape {
        RowShape::new(self.events.iter().map(|report| report.event.kind()), self.groups.len())
    }

    pub fn without_series(self) -> ScopeReport {
        let Metrics { scope, events, groups } = self;
        let [rows, unattributed] = Default::default();
        ScopeReport { scope, events, groups, rows, unattributed, since: Vec::new() }
    }
}
