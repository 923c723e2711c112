//! Finds an exporter that runs on this host, and so takes turns with this process on the counters.

use crate::cli::args::{Cli, Command};
use clap::Parser;
use procfs::process::{Process, all_processes_with_root};
use std::path::Path;

/// `can_use_url` says that `--url` would serve in place of counting.
pub fn exporter_warning(procfs: &Path, can_use_url: bool) -> Option<String> {
    let mut processes = all_processes_with_root(procfs).ok()?.flatten();
    let (pid, url) = processes.find_map(|process| Some((process.pid, served_url(&process)?)))?;
    let advice = url.filter(|_| can_use_url).map(|url| format!("; --url {url} reads it instead"));
    Some(format!(
        "an exporter runs here (pid {pid}), and sharing the hardware counters lowers the coverage of both{}",
        advice.unwrap_or_default()
    ))
}

/// `None` unless the process serves. Its URL is unknown if the kernel has chosen the port.
fn served_url(process: &Process) -> Option<Option<String>> {
    (process.stat().ok()?.comm == env!("CARGO_PKG_NAME")).then_some(())?;
    let words = process.cmdline().ok().filter(|words| !words.is_empty())?;
    let Cli { command, flags } = Cli::try_parse_from(words).ok()?;
    matches!(command, None | Some(Command::Serve)).then(|| {
        let address = flags.listen.first()?.candidates.first().filter(|at| at.port() != 0)?;
        Some(match address.ip().is_unspecified() {
            true => format!("localhost:{}", address.port()),
            false => address.to_string(),
        })
    })
}
