//! The log, on stderr.

mod queue;

pub use queue::{dropped_lines, flush, start_queue};

use clap::ValueEnum;
use std::io::{self, Write};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Logfmt,
    Json,
}

/// A subcommand that gives the events' statuses itself turns `logs_statuses` off.
pub fn start(level: LogLevel, format: LogFormat, logs_statuses: bool) {
    let level = match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    let writer = move || LineWriter(format);
    let layer = match format {
        LogFormat::Json => {
            let json = tracing_subscriber::fmt::layer().json().flatten_event(true);
            json.with_target(false).with_writer(writer).boxed()
        }
        LogFormat::Logfmt => {
            tracing_logfmt::builder().with_target(false).layer().with_writer(writer).boxed()
        }
    };
    // A library's log could show a header, or have a line for each connection.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let status_log = concat!(env!("CARGO_CRATE_NAME"), "::app::runtime::status_log");
    let own = own.with_target(status_log, if logs_statuses { level } else { Level::ERROR });
    tracing_subscriber::registry().with(layer).with(own).init();
}

/// Writes one line, which includes its newline. Until [`start_queue`] is called, this blocks for as
/// long as stderr does, which is what the user of a subcommand expects.
pub fn write_line(line: String) {
    match queue::is_started() {
        true => queue::push(line),
        false => drop(io::stderr().write_all(line.as_bytes())),
    }
}

/// `tracing` calls `write` once for each line.
struct LineWriter(LogFormat);

impl Write for LineWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes);
        write_line(match self.0 {
            LogFormat::Json => escape_controls(&line),
            LogFormat::Logfmt => line.into_owned(),
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// JSON leaves DEL and the C1 control characters as they are, and some terminals obey them.
pub fn escape_controls(json: &str) -> String {
    let escape = |c: char| match c.is_control() && c != '\n' {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    json.chars().map(escape).collect()
}
