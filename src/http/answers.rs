//! Keeps the memory of large answers bounded, however many clients ask and however slowly they read.

use super::connections::Connection;
use super::{Failure, internal, lock};
use axum::body::Bytes;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

const MAX_BODIES: usize = 4;
/// How long a new answer waits for room, before the readers of the oldest are cut off.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Answers<K> {
    /// The bodies that are asked for, and not begun.
    awaited: Mutex<HashMap<K, Weak<OnceCell<Arc<Body>>>>>,
    turn: tokio::sync::Mutex<()>,
    room: Arc<Semaphore>,
    /// Oldest first.
    readers: Mutex<Vec<Weak<Reader>>>,
}

struct Body {
    bytes: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

/// Lives until the last byte is sent.
struct Reader {
    body: Arc<Body>,
    connection: Arc<Connection>,
}

struct Sending(Arc<Reader>);

impl AsRef<[u8]> for Sending {
    fn as_ref(&self) -> &[u8] {
        &self.0.body.bytes
    }
}

impl<K> Default for Answers<K> {
    fn default() -> Self {
        let room = Arc::new(Semaphore::new(MAX_BODIES));
        Answers {
            awaited: Mutex::default(),
            turn: Default::default(),
            room,
            readers: Mutex::default(),
        }
    }
}

impl<K: Copy + Eq + Hash> Answers<K> {
    /// One body is made at a time, and serves all who asked for `key` before it was begun.
    pub async fn share(
        &self,
        key: K,
        connection: Arc<Connection>,
        make: impl Future<Output = Result<Vec<u8>, Failure>>,
    ) -> Result<Bytes, Failure> {
        let cell = {
            let mut awaited = lock(&self.awaited);
            let cell = awaited.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            awaited.insert(key, Arc::downgrade(&cell));
            cell
        };
        let begin = || async {
            let _turn = self.turn.lock().await;
            let _room = self.make_room().await?;
            lock(&self.awaited).remove(&key);
            Ok(Arc::new(Body { bytes: make.await?, _room }))
        };
        let body = cell.get_or_try_init::<Failure, _, _>(begin).await?.clone();
        let reader = Arc::new(Reader { body, connection });
        let mut readers = lock(&self.readers);
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&reader));
        Ok(Bytes::from_owner(Sending(reader)))
    }

    async fn make_room(&self) -> Result<OwnedSemaphorePermit, Failure> {
        loop {
            if let Ok(room) =
                tokio::time::timeout(PATIENCE, self.room.clone().acquire_owned()).await
            {
                return room.map_err(internal);
            }
            let readers: Vec<_> = lock(&self.readers).iter().filter_map(Weak::upgrade).collect();
            let of_oldest = readers.iter().filter(|r| Arc::ptr_eq(&r.body, &readers[0].body));
            of_oldest.for_each(|reader| reader.connection.close());
        }
    }
}
