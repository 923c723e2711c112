//! Tracepoint ids, read on demand: a kernel has thousands.

use super::Mount;
use super::files::entries;
use crate::model::text::{did_you_mean, same_name};
use crate::model::{Cause, State};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Clone, Debug)]
pub struct Tracefs {
    /// The `events` directory, or why there is none to read.
    events: Result<PathBuf, State>,
    /// Listing them takes milliseconds, and each name that is missing asks for it.
    all: OnceLock<Vec<String>>,
}

impl Tracefs {
    pub(super) fn find(sysfs: &Path, mounts: &[Mount]) -> Tracefs {
        let usual = [sysfs.join("kernel/tracing"), sysfs.join("kernel/debug/tracing")];
        let mounted = mounts.iter().filter(|m| m.filesystem == "tracefs").map(|m| m.point.clone());
        let mut failure = State::from(Cause::NoTracefs);
        for dir in usual.into_iter().chain(mounted).map(|root| root.join("events")) {
            match dir.read_dir() {
                Ok(_) => return Tracefs { events: Ok(dir), all: OnceLock::new() },
                Err(e) if e.kind() == ErrorKind::PermissionDenied => failure = denied(&dir),
                Err(_) => {}
            }
        }
        Tracefs { events: Err(failure), all: OnceLock::new() }
    }

    /// The kernel's own spelling of a tracepoint, and its id.
    pub fn lookup(&self, subsystem: &str, name: &str) -> Result<(String, u64), State> {
        let events = self.events.as_ref().map_err(State::clone)?;
        let child = |dir: &Path, wanted| entries(dir).into_iter().find(|e| same_name(&e.0, wanted));
        let found = child(events, subsystem)
            .and_then(|(subsystem, dir)| Some((subsystem, child(&dir, name)?)));
        let lacking = || {
            let (name, all) = (
                format!("{subsystem}:{name}"),
                self.all.get_or_init(|| self.names().unwrap_or_default()),
            );
            let hint = did_you_mean(&name, all.iter().map(String::as_str));
            State::unsupported(format!("this kernel has no tracepoint {name}{hint}"))
        };
        let (subsystem, (name, dir)) = found.ok_or_else(lacking)?;
        let file = dir.join("id");
        match std::fs::read_to_string(&file) {
            Err(e) if e.kind() == ErrorKind::PermissionDenied => Err(denied(&file)),
            id => (id.ok().and_then(|id| id.trim().parse().ok()))
                .map(|id| (format!("{subsystem}:{name}"), id))
                .ok_or_else(lacking),
        }
    }

    /// Every `subsystem:name`, sorted.
    pub fn names(&self) -> Result<Vec<String>, State> {
        let subsystems = entries(self.events.as_ref().map_err(State::clone)?);
        let names = subsystems.into_iter().flat_map(|(subsystem, dir)| {
            let tracepoints = entries(&dir).into_iter().filter(|(_, dir)| dir.join("id").exists());
            tracepoints.map(move |(name, _)| format!("{subsystem}:{name}"))
        });
        Ok(names.collect())
    }
}

fn denied(path: &Path) -> State {
    Cause::TracefsDenied(path.into()).into()
}
