//! What a rule finds, before it is put into words.

use super::thresholds::*;
use crate::model::Labels;

pub struct Finding<'a> {
    pub kind: Kind,
    /// The time lost. `None` where there is a sign of a loss, but its size cannot be told.
    pub seconds: Option<f64>,
    /// By itself. Beside a far larger cause it may still be left out.
    pub matters: bool,
    pub culprit: Option<Labels>,
    /// It may as well show that nothing was lost.
    pub evidence: Vec<Evidence<'a>>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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

pub enum Evidence<'a> {
    /// With its share of the wait behind others.
    Behind(Labels, f64),
    /// No neighbour has most of that wait. This is the largest share of those that are not named.
    Crowd {
        size: usize,
        largest: f64,
    },
    /// A share of that wait for which no pair has a series.
    BehindUnknown(f64),
    /// A number of single waits of over [`STALL`].
    LongWaits(f64),
    NotThrottled,
    Limit(Limit<'a>),
    /// Seconds of waiting for a CPU that throttling would otherwise have taken.
    WaitUnderLimit(f64),
    /// Seconds of waiting for a disk that are put down to memory.
    Rereading(f64),
    /// The kernel does not tell a lack of memory from a slow disk.
    MayBeMemory,
    /// The share of interrupts, where it is large but no more than a server causes by itself.
    Interrupted(f64),
    /// A share of the CPU time.
    SharedCore(Trend),
    Ipc(Trend),
    /// Of the last-level cache, in a thousand instructions.
    Misses(Trend),
    Stall(Stall),
}

/// Of the series that was throttled for longest.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub labels: &'a Labels,
    pub cores: f64,
    /// In cores, on average.
    pub used: f64,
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

impl Finding<'_> {
    pub fn new(kind: Kind, seconds: Option<f64>, matters: bool) -> Self {
        Finding { kind, seconds, matters, culprit: None, evidence: Vec::new() }
    }
}

impl Limit<'_> {
    pub fn is_reached(&self) -> bool {
        self.used >= AT_LIMIT * self.cores
    }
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
            Evidence::SharedCore(share) => {
                share.now - share.before.unwrap_or(0.0) >= NOTABLE_SHARING
            }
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
