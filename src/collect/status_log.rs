//! One log line for each event when its status changes, and none while it stays.

use crate::model::{Scope, Snapshot, State, Status};
use foldhash::HashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct StatusLog {
    logged: HashMap<Scope, HashMap<String, Status>>,
}

impl StatusLog {
    pub fn note(&mut self, snapshot: &Snapshot) {
        let mut changes: BTreeMap<(&str, &State), Vec<&str>> = BTreeMap::new();
        for (scope, report) in snapshot.events() {
            let logged = self.logged.entry(scope).or_default();
            if logged.get(&report.event.metric) != Some(&report.state.status) {
                logged.insert(report.event.metric.clone(), report.state.status);
                changes
                    .entry((&report.event.metric, &report.state))
                    .or_default()
                    .push(scope.into());
            }
        }
        for ((event, State { status, reason }), scopes) in changes {
            let scope = scopes.join(",");
            match status {
                Status::Counting => tracing::info!(event, scope, %status, "event is counted"),
                Status::Partial => {
                    tracing::warn!(event, scope, %status, reason, "event is counted in part")
                }
                _ => tracing::warn!(event, scope, %status, reason, "event is not counted"),
            }
        }
    }
}
