//! Results on stdout.

use comfy_table::{ContentArrangement, Table, presets};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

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
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Escapes control characters, so that a user's text cannot send commands to the terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}
