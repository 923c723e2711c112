//! What a workload may have of the CPUs, in words. Pure.

use super::{Row, ScopeInterval};

pub const LIMIT: &str = "cpu_limit_cores";
pub const WEIGHT: &str = "cpu_weight";

pub fn cores(count: f64) -> String {
    let count = (count * 1000.0).round() / 1000.0;
    format!("{count} {}", if count == 1.0 { "core" } else { "cores" })
}

impl ScopeInterval {
    /// Such as `limit 0.5 cores, weight 100`.
    pub fn allowance(&self, row: &Row) -> Option<String> {
        let level = |name| row.rises[self.position(name)?];
        let limit = level(LIMIT).map(|limit| format!("limit {}", cores(limit)));
        let words = [limit, level(WEIGHT).map(|weight| format!("weight {weight}"))];
        words.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"))
    }

    /// Whether the event is a setting of the workload's, and no measure of its work.
    pub fn is_allowance(&self, event: usize) -> bool {
        [LIMIT, WEIGHT].contains(&&*self.events[event].name)
    }
}
