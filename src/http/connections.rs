//! The open connections: how long each may wait, and which goes when there are too many.

use super::lock;
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// From the connection's start, or a later request's first byte, to the end of its headers.
const TIME_TO_ASK: Duration = Duration::from_secs(10);
/// From a request to the start of the next.
const TIME_TO_IDLE: Duration = Duration::from_mins(5);

pub struct Connection {
    pub peer: IpAddr,
    phase: Mutex<(Phase, Instant)>,
    changed: Notify,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Asking,
    /// The next byte starts a request.
    Asked,
    /// HTTP/2 has frames between requests, so a byte says nothing.
    AskedOverHttp2,
    Closed,
}

impl Connection {
    pub fn enter(&self, phase: Phase) {
        let mut own = lock(&self.phase);
        if own.0 != Phase::Closed {
            *own = (phase, Instant::now());
            self.changed.notify_one();
        }
    }

    pub fn close(&self) {
        self.enter(Phase::Closed);
    }

    /// Ends when it is closed, or its time is up.
    pub async fn expiry(&self) {
        loop {
            let deadline = match *lock(&self.phase) {
                (Phase::Closed, _) => return,
                (Phase::Asking, since) => since + TIME_TO_ASK,
                (_, since) => since + TIME_TO_IDLE,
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

    /// A new client always gets in, so idle ones cannot shut a scraper out.
    pub fn admit(&self, peer: IpAddr) -> Arc<Connection> {
        self.keep_at_most(self.limit - 1);
        let phase = Mutex::new((Phase::Asking, Instant::now()));
        let connection = Arc::new(Connection { peer, phase, changed: Notify::new() });
        lock(&self.open).push(Arc::downgrade(&connection));
        connection
    }

    /// For when descriptors have run out.
    pub fn close_one(&self) {
        let count = lock(&self.open).iter().filter(|open| open.strong_count() > 0).count();
        self.keep_at_most(count.saturating_sub(1));
    }

    /// Closes those that have not begun a request for the longest.
    fn keep_at_most(&self, count: usize) {
        let mut open = lock(&self.open);
        open.retain(|connection| connection.strong_count() > 0);
        while open.len() > count {
            let since = |index: &usize| open[*index].upgrade().map(|c| lock(&c.phase).1);
            let Some(stalest) = (0..open.len()).min_by_key(since) else { return };
            open.swap_remove(stalest).upgrade().inspect(|connection| connection.close());
        }
    }
}

/// Tells the connection when a request starts to arrive.
pub struct Watched(pub TcpStream, pub Arc<Connection>);

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let outcome = Pin::new(&mut self.0).poll_read(cx, into);
        if outcome.is_ready() && lock(&self.1.phase).0 == Phase::Asked {
            self.1.enter(Phase::Asking);
        }
        outcome
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    // Without these two, hyper would copy each answer.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, parts)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
