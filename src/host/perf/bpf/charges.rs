//! What each cgroup has used, summed over the rows that the program has kept for it. Pure.

use super::sizes::TIME_WORDS;
use crate::model::Sums;
use foldhash::HashMap;

/// In place of a cgroup's id, for the time in which a CPU had no task to run.
pub const IDLE: u64 = u64::MAX;
/// The same for cgroups that found no room.
pub const OVERFLOW: u64 = u64::MAX - 1;
/// The same for what the counters have gained between the windows. Its sample is one of bare readings.
pub const UNREAD: u64 = u64::MAX - 3;
/// In place of a CPU, for all that have used the shared map, whose rows do not tell them apart.
pub(super) const POOL: u32 = u32::MAX;

/// The words that follow a charge's counts in [`Charges::windows`]. Also in the C code.
pub mod window_word {
    /// In an owner's row: the nanoseconds of its unread turns.
    pub const UNREAD_SHORT: usize = 0;
    pub const UNREAD_LONG: usize = 1;
    /// In a sample: the turns' nanoseconds without the readings, which are weighted as the counts are.
    pub const TIME: usize = 0;
    pub const WEIGHT: usize = 1;
    pub const TURNS: usize = 2;
    pub const COUNT: usize = 3;
}

/// Each kind has a sample of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Turns {
    Short,
    Long,
}

impl Turns {
    /// The id of the row with an owner's sample of them.
    pub fn sample_of(self, owner: u64) -> u64 {
        owner ^ if self == Turns::Short { 1 << 62 } else { 1 << 61 }
    }
}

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
    /// All rows of the CPUs that have left turns unread, with the samples.
    windows: Sums<(u64, u32)>,
    /// What [`Self::add_estimate`] has beside the counts.
    unmeasured: Sums<(u64, u32)>,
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
            windows: Sums::new(width + window_word::COUNT),
            unmeasured: Sums::new(width),
            pairs: Sums::new(1),
            parents: HashMap::default(),
            earlier_parents: HashMap::default(),
        }
    }

    /// Whether the id is one of those that are charged, and not of a sample or of [`UNREAD`].
    pub fn is_owner(id: u64) -> bool {
        matches!(id >> 61, 0b000 | 0b111) && id != UNREAD
    }

    /// `counts` are those from `first` on.
    pub fn add(&mut self, cgroup: u64, cpu: u32, first: usize, counts: &[u64]) {
        if counts.iter().any(|&count| count > 0) {
            self.sums.add((cgroup, cpu), first, counts);
        }
    }

    pub fn add_to_windows(&mut self, id: u64, cpu: u32, first: usize, counts: &[u64]) {
        self.windows.add((id, cpu), first, counts);
    }

    pub fn windows(&self) -> impl Iterator<Item = Charge<'_>> {
        charges_of(&self.windows)
    }

    /// Takes them, and lets `divide` add the estimates that they give.
    pub fn settle_windows(&mut self, divide: impl FnOnce(&Sums<(u64, u32)>, &mut Charges)) {
        let mut windows = std::mem::replace(&mut self.windows, Sums::new(1));
        divide(&windows, self);
        windows.clear();
        self.windows = windows;
    }

    /// In each group's words of `unmeasured`, the enabled time is what has no estimate, and the running
    /// time what `counts` have of it without a reading.
    pub fn add_estimate(&mut self, cgroup: u64, cpu: u32, counts: &[u64], unmeasured: &[u64]) {
        self.sums.add((cgroup, cpu), 0, counts);
        self.add_on_cpu(cgroup, cpu, counts);
        self.unmeasured.add((cgroup, cpu), 0, unmeasured);
    }

    pub fn unmeasured(&self) -> impl Iterator<Item = Charge<'_>> {
        charges_of(&self.unmeasured)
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
        charges_of(&self.on_each_cpu)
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
        charges_of(&self.sums)
    }

    pub(super) fn ignore_drift(&mut self) {
        for counts in self.sums.counts_mut().chain(self.windows.counts_mut()) {
            self.time_words.iter().for_each(|&first| ignore_drift(&mut counts[first..]));
        }
    }

    pub fn clear(&mut self) {
        if self.pairs().next().is_some() {
            std::mem::swap(&mut self.parents, &mut self.earlier_parents);
        }
        self.sums.clear();
        self.on_each_cpu.clear();
        self.unmeasured.clear();
        self.pairs.clear();
        self.parents.clear();
    }
}

fn charges_of(sums: &Sums<(u64, u32)>) -> impl Iterator<Item = Charge<'_>> {
    sums.iter().map(|((cgroup, cpu), counts)| Charge { cgroup, cpu, counts })
}

/// For the words of a group whose two times come from clocks that NTP may part by up to 1/2000.
pub(super) fn ignore_drift(words: &mut [u64]) {
    if let [enabled, running] = &mut words[..TIME_WORDS]
        && enabled.abs_diff(*running) < *enabled / 1000
    {
        *running = *enabled;
    }
}
