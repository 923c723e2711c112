//! `pmu-exporter why`: watches one workload, and says what holds it back.

use super::args::WhyArgs;
use super::reading::Feed;
use super::{Error, Flags, output};
use crate::app::setup::Job;
use crate::config::ConfigFile;
use crate::derive::Interval;
use crate::diagnose::{self, Answer, Refusal, Target};
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

/// Only by its name is `interrupt-time` counted where the kernel does not time its interrupts.
const EVENTS: &str =
    "{set: time}, interrupt-time, {group: [cycles, instructions, llc-misses]}, {set: topdown-l2}";
/// Enough for the target's to be among them on a crowded node.
const PAIRS: usize = 2000;

pub fn run(args: &WhyArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let mut feed = match &args.remote.url {
        Some(url) => Feed::remote(url, &args.remote)?,
        None => Feed::local(job(&args.target, flags)?, Arc::default())?.tidy_at_signal()?,
    };
    let answer = watch(args, &mut feed)?;
    match args.json {
        true => output::json(&answer)?,
        false => print(&answer)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The user's config says where and how to count. What to count is fixed, but a source that
/// writes to the host stays opt-in.
fn job(target: &str, flags: &Flags) -> Result<Job, Error> {
    let (source, mut config) = flags.config()?;
    let opted_in = Job::new(flags, &source, config.clone())?.events_that_write();
    let events = [&[EVENTS], &opted_in[..]].concat().join(", ");
    let own = ConfigFile::from_bytes("why".as_ref(), format!("events: [{events}]").as_bytes());
    let defaults = own.parse().map_err(Error::Usage)?.cgroups;
    (config.host.enabled, config.ratios) = (false, Default::default());
    config.cgroups = crate::config::CgroupConfig {
        engine: config.cgroups.engine,
        root: config.cgroups.root,
        limit: config.cgroups.limit,
        contention_pairs: PAIRS,
        also_named: Some(target.to_owned()),
        ..defaults
    };
    Job::new(flags, &own, config)
}

fn watch(args: &WhyArgs, feed: &mut Feed) -> Result<Answer, Error> {
    let before = feed.read()?;
    // A wrong name is refused before the wait.
    Target::find(&args.target, &Interval::of_cgroups(&before, &before)).map_err(failure)?;
    std::thread::sleep(args.duration);
    let interval = Interval::of_cgroups(&before, &feed.read()?);
    diagnose::answer(&args.target, &interval, args.remote.url.is_some()).map_err(failure)
}

fn failure(refusal: Refusal) -> Error {
    Error::Failed(match refusal {
        Refusal::SameReading => {
            format!("{refusal}; make --duration longer than its min_read_interval")
        }
        _ => refusal.to_string(),
    })
}

fn print(answer: &Answer) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    writeln!(out, "{}, watched for {:.1} s:", output::printable(&answer.target), answer.seconds)?;
    for (heading, lines) in [("", &answer.findings), ("Not seen:\n", &answer.not_seen)] {
        write!(out, "{}", if lines.is_empty() { "" } else { heading })?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", output::printable(line)))?;
    }
    Ok(())
}
