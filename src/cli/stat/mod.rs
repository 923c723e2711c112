//! `pmu-exporter stat`: counts and their ratios, interval by interval or for one command.

mod lines;
mod print;
mod screen;
mod tables;
#[cfg(test)]
mod tests;
mod time;
mod totals;

use super::args::{StatArgs, StatBy};
use super::numbers::sort_key;
use super::reading::{Feed, exporter_warning};
use super::tasks::{Chosen, follow_processes};
use super::wanted::{CgroupFilter, Wanted};
use super::{Error, Flags};
use crate::derive::{Interval, ScopeInterval, Status};
use crate::model::HostBy;
use lines::Sheet;
use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Instant;

pub fn run(args: &StatArgs, flags: &Flags) -> Result<ExitCode, Error> {
    if !args.command.is_empty() {
        return totals::run(args, flags);
    }
    let filter = CgroupFilter::new(&args.watch)?;
    let mut feed = open(args, &filter, flags)?;
    let is_by_task = !args.pid.is_empty() || args.by == Some(StatBy::Process);
    let is_local = args.watch.remote.url.is_none();
    let rival = is_local.then(|| exporter_warning(&flags.procfs, !is_by_task)).flatten();
    let notes =
        |status: &Status| Vec::from_iter(rival.iter().cloned().chain(status.explanations()));
    let mut warned = HashSet::new();
    let mut warn = |notes: Vec<String>| {
        let new = notes.into_iter().filter(|note| warned.insert(note.clone()));
        new.for_each(|note| tracing::warn!("{note}"));
    };
    let draws = std::io::stdout().is_terminal() && !args.json;

    let mut before = feed.read()?;
    require_counts(&before)?;
    // What is wrong with the flags is said before the first wait.
    check_sort(args, &sheets(args, &filter, Interval::since(None, &before))?)?;
    if !draws {
        warn(notes(&before));
    }
    let (started, mut due, mut shown) = (Instant::now(), Instant::now(), 0);
    while args.count.is_none_or(|count| shown < count) {
        due = Instant::now().max(due + args.watch.interval);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let now = feed.read()?;
        let interval = Interval::between(&before, &now);
        if interval.seconds == 0.0 {
            warn(vec!["the exporter's min_read_interval is longer than --interval".into()]);
            continue;
        }
        if !args.pid.is_empty() && now.scopes.iter().all(|scope| scope.rows.is_empty()) {
            break;
        }
        let (seconds, mut out) = (interval.seconds, std::io::stdout().lock());
        let sheets = sheets(args, &filter, interval)?;
        if draws {
            let notes = Vec::from_iter(rival.iter().cloned().chain(now.main_explanations()));
            out.write_all(screen::draw(&sheets, seconds, &notes).as_bytes())?;
        } else {
            warn(notes(&now));
            let print = if args.json { print::json } else { print::pairs };
            sheets.iter().try_for_each(|s| print(&mut out, s, started.elapsed().as_secs_f64()))?;
        }
        (before, shown) = (now, shown + 1);
    }
    Ok(ExitCode::SUCCESS)
}

fn open(args: &StatArgs, filter: &CgroupFilter, flags: &Flags) -> Result<Feed, Error> {
    let is_of_host = args.by.is_some_and(|by| ![StatBy::Cgroup, StatBy::Process].contains(&by));
    if is_of_host && filter.0.is_some() {
        return Err(Error::Usage("--cgroup goes with --by cgroup or --by process".into()));
    }
    if let Some(url) = &args.watch.remote.url {
        if args.by == Some(StatBy::Process) {
            let cause =
                "an exporter has no counts by process; run --by process on its host, without --url";
            return Err(Error::Usage(cause.into()));
        }
        return Feed::remote(url, &args.watch.remote);
    }
    let mut wanted = Wanted::new(&args.watch, flags)?;
    match args.by {
        _ if !args.pid.is_empty() => {
            return follow_processes(Chosen::Pids(args.pid.clone()), wanted, flags);
        }
        Some(StatBy::Process) => {
            return follow_processes(Chosen::All(filter.clone()), wanted, flags);
        }
        Some(by) => {
            let config = &mut wanted.config;
            (config.host.enabled, config.cgroups.enabled) = (is_of_host, !is_of_host);
            config.host.by = <&str>::from(by).parse().unwrap_or(HostBy::Cpu);
        }
        None => {}
    }
    wanted.start(flags)?.tidy_at_signal()
}

fn require_counts(status: &Status) -> Result<(), Error> {
    if status.may_count_anything() {
        return Ok(());
    }
    status.explanations().iter().for_each(|note| tracing::warn!("{note}"));
    Err(Error::Failed("no event is counted; `pmu-exporter doctor` says why".into()))
}

/// The scopes and rows that the flags ask for, in their order.
fn sheets(args: &StatArgs, filter: &CgroupFilter, interval: Interval) -> Result<Vec<Sheet>, Error> {
    let mut scopes = interval.scopes;
    let by = args.by.or(filter.0.as_ref().map(|_| StatBy::Cgroup));
    // A collector of this process counts just what was asked for.
    if let Some(by) = by.filter(|_| args.watch.remote.url.is_some()) {
        scopes.retain(|scope| (scope.name == "cgroup") == (by == StatBy::Cgroup));
        if scopes.is_empty() {
            let subject = if by == StatBy::Cgroup { "cgroups" } else { "events for the host" };
            return Err(Error::Failed(format!("the exporter counts no {subject}")));
        }
        scopes.iter_mut().filter(|s| s.name == "host").try_for_each(|s| sum_host(s, by))?;
    }
    let sheet = |mut scope: ScopeInterval| {
        scope.rows.retain(|row| row.has_figures() && filter.passes(row));
        let is_ranked = ["cgroup", "process"].contains(&&*scope.name) && args.pid.is_empty();
        let mut sheet = Sheet::new(&scope);
        sheet.sort(args.watch.sort.as_deref(), is_ranked);
        let most = if is_ranked { args.top } else { usize::MAX };
        let is_sorted = args.watch.sort.as_ref().is_some_and(|by| sheet.position(by).is_some());
        sheet.add_accounts(scope, is_sorted, most);
        sheet.lines.truncate(most);
        sheet
    };
    Ok(scopes.into_iter().map(sheet).collect())
}

fn sum_host(scope: &mut ScopeInterval, by: StatBy) -> Result<(), Error> {
    let label: &str = by.into();
    if by != StatBy::Host && scope.rows.iter().any(|row| row.labels.get(label).is_none()) {
        let cause = format!("the exporter has no counts by {label}; its host.by decides that");
        return Err(Error::Failed(cause));
    }
    let in_package = [StatBy::Core, StatBy::L3].contains(&by);
    scope.sum_by(|name| name == label || name == "core_type" || name == "package" && in_package);
    Ok(())
}

fn check_sort(args: &StatArgs, sheets: &[Sheet]) -> Result<(), Error> {
    let Some(name) = &args.watch.sort else { return Ok(()) };
    let names = sheets.iter().flat_map(|sheet| &sheet.columns).map(|column| column.name.as_str());
    sort_key(name, names).map(drop).map_err(Error::Usage)
}
