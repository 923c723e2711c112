//! One scope's interval as columns of figures: its counts, their ratios and the coverage. Pure.

use crate::cli::numbers;
use crate::derive::ratios::RatioUnit;
use crate::derive::{Row, ScopeInterval};
use crate::model::Labels;

pub struct Sheet {
    pub scope: String,
    pub seconds: f64,
    pub columns: Vec<Column>,
    pub lines: Vec<Line>,
}

pub struct Column {
    pub name: String,
    pub kind: ColumnKind,
    pub content: Content,
    /// It splits a ratio before it.
    pub is_part: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnKind {
    Figure,
    /// A count of slots whose share has a column too.
    TopdownCount,
    TopdownShare,
}

pub enum Content {
    Count,
    Ratio { name: String, is_share: bool },
    Coverage,
}

pub struct Line {
    pub labels: Labels,
    /// One for each column. A share is a part of 1, and what was not counted is `None`.
    pub figures: Vec<Option<f64>>,
}

impl Column {
    /// People are shown a share as a percentage.
    pub fn shown(&self, figure: f64) -> f64 {
        let is_share =
            matches!(self.content, Content::Ratio { is_share: true, .. } | Content::Coverage);
        if is_share { 100.0 * figure } else { figure }
    }
}

impl Sheet {
    pub fn new(scope: &ScopeInterval) -> Sheet {
        let line = |row: &Row| {
            let counts = counted(scope).map(|index| row.rises[index]);
            let coverage = (!scope.groups.is_empty()).then(|| row.coverage());
            let figures = counts.chain(scope.ratio_values([row])).chain(coverage).collect();
            Line { labels: row.labels.clone(), figures }
        };
        let (columns, lines) = (columns(scope), scope.rows.iter().map(line).collect());
        Sheet { scope: scope.name.clone(), seconds: scope.seconds, columns, lines }
    }

    /// Of the column that the user means.
    pub fn position(&self, name: &str) -> Option<usize> {
        numbers::find_figure(name, self.columns.iter().map(|column| column.name.as_str()))
    }

    /// The highest first, and those without a figure last. Without the column `by`, the lines stay
    /// as they are, unless the `busiest_first` are wanted.
    pub fn sort(&mut self, by: Option<&str>, busiest_first: bool) {
        let preferred = ["task_clock_seconds", "cycles"].map(|name| self.position(name));
        let keys = match by.and_then(|name| self.position(name)) {
            Some(column) => vec![column],
            None if busiest_first => {
                preferred.into_iter().flatten().chain(0..self.columns.len()).collect()
            }
            None => return,
        };
        let key = |line: &Line| {
            keys.iter().find_map(|&column| line.figures[column]).unwrap_or(f64::NEG_INFINITY)
        };
        self.lines.sort_by(|a, b| key(b).total_cmp(&key(a)));
    }
}

/// The indexes of the events that have a column.
fn counted(scope: &ScopeInterval) -> impl Iterator<Item = usize> {
    (0..scope.events.len()).filter(|&index| scope.events[index].has_counts())
}

fn columns(scope: &ScopeInterval) -> Vec<Column> {
    let of_events = counted(scope).map(|index| {
        // An uneven share may have no value, and then the count is all that there is.
        let mut shares = scope.ratios.iter().filter(|r| r.ratio.is_topdown && !r.is_uneven);
        let has_share = shares.any(|share| share.events[0] == index);
        Column {
            name: scope.events[index].name.clone(),
            kind: if has_share { ColumnKind::TopdownCount } else { ColumnKind::Figure },
            content: Content::Count,
            is_part: false,
        }
    });
    let ratios = || scope.ratios.iter().map(|bound| &bound.ratio);
    let of_ratios = ratios().map(|ratio| Column {
        name: ratio.column(),
        kind: if ratio.is_topdown { ColumnKind::TopdownShare } else { ColumnKind::Figure },
        content: Content::Ratio {
            name: ratio.name.clone(),
            is_share: ratio.unit == RatioUnit::Share,
        },
        is_part: ratios().any(|whole| ratio.part_of.as_ref() == Some(&whole.name)),
    });
    let coverage = (!scope.groups.is_empty()).then(|| Column {
        name: "coverage_%".into(),
        kind: ColumnKind::Figure,
        content: Content::Coverage,
        is_part: false,
    });
    of_events.chain(of_ratios).chain(coverage).collect()
}
