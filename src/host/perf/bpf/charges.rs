//! What each cgroup has used, summed over the rows that the program has kept for it. Pure.

use super::sizes::TIME_WORDS;
use crate::model::Sums;
use foldhash::HashMap;

/// In place of a cgroup's id, for the time in which a CPU had no task to run.
pub const IDLE: u64 = u64::MAX;
/// The same for cgroups that found no room.
pub(super) const OVERFLOW: u64 = u64::MAX - 1;

/// A cgroup that has had a CPU for less than this may have met only some of the groups there.
const BRIEF_NS: u64 = 100_000_000;

pub struct Charge<'a> {
    pub cgroup: u64,
    /// 0 unless charges are kept by CPU.
    pub cpu: u32,
    /// As [`super::group_ranges`] lays them out, and then the scheduler's words.
    pub counts: &'a [u64],
}

/// How long tasks of one cgroup have waited while another had the CPU.
pub struct Pair {
    pub waiter: u64,
    pub runner: u64,
    pub cpu: u32,
    pub nanoseconds: u64,
}

pub struct Charges {
    sums: Sums<(u64, u32)>,
    /// The same by CPU, where some group can lose its counters. `time_words` are where those begin.
    on_each_cpu: Sums<(u64, u32)>,
    pub time_words: Vec<usize>,
    pairs: Sums<(u64, u64, u32)>,
    parents: HashMap<u64, u64>,
    /// As of the last drain, since a wait can be behind a cgroup that has not run since.
    earlier_parents: HashMap<u64, u64>,
}

impl Charges {
    /// In place of a cgroup's id, for all that have had a CPU only briefly.
    pub const BRIEF_OWNERS: u64 = OVERFLOW;

    /// Each charge has `width` counts.
    pub fn new(width: usize) -> Charges {
        Charges {
            sums: Sums::new(width),
            on_each_cpu: Sums::new(width),
            time_words: Vec::new(),
            pairs: Sums::new(1),
            parents: HashMap::default(),
            earlier_parents: HashMap::default(),
        }
    }

    /// `counts` are those from `first` on.
    pub fn add(&mut self, cgroup: u64, cpu: u32, first: usize, counts: &[u64]) {
        if counts.iter().any(|&count| count > 0) {
            self.sums.add((cgroup, cpu), first, counts);
        }
    }

    /// For a row of a CPU's own table, beside [`Self::add`].
    pub fn add_on_cpu(&mut self, cgroup: u64, cpu: u32, counts: &[u64]) {
        let enabled = self.time_words.iter().map(|&word| counts[word]).max().unwrap_or(0);
        if enabled > 0 {
            let is_brief = cgroup != IDLE && enabled < BRIEF_NS;
            let owner = if is_brief { Self::BRIEF_OWNERS } else { cgroup };
            self.on_each_cpu.add((owner, cpu), 0, counts);
        }
    }

    pub fn on_each_cpu(&self) -> impl Iterator<Item = Charge<'_>> {
        self.on_each_cpu.iter().map(|((cgroup, cpu), counts)| Charge { cgroup, cpu, counts })
    }

    pub fn add_pair(&mut self, Pair { waiter, runner, cpu, nanoseconds }: Pair) {
        self.pairs.add((waiter, runner, cpu), 0, &[nanoseconds]);
    }

    pub fn pairs(&self) -> impl Iterator<Item = Pair> {
        let all = self.pairs.iter();
        all.map(|((waiter, runner, cpu), sum)| Pair { waiter, runner, cpu, nanoseconds: sum[0] })
    }

    pub fn set_parent(&mut self, cgroup: u64, parent: u64) {
        self.parents.insert(cgroup, parent);
    }

    /// Known for each charged cgroup and its ancestors, unless there was no room. The root's is 0.
    pub fn parent_of(&self, cgroup: u64) -> Option<u64> {
        self.parents.get(&cgroup).or_else(|| self.earlier_parents.get(&cgroup)).copied()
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
        if self.pairs().next().is_some() {
            std::mem::swap(&mut self.parents, &mut self.earlier_parents);
        }
        self.sums.clear();
        self.on_each_cpu.clear();
        self.pairs.clear();
        self.parents.clear();
    }
}
