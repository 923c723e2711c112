//! Limits the memory of large responses, even with many clients or slow ones. Clients that ask at
//! the same time share one body, and only a few bodies exist at once.

use super::connections::Connection;
use super::{HttpError, internal_error, lock};
use axum::body::Bytes;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

const MAX_BODIES: usize = 4;
/// How long a new body waits for a slot. Then the clients of the oldest body are disconnected.
const SLOW_CLIENT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SharedBodies<K> {
    /// The bodies that clients wait for, and whose encoding has not started.
    pending: Mutex<HashMap<K, Weak<OnceCell<Arc<SharedBody>>>>>,
    /// Held while a body is encoded.
    encoding: tokio::sync::Mutex<()>,
    /// One permit for each body in memory.
    slots: Arc<Semaphore>,
    /// Oldest first.
    downloads: Mutex<Vec<Weak<Download>>>,
}

struct SharedBody {
    bytes: Vec<u8>,
    _slot: OwnedSemaphorePermit,
}

/// One client that is receiving a body. It is dropped when the last byte has been sent.
struct Download {
    body: Arc<SharedBody>,
    connection: Arc<Connection>,
}

struct DownloadBytes(Arc<Download>);

impl AsRef<[u8]> for DownloadBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0.body.bytes
    }
}

impl<K> Default for SharedBodies<K> {
    fn default() -> Self {
        let slots = Arc::new(Semaphore::new(MAX_BODIES));
        SharedBodies {
            pending: Mutex::default(),
            encoding: Default::default(),
            slots,
            downloads: Mutex::default(),
        }
    }
}

impl<K: Copy + Eq + Hash> SharedBodies<K> {
    /// Encodes one body at a time. All clients that asked for `key` before the encoding started get
    /// that body, so none gets counts from before its request.
    pub async fn get_or_encode(
        &self,
        key: K,
        connection: Arc<Connection>,
        encode: impl Future<Output = Result<Vec<u8>, HttpError>>,
    ) -> Result<Bytes, HttpError> {
        let cell = {
            let mut pending = lock(&self.pending);
            let cell = pending.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            pending.insert(key, Arc::downgrade(&cell));
            cell
        };
        let begin = || async {
            let _encoding = self.encoding.lock().await;
            let _slot = self.acquire_slot().await?;
            lock(&self.pending).remove(&key);
            Ok(Arc::new(SharedBody { bytes: encode.await?, _slot }))
        };
        let body = cell.get_or_try_init::<HttpError, _, _>(begin).await?.clone();
        let download = Arc::new(Download { body, connection });
        let mut downloads = lock(&self.downloads);
        downloads.retain(|download| download.strong_count() > 0);
        downloads.push(Arc::downgrade(&download));
        Ok(Bytes::from_owner(DownloadBytes(download)))
    }

    async fn acquire_slot(&self) -> Result<OwnedSemaphorePermit, HttpError> {
        loop {
            if let Ok(slot) =
                tokio::time::timeout(SLOW_CLIENT_TIMEOUT, self.slots.clone().acquire_owned()).await
            {
                return slot.map_err(internal_error);
            }
            let downloads: Vec<_> =
                lock(&self.downloads).iter().filter_map(Weak::upgrade).collect();
            let of_oldest = downloads.iter().filter(|r| Arc::ptr_eq(&r.body, &downloads[0].body));
            of_oldest.for_each(|download| download.connection.close());
        }
    }
}
