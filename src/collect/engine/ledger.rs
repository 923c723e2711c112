//! Rolls the BPF program's charges up to the cgroups that are counted. Pure.

use crate::perf::bpf::{CHUNK_WIDTH, Charge};
use crate::perf::{CounterGroup, Errno, Reading};
use foldhash::{HashMap, HashSet};
use std::cell::Cell;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};

/// A group's enabled and running time come before its values.
const TIMES: usize = 2;

/// Some of a group's counters, which the program keeps in one entry.
pub struct Chunk {
    pub group: usize,
    pub counters: Range<usize>,
}

/// One cgroup's totals: for each CPU that is kept apart, the words of each group.
type Account = [Cell<u64>];

pub struct Ledger {
    pub chunks: Vec<Chunk>,
    /// Each group's words among those of one CPU.
    groups: Vec<Range<usize>>,
    /// The CPUs that are kept apart, in order; or 0 alone.
    cpus: Vec<u32>,
    /// By cgroup id. An account ends with its last view.
    accounts: HashMap<u64, Weak<Account>>,
    /// The cgroups whose accounts have changed.
    pub changed: HashSet<u64>,
}

struct View {
    account: Rc<Account>,
    words: Range<usize>,
}

impl Ledger {
    /// `sizes` has the number of counters in each group.
    pub fn new(sizes: impl Iterator<Item = usize>, cpus: Vec<u32>) -> Ledger {
        let (mut chunks, mut groups) = (Vec::new(), Vec::<Range<usize>>::new());
        for (group, size) in sizes.enumerate() {
            let chunk = |first| Chunk { group, counters: first..size.min(first + CHUNK_WIDTH) };
            chunks.extend((0..size).step_by(CHUNK_WIDTH).map(chunk));
            let start = groups.last().map_or(0, |earlier| earlier.end);
            groups.push(start..start + TIMES + size);
        }
        Ledger { chunks, groups, cpus, accounts: HashMap::default(), changed: HashSet::default() }
    }

    fn words_per_cpu(&self) -> usize {
        self.groups.last().map_or(0, |last| last.end)
    }

    fn words(&self, group: usize, cpu: u32) -> Range<usize> {
        let start = self.cpus.binary_search(&cpu).unwrap_or(0) * self.words_per_cpu();
        start + self.groups[group].start..start + self.groups[group].end
    }

    /// Starts an account at zero, and returns what opens its groups by index and CPU.
    pub fn open(&mut self, cgroup: u64) -> impl Fn(usize, u32) -> Box<dyn CounterGroup> {
        let account: Rc<Account> =
            vec![Cell::new(0); self.cpus.len() * self.words_per_cpu()].into();
        // Only before the map would grow, so that the cost is constant for each account.
        if self.accounts.len() == self.accounts.capacity() {
            self.accounts.retain(|_, account| account.strong_count() > 0);
            self.changed.retain(|id| self.accounts.contains_key(id));
            self.accounts.reserve(self.accounts.len());
        }
        self.accounts.insert(cgroup, Rc::downgrade(&account));
        move |group, cpu| Box::new(View { account: account.clone(), words: self.words(group, cpu) })
    }

    /// Adds each charge to its cgroup and to all above it.
    pub fn post(&mut self, charges: &[Charge]) {
        let firsts = charges.iter().filter(|charge| charge.chunk == 0);
        let parents: HashMap<_, _> = firsts.map(|charge| (charge.cgroup, charge.parent)).collect();
        for charge in
            charges.iter().filter(|charge| charge.enabled > 0 || charge.values != [0; CHUNK_WIDTH])
        {
            let Chunk { group, counters } = &self.chunks[charge.chunk];
            // Every chunk has its group's times.
            let times = if counters.start == 0 { [charge.enabled, charge.running] } else { [0; 2] };
            let lineage = std::iter::successors(Some(charge.cgroup), |id| parents.get(id).copied());
            for (id, account) in
                lineage.filter_map(|id| Some((id, self.accounts.get(&id)?.upgrade()?)))
            {
                self.changed.insert(id);
                let (own_times, values) = account[self.words(*group, charge.cpu)].split_at(TIMES);
                let rises = own_times
                    .iter()
                    .zip(times)
                    .chain(values[counters.clone()].iter().zip(charge.values));
                rises.for_each(|(total, rise)| total.update(|total| total.wrapping_add(rise)));
            }
        }
    }
}

impl CounterGroup for View {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        let (times, values) = self.account[self.words.clone()].split_at(TIMES);
        (into.enabled, into.running) = (times[0].get(), times[1].get());
        into.values.clear();
        into.values.extend(values.iter().map(Cell::get));
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charge(cgroup: u64, parent: u64, chunk: usize, value: u64) -> Charge {
        let values = [value; CHUNK_WIDTH];
        Charge { cgroup, parent, chunk, enabled: 2 * value, running: value, values, cpu: 0 }
    }

    fn read(group: &dyn CounterGroup) -> (u64, u64, Vec<u64>) {
        let mut reading = Reading::default();
        group.read(&mut reading).unwrap();
        (reading.enabled, reading.running, reading.values)
    }

    #[test]
    fn a_charge_reaches_each_counted_ancestor_through_those_that_are_not() {
        let mut ledger = Ledger::new([1].into_iter(), vec![0]);
        let [top, leaf, sibling] = [1, 3, 4].map(|id| ledger.open(id)(0, 0));
        ledger.post(&[
            charge(9, 3, 0, 5),
            charge(3, 2, 0, 1),
            charge(2, 1, 0, 10),
            charge(1, 0, 0, 0),
        ]);
        assert_eq!(
            [read(&*top), read(&*leaf), read(&*sibling)],
            [(32, 16, vec![16]), (12, 6, vec![6]), (0, 0, vec![0])]
        );
        (10..1000).for_each(|id| drop(ledger.open(id)));
        assert!(ledger.accounts.len() < 20, "closed accounts are reclaimed");
    }

    #[test]
    fn a_wide_group_gets_its_times_once_and_each_cpu_its_own_totals() {
        let mut ledger = Ledger::new([1, 9].into_iter(), vec![2, 7]);
        let [on_2, on_7] = {
            let open = ledger.open(1);
            [open(1, 2), open(1, 7)]
        };
        ledger.post(&[charge(1, 0, 1, 3), charge(1, 0, 2, 4)].map(|c| Charge { cpu: 7, ..c }));
        assert_eq!(read(&*on_7), (6, 3, vec![3, 3, 3, 3, 3, 3, 3, 3, 4]));
        assert_eq!(read(&*on_2), (0, 0, vec![0; 9]));
    }
}
