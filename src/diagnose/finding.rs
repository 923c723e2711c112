//! What a rule finds, before it is put into words.

use super::thresholds::*;
use crate::model::Labels;

pub struct Finding<'a> {
    pub kind: Kind,
    /// The time lost. `None` where there is a sign of a loss, but its size was not seen.
    pub seconds: Option<f64>,
    pub culprit: Option<&'a Labels>,
    /// It may as well show that nothing was lost.
    pub evidence: Vec<Evidence<'a>>,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Neighbour,
    OwnThreads,
    Throttled,
    Io,
    Memory,
    Kernel,
    Interrupts,
    Steal,
    SharedCore,
    Cache,
    Stalls,
}

#[derive(Clone, Copy)]
pub enum Remedy {
    MoreWeight,
    MoreCpus,
    HigherLimit,
    FasterDisk,
    MoreMemory,
    KernelStacks,
    MoveInterrupts,
    OtherHost,
    WholeCores,
    OwnCache,
    Profile,
}

pub enum Evidence<'a> {
    /// A share of the wait for a CPU.
    Waited(f64, Wait<'a>),
    NotThrottled,
    /// Only a loss that matters. `share` is of the time in which the workload wanted to work.
    Lost {
        to: Loss,
        seconds: f64,
        share: f64,
    },
    /// A share of the CPU time.
    SharedCore(f64),
    Ipc(Trend),
    /// Of the last-level cache, in a thousand instructions.
    Misses(Trend),
    Stall(Stall),
}

pub enum Wait<'a> {
    Behind(&'a Labels),
    BehindUnnamed,
    BehindItself,
    /// With the limit in cores, if it is known.
    Throttled(Option<f64>),
    Unexplained,
}

/// What takes a workload's time, other than a wait for a CPU.
pub enum Loss {
    Io,
    Memory,
    Kernel,
    Interrupts,
    Steal,
}

#[derive(Clone, Copy)]
pub struct Trend {
    pub now: f64,
    /// The average up to the interval, if enough had been counted by then.
    pub before: Option<f64>,
}

/// The largest kind of top-down stall. Each pair is a ratio's name and its share of the slots.
pub struct Stall {
    pub whole: (&'static str, f64),
    /// The largest of its parts that are counted.
    pub part: Option<(&'static str, f64)>,
    /// No part that is not counted can be larger.
    pub is_main_part: bool,
    /// A part that would have told more.
    pub lacking: Option<&'static str>,
}

impl Trend {
    pub fn fell_from(self) -> Option<f64> {
        self.before.filter(|before| self.now < before * (1.0 - NOTABLE_CHANGE))
    }

    pub fn rose_from(self) -> Option<f64> {
        self.before.filter(|before| self.now > before * (1.0 + NOTABLE_CHANGE))
    }
}

impl Evidence<'_> {
    /// Whether it shows that the workload runs slowly while it is on a CPU.
    pub fn is_of_slow_work(&self) -> bool {
        match self {
            Evidence::SharedCore(share) => *share >= NOTABLE_SHARING,
            Evidence::Ipc(ipc) => ipc.fell_from().is_some(),
            Evidence::Misses(misses) => {
                misses.now >= NOTABLE_MISSES && misses.rose_from().is_some()
            }
            Evidence::Stall(stall) => stall.whole.1 >= NOTABLE_STALL,
            _ => false,
        }
    }

    /// Whether a neighbour in the cache or on the memory bus could explain it.
    pub fn could_be_memory(&self) -> bool {
        let fits = match self {
            Evidence::Stall(Stall { whole, part, is_main_part, .. }) => {
                // Memory is the larger part, or else the rest beside a smaller one.
                let is_memory = |(name, _)| (name == "memory_bound") == *is_main_part;
                whole.0 == "backend_bound" && part.is_none_or(is_memory)
            }
            other => matches!(other, Evidence::Ipc(_) | Evidence::Misses(_)),
        };
        fits && self.is_of_slow_work()
    }
}
