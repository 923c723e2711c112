//! A workload's time as a bar. Each part has a letter, so that no meaning is in colour alone.

use super::bars;
use super::board::Board;
use crate::cli::output::wrap;
use crate::derive::{Account, RUNNING, TimePart};
use crate::model::CompactSort;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

/// Fills the rest of a bar that lacks a part, since that need not be sleep.
const UNKNOWN: &str = "·";
/// Of a workload's time. Less would be listed as 0%.
const LEAST_LISTED: f64 = 0.005;
const SPLIT_WIDTH: usize = 20;
const BLACK: Color = Color::Indexed(16);

/// As on the status page. They are of the fixed palette, so a letter is legible under any theme.
fn colour(part: &TimePart) -> Color {
    Color::Indexed(match part.name {
        RUNNING => 36,
        "others" => 209,
        "self" => 221,
        "throttled" => 175,
        "disk" => 117,
        "memory" => 141,
        "kernel" => 137,
        _ => 248,
    })
}

fn marks(part: &TimePart, count: usize) -> Span<'static> {
    match part.name {
        RUNNING => "█".repeat(count).fg(colour(part)),
        name => name[..1].repeat(count).fg(BLACK).bg(colour(part)),
    }
}

/// The cells that rounding leaves over go to the largest remainders, and so never to a mere trace.
fn cells(account: &Account, width: usize) -> Vec<usize> {
    let exact = account.parts().map(|(_, rate)| rate.unwrap_or(0.0) / account.scale());
    let exact = Vec::from_iter(exact.map(|share| share * width as f64));
    let mut cells = Vec::from_iter(exact.iter().map(|&exact| exact as usize));
    let left_over = (exact.iter().sum::<f64>().round() as usize).saturating_sub(cells.iter().sum());
    let mut order = Vec::from_iter(0..exact.len());
    order.order_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    order.iter().take(left_over).for_each(|&part| cells[part] += 1);
    cells
}

pub fn bar(account: &Account, width: usize) -> Line<'static> {
    if account.sum().is_none() {
        return "-".into();
    }
    let cells = cells(account, width);
    let rest = if account.is_complete() { 0 } else { width.saturating_sub(cells.iter().sum()) };
    let parts = TimePart::all().iter().zip(cells).map(|(part, count)| marks(part, count));
    parts.chain([UNKNOWN.repeat(rest).into()]).collect()
}

/// With the parts' titles if they fit, and else with their names.
pub fn legend(board: &Board, width: usize) -> Option<Line<'static>> {
    let is_unknown = |account: &Account| account.sum().is_some() && !account.is_complete();
    let has_unknown = board.workloads.iter().any(|workload| is_unknown(&workload.account));
    let line = |is_short: bool| {
        let entry = |part: &&TimePart| {
            let word = if is_short { part.name.to_owned() } else { part.title.to_lowercase() };
            [marks(part, 1), format!(" {word}  ").into()]
        };
        let unknown = if is_short { "unknown" } else { "asleep or not counted" };
        let unknown = has_unknown.then(|| format!("{UNKNOWN} {unknown}").into());
        Line::from_iter(board.time_parts.iter().flat_map(entry).chain(unknown))
    };
    (!board.time_parts.is_empty()).then(|| line(line(false).width() > width))
}

pub fn help(width: usize) -> impl Iterator<Item = Line<'static>> {
    let lines = move |part: &'static TimePart| {
        wrap(part.meaning, width.saturating_sub(10)).into_iter().enumerate().map(|(n, text)| {
            let mark = if n == 0 { marks(part, 1) } else { " ".into() };
            Line::from(vec!["  ".into(), mark, format!("       {text}").into()])
        })
    };
    let unknown = format!("  {UNKNOWN}       Asleep, or in a part that is not counted");
    TimePart::all().iter().flat_map(lines).chain(["  (blank) Asleep".into(), unknown.into()])
}

/// A line for each part. Its bar is a share of the parts' sum, so it is long for a light workload too.
pub fn split(account: &Account, width: usize) -> Vec<Line<'static>> {
    let Some(sum) = account.sum() else { return Vec::new() };
    let line = |((part, rate), share): ((&TimePart, Option<f64>), Option<f64>)| {
        let share = share.filter(|&share| share >= LEAST_LISTED)?;
        let of_thread = bars::percent_text(rate.map(|rate| 100.0 * rate));
        Some(Line::from(vec![
            format!("{:3.0}% {:13} ", 100.0 * share, part.title).into(),
            bars::bar(share, SPLIT_WIDTH.min(width / 4)).fg(colour(part)),
            format!(" {of_thread:>5}% of a thread").into(),
        ]))
    };
    let lacking = account.parts().filter(|(_, rate)| rate.is_none());
    let lacking = Vec::from_iter(lacking.map(|(part, _)| part.title.to_lowercase())).join(", ");
    let remark = match (account.is_complete(), sum > 0.0) {
        (true, true) => None,
        (true, false) => Some("It was asleep.".to_owned()),
        (false, _) => Some(format!("Not counted: {lacking}.")),
    };
    let remark = remark.iter().flat_map(|remark| wrap(remark, width)).map(Line::from);
    account.parts().zip(account.shares()).filter_map(line).chain(remark).collect()
}
