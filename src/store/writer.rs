//! How a source adds to the totals.

use super::cgroups::{CgroupRecords, SeriesId};
use super::pairs::{Neighbour, Pairs, Sides};
use super::table::{Total, Visibility};
use super::{LastSnapshot, Place, ScopeTotals, Subject};
use crate::model::{Labels, RowShape, RowStart};

/// One source's way into the store.
pub struct Writer<'a> {
    pub(super) scope: &'a mut ScopeTotals,
    pub(super) cgroups: &'a mut CgroupRecords,
    pub(super) pairs: &'a mut (Pairs, Pairs),
    pub(super) place: Place,
    /// That of a row which this drain makes.
    pub(super) start: RowStart,
    pub(super) last_snapshot: Option<LastSnapshot>,
}

impl Writer<'_> {
    /// False for a cgroup whose series has gone. Its work then belongs to whatever is around it.
    pub fn has(&self, subject: Subject) -> bool {
        !matches!(subject, Subject::Cgroup(id) if self.cgroups.get(id).is_none())
    }

    pub fn add_wait(&mut self, waiter: SeriesId, behind: Neighbour, nanoseconds: u64) {
        let (of_cgroups, of_aggregates) = &mut *self.pairs;
        let Some(series) = self.cgroups.get(waiter) else { return };
        let born = LastSnapshot::birth_within(self.last_snapshot, series, self.start.born);
        let start = RowStart { born, ..self.start };
        if let Some(labels) = series.aggregate.as_ref().filter(|_| of_aggregates.is_on())
            && !self.cgroups.is_aggregated_above(series)
        {
            let neighbour = match &behind {
                Some(path) => self.cgroups.at(path).and_then(|series| series.aggregate.clone()),
                // Prometheus takes an empty `behind_cgroup` for none, so the two must be one series.
                None => Some(Labels::default()),
            };
            let path = behind.clone().filter(|_| neighbour.is_none());
            of_aggregates.add(
                Sides::Aggregates(labels.clone(), neighbour, path),
                nanoseconds,
                start,
            );
        }
        of_cgroups.add(Sides::Cgroups(waiter, behind), nanoseconds, start);
    }

    /// The series of a subject that it [`has`](Self::has), with `labels` after the subject's own.
    pub fn row(&mut self, subject: Subject, labels: &Labels) -> RowWriter<'_> {
        let ScopeTotals { columns, own, .. } = self.scope;
        let table = match subject {
            Subject::Cgroup(id) => &mut self.cgroups.get_mut(id).expect("it has a series").rows,
            Subject::Machine | Subject::Unattributed => own,
        };
        let totals = table.row(labels, columns, self.start);
        RowWriter { totals, shape: &columns.shape, place: self.place }
    }
}

/// `event` and `group` are indexes into the source's own [`super::Metrics`].
pub struct RowWriter<'a> {
    totals: &'a mut [Total],
    shape: &'a RowShape,
    place: Place,
}

impl RowWriter<'_> {
    /// Adds to a counter. After a negative `delta`, the series holds its value until it has caught
    /// up. Unless `is_complete`, it is absent until a later call says otherwise.
    pub fn add(&mut self, event: usize, delta: i128, is_complete: bool) {
        self.totals[self.place.first_event + event].add(delta, is_complete);
    }

    /// For an event that some CPUs lack, while the subject has not run on the others. Its series
    /// stays if it has ever been counted, and does not start.
    pub fn add_unmeasured(&mut self, event: usize, delta: i128) {
        self.totals[self.place.first_event + event].add_part(delta, Visibility::AboveZero);
    }

    /// Sets a gauge, or takes its series away.
    pub fn set(&mut self, event: usize, level: Option<u64>) {
        self.totals[self.place.first_event + event].set(level);
    }

    /// Adds to a histogram: the sum of what has been observed, and how often it fell in each bucket.
    pub fn observe(&mut self, event: usize, sum: u64, buckets: &[u64]) {
        self.add(event, sum.into(), true);
        let columns = self.shape.buckets[self.place.first_event + event].clone();
        columns.zip(buckets).for_each(|(column, &n)| self.totals[column].add(n.into(), true));
    }

    /// Adds a group's enabled and running time, or takes their series away.
    pub fn add_coverage(&mut self, group: usize, times: Option<[i128; 2]>) {
        let first = self.shape.times(self.place.first_group + group);
        for (total, time) in self.totals[first..].iter_mut().zip(times.unwrap_or_default()) {
            total.add(time, times.is_some());
        }
    }
}
