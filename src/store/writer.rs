//! How a source adds to the totals.

use super::cgroups::{CgroupRecords, SeriesId};
use super::pairs::{AggregateSides, CgroupSides, Neighbour, Pairs};
use super::table::{RowIndex, ScopeTable, Total, Visibility};
use super::{Columns, LastSnapshot, Subject};
use crate::model::{Labels, RowStart};

/// One source's way into the store.
pub struct Writer<'a> {
    pub(super) table: &'a mut ScopeTable,
    pub(super) cgroups: &'a mut CgroupRecords,
    pub(super) pairs: &'a mut (Pairs<CgroupSides>, Pairs<AggregateSides>),
    pub(super) columns: Columns,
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
            of_aggregates.add((labels.clone(), neighbour, path), nanoseconds, start);
        }
        of_cgroups.add((waiter, behind), nanoseconds, start);
    }

    /// The series of a subject that it [`has`](Self::has), with `labels` after the subject's own.
    pub fn row(&mut self, subject: Subject, labels: &Labels) -> RowWriter<'_> {
        let index: Option<&mut RowIndex> = match subject {
            Subject::Cgroup(id) => {
                Some(&mut self.cgroups.get_mut(id).expect("it has a series").rows)
            }
            Subject::Machine | Subject::Unattributed => None,
        };
        let (events, times) = self.table.row(index, labels, self.start);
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

    /// For an event that some CPUs lack, while the subject has not run on the others. Its series
    /// stays if it has ever been counted, and does not start.
    pub fn add_unmeasured(&mut self, event: usize, delta: i128) {
        self.events[event].add_part(delta, Visibility::AboveZero);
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
