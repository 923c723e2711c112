//! The table of each workload's time, whose parts stay in one row. Pure.

use super::lines::Sheet;
use crate::cli::output::{cut, shortened};
use crate::derive::{TimePart, short_labels};
use crate::model::Labels;
use unicode_width::UnicodeWidthStr;

const FIGURE_WIDTH: usize = 4;
const LEAST_NAME_WIDTH: usize = 10;

pub fn table(sheet: &Sheet, width: usize) -> Option<Vec<String>> {
    let name = |labels: &Labels| short_labels(labels).pop().unwrap_or_default().1;
    let names = Vec::from_iter(sheet.accounts.iter().map(|(labels, _)| name(labels)));
    let longest = names.iter().map(|name| name.width()).max()?;
    let titles = Vec::from_iter(TimePart::all().iter().map(|part| part.title.to_lowercase()));
    // The last word of a title has a line of its own.
    let headings = Vec::from_iter(titles.iter().map(|t| t.rsplit_once(' ').unwrap_or(("", t))));
    let widths =
        Vec::from_iter(headings.iter().map(|(a, b)| a.len().max(b.len()).max(FIGURE_WIDTH)));
    let room = |gap: usize| width.saturating_sub(widths.iter().map(|width| gap + width).sum());
    let gap = if room(2) >= longest { 2 } else { 1 };
    let name_width = longest.max("cgroup".len()).min(room(gap).max(LEAST_NAME_WIDTH));
    let row = |name: &str, cells: &mut dyn Iterator<Item = String>| {
        let name = shortened(name, name_width);
        let mut row = format!("{name}{}", " ".repeat(name_width.saturating_sub(name.width())));
        row.extend(cells.zip(&widths).map(|(cell, width)| format!("{:gap$}{cell:width$}", "")));
        cut(row.trim_end(), width)
    };
    let mut rows = vec![
        cut("Time, where 100 is all of one thread's; - is not counted", width),
        row("", &mut headings.iter().map(|words| words.0.to_owned())),
        row("cgroup", &mut headings.iter().map(|words| words.1.to_owned())),
    ];
    for (name, (_, account)) in names.iter().zip(&sheet.accounts) {
        rows.push(row(name, &mut account.parts().map(|(_, rate)| percent(rate))));
    }
    Some(rows)
}

/// In [`FIGURE_WIDTH`] columns.
fn percent(rate: Option<f64>) -> String {
    let Some(percent) = rate.map(|rate| 100.0 * rate) else { return "-".to_owned() };
    match percent {
        0.0 => "0".to_owned(),
        ..0.005 => "<.01".to_owned(),
        ..0.995 => format!("{percent:.2}"),
        ..99.95 => format!("{percent:.1}"),
        ..9999.5 => format!("{percent:.0}"),
        _ => format!("{:.0}k", percent / 1e3),
    }
}
