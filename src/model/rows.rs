//! A scope's series. They lie in a few flat lists, since a scrape passes over thousands of rows once
//! for each event, and scattered memory would cost it more than the encoding does.

use super::Coverage;
use std::ops::Range;
use std::time::SystemTime;

#[derive(Debug, Default)]
pub struct Rows {
    /// Every label's value.
    text: String,
    labels: Vec<(&'static str, Range<usize>)>,
    /// Each row's part of `labels`, and its start.
    rows: Vec<(Range<usize>, SystemTime)>,
    counts: Vec<Option<u64>>,
    coverage: Vec<Option<Coverage>>,
}

/// The series that share one set of labels. What was not counted is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    text: &'a str,
    labels: &'a [(&'static str, Range<usize>)],
    /// When its totals were 0.
    pub since: Option<&'a SystemTime>,
    /// In the order of [`super::ScopeReport::events`].
    pub counts: &'a [Option<u64>],
    pub coverage: &'a [Option<Coverage>],
}

/// The length of each list, so that the next reading need not grow them step by step.
#[derive(Clone, Copy, Default)]
pub struct RowsSize([usize; 5]);

impl Rows {
    pub fn sized_like(RowsSize([text, labels, rows, counts, coverage]): RowsSize) -> Rows {
        Rows {
            text: String::with_capacity(text),
            labels: Vec::with_capacity(labels),
            rows: Vec::with_capacity(rows),
            counts: Vec::with_capacity(counts),
            coverage: Vec::with_capacity(coverage),
        }
    }

    pub fn size(&self) -> RowsSize {
        RowsSize([
            self.text.len(),
            self.labels.len(),
            self.rows.len(),
            self.counts.len(),
            self.coverage.len(),
        ])
    }

    /// Every row has as many counts, and as many coverages, as the first.
    pub fn push<'a>(
        &mut self,
        labels: impl Iterator<Item = &'a (&'static str, String)>,
        since: SystemTime,
        counts: impl Iterator<Item = Option<u64>>,
        coverage: impl Iterator<Item = Option<Coverage>>,
    ) {
        let first = self.labels.len();
        for (name, value) in labels {
            self.labels.push((name, self.text.len()..self.text.len() + value.len()));
            self.text += value;
        }
        self.rows.push((first..self.labels.len(), since));
        self.counts.extend(counts);
        self.coverage.extend(coverage);
    }

    fn width<T>(&self, all: &[T]) -> usize {
        all.len().checked_div(self.rows.len()).unwrap_or(1)
    }

    /// Takes an event's series away.
    pub fn hide(&mut self, event: usize) {
        let events = self.width(&self.counts);
        self.counts.iter_mut().skip(event).step_by(events).for_each(|count| *count = None);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        let (events, groups) = (self.width(&self.counts), self.width(&self.coverage));
        self.rows.iter().enumerate().map(move |(index, (labels, since))| Row {
            since: Some(since),
            text: &self.text,
            labels: &self.labels[labels.clone()],
            counts: &self.counts[index * events..][..events],
            coverage: &self.coverage[index * groups..][..groups],
        })
    }
}

impl<'a> Row<'a> {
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
