//! Lets the host scope have what the BPF engine has read anyway. So a reading interrupts each CPU once,
//! and both scopes have the same moment.

use super::counter::Delta;
use super::layout::{GroupLayout, ScopeLayout};
use super::missed_counts::MissedCounts;
use crate::host::perf::Errno;
use crate::host::perf::bpf::{TIME_WORDS, group_ranges};
use crate::model::{Attr, CpuList, lock};
use foldhash::HashMap;
use std::sync::Mutex;

/// The engine fills it when it is flushed, so it comes first in each reading.
#[derive(Default)]
pub struct LentCounts {
    pub missed: MissedCounts,
    groups: Vec<EngineGroup>,
    cpus: Mutex<HashMap<u32, LentCpu>>,
}

struct EngineGroup {
    attrs: Vec<Attr>,
    cpus: CpuList,
    first_word: usize,
}

#[derive(Default)]
struct LentCpu {
    /// In the words of a charge.
    gains: Vec<u64>,
    /// For each group: why it is not open.
    failures: Vec<Option<Errno>>,
}

/// One of the engine's groups, and the words of the counters that a group of the host's has too.
pub struct Loan {
    group: usize,
    words: Vec<usize>,
}

impl LentCounts {
    pub(super) fn new(engine: &ScopeLayout) -> LentCounts {
        let words = group_ranges(engine.groups.iter().map(|group| group.attrs.len()));
        let groups = engine.groups.iter().zip(words).map(|(group, words)| EngineGroup {
            attrs: group.attrs.clone(),
            cpus: group.cpus.clone(),
            first_word: words.start,
        });
        LentCounts { groups: groups.collect(), ..LentCounts::default() }
    }

    /// For each of `groups`, if the engine has all its counters. No group of the engine is lent twice.
    pub(super) fn loans(&self, groups: &[GroupLayout]) -> Vec<Option<Loan>> {
        let mut free = Vec::from_iter(self.groups.iter().enumerate());
        let mut lend = |wanted: &GroupLayout| {
            let (at, loan) = free.iter().enumerate().find_map(|(at, &(group, own))| {
                let word = |attr| own.attrs.iter().position(|known| known == attr);
                let words =
                    wanted.attrs.iter().map(|a| Some(own.first_word + TIME_WORDS + word(a)?));
                let words = words.collect::<Option<_>>().filter(|_| own.cpus == wanted.cpus)?;
                Some((at, Loan { group, words }))
            })?;
            free.remove(at);
            Some(loan)
        };
        groups.iter().map(&mut lend).collect()
    }

    pub(super) fn add(
        &self,
        cpu: u32,
        gains: &[u64],
        failures: impl Iterator<Item = Option<Errno>>,
    ) {
        let mut cpus = lock(&self.cpus);
        let own = cpus.entry(cpu).or_default();
        own.gains.resize(gains.len(), 0);
        own.gains.iter_mut().zip(gains).for_each(|(sum, gain)| *sum = sum.saturating_add(*gain));
        own.failures.splice(.., failures);
    }

    /// Adds the gain since the last call to `sum`, even if the group has been closed since.
    pub(super) fn take(&self, loan: &Loan, cpu: u32, sum: &mut Delta) -> Result<(), Errno> {
        let mut cpus = lock(&self.cpus);
        let own = cpus.get_mut(&cpu).ok_or(Errno::NODEV)?;
        let mut take = |word: usize| std::mem::take(&mut own.gains[word]);
        let times = [0, 1].map(|time| take(self.groups[loan.group].first_word + time));
        sum.add(times, &Vec::from_iter(loan.words.iter().copied().map(take)));
        own.failures[loan.group].map_or(Ok(()), Err)
    }
}
