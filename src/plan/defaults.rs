//! The events that are counted when the config lists none.

use super::Entry;
use crate::catalog::{Catalog, Core};
use crate::model::{Disposition, Event, Scope};
use std::sync::Arc;

/// Most useful first: where counters are short, the end is dropped.
const HARDWARE: [&str; 4] = ["cycles", "instructions", "branch-misses", "llc-misses"];
const SOFTWARE: [&str; 3] = ["page-faults", "context-switches", "cpu-migrations"];

/// `copies` is how many scopes want the hardware events on one CPU at once.
pub fn entries(scope: Scope, catalog: &Catalog, copies: usize) -> Vec<Entry> {
    let resolve = |name| Arc::new(catalog.resolve(name).expect("the default events are built in"));
    let mut hardware = HARDWARE.map(resolve).to_vec();
    while hardware.len() > 1 && !catalog.cores.iter().all(|core| fits(&hardware, copies, core)) {
        hardware.pop();
    }
    let software = SOFTWARE.into_iter().chain((scope == Scope::Cgroup).then_some("task-clock"));
    vec![hardware, software.map(resolve).collect()]
}

fn fits(events: &[Arc<Event>], copies: usize, core: &Core) -> bool {
    let mut free = core.counters.clone();
    free.retain(|counter| counter.disposition == Disposition::Free);
    let mut take_counter_for = |event: &Event| {
        // Fixed counters come first in the list, so they are preferred.
        let suitable = free.iter().position(|c| c.counts.is_none_or(|only| only == event.name));
        suitable.map(|index| free.remove(index)).is_some()
    };
    core.counters.is_empty()
        || events.iter().all(|event| {
            let target = event.targets.iter().find(|target| target.pmu == core.name);
            let terms = target.and_then(|t| t.encoding.as_ref().ok()).map_or(0, |e| e.terms.len());
            (0..terms * copies).all(|_| take_counter_for(event))
        })
}
