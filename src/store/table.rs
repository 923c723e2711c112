//! The totals of one subject: a row for each set of labels, and a total for each column.

use super::columns::Columns;
use crate::model::*;
use std::time::{Instant, SystemTime};

/// 128 bits, since energy counts in 2^-32 J and would fill 64 within months.
#[derive(Clone, Copy, Default)]
pub struct Total {
    sum: i128,
    /// The highest value that a snapshot has shown.
    published: i128,
    visibility: Visibility,
}

/// Whether a total has a series.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    #[default]
    Absent,
    /// Nothing says that its 0 was counted.
    AboveZero,
    Shown,
}

impl Total {
    pub fn add(&mut self, delta: i128, is_shown: bool) {
        self.visibility = Visibility::Absent;
        self.add_part(delta, if is_shown { Visibility::Shown } else { Visibility::Absent });
    }

    /// For a sum of several totals. Any part can show it.
    pub fn add_part(&mut self, amount: i128, visibility: Visibility) {
        self.sum = self.sum.saturating_add(amount);
        self.visibility = self.visibility.max(visibility);
    }

    pub fn set(&mut self, level: Option<u64>) {
        *self = Total::default();
        self.add(level.unwrap_or(0).into(), level.is_some());
    }

    fn publish(&mut self) -> Option<u128> {
        let is_shown = match self.visibility {
            Visibility::AboveZero => self.published.max(self.sum) > 0,
            visibility => visibility == Visibility::Shown,
        };
        is_shown.then(|| {
            self.published = self.published.max(self.sum);
            self.published.unsigned_abs()
        })
    }
}

struct TotalsRow {
    labels: Labels,
    start: RowStart,
    totals: Vec<Total>,
    /// How much more Prometheus gets than other clients, if any. See [`Table::hand_over_unscraped`].
    shifts: Vec<i128>,
}

/// In the order of their labels.
#[derive(Default)]
pub struct Table(Vec<TotalsRow>);

impl Table {
    /// `origins` has the earlier place of each column.
    pub fn rearrange(&mut self, origins: &[Option<usize>]) {
        fn moved<T: Copy + Default>(old: &[T], origins: &[Option<usize>]) -> Vec<T> {
            origins.iter().map(|origin| origin.map(|n| old[n]).unwrap_or_default()).collect()
        }
        for row in &mut self.0 {
            row.totals = moved(&row.totals, origins);
            if !row.shifts.is_empty() {
                row.shifts = moved(&row.shifts, origins);
            }
        }
    }

    /// `start` is for a row that is new.
    pub fn row(&mut self, labels: &Labels, columns: &Columns, start: RowStart) -> &mut [Total] {
        let position = self.0.binary_search_by(|row| row.labels.cmp(labels)).unwrap_or_else(|at| {
            let (labels, totals) = (labels.clone(), vec![Total::default(); columns.all.len()]);
            // Most cgroups have one row, and there are thousands of them.
            self.0.reserve_exact(1);
            self.0.insert(at, TotalsRow { labels, start, totals, shifts: Vec::new() });
            at
        });
        &mut self.0[position].totals
    }

    pub fn counted_from(&self) -> Option<SystemTime> {
        self.0.iter().map(|row| row.start.counted_from).min()
    }

    pub fn count_from_no_later_than(&mut self, time: SystemTime) {
        self.0.iter_mut().for_each(|row| row.start.counted_from = time.min(row.start.counted_from));
    }

    /// Makes its series absent.
    pub fn withhold(&mut self) {
        self.0.iter_mut().flat_map(|row| &mut row.totals).for_each(|total| total.add(0, false));
    }

    /// By column: how far each counter has risen since the last snapshot, and each gauge's level.
    /// Settings, which have no sum, are left out with those that are absent.
    pub fn unpublished(
        &self,
        columns: &Columns,
        is_running: bool,
    ) -> impl Iterator<Item = (usize, i128, Visibility)> {
        let all = self.0.iter().flat_map(|row| row.totals.iter().zip(columns.in_use()).enumerate());
        all.filter_map(move |(index, (total, column))| {
            let amount = match column.is_gauge() {
                true => (is_running && !column.is_setting()).then_some(total.sum)?,
                false => (total.sum - total.published).max(0),
            };
            (column.has_counts && total.visibility != Visibility::Absent).then_some((
                index,
                amount,
                total.visibility,
            ))
        })
    }

    pub fn clear_gauges(&mut self, columns: &Columns) {
        let all = self.0.iter_mut().flat_map(|row| row.totals.iter_mut().zip(&columns.all));
        all.filter(|(_, column)| column.is_gauge()).for_each(|(total, _)| total.set(None));
    }

    /// Takes out what no snapshot has shown, and adds it to `remainder`.
    pub fn unattribute(&mut self, columns: &Columns, remainder: Option<&mut Table>) {
        let mut remainder = remainder.and_then(|table| table.0.first_mut());
        for row in &mut self.0 {
            let all = row.totals.iter_mut().zip(&columns.all).enumerate();
            for (index, (total, _)) in all.filter(|(_, (_, column))| !column.is_gauge()) {
                let unpublished =
                    std::mem::replace(&mut total.sum, total.published) - total.published;
                if let Some(remainder) = &mut remainder {
                    remainder.totals[index].add_part(unpublished, Visibility::Absent);
                }
            }
        }
    }

    /// For rows that lose their series while they are held at 0. What snapshots have shown of them to
    /// other clients only, Prometheus gets in the remainder. Should they come back, it gets them
    /// without that.
    pub fn hand_over_unscraped(&mut self, columns: &Columns, remainder: &mut Table) {
        for row in &mut self.0 {
            row.shifts.resize(row.totals.len(), 0);
            for (index, column) in columns.in_use().iter().enumerate() {
                let published = row.totals[index].published;
                let unscraped = published + std::mem::replace(&mut row.shifts[index], -published);
                if let Some(remainder) = remainder.0.first_mut().filter(|_| !column.is_gauge()) {
                    remainder.shifts.resize(remainder.totals.len(), 0);
                    remainder.shifts[index] += unscraped;
                }
            }
        }
    }

    /// Each row gets `labels` before its own. `born` is that of the subject, if it has one. Only
    /// one that is running has gauges.
    pub fn publish(
        &mut self,
        columns: &Columns,
        labels: &Labels,
        is_running: bool,
        born: Option<Instant>,
        into: &mut Rows,
    ) {
        for row in &mut self.0 {
            let values = row.totals.iter_mut().zip(columns.in_use()).map(|(total, column)| {
                let is_stale = !is_running && column.is_gauge();
                (column.has_counts && !is_stale).then(|| total.publish())?
            });
            let start = RowStart { born: born.unwrap_or(row.start.born), ..row.start };
            let (labels, shifts) = ([labels.clone(), row.labels.clone()], row.shifts[..].into());
            into.push(RowHead { labels, start, has_ended: !is_running, shifts }, values);
        }
    }
}
