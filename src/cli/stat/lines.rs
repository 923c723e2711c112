//! One scope's interval as columns of figures: its counts, their ratios, the coverage and the time. Pure.

use crate::cli::numbers;
use crate::derive::ratios::RatioUnit;
use crate::derive::{Account, Row, ScopeInterval, TimePart};
use crate::model::{CompactSort, Labels};
use std::collections::HashMap;

pub struct Sheet {
    pub scope: String,
    pub seconds: f64,
    pub columns: Vec<Column>,
    pub lines: Vec<Line>,
    /// For the table of the time, which only a terminal has.
    pub accounts: Vec<(Labels, Account)>,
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
    /// A terminal has the table of the time in its place.
    Detail,
}

pub enum Content {
    Count,
    Ratio {
        name: String,
        is_share: bool,
    },
    Coverage,
    TimePart(&'static TimePart),
    /// The number of waits for a CPU that took longer than so many seconds.
    WaitsOver(f64),
}

pub struct Line {
    pub labels: Labels,
    /// One for each column. A share is a part of 1, and what was not counted is `None`.
    pub figures: Vec<Option<f64>>,
}

impl Column {
    /// People are shown a share as a percentage.
    pub fn shown(&self, figure: f64) -> f64 {
        let is_share = matches!(
            self.content,
            Content::Ratio { is_share: true, .. } | Content::Coverage | Content::TimePart(_)
        );
        if is_share { 100.0 * figure } else { figure }
    }
}

impl Sheet {
    pub fn new(scope: &ScopeInterval) -> Sheet {
        let (time_parts, bounds) = (scope.time_parts(), scope.wait_bounds());
        let line = |row: &Row| {
            let counts = counted(scope).map(|index| row.rises[index]);
            let coverage = (!scope.groups.is_empty()).then(|| row.coverage());
            let account = scope.account(row);
            let time = time_parts.iter().map(|part| account.get(part.name));
            let waits = bounds.iter().map(|&bound| scope.waits_over(row, bound));
            let figures = counts.chain(scope.ratio_values([row])).chain(coverage);
            let figures = figures.chain(time).chain(waits).collect();
            Line { labels: row.labels.clone(), figures }
        };
        let (columns, lines) = (columns(scope), scope.rows.iter().map(line).collect());
        Sheet {
            scope: scope.name.clone(),
            seconds: scope.seconds,
            columns,
            lines,
            accounts: vec![],
        }
    }

    /// One for each workload, whatever its CPUs: in the order of the lines if these are `is_sorted`
    /// as the user wants, and else those with most time first, which one that hangs is among.
    pub fn add_accounts(&mut self, mut scope: ScopeInterval, is_sorted: bool, most: usize) {
        // The waits for a CPU alone keep their own columns, and the table would repeat those.
        if !scope.has_blocked_time() {
            return;
        }
        scope.sum_cpus();
        let of_row = |row: &Row| (row.labels.clone(), scope.account(row));
        let mut accounts = Vec::from_iter(scope.rows.iter().map(of_row));
        if is_sorted {
            let paths = self.lines.iter().map(|line| line.labels.get("cgroup")).enumerate();
            let ranks = HashMap::<_, _>::from_iter(paths.rev().map(|(rank, path)| (path, rank)));
            accounts.order_by_key(|(labels, _)| ranks.get(&labels.get("cgroup")).copied());
        } else {
            let sum = |account: &Account| account.sum().unwrap_or(-1.0);
            accounts.order_by(|a, b| sum(&b.1).total_cmp(&sum(&a.1)));
        }
        accounts.truncate(most);
        self.accounts = accounts;
    }

    /// Under `per_cpu` a cgroup's settings have a line of their own, which a table may leave empty.
    pub fn lines_in_tables(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| {
            let figures = self.columns.iter().zip(&line.figures);
            let mut known = figures.filter(|(_, figure)| figure.is_some()).peekable();
            known.peek().is_none() || known.any(|(column, _)| column.kind != ColumnKind::Detail)
        })
    }

    /// Of the column that the user means.
    pub fn position(&self, name: &str) -> Option<usize> {
        numbers::find_figure(name, self.columns.iter().map(|column| column.name.as_str()))
    }

    /// The highest first, and those without a figure last. Without the column `by`, the lines stay
    /// as they are, unless the `busiest_first` are wanted. The key is no longer a detail.
    pub fn sort(&mut self, by: Option<&str>, busiest_first: bool) {
        let preferred = ["task_clock_seconds", "cycles"].map(|name| self.position(name));
        let keys = match by.and_then(|name| self.position(name)) {
            Some(column) => {
                let Column { kind, content, .. } = &mut self.columns[column];
                if *kind == ColumnKind::Detail && !matches!(content, Content::TimePart(_)) {
                    *kind = ColumnKind::Figure;
                }
                vec![column]
            }
            None if busiest_first => {
                preferred.into_iter().flatten().chain(0..self.columns.len()).collect()
            }
            None => return,
        };
        // Figures of different columns cannot be compared, as a weight with a CPU's time.
        let key = |line: &Line| {
            let mut figures = keys.iter().map(|&column| line.figures[column]).enumerate();
            figures.find_map(|(rank, figure)| Some((rank, figure?))).unwrap_or((usize::MAX, 0.0))
        };
        self.lines.order_by(|a, b| {
            let (a, b) = (key(a), key(b));
            a.0.cmp(&b.0).then(b.1.total_cmp(&a.1))
        });
    }
}

/// The indexes of the events that have a column.
fn counted(scope: &ScopeInterval) -> impl Iterator<Item = usize> {
    (0..scope.events.len()).filter(|&index| scope.events[index].has_counts())
}

fn columns(scope: &ScopeInterval) -> Vec<Column> {
    let kind = |is_detail| if is_detail { ColumnKind::Detail } else { ColumnKind::Figure };
    let is_crowded = scope.has_blocked_time();
    let of_events = counted(scope).map(|index| {
        // An uneven share may have no value, and then the count is all that there is.
        let mut shares = scope.ratios.iter().filter(|r| r.ratio.is_topdown && !r.is_uneven);
        let has_share = shares.any(|share| share.events[0] == index);
        let event = &scope.events[index];
        let is_detail = scope.is_in_account(index)
            || is_crowded && (event.is_histogram() || scope.is_allowance(index));
        Column {
            name: event.name.clone() + if event.is_histogram() { "_sum" } else { "" },
            kind: if has_share { ColumnKind::TopdownCount } else { kind(is_detail) },
            content: Content::Count,
            is_part: false,
        }
    });
    let ratios = || scope.ratios.iter().map(|bound| &bound.ratio);
    let of_ratios = ratios().map(|ratio| Column {
        name: ratio.column(),
        kind: match ratio.is_topdown {
            true => ColumnKind::TopdownShare,
            false => kind(is_crowded && ratio.part_of.as_deref() == Some("wait")),
        },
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
    let of_time = scope.time_parts().into_iter().map(|part| Column {
        name: part.column(),
        kind: ColumnKind::Detail,
        content: Content::TimePart(part),
        is_part: false,
    });
    let of_waits = scope.wait_bounds().into_iter().map(|bound| Column {
        name: bound.column(),
        kind: kind(is_crowded && !bound.is_of_stalls()),
        content: Content::WaitsOver(bound.seconds),
        is_part: false,
    });
    of_events.chain(of_ratios).chain(coverage).chain(of_time).chain(of_waits).collect()
}
