//! One interval in a terminal.

use super::lines::Sheet;
use super::{tables, time};
use crate::cli::numbers;
use crate::cli::output::{cut, printable, terminal_size, wrap};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub fn draw(sheets: &[Sheet], seconds: f64, notes: &[String]) -> String {
    let (width, height) = terminal_size();
    let (width, seconds) = (usize::from(width), numbers::short(seconds));
    let mut lines = vec![format!("Counts in the last {seconds} s; Ctrl-C ends")];
    for sheet in sheets {
        if sheet.lines.is_empty() {
            let scope = printable(&sheet.scope);
            lines.extend([String::new(), format!("No {scope} is selected and counted.")]);
        } else {
            for table in tables::split(sheet, width).into_iter().chain(time::table(sheet, width)) {
                lines.extend([String::new()].into_iter().chain(table));
            }
        }
    }
    if !notes.is_empty() {
        lines.push(String::new());
        // The cursor takes the last line.
        let room = usize::from(height).saturating_sub(lines.len() + 1);
        lines.extend(fit_notes(notes, width, room));
    }
    format!("{CLEAR_SCREEN}{}\n", lines.join("\n"))
}

/// Notes give way to the tables: first each is cut to a line, and then the last ones go.
fn fit_notes(notes: &[String], width: usize, room: usize) -> Vec<String> {
    let notes = Vec::from_iter(notes.iter().map(|note| printable(note)));
    let indented = |note: &String| {
        let lines = wrap(note, width.saturating_sub(2)).into_iter().enumerate();
        lines.map(|(number, line)| format!("{}{line}", if number == 0 { "" } else { "  " }))
    };
    let whole = Vec::from_iter(notes.iter().flat_map(indented));
    if whole.len() <= room {
        return whole;
    }
    let kept = notes.iter().take(room.saturating_sub(1)).map(|note| cut(note, width));
    kept.chain([cut("`pmu-exporter doctor` says in full what is not counted.", width)]).collect()
}

#[cfg(test)]
mod tests {
    use super::fit_notes;

    #[test]
    fn notes_take_no_more_lines_than_the_tables_leave() {
        let notes = vec!["cause ".repeat(20).trim_end().to_owned(); 3];
        let lengths = [9, 5, 2, 0].map(|room| fit_notes(&notes, 80, room).len());
        assert_eq!(lengths, [6, 4, 2, 1]);
    }
}
