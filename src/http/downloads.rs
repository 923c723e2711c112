//! Limits the memory of large responses, even with many clients or slow ones. A response is written
//! from its report as the client takes it. Clients that ask at the same time share one report, and
//! only a few reports exist at once.

use super::connections::Connection;
use super::{HttpError, internal_error, lock};
use crate::metrics::{MAX_REPORTS_IN_DOWNLOAD, Report};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

/// How long a new report waits for a slot. Then the clients of the oldest one are disconnected.
const SLOW_CLIENT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Downloads {
    /// The report that clients wait for, and that has not been asked for yet.
    pending: Mutex<Weak<OnceCell<Arc<SharedReport>>>>,
    /// Held while a report is made.
    making: tokio::sync::Mutex<()>,
    /// One permit for each report in memory.
    slots: Arc<Semaphore>,
    /// Oldest first.
    running: Mutex<Vec<Weak<Download>>>,
}

struct SharedReport {
    report: Report,
    _slot: OwnedSemaphorePermit,
}

struct Download {
    shared: Arc<SharedReport>,
    connection: Arc<Connection>,
}

/// One client's hold on a report. It is dropped when the last chunk has been written.
pub struct HeldReport(Arc<Download>);

impl AsRef<Report> for HeldReport {
    fn as_ref(&self) -> &Report {
        &self.0.shared.report
    }
}

impl Downloads {
    pub fn new() -> Downloads {
        Downloads {
            pending: Mutex::default(),
            making: Default::default(),
            slots: Arc::new(Semaphore::new(MAX_REPORTS_IN_DOWNLOAD)),
            running: Mutex::default(),
        }
    }

    /// Makes one report at a time. All clients that asked before it was begun get that one, so none
    /// gets counts from before its request.
    pub async fn start(
        &self,
        connection: Arc<Connection>,
        make: impl Future<Output = Result<Report, HttpError>>,
    ) -> Result<HeldReport, HttpError> {
        let cell = {
            let mut pending = lock(&self.pending);
            let cell = pending.upgrade().unwrap_or_default();
            *pending = Arc::downgrade(&cell);
            cell
        };
        let begin = || async {
            let _making = self.making.lock().await;
            let _slot = self.acquire_slot().await?;
            *lock(&self.pending) = Weak::new();
            Ok(Arc::new(SharedReport { report: make.await?, _slot }))
        };
        let shared = cell.get_or_try_init::<HttpError, _, _>(begin).await?.clone();
        let download = Arc::new(Download { shared, connection });
        let mut running = lock(&self.running);
        running.retain(|download| download.strong_count() > 0);
        running.push(Arc::downgrade(&download));
        Ok(HeldReport(download))
    }

    async fn acquire_slot(&self) -> Result<OwnedSemaphorePermit, HttpError> {
        loop {
            if let Ok(slot) =
                tokio::time::timeout(SLOW_CLIENT_TIMEOUT, self.slots.clone().acquire_owned()).await
            {
                return slot.map_err(internal_error);
            }
            let running: Vec<_> = lock(&self.running).iter().filter_map(Weak::upgrade).collect();
            let of_oldest = running.iter().filter(|d| Arc::ptr_eq(&d.shared, &running[0].shared));
            of_oldest.for_each(|download| download.connection.close());
        }
    }
}
