//! Counts CPU performance events per CPU and per cgroup, for Prometheus and OpenTelemetry.
//!
//! The crate is a program only. Its Rust items are internal, and may change in any release.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod app;
mod catalog;
mod cgroup;
mod cli;
mod collect;
mod config;
mod export;
mod host;
mod http;
mod metrics;
mod model;
mod perf;
mod plan;
mod setup;
#[cfg(test)]
mod testing;
mod tls;
mod workload;

fn main() -> std::process::ExitCode {
    perf::use_one_heap();
    perf::use_built_in_name_service();
    cli::run()
}
