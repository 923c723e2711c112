//! `/api/v1/events`: the running event set.

use super::{Failure, Site};
use crate::model::{EventReport, Mode, Scope, Snapshot, Status, Term};
use axum::Json;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Deserialize)]
pub struct Params {
    limit: Option<usize>,
}

#[derive(Serialize)]
struct EventSet<'a> {
    total: usize,
    events: Vec<Listed<'a>>,
}

/// `group`, `state` and `reason` are those of the scope in which the event fares best.
#[derive(Serialize)]
struct Listed<'a> {
    input: &'a str,
    name: &'a str,
    terms: Vec<&'a Term>,
    mode: Mode,
    #[serde(flatten)]
    best: Standing<'a>,
    scopes: Vec<InScope<'a>>,
}

#[derive(Serialize)]
struct InScope<'a> {
    scope: Scope,
    #[serde(flatten)]
    standing: Standing<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct Standing<'a> {
    group: Option<&'a str>,
    state: Status,
    reason: Option<&'a str>,
}

pub async fn list(
    State(site): State<Arc<Site>>,
    Query(params): Query<Params>,
) -> Result<Response, Failure> {
    let snapshot = site.report().await?.snapshot;
    let mut events = merge_scopes(&snapshot);
    let total = events.len();
    events.truncate(params.limit.unwrap_or(total));
    Ok(Json(EventSet { total, events }).into_response())
}

fn merge_scopes(snapshot: &Snapshot) -> Vec<Listed<'_>> {
    let mut listed: Vec<Listed> = Vec::new();
    for (scope, EventReport { event, state, placements }) in snapshot.events() {
        let standing = Standing {
            group: placements.first().map(|placement| placement.group.as_str()),
            state: state.status,
            reason: Some(state.reason.as_str()).filter(|reason| !reason.is_empty()),
        };
        let in_scope = InScope { scope, standing };
        match listed
            .iter_mut()
            .find(|known| known.name == event.metric && known.input == event.input)
        {
            Some(known) => {
                known.best = std::cmp::min_by_key(known.best, standing, |standing| standing.state);
                known.scopes.push(in_scope);
            }
            None => {
                let encodings =
                    event.targets.iter().filter_map(|target| target.encoding.as_ref().ok());
                listed.push(Listed {
                    input: &event.input,
                    name: &event.metric,
                    terms: encodings.flat_map(|encoding| &encoding.terms).collect(),
                    mode: event.mode,
                    best: standing,
                    scopes: vec![in_scope],
                });
            }
        }
    }
    listed
}
