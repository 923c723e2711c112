//! The time in which a target's threads wanted to work, on a CPU or off it.

use super::{CPU_TIME, Target, WAIT};

pub const IO: &str = "io_wait_seconds";
pub const MEMORY: &str = "memory_wait_seconds";
pub const KERNEL: &str = "kernel_wait_seconds";
/// These three are parts of the CPU time. The first is a part of [`MEMORY`] too.
pub const RECLAIM: &str = "reclaim_time_seconds";
pub const INTERRUPTS: &str = "interrupt_time_seconds";
pub const STEAL: &str = "steal_time_seconds";

impl Target<'_> {
    /// All but voluntary sleep, as far as it is counted.
    pub fn wanted_time(&self) -> Option<f64> {
        let seconds = |event| self.rises.get(event).unwrap_or(0.0);
        let blocked = seconds(IO) + self.blocked_for_memory() + seconds(KERNEL);
        Some(self.rises.get(CPU_TIME)? + seconds(WAIT) + blocked)
    }

    /// Off the CPU, as for a page that was evicted or swapped out.
    pub fn blocked_for_memory(&self) -> f64 {
        let seconds = |event| self.rises.get(event).unwrap_or(0.0);
        (seconds(MEMORY) - seconds(RECLAIM)).max(0.0)
    }

    /// Whether being blocked can be told from sleep. Where the kernel cannot tell a lack of
    /// memory, these two have that time.
    pub fn is_blocking_seen(&self) -> bool {
        [IO, KERNEL].iter().all(|e| self.rises.get(e).is_some() && !self.rises.is_partial(e))
    }
}
