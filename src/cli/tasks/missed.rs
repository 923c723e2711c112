//! Finds the parents of processes that no reading has seen.
//!
//! A parent that waits for a child gets its page faults, of which every process has some. Where that
//! total rises, and no child with a row has gone, the child had none.

use crate::model::CompactSort;
use procfs::process::Stat;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct MissedChildren {
    /// Each process that has had a row, until its parent has waited for it.
    known: BTreeMap<i32, Stat>,
    /// Those that may have waited for one at the last look. Their totals can show that only now.
    waiters: BTreeSet<i32>,
}

impl MissedChildren {
    pub fn note_row(&mut self, stat: Stat) {
        self.known.insert(stat.pid, stat);
    }

    /// Those that have had such children since the last call.
    pub fn parents(&mut self, stat_of: impl Fn(i32) -> Option<Stat>) -> Vec<Stat> {
        // A parent is read first, so its total never has a child that still seems to be there.
        let mut by_age = Vec::from_iter(self.known.values());
        by_age.order_by_key(|stat| stat.starttime);
        let now = BTreeMap::from_iter(by_age.into_iter().filter_map(|old| {
            Some((old.pid, stat_of(old.pid).filter(|new| new.starttime == old.starttime)?))
        }));
        let before = std::mem::replace(&mut self.known, now);
        let is_alive = |pid| self.known.get(&pid).is_some_and(|stat| stat.state != 'Z');
        let mut waiters = BTreeSet::new();
        for gone in before.values().filter(|stat| !self.known.contains_key(&stat.pid)) {
            // An orphan goes to one of its ancestors.
            let levels = if is_alive(gone.ppid) { 1 } else { before.len() };
            let up = |pid: &i32| Some(before.get(pid)?.ppid);
            waiters.extend(std::iter::successors(Some(gone.ppid), up).take(levels));
        }
        let earlier = std::mem::replace(&mut self.waiters, waiters);
        let has_missed = |stat: &&Stat| {
            stat.cminflt > before[&stat.pid].cminflt
                && !earlier.contains(&stat.pid)
                && !self.waiters.contains(&stat.pid)
        };
        self.known.values().filter(has_missed).cloned().collect()
    }
}
