//! What `top` knows: each workload's figures of the last interval, and its recent past. Pure.

use crate::cli::output::printable;
use crate::cli::wanted::CgroupFilter;
use crate::derive::ratios::RatioUnit;
use crate::derive::{Account, Interval, Row, ScopeInterval, TimePart, WaitBound, display_name};
use crate::diagnose::{Answer, Diagnosis, Headline};
use crate::model::{CompactSort, Labels};
use std::collections::{HashMap, VecDeque};

pub const CPU: &str = "cpu_%";
pub const WAIT: &str = "wait_%";
const CPU_TIME: &str = "task_clock_seconds";
/// These columns come first, under shorter headings.
const HEADLINES: [(&str, &str); 5] = [
    (CPU, "CPU%"),
    ("ipc", "IPC"),
    ("llc_mpki", "LLC MPKI"),
    (WAIT, "WAIT%"),
    ("branch_mpki", "BR MPKI"),
];
/// So many of the first columns keep so many intervals.
pub const COLUMNS_WITH_PAST: usize = 4;
const PAST: usize = 120;

#[derive(PartialEq)]
pub struct Column {
    /// As in `stat`.
    pub name: String,
    pub heading: String,
    source: Source,
    /// The table has it only while it is the key, since a bar or another column says as much.
    pub is_detail: bool,
}

#[derive(PartialEq)]
enum Source {
    CpuTime(usize),
    Rate(usize),
    Ratio { index: usize, is_share: bool },
    TimePart(&'static str),
    WaitsOver(WaitBound),
}

impl Column {
    pub fn is_headline(&self) -> bool {
        HEADLINES.iter().any(|known| known.0 == self.name)
    }

    pub fn is_time_part(&self) -> bool {
        matches!(self.source, Source::TimePart(_))
    }
}

pub struct Workload {
    /// Its cgroup's path, and empty for the unattributed work.
    pub path: String,
    /// Safe to print.
    pub name: String,
    pub labels: Labels,
    /// One for each column, as it is shown. What was not counted is `None`.
    pub figures: Vec<Option<f64>>,
    pub coverage: Option<f64>,
    pub account: Account,
    /// The worst of those that hold it back.
    pub cause: Option<Headline>,
    /// Its CPU limit and weight, and its longest wait for a CPU, in words.
    pub allowance: Option<String>,
    pub longest_wait: Option<String>,
    /// Who was in front of it and for how many seconds, the longest first.
    pub behind: Vec<(String, f64)>,
    /// The figures of the first columns, the oldest first and those of now last.
    pub past: VecDeque<[Option<f32>; COLUMNS_WITH_PAST]>,
    pub has_ended: bool,
}

#[derive(Default)]
pub struct Board {
    pub origin: String,
    filter: CgroupFilter,
    rival: Option<String>,
    pub columns: Vec<Column>,
    /// Those that are counted.
    pub time_parts: Vec<&'static TimePart>,
    pub workloads: Vec<Workload>,
    /// Of the last interval; 0 until there is one.
    pub seconds: f64,
    /// The longer interval over which the causes are judged.
    pub watched: Option<Interval>,
    pub notes: Vec<String>,
    /// Only the help has these.
    pub side_notes: Vec<String>,
    /// Why the last reading failed.
    pub failure: Option<String>,
    /// The age of figures that should have been replaced by now.
    pub stale_seconds: Option<u64>,
    /// Its figures are a server's, of the window that `origin` names.
    pub is_stored: bool,
    /// While that server is being asked.
    pub progress: Option<String>,
    /// The summary of [`super::view::Page::Verdict`], and the lines below it.
    pub verdict: Option<(String, Vec<String>)>,
}

impl Board {
    pub fn new(origin: String, filter: CgroupFilter, rival: Option<String>) -> Board {
        Board { origin, filter, rival, ..Board::default() }
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| known.name == column)
    }

    pub fn figure(&self, workload: &Workload, column: &str) -> Option<f64> {
        workload.figures[self.position(column)?]
    }

    pub fn update(&mut self, mut interval: Interval, notes: Vec<String>) {
        self.notes = self.rival.iter().chain(&notes).map(|note| printable(note)).collect();
        self.seconds = interval.seconds;
        let earlier = std::mem::take(&mut self.workloads);
        let Some(mut scope) = interval.take_scope("cgroup") else { return };
        let columns = columns(&scope);
        let earlier = earlier.into_iter().filter(|_| columns == self.columns);
        let mut pasts = HashMap::<_, _>::from_iter(earlier.map(|w| (w.path, w.past)));
        (self.columns, self.time_parts) = (columns, scope.time_parts());
        if interval.seconds <= 0.0 {
            return;
        }
        scope.sum_cpus();
        let waits = interval.waits_by_cgroup();
        // An ended cgroup is shown once more, with its last work.
        let has_worked = |row: &Row| {
            (0..row.rises.len()).any(|n| row.rises[n] > Some(0.0) && !scope.is_allowance(n))
        };
        let rows = scope.rows.iter().filter(|row| !row.has_ended || has_worked(row));
        let rest = scope.unattributed.iter().filter(|_| self.filter.0.is_none());
        for row in rows.filter(|row| self.filter.passes(row)).chain(rest) {
            let path = row.path().to_owned();
            let account = scope.account(row);
            let figures = figures(&self.columns, &scope, row, &account);
            let mut past = pasts.remove(&path).unwrap_or_default();
            past.drain(..past.len().saturating_sub(PAST - 1));
            past.push_back(std::array::from_fn(|n| Some((*figures.get(n)?)? as f32)));
            let behind = waits.get(&*path).into_iter().flatten();
            let behind =
                Vec::from_iter(behind.map(|w| (printable(&display_name(&w.behind)), w.seconds)));
            let name = if path.is_empty() {
                "(all other tasks)".into()
            } else {
                display_name(&row.labels)
            };
            self.workloads.push(Workload {
                path,
                name: printable(&name),
                labels: row.labels.clone(),
                figures,
                coverage: row.coverage(),
                account,
                cause: None,
                allowance: scope.allowance(row),
                longest_wait: scope.longest_wait(row),
                behind,
                past,
                has_ended: row.has_ended,
            });
        }
    }

    /// Follows each update. `watched` is one of [`Interval::of_cgroups`].
    pub fn judge(&mut self, watched: Interval) {
        let diagnosis = Diagnosis::new(&watched, true);
        for workload in &mut self.workloads {
            let row = watched.cgroups().and_then(|scope| scope.row_at(&workload.path));
            workload.cause = row.and_then(|row| diagnosis.worst_cause(row));
        }
        self.watched = Some(watched);
    }

    /// One for each of these. They are too dear to make for all that are not on the screen.
    pub fn answers(&self, workloads: &[&Workload]) -> Vec<Option<Answer>> {
        let diagnosis =
            self.watched.as_ref().map(|watched| (watched, Diagnosis::new(watched, true)));
        let answer = |workload: &&Workload| {
            let (watched, diagnosis) = diagnosis.as_ref()?;
            diagnosis.of_row(watched.cgroups()?.row_at(&workload.path)?)
        };
        workloads.iter().map(answer).collect()
    }
}

fn columns(scope: &ScopeInterval) -> Vec<Column> {
    let of_ratios =
        scope.ratios.iter().map(|bound| &bound.ratio).enumerate().map(|(index, ratio)| Column {
            name: ratio.column(),
            heading: ratio.column(),
            source: Source::Ratio { index, is_share: ratio.unit == RatioUnit::Share },
            is_detail: ratio.is_topdown || ratio.part_of.is_some(),
        });
    // A histogram has the counts of its buckets, since its sum is the wait once more.
    let counted = scope.events.iter().enumerate();
    let counted = counted.filter(|(_, event)| event.has_counts() && !event.is_histogram());
    let of_events = counted.map(|(index, event)| {
        let is_in_a_ratio =
            scope.ratios.iter().any(|r| r.ratio.meaning.is_some() && r.events.contains(&index));
        let is_elsewhere = is_in_a_ratio || scope.is_in_account(index) || scope.is_allowance(index);
        let (name, source, is_detail) = match &*event.name {
            CPU_TIME => (CPU, Source::CpuTime(index), false),
            name => (name, Source::Rate(index), is_elsewhere),
        };
        let heading = format!("{name}{}", if event.is_gauge() { "" } else { "/s" });
        Column { name: name.to_owned(), heading, source, is_detail }
    });
    let of_time = scope.time_parts().into_iter().map(|part| Column {
        name: part.column(),
        heading: format!("{}%", part.name.to_uppercase()),
        source: Source::TimePart(part.name),
        is_detail: true,
    });
    let of_waits = scope.wait_bounds().into_iter().map(|bound| Column {
        name: bound.column(),
        heading: bound.column() + "/s",
        source: Source::WaitsOver(bound),
        is_detail: !bound.is_of_stalls(),
    });
    let mut columns = Vec::from_iter(of_time.chain(of_ratios).chain(of_events).chain(of_waits));
    let headline = |column: &Column| HEADLINES.iter().position(|known| known.0 == column.name);
    for column in &mut columns {
        column.heading =
            headline(column).map_or(printable(&column.heading), |n| HEADLINES[n].1.into());
    }
    columns.order_by_key(|column| (headline(column).unwrap_or(usize::MAX), column.is_detail));
    columns
}

fn figures(
    columns: &[Column],
    scope: &ScopeInterval,
    row: &Row,
    account: &Account,
) -> Vec<Option<f64>> {
    let ratios = scope.ratio_values([row]);
    let figure = |column: &Column| match column.source {
        Source::CpuTime(index) => Some(100.0 * scope.rate(row, index)?),
        Source::Rate(index) => scope.rate(row, index),
        Source::TimePart(name) => Some(100.0 * account.get(name)?),
        Source::WaitsOver(bound) => Some(scope.waits_over(row, bound)? / scope.seconds),
        Source::Ratio { index, is_share } => {
            Some(ratios[index]? * if is_share { 100.0 } else { 1.0 })
        }
    };
    columns.iter().map(figure).collect()
}
