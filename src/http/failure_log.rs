//! Logs failed connections. An operator must see why a scraper cannot get in, but no client may
//! fill the log.

use super::lock;
use crate::config::tls::{cause_of, rustls_error_in};
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const QUIET_TIME: Duration = Duration::from_mins(1);
const MAX_RECENT_CAUSES: usize = 8;

/// The causes that were warned of within [`QUIET_TIME`].
#[derive(Default)]
pub struct FailureLog(Mutex<Vec<(String, Instant)>>);

impl FailureLog {
    pub fn log(&self, peer: SocketAddr, error: &(dyn Error + 'static)) {
        // A TCP probe, a scanner or plain HTTP says nothing about the certificates.
        let is_of_tls = rustls_error_in(error)
            .is_some_and(|error| !matches!(error, rustls::Error::InvalidMessage(_)));
        let reason = cause_of(error);
        match is_of_tls && self.is_new(&reason) {
            true => tracing::warn!(%peer, reason, "a TLS connection has failed"),
            false => tracing::debug!(%peer, error = reason, "a connection has failed"),
        }
    }

    fn is_new(&self, reason: &str) -> bool {
        // A cause may name the current time.
        let cause = reason.replace(|c: char| c.is_ascii_digit(), "");
        let mut recent = lock(&self.0);
        recent.retain(|(_, at)| at.elapsed() < QUIET_TIME);
        let is_new =
            recent.len() < MAX_RECENT_CAUSES && recent.iter().all(|(old, _)| *old != cause);
        recent.extend(is_new.then(|| (cause, Instant::now())));
        is_new
    }
}
