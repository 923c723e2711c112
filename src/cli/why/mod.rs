//! `pmu-exporter why`: watches one workload, and says what holds it back.

mod findings;
mod interval;
mod stalls;
mod target;
#[cfg(test)]
mod tests;

use super::args::WhyArgs;
use super::local::LocalCollector;
use super::remote::RemoteExporter;
use super::{Error, Flags, output};
use crate::config::ConfigFile;
use crate::http::encode_status;
use crate::metrics::Report;
use crate::setup::Job;
use findings::Answer;
use futures_util::{FutureExt, StreamExt};
use interval::{Interval, Status};
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use target::Target;

const EVENTS: &str =
    "{set: contention}, {group: [cycles, instructions, llc-misses]}, {set: topdown-l2}";
/// Enough for the target's to be among them on a crowded node.
const PAIRS: usize = 2000;

pub fn run(args: &WhyArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let answer = match &args.remote.url {
        Some(url) => {
            let exporter = RemoteExporter::new(url, &args.remote)?;
            watch(args, || {
                let status = serde_json::from_slice(&exporter.status()?);
                status.map_err(|error| {
                    Error::Failed(format!("{} is not pmu-exporter's status: {error}", exporter.url))
                })
            })?
        }
        None => {
            let collector = LocalCollector::start(job(&args.target, flags)?)?;
            watch(args, || {
                let report = Report {
                    snapshot: collector.read()?,
                    service: Default::default(),
                    process: None,
                };
                let chunks = encode_status(Arc::new(report), Arc::default())
                    .collect::<Vec<_>>()
                    .now_or_never();
                let text = chunks.expect("the encoder waits for nothing").concat();
                Ok(serde_json::from_slice(&text).expect("it is this program's status"))
            })?
        }
    };
    match args.json {
        true => output::json(&answer)?,
        false => print(&answer)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The user's config says where and how to count. What to count is fixed, but resctrl is written to,
/// and so stays opt-in.
fn job(target: &str, flags: &Flags) -> Result<Job, Error> {
    let (source, mut config) = flags.config()?;
    let resctrl = if Job::new(flags, &source, config.clone())?.uses_resctrl() {
        ", {set: resctrl}"
    } else {
        ""
    };
    let own =
        ConfigFile::from_bytes("why".as_ref(), format!("events: [{EVENTS}{resctrl}]").as_bytes());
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

fn watch(args: &WhyArgs, read: impl Fn() -> Result<Status, Error>) -> Result<Answer, Error> {
    let before = read()?;
    // A wrong name is refused before the wait.
    Target::find(&args.target, &Interval::between(&before, &before)).map_err(Error::Failed)?;
    std::thread::sleep(args.duration);
    let interval = Interval::between(&before, &read()?);
    if interval.seconds <= 0.0 {
        let advice = "make --duration longer than its min_read_interval";
        return Err(Error::Failed(format!("the exporter gave the same reading twice; {advice}")));
    }
    let target = Target::find(&args.target, &interval).map_err(Error::Failed)?;
    Ok(findings::explain(&target, &interval, args.remote.url.is_some()))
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
