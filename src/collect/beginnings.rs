//! When each event and group was first counted, which a reload can make later than its rows' start.

use crate::model::{Scope, Snapshot};
use foldhash::HashMap;
use std::time::SystemTime;

/// By scope, and whether the names are those of groups.
#[derive(Default)]
pub struct Beginnings(HashMap<(Scope, bool), HashMap<String, SystemTime>>);

impl Beginnings {
    /// What is new in `snapshot` began with its plan.
    pub fn stamp(&mut self, snapshot: &mut Snapshot, plan_started: SystemTime) {
        for report in &mut snapshot.scopes {
            let events = report.events.iter().map(|report| (false, &report.event.metric));
            let names = events.chain(report.groups.iter().map(|group| (true, group)));
            let since = |(is_group, name): (bool, &String)| {
                let known = self.0.entry((report.scope, is_group)).or_default();
                *known.entry(name.clone()).or_insert(plan_started)
            };
            report.since = names.map(since).collect();
        }
    }
}
