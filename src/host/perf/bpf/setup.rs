//! What the program needs to know of the plan and the machine, beside its sizes. Pure.

use super::sizes::{ID_WORDS, MAX_GROUPS, MAX_ROW_WORDS, Sizes, TIME_WORDS, group_ranges};
use std::collections::BTreeMap;

/// These are also in the C code.
const KEPT: u8 = 1;
const APART: u8 = 2;
const OF_TASKS: u8 = 4;
const OF_MIGRANTS: u8 = 8;
const PRICE_POINT: u32 = 8;
/// The rest of the budget is left for bursts, which the program pays for afterwards.
const STEADY_PART: f64 = 0.95;

#[derive(Default)]
pub struct Setup {
    /// For each counter of each group.
    pub counters: Vec<Vec<Counter>>,
    /// The part of each CPU that the readings of hardware counters may take.
    pub budget: Option<f64>,
    /// For each CPU whose shared time is counted, the other thread of its core.
    pub siblings: BTreeMap<u32, u32>,
    pub counts_all_cpus: bool,
    /// Those of the scheduler's that are needed. Some others are counted anyway.
    pub words: Vec<usize>,
    /// Where the kernel keeps no total of the interrupts' time, hooks may be put on each.
    pub may_time_handlers: bool,
    /// No counted CPU is in `nohz_full`, where ticks sample nothing.
    pub has_ticks: bool,
    /// All that it counts of a sleeping CPU is time.
    pub may_pass_over: bool,
}

/// How the program gets at a counter's total.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counter {
    /// The system's clock stands for it.
    Clock,
    /// The kernel must be asked for it.
    Asked,
    /// The kernel adds to its total as it happens.
    Kept,
    /// The same, and only while a task runs.
    KeptOfTasks,
    /// The same, and only as a task comes from another CPU.
    Migrations,
    /// The run queue's own total of switches stands for it.
    Switches,
    Hardware,
    /// Its total in the kernel is up to date once its group's first counter has been read.
    Follower,
}

/// The program's variables of the same names.
pub(super) struct Words {
    pub group_count: u32,
    pub first_words: [u32; MAX_GROUPS],
    pub widths: [u32; MAX_GROUPS],
    pub clock_count: u32,
    pub clock_words: [u16; MAX_ROW_WORDS],
    pub software_count: u32,
    pub software_words: [u16; MAX_ROW_WORDS],
    pub switches_word: u32,
    pub word_flags: [u8; MAX_ROW_WORDS],
}

/// The rate of readings on one CPU from which a budget acts, given the seconds that each takes.
pub fn most_readings(budget: f64, seconds: f64) -> f64 {
    STEADY_PART * budget / seconds
}

impl Setup {
    pub(super) fn is_hardware(&self, group: usize) -> bool {
        self.counters[group][0] == Counter::Hardware
    }

    pub(super) fn read_price(&self, sizes: &Sizes) -> u64 {
        let price = |budget| f64::from(1 << PRICE_POINT) / most_readings(budget, 1.0);
        self.budget.filter(|_| sizes.has_windows).map_or(0, |budget| price(budget) as u64)
    }

    pub(super) fn lay_out(&self) -> Words {
        let (mut first_words, mut widths, mut group_count) = ([0; MAX_GROUPS], [0; MAX_GROUPS], 0);
        let (mut word_flags, mut software) = ([0; MAX_ROW_WORDS], Vec::new());
        for (group, words) in group_ranges(self.counters.iter().map(Vec::len)).iter().enumerate() {
            let (first, counters) = (ID_WORDS + words.start, &self.counters[group]);
            if self.is_hardware(group) {
                (first_words[group_count], widths[group_count]) =
                    (first as u32, counters.len() as u32);
                group_count += 1;
            } else {
                // Such a group always runs, so its running time is left at 0.
                software.push((Counter::Clock, first));
            }
            for (word, &counter) in (first + TIME_WORDS..).zip(counters) {
                word_flags[word] = match counter {
                    Counter::Hardware => 0,
                    Counter::Follower => KEPT,
                    Counter::Kept => KEPT | APART,
                    Counter::KeptOfTasks => KEPT | APART | OF_TASKS,
                    Counter::Migrations => KEPT | APART | OF_TASKS | OF_MIGRANTS,
                    Counter::Clock | Counter::Asked | Counter::Switches => APART,
                };
                software.push((counter, word));
            }
        }
        let list = |kinds: &[Counter]| {
            let (mut count, mut words) = (0, [0; MAX_ROW_WORDS]);
            for (_, word) in software.iter().filter(|(kind, _)| kinds.contains(kind)) {
                words[count] = *word as u16;
                count += 1;
            }
            (count as u32, words)
        };
        let (clock_count, clock_words) = list(&[Counter::Clock]);
        let (software_count, software_words) =
            list(&[Counter::Asked, Counter::Kept, Counter::KeptOfTasks, Counter::Migrations]);
        Words {
            group_count: group_count as u32,
            first_words,
            widths,
            software_words,
            software_count,
            clock_count,
            clock_words,
            switches_word: list(&[Counter::Switches]).1[0].into(),
            word_flags,
        }
    }
}
