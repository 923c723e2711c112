//! Counts CPU performance events per CPU and per cgroup, for Prometheus and OpenTelemetry.
//!
//! This crate is a program. The library exists only so that the program, `cargo xtask` and the
//! fuzzer can share code. All its items are internal, and may change in any release.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]
// What this feature makes public no longer counts as dead code.
#![cfg_attr(feature = "fuzzing", allow(unfulfilled_lint_expectations))]

// It is there only to keep a large part of `url` out.
use idna_adapter as _;

mod app;
mod catalog;
mod cli;
mod client;
mod config;
mod derive;
mod diagnose;
mod export;
mod host;
mod http;
mod model;
mod plan;
mod proof;
mod source;
mod store;
mod stored;
#[cfg(any(test, feature = "fuzzing"))]
mod testing;

/// For `cargo xtask`, which writes the event tables.
#[doc(hidden)]
pub use catalog::perf_json;

/// For `tests/page`, which shows the page what is derived from recorded readings.
#[doc(hidden)]
pub use {
    derive::{Interval, Overview, Status},
    http::Verdicts,
};

/// For `fuzz/`.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::catalog::{Catalog, CpuType, set_members};
    pub use crate::config::ConfigFile;
    pub use crate::host::{CpuId, Format, Host};
    pub use crate::model::text::{path_text, snake_case};
    pub use crate::model::workload::{LogLink, Pods};
    pub use crate::model::{CpuList, Engine, Event};
    pub use crate::plan::expected_coverage;
    pub use crate::source::{cost, plan};
    pub use crate::testing::*;
}

/// The whole program.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    host::perf::use_one_heap();
    host::perf::use_built_in_name_service();
    cli::run()
}
