//! A scope's series. Each slow client keeps a snapshot alive, so they are small: the labels are shared
//! with the store, and the values lie in one flat list.

use super::{Coverage, Labels, MetricKind};
use std::collections::BTreeMap;
use std::ops::Range;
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

/// All of a row but its values.
#[derive(Debug)]
pub struct RowHead {
    /// Its cgroup's, and then its own. Either may be empty.
    pub labels: [Labels; 2],
    pub start: RowStart,
    /// Its cgroup has been removed, so its totals are final.
    pub has_ended: bool,
    /// By column: how much more Prometheus gets than other clients. Mostly empty.
    pub shifts: Box<[i128]>,
}

#[derive(Debug, Default)]
pub struct Rows {
    pub shape: RowShape,
    heads: Vec<RowHead>,
    /// Row by row.
    values: Vec<u64>,
    /// By their index in `values`.
    large: BTreeMap<usize, u128>,
}

/// The series that share one set of labels.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    rows: &'a Rows,
    index: usize,
}

impl Rows {
    pub fn new(shape: RowShape) -> Rows {
        Rows { shape, ..Rows::default() }
    }

    /// A row with no value at all is left out.
    pub fn push(&mut self, head: RowHead, values: impl Iterator<Item = Option<u128>>) {
        let (first, mut has_value) = (self.values.len(), false);
        for value in values {
            let small = value.and_then(|value| value.try_into().ok()).unwrap_or(ELSEWHERE);
            if let Some(large) = value.filter(|_| small == ELSEWHERE) {
                self.large.insert(self.values.len(), large);
            }
            self.values.push(small);
            has_value |= value.is_some();
        }
        match has_value {
            true => self.heads.push(head),
            false => self.values.truncate(first),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.heads.len()).map(|index| Row { rows: self, index })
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
        let shift = self.rows.heads[self.index].shifts.get(event);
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
        self.rows.heads[self.index].start
    }

    pub fn since(self) -> SystemTime {
        self.start().time
    }

    pub fn has_ended(self) -> bool {
        self.rows.heads[self.index].has_ended
    }

    #[cfg(test)]
    pub fn label(self, name: &str) -> Option<&'a str> {
        self.labels().find(|label| label.0 == name).map(|label| label.1)
    }

    pub fn label_sets(self) -> &'a [Labels; 2] {
        &self.rows.heads[self.index].labels
    }

    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.label_sets().iter().flat_map(Labels::iter)
    }
}
