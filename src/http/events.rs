//! `/api/v1/events`: the configured events, and whether each is counted.

use super::downloads::{Client, Content};
use super::{AppState, HttpError};
use crate::model::{Cause, EventReport, Mode, ReadRequest, Scope, Snapshot, Status, Term};
use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Deserialize)]
pub struct EventsQuery {
    limit: Option<usize>,
}

#[derive(Serialize)]
struct EventListJson<'a> {
    total: usize,
    events: Vec<EventJson<'a>>,
}

/// `group`, `state` and `reason` are those of the scope where the event has the best status.
#[derive(Serialize)]
struct EventJson<'a> {
    input: &'a str,
    name: &'a str,
    terms: Vec<&'a Term>,
    mode: Mode,
    #[serde(flatten)]
    best: EventStatusJson<'a>,
    scopes: Vec<ScopeStatusJson<'a>>,
}

#[derive(Serialize)]
struct ScopeStatusJson<'a> {
    scope: Scope,
    #[serde(flatten)]
    status: EventStatusJson<'a>,
}

#[derive(Clone, Serialize)]
struct EventStatusJson<'a> {
    group: Option<&'a str>,
    state: Status,
    reason: Option<String>,
}

pub async fn list(
    State(state): State<Arc<AppState>>,
    client: Client,
    Query(params): Query<EventsQuery>,
) -> Result<Response, HttpError> {
    let (request, turn) = (ReadRequest::recent(), state.downloads.turn(client).await);
    let snapshot = state.report(request).await?.snapshot;
    let mut events = merge_scopes(&snapshot);
    let total = events.len();
    events.truncate(params.limit.unwrap_or(total));
    let list = EventListJson { total, events };
    turn.send(Content::OtherJson, |body| serde_json::to_writer(body, &list)).await
}

fn merge_scopes(snapshot: &Snapshot) -> Vec<EventJson<'_>> {
    let mut listed: Vec<EventJson> = Vec::new();
    for (scope, EventReport { event, state, placements, .. }) in snapshot.events() {
        let status = EventStatusJson {
            group: placements.first().map(|placement| placement.group.as_str()),
            state: state.status,
            reason: state.cause.as_ref().map(Cause::reason),
        };
        let in_scope = ScopeStatusJson { scope, status: status.clone() };
        match listed
            .iter_mut()
            .find(|known| known.name == event.metric && known.input == event.input)
        {
            Some(known) => {
                if status.state < known.best.state {
                    known.best = status;
                }
                known.scopes.push(in_scope);
            }
            None => {
                let encodings =
                    event.targets.iter().filter_map(|target| target.encoding.as_ref().ok());
                listed.push(EventJson {
                    input: &event.input,
                    name: &event.metric,
                    terms: encodings.flat_map(|encoding| &encoding.terms).collect(),
                    mode: event.mode,
                    best: status,
                    scopes: vec![in_scope],
                });
            }
        }
    }
    listed
}
