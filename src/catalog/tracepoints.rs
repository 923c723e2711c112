//! What a tracepoint's count means.

use super::Catalog;
use crate::model::text::same_name;
use crate::model::{PmuClass, Target};
use std::path::PathBuf;

/// The tracepoints that add a time to their counter, where all others add 1. The kernel's source
/// marks them with `__perf_count`.
const TIMES: [(&str, &str); 5] = [
    ("sched:sched_stat_runtime", "ran on a CPU"),
    ("sched:sched_stat_wait", "waited for a CPU"),
    ("sched:sched_stat_sleep", "slept in a way that a signal can end"),
    ("sched:sched_stat_blocked", "slept in a way that no signal can end"),
    ("sched:sched_stat_iowait", "waited for I/O"),
];

impl Catalog {
    /// See [`crate::model::Event::sysctl`].
    pub(super) fn sysctl_of(&self, target: &Target) -> Option<PathBuf> {
        let name = &target.encoding.as_ref().ok()?.terms[0].native;
        (needs_sysctl(name) && target.class == PmuClass::Tracepoint)
            .then(|| self.procfs.join("sys/kernel/sched_schedstats"))
    }
}

pub fn needs_sysctl(name: &str) -> bool {
    TIMES[1..].iter().any(|(known, _)| *known == name)
}

pub fn describe(name: &str) -> String {
    match TIMES.iter().position(|(known, _)| same_name(known, name)) {
        None => format!("Hits of the tracepoint {name}"),
        Some(0) => format!("Nanoseconds that tasks {}, from the tracepoint {name}", TIMES[0].1),
        Some(index) => format!(
            "Nanoseconds that tasks {}, from the tracepoint {name}, which fires only while \
             kernel.sched_schedstats is 1. They go to the CPU and the cgroup that run when the \
             wait ends",
            TIMES[index].1
        ),
    }
}
