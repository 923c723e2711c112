//! Pushes over OTLP. It has a thread of its own, so no receiver can delay a scrape.

mod answer;
mod encode;
mod outcomes;
mod push;
mod requests;
mod resource;
mod transport;

#[cfg(test)]
pub use requests::requests;

use super::Reporter;
use crate::config::OtlpConfig;
use std::sync::Arc;
use tokio::sync::{oneshot, watch};

/// Settings whose certificates have been read and found usable.
#[derive(Clone, PartialEq)]
pub struct Destination(OtlpConfig);

impl Destination {
    pub fn new(config: OtlpConfig) -> Result<Destination, String> {
        transport::Transport::new(&config).map_err(|cause| format!("OTLP: {cause}"))?;
        Ok(Destination(config))
    }
}

pub struct Pusher {
    reporter: Arc<Reporter>,
    /// Dropping it asks the thread for a last push.
    destination: watch::Sender<Option<OtlpConfig>>,
    thread_end: Option<oneshot::Receiver<()>>,
    started: std::time::SystemTime,
}

impl Pusher {
    pub fn new(reporter: Arc<Reporter>) -> Pusher {
        Pusher {
            reporter,
            destination: watch::Sender::new(None),
            thread_end: None,
            started: std::time::SystemTime::now(),
        }
    }

    pub fn push_to(&mut self, destination: Option<Destination>) {
        let config = destination.map(|destination| destination.0);
        if *self.destination.borrow() == config {
            return;
        }
        self.destination.send_replace(config);
        if self.thread_end.is_none() {
            let started = self.start();
            self.thread_end =
                started.inspect_err(|error| tracing::error!(%error, "cannot start OTLP")).ok();
        }
    }

    fn start(&self) -> std::io::Result<oneshot::Receiver<()>> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(2)
            .enable_all()
            .build()?;
        let (reporter, destination, started) =
            (self.reporter.clone(), self.destination.subscribe(), self.started);
        let (end, thread_end) = oneshot::channel();
        std::thread::Builder::new().name("otlp".into()).spawn(move || {
            runtime.block_on(push::run(&reporter, destination, started));
            drop(end);
        })?;
        Ok(thread_end)
    }

    /// Returns after one last push.
    pub async fn stop(self) {
        drop(self.destination);
        if let Some(end) = self.thread_end {
            end.await.ok();
        }
    }
}
