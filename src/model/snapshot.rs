//! One reading of everything, which every output is made from.

use super::{CgroupState, Encoding, Engine, Event, Rows, Scope, State};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub type Labels = Arc<[(&'static str, String)]>;

#[derive(Debug)]
pub struct Snapshot {
    pub taken: SystemTime,
    pub scopes: Vec<ScopeReport>,
    /// The labels of `pmu_cpu_info`.
    pub cpus: Arc<[Labels]>,
    /// Present while cgroups are counted.
    pub cgroups: Option<CgroupReport>,
    pub read_duration: Duration,
    pub read_errors: u64,
}

#[derive(Debug)]
pub struct CgroupReport {
    pub engine: Engine,
    pub mishaps: Option<Mishaps>,
    pub by_state: [(CgroupState, usize); 4],
}

/// How often the BPF engine could not charge exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mishaps {
    pub map_full: u64,
    pub missed_switches: u64,
}

impl std::ops::Add for Mishaps {
    type Output = Mishaps;

    fn add(self, other: Mishaps) -> Mishaps {
        Mishaps {
            map_full: self.map_full + other.map_full,
            missed_switches: self.missed_switches + other.missed_switches,
        }
    }
}

#[derive(Debug)]
pub struct ScopeReport {
    pub scope: Scope,
    pub events: Vec<EventReport>,
    /// The groups that have coverage, in the order of [`super::Row::coverage`].
    pub groups: Arc<[String]>,
    pub rows: Rows,
    /// When each event was first counted, and then each group. A series starts no earlier.
    pub since: Vec<SystemTime>,
}

#[derive(Clone, Debug)]
pub struct EventReport {
    pub event: Arc<Event>,
    pub state: State,
    pub placements: Arc<[Placement]>,
}

/// Where and how an event was opened.
#[derive(Clone, Debug)]
pub struct Placement {
    pub pmu: String,
    pub group: String,
    pub encoding: Encoding,
}

/// Nanoseconds for which a group wanted counters, and had them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub enabled: u64,
    pub running: u64,
}

impl CgroupReport {
    pub fn count(&self, state: CgroupState) -> usize {
        self.by_state.iter().find(|(own, _)| *own == state).map_or(0, |(_, count)| *count)
    }
}

impl Snapshot {
    /// Roughly how many series it makes.
    pub fn size(&self) -> usize {
        let of_scope = |scope: &ScopeReport| {
            (scope.rows.iter().len() + 2) * (scope.events.len() + 2 * scope.groups.len())
        };
        self.cpus.len() + self.scopes.iter().map(of_scope).sum::<usize>()
    }

    pub fn events(&self) -> impl Iterator<Item = (Scope, &EventReport)> {
        self.scopes
            .iter()
            .flat_map(|report| report.events.iter().map(|event| (report.scope, event)))
    }
}
