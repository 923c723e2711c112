//! The output formats, and the report that all of them are made from.

pub mod logging;
pub mod metrics;
pub mod otlp;
mod process;
pub mod prometheus;

use crate::export::metrics::Report;
use crate::model::{ReadRequest, Service, Snapshot};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::oneshot;

/// Asks the collector for a snapshot, without blocking.
type RequestSnapshot = Box<dyn Fn(ReadRequest, oneshot::Sender<Arc<Snapshot>>) + Send + Sync>;

/// Combines the collector's snapshot with the state of the rest of the process.
pub struct Reporter {
    request_snapshot: RequestSnapshot,
    service: Mutex<Service>,
    /// While OTLP is on: the receiver has all that had ended before this.
    delivered_until: Mutex<Option<Instant>>,
    with_process: bool,
}

impl Reporter {
    pub fn new(request_snapshot: RequestSnapshot, with_process: bool) -> Reporter {
        let (service, delivered_until) = Default::default();
        Reporter { request_snapshot, service, delivered_until, with_process }
    }

    pub async fn report(&self, request: ReadRequest) -> Result<Report, &'static str> {
        let (reply, snapshot) = oneshot::channel();
        let undelivered_since = *self.delivered_until();
        (self.request_snapshot)(ReadRequest { undelivered_since, ..request }, reply);
        let snapshot = snapshot.await.map_err(|_| "the collector has stopped")?;
        let process = self.with_process.then(process::usage).flatten();
        let log_lines_dropped = crate::export::logging::dropped_lines();
        let service = Service { log_lines_dropped, ..self.service().clone() };
        Ok(Report { snapshot, service, process })
    }

    fn delivered_until(&self) -> MutexGuard<'_, Option<Instant>> {
        self.delivered_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn service(&self) -> MutexGuard<'_, Service> {
        self.service.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
