//! What the unit tests, the end-to-end tests and the benchmarks share.
#![expect(clippy::new_without_default, reason = "`Cgroup::new` changes the machine")]

pub mod cgroup;
mod exporter;
mod memory_limit;
pub mod needs;
mod pods;
mod scheduler_trace;
mod scrape;
mod task;
mod tmux;
mod workload;

pub use cgroup::*;
pub use exporter::*;
pub use memory_limit::*;
pub use needs::*;
pub use pods::*;
pub use scheduler_trace::*;
pub use scrape::*;
pub use task::*;
pub use tmux::*;
pub use workload::*;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// Counts and cgroups are system-wide, so tests that start programs or make cgroups take turns,
/// across processes too. A turn ends with its thread.
fn take_turn() {
    thread_local!(static TURN: File = {
        let file = File::open(std::env::current_exe().unwrap()).unwrap();
        file.lock().unwrap();
        file
    });
    TURN.with(|_| ());
}

pub fn command(program: impl AsRef<Path>) -> Command {
    take_turn();
    Command::new(program.as_ref())
}

/// A release build, where `RELEASE_BINARY` names one.
pub fn release_binary() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("RELEASE_BINARY")?).canonicalize().unwrap())
}

pub fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    config.timeout_global(Some(Duration::from_secs(120))).build().new_agent()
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
