//! Events that a sysctl can turn off at any time.

use crate::model::{Cause, Event};

/// Why the event's counters gain nothing now, though they open.
pub fn switched_off(event: &Event) -> Option<Cause> {
    let value = std::fs::read_to_string(event.sysctl.as_ref()?).ok()?;
    (value.trim() == "0").then(|| Cause::PmuLimit {
        limit: "the tracepoint does not fire while kernel.sched_schedstats is 0".into(),
        remedy: "run `sysctl kernel.sched_schedstats=1`, or count run-queue-wait",
    })
}
