//! What the tests share.

mod cgroup;
mod exporter;
mod needs;
mod pki;
mod prometheus;
pub mod receiver;
mod scrape;
mod workload;
mod x86_model;

pub use cgroup::Cgroup;
pub use exporter::{Exporter, Process};
pub use needs::{has_program, is_root, skip};
pub use pki::Pki;
pub use prometheus::Prometheus;
pub use scrape::Scrape;
pub use workload::{Pinned, SPIN, cpus, finish, spin, start_spin};
pub use x86_model::X86Model;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub const BINARY: &str = env!("CARGO_BIN_EXE_pmu-exporter");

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

/// Counts and cgroups are system-wide, so tests that start programs or make cgroups take turns,
/// across processes too. A turn ends with its thread.
fn take_turn() {
    thread_local!(static TURN: File = {
        let file = File::open(BINARY).unwrap();
        file.lock().unwrap();
        file
    });
    TURN.with(|_| ());
}

pub fn command(program: impl AsRef<Path>) -> Command {
    take_turn();
    Command::new(program.as_ref())
}

/// The path that a rig prints once it has set itself up.
pub fn rig(name: &str) -> PathBuf {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rigs").join(name);
    Outcome::of(&mut command(script)).succeeded().stdout.trim().into()
}

/// A release build, where `RELEASE_BINARY` names one.
pub fn release_binary() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("RELEASE_BINARY")?).canonicalize().unwrap())
}

pub fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(120))).build().new_agent()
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

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
        Outcome { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeded(self) -> Outcome {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|e| panic!("{e}: {}", self.stderr))
    }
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
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_within(percent: f64, expected: f64, measured: f64, what: &str) {
    let error = (measured / expected - 1.0) * 100.0;
    println!("{what}: {measured} against {expected}, {error:+.4}%");
    assert!(error.abs() <= percent, "{what}: {measured} is not within {percent}% of {expected}");
}
