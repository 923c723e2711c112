//! What each cgroup has used, summed over the rows that the program has kept for it. Pure.

use super::sizes::TIME_WORDS;
use crate::model::Sums;
use foldhash::HashMap;

/// In place of a cgroup's id, for the time in which a CPU had no task to run.
pub const IDLE: u64 = u64::MAX;
/// The same for cgroups that found no room.
pub(super) const OVERFLOW: u64 = u64::MAX - 1;

pub struct Charge<'a> {
    pub cgroup: u64,
    /// 0 unless charges are kept by CPU.
    pub cpu: u32,
    /// As [`super::group_ranges`] lays them out.
    pub counts: &'a [u64],
}

pub struct Charges {
    sums: Sums<(u64, u32)>,
    parents: HashMap<u64, u64>,
}

impl Charges {
    /// Each charge has `width` counts.
    pub fn new(width: usize) -> Charges {
        Charges { sums: Sums::new(width), parents: HashMap::default() }
    }

    /// `counts` are those from `first` on.
    pub fn add(&mut self, cgroup: u64, cpu: u32, first: usize, counts: &[u64]) {
        if counts.iter().any(|&count| count > 0) {
            self.sums.add((cgroup, cpu), first, counts);
        }
    }

    pub fn set_parent(&mut self, cgroup: u64, parent: u64) {
        self.parents.insert(cgroup, parent);
    }

    /// Known for each charged cgroup and its ancestors, unless there was no room. The root's is 0.
    pub fn parent_of(&self, cgroup: u64) -> Option<u64> {
        self.parents.get(&cgroup).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = Charge<'_>> {
        self.sums.iter().map(|((cgroup, cpu), counts)| Charge { cgroup, cpu, counts })
    }

    /// For a group whose two times come from clocks that NTP may part by up to 1/2000.
    pub(super) fn ignore_drift(&mut self, first_count: usize) {
        for counts in self.sums.counts_mut() {
            if let [enabled, running] = &mut counts[first_count..][..TIME_WORDS]
                && enabled.abs_diff(*running) < *enabled / 1000
            {
                *running = *enabled;
            }
        }
    }

    pub fn clear(&mut self) {
        self.sums.clear();
        self.parents.clear();
    }
}
