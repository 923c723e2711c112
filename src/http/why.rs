//! `/api/v1/why`: watches one workload or all for a time, and answers as `why --json` does.

use super::connections::Connection;
use super::downloads::{Client, Content};
use super::kept::{room_for_readings, rough_bytes};
use super::server::Stopping;
use super::{AppState, HttpError, internal_error, lock};
use crate::derive::Interval;
use crate::diagnose::{Answer, Diagnosis, Ranking, Refusal};
use crate::host::process;
use crate::model::{ReadRequest, Snapshot};
use axum::Extension;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use humantime::format_duration;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// Well within the time after which a connection counts as idle.
const LONGEST: Duration = Duration::from_secs(60);
/// Each waiting client keeps its answer until its turn to download.
const MOST_RANKED: usize = 100;

#[derive(serde::Deserialize)]
pub struct Question {
    target: Option<String>,
    duration: Option<String>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Reply {
    One(Box<Answer>),
    All(Ranking),
}

#[derive(Default)]
pub struct Watchers {
    places: Mutex<Vec<Weak<Place>>>,
}

struct Place(Arc<Connection>);

pub async fn get(
    State(state): State<Arc<AppState>>,
    client: Client,
    Extension(connection): Extension<Arc<Connection>>,
    Extension(mut stopping): Extension<Stopping>,
    Query(question): Query<Question>,
) -> Result<Response, HttpError> {
    let answer = tokio::select! {
        answer = watch(&state, connection, question) => answer?,
        _ = stopping.changed() => return Err(unavailable("the exporter is stopping")),
    };
    let turn = state.downloads.turn(client).await;
    turn.send(Content::OtherJson, |body| serde_json::to_writer(body, &answer)).await
}

async fn watch(
    state: &AppState,
    connection: Arc<Connection>,
    question: Question,
) -> Result<Reply, HttpError> {
    let target = question.target;
    if target.as_deref() == Some("") {
        return Err(bad_request("target is missing: name a workload, or leave it out for all"));
    }
    let duration = parse_duration(question.duration.as_deref().unwrap_or("5s"))?;
    let first = state.report(ReadRequest::recent()).await?.snapshot;
    if duration < first.min_read_interval {
        let least = format_duration(first.min_read_interval);
        return Err(bad_request(&format!(
            "duration is shorter than min_read_interval, which is {least}"
        )));
    }
    let _place = state.watchers.admit(connection, &first)?;
    let end = tokio::time::sleep(duration);
    // A wrong name is refused before the wait.
    let find = move |all: Diagnosis| all.full_name(target.as_deref(), process::cgroups_on_host);
    let name = judge(state, &first, async { Ok(first.clone()) }, find).await?;
    end.await;
    let second = async { Ok(state.report(ReadRequest::recent()).await?.snapshot) };
    let reply = move |all: Diagnosis| match name {
        Some(name) => all.answer(&name).map(Box::new).map(Reply::One),
        None => all.ranking(MOST_RANKED).map(Reply::All),
    };
    judge(state, &first, second, reply).await
}

fn parse_duration(text: &str) -> Result<Duration, HttpError> {
    let is_legal = |duration: &Duration| (Duration::from_millis(1)..=LONGEST).contains(duration);
    humantime::parse_duration(text).ok().filter(is_legal).ok_or_else(|| {
        let most = LONGEST.as_secs();
        bad_request(&format!("duration: {text:?} is not a time from 1ms to {most}s, such as 5s"))
    })
}

/// On another thread, so that thousands of cgroups hold up no other client. The `second` reading
/// is taken only when it is this watcher's turn.
async fn judge<T: Send + 'static>(
    state: &AppState,
    first: &Arc<Snapshot>,
    second: impl Future<Output = Result<Arc<Snapshot>, HttpError>>,
    work: impl FnOnce(Diagnosis) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, HttpError> {
    let turn = state.one_interval.clone().lock_owned().await;
    let (first, second) = (first.clone(), second.await?);
    let outcome = tokio::task::spawn_blocking(move || {
        // The thread keeps the turn, even if the client has gone.
        let _turn = turn;
        let interval = Interval::of_snapshots(Some(&first), &second, &[]).only_cgroups();
        work(Diagnosis::new(&interval, true))
    });
    outcome.await.map_err(internal_error)?.map_err(|refusal| match refusal {
        Refusal::NoSuchTarget(cause) => (StatusCode::NOT_FOUND, cause + "\n"),
        Refusal::Ambiguous(cause) => bad_request(&cause),
        Refusal::SameReading => bad_request("duration is shorter than the new min_read_interval"),
    })
}

impl Watchers {
    fn admit(&self, connection: Arc<Connection>, kept: &Snapshot) -> Result<Arc<Place>, HttpError> {
        let room = room_for_readings(rough_bytes(kept));
        let mut places = lock(&self.places);
        places.retain(|place| place.strong_count() > 0);
        // A client that has gone looks like one that has closed only its sending side, and waits.
        // So it is disconnected only when its place is needed.
        let open = places.iter().filter_map(Weak::upgrade).enumerate();
        let left = open.filter(|_| places.len() >= room).find(|(_, place)| place.0.has_hung_up());
        if let Some((index, place)) = left {
            place.0.close();
            places.remove(index);
        }
        if places.len() >= room {
            return Err(unavailable(&format!(
                "at most {room} clients can wait at once; try again"
            )));
        }
        let place = Arc::new(Place(connection));
        places.push(Arc::downgrade(&place));
        Ok(place)
    }
}

fn bad_request(cause: &str) -> HttpError {
    (StatusCode::BAD_REQUEST, format!("{cause}\n"))
}

fn unavailable(cause: &str) -> HttpError {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n"))
}
