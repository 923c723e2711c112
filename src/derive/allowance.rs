//! What a workload may have of the CPUs, in words. Pure.

use super::{Row, ScopeInterval};

pub const LIMIT: &str = "cpu_limit_cores";
pub const WEIGHT: &str = "cpu_weight";

impl ScopeInterval {
    /// Such as `limit 0.5 cores, weight 100`.
    pub fn allowance(&self, row: &Row) -> Option<String> {
        let level = |name| Some((row.rises[self.position(name)?]? * 1e3).round() / 1e3);
        let limit = |cores| format!("limit {cores} core{}", if cores == 1.0 { "" } else { "s" });
        let words = [level(LIMIT).map(limit), level(WEIGHT).map(|n| format!("weight {n}"))];
        words.into_iter().flatten().reduce(|a, b| format!("{a}, {b}"))
    }

    /// Whether the event is a setting of the workload's, and no measure of its work.
    pub fn is_allowance(&self, event: usize) -> bool {
        [LIMIT, WEIGHT].contains(&&*self.events[event].name)
    }
}
