//! `pmu-exporter stat`: the configured counts and their ratios, interval by interval.

mod lines;
mod numbers;
mod tables;

use super::args::{StatArgs, StatBy};
use super::local::LocalCollector;
use super::{Error, Flags, output};
use crate::model::{HostBy, Scope, Snapshot};
use crate::setup::Job;
use lines::{Line, Sheet};
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub fn run(args: &StatArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let (source, mut config) = flags.config()?;
    if let Some(by) = args.by {
        (config.host.enabled, config.cgroups.enabled) =
            (by != StatBy::Cgroup, by == StatBy::Cgroup);
        config.host.by = <&str>::from(by).parse().unwrap_or(HostBy::Cpu);
    }
    let own_ratios = config.ratios.list.clone();
    let collector = LocalCollector::start(Job::new(flags, &source, config)?)?;
    let mut before = collector.read()?;
    if !before.events().any(|(_, report)| report.state.status.has_counts()) {
        return Err(Error::Failed("no event is counted; `pmu-exporter doctor` says why".into()));
    }
    let (started, mut due) = (Instant::now(), Instant::now());
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        due = Instant::now().max(due + args.interval);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let now = collector.read()?;
        let seconds = now.taken.duration_since(before.taken).unwrap_or_default().as_secs_f64();
        let scopes = now.scopes.iter().map(|report| {
            (report.scope, Sheet::new(report, &before, seconds, &own_ratios, args.top))
        });
        match std::io::stdout().is_terminal() {
            true => draw(scopes, &now, args.interval)?,
            false => print(scopes, started.elapsed())?,
        }
        before = now;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(scopes: impl Iterator<Item = (Scope, Sheet)>, elapsed: Duration) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    for (scope, Sheet { columns, lines }) in scopes {
        for Line { labels, figures } in lines {
            let labels = labels.iter().map(|(name, value)| format!(" {name}={value:?}"));
            let figures = columns.iter().zip(figures).filter_map(|(column, value)| {
                Some(format!(" {}={}", column.name, numbers::long(value?)))
            });
            let pairs: String = labels.chain(figures).collect();
            writeln!(out, "time={:.3} scope={scope}{pairs}", elapsed.as_secs_f64())?;
        }
    }
    Ok(())
}

fn draw(
    scopes: impl Iterator<Item = (Scope, Sheet)>,
    snapshot: &Snapshot,
    interval: Duration,
) -> std::io::Result<()> {
    let mut screen = format!(
        "{CLEAR_SCREEN}Counts in the last {}; Ctrl-C ends\n",
        humantime::format_duration(interval)
    );
    let width = comfy_table::Table::new().width().filter(|&width| width > 0);
    for (scope, sheet) in scopes {
        if sheet.lines.is_empty() {
            screen += &format!("\nNo {scope} is selected and counted.\n");
            continue;
        }
        for rows in tables::split(&sheet, width.map_or(usize::MAX, usize::from)) {
            screen += &format!("\n{}\n", output::lay_out(rows.into_iter()));
        }
    }
    let mut missing = BTreeMap::<_, Vec<&str>>::new();
    for (_, report) in snapshot.events().filter(|(_, report)| !report.state.status.has_counts()) {
        let names = missing.entry(&report.state).or_default();
        names.extend(Some(report.event.metric.as_str()).filter(|name| !names.contains(name)));
    }
    for (state, names) in missing {
        let text = format!("{} ({}): {}", names.join(", "), state.status, state.reason());
        screen += &format!("\n{}\n", output::printable(&text));
    }
    std::io::stdout().write_all(screen.as_bytes())
}
