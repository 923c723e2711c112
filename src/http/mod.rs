//! The HTTP server, and its routes.

mod answers;
mod connections;
mod events;
mod gate;
mod negotiate;
mod passwords;
mod server;
mod status;
mod tls;

pub use gate::Gate;
pub use server::Server;

use crate::export::Reporter;
use crate::export::prometheus::{self, Format};
use crate::metrics::Report;
use answers::Answers;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use connections::Connection;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::task::spawn_blocking;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

const HEALTHY: &str = "/-/healthy";
const READY: &str = "/-/ready";
const EVENTS: &str = "/api/v1/events";

/// Fewer series than this take about as long to encode as to hand to another thread.
const ENCODED_IN_PLACE: usize = 500;

/// Makes a JSON document that stays true while the process runs.
pub type Describe = Box<dyn Fn() -> Result<Vec<u8>, String> + Send + Sync>;

pub struct Site {
    reporter: Arc<Reporter>,
    telemetry_path: String,
    answers: Answers<View>,
    info: status::Fixed,
    catalog: status::Fixed,
}

/// The answers that grow with the number of cgroups.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum View {
    Metrics(Format),
    Status,
}

type Failure = (StatusCode, String);

impl Site {
    pub fn new(
        reporter: Arc<Reporter>,
        telemetry_path: String,
        info: Describe,
        catalog: Describe,
    ) -> Site {
        let [info, catalog] = [info, catalog].map(status::Fixed::new);
        Site { reporter, telemetry_path, answers: Answers::default(), info, catalog }
    }

    async fn report(&self) -> Result<Report, Failure> {
        self.reporter.report(false).await.map_err(internal)
    }

    async fn view(&self, view: View, connection: Arc<Connection>) -> Result<Bytes, Failure> {
        let make = async {
            let report = self.report().await?;
            let is_small = report.snapshot.size() < ENCODED_IN_PLACE;
            let encode = move || match view {
                View::Metrics(format) => {
                    prometheus::encode(report, format).map(Vec::from).map_err(internal)
                }
                View::Status => status::encode(&report).map_err(internal),
            };
            if is_small { encode() } else { spawn_blocking(encode).await.map_err(internal)? }
        };
        self.answers.share(view, connection, make).await
    }

    fn into_router(self, gate: Arc<Gate>) -> Router {
        let others =
            [(HEALTHY, get("healthy\n")), (READY, get(ready)), (EVENTS, get(events::list))];
        let all = others.into_iter().chain(status::routes(&self.telemetry_path));
        // The metrics may have any path of the status page.
        let routes = all.filter(|(path, _)| *path != self.telemetry_path);
        routes
            .fold(Router::new(), |router, (path, route)| router.route(path, route))
            .route(&self.telemetry_path, get(metrics))
            .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
            .layer(axum::middleware::from_fn_with_state(gate, gate::admit))
            .with_state(Arc::new(self))
    }
}

fn internal(cause: impl std::fmt::Display) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}\n"))
}

/// A panic ends the process, so a lock is never found poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

async fn metrics(
    State(site): State<Arc<Site>>,
    Extension(connection): Extension<Arc<Connection>>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let format = negotiate::format(&headers);
    let body = site.view(View::Metrics(format), connection).await?;
    Ok(([(header::CONTENT_TYPE, format.content_type())], body).into_response())
}

async fn ready(State(site): State<Arc<Site>>) -> Result<&'static str, Failure> {
    let snapshot = site.report().await?.snapshot;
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
