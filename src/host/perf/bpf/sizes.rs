//! The sizes that the program is loaded with, and where a row lies. The C headers have the
//! same constants. Pure.

use super::SCHEDULER_WORDS;
use super::window_word::COUNT as WINDOW_WORDS;
use std::ops::Range;

pub const MAX_GROUPS: usize = 64;
pub const MAX_COUNTERS: usize = 512;
/// A row starts with its cgroup's id and its parent's. The rest are its counts.
pub(super) const ID_WORDS: usize = 2;
/// A group's counts start with its enabled and its running time.
pub const TIME_WORDS: usize = 2;
pub(super) const MAX_ROW_WORDS: usize =
    ID_WORDS + MAX_GROUPS * TIME_WORDS + MAX_COUNTERS + SCHEDULER_WORDS + WINDOW_WORDS;
/// The rows before it are the program's own.
pub(super) const FIRST_CGROUP_ROW: usize = 6;
pub(super) const BLOCK_WORDS: usize = 1024;
pub(super) const PIECE_WORDS: usize = 16;

/// A table of 128 KiB holds 470 cgroups with the default events, and one of 64 KiB as many without
/// the waits. A full node has about 250, pods included, so a machine with many CPUs can do with half
/// of that for each.
const TABLE_BLOCKS: [usize; 2] = [8, 16];
const MANY_CPUS: u32 = 64;
/// The shared map has room for twice `cgroups.limit`, since ancestors and unselected cgroups need some.
const MIN_SHARED_CGROUPS: usize = 4096;
/// Where rows are kept by CPU. Cgroups that run on more CPUs only cause earlier drains.
const SHARED_ROWS_BY_CPU: u32 = 4;
/// About 13 MiB of kernel memory for each of the two maps.
const MAX_SHARED_PIECES: usize = 1 << 16;
/// What the kernel takes for a piece, with its key and its part of the hash table.
const PIECE_BYTES: usize = 8 * PIECE_WORDS + 80;
pub(super) const PAIR_WORDS: usize = 4;
const STATE_BYTES: usize = 24 * MAX_ROW_WORDS + (8 << 10) + 256;
const WAITER_BYTES: usize = 128;
const HISTORY_BYTES: usize = 9600;
const THROTTLING_BYTES: usize = 120;
const NOTICE_RING_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Sizes {
    /// How many counters each group has.
    pub widths: Vec<usize>,
    /// One more than the highest CPU number.
    pub cpus: u32,
    pub by_cpu: bool,
    pub cgroup_limit: usize,
    /// The scheduler's words follow the groups.
    pub counts_waits: bool,
    /// Hardware counters are read under a budget, so the words of the windows come last.
    pub has_windows: bool,
}

/// Where each group lies in a row's counts.
pub fn group_ranges(widths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let place = |width| {
        let start = end;
        end += TIME_WORDS + width;
        start..end
    };
    widths.into_iter().map(place).collect()
}

impl Sizes {
    pub fn fits_the_program(&self) -> bool {
        self.widths.len() <= MAX_GROUPS && self.counters() <= MAX_COUNTERS
    }

    pub fn counters(&self) -> usize {
        self.widths.iter().sum()
    }

    pub(super) fn row_words(&self) -> usize {
        let of_scheduler = if self.counts_waits { SCHEDULER_WORDS } else { 0 };
        let of_windows = if self.has_windows { WINDOW_WORDS } else { 0 };
        ID_WORDS + self.widths.len() * TIME_WORDS + self.counters() + of_scheduler + of_windows
    }

    pub(super) fn table_blocks(&self) -> usize {
        let usual =
            TABLE_BLOCKS[usize::from(self.counts_waits)] >> u32::from(self.cpus > MANY_CPUS);
        let rows_per_block = (BLOCK_WORDS / self.row_words()).max(1);
        usual.max(FIRST_CGROUP_ROW.div_ceil(rows_per_block).next_power_of_two())
    }

    pub(super) fn all_blocks(&self) -> usize {
        2 * self.cpus as usize * self.table_blocks()
    }

    pub(super) fn table_rows(&self) -> usize {
        BLOCK_WORDS / self.row_words() * self.table_blocks()
    }

    /// Each CPU's index is at most two thirds full.
    pub(super) fn index_entries(&self) -> usize {
        (self.table_rows() * 3 / 2).next_power_of_two().max(2)
    }

    /// Of each of the two shared maps.
    pub(super) fn shared_pieces(&self) -> usize {
        let cgroups = self.cgroup_limit.saturating_mul(2).max(MIN_SHARED_CGROUPS);
        let rows_each = if self.by_cpu { self.cpus.min(SHARED_ROWS_BY_CPU) } else { 1 };
        let rows = cgroups.saturating_mul(rows_each as usize);
        rows.saturating_mul(self.row_words().div_ceil(PIECE_WORDS)).min(MAX_SHARED_PIECES)
    }

    /// The words of one row of a CPU's table, among those of all tables.
    pub(super) fn row(&self, cpu: u32, side: usize, row: usize) -> Range<usize> {
        let (words, table) = (self.row_words(), 2 * cpu as usize + side);
        let rows_per_block = BLOCK_WORDS / words;
        let block = table * self.table_blocks() + row / rows_per_block;
        let start = block * BLOCK_WORDS + row % rows_per_block * words;
        start..start + words
    }

    /// In each of a CPU's two tables. Without waits these maps are as small as they can be.
    pub(super) fn pairs(&self) -> usize {
        if self.counts_waits { 64 * self.table_blocks() } else { 2 }
    }

    /// The tasks that have run last have an entry each.
    pub(super) fn waiters(&self) -> usize {
        let wanted = (1024 * self.cpus as usize).next_power_of_two();
        if self.counts_waits { wanted.clamp(1 << 13, 1 << 16) } else { 1 }
    }

    pub(super) fn histories(&self) -> usize {
        if self.counts_waits { self.cpus as usize } else { 1 }
    }

    pub(super) fn throttlings(&self) -> usize {
        if self.counts_waits { (256 * self.cpus as usize).max(2048) } else { 1 }
    }

    /// The kernel memory of all the maps.
    pub fn map_bytes(&self) -> usize {
        let of_cpu = 16 * self.index_entries() + STATE_BYTES + 8 * self.row_words();
        let of_waits = 2 * self.cpus as usize * self.pairs() * 8 * PAIR_WORDS
            + self.waiters() * WAITER_BYTES
            + self.histories() * HISTORY_BYTES
            + self.throttlings() * THROTTLING_BYTES;
        8 * BLOCK_WORDS * self.all_blocks()
            + of_waits
            + self.cpus as usize * of_cpu
            + 2 * self.shared_pieces() * PIECE_BYTES
            + NOTICE_RING_BYTES
    }
}
