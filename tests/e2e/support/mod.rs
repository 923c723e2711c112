//! What the end-to-end tests share. `tests/support` has what the benchmarks and unit tests use too.

mod kubelet;
mod nobody;
mod pki;
mod prometheus;
pub mod receiver;
mod x86_model;

pub use kubelet::{Kubelet, Pod};
pub use nobody::Nobody;
pub use pki::Pki;
pub use prometheus::Prometheus;
pub use test_support::*;
pub use x86_model::X86Model;

use std::path::{Path, PathBuf};

pub const BINARY: &str = env!("CARGO_BIN_EXE_pmu-exporter");

/// Cargo gives the binary's path to this package only, so `tests/support` cannot have this method.
pub trait StartBinary {
    /// Every scrape takes a reading of its own.
    fn start(config: &str) -> Self;
}

impl StartBinary for Exporter {
    fn start(config: &str) -> Exporter {
        Exporter::start_as(command(BINARY), config)
    }
}

/// Ends the test, saying that it skipped, unless the condition holds. In CI it fails instead.
macro_rules! need {
    ($condition:expr, $what:expr) => {
        if !$condition {
            return $crate::support::skip($what);
        }
    };
}
pub(crate) use need;

macro_rules! need_root {
    () => {
        $crate::support::need!($crate::support::is_root(), "root")
    };
}
pub(crate) use need_root;

/// The conformance suite: makes a test for each engine of functions that take the engine's name.
macro_rules! under_both_engines {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {
        mod bpf {
            $(#[test] $(#[$attribute])* fn $name() { super::$name("bpf") })+
        }
        mod perf {
            $(#[test] $(#[$attribute])* fn $name() { super::$name("perf") })+
        }
    };
}
pub(crate) use under_both_engines;

/// The path that a rig prints once it has set itself up.
pub fn rig(name: &str) -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rigs").join(name);
    Outcome::of(&mut command(script)).succeeded().stdout.trim().into()
}

/// Nothing listens there yet.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// With [`long_named_children`], these make a large answer.
pub const EIGHT_EVENTS: &str = "faults, faults:u, faults:k, cs, cs:u, cs:k, migrations, task-clock";

pub fn long_named_children(parent: &Cgroup, count: usize) -> Vec<Cgroup> {
    (0..count).map(|n| parent.child(format!("{n:0250}"))).collect()
}

/// Runs the exporter to its end.
pub fn run(args: &[&str]) -> Outcome {
    Outcome::of(command(BINARY).args(args))
}

/// The same, with a config.
pub fn run_with(config: &str, args: &[&str]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    run(&[args, &["--config", file.path().to_str().unwrap()]].concat())
}

#[track_caller]
pub fn assert_within(percent: f64, expected: f64, measured: f64, what: &str) {
    let error = (measured / expected - 1.0) * 100.0;
    println!("{what}: {measured} against {expected}, {error:+.4}%");
    assert!(error.abs() <= percent, "{what}: {measured} is not within {percent}% of {expected}");
}
