//! The HTTP server, and its routes.

mod access;
mod baselines;
mod body;
mod connections;
mod downloads;
mod events;
mod failure_log;
mod interval;
mod kept;
mod lookups;
mod metrics;
mod negotiate;
mod page;
mod passwords;
mod server;
mod status;
mod tls;
mod why;

pub use access::AccessControl;
pub use interval::Verdicts;
pub use kept::{ROW_BYTES, VALUE_BYTES, most_kept_bytes};
pub use lookups::{JsonSource, Lookup, Search};
pub use server::Server;
#[cfg(test)]
pub use status::encode as encode_status;

use crate::derive::ratios::Ratio;
use crate::export::Reporter;
use crate::export::metrics::Report;
use crate::model::lock;
use crate::model::{ReadRequest, Snapshot};
use access::Allowance;
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use baselines::Baselines;
use downloads::Downloads;
use lookups::Lookups;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

const HEALTHY: &str = "/-/healthy";
const READY: &str = "/-/ready";
const EVENTS: &str = "/api/v1/events";

/// The user's ratios, as the last reload has left them.
pub type RatiosInUse = tokio::sync::watch::Receiver<Arc<[Ratio]>>;

/// What the handlers of all routes share.
pub struct AppState {
    reporter: Arc<Reporter>,
    telemetry_path: String,
    ratios: RatiosInUse,
    downloads: Downloads,
    baselines: Mutex<Baselines<Snapshot>>,
    lookups: Lookups,
    watchers: why::Watchers,
    /// An interval takes several times the memory of its readings. Lock this before `downloads`.
    one_interval: Arc<tokio::sync::Mutex<()>>,
}

type HttpError = (StatusCode, String);
type Route = (&'static str, MethodRouter<Arc<AppState>>);

impl AppState {
    pub fn new(
        reporter: Arc<Reporter>,
        telemetry_path: String,
        ratios: RatiosInUse,
        json: JsonSource,
    ) -> AppState {
        AppState {
            reporter,
            telemetry_path,
            ratios,
            downloads: Downloads::default(),
            baselines: Mutex::new(Baselines::new()),
            lookups: Lookups::new(json),
            watchers: why::Watchers::default(),
            one_interval: Arc::default(),
        }
    }

    async fn report(&self, request: ReadRequest) -> Result<Report, HttpError> {
        self.reporter.report(request).await.map_err(internal_error)
    }

    fn into_router(self, access: Arc<AccessControl>) -> Router {
        let of_page = [
            page::document(&self.telemetry_path),
            ("/api/v1/status", get(status::get)),
            ("/api/v1/interval", get(interval::get)),
            ("/api/v1/info", get(lookups::info)),
            ("/api/v1/catalog", get(lookups::catalog)),
            ("/api/v1/search", get(lookups::search)),
            ("/api/v1/why", get(why::get)),
        ];
        let (mut router, mut allowances) = (Router::new(), BTreeMap::new());
        for (allowance, routes) in [
            (Allowance::Unlimited, vec![(HEALTHY, get("healthy\n"))]),
            (Allowance::Unlimited, page::files().collect()),
            (Allowance::Page, of_page.into()),
            (Allowance::Scrapers, vec![(READY, get(ready)), (EVENTS, get(events::list))]),
        ] {
            // If --web.telemetry-path names a route of the status page, the metrics replace it.
            for (path, route) in routes.into_iter().filter(|(path, _)| *path != self.telemetry_path)
            {
                router = router.route(path, route);
                allowances.insert(path, allowance);
            }
        }
        let guard = (access, Arc::new(allowances));
        router
            .route(&self.telemetry_path, get(metrics::get))
            .layer(axum::middleware::from_fn_with_state(guard, access::authorize))
            .with_state(Arc::new(self))
    }
}

fn internal_error(cause: impl std::fmt::Display) -> HttpError {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}\n"))
}

/// Allows only characters that are safe in a route, and in the status page's HTML.
pub fn parse_telemetry_path(path: &str) -> Result<String, String> {
    if !path.starts_with('/')
        || !path.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c))
    {
        return Err("a path starts with `/` and holds letters, digits and `/-._~`".into());
    }
    if [HEALTHY, READY, EVENTS].contains(&path) {
        return Err("another route has that path".into());
    }
    Ok(path.to_owned())
}

async fn ready(State(state): State<Arc<AppState>>) -> Result<&'static str, HttpError> {
    let snapshot = state.report(ReadRequest::prompt()).await?.snapshot;
    if snapshot.events().any(|(_, report)| report.state.status.may_count()) {
        return Ok("ready\n");
    }
    let mut events_by_state = BTreeMap::<_, Vec<_>>::new();
    for (scope, report) in snapshot.events() {
        let event = format!("{} ({scope})", report.event.metric);
        events_by_state.entry(&report.state).or_default().push(event);
    }
    let mut body = "not ready: no event is counted\n".to_owned();
    if events_by_state.is_empty() {
        body += "the config turns both the host and the cgroups off\n";
    }
    for (state, events) in events_by_state {
        body += &format!("{}: {}: {}\n", state.status, events.join(", "), state.reason());
    }
    Err((StatusCode::SERVICE_UNAVAILABLE, body))
}
