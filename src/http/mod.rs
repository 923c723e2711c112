//! The HTTP routes.

mod events;
mod negotiate;

use crate::export::prometheus;
use crate::metrics::ProcessUsage;
use crate::model::Snapshot;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

const HEALTHY: &str = "/-/healthy";
const READY: &str = "/-/ready";
const EVENTS: &str = "/api/v1/events";

/// Fewer series than this take about as long to encode as to hand to another thread.
const ENCODED_IN_PLACE: usize = 500;

pub struct Site {
    /// Asks for a snapshot, without blocking.
    pub request: Box<dyn Fn(oneshot::Sender<Arc<Snapshot>>) + Send + Sync>,
    pub telemetry_path: String,
    pub process_metrics: bool,
}

type Failure = (StatusCode, String);

impl Site {
    async fn snapshot(&self) -> Result<Arc<Snapshot>, Failure> {
        let (reply, snapshot) = oneshot::channel();
        (self.request)(reply);
        snapshot.await.map_err(|_| internal("the collector has stopped"))
    }
}

fn internal(cause: impl std::fmt::Display) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}\n"))
}

/// Accepts what is safe both as a route and inside HTML.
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

pub fn router(site: Site) -> Router {
    let mut router = Router::new()
        .route(&site.telemetry_path, get(metrics))
        .route(HEALTHY, get("healthy\n"))
        .route(READY, get(ready))
        .route(EVENTS, get(events::list));
    if site.telemetry_path != "/" {
        router = router.route("/", get(Html(index(&site.telemetry_path))));
    }
    router
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(Arc::new(site))
}

fn index(telemetry_path: &str) -> String {
    let link = |path| format!("<li><a href=\"{path}\">{path}</a></li>");
    let links = [telemetry_path, EVENTS, READY, HEALTHY].map(link).concat();
    let name = concat!("pmu-exporter ", env!("CARGO_PKG_VERSION"));
    format!(
        "<!doctype html><html lang=\"en\"><title>{name}</title><h1>{name}</h1><ul>{links}</ul>\n"
    )
}

async fn metrics(State(site): State<Arc<Site>>, headers: HeaderMap) -> Result<Response, Failure> {
    let format = negotiate::format(&headers);
    let snapshot = site.snapshot().await?;
    let is_small = snapshot.size() < ENCODED_IN_PLACE;
    let encode = move || {
        prometheus::encode(
            snapshot,
            site.process_metrics.then(ProcessUsage::read).flatten(),
            format,
        )
    };
    let body = if is_small { encode() } else { spawn_blocking(encode).await.map_err(internal)? };
    let body = body.map_err(internal)?;
    Ok(([(header::CONTENT_TYPE, format.content_type())], body).into_response())
}

async fn ready(State(site): State<Arc<Site>>) -> Result<&'static str, Failure> {
    let snapshot = site.snapshot().await?;
    if snapshot.events().any(|(_, report)| report.state.status.has_counts()) {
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
        body += &format!("{}: {}: {}\n", state.status, events.join(", "), state.reason);
    }
    Err((StatusCode::SERVICE_UNAVAILABLE, body))
}
