//! One log line for each event when its status changes, and none while it stays.

use crate::model::{Cause, Scope, State, Status};
use crate::store::Metrics;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct StatusLog {
    /// Of the present plan's events.
    logged: Vec<(Scope, String, Status)>,
}

impl StatusLog {
    pub fn note<'a>(&mut self, sources: impl Iterator<Item = &'a Metrics> + Clone) {
        let events = sources.flat_map(|source| source.events.iter().map(|e| (source.scope, e)));
        let now = events.clone().map(|(scope, e)| (scope, &e.event.metric, e.state.status));
        if now.clone().eq(self.logged.iter().map(|(scope, name, status)| (*scope, name, *status))) {
            return;
        }
        let mut changes: BTreeMap<(&str, &State), Vec<&str>> = BTreeMap::new();
        let logged = now.map(|(scope, name, status)| (scope, name.clone(), status)).collect();
        let before = std::mem::replace(&mut self.logged, logged);
        for ((scope, report), _) in
            events.zip(&self.logged).filter(|(_, now)| !before.contains(now))
        {
            changes.entry((&report.event.metric, &report.state)).or_default().push(scope.into());
        }
        for ((event, state), scopes) in changes {
            let (scope, status, reason) = (scopes.join(","), state.status, state.reason());
            match status {
                Status::Counting => tracing::info!(event, scope, %status, "event is counted"),
                Status::Partial => {
                    tracing::warn!(event, scope, %status, reason, "event is counted in part")
                }
                Status::Unproven => {
                    tracing::info!(event, scope, %status, reason, "event has no series until it counts")
                }
                _ if state.cause.as_ref().is_some_and(Cause::is_harmless) => {
                    tracing::info!(event, scope, %status, reason, "event is not counted")
                }
                _ => tracing::warn!(event, scope, %status, reason, "event is not counted"),
            }
        }
    }
}
