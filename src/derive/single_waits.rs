//! How long a workload's single waits for a CPU were, from the histogram of them. Pure.

use super::{Row, ScopeInterval};

pub const EVENT: &str = "run_queue_latency_seconds";
/// In seconds. A table with room for one bound has this one, since such a stall shows in a latency.
const STALL: f64 = 0.025;

/// An upper bound of one of the histogram's buckets.
#[derive(Clone, Copy, PartialEq)]
pub struct WaitBound {
    pub seconds: f64,
}

impl WaitBound {
    /// The name in `stat` and `top` of the number of longer waits.
    pub fn column(self) -> String {
        format!("waits_over_{}ms", self.milliseconds())
    }

    pub fn is_of_stalls(self) -> bool {
        self.seconds == STALL
    }

    fn milliseconds(self) -> f64 {
        (self.seconds * 1e9).round() / 1e6
    }
}

impl ScopeInterval {
    /// The shortest first. There is none unless the histogram is counted.
    pub fn wait_bounds(&self) -> Vec<WaitBound> {
        let events = self.events.iter().filter(|event| event.name == EVENT && event.has_counts());
        let bounds = events.flat_map(|event| event.bounds());
        bounds.map(|seconds| WaitBound { seconds }).collect()
    }

    /// How many of its waits were longer.
    pub fn waits_over(&self, row: &Row, bound: WaitBound) -> Option<f64> {
        self.waits_longer_than(row, bound.seconds)
    }

    /// `seconds` is one of the bounds, or 0 for all waits.
    pub fn waits_longer_than(&self, row: &Row, seconds: f64) -> Option<f64> {
        let event = self.position(EVENT)?;
        let shorter = self.events[event].bounds().take_while(|&bound| bound <= seconds).count();
        Some(row.buckets_of(event)?.get(shorter..)?.iter().fold(0.0, |a, b| a + b))
    }

    /// Such as `5 to 25 ms`.
    pub fn longest_wait(&self, row: &Row) -> Option<String> {
        let bucket = row.buckets_of(self.position(EVENT)?)?.iter().rposition(|&n| n > 0.0)?;
        let bounds = self.wait_bounds();
        let bound = |bucket: usize| Some(bounds.get(bucket)?.milliseconds());
        match (bucket.checked_sub(1).and_then(bound), bound(bucket)) {
            (Some(from), Some(to)) => Some(format!("{from} to {to} ms")),
            (None, Some(to)) => Some(format!("up to {to} ms")),
            (from, None) => Some(format!("over {} ms", from?)),
        }
    }
}
