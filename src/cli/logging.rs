//! The log, on stderr.

use crate::flags::{LogFormat, LogLevel};
use std::io::{self, Write};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(level: LogLevel, format: LogFormat) {
    let level = match level {
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    };
    // Reporting a failed write would panic when stderr is the thing that has closed.
    let layer =
        tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(|| InertJson);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).with_target(false).boxed(),
        LogFormat::Logfmt => {
            let logfmt = tracing_logfmt::builder().with_target(false).layer();
            logfmt.log_internal_errors(false).with_writer(io::stderr).boxed()
        }
    };
    // A library's log could show a header, or have a line for each connection.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(layer).with(own).init();
}

/// JSON leaves DEL and the C1 controls as they are, and some terminals obey them.
struct InertJson;

impl Write for InertJson {
    /// Gets one whole line.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let escape = |c: char| match c.is_control() && c != '\n' {
            true => format!("\\u{:04x}", u32::from(c)),
            false => c.to_string(),
        };
        let inert: String = String::from_utf8_lossy(line).chars().map(escape).collect();
        io::stderr().write_all(inert.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
