//! Takes the rows out of the CPUs' tables and the shared maps, which `rows.h` describes.

use super::charges::{Charges, IDLE, OVERFLOW, POOL, Pair, UNREAD};
use super::sizes::{BLOCK_WORDS, FIRST_CGROUP_ROW, ID_WORDS, PAIR_WORDS, PIECE_WORDS, Sizes};
use crate::host::perf::{Errno, sys};
use aya::maps::MapData;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const HEADER_ROW: usize = 0;
const IDLE_ROW: usize = 3;
const OVERFLOW_ROW: usize = 4;
const UNREAD_ROW: usize = 5;
const BATCH: usize = 256;

pub struct RowMaps {
    sizes: Sizes,
    tables: sys::MappedWords,
    pairs: sys::MappedWords,
    shared: [MapData; 2],
}

impl RowMaps {
    pub fn new(
        sizes: &Sizes,
        [tables, pairs]: &[MapData; 2],
        shared: [MapData; 2],
    ) -> Result<RowMaps, Errno> {
        let tables = sys::MappedWords::new(tables.fd().as_fd(), sizes.all_blocks() * BLOCK_WORDS)?;
        for (cpu, side) in (0..sizes.cpus).flat_map(|cpu| [(cpu, 0), (cpu, 1)]) {
            for (row, id) in [(IDLE_ROW, IDLE), (OVERFLOW_ROW, OVERFLOW), (UNREAD_ROW, UNREAD)] {
                tables[sizes.row(cpu, side, row).start].store(id, Relaxed);
            }
        }
        let pair_words = 2 * sizes.cpus as usize * sizes.pairs() * PAIR_WORDS;
        let pairs = sys::MappedWords::new(pairs.fd().as_fd(), pair_words)?;
        Ok(RowMaps { sizes: sizes.clone(), tables, pairs, shared })
    }

    /// The CPU's own, as the program has last shown them.
    pub fn totals(&self, cpu: u32) -> impl Iterator<Item = u64> {
        let words = &self.tables[self.sizes.row(cpu, 0, HEADER_ROW)][ID_WORDS..];
        words.iter().map(|word| word.load(Relaxed))
    }

    pub fn idle_counts(&self, cpu: u32, side: usize) -> &[AtomicU64] {
        &self.tables[self.sizes.row(cpu, side, IDLE_ROW)][ID_WORDS..]
    }

    /// Takes the counts of a table that its CPU does not write to. Unless the CPU `has_left` it, the
    /// rows keep their cgroups, since a CPU that comes back online goes on where it was. Returns
    /// whether the CPU has used the shared map.
    pub fn take_table(&self, cpu: u32, side: usize, has_left: bool, into: &mut Charges) -> bool {
        let row = |number| &self.tables[self.sizes.row(cpu, side, number)];
        let (header, mut counts) = (&row(HEADER_ROW)[..ID_WORDS], Vec::new());
        let [cgroup_rows, has_spilled] = [0, 1].map(|word| header[word].load(Relaxed));
        let has_unread = row(UNREAD_ROW)[ID_WORDS..].iter().any(|word| word.load(Relaxed) > 0);
        let place = if has_spilled != 0 && !self.sizes.by_cpu { POOL } else { cpu };
        for number in IDLE_ROW..FIRST_CGROUP_ROW + cgroup_rows as usize {
            let (ids, words) = row(number).split_at(ID_WORDS);
            let [cgroup, parent] = [0, 1].map(|word| ids[word].load(Relaxed));
            counts.clear();
            counts.extend(words.iter().map(take));
            if has_unread {
                into.add_to_windows(cgroup, place, 0, &counts);
            }
            if Charges::is_owner(cgroup) {
                into.set_parent(cgroup, parent);
                into.add(cgroup, if self.sizes.by_cpu { cpu } else { 0 }, 0, &counts);
                into.add_on_cpu(cgroup, cpu, &counts);
            }
        }
        if has_left {
            header.iter().for_each(|word| _ = take(word));
        }
        self.take_pairs(cpu, side, into);
        has_spilled != 0
    }

    fn take_pairs(&self, cpu: u32, side: usize, into: &mut Charges) {
        let (all, count) = (self.pairs.as_chunks::<PAIR_WORDS>().0, self.sizes.pairs());
        let table = &all[(2 * cpu as usize + side) * count..][..count];
        for pair in table.iter().filter(|[.., time]| time.load(Relaxed) > 0) {
            let [waiter, runner, cpu, nanoseconds] = pair.each_ref().map(take);
            into.add_pair(Pair { waiter, runner, cpu: cpu as u32, nanoseconds });
        }
    }

    /// What was taken before a failure is in `into`.
    pub fn take_shared(&self, side: usize, into: &mut Charges) -> Result<(), Errno> {
        let map = self.shared[side].fd().as_fd();
        let has_unread = into.windows().next().is_some();
        sys::drain_map::<2, PIECE_WORDS>(map, BATCH, |&[cgroup, place], piece| {
            let (cpu, first_word) = (place as u32, (place >> 32) as usize);
            let ids = if first_word == 0 { ID_WORDS } else { 0 };
            let (first, counts) = (first_word + ids - ID_WORDS, &piece[ids..]);
            if has_unread {
                into.add_to_windows(
                    cgroup,
                    if self.sizes.by_cpu { cpu } else { POOL },
                    first,
                    counts,
                );
            }
            if Charges::is_owner(cgroup) {
                into.add(cgroup, cpu, first, counts);
                if first_word == 0 {
                    into.set_parent(cgroup, piece[1]);
                }
            }
        })
    }
}

/// Not a swap, which would lock the bus for a word that nobody else writes to.
fn take(word: &AtomicU64) -> u64 {
    let value = word.load(Relaxed);
    word.store(0, Relaxed);
    value
}
