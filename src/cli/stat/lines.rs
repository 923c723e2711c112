//! What each row of a scope counted between two snapshots, and the ratios of that. Pure.

use crate::model::{MetricKind, Row, Scope, ScopeReport, Snapshot};
use crate::ratios::{self, Ratio, RatioUnit, ScopeRatio};
use std::borrow::Cow;
use std::collections::HashMap;

/// One scope's interval.
#[derive(Default)]
pub struct Sheet {
    pub columns: Vec<Column>,
    pub lines: Vec<Line>,
}

pub struct Column {
    pub name: String,
    pub kind: ColumnKind,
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

pub struct Line {
    pub labels: Vec<(String, String)>,
    /// One for each column. What was not counted is `None`.
    pub figures: Vec<Option<f64>>,
}

impl Sheet {
    /// It has the `top` busiest of the cgroups.
    pub fn new(
        report: &ScopeReport,
        before: &Snapshot,
        seconds: f64,
        own_ratios: &[Ratio],
        top: usize,
    ) -> Sheet {
        let earlier = before.scopes.iter().find(|earlier| earlier.scope == report.scope);
        // A new plan may have other events and groups, and then there is nothing to subtract.
        let is_comparable =
            |e: &&ScopeReport| e.events.len() == report.events.len() && e.groups == report.groups;
        let Some(earlier) = earlier.filter(is_comparable) else { return Sheet::default() };
        let ratios = ratios::of_report(own_ratios, report);
        let rows: HashMap<_, _> = earlier.rows.iter().map(|row| (row.label_sets(), row)).collect();
        let line = |row: Row| {
            let earlier = rows.get(row.label_sets()).copied();
            // A row that was absent and is back, such as an offline CPU's, has nothing to subtract.
            (earlier.is_some() || row.since() > before.taken)
                .then(|| line(report, &ratios, row, earlier, seconds))
        };
        let lines = report.rows.iter().filter_map(line).collect();
        let mut sheet = Sheet { columns: columns(report, &ratios), lines };
        if report.scope == Scope::Cgroup {
            sheet.keep_busiest(top);
        }
        sheet
    }

    fn keep_busiest(&mut self, count: usize) {
        let position = |name| self.columns.iter().position(|column| column.name == name);
        let preferred = ["task_clock_seconds", "cycles"].map(position);
        let busy = |line: &Line| {
            let preferred = preferred.iter().flatten().map(|&index| &line.figures[index]);
            preferred.chain(&line.figures).find_map(|figure| *figure).unwrap_or(0.0)
        };
        self.lines.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
        self.lines.truncate(count);
    }
}

/// The indexes of the events that have a column.
fn counted(report: &ScopeReport) -> impl Iterator<Item = usize> {
    (0..report.events.len()).filter(|&index| report.events[index].state.status.has_counts())
}

fn columns(report: &ScopeReport, ratios: &[ScopeRatio]) -> Vec<Column> {
    let of_event = |index: usize| {
        // An uneven share may have no value, and then the count is all that there is.
        let is_share =
            |r: &ScopeRatio| r.ratio.is_topdown() && !r.is_uneven && r.events[0] == index;
        let has_share = ratios.iter().any(is_share);
        let kind = if has_share { ColumnKind::TopdownCount } else { ColumnKind::Figure };
        Column { name: report.events[index].event.metric.clone(), kind, is_part: false }
    };
    let of_ratio = |ScopeRatio { ratio, .. }: &ScopeRatio| Column {
        name: ratio.column(),
        kind: if ratio.is_topdown() { ColumnKind::TopdownShare } else { ColumnKind::Figure },
        is_part: ratios.iter().any(|whole| ratio.part_of.as_ref() == Some(&whole.ratio.name)),
    };
    let coverage = Column { name: "coverage_%".into(), kind: ColumnKind::Figure, is_part: false };
    let coverage = (!report.groups.is_empty()).then_some(coverage);
    counted(report).map(of_event).chain(ratios.iter().map(of_ratio)).chain(coverage).collect()
}

/// A row that is new has risen from zero.
fn line(
    report: &ScopeReport,
    ratios: &[ScopeRatio],
    row: Row,
    earlier: Option<Row>,
    seconds: f64,
) -> Line {
    let (mut rises, mut rates) = (Vec::new(), Vec::new());
    for (index, event) in report.events.iter().enumerate() {
        // A gauge is shown as it stands.
        let is_counter = event.kind == MetricKind::Counter;
        let before = earlier.filter(|_| is_counter).map_or(Some(0), |row| row.count(index));
        let rise = row.count(index).zip(before).map(|(now, before)| now.saturating_sub(before));
        let rise = rise.map(|rise| rise as f64 / event.event.unit.counts_per_unit);
        rises.push(rise);
        rates.push(rise.map(|rise| if is_counter { rise / seconds } else { rise }));
    }
    let labels = short_labels(row);
    let of_ratio = |ratio: &ScopeRatio| {
        let factor = if ratio.ratio.unit == RatioUnit::Share { 100.0 } else { 1.0 };
        Some(factor * ratio.value(&labels, &rates)?)
    };
    let counts = counted(report).map(|index| rises[index]);
    let coverage = (!report.groups.is_empty()).then(|| lowest_coverage(row, earlier));
    let figures = counts.chain(ratios.iter().map(of_ratio)).chain(coverage).collect();
    Line { labels, figures }
}

/// In percent.
fn lowest_coverage(row: Row, earlier: Option<Row>) -> Option<f64> {
    let shares = row.coverage().enumerate().filter_map(|(index, now)| {
        let (now, before) =
            (now?, earlier.map_or(Some(Default::default()), |e| e.coverage().nth(index)?)?);
        let enabled = now.enabled.checked_sub(before.enabled).filter(|&enabled| enabled > 0)?;
        Some(100.0 * now.running.saturating_sub(before.running) as f64 / enabled as f64)
    });
    shares.min_by(f64::total_cmp)
}

/// The same in every row of a scope. A container's names say more than its path.
fn short_labels(row: Row) -> Vec<(String, String)> {
    let [of_cgroup, own] = row.label_sets();
    let labels = of_cgroup.iter().filter(|(name, _)| *name == "cgroup").chain(own.iter());
    let short = |(name, value): (&str, Cow<str>)| {
        let container = row.container_name().filter(|_| name == "cgroup");
        (name.to_owned(), container.unwrap_or(value.into_owned()))
    };
    labels.map(short).collect()
}
