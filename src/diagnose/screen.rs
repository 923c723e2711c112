//! What the rules read, and the least that they take for a cause: a server picks by these the few
//! workloads of a fleet that are worth judging.

use super::suspect::{OCCUPANCY, TRAFFIC};
use super::time::{INTERRUPTS, IO, KERNEL, MEMORY, RECLAIM, STEAL};
use super::waiting::PARTS;
use super::{CPU_TIME, WAIT, thresholds};
use crate::derive::{LIMIT, WEIGHT};

pub use crate::derive::HISTOGRAM;
pub use thresholds::{QUEUED, STALL};

/// The account of a workload's time.
pub const TIMES: [&str; 11] =
    [CPU_TIME, WAIT, PARTS[0], PARTS[1], PARTS[2], IO, MEMORY, KERNEL, RECLAIM, INTERRUPTS, STEAL];
/// The rules compare these with their earlier totals.
pub const TRENDS: [&str; 5] = ["cycles", "instructions", "llc_misses", SHARED, CPU_TIME];
pub const SHARED: &str = "smt_shared_time_seconds";
pub const GAUGES: [&str; 3] = [LIMIT, WEIGHT, OCCUPANCY];
/// Of neighbours, to find a suspect.
pub const OF_NEIGHBOURS: [&str; 4] = [CPU_TIME, "llc_misses", TRAFFIC, OCCUPANCY];

/// No cause is larger than the sum of one of these. A wait for a disk can count as one for memory.
pub const LOSSES: [&[&str]; 5] = [&[WAIT], &[IO, MEMORY], &[KERNEL], &[INTERRUPTS], &[STEAL]];
pub const STALLED_SLOTS: [&str; 4] = [
    "topdown_backend_bound_slots",
    "topdown_frontend_bound_slots",
    "topdown_bad_speculation_slots",
    "topdown_smt_contention_slots",
];

/// A server extrapolates its rates.
const SLACK: f64 = 0.8;
/// What the rules ask of a pod, its containers may have together.
const PER_CONTAINER: f64 = 0.5;
pub const LEAST_SHARE: f64 = SLACK * thresholds::NOTABLE_LOSS;
pub const LEAST_FALL: f64 = SLACK * thresholds::NOTABLE_CHANGE;
pub const LEAST_STALLED: f64 = SLACK * thresholds::NOTABLE_STALL;
/// These are in a second.
pub const LEAST_LOSS: f64 = PER_CONTAINER * thresholds::NOTABLE_LOSS_ON_CLOCK;
pub const LEAST_STALLS: f64 = PER_CONTAINER * thresholds::NOTABLE_STALLS;
/// Those of the least loss, at 1 GHz.
pub const LEAST_CYCLES: f64 = LEAST_LOSS * 1e9;
