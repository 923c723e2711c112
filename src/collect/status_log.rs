//! One log line for each event when its status changes, and none while it stays.

use crate::model::{Snapshot, State, Status};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct StatusLog {
    /// In the order of [`Snapshot::events`], which never changes.
    logged: Vec<Status>,
}

impl StatusLog {
    pub fn note(&mut self, snapshot: &Snapshot) {
        let mut changes: BTreeMap<(&str, &State), Vec<&str>> = BTreeMap::new();
        for (index, (scope, report)) in snapshot.events().enumerate() {
            if self.logged.get(index) != Some(&report.state.status) {
                changes
                    .entry((&report.event.metric, &report.state))
                    .or_default()
                    .push(scope.into());
            }
        }
        if changes.is_empty() {
            return;
        }
        self.logged = snapshot.events().map(|(_, report)| report.state.status).collect();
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
