//! `/api/v1/status`: one reading, for the status page and the commands that take `--url`.

use super::connections::Connection;
use super::{AppState, HttpError, as_json, ratios, streamed};
use crate::export::chunks::Chunks;
use crate::metrics::Report;
use crate::model::{Cause, EventReport, MetricKind, Placement, Row, Scope, Snapshot, Status, Unit};
use crate::ratios::Ratio;
use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::Response;
use futures_core::Stream;
use serde::Serialize;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::SystemTime;

pub async fn get(
    State(state): State<Arc<AppState>>,
    Extension(connection): Extension<Arc<Connection>>,
) -> Result<Response, HttpError> {
    let report = state.hold_report(connection).await?;
    Ok(as_json(streamed(encode(report, state.ratios.borrow().clone()))))
}

/// The rows are written one by one, because there may be thousands.
pub fn encode(report: impl AsRef<Report>, own_ratios: Arc<[Ratio]>) -> impl Stream<Item = Bytes> {
    async_stream::stream! {
        let (report, mut body) = (report.as_ref(), Chunks::new());
        body.push(&with_open_list(&summary(report), "scopes"));
        for (index, scope) in report.snapshot.scopes.iter().enumerate() {
            let events = Value::from_iter(scope.events.iter().map(event));
            let ratios = ratios::of_scope(&own_ratios, scope);
            let head = json!({"scope": scope.scope, "events": events, "groups": scope.groups, "ratios": ratios});
            body.push(if index > 0 { "," } else { "" });
            body.push(&with_open_list(&head, "unattributed"));
            scope.unattributed.iter().for_each(|row| write_row(row, &mut body));
            body.push("],\"rows\":[");
            for (index, row) in scope.rows.iter().enumerate() {
                body.push(if index > 0 { "," } else { "" });
                write_row(row, &mut body);
                if let Some(chunk) = body.take_full() {
                    yield chunk;
                }
            }
            body.push("]}");
        }
        body.push("],\"contention\":[");
        for (index, row) in report.snapshot.contention.iter().enumerate() {
            let seconds = row.count(0).map(|wait| wait as f64 / Unit::NANOSECONDS.counts_per_unit);
            body.push(if index > 0 { "," } else { "" });
            body.push(&json!({"labels": Value::from_iter(row.labels()), "seconds": seconds, "since": unix_time(row.since())}).to_string());
            if let Some(chunk) = body.take_full() {
                yield chunk;
            }
        }
        body.push("]}");
        yield body.finish();
    }
}

/// The start of `object` with one more key, up to the bracket that opens its list.
fn with_open_list(object: &Value, key: &str) -> String {
    let mut text = object.to_string();
    text.pop();
    format!("{text},\"{key}\":[")
}

fn summary(Report { snapshot, service, .. }: &Report) -> Value {
    let cgroups = snapshot.cgroups.as_ref();
    let by_state =
        cgroups.map(|c| Value::from_iter(c.by_state.map(|(state, n)| (state.to_string(), n))));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "time": unix_time(snapshot.taken),
        "started": unix_time(snapshot.started),
        "uptime": snapshot.uptime.as_secs_f64(),
        "min_read_interval": snapshot.min_read_interval.as_secs_f64(),
        "engine": cgroups.map(|cgroups| cgroups.engine),
        "engine_fallback_reason": cgroups.and_then(|c| c.fallback_cause.as_ref()).map(Cause::reason),
        "cgroups": by_state,
        "cgroups_error": cgroups_failure(snapshot).map(Cause::reason),
        "cgroups_drop_reason": cgroups.and_then(|c| c.drop_cause.as_ref()).map(Cause::reason),
        "series_include_inner": cgroups.map(|cgroups| cgroups.is_recursive),
        "reload_errors": service.reload_errors,
        "otlp": service.otlp,
    })
}

/// Why no running cgroup is counted, although the config asks for that.
fn cgroups_failure(snapshot: &Snapshot) -> Option<&Cause> {
    let events = &snapshot.scopes.iter().find(|report| report.scope == Scope::Cgroup)?.events;
    let causes = events.iter().filter_map(|event| event.state.cause.as_ref());
    // Ended cgroups can still have counts after their hierarchy has gone.
    let is_any_counted = events.iter().any(|event| event.state.status.has_counts());
    let causes = causes.filter(|cause| cause.is_of_hierarchy() || !is_any_counted);
    // That the CPU lacks an event says least about the others.
    causes.min_by_key(|cause| (!cause.is_of_hierarchy(), cause.status() == Status::Unsupported))
}

fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn event(EventReport { event, kind, state, placements }: &EventReport) -> Value {
    let placement = |Placement { pmu, group, encoding, .. }: &Placement| {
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
        "kind": if *kind == MetricKind::Gauge { "gauge" } else { "counter" },
        "unit": event.unit.name,
        "counts_per_unit": event.unit.counts_per_unit,
        "status": state.status,
        "reason": state.cause.as_ref().map(Cause::reason),
        "placements": Value::from_iter(placements.iter().map(placement)),
    })
}

fn write_row(row: Row, body: &mut Chunks) {
    /// Not a `Value`, which cannot hold a total past 2^64.
    #[derive(Serialize)]
    struct RowJson {
        labels: Value,
        since: f64,
        ended: bool,
        counts: Vec<Option<u128>>,
        coverage: Vec<Option<[u128; 2]>>,
    }
    let row = RowJson {
        labels: Value::from_iter(row.labels()),
        since: unix_time(row.since()),
        ended: row.has_ended(),
        counts: row.counts().collect(),
        coverage: row.coverage().map(|time| time.map(|t| [t.enabled, t.running])).collect(),
    };
    serde_json::to_writer(&mut body.current, &row).expect("a row is plain data");
}
