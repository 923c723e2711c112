//! Bounds the memory of responses, even with many clients or slow ones. Clients of one reading share
//! one body, and clients that stall make room for those that come after them.

use super::body::{Body, BodyWriter};
use super::connections::Connection;
use super::{HttpError, internal_error, lock, negotiate};
use crate::export::metrics::{MAX_BYTES_IN_DOWNLOAD, View};
use crate::export::prometheus::ExpositionFormat;
use axum::body::Bytes;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// HTTP/2 has several on one connection.
const MAX_DOWNLOADS: usize = 512;
/// Where room is needed, a client that has taken nothing for so long is disconnected.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// The same for one that still reads. It leaves half of Prometheus's default timeout to the next.
const SLOW_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Client {
    connection: Arc<Connection>,
    takes_gzip: bool,
}

impl<State: Sync> FromRequestParts<State> for Client {
    type Rejection = HttpError;

    async fn from_request_parts(request: &mut Parts, _: &State) -> Result<Client, HttpError> {
        let connection = request.extensions.get::<Arc<Connection>>().cloned();
        let connection = connection.ok_or_else(|| internal_error("no connection"))?;
        Ok(Client { connection, takes_gzip: negotiate::takes_gzip(&request.headers) })
    }
}

/// What a body says. An instant is the time of a reading.
#[derive(Clone, PartialEq)]
pub enum Content {
    Metrics(Instant, View, ExpositionFormat),
    Status(Instant),
    /// No other client gets the same.
    OtherJson,
}

#[derive(Default)]
pub struct Downloads {
    /// Oldest first. Requests get the lock in the order in which they came.
    running: tokio::sync::Mutex<Vec<Weak<Download>>>,
    one_has_ended: Arc<Notify>,
}

/// One request's turn to take a reading and to get its body.
pub struct Turn<'a> {
    running: tokio::sync::MutexGuard<'a, Vec<Weak<Download>>>,
    one_has_ended: &'a Arc<Notify>,
    client: Client,
}

/// It lasts until the socket has the last byte.
struct Download {
    body: Arc<Body>,
    content: Content,
    connection: Arc<Connection>,
    started: Instant,
    ended: Arc<Notify>,
}

impl Downloads {
    pub async fn turn(&self, client: Client) -> Turn<'_> {
        Turn { running: self.running.lock().await, one_has_ended: &self.one_has_ended, client }
    }
}

impl Turn<'_> {
    /// Calls `write` unless a client is still taking the same.
    pub async fn send<Error: Display>(
        mut self,
        content: Content,
        write: impl FnOnce(&mut BodyWriter) -> Result<(), Error>,
    ) -> Result<Response, HttpError> {
        let takes_gzip = self.client.takes_gzip;
        let same = self.running.iter().filter_map(Weak::upgrade).find(|other| {
            let fits = other.body.is_gzip() || !takes_gzip;
            fits && other.content == content && content != Content::OtherJson
        });
        if let Some(body) = same.map(|download| download.body.clone()) {
            return Ok(self.start(content, body).await);
        }
        self.make_room(|running| bytes_of(running) <= MAX_BYTES_IN_DOWNLOAD).await;
        let mut writer = BodyWriter::new(takes_gzip);
        write(&mut writer).map_err(internal_error)?;
        Ok(self.start(content, writer.finish().into()).await)
    }

    pub async fn start(mut self, content: Content, body: Arc<Body>) -> Response {
        self.make_room(|running| running.len() < MAX_DOWNLOADS).await;
        let Client { connection, takes_gzip } = self.client;
        let (started, ended) = (Instant::now(), self.one_has_ended.clone());
        let download = Arc::new(Download { body, content, connection, started, ended });
        self.running.push(Arc::downgrade(&download));
        download.respond(takes_gzip)
    }

    async fn make_room(&mut self, is_enough: impl Fn(&[Arc<Download>]) -> bool) {
        loop {
            self.running.retain(|download| download.strong_count() > 0);
            let next_timeout = {
                let running = Vec::from_iter(self.running.iter().filter_map(Weak::upgrade));
                if is_enough(&running) {
                    return;
                }
                disconnect_overdue(running, &is_enough)
            };
            let timeout = next_timeout.unwrap_or_else(|| Instant::now() + STALL_TIMEOUT);
            tokio::time::timeout_at(timeout.into(), self.one_has_ended.notified()).await.ok();
        }
    }
}

/// Stops as soon as the rest `is_enough`. If they are too many still, returns when the next is due.
fn disconnect_overdue(
    mut running: Vec<Arc<Download>>,
    is_enough: impl Fn(&[Arc<Download>]) -> bool,
) -> Option<Instant> {
    let now = Instant::now();
    while !is_enough(&running) {
        let Some(oldest) = running.iter().position(|download| download.deadline() <= now) else {
            return running.iter().map(|download| download.deadline()).min();
        };
        running.remove(oldest).connection.close();
    }
    None
}

fn bytes_of(running: &[Arc<Download>]) -> usize {
    let mut bodies = Vec::from_iter(running.iter().map(|download| &download.body));
    bodies.sort_unstable_by_key(|body| Arc::as_ptr(body));
    bodies.dedup_by_key(|body| Arc::as_ptr(body));
    bodies.iter().map(|body| body.bytes.len()).sum()
}

impl Download {
    fn deadline(&self) -> Instant {
        let progress = self.started.max(*lock(&self.connection.last_write));
        (progress + STALL_TIMEOUT).min(self.started + SLOW_TIMEOUT)
    }

    fn respond(self: Arc<Self>, takes_gzip: bool) -> Response {
        let content_type = match self.content {
            Content::Metrics(.., format) => format.content_type(),
            Content::Status(_) | Content::OtherJson => "application/json",
        };
        let headers = [(header::CONTENT_TYPE, content_type), (header::VARY, "accept-encoding")];
        if !self.body.is_gzip() {
            return (headers, Bytes::from_owner(Whole(self))).into_response();
        }
        if takes_gzip {
            let encoding = [(header::CONTENT_ENCODING, "gzip")];
            return (headers, encoding, Bytes::from_owner(Whole(self))).into_response();
        }
        let length = [(header::CONTENT_LENGTH, HeaderValue::from(self.body.plain_length))];
        let blocks = (0..self.body.blocks()).map(move |index| self.body.plain_block(index));
        let body = axum::body::Body::from_stream(futures_util::stream::iter(blocks));
        (headers, length, body).into_response()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.ended.notify_one();
    }
}

/// Lets the connection hold the download for as long as it holds the bytes.
struct Whole(Arc<Download>);

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.0.body.bytes
    }
}
