//! Which selected cgroup gets a series next, and which gives its series up. Pure.
//!
//! A workload chooses the cgroups inside its own. So those come after all others, and the workloads
//! share evenly what is left. One without a series loses no work: that is in the series above it.

use super::bounds::weight;
use super::path_map::ByBytes;
use super::tree::Cgroup;
use crate::store::SeriesId;
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::path::Path;
use std::sync::Arc;

/// The workload that a cgroup is inside, or `None` for all that are inside none.
pub type Owner = Option<u64>;

#[derive(Default)]
pub struct Shares {
    /// Selected, but not counted. Those whose path still has a series come first.
    waiting: BTreeMap<Owner, BTreeSet<(IsNew, ByBytes)>>,
    workloads: HashMap<u64, Share>,
    pub allowance: usize,
}

type IsNew = bool;

/// The series inside one workload.
#[derive(Default)]
struct Share {
    running: BTreeSet<Arc<Path>>,
    /// All that the store has, and the sum of their weights.
    stored: HashMap<Arc<Path>, SeriesId>,
    weight: usize,
}

/// The owners that have cgroups waiting, the one with the fewest series first.
pub struct Turns(BinaryHeap<Reverse<(usize, Owner)>>);

impl Turns {
    pub fn next(&mut self) -> Option<Owner> {
        self.0.pop().map(|Reverse((_, owner))| owner)
    }

    pub fn push(&mut self, owner: Owner, shares: &Shares) {
        self.0.push(Reverse((shares.running(owner), owner)));
    }
}

impl Shares {
    pub fn wait(&mut self, cgroup: &Cgroup) {
        self.stop_waiting(cgroup);
        let is_new = !self.is_stored(cgroup);
        self.waiting
            .entry(cgroup.owner)
            .or_default()
            .insert((is_new, ByBytes(cgroup.path.clone())));
    }

    fn stop_waiting(&mut self, Cgroup { path, owner, .. }: &Cgroup) {
        let Some(waiting) = self.waiting.get_mut(owner) else { return };
        [false, true]
            .into_iter()
            .for_each(|is_new| _ = waiting.remove(&(is_new, ByBytes(path.clone()))));
        if waiting.is_empty() {
            self.waiting.remove(owner);
        }
    }

    pub fn count_waiting(&self) -> usize {
        self.waiting.values().map(BTreeSet::len).sum()
    }

    pub fn turns(&self) -> Turns {
        let mut turns = Turns(BinaryHeap::new());
        self.waiting.keys().for_each(|&owner| turns.push(owner, self));
        turns
    }

    pub fn pop_waiting(&mut self, owner: Owner) -> Option<Arc<Path>> {
        let (_, ByBytes(path)) = self.waiting.get_mut(&owner)?.pop_first()?;
        if self.waiting[&owner].is_empty() {
            self.waiting.remove(&owner);
        }
        Some(path)
    }

    pub fn is_within_allowance(&self, cgroup: &Cgroup) -> bool {
        let fits = |share: &Share| share.weight + weight(&cgroup.path) <= self.allowance;
        self.share(cgroup.owner).is_none_or(fits) || self.is_stored(cgroup)
    }

    /// The cgroup that should give up its series for one of `owner`'s.
    pub fn victim_for(&self, owner: Owner) -> Option<&Arc<Path>> {
        let (_, most) =
            self.workloads.iter().max_by_key(|(id, share)| (share.running.len(), *id))?;
        // With only one more, the two would take the series from each other for ever.
        most.running
            .last()
            .filter(|_| owner.is_none() || most.running.len() > self.running(owner) + 1)
    }

    pub fn note_series(&mut self, cgroup: &Cgroup, series: SeriesId, is_running: bool) {
        let Some(share) = cgroup.owner.map(|id| self.workloads.entry(id).or_default()) else {
            return;
        };
        if share.stored.insert(cgroup.path.clone(), series).is_none() {
            share.weight += weight(&cgroup.path);
        }
        share.running.extend(is_running.then(|| cgroup.path.clone()));
    }

    /// It neither waits nor is counted any more.
    pub fn leave(&mut self, cgroup: &Cgroup) {
        self.stop_waiting(cgroup);
        let share = cgroup.owner.and_then(|id| self.workloads.get_mut(&id));
        share.into_iter().for_each(|share| _ = share.running.remove(&cgroup.path));
    }

    /// All [`Self::leave`].
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.workloads.values_mut().for_each(|share| share.running.clear());
    }

    /// Gives the workloads back what their expired series took.
    pub fn keep_only(&mut self, is_stored: impl Fn(SeriesId) -> bool) {
        self.workloads.retain(|_, share| {
            let gone = share.stored.extract_if(|_, series| !is_stored(*series));
            share.weight -= gone.map(|(path, _)| weight(&path)).sum::<usize>();
            !share.stored.is_empty()
        });
    }

    fn share(&self, owner: Owner) -> Option<&Share> {
        self.workloads.get(&owner?)
    }

    fn running(&self, owner: Owner) -> usize {
        self.share(owner).map_or(0, |share| share.running.len())
    }

    fn is_stored(&self, cgroup: &Cgroup) -> bool {
        self.share(cgroup.owner).is_some_and(|share| share.stored.contains_key(&cgroup.path))
    }
}

/// The order in which these would get a series at a start, without those past the allowance.
pub fn in_turn<'a>(cgroups: impl Iterator<Item = &'a Cgroup>, allowance: usize) -> Vec<&'a Cgroup> {
    let mut taken = HashMap::<u64, (usize, usize)>::default();
    let with_turn = |cgroup: &'a Cgroup| {
        let Some(owner) = cgroup.owner else { return Some((0, cgroup)) };
        let (count, total) = taken.entry(owner).or_default();
        (*count, *total) = (*count + 1, *total + weight(&cgroup.path));
        (*total <= allowance).then_some((*count, cgroup))
    };
    let mut all = Vec::from_iter(cgroups.filter_map(with_turn));
    all.sort_by_key(|(turn, _)| *turn);
    all.into_iter().map(|(_, cgroup)| cgroup).collect()
}
