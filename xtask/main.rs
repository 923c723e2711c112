//! Maintenance tasks. `docs/catalogue.md` says when to run them.

mod libpfm;
mod papi;
mod perfmon;
mod tables;
mod verify;
mod verify_intel;

use clap::Parser;
use pmu_exporter::perf_json;
use std::path::PathBuf;

/// SOURCES is a directory that xtask/fetch-sources has filled.
#[derive(Parser)]
enum Task {
    /// Write data/perf, data/libpfm4, data/papi and data/SOURCES anew
    Tables { sources: PathBuf },
    /// Compare a built exporter with libpfm4's own encoder, on every PMU
    Verify { sources: PathBuf, exporter: PathBuf },
    /// Compare a built exporter with Intel's own event files, on every CPU
    VerifyIntel { sources: PathBuf, exporter: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Tables { sources } => tables::write(&sources),
        Task::Verify { sources, exporter } => verify::run(&sources, &exporter),
        Task::VerifyIntel { sources, exporter } => verify_intel::run(&sources, &exporter),
    }
}

fn data_dir() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("data")
}
