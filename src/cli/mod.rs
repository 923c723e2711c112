//! The command line.

mod args;
mod availability;
mod cadvisor;
mod check;
mod checks;
mod doctor;
mod events;
mod info;
mod lookups;
mod manual;
mod numbers;
mod outlook;
mod output;
mod progress;
mod ratio_list;
mod reading;
mod resolve;
mod savings;
mod selection;
mod stat;
mod switch_cost;
mod tasks;
mod top;
mod verify;
mod wanted;
mod why;

use crate::app;
use crate::app::error::Error;
use crate::app::flags::Flags;
use crate::export::logging::{self, LogLevel};
use args::{Cli, Command};
use clap::Parser;
use std::io::ErrorKind;
use std::process::ExitCode;

pub fn run() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    // These print the statuses themselves, so the collector's log would repeat them.
    let usual_level = match command {
        Some(Command::Doctor { .. } | Command::Why(_) | Command::Top(_)) => LogLevel::Error,
        Some(Command::Stat(_)) => LogLevel::Warn,
        _ => LogLevel::Info,
    };
    let logs_statuses = flags.log_level.is_some() || !matches!(command, Some(Command::Stat(_)));
    logging::start(flags.log_level.unwrap_or(usual_level), flags.log_format, logs_statuses);
    let outcome = match command.unwrap_or(Command::Serve) {
        Command::Serve => app::serve(&flags, lookups::as_json).map(|()| ExitCode::SUCCESS),
        Command::Events(args) => events::run(&args, &flags),
        Command::Resolve(args) => resolve::run(&args, &flags),
        Command::Info { json } => info::run(json, &flags),
        Command::Check(args) => match &args.from_cadvisor {
            Some(file) => args
                .query()
                .map_err(Error::Usage)
                .and_then(|query| cadvisor::run(file, &query, &flags)),
            None => check::run(&args, &flags),
        },
        Command::Completions { shell } => manual::completions(shell),
        Command::Manual => manual::page(),
        Command::Doctor { json } => doctor::run(json, &flags),
        Command::Verify(args) => verify::run(&args, &flags),
        Command::Stat(args) => stat::run(&args, &flags),
        Command::Top(args) => top::run(&args, &flags),
        Command::Why(args) => why::run(&args, &flags),
        Command::SwitchProbe { cgroup, peer } => doctor::run_probe(&cgroup, peer.as_deref()),
    };
    crate::source::tidy_up();
    let status = outcome.unwrap_or_else(|error| match error {
        Error::Io(error) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => {
            logging::write_line(format!("error: {}\n", output::printable(&error.to_string())));
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    });
    logging::flush();
    status
}
