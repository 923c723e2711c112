//! The routes that describe this host and its events. The subcommands make their JSON.

use super::body::Body;
use super::downloads::{Client, Content};
use super::{AppState, HttpError, internal_error};
use crate::model::{Cause, Engine, ReadRequest, Snapshot};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use std::io::Write;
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
    info: OnceCell<Arc<Body>>,
    catalog: OnceCell<Arc<Body>>,
}

impl Lookups {
    pub fn new(source: JsonSource) -> Lookups {
        Lookups { source: Arc::new(source.into()), info: OnceCell::new(), catalog: OnceCell::new() }
    }

    async fn make(&self, lookup: Lookup) -> Result<Vec<u8>, HttpError> {
        // The thread keeps the lock, even if the client has gone.
        let source = self.source.clone().lock_owned().await;
        let json = tokio::task::spawn_blocking(move || source(lookup)).await;
        json.map_err(internal_error)?.map_err(internal_error)
    }
}

pub async fn info(
    State(state): State<Arc<AppState>>,
    client: Client,
) -> Result<Response, HttpError> {
    send_kept(&state, client, &state.lookups.info, state.lookups.make(Lookup::Info)).await
}

pub async fn catalog(
    State(state): State<Arc<AppState>>,
    client: Client,
) -> Result<Response, HttpError> {
    send_kept(&state, client, &state.lookups.catalog, events(&state, None)).await
}

async fn send_kept(
    state: &AppState,
    client: Client,
    kept: &OnceCell<Arc<Body>>,
    json: impl Future<Output = Result<Vec<u8>, HttpError>>,
) -> Result<Response, HttpError> {
    let make = || async { json.await.map(|json| Body::gzip_of(&json).into()) };
    let body = kept.get_or_try_init(make).await?.clone();
    Ok(state.downloads.turn(client).await.start(Content::OtherJson, body).await)
}

pub async fn search(
    State(state): State<Arc<AppState>>,
    client: Client,
    Query(search): Query<Search>,
) -> Result<Response, HttpError> {
    if search.text.chars().count() > MAX_SEARCH_CHARACTERS {
        let problem = format!("q has more than {MAX_SEARCH_CHARACTERS} characters\n");
        return Err((StatusCode::BAD_REQUEST, problem));
    }
    let json = events(&state, Some(search)).await?;
    state.downloads.turn(client).await.send(Content::OtherJson, |body| body.write_all(&json)).await
}

async fn events(state: &AppState, search: Option<Search>) -> Result<Vec<u8>, HttpError> {
    let no_waits = {
        let report = state.report(ReadRequest::without_cgroups()).await?;
        why_no_waits(&report.snapshot)
    };
    state.lookups.make(Lookup::Events { search, no_waits }).await
}

fn why_no_waits(snapshot: &Snapshot) -> Option<Cause> {
    let mut causes = snapshot.events().filter_map(|(_, event)| event.state.cause.as_ref());
    match &snapshot.cgroups {
        Some(cgroups) if cgroups.engine == Engine::Bpf => {
            causes.find(|cause| **cause == Cause::NoSchedInfo).cloned()
        }
        Some(cgroups) => Some(Cause::of_missing_waits(cgroups.fallback_cause.as_ref())),
        None => Some(Cause::of_missing_waits(
            causes.find(|cause| cause.is_of_bpf() || cause.is_of_hierarchy()),
        )),
    }
}
