//! The totals of one scope: a row for each set of labels, and a column for each metric.

use crate::model::*;
use foldhash::HashMap;
use std::time::{Instant, SystemTime};

/// So many metrics that the config has lost keep their totals, in case they come back.
const RETIRED_METRICS_KEPT: usize = 8;

/// What must be the same for a total to go on under another plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    Event { name: String, unit: Unit, kind: MetricKind },
    EnabledTime { group: String },
    RunningTime { group: String },
}

impl Metric {
    pub fn of_event(EventReport { event, .. }: &EventReport) -> Metric {
        Metric::Event { name: event.metric.clone(), unit: event.unit, kind: event.kind() }
    }

    pub fn of_group(group: &str) -> [Metric; 2] {
        [Metric::EnabledTime { group: group.into() }, Metric::RunningTime { group: group.into() }]
    }
}

#[derive(Clone)]
struct Column {
    metric: Metric,
    since: SystemTime,
    /// The number of the last snapshot that had it; 0 is none.
    last_snapshot: u64,
}

impl Column {
    fn is_gauge(&self) -> bool {
        matches!(self.metric, Metric::Event { kind: MetricKind::Gauge, .. })
    }
}

/// 128 bits, since energy counts in 2^-32 J and would fill 64 within months. A large node has
/// tens of thousands of these, and padding would add half to each.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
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

/// One subject's rows, by the labels that tell them apart.
#[derive(Default)]
pub struct RowIndex(Vec<(Labels, usize)>);

impl RowIndex {
    fn position(&self, labels: &Labels) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.cmp(labels))
    }

    fn rows(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(_, row)| *row)
    }
}

#[derive(Default)]
pub struct ScopeTable {
    /// The events, then each group's two times, then the metrics that only earlier plans had.
    columns: Vec<Column>,
    events: usize,
    in_use: usize,
    /// Row by row.
    totals: Vec<Total>,
    row_starts: Vec<RowStart>,
    /// By row and column: how much more Prometheus gets than other clients. See [`Self::take_unscraped`].
    shifts: HashMap<usize, Vec<i128>>,
    /// The sources have given all that was counted before this.
    pub flushed: Option<SystemTime>,
    free_rows: Vec<usize>,
    /// The machine's rows; in the cgroup scope, the remainder's one.
    own_rows: RowIndex,
    snapshots: u64,
    /// Of the last snapshot.
    pub heads: RowHeads,
}

impl ScopeTable {
    pub fn set_metrics(&mut self, events: Vec<Metric>, times: Vec<Metric>, now: SystemTime) {
        (self.events, self.in_use) = (events.len(), events.len() + times.len());
        let old_width = self.columns.len();
        let mut old: Vec<_> = self.columns.drain(..).zip((0..).map(Some)).collect();
        let mut take_or_start = |metric| match old.iter().position(|(c, _)| c.metric == metric) {
            Some(known) => old.remove(known),
            None => (Column { metric, since: now, last_snapshot: 0 }, None),
        };
        let mut new: Vec<_> = events.into_iter().chain(times).map(&mut take_or_start).collect();
        // What the last snapshot showed is always kept, or the next could show it lower.
        old.sort_by_key(|(column, _)| std::cmp::Reverse(column.last_snapshot));
        let shown = old.partition_point(|(c, _)| c.last_snapshot == self.snapshots.max(1));
        new.extend(old.into_iter().take(shown.max(RETIRED_METRICS_KEPT)));

        let mut totals = Vec::with_capacity(self.row_starts.len() * new.len());
        for row in 0..self.row_starts.len() {
            let earlier = |column: usize| self.totals[row * old_width + column];
            totals.extend(new.iter().map(|(_, column)| column.map(earlier).unwrap_or_default()));
        }
        for shifts in self.shifts.values_mut() {
            *shifts = new.iter().map(|(_, old)| old.map_or(0, |column| shifts[column])).collect();
        }
        self.flushed = Some(now);
        (self.totals, self.columns) = (totals, new.into_iter().map(|(c, _)| c).collect());
    }

    pub fn has_in_other_unit(&self, event: &Event) -> bool {
        self.columns[..self.events].iter().any(|column| {
            matches!(&column.metric, Metric::Event { name, unit, .. }
                if *name == event.metric && *unit != event.unit)
        })
    }

    /// When each event was first counted, and then each group.
    pub fn start_times(&self) -> Vec<SystemTime> {
        let (events, times) = self.columns[..self.in_use].split_at(self.events);
        events.iter().chain(times.iter().step_by(2)).map(|column| column.since).collect()
    }

    fn totals(&mut self, row: usize) -> &mut [Total] {
        let width = self.columns.len();
        &mut self.totals[row * width..][..width]
    }

    /// The totals of the events and of the times. Without an `index`, it is one of the table's own rows.
    pub fn row(
        &mut self,
        index: Option<&mut RowIndex>,
        labels: &Labels,
        start: RowStart,
    ) -> (&mut [Total], &mut [Total]) {
        let events = self.events;
        self.find_or_start(index, labels, start).split_at_mut(events)
    }

    /// The totals of a subject that has one row.
    pub fn only_row(&mut self, index: &mut RowIndex, start: RowStart) -> &mut [Total] {
        let labels = index.0.first().map_or_else(Labels::default, |(labels, _)| labels.clone());
        self.find_or_start(Some(index), &labels, start)
    }

    fn find_or_start(
        &mut self,
        index: Option<&mut RowIndex>,
        labels: &Labels,
        start: RowStart,
    ) -> &mut [Total] {
        let index = index.unwrap_or(&mut self.own_rows);
        let position = index.position(labels).unwrap_or_else(|position| {
            let row = self.free_rows.pop().unwrap_or_else(|| {
                self.totals.extend(self.columns.iter().map(|_| Total::default()));
                self.row_starts.push(start);
                self.row_starts.len() - 1
            });
            self.row_starts[row] = start;
            // Most cgroups have one row, and there are thousands of them.
            index.0.reserve_exact(1);
            index.0.insert(position, (labels.clone(), row));
            position
        });
        let row = index.0[position].1;
        self.totals(row)
    }

    pub fn counted_from(&self, index: &RowIndex) -> Option<SystemTime> {
        index.rows().map(|row| self.row_starts[row].counted_from).min()
    }

    pub fn count_from_no_later_than(&mut self, index: &RowIndex, time: SystemTime) {
        for row in index.rows() {
            let counted_from = &mut self.row_starts[row].counted_from;
            *counted_from = time.min(*counted_from);
        }
    }

    /// Makes the series of a cgroup absent, or without one, the table's own.
    pub fn withhold(&mut self, cgroup: Option<&RowIndex>) {
        let width = self.columns.len();
        for row in cgroup.unwrap_or(&self.own_rows).rows() {
            self.totals[row * width..][..width].iter_mut().for_each(|total| total.add(0, false));
        }
    }

    /// By column: how far each of a cgroup's counters has risen since the last snapshot, and each
    /// gauge's level. Those that are absent are left out.
    pub fn unpublished(
        &self,
        cgroup: &RowIndex,
        has_gauges: bool,
    ) -> impl Iterator<Item = (usize, i128, Visibility)> {
        let rows = cgroup.rows().map(|row| &self.totals[row * self.columns.len()..][..self.in_use]);
        rows.flat_map(|totals| totals.iter().enumerate()).filter_map(move |(column, total)| {
            let is_stale = !has_gauges && self.columns[column].is_gauge();
            (total.visibility != Visibility::Absent && !is_stale)
                .then(|| (column, (total.sum - total.published).max(0), total.visibility))
        })
    }

    pub fn clear_gauges(&mut self, index: &RowIndex) {
        for row in index.rows() {
            let totals = self.totals[row * self.columns.len()..].iter_mut().zip(&self.columns);
            totals.filter(|(_, column)| column.is_gauge()).for_each(|(total, _)| total.set(None));
        }
    }

    /// Takes from a cgroup what no snapshot has shown. That goes to the remainder, unless another
    /// series has it too.
    pub fn unattribute(&mut self, cgroup: &RowIndex, is_in_other_series: bool) {
        let (width, remainder) = (self.columns.len(), self.own_rows.rows().next());
        for row in cgroup.rows() {
            for (index, _) in self.columns.iter().enumerate().filter(|(_, c)| !c.is_gauge()) {
                let total = &mut self.totals[row * width + index];
                let unpublished = total.sum - total.published;
                total.sum = total.published;
                if let Some(remainder) = remainder.filter(|_| !is_in_other_series) {
                    let total = &mut self.totals[remainder * width + index];
                    total.sum = total.sum.saturating_add(unpublished);
                }
            }
        }
    }

    /// For rows that lose their series while they are held at 0. Returns by column what snapshots have
    /// shown of them to other clients only. Should they come back, Prometheus gets them without that.
    pub fn take_unscraped(&mut self, index: &RowIndex) -> Vec<i128> {
        let (width, mut unscraped) = (self.columns.len(), vec![0; self.in_use]);
        for row in index.rows() {
            let shifts = self.shifts.entry(row).or_insert_with(|| vec![0; width]);
            let columns = unscraped.iter_mut().zip(shifts).zip(&self.totals[row * width..]);
            for ((sum, shift), total) in columns {
                *sum += total.published + std::mem::replace(shift, -total.published);
            }
        }
        unscraped
    }

    /// Only for Prometheus, since other clients have had these counts in their series.
    pub fn add_unscraped_to_remainder(&mut self, unscraped: &[i128]) {
        let Some(remainder) = self.own_rows.rows().next() else { return };
        let shifts = self.shifts.entry(remainder).or_insert_with(|| vec![0; self.columns.len()]);
        for ((shift, amount), column) in shifts.iter_mut().zip(unscraped).zip(&self.columns) {
            *shift += if column.is_gauge() { 0 } else { *amount };
        }
    }

    pub fn free_rows(&mut self, cgroup: RowIndex) {
        for row in cgroup.rows() {
            self.totals(row).fill(Total::default());
            self.shifts.remove(&row);
            self.free_rows.push(row);
        }
    }

    /// Each row gets `labels` before its own. An event without `has_counts` gets no series. `born`
    /// is that of the rows' subject, if it has one.
    pub fn publish(
        &mut self,
        index: &RowIndex,
        labels: &Labels,
        has_counts: &[bool],
        has_gauges: bool,
        born: Option<Instant>,
        into: &mut Rows,
    ) {
        let width = self.columns.len();
        for (own_labels, row) in &index.0 {
            let totals = self.totals[row * width..][..self.in_use].iter_mut();
            let values = totals.enumerate().map(|(column, total)| {
                let is_counted = has_counts.get(column).is_none_or(|&has_counts| has_counts);
                let is_stale = !has_gauges && self.columns[column].is_gauge();
                (is_counted && !is_stale).then(|| total.publish())?
            });
            let start = self.row_starts[*row];
            let start = RowStart { born: born.unwrap_or(start.born), ..start };
            if into.push([labels, own_labels], start, values)
                && let Some(shifts) = self.shifts.get(row)
            {
                into.shift_for_prometheus(shifts);
            }
        }
    }

    pub fn publish_own_rows(&mut self, has_counts: &[bool], into: &mut Rows) {
        let own_rows = std::mem::take(&mut self.own_rows);
        self.publish(&own_rows, &Labels::default(), has_counts, true, None, into);
        self.own_rows = own_rows;
    }

    pub fn finish_snapshot(&mut self) {
        self.snapshots += 1;
        self.columns[..self.in_use].iter_mut().for_each(|c| c.last_snapshot = self.snapshots);
    }
}
