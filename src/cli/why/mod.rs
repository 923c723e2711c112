//! `pmu-exporter why`: watches one workload or all, and says what holds them back.

pub mod stored;

use super::args::WhyArgs;
use super::reading::Feed;
use super::{Error, Flags, output, progress};
use crate::app::setup::Job;
use crate::config::{CgroupConfig, ConfigFile};
use crate::derive::WATCHED_SECONDS;
use crate::derive::{Interval, Status};
use crate::diagnose::{Answer, Diagnosis, Ranking, Refusal, known_as, percent, process_id};
use crate::host::process;
use crate::stored::Server;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

/// By its name, `interrupt-time` has each handler timed where the kernel does not do that.
const EVENTS: &str =
    "{set: time}, interrupt-time, {group: [cycles, instructions, llc-misses]}, {set: topdown-l2}";
/// Enough for the target's to be among them on a crowded node.
const PAIRS: usize = 2000;

pub fn run(args: &WhyArgs, flags: &Flags) -> Result<ExitCode, Error> {
    if let Some(url) = &args.stored.prometheus {
        let server = Server::new(url, &args.stored, &args.remote.tls).map_err(Error::Usage)?;
        return stored::run(&server, args.stored.window(args.duration), args)
            .map(|()| ExitCode::SUCCESS);
    }
    let is_remote = args.remote.url.is_some();
    let (name, interval) = progress::while_busy("Watching", || watch(args, flags))?;
    let diagnosis = Diagnosis::new(&interval, is_remote);
    match (name, args.json) {
        (Some(name), true) => output::json(&diagnosis.answer(&name).map_err(failure)?)?,
        (Some(name), false) => print(&diagnosis.answer(&name).map_err(failure)?)?,
        (None, true) => output::json(&diagnosis.ranking(usize::MAX).map_err(failure)?)?,
        (None, false) => print_ranking(&diagnosis.ranking(usize::MAX).map_err(failure)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Also returns the target's full name.
fn watch(args: &WhyArgs, flags: &Flags) -> Result<(Option<String>, Interval), Error> {
    let is_remote = args.remote.url.is_some();
    let mut feed = match &args.remote.url {
        Some(url) => Feed::remote(url, &args.remote)?,
        None => {
            Feed::local(job(args.target.as_deref(), flags)?, Arc::default())?.tidy_at_signal()?
        }
    };
    let before = feed.read()?;
    // A wrong name is refused before the wait.
    let name = Diagnosis::new(&Interval::of_cgroups(&before, &before), is_remote)
        .full_name(args.target.as_deref(), |pid| match is_remote {
            true => cgroups_beside(&before, pid),
            false => process::cgroups_of(pid),
        })
        .map_err(failure)?;
    std::thread::sleep(args.duration.unwrap_or(Duration::from_secs_f64(WATCHED_SECONDS)));
    Ok((name, Interval::of_cgroups(&before, &feed.read()?)))
}

/// An address does not tell where the exporter is, since a forwarded port is on loopback too.
fn cgroups_beside(exporter: &Status, pid: i32) -> Result<Vec<String>, String> {
    match exporter.boot_id.is_some() && exporter.boot_id == process::boot_id() {
        true => process::cgroups_on_host(pid),
        false => Err(format!("process {pid} can be looked up only on the exporter's own host")),
    }
}

/// The user's config says where and how to count, and which workloads to rank. What to count is
/// fixed, but a source that writes to the host stays opt-in.
fn job(target: Option<&str>, flags: &Flags) -> Result<Job, Error> {
    let (source, mut config) = flags.config()?;
    let opted_in = Job::new(flags, &source, config.clone())?.events_that_write();
    let events = [&[EVENTS], &opted_in[..]].concat().join(", ");
    let own = ConfigFile::from_bytes("why".as_ref(), format!("events: [{events}]").as_bytes());
    let defaults = own.parse().map_err(Error::Usage)?.cgroups;
    (config.host.enabled, config.ratios) = (false, Default::default());
    let CgroupConfig {
        engine,
        root,
        limit,
        overhead_budget,
        include,
        also_include,
        labels,
        exclude,
        ..
    } = config.cgroups;
    let cgroups =
        CgroupConfig { engine, root, limit, overhead_budget, contention_pairs: PAIRS, ..defaults };
    config.cgroups = match target {
        None => CgroupConfig { include, also_include, labels, exclude, ..cgroups },
        Some(target) => {
            let of_process = process_id(target).and_then(|pid| process::cgroups_of(pid).ok());
            let also_named = of_process.into_iter().flatten().chain([target.to_owned()]).collect();
            CgroupConfig { also_named, ..cgroups }
        }
    };
    Job::new(flags, &own, config)
}

fn failure(refusal: Refusal) -> Error {
    Error::Failed(match refusal {
        Refusal::SameReading => {
            format!("{refusal}; make --duration longer than its min_read_interval")
        }
        _ => refusal.to_string(),
    })
}

fn print(answer: &Answer) -> io::Result<()> {
    print_lines(&answer.first_line(), &answer.lines())
}

fn print_lines(first: &str, below: &[String]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}", output::printable(first))?;
    below.iter().try_for_each(|line| writeln!(out, "  {}", output::printable(line)))
}

fn ranking_row(answer: &Answer) -> [String; 6] {
    let worst = &answer.causes[0];
    let others = Vec::from_iter(answer.causes[1..].iter().map(|cause| cause.kind.to_string()));
    [
        answer.name.clone(),
        worst.kind.to_string(),
        percent(worst.share),
        format!("{:.2}", worst.seconds),
        worst.culprit.as_ref().map(known_as).unwrap_or_default(),
        others.join(", "),
    ]
}

fn print_ranking(ranking: &Ranking) -> io::Result<()> {
    writeln!(io::stdout(), "{}", ranking.summary())?;
    if !ranking.workloads.is_empty() {
        let header = ["WORKLOAD", "CAUSE", "SHARE", "SECONDS", "CULPRIT", "ALSO"];
        output::table(Some(header), ranking.workloads.iter().map(ranking_row))?;
        writeln!(io::stdout(), "Name one for the evidence and the remedy.")?;
    }
    ranking.unknown.iter().try_for_each(print)
}
