//! Gathers what the groups have counted for one row of the store. Pure.

use super::layout::{GroupLayout, ScopeLayout};
use crate::store::RowWriter;

/// Of several groups that add to one series, the last in this order decides whether it is published.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    #[default]
    NoCounter,
    Complete,
    Incomplete,
}

pub struct RowUpdate {
    events: Vec<(i128, Presence)>,
    coverage: Vec<Option<[i128; 2]>>,
}

impl RowUpdate {
    pub fn new(layout: &ScopeLayout) -> RowUpdate {
        RowUpdate {
            events: vec![Default::default(); layout.metrics.events.len()],
            coverage: vec![None; layout.metrics.groups.len()],
        }
    }

    /// `times` are the enabled and running time, and `count` gives each counter's count.
    /// `is_complete` says whether an event's total may be published.
    pub fn add(
        &mut self,
        group: &GroupLayout,
        times: [i128; 2],
        count: impl Fn(usize) -> i128,
        is_complete: impl Fn(usize) -> bool,
    ) {
        for output in &group.outputs {
            let (sum, presence) = &mut self.events[output.event];
            *sum = sum.saturating_add(output.sum(&count));
            let own =
                if is_complete(output.event) { Presence::Complete } else { Presence::Incomplete };
            *presence = own.max(*presence);
        }
        if let Some(index) = group.coverage {
            let [enabled, running] = self.coverage[index].unwrap_or_default();
            self.coverage[index] = Some([enabled + times[0], running + times[1]]);
        }
    }

    /// Leaves it empty for the next row. An event that no group has added to is absent.
    pub fn write(&mut self, mut row: RowWriter) {
        for (event, update) in self.events.iter_mut().enumerate() {
            let (sum, presence) = std::mem::take(update);
            row.add(event, sum, presence == Presence::Complete);
        }
        for (group, times) in self.coverage.iter_mut().enumerate() {
            row.add_coverage(group, times.take());
        }
    }
}
