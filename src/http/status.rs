//! `/api/v1/status`: one reading, for the commands that take `--url`.

use super::downloads::{Client, Content};
use super::{AppState, HttpError};
use crate::derive::ratios::{self, Ratio, ScopeRatio};
use crate::derive::{self, Pair, labels_of, unix_time};
use crate::export::metrics::Report;
use crate::model::*;
use axum::extract::State;
use axum::response::Response;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::Write;
use std::sync::Arc;

pub async fn get(
    State(state): State<Arc<AppState>>,
    client: Client,
) -> Result<Response, HttpError> {
    let (request, turn) = (ReadRequest::recent(), state.downloads.turn(client).await);
    let report = state.report(request).await?;
    let own_ratios = state.ratios.borrow().clone();
    let content = Content::Status(report.snapshot.read_at);
    turn.send(content, |body| encode(&report, &own_ratios, body)).await
}

/// The rows are written one by one, because there may be thousands.
#[derive(Serialize)]
struct StatusJson<'a> {
    #[serde(flatten)]
    summary: Value,
    boot_id: Option<String>,
    scopes: Vec<ScopeJson<'a>>,
    #[serde(serialize_with = "write_pairs")]
    contention: &'a Rows,
}

#[derive(Serialize)]
struct ScopeJson<'a> {
    scope: Scope,
    events: Vec<derive::Event>,
    groups: &'a [String],
    ratios: Vec<ScopeRatio>,
    #[serde(serialize_with = "write_rows")]
    unattributed: &'a Rows,
    #[serde(serialize_with = "write_rows")]
    rows: &'a Rows,
}

pub fn encode(report: &Report, own_ratios: &[Ratio], into: impl Write) -> serde_json::Result<()> {
    let scopes = report.snapshot.scopes.iter().map(|scope| ScopeJson {
        scope: scope.scope,
        events: scope.events.iter().map(derive::Event::of_report).collect(),
        groups: &scope.groups,
        ratios: ratios::of_report(own_ratios, scope),
        unattributed: &scope.unattributed,
        rows: &scope.rows,
    });
    let (summary, contention) = (summary(report), &report.snapshot.contention);
    let (boot_id, scopes) = (crate::host::process::boot_id(), scopes.collect());
    serde_json::to_writer(into, &StatusJson { summary, boot_id, scopes, contention })
}

pub fn summary(Report { snapshot, service, .. }: &Report) -> Value {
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
    let is_any_counted = events.iter().any(|event| event.state.status.may_count());
    let causes = causes.filter(|cause| cause.is_of_hierarchy() || !is_any_counted);
    // That the CPU lacks an event says least about the others.
    causes.min_by_key(|cause| (!cause.is_of_hierarchy(), cause.status() == Status::Unsupported))
}

fn write_rows<S: Serializer>(rows: &Rows, serializer: S) -> Result<S::Ok, S::Error> {
    /// Not a `Value`, which cannot hold a total past 2^64.
    #[derive(Serialize)]
    struct RowJson {
        labels: Labels,
        since: f64,
        ended: bool,
        counts: Vec<Option<u128>>,
        coverage: Vec<Option<[u128; 2]>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        buckets: Option<Vec<Option<Vec<u128>>>>,
    }
    let has_histogram = rows.shape.buckets.iter().any(|columns| !columns.is_empty());
    serializer.collect_seq(rows.iter().map(|row| RowJson {
        labels: labels_of(row),
        since: unix_time(row.since()),
        ended: row.has_ended(),
        counts: row.counts().collect(),
        coverage: row.coverage().map(|time| time.map(|t| [t.enabled, t.running])).collect(),
        buckets: has_histogram.then(|| row.buckets().collect()),
    }))
}

fn write_pairs<S: Serializer>(pairs: &Rows, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(pairs.iter().map(Pair::of_row))
}
