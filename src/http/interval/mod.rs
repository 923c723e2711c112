//! `/api/v1/interval`: what the status page draws.

mod verdicts;

pub use verdicts::Verdicts;

use super::downloads::{Client, Content};
use super::kept::rough_bytes;
use super::{AppState, HttpError, lock, status};
use crate::derive::{Interval, Overview, unix_time};
use crate::model::ReadRequest;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

/// For so many seconds a reading waits for its page, and for twice the page's last pause besides,
/// which a rate limit can make long.
const PATIENCE: f64 = 90.0;
const LONGEST_PAUSE: f64 = 3600.0;

#[derive(Deserialize)]
pub struct IntervalQuery {
    /// The `started` and the `uptime` of the last answer, where the interval is to begin.
    started: Option<f64>,
    since: Option<f64>,
    /// The `id` of a cgroup that the answer must have.
    cgroup: Option<String>,
    /// The `id` of a workload whose verdict it must have.
    opened: Option<String>,
}

#[derive(Serialize)]
struct IntervalJson {
    #[serde(flatten)]
    summary: Value,
    #[serde(flatten)]
    overview: Overview,
    verdicts: Option<Verdicts>,
}

pub async fn get(
    State(state): State<Arc<AppState>>,
    client: Client,
    Query(query): Query<IntervalQuery>,
) -> Result<Response, HttpError> {
    let _only_interval = state.one_interval.lock().await;
    let (request, turn) = (ReadRequest::recent(), state.downloads.turn(client).await);
    let report = state.report(request).await?;
    let (now, uptime) = (&report.snapshot, report.snapshot.uptime.as_secs_f64());
    let is_same_run = query.started == Some(unix_time(now.started));
    let since = query.since.filter(|since| is_same_run && (0.0..=uptime).contains(since));
    let before = since.and_then(|since| lock(&state.baselines).take(since));
    let watched_from = since.and_then(|since| lock(&state.baselines).start_of_watch(since, uptime));
    let watched_from = watched_from.or(before.clone());
    let pause = since.map_or(0.0, |since| (uptime - since).min(LONGEST_PAUSE));
    let time = Duration::from_secs_f64(PATIENCE + 2.0 * pause);
    lock(&state.baselines).keep(now.clone(), uptime, rough_bytes(now), time);
    let own_ratios = state.ratios.borrow().clone();
    turn.send(Content::OtherJson, |body| {
        let interval = Interval::of_snapshots(before.as_deref(), now, &own_ratios);
        let overview = Overview::new(interval, query.cgroup.as_deref());
        // Only now, so that the two intervals are not in memory together.
        let watched = watched_from.map(|start| Interval::of_snapshots(Some(&start), now, &[]));
        let verdicts = watched.and_then(|of| Verdicts::new(of, &overview, query.opened.as_deref()));
        let summary = status::summary(&report);
        serde_json::to_writer(body, &IntervalJson { summary, overview, verdicts })
    })
    .await
}
