//! What `diagnose` says of a workload: a cell of the table, and the start of its page.

use crate::cli::output::{printable, shortened, wrap};
use crate::diagnose::{Answer, Headline, known_as};
use ratatui::style::Stylize;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

/// For `--sort`.
pub const NAME: &str = "cause";
/// That of `100% own-threads`.
pub const LEAST_WIDTH: usize = 16;
/// What it gains where there is room.
pub const CULPRIT_WIDTH: usize = 24;
/// Less of a name would not tell who it is.
pub const LEAST_CULPRIT_WIDTH: usize = 8;

pub fn cell(cause: &Headline, width: usize) -> Line<'static> {
    let what = format!("{:3.0}% {}", 100.0 * cause.share, cause.kind);
    let room = width.saturating_sub(what.width() + 1);
    let culprit = cause.culprit.as_ref().map(known_as);
    let culprit = culprit.filter(|name| room >= name.width().min(LEAST_CULPRIT_WIDTH));
    let culprit = culprit.map(|name| format!(" {}", shortened(&name, room)).into());
    [what.light_red()].into_iter().chain(culprit).collect()
}

/// For a workload without a cause. It is never blank, which would pass for an all-clear.
pub fn verdict_cell(answer: Option<&Answer>) -> Line<'static> {
    let verdict = answer.map_or("-".to_owned(), |answer| answer.verdict.to_string());
    format!("     {verdict}").dim().into()
}

/// As `why` has it.
pub fn lines(summary: &str, below: &[String], width: usize) -> Vec<Line<'static>> {
    let first = paragraph(summary, width).map(|line| line.bold().into());
    let below = below.iter().flat_map(|line| paragraph(line, width));
    first.chain(below.map(Line::from)).collect()
}

/// Its later lines are indented further than its first.
fn paragraph(text: &str, width: usize) -> impl Iterator<Item = String> + use<> {
    let (text, indent) = (text.trim_start(), text.len() - text.trim_start().len());
    let lines = wrap(&printable(text), width.saturating_sub(indent + 2)).into_iter().enumerate();
    lines.map(move |(n, line)| " ".repeat(indent + 2 * n.min(1)) + &line)
}
