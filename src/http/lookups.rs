//! The routes that describe this host and its events. The subcommands make their JSON.

use super::{AppState, HttpError, as_json, internal_error};
use crate::model::{Cause, Engine, ReadRequest, Snapshot};
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use std::sync::Arc;
use tokio::sync::{Mutex, OnceCell};

const MAX_SEARCH_CHARACTERS: usize = 200;

pub enum Lookup {
    Info,
    /// The whole catalogue, or what a search finds in it.
    Events {
        search: Option<Search>,
        /// Why the running engine counts no waits. Loading a BPF program to see takes too much memory.
        no_waits: Option<Cause>,
    },
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default, rename = "q")]
    pub text: String,
    /// How many of the matches to skip.
    #[serde(default)]
    pub offset: usize,
}

/// It may block.
pub type JsonSource = Box<dyn Fn(Lookup) -> Result<Vec<u8>, String> + Send>;

pub struct Lookups {
    /// One at a time, since each reads the event tables into memory.
    source: Arc<Mutex<JsonSource>>,
    /// Made at the first request, and shared by all clients.
    info: OnceCell<Bytes>,
    catalog: OnceCell<Bytes>,
}

impl Lookups {
    pub fn new(source: JsonSource) -> Lookups {
        Lookups { source: Arc::new(source.into()), info: OnceCell::new(), catalog: OnceCell::new() }
    }

    async fn make(&self, lookup: Lookup) -> Result<Bytes, HttpError> {
        // The thread keeps the lock, even if the client has gone.
        let source = self.source.clone().lock_owned().await;
        let json = tokio::task::spawn_blocking(move || source(lookup)).await;
        json.map_err(internal_error)?.map(Bytes::from).map_err(internal_error)
    }
}

pub async fn info(State(state): State<Arc<AppState>>) -> Result<Response, HttpError> {
    let lookups = &state.lookups;
    lookups.info.get_or_try_init(|| lookups.make(Lookup::Info)).await.cloned().map(as_json)
}

pub async fn catalog(State(state): State<Arc<AppState>>) -> Result<Response, HttpError> {
    state.lookups.catalog.get_or_try_init(|| events(&state, None)).await.cloned().map(as_json)
}

pub async fn search(
    State(state): State<Arc<AppState>>,
    Query(search): Query<Search>,
) -> Result<Response, HttpError> {
    if search.text.chars().count() > MAX_SEARCH_CHARACTERS {
        let problem = format!("q has more than {MAX_SEARCH_CHARACTERS} characters\n");
        return Err((StatusCode::BAD_REQUEST, problem));
    }
    events(&state, Some(search)).await.map(as_json)
}

async fn events(state: &AppState, search: Option<Search>) -> Result<Bytes, HttpError> {
    let no_waits = {
        let report = state.reporter.report(ReadRequest::WithoutCgroups).await;
        why_no_waits(&report.map_err(internal_error)?.snapshot)
    };
    state.lookups.make(Lookup::Events { search, no_waits }).await
}

fn why_no_waits(snapshot: &Snapshot) -> Option<Cause> {
    let cgroups = snapshot.cgroups.as_ref();
    if cgroups.is_none_or(|cgroups| cgroups.engine != Engine::Bpf) {
        return Some(Cause::of_missing_waits(cgroups.and_then(|c| c.fallback_cause.as_ref())));
    }
    let mut causes = snapshot.events().filter_map(|(_, event)| event.state.cause.as_ref());
    causes.find(|cause| **cause == Cause::NoSchedInfo).cloned()
}
