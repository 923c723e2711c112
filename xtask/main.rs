//! Maintenance tasks. `docs/catalogue.md` says when to run them.

mod coverage;
mod libpfm;
mod likwid;
mod other_tools;
mod papi;
mod perf_files;
mod perfmon;
mod tables;
mod topics;
mod uncore;
mod verify;
mod verify_intel;
mod verify_uncore;

use clap::Parser;
use pmu_exporter::perf_json;
use std::path::PathBuf;

/// SOURCES is a directory that xtask/fetch-sources has filled.
#[derive(Parser)]
enum Task {
    /// Write the tables of likwid's events and of the names of metrics anew
    OtherTools { sources: PathBuf },
    /// Measure how many of the events of toplev, Intel's metrics and likwid a built exporter resolves
    Coverage { sources: PathBuf, exporter: PathBuf },
    /// Write the tables of perf, libpfm4 and PAPI, and data/SOURCES, anew
    Tables { sources: PathBuf },
    /// Compare a built exporter with libpfm4's own encoder, on every PMU
    Verify { sources: PathBuf, exporter: PathBuf },
    /// Compare a built exporter with Intel's own event files, on every CPU
    VerifyIntel { sources: PathBuf, exporter: PathBuf },
    /// Compare a built exporter's uncore events with libpfm4's encoder, and Intel's and perf's files
    VerifyUncore { sources: PathBuf, exporter: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::OtherTools { sources } => other_tools::write(&sources),
        Task::Coverage { sources, exporter } => coverage::run(&sources, &exporter),
        Task::Tables { sources } => tables::write(&sources),
        Task::Verify { sources, exporter } => verify::run(&sources, &exporter),
        Task::VerifyIntel { sources, exporter } => verify_intel::run(&sources, &exporter),
        Task::VerifyUncore { sources, exporter } => verify_uncore::run(&sources, &exporter),
    }
}

fn data_dir() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("data")
}
