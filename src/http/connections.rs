//! The open connections: their timeouts, and which one is closed when there are too many.

use super::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// From the connection's start, or a later request's first byte, to the end of its headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// From a request to the start of the next.
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);

pub struct Connection {
    pub peer: IpAddr,
    /// When the socket last took bytes.
    pub last_write: Mutex<std::time::Instant>,
    phase: Mutex<(ConnectionPhase, Instant)>,
    changed: Notify,
    socket: OnceLock<Weak<Mutex<TcpStream>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConnectionPhase {
    ReadingRequest,
    /// A request's headers have arrived, so the next byte starts a new request.
    BetweenRequests,
    /// HTTP/2 also sends frames between requests, so a new byte does not start the header timeout.
    Http2,
    Closed,
}

impl Connection {
    pub fn set_phase(&self, phase: ConnectionPhase) {
        let mut own = lock(&self.phase);
        if own.0 != ConnectionPhase::Closed {
            *own = (phase, Instant::now());
            self.changed.notify_one();
        }
    }

    pub fn close(&self) {
        self.set_phase(ConnectionPhase::Closed);
    }

    /// Whether the client has closed its sending side, or the whole socket.
    pub fn has_hung_up(&self) -> bool {
        let Some(socket) = self.socket.get().and_then(Weak::upgrade) else { return true };
        let now = Timespec::default();
        poll(&mut [PollFd::new(&*lock(&socket), PollFlags::RDHUP)], Some(&now)) == Ok(1)
    }

    /// Returns when [`Self::close`] is called, or a timeout passes.
    pub async fn expired(&self) {
        loop {
            let deadline = match *lock(&self.phase) {
                (ConnectionPhase::Closed, _) => return,
                (ConnectionPhase::ReadingRequest, since) => since + HEADER_TIMEOUT,
                (_, since) => since + IDLE_TIMEOUT,
            };
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = sleep_until(deadline) => return,
            }
        }
    }
}

pub struct Connections {
    open: Mutex<Vec<Weak<Connection>>>,
    limit: usize,
}

impl Connections {
    pub fn new(limit: usize) -> Connections {
        Connections { open: Mutex::default(), limit }
    }

    /// Always accepts the new client, so that idle connections cannot lock a scraper out.
    pub fn admit(&self, peer: IpAddr) -> Arc<Connection> {
        self.keep_at_most(self.limit - 1);
        let phase = Mutex::new((ConnectionPhase::ReadingRequest, Instant::now()));
        let (last_write, changed) = (Mutex::new(std::time::Instant::now()), Notify::new());
        let connection =
            Arc::new(Connection { peer, last_write, phase, changed, socket: OnceLock::new() });
        lock(&self.open).push(Arc::downgrade(&connection));
        connection
    }

    /// Frees a file descriptor, when `accept` has none left.
    pub fn close_one(&self) {
        let count = lock(&self.open).iter().filter(|open| open.strong_count() > 0).count();
        self.keep_at_most(count.saturating_sub(1));
    }

    /// Closes first the connections whose last request is the oldest.
    fn keep_at_most(&self, count: usize) {
        let mut open = lock(&self.open);
        open.retain(|connection| connection.strong_count() > 0);
        while open.len() > count {
            let since = |index: &usize| open[*index].upgrade().map(|c| lock(&c.phase).1);
            let Some(quietest) = (0..open.len()).min_by_key(since) else { return };
            open.swap_remove(quietest).upgrade().inspect(|connection| connection.close());
        }
    }
}

/// A socket that starts the header timeout when the first byte of a request arrives.
pub struct TrackedStream(Arc<Mutex<TcpStream>>, Arc<Connection>);

impl TrackedStream {
    pub fn new(socket: TcpStream, connection: Arc<Connection>) -> TrackedStream {
        let socket = Arc::new(Mutex::new(socket));
        connection.socket.get_or_init(|| Arc::downgrade(&socket));
        TrackedStream(socket, connection)
    }
}

impl AsyncRead for TrackedStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut *lock(&self.0)).poll_read(cx, into);
        if outcome.is_ready() && lock(&self.1.phase).0 == ConnectionPhase::BetweenRequests {
            self.1.set_phase(ConnectionPhase::ReadingRequest);
        }
        outcome
    }
}

impl AsyncWrite for TrackedStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    // Without these two, hyper would copy each response body.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut *lock(&self.0)).poll_write_vectored(cx, parts));
        *lock(&self.1.last_write) = std::time::Instant::now();
        Poll::Ready(written)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *lock(&self.0)).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *lock(&self.0)).poll_shutdown(cx)
    }
}
