//! The page of one workload: its verdict, its time, who is in front of it, its past and its figures.

use super::bars::{self, figure_text};
use super::board::{Board, COLUMNS_WITH_PAST, WAIT, Workload};
use super::{cause, time};
use crate::cli::output::{printable, shortened};
use crate::model::CompactSort;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

const WAIT_RATE: &str = "run_queue_wait_seconds";
const OWN_WAITS: [(&str, &str); 2] = [
    ("run_queue_wait_self_seconds", "its own tasks"),
    ("run_queue_wait_throttled_seconds", "its CPU limit"),
];
const MOST_IN_FRONT: usize = 5;
/// Of the wait.
const LEAST_LISTED: f64 = 0.01;

pub fn lines(board: &Board, path: &str, width: usize) -> Vec<Line<'static>> {
    let Some(workload) = board.workloads.iter().find(|workload| workload.path == path) else {
        return vec![
            shortened(path, width).bold().into(),
            "It has ended, or is no longer counted.".into(),
        ];
    };
    let mut lines = vec![Line::from(shortened(&workload.name, width).bold())];
    lines.extend(
        (!path.is_empty() && printable(path) != workload.name)
            .then(|| shortened(path, width).into()),
    );
    lines.extend(workload.allowance.as_ref().map(|words| format!("CPU {words}").into()));
    if let [Some(answer)] = &board.answers(&[workload])[..] {
        lines.extend([Line::default()].into_iter().chain(cause::lines(
            &answer.summary,
            &answer.lines(),
            width,
        )));
    }
    let mut section = |heading: &'static str, content: Vec<Line<'static>>| {
        if !content.is_empty() {
            lines.extend([Line::default(), heading.bold().into()].into_iter().chain(content));
        }
    };
    section("Where its time goes", time::split(&workload.account, width));
    section("Who is in front", in_front(board, workload, width));
    section("The recent past", past(board, workload, width));
    let topdown = || vec![bars::topdown(board, workload, width.min(100)), bars::topdown_legend()];
    section("Top-down", bars::has_topdown(board).then(topdown).unwrap_or_default());
    section("All figures", figures(board, workload, width));
    lines
}

fn past(board: &Board, workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let columns = board.columns.iter().take(COLUMNS_WITH_PAST);
    let heading_width = columns.clone().map(|column| column.heading.width()).max().unwrap_or(0);
    let room = width.saturating_sub(heading_width + 21);
    let line = |(index, column): (usize, &super::board::Column)| {
        let recent = workload.past.iter().skip(workload.past.len().saturating_sub(room));
        let figures = Vec::from_iter(recent.map(|figures| figures[index]));
        let highest = figures.iter().flatten().copied().reduce(f32::max);
        let [now, most] = [workload.figures[index], highest.map(f64::from)].map(figure_text);
        Line::from(vec![
            Span::from(format!("{:heading_width$} {now:>6}  max {most:>6} ", column.heading)),
            crate::cli::numbers::sparkline(&figures, highest.unwrap_or(0.0)).cyan(),
        ])
    };
    columns.enumerate().map(line).collect()
}

fn in_front(board: &Board, workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let wait = board.figure(workload, WAIT_RATE).filter(|_| board.position(WAIT).is_some());
    let wait = match wait {
        None => {
            return vec!["Its wait is not counted. That takes `set: time` and BPF.".into()];
        }
        Some(0.0) => return vec!["It did not wait for a CPU.".into()],
        Some(wait) => wait,
    };
    let others =
        workload.behind.iter().map(|(name, seconds)| (name.as_str(), seconds / board.seconds));
    let own =
        OWN_WAITS.iter().filter_map(|&(event, name)| Some((name, board.figure(workload, event)?)));
    let mut parts =
        Vec::from_iter(others.chain(own).map(|(name, rate)| (name, (rate / wait).min(1.0))));
    parts.order_by(|a, b| b.1.total_cmp(&a.1));
    parts.truncate(MOST_IN_FRONT);
    parts.push((
        "others, or an idle CPU that had to wake up",
        1.0 - parts.iter().map(|part| part.1).sum::<f64>(),
    ));
    let line = |(name, share): (&str, f64)| {
        let (percent, name) = (100.0 * share, shortened(name, width.saturating_sub(29)));
        Line::from(vec![
            format!("{percent:3.0}% of its wait ").into(),
            bars::bar(share, 10).red(),
            format!(" {name}").into(),
        ])
    };
    let longest =
        workload.longest_wait.iter().map(|t| format!("Its longest wait took {t}.").into());
    parts.into_iter().filter(|part| part.1 >= LEAST_LISTED).map(line).chain(longest).collect()
}

fn figures(board: &Board, workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let coverage = workload.coverage.map(|share| ("coverage_%", Some(100.0 * share)));
    let named = board.columns.iter().zip(&workload.figures).filter(|(of, _)| !of.is_time_part());
    let named = named.map(|(column, figure)| (column.heading.as_str(), *figure));
    let texts = Vec::from_iter(
        named.chain(coverage).map(|(name, figure)| format!("{:>6} {name}", figure_text(figure))),
    );
    let widest = texts.iter().map(|text| text.width()).max().unwrap_or(0).min(39) + 1;
    let height = texts.len().div_ceil((width / widest).max(1));
    let line = |row: usize| {
        let cells = texts.iter().skip(row).step_by(height);
        Line::from(
            cells
                .map(|text| format!("{:widest$}", shortened(text, widest - 1)))
                .collect::<String>(),
        )
    };
    (0..height).map(line).collect()
}
