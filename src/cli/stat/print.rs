//! A sheet for programs, with a line for each row. `time` is in seconds since the start.

use super::lines::{Content, Line, Sheet};
use crate::cli::numbers;
use crate::cli::output::printable;
use crate::derive::short_labels;
use serde_json::{Value, json};
use std::io::{self, Write};

pub fn pairs(out: &mut dyn Write, sheet: &Sheet, time: f64) -> io::Result<()> {
    for Line { labels, figures } in &sheet.lines {
        let mode = labels.get("mode").map(|mode| ("mode".to_owned(), mode.to_owned()));
        let labels = short_labels(labels).into_iter().chain(mode);
        let labels = labels.map(|(name, value)| format!(" {name}={value:?}"));
        let figures = sheet.columns.iter().zip(figures).filter_map(|(column, value)| {
            Some(format!(" {}={}", column.name, numbers::long(column.shown((*value)?))))
        });
        let pairs: String = labels.chain(figures).collect();
        writeln!(out, "{}", printable(&format!("time={time:.3} scope={}{pairs}", sheet.scope)))?;
    }
    Ok(())
}

pub fn json(out: &mut dyn Write, sheet: &Sheet, time: f64) -> io::Result<()> {
    sheet.lines.iter().try_for_each(|line| write_object(out, &object(sheet, line, time)))
}

pub fn object(sheet: &Sheet, line: &Line, time: f64) -> Value {
    let mut object = json!({
        "time": time,
        "scope": sheet.scope,
        "labels": line.labels,
        "seconds": sheet.seconds,
        "counts": {},
        "ratios": {},
        "coverage": null,
    });
    for (column, figure) in sheet.columns.iter().zip(&line.figures) {
        let Some(figure) = *figure else { continue };
        match &column.content {
            Content::Count if figure == figure as u64 as f64 => {
                object["counts"][&column.name] = json!(figure as u64);
            }
            Content::Count => object["counts"][&column.name] = json!(figure),
            Content::Ratio { name, .. } => object["ratios"][name] = json!(figure),
            Content::TimePart(part) => object["time_parts"][part.name] = json!(figure),
            Content::WaitsOver(bound) => {
                object["waits_over"][bound.to_string()] = json!(figure as u64)
            }
            Content::Coverage => object["coverage"] = json!(figure),
        }
    }
    object
}

pub fn write_object(out: &mut dyn Write, object: &Value) -> io::Result<()> {
    writeln!(out, "{}", crate::export::logging::escape_controls(&object.to_string()))
}
