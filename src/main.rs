//! Counts CPU performance events per CPU and per cgroup, and serves them to Prometheus.
//!
//! The crate is a program only. Its Rust items are internal, and may change in any release.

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
    cli::run()
}
