//! The status page, and the JSON that it shows.

use super::connections::Connection;
use super::{AppState, BodyKind, HttpError, JsonSource, internal_error};
use crate::metrics::Report;
use crate::model::{Cause, EventReport, Placement, Row, Scope, ScopeReport};
use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};
use axum::routing::{MethodRouter, get};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::OnceCell;

const PAGE_POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'";

/// A document that is made at the first request, and then kept.
pub struct CachedJson(Arc<JsonSource>, OnceCell<Bytes>);

impl CachedJson {
    pub fn new(source: JsonSource) -> CachedJson {
        CachedJson(Arc::new(source), OnceCell::new())
    }

    async fn response(&self) -> Result<impl IntoResponse + use<>, HttpError> {
        let source = self.0.clone();
        let make = || async {
            let json =
                tokio::task::spawn_blocking(move || source()).await.map_err(internal_error)?;
            json.map(Bytes::from).map_err(internal_error)
        };
        self.1.get_or_try_init(make).await.cloned().map(as_json)
    }
}

fn as_json(body: Bytes) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], body)
}

pub fn routes(telemetry_path: &str) -> [(&'static str, MethodRouter<Arc<AppState>>); 6] {
    // Relative, so that the page works under a proxy's prefix.
    let page = include_str!("page/index.html").replace("{metrics}", &format!(".{telemetry_path}"));
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    let status = |State(state): State<Arc<AppState>>,
                  Extension(connection): Extension<Arc<Connection>>| async move {
        state.shared_body(BodyKind::Status, connection).await.map(as_json)
    };
    [
        ("/", get(([(CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(page)))),
        ("/-/page.css", asset("text/css; charset=utf-8", include_str!("page/page.css"))),
        ("/-/page.js", asset("text/javascript; charset=utf-8", include_str!("page/page.js"))),
        ("/api/v1/status", get(status)),
        (
            "/api/v1/info",
            get(|State(state): State<Arc<AppState>>| async move { state.info.response().await }),
        ),
        (
            "/api/v1/catalog",
            get(|State(state): State<Arc<AppState>>| async move { state.catalog.response().await }),
        ),
    ]
}

#[derive(Serialize)]
struct StatusJson<'a> {
    #[serde(flatten)]
    summary: Value,
    scopes: Vec<ScopeJson<'a>>,
}

#[derive(Serialize)]
struct ScopeJson<'a> {
    scope: Scope,
    events: Vec<Value>,
    groups: &'a [String],
    /// Serialized one by one without a copy, because there may be thousands.
    #[serde(serialize_with = "rows")]
    rows: &'a ScopeReport,
}

pub fn encode(Report { snapshot, service, .. }: &Report) -> serde_json::Result<Vec<u8>> {
    let cgroups = snapshot.cgroups.as_ref();
    let by_state =
        cgroups.map(|c| Value::from_iter(c.by_state.map(|(state, n)| (state.to_string(), n))));
    let summary = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "time": snapshot.taken.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        "engine": cgroups.map(|cgroups| cgroups.engine),
        "cgroups": by_state,
        "reload_errors": service.reload_errors,
        "otlp": service.otlp,
    });
    let scopes = snapshot.scopes.iter().map(|report| ScopeJson {
        scope: report.scope,
        events: report.events.iter().map(event).collect(),
        groups: &report.groups,
        rows: report,
    });
    serde_json::to_vec(&StatusJson { summary, scopes: scopes.collect() })
}

fn event(EventReport { event, state, placements, .. }: &EventReport) -> Value {
    let placement = |Placement { pmu, group, encoding }: &Placement| {
        json!({
            "pmu": pmu,
            "group": group,
            "native": encoding.natives(),
            "config": encoding.codes(),
            "departure": encoding.departure,
        })
    };
    json!({
        "input": event.input,
        "name": event.metric,
        "unit": event.unit.name,
        "counts_per_unit": event.unit.counts_per_unit,
        "status": state.status,
        "reason": state.cause.as_ref().map(Cause::reason),
        "placements": Value::from_iter(placements.iter().map(placement)),
    })
}

fn rows<S: Serializer>(report: &ScopeReport, serializer: S) -> Result<S::Ok, S::Error> {
    /// Not a `Value`, which cannot hold a total past 2^64.
    #[derive(Serialize)]
    struct RowJson {
        labels: Value,
        counts: Vec<Option<u128>>,
        coverage: Vec<Option<[u128; 2]>>,
    }
    let row = |row: Row| RowJson {
        labels: Value::from_iter(row.labels()),
        counts: row.counts().collect(),
        coverage: row.coverage().map(|time| time.map(|t| [t.enabled, t.running])).collect(),
    };
    serializer.collect_seq(report.rows.iter().map(row))
}
