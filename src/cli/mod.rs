//! The command line.

mod args;
mod availability;
mod cadvisor;
mod check;
mod doctor;
mod events;
mod info;
mod logging;
mod manual;
mod output;
mod resolve;
mod stat;

pub use args::{Flags, ListenAddress};
pub use events::all_as_json as events_as_json;
pub use info::as_json as info_as_json;

use crate::catalog::Catalog;
use crate::config::{Config, Source};
use crate::host::{CpuId, Host, Processor};
use crate::model::{CpuList, PmuClass};
use crate::perf::{self, Kernel};
use args::{Cli, Command, LogLevel};
use clap::Parser;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or a bad config.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub fn run() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    // These two report by themselves what the collector logs.
    let usual_level = match command {
        Some(Command::Doctor { .. }) => LogLevel::Error,
        Some(Command::Stat(_)) => LogLevel::Warn,
        _ => LogLevel::Info,
    };
    logging::start(flags.log_level.unwrap_or(usual_level), flags.log_format);
    let outcome = match command.unwrap_or(Command::Serve) {
        Command::Serve => crate::app::serve(&flags).map(|()| ExitCode::SUCCESS),
        Command::Events(args) => events::run(&args, &flags),
        Command::Resolve(args) => resolve::run(&args, &flags),
        Command::Info { json } => info::run(json, &flags),
        Command::Check(args) => match &args.from_cadvisor {
            Some(file) => cadvisor::run(file, &args.query, &flags),
            None => check::run(&args.query, &flags),
        },
        Command::Completions { shell } => manual::completions(shell),
        Command::Manual => manual::page(),
        Command::Doctor { json } => doctor::run(json, &flags),
        Command::Stat(args) => stat::run(&args, &flags),
        Command::SwitchProbe { cgroup, peer } => doctor::run_probe(&cgroup, peer.as_deref()),
    };
    outcome.unwrap_or_else(|error| match error {
        Error::Io(error) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => {
            writeln!(std::io::stderr(), "error: {}", output::printable(&error.to_string())).ok();
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    })
}

impl Flags {
    fn host(&self) -> Result<Host, Error> {
        Host::read(&self.sysfs, &self.procfs, Processor::detect()).map_err(Error::Usage)
    }

    pub fn config(&self) -> Result<(Source, Config), Error> {
        let source = self.config.as_deref().map(Source::read).transpose().map_err(Error::Usage)?;
        let source = source.unwrap_or_default();
        let config = source.parse().map_err(Error::Usage)?;
        Ok((source, config))
    }

    /// For `cpu`, or else for the host.
    pub fn catalog(&self, cpu: Option<&CpuId>, host: &Host) -> Result<Catalog, Error> {
        let mut catalog =
            cpu.map_or_else(|| Catalog::of_host(host), |id| Catalog::of_cpu(id, host));
        if let Some(dir) = &self.event_dir {
            catalog
                .load_event_dir(dir)
                .map_err(|cause| Error::Usage(format!("--event-dir: {cause}")))?;
        }
        Ok(catalog)
    }

    /// For commands whose result does not say that the CPU is unknown.
    pub fn catalog_with_warning(&self, cpu: Option<&CpuId>, host: &Host) -> Result<Catalog, Error> {
        let catalog = self.catalog(cpu, host)?;
        catalog.unknown_cpu().inspect(|note| tracing::warn!("{note}"));
        Ok(catalog)
    }

    /// Also asks the kernel how many counters each core PMU has.
    pub fn probed_host(
        &self,
        kernel: &dyn Kernel,
        allowed: Option<&CpuList>,
    ) -> Result<Host, Error> {
        let mut host = self.host()?;
        let cpus = host.online().within(allowed);
        for pmu in host.pmus.iter_mut().filter(|pmu| pmu.class == PmuClass::Core) {
            let cpu = cpus.within(pmu.cpus.as_ref()).iter().next();
            pmu.probed_counters =
                cpu.and_then(|cpu| perf::count_general_counters(kernel, pmu.kind, cpu));
        }
        Ok(host)
    }
}
