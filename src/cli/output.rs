//! Results on stdout.

use comfy_table::{ContentArrangement, Table, presets};
use serde::{Serialize, Serializer};
use std::io::{self, Write};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Columns and lines. A serial console, or a container's terminal, may report 0 of each.
pub fn terminal_size() -> (u16, u16) {
    let size = ratatui::crossterm::terminal::window_size();
    let (columns, lines) = size.map_or((0, 0), |size| (size.columns, size.rows));
    (if columns == 0 { 80 } else { columns }, if lines == 0 { 24 } else { lines })
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Prints an array as its items come.
pub fn json_array(items: impl Iterator<Item: Serialize>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::Serializer::pretty(&mut out).collect_seq(items)?;
    writeln!(out)?;
    out.flush()
}

/// Wraps to the width of a terminal; in a pipe each row is one line.
pub fn table<const N: usize>(
    header: Option<[&str; N]>,
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let header = header.map(|header| header.map(str::to_owned));
    writeln!(io::stdout(), "{}", lay_out(header.into_iter().chain(rows).map(Vec::from)))
}

pub fn lay_out(rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    if table.is_tty() {
        table.set_width(terminal_size().0);
    }
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Escapes control characters, so that a user's text cannot send commands to the terminal.
pub fn printable(text: &str) -> String {
    let mut printed = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { printed.extend(c.escape_default()) } else { printed.push(c) }
    }
    printed
}

/// A user's name in at most `width` columns. Its middle goes, since names differ most at their ends.
pub fn shortened(name: &str, width: usize) -> String {
    let name = printable(name);
    if name.width() <= width {
        return name;
    }
    let (start, used) = name.unicode_truncate(width / 3);
    format!("{start}…{}", name.unicode_truncate_start(width.saturating_sub(used + 1)).0)
}

/// The start of `text`, in at most `width` columns.
pub fn cut(text: &str, width: usize) -> String {
    match text.width() <= width {
        true => text.to_owned(),
        false => format!("{}…", text.unicode_truncate(width.saturating_sub(1)).0),
    }
}

/// Breaks lines only between words.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends_and_stays_text() {
        assert_eq!(shortened("shop/web-7d9f8b6c54-x2k9q/proxy", 18), "shop/w…x2k9q/proxy");
        assert_eq!(shortened("数据库数据库数据库", 9), "数…数据库");
        assert_eq!(shortened("a\x1b[2J", 20), "a\\u{1b}[2J");
    }
}
