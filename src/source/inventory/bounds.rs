//! How much of the tree is followed, so that no workload can fill the exporter's memory. Pure.
//!
//! A watch keeps a directory's inode in the kernel, at the exporter's expense. A cgroup past these
//! bounds costs nothing, and both engines count its work for the cgroups above it.

use super::selection::Selection;
use crate::model::text::path_text;
use crate::model::workload::{in_pod, is_workload};
use foldhash::HashMap;
use std::path::Path;

const MAX_DEPTH: usize = 32;
/// As a label has it. That is about twice the path of a pod in a kind node in a pod.
const MAX_PATH_BYTES: usize = 1024;
/// A cgroup counts once for each of these that its path has begun.
const PATH_BYTES_PER_WEIGHT: usize = 512;
/// Some bounds grow with `cgroups.limit`, but none shrinks with it below this.
const LEAST_SCALE: usize = 2000;
/// In one workload.
const MOST_UNSELECTED: usize = 1000;
/// So many a workload may have, whatever the others have.
const ASSURED: usize = 16;
/// For what all workloads have beyond that, on top of the scale.
const POOL: usize = 6000;
/// A container may come with a sandbox, a pod and a monitor.
const HOST_CGROUPS_PER_SERIES: usize = 4;

/// Cgroups that share their bounds: those below the cgroup with this id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// The root's children, or all below one of them that is in no workload.
    Host(u64),
    /// An outermost workload, or another cgroup that was handed to someone.
    Workload(u64),
}

impl Region {
    pub fn workload(self) -> Option<u64> {
        match self {
            Region::Host(_) => None,
            Region::Workload(id) => Some(id),
        }
    }

    /// The region of the children of a cgroup that is itself in this one.
    pub fn below(self, cgroup: &Path, id: u64) -> Region {
        // systemd delegates scopes as it does services. Slurm's holds all the jobs.
        let name = cgroup.file_name().unwrap_or_default().as_encoded_bytes();
        let is_scope = name.ends_with(b".scope") && !name.ends_with(b"slurmstepd.scope");
        match self {
            Region::Workload(_) => self,
            _ if is_scope || is_workload(cgroup) => Region::Workload(id),
            _ if cgroup.components().count() <= 2 => Region::Host(id),
            _ => self,
        }
    }
}

/// A region has a bound for each kind, so that a flood of the one leaves room for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub region: Region,
    /// It may get a series, or is a pod.
    is_wanted: bool,
}

/// What following one cgroup takes.
#[derive(Clone, Copy)]
pub struct Charge {
    pub account: Account,
    weight: usize,
}

pub enum Refusal {
    TooDeep,
    Full(Account),
}

pub struct Bounds {
    selection: Selection,
    scale: usize,
    used: HashMap<Account, usize>,
    pooled: usize,
}

impl Bounds {
    pub fn new(selection: Selection, limit: usize) -> Bounds {
        Bounds { selection, scale: limit.max(LEAST_SCALE), used: HashMap::default(), pooled: 0 }
    }

    /// For a cgroup that is followed in any case.
    pub fn charge_for(&self, cgroup: &Path, region: Region) -> Charge {
        let is_wanted = is_workload(cgroup)
            || in_pod(cgroup).is_some_and(|pod| pod.is_pod)
            || self.selection.selects(cgroup, || false);
        Charge { account: Account { region, is_wanted }, weight: weight(cgroup) }
    }

    pub fn admit(&self, cgroup: &Path, region: Region) -> Result<Charge, Refusal> {
        if cgroup.components().count() > MAX_DEPTH + 1 || path_text(cgroup).len() > MAX_PATH_BYTES {
            return Err(Refusal::TooDeep);
        }
        let charge = self.charge_for(cgroup, region);
        let has_room = self.room(charge.account) >= charge.weight;
        has_room.then_some(charge).ok_or(Refusal::Full(charge.account))
    }

    /// Whether an account that was full has enough room again to be worth a new listing.
    pub fn has_recovered(&self, account: Account) -> bool {
        self.used(account) == 0 || self.room(account) >= self.most(account) / 4
    }

    pub fn add(&mut self, Charge { account, weight }: Charge) {
        self.set_used(account, self.used(account) + weight);
    }

    pub fn remove(&mut self, Charge { account, weight }: Charge) {
        self.set_used(account, self.used(account) - weight);
    }

    /// Of all that is followed.
    pub fn total_weight(&self) -> usize {
        self.used.values().sum()
    }

    fn used(&self, account: Account) -> usize {
        self.used.get(&account).copied().unwrap_or(0)
    }

    fn set_used(&mut self, account: Account, used: usize) {
        let before = match used {
            0 => self.used.remove(&account),
            _ => self.used.insert(account, used),
        };
        if account.region.workload().is_some() {
            self.pooled += used.saturating_sub(ASSURED);
            self.pooled -= before.unwrap_or(0).saturating_sub(ASSURED);
        }
    }

    fn most(&self, account: Account) -> usize {
        match account.region {
            Region::Host(_) => self.scale.saturating_mul(HOST_CGROUPS_PER_SERIES),
            Region::Workload(_) if account.is_wanted => self.scale,
            Region::Workload(_) => MOST_UNSELECTED,
        }
    }

    fn room(&self, account: Account) -> usize {
        let used = self.used(account);
        let in_pool = self.scale.saturating_add(POOL).saturating_sub(self.pooled);
        let shared = account.region.workload().map(|_| ASSURED.saturating_sub(used).max(in_pool));
        self.most(account).saturating_sub(used).min(shared.unwrap_or(usize::MAX))
    }
}

pub fn weight(cgroup: &Path) -> usize {
    path_text(cgroup).len().div_ceil(PATH_BYTES_PER_WEIGHT)
}

/// For the series inside one workload, running or ended, by their weight. That is half of what the
/// store keeps of ended ones, so the others' are not pushed out. Who lists the cgroups with
/// `include` gets them all.
pub fn series_allowance(selection: &Selection, limit: usize) -> usize {
    if selection.is_recursive() { usize::MAX } else { limit.max(LEAST_SCALE) / 2 }
}
