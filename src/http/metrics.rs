//! The route of the metrics.

use super::connections::Connection;
use super::{AppState, HttpError, internal_error, lock, negotiate, streamed};
use crate::export::prometheus;
use crate::metrics::View;
use crate::model::{MetricGroup, ReadRequest, Snapshot};
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;
use strum::VariantNames;

/// Prometheus sends it with each scrape, and so do the agents that stand in for it.
const SCRAPE_TIMEOUT: &str = "x-prometheus-scrape-timeout-seconds";
/// With the client's address, these tell one server from another.
const IDENTIFYING_HEADERS: [&str; 2] = [SCRAPE_TIMEOUT, "user-agent"];

pub async fn get(
    State(state): State<Arc<AppState>>,
    Extension(connection): Extension<Arc<Connection>>,
    Query(parameters): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let format = negotiate::format(&headers);
    let mut view = View { groups: asked_groups(&parameters)?, zero_after: None };
    let body = if view.needs_cgroups() {
        let held = state.hold_report(connection.clone()).await?;
        view.zero_after = zero_after(&state, &connection, &headers, &view, &held.as_ref().snapshot);
        streamed(prometheus::encode(held, view, format))
    } else {
        let report = state.reporter.report(ReadRequest::WithoutCgroups).await;
        streamed(prometheus::encode(Arc::new(report.map_err(internal_error)?), view, format))
    };
    Ok(([(header::CONTENT_TYPE, format.content_type())], body).into_response())
}

fn asked_groups(parameters: &[(String, String)]) -> Result<BTreeSet<MetricGroup>, HttpError> {
    let asked = parameters.iter().filter(|(name, _)| name == "collect[]");
    let parse = |(_, value): &(_, String)| {
        value.parse().map_err(|_| {
            let valid = MetricGroup::VARIANTS.join(", ");
            (StatusCode::BAD_REQUEST, format!("collect[]: {value:?} is not one of {valid}\n"))
        })
    };
    asked.map(parse).collect()
}

fn zero_after(
    state: &AppState,
    connection: &Connection,
    headers: &HeaderMap,
    view: &View,
    snapshot: &Snapshot,
) -> Option<u64> {
    headers.get(SCRAPE_TIMEOUT)?;
    // One server may come through several proxies. Taken for two, it could get a 0 after the count.
    let origin = headers.get("x-forwarded-for");
    let origin = origin.and_then(|hops| hops.as_bytes().split(|&byte| byte == b',').next());
    let address = origin.ok_or(connection.peer);
    let client = (address, IDENTIFYING_HEADERS.map(|name| headers.get(name)), &view.groups);
    // Scrapes are noted while the feature is off too, or turning it on could make a series fall.
    let window = snapshot.cgroups.as_ref().map(|cgroups| cgroups.zero_window).unwrap_or_default();
    let last = &mut lock(&connection.last_scrape);
    Some(lock(&state.scrapers).note(client, last, snapshot.number, (window, Instant::now())))
}
