//! Figures as bars of text. Each part has a shade of its own, so that no meaning is in colour alone.

use super::board::{Board, Workload};
use crate::cli::numbers;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};

/// The columns of top-down's level 1, with what the legend calls them.
const TOPDOWN: [(&str, &str, &str, Color); 4] = [
    ("retiring_%", "retiring", "█", Color::Green),
    ("bad_speculation_%", "bad speculation", "▓", Color::Magenta),
    ("frontend_bound_%", "front end", "▒", Color::Blue),
    ("backend_bound_%", "back end", "░", Color::Yellow),
];

pub fn figure_text(figure: Option<f64>) -> String {
    figure.map_or("-".to_owned(), numbers::short)
}

pub fn percent_text(percent: Option<f64>) -> String {
    percent.map_or("-".to_owned(), |percent| match percent {
        0.0 => "0".to_owned(),
        ..0.05 => "<0.1".to_owned(),
        ..1000.0 => format!("{percent:.1}"),
        _ => format!("{percent:.0}"),
    })
}

/// It always has `width` columns. `share` is a part of 1.
pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * 8.0 * width as f64).round() as usize;
    let end = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:width$}", "█".repeat(eighths / 8) + end)
}

pub fn has_topdown(board: &Board) -> bool {
    TOPDOWN.iter().all(|(column, ..)| board.position(column).is_some())
}

/// What is left blank is the slots that the core's other thread took.
pub fn topdown(board: &Board, workload: &Workload, width: usize) -> Line<'static> {
    let (mut sum, mut drawn) = (0.0, 0);
    let part = |&(column, _, shade, colour): &(&str, &str, &str, Color)| {
        sum += board.figure(workload, column)?.max(0.0) / 100.0;
        let end = ((sum * width as f64).round() as usize).min(width);
        Some(shade.repeat(end - std::mem::replace(&mut drawn, end)).fg(colour))
    };
    TOPDOWN.iter().map(part).collect::<Option<Vec<_>>>().map_or("-".into(), Line::from)
}

pub fn topdown_legend() -> Line<'static> {
    let entry = |(_, name, shade, colour): (_, &str, &'static str, Color)| {
        [shade.fg(colour), Span::from(format!(" {name}  "))]
    };
    TOPDOWN.into_iter().flat_map(entry).collect()
}
