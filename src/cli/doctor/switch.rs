//! Measures what the configured events add to a switch between two cgroups.

use super::{Check, Verdict};
use crate::app::setup::Job;
use crate::catalog::Catalog;
use crate::cli::check::refuse;
use crate::cli::switch_cost::SwitchReport;
use crate::cli::{Error, Flags};
use crate::config::{Config, ConfigFile, Globs};
use crate::host::{Host, work};
use crate::model::{CgroupReport, Event, Scope, Snapshot};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

const NAME: &str = "switch-cost";
const ROUND_TRIPS: u32 = 1000;
const ROUNDS: usize = 5;
/// At 5,000 switches a second, this is 2.5% of a CPU.
const MUCH_NS: f64 = 5000.0;

/// Removed when dropped.
struct ScratchCgroup(PathBuf);

impl Drop for ScratchCgroup {
    fn drop(&mut self) {
        std::fs::remove_dir(&self.0).ok();
    }
}

pub fn check(
    flags: &Flags,
    config: &Config,
    (host, catalog): (&Host, &Catalog),
    snapshot: &Snapshot,
) -> Check {
    let Some(&CgroupReport { engine, ref root, .. }) = snapshot.cgroups.as_ref() else {
        return Check::skipped(NAME, "no event is counted per cgroup");
    };
    let refusal = |event: &Event| {
        let (_, report) = snapshot
            .events()
            .find(|(scope, r)| *scope == Scope::Cgroup && r.event.metric == event.metric)?;
        (!report.state.status.may_count()).then(|| report.state.clone())
    };
    let own = SwitchReport::measure(config, engine, (host, catalog), |plan| refuse(plan, refusal));
    let measure = || -> Result<[f64; 2], Error> {
        let prefix = format!("pmu-exporter-doctor-{}", std::process::id());
        let make = |side| {
            let path = root.join(format!("{prefix}-{side}"));
            std::fs::create_dir(&path).map(|()| ScratchCgroup(path))
        };
        let pair = [make("a")?, make("b")?];
        let mut config = config.clone();
        config.cgroups.include =
            Some(Globs::of_flag(NAME, &[format!("/{prefix}-*")]).map_err(Error::Failed)?);
        config.cgroups.exclude = Globs::default();
        (config.cgroups.engine, config.cgroups.limit) = (engine, 2);
        config.cgroups.overhead_budget = None;
        let no_cpu = || Error::Failed("this process may run on none of `cpus`".into());
        let usable = work::usable(&host.online().within(config.cpus.as_ref()));
        let first = usable.iter().take(1).collect();
        let time = || work::on_one_of(&first, |_| time_switch(&pair)).ok_or_else(no_cpu)?;
        let bare = time()?;
        let _counting = Job::new(flags, &ConfigFile::default(), config)?.start();
        Ok([bare, time()?])
    };
    match measure() {
        Err(_) if own.is_measured() => {
            Check::ok(NAME, format!("a switch takes {}", own.sentence()))
        }
        Err(error) => Check::skipped(NAME, format!("it needs two cgroups of its own: {error}")),
        Ok([bare, counted]) => {
            let added = (counted - bare).max(0.0);
            let mut detail = format!(
                "the {engine} engine adds {added:.0} ns to a switch of {bare:.0} ns between cgroups"
            );
            detail.extend(own.is_measured().then(|| format!("; {}", own.of_budget())));
            let remedy = "count fewer hardware events per cgroup, or set cgroups.overhead_budget under the bpf engine; a hypervisor may trap each read of a counter";
            let result =
                if added > MUCH_NS && !own.is_bounded() { Verdict::Warn } else { Verdict::Ok };
            Check::new(NAME, result, detail, remedy)
        }
    }
}

fn probe(cgroup: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg("switch-probe").arg(cgroup);
    command
}

fn time_switch([own, peers]: &[ScratchCgroup; 2]) -> Result<f64, Error> {
    let output = probe(&own.0).arg(&peers.0).output()?;
    let failure = || Error::Failed(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    String::from_utf8_lossy(&output.stdout).trim().parse().map_err(|_| failure())
}

/// Joins `cgroup`. With a `peer`, starts an echo there and prints the nanoseconds of a switch to it;
/// without, is that echo.
pub fn run_probe(cgroup: &Path, peer: Option<&Path>) -> Result<ExitCode, Error> {
    std::fs::OpenOptions::new().write(true).open(cgroup.join("cgroup.procs"))?.write_all(b"0")?;
    let mut byte = [0];
    let Some(peer) = peer else {
        while io::stdin().read(&mut byte)? == 1 {
            rustix::io::write(io::stdout(), &byte).map_err(io::Error::from)?;
        }
        return Ok(ExitCode::SUCCESS);
    };
    let mut echo = probe(peer).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (Some(mut to), Some(mut from)) = (echo.stdin.take(), echo.stdout.take()) else {
        unreachable!("both are piped")
    };
    let mut round = || -> io::Result<_> {
        let started = Instant::now();
        (0..ROUND_TRIPS)
            .try_for_each(|_| to.write_all(&[0]).and_then(|()| from.read_exact(&mut byte)))?;
        Ok(started.elapsed().as_nanos() / u128::from(2 * ROUND_TRIPS))
    };
    let rounds: io::Result<Vec<_>> = (0..ROUNDS).map(|_| round()).collect();
    drop(to);
    echo.wait()?;
    writeln!(io::stdout(), "{}", rounds?.into_iter().min().unwrap_or(0))?;
    Ok(ExitCode::SUCCESS)
}
