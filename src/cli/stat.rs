//! `pmu-exporter stat`: the configured counts and their ratios, interval by interval.

use super::args::{StatArgs, StatBy};
use super::local::LocalCollector;
use super::{Error, Flags, output};
use crate::model::{HostBy, MetricKind, Row, Scope, ScopeReport, Snapshot};
use crate::setup::Job;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Name, numerator, denominator and factor. `mpki` is misses in a thousand instructions.
const RATIOS: [(&str, &str, &str, f64); 16] = [
    ("ipc", "instructions", "cycles", 1.0),
    ("ipc_user", "instructions_user", "cycles_user", 1.0),
    ("ipc_kernel", "instructions_kernel", "cycles_kernel", 1.0),
    ("branch_miss_%", "branch_misses", "branches", 100.0),
    ("cache_miss_%", "cache_misses", "cache_references", 100.0),
    ("branch_mpki", "branch_misses", "instructions", 1000.0),
    ("l1d_mpki", "l1d_cache_misses", "instructions", 1000.0),
    ("l1i_mpki", "l1i_cache_misses", "instructions", 1000.0),
    ("l2_mpki", "l2_cache_misses", "instructions", 1000.0),
    ("llc_mpki", "llc_misses", "instructions", 1000.0),
    ("dtlb_mpki", "tlb_data_misses", "instructions", 1000.0),
    ("itlb_mpki", "tlb_instruction_misses", "instructions", 1000.0),
    ("retiring_%", "topdown_retiring_slots", "topdown_slots", 100.0),
    ("bad_speculation_%", "topdown_bad_speculation_slots", "topdown_slots", 100.0),
    ("frontend_bound_%", "topdown_frontend_bound_slots", "topdown_slots", 100.0),
    ("backend_bound_%", "topdown_backend_bound_slots", "topdown_slots", 100.0),
];

/// One row's interval. A figure that was not counted is `None`.
struct Line {
    labels: Vec<(String, String)>,
    figures: Vec<(String, Option<f64>)>,
}

pub fn run(args: &StatArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let (source, mut config) = flags.config()?;
    if let Some(by) = args.by {
        (config.host.enabled, config.cgroups.enabled) =
            (by != StatBy::Cgroup, by == StatBy::Cgroup);
        config.host.by = <&str>::from(by).parse().unwrap_or(HostBy::Cpu);
    }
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
        let scopes =
            now.scopes.iter().map(|report| (report.scope, lines(report, &before, args.top)));
        match std::io::stdout().is_terminal() {
            true => draw(scopes, &now, args.interval)?,
            false => print(scopes, started.elapsed())?,
        }
        before = now;
    }
    Ok(ExitCode::SUCCESS)
}

fn lines(report: &ScopeReport, before: &Snapshot, top: usize) -> Vec<Line> {
    let earlier = before.scopes.iter().find(|earlier| earlier.scope == report.scope);
    // A new plan may have other events and groups, and then there is nothing to subtract.
    let is_comparable =
        |e: &&ScopeReport| e.events.len() == report.events.len() && e.groups == report.groups;
    let Some(earlier) = earlier.filter(is_comparable) else { return Vec::new() };
    let rows: HashMap<_, _> = earlier.rows.iter().map(|row| (row.label_sets(), row)).collect();
    let line = |row: Row| {
        let earlier = rows.get(row.label_sets()).copied();
        // A row that was absent and is back, such as an offline CPU's, has nothing to subtract.
        (earlier.is_some() || row.since() > before.taken).then(|| line(report, row, earlier))
    };
    let mut lines: Vec<_> = report.rows.iter().filter_map(line).collect();
    if report.scope == Scope::Cgroup {
        let names = ["task_clock_seconds", "cycles"].map(Some).into_iter().chain([None]);
        let busy = |line: &Line| {
            let figure = |name: Option<&str>| {
                line.figures.iter().filter(|f| name.is_none_or(|n| f.0 == n)).find_map(|f| f.1)
            };
            names.clone().find_map(figure).unwrap_or(0.0)
        };
        lines.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
        lines.truncate(top);
    }
    lines
}

/// A row that is new has risen from zero.
fn line(report: &ScopeReport, row: Row, earlier: Option<Row>) -> Line {
    let counted = report.events.iter().enumerate().filter(|(_, e)| e.state.status.has_counts());
    let rises = counted.map(|(index, report)| {
        // A gauge is shown as it stands.
        let earlier = earlier.filter(|_| report.kind == MetricKind::Counter);
        let before = earlier.map_or(Some(0), |earlier| earlier.count(index));
        let rise = row.count(index).zip(before).map(|(now, before)| now.saturating_sub(before));
        (
            report.event.metric.clone(),
            rise.map(|rise| rise as f64 / report.event.unit.counts_per_unit),
        )
    });
    let mut figures: Vec<_> = rises.collect();
    for (name, numerator, denominator, factor) in RATIOS {
        let figure = |name| figures.iter().find(|figure| figure.0 == name).map(|figure| figure.1);
        if let Some((above, below)) = figure(numerator).zip(figure(denominator)) {
            let ratio = above.zip(below.filter(|below| *below > 0.0)).map(|(a, b)| factor * a / b);
            figures.push((name.to_owned(), ratio));
        }
    }
    let shares = row.coverage().enumerate().filter_map(|(index, now)| {
        let (now, before) =
            (now?, earlier.map_or(Some(Default::default()), |e| e.coverage().nth(index)?)?);
        let enabled = now.enabled.checked_sub(before.enabled).filter(|&enabled| enabled > 0)?;
        Some(100.0 * now.running.saturating_sub(before.running) as f64 / enabled as f64)
    });
    if !report.groups.is_empty() {
        figures.push(("coverage_%".to_owned(), shares.min_by(f64::total_cmp)));
    }
    Line { labels: short_labels(row), figures }
}

/// The same in every row of a scope. A container's names say more than its path.
fn short_labels(row: Row) -> Vec<(String, String)> {
    let [of_cgroup, own] = row.label_sets();
    let labels = of_cgroup.iter().filter(|(name, _)| *name == "cgroup").chain(own.iter());
    let short = |(name, value): (&str, Cow<str>)| {
        let container = row.container_name().filter(|_| name == "cgroup");
        (name.to_owned(), container.unwrap_or(value.into_owned()))
    };
    labels.map(short).collect()
}

fn number(value: f64) -> String {
    format!("{value:.*}", if value.fract() == 0.0 { 0 } else { 3 })
}

/// Four digits at most, so that a table of many events fits a terminal.
fn short_number(value: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match prefixes.into_iter().find(|(size, _)| value >= 10.0 * size) {
        Some((size, prefix)) => format!("{:.0}{prefix}", value / size),
        None => format!("{value:.*}", if value.fract() == 0.0 || value >= 100.0 { 0 } else { 2 }),
    }
}

fn print(
    scopes: impl Iterator<Item = (Scope, Vec<Line>)>,
    elapsed: Duration,
) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    for (scope, lines) in scopes {
        for Line { labels, figures } in lines {
            let labels = labels.iter().map(|(name, value)| format!(" {name}={value:?}"));
            let figures = figures
                .iter()
                .filter_map(|(name, value)| Some(format!(" {name}={}", number((*value)?))));
            let pairs: String = labels.chain(figures).collect();
            writeln!(out, "time={:.3} scope={scope}{pairs}", elapsed.as_secs_f64())?;
        }
    }
    Ok(())
}

fn draw(
    scopes: impl Iterator<Item = (Scope, Vec<Line>)>,
    snapshot: &Snapshot,
    interval: Duration,
) -> std::io::Result<()> {
    let mut screen = format!(
        "{CLEAR_SCREEN}Counts in the last {}; Ctrl-C ends\n",
        humantime::format_duration(interval)
    );
    for (scope, lines) in scopes {
        let Some(first) = lines.first() else {
            screen += &format!("\nNo {scope} is selected and counted.\n");
            continue;
        };
        let names = first
            .labels
            .iter()
            .map(|label| label.0.as_str())
            .chain(first.figures.iter().map(|f| f.0.as_str()));
        let rows = lines.iter().map(|Line { labels, figures }| {
            let figures =
                figures.iter().map(|figure| figure.1.map_or("-".to_owned(), short_number));
            labels.iter().map(|label| label.1.clone()).chain(figures).collect()
        });
        let header = names.map(|name| name.replace('_', " ")).collect();
        screen += &format!("\n{}\n", output::lay_out([header].into_iter().chain(rows)));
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
