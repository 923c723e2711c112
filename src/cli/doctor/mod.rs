//! `pmu-exporter doctor`: tries this host for real, and says what blocks counting.

mod counts;
mod settings;
mod switch;

pub use switch::run_probe;

use super::checks::{Check, Verdict};
use super::selection::review;
use super::{Error, Flags, output, progress};
use crate::app::setup::Job;
use crate::config::Config;
use crate::host::perf::Linux;
use crate::model::{Cause, CompactSort, Engine, Snapshot, State, Status};
use crate::source::inventory::Listing;
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Long enough for a group without counters to be called starved.
const TRIAL: Duration = Duration::from_millis(1100);

pub fn run(json: bool, flags: &Flags) -> Result<ExitCode, Error> {
    let checks = progress::while_busy("Trying this host", || examine(flags))?;
    if json {
        output::json(&serde_json::json!({ "checks": checks }))?;
    } else {
        print(&checks)?;
    }
    let has_failed = checks.iter().any(|check| check.result == Verdict::Fail);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn examine(flags: &Flags) -> Result<Vec<Check>, Error> {
    let (source, config) = flags.config()?;
    let kernel = Linux::new();
    let host = flags.probed_host(&kernel, config.cpus.as_ref())?;
    let catalog = flags.catalog(None, &host)?;

    let mut collector = Job::new(flags, &source, config.clone())?.start();
    let started = Instant::now();
    // It watches too, and so uses that time.
    let reviewed = collector.sources().cgroups.as_ref().map(|cgroups| {
        review(&Listing::new(&cgroups.root, &config.cgroups, &flags.container_logs), &flags.procfs)
    });
    std::thread::sleep(TRIAL.saturating_sub(started.elapsed()));
    let snapshot = collector.read();
    let engine = engine(&config, &snapshot);
    drop(collector);

    let mut checks = settings::checks(&host, &catalog, &kernel, &config, &snapshot);
    checks.extend(reviewed.into_iter().flatten());
    checks.extend([engine, events(&snapshot)]);
    checks.extend(counts::checks(&host, &catalog, &kernel, &config));
    checks.push(switch::check(flags, &config, (&host, &catalog), &snapshot));
    Ok(checks)
}

/// The causes that keep events from being counted in full.
fn causes(snapshot: &Snapshot) -> impl Iterator<Item = &Cause> {
    snapshot.events().filter_map(|(_, report)| report.state.cause.as_ref())
}

fn engine(config: &Config, snapshot: &Snapshot) -> Check {
    let cgroups = snapshot.cgroups.as_ref();
    let fallback_cause = cgroups.and_then(|cgroups| cgroups.fallback_cause.as_ref());
    let failure = causes(snapshot).find(|cause| cause.is_of_bpf());
    match (cgroups.map(|cgroups| cgroups.engine), fallback_cause, failure) {
        (_, Some(cause), _) => Check::of_cause("bpf", Verdict::Warn, "", cause),
        (.., Some(cause)) => Check::of_cause("bpf", Verdict::Fail, "", cause),
        (Some(Engine::Bpf), ..) => Check::ok("bpf", "the program loads, and counts the cgroups"),
        _ if config.cgroups.engine == Engine::Perf => {
            Check::skipped("bpf", "the config names the perf engine")
        }
        _ => Check::skipped("bpf", "no event is counted per cgroup"),
    }
}

/// An event that only this CPU lacks is a warning, since one config serves a mixed fleet.
/// Each cause has a line of the detail, and each remedy one of its own.
fn events(snapshot: &Snapshot) -> Check {
    let mut by_state = BTreeMap::<State, BTreeSet<&str>>::new();
    for (_, report) in snapshot.events() {
        let mut state = report.state.clone();
        // The check `pmu` has that second cause.
        if let Some(Cause::Denied { lacks_pmu, .. }) = &mut state.cause {
            *lacks_pmu = false;
        }
        by_state.entry(state).or_default().insert(&report.event.metric);
    }
    let counted = by_state.remove(&State::COUNTING).unwrap_or_default();
    let is_blocked =
        |state: &State| state.status != Status::Unsupported && !state.status.may_count();
    let is_harmless = |state: &State| {
        state.status == Status::Unproven || state.cause.as_ref().is_some_and(Cause::is_harmless)
    };
    let list = |names: &BTreeSet<&str>| Vec::from_iter(names.iter().copied()).join(", ");
    if by_state.is_empty() {
        return Check::ok("events", format!("all are counted: {}", list(&counted)));
    }
    let is_open = snapshot.events().any(|(_, report)| report.state.status.may_count());
    let has_failed = by_state.keys().any(is_blocked) || !is_open;
    let (mut sentences, mut remedies) = (Vec::new(), Vec::new());
    for (state, names) in &by_state {
        let Some(cause) = &state.cause else { continue };
        sentences.push(format!("{}: {}. Cause: {cause}", state.status, list(names)));
        let remedy = cause.remedy();
        remedies.extend((!is_harmless(state) && !remedies.contains(&remedy)).then_some(remedy));
    }
    let result = match has_failed {
        true => Verdict::Fail,
        false if by_state.keys().all(is_harmless) => Verdict::Ok,
        false => Verdict::Warn,
    };
    let remedy = (!remedies.is_empty()).then(|| remedies.join("\n"));
    Check { name: "events", result, detail: sentences.join("\n"), remedy }
}

fn print(checks: &[Check]) -> std::io::Result<()> {
    let row_for_each_line = |first: String, name: &str, text: &str| {
        let row = |line| [first.clone(), name.to_owned(), String::from(line)];
        // Elsewhere a newline is part of a user's name.
        if name == "events" { Vec::from_iter(text.lines().map(row)) } else { vec![row(text)] }
    };
    let mut rows = Vec::from_iter(
        checks.iter().flat_map(|c| row_for_each_line(c.result.to_string(), c.name, &c.detail)),
    );
    let mut to_do: Vec<_> =
        checks.iter().filter_map(|c| Some((c.result, c.name, c.remedy.as_ref()?))).collect();
    to_do.order_by_key(|(result, ..)| *result);
    rows.push(Default::default());
    rows.extend(
        to_do.iter().flat_map(|(_, name, remedy)| row_for_each_line("To do".into(), name, remedy)),
    );
    rows.extend(to_do.is_empty().then(|| ["To do".into(), "nothing".into(), String::new()]));
    output::table(None, rows)
}
