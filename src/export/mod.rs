//! Output formats, and the one source that they are all made from.

pub mod otlp;
mod process;
pub mod prometheus;

use crate::metrics::Report;
use crate::model::{Service, Snapshot};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::oneshot;

/// Asks for a snapshot without blocking; with `true`, for one that is taken now.
type Request = Box<dyn Fn(bool, oneshot::Sender<Arc<Snapshot>>) + Send + Sync>;

pub struct Reporter {
    request: Request,
    service: Mutex<Service>,
    with_process: bool,
}

impl Reporter {
    pub fn new(request: Request, with_process: bool) -> Reporter {
        Reporter { request, service: Mutex::default(), with_process }
    }

    pub async fn report(&self, is_fresh: bool) -> Result<Report, &'static str> {
        let (reply, snapshot) = oneshot::channel();
        (self.request)(is_fresh, reply);
        let snapshot = snapshot.await.map_err(|_| "the collector has stopped")?;
        let process = self.with_process.then(process::usage).flatten();
        let log_lines_dropped = crate::logging::dropped_lines();
        let service = Service { log_lines_dropped, ..self.service().clone() };
        Ok(Report { snapshot, service, process })
    }

    pub fn service(&self) -> MutexGuard<'_, Service> {
        self.service.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
