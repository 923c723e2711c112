//! A scope's series. They lie in a few flat lists, since a scrape passes over thousands of rows once
//! for each event, and scattered memory would cost it more than the encoding does.

use super::Coverage;
use std::ops::Range;
use std::time::SystemTime;

/// Stands for a value that was not counted. An `Option` would double the size of each.
const ABSENT: u128 = u128::MAX;

#[derive(Debug, Default)]
pub struct Rows {
    /// Every label's value.
    text: String,
    labels: Vec<(&'static str, Range<usize>)>,
    /// Each row's part of `labels`, and its start time.
    rows: Vec<(Range<usize>, SystemTime)>,
    /// For each row: a value for each event, then each group's enabled and running time.
    values: Vec<u128>,
    events: usize,
}

/// The series that share one set of labels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    text: &'a str,
    labels: &'a [(&'static str, Range<usize>)],
    /// When its totals were 0.
    pub since: Option<&'a SystemTime>,
    counts: &'a [u128],
    times: &'a [u128],
}

/// The length of each list, so that the next reading need not grow them step by step.
#[derive(Clone, Copy, Default)]
pub struct RowsSize([usize; 4]);

impl Rows {
    pub fn new(events: usize, RowsSize([text, labels, rows, values]): RowsSize) -> Rows {
        Rows {
            text: String::with_capacity(text),
            labels: Vec::with_capacity(labels),
            rows: Vec::with_capacity(rows),
            values: Vec::with_capacity(values),
            events,
        }
    }

    pub fn size(&self) -> RowsSize {
        RowsSize([self.text.len(), self.labels.len(), self.rows.len(), self.values.len()])
    }

    /// Every row has as many values as the first. A row with no value at all is left out.
    pub fn push<'a>(
        &mut self,
        labels: impl Iterator<Item = &'a (&'static str, String)>,
        since: SystemTime,
        values: impl Iterator<Item = Option<u128>>,
    ) {
        let (first_label, first_value) = (self.labels.len(), self.values.len());
        self.values.extend(values.map(|value| value.unwrap_or(ABSENT)));
        if self.values[first_value..].iter().all(|&value| value == ABSENT) {
            return self.values.truncate(first_value);
        }
        for (name, value) in labels {
            self.labels.push((name, self.text.len()..self.text.len() + value.len()));
            self.text += value;
        }
        self.rows.push((first_label..self.labels.len(), since));
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        let width = self.values.len().checked_div(self.rows.len()).unwrap_or(0);
        self.rows.iter().enumerate().map(move |(index, (labels, since))| {
            let (counts, times) = self.values[index * width..][..width].split_at(self.events);
            let labels = &self.labels[labels.clone()];
            Row { since: Some(since), text: &self.text, labels, counts, times }
        })
    }
}

impl<'a> Row<'a> {
    /// `event` is an index into [`super::ScopeReport::events`]. `None` was not counted.
    pub fn count(self, event: usize) -> Option<u128> {
        Some(self.counts[event]).filter(|&count| count != ABSENT)
    }

    pub fn counts(self) -> impl Iterator<Item = Option<u128>> {
        (0..self.counts.len()).map(move |event| self.count(event))
    }

    /// In the order of [`super::ScopeReport::groups`].
    pub fn coverage(self) -> impl Iterator<Item = Option<Coverage>> {
        let pairs = self.times.as_chunks().0.iter();
        pairs
            .map(|&[enabled, running]| (enabled != ABSENT).then_some(Coverage { enabled, running }))
    }

    pub fn label(self, name: &str) -> Option<&'a str> {
        self.labels().find(|label| label.0 == name).map(|label| label.1)
    }

    /// `namespace/pod/container`, for people.
    pub fn container_name(self) -> Option<String> {
        Some([self.label("namespace")?, self.label("pod")?, self.label("container")?].join("/"))
    }

    pub fn labels(self) -> impl Iterator<Item = (&'static str, &'a str)> {
        self.labels.iter().map(move |(name, value)| (*name, &self.text[value.clone()]))
    }
}
