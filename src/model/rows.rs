//! A scope's series. Each slow client keeps a snapshot alive, so they are small: the labels are shared
//! with the store, and the values lie in one flat list.

use super::{Coverage, Labels, MetricKind};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

/// Stands for a value that was not counted, or that is in [`Rows::large`].
const ELSEWHERE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowStart {
    /// When the row was made. No reading before that has its counts.
    pub time: SystemTime,
    /// None of the work in its totals was done before this.
    pub counted_from: SystemTime,
    /// Its hold at 0 runs from then.
    pub born: Instant,
}

/// A row has a value for each event, then each group's enabled and running time, and then the
/// buckets of the histograms.
#[derive(Clone, Debug, Default)]
pub struct RowShape {
    pub events: usize,
    pub groups: usize,
    /// For each event, the columns of its buckets.
    pub buckets: Vec<Range<usize>>,
    pub width: usize,
}

impl RowShape {
    pub fn new(kinds: impl ExactSizeIterator<Item = MetricKind>, groups: usize) -> RowShape {
        let (events, mut buckets) = (kinds.len(), Vec::new());
        let mut width = events + 2 * groups;
        for kind in kinds {
            buckets.push(width..width + kind.buckets());
            width += kind.buckets();
        }
        RowShape { events, groups, buckets, width }
    }

    /// The column of a group's enabled time. Its running time is the next.
    pub fn times(&self, group: usize) -> usize {
        self.events + 2 * group
    }
}

/// For each row: the labels of its cgroup, its own, and its start. Snapshots that follow each
/// other mostly have the same rows, and then share this list.
#[derive(Clone, Debug, Default)]
pub struct RowHeads(Arc<Vec<([Labels; 2], RowStart)>>);

#[derive(Debug, Default)]
pub struct Rows {
    /// The first `len` are in use.
    pub heads: RowHeads,
    len: usize,
    pub shape: RowShape,
    /// Row by row.
    values: Vec<u64>,
    /// By their index in `values`.
    large: BTreeMap<usize, u128>,
    /// By their index in `values`: how much more Prometheus gets than other clients.
    shifts: BTreeMap<usize, i128>,
    /// The rows of cgroups that have been removed, in rising order.
    ended: Vec<usize>,
}

/// The series that share one set of labels.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    rows: &'a Rows,
    index: usize,
}

impl Rows {
    pub fn new(shape: RowShape, earlier: RowHeads) -> Rows {
        let values = Vec::with_capacity(earlier.0.len() * shape.width);
        Rows { values, shape, heads: earlier, ..Rows::default() }
    }

    /// A row with no value at all is left out, and then false is returned.
    pub fn push(
        &mut self,
        labels: [&Labels; 2],
        start: RowStart,
        values: impl Iterator<Item = Option<u128>>,
    ) -> bool {
        let (first, mut has_value) = (self.values.len(), false);
        for value in values {
            let small = value.and_then(|value| value.try_into().ok()).unwrap_or(ELSEWHERE);
            if let Some(large) = value.filter(|_| small == ELSEWHERE) {
                self.large.insert(self.values.len(), large);
            }
            self.values.push(small);
            has_value |= value.is_some();
        }
        if !has_value {
            self.values.truncate(first);
            return false;
        }
        let is_same = |(own, own_start): &([Labels; 2], _)| {
            own[0].is_shared_with(labels[0])
                && own[1].is_shared_with(labels[1])
                && *own_start == start
        };
        if !self.heads.0.get(self.len).is_some_and(is_same) {
            let heads = Arc::make_mut(&mut self.heads.0);
            heads.truncate(self.len);
            heads.push((labels.map(Labels::clone), start));
        }
        self.len += 1;
        true
    }

    /// For each value of the last row that was pushed: how much more Prometheus gets.
    pub fn shift_for_prometheus(&mut self, shifts: &[i128]) {
        let of_last_row = self.values.len() - self.shape.width..self.values.len();
        self.shifts.extend(of_last_row.zip(shifts.iter().copied()).filter(|(_, by)| *by != 0));
    }

    /// Marks the rows from `first` up to the last that was pushed.
    pub fn mark_ended(&mut self, first: usize) {
        self.ended.extend(first..self.len);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len).map(|index| Row { rows: self, index })
    }
}

impl<'a> Row<'a> {
    /// `event` is an index into [`super::ScopeReport::events`], or a later column of [`RowShape`].
    /// `None` was not counted.
    pub fn count(self, event: usize) -> Option<u128> {
        let index = self.index * self.rows.shape.width + event;
        match self.rows.values[index] {
            ELSEWHERE => self.rows.large.get(&index).copied(),
            small => Some(small.into()),
        }
    }

    /// The same for a counter, as Prometheus gets it while those born after `released` are held at 0.
    pub fn count_for_prometheus(self, event: usize, released: Instant) -> Option<u128> {
        let count = self.count(event)?;
        let shift = self.rows.shifts.get(&(self.index * self.rows.shape.width + event));
        let is_held = self.start().born > released;
        Some(if is_held { 0 } else { count.saturating_add_signed(shift.copied().unwrap_or(0)) })
    }

    pub fn counts(self) -> impl Iterator<Item = Option<u128>> {
        (0..self.rows.shape.events).map(move |event| self.count(event))
    }

    /// In the order of [`super::ScopeReport::groups`].
    pub fn coverage(self) -> impl Iterator<Item = Option<Coverage>> {
        (0..self.rows.shape.groups).map(move |group| {
            let column = self.rows.shape.times(group);
            Some(Coverage { enabled: self.count(column)?, running: self.count(column + 1)? })
        })
    }

    /// For each event, the counts of its buckets.
    pub fn buckets(self) -> impl Iterator<Item = Option<Vec<u128>>> {
        let counts = move |columns: &Range<usize>| columns.clone().map(|n| self.count(n)).collect();
        self.rows.shape.buckets.iter().map(counts)
    }

    pub fn index(self) -> usize {
        self.index
    }

    pub fn start(self) -> RowStart {
        self.rows.heads.0[self.index].1
    }

    pub fn since(self) -> SystemTime {
        self.start().time
    }

    /// Whether its cgroup has been removed, so that its totals are final.
    pub fn has_ended(self) -> bool {
        self.rows.ended.binary_search(&self.index).is_ok()
    }

    #[cfg(test)]
    pub fn label(self, name: &str) -> Option<&'a str> {
        self.labels().find(|label| label.0 == name).map(|label| label.1)
    }

    /// Its cgroup's, and then its own. Either may be empty.
    pub fn label_sets(self) -> &'a [Labels; 2] {
        &self.rows.heads.0[self.index].0
    }

    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.label_sets().iter().flat_map(Labels::iter)
    }
}
