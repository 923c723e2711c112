//! Basic authentication. A bcrypt check is slow by design, so a flood of them must not hold up others.

use super::lock;
use axum::http::HeaderMap;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use ring::digest::{SHA256, digest};
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::Mutex as AsyncMutex;

pub struct Passwords {
    /// Never empty.
    hashes: BTreeMap<String, String>,
    /// For each user, a salted digest of the password that bcrypt has accepted.
    accepted: Mutex<HashMap<String, Vec<u8>>>,
    /// Held during a bcrypt check, so that only one runs at a time.
    check_lock: Arc<AsyncMutex<()>>,
    /// Taken before `check_lock`, so that each client address has one place in its queue.
    address_locks: Mutex<HashMap<IpAddr, Weak<AsyncMutex<()>>>>,
}

impl Passwords {
    pub fn new(hashes: BTreeMap<String, String>) -> Option<Passwords> {
        let (accepted, check_lock, address_locks) = Default::default();
        (!hashes.is_empty()).then(|| Passwords { hashes, accepted, check_lock, address_locks })
    }

    pub async fn accept(&self, headers: &HeaderMap, peer: IpAddr) -> bool {
        let Some(given) = headers.typed_get::<Authorization<Basic>>() else { return false };
        let (user, password) = (given.username(), given.password().to_owned());
        // An unknown user costs a check too, so that timing does not reveal the names.
        let users_hash = self.hashes.get(user);
        let hash = users_hash.or(self.hashes.values().next()).cloned().unwrap_or_default();
        let digest = digest(&SHA256, format!("{hash}{password}").as_bytes()).as_ref().to_vec();
        let is_known = || lock(&self.accepted).get(user) == Some(&digest);
        if is_known() {
            return true;
        }
        let address_lock = self.address_lock(peer);
        let _address_guard = address_lock.lock().await;
        let check_guard = self.check_lock.clone().lock_owned().await;
        if is_known() {
            return true;
        }
        // The check holds the lock itself, because it keeps running if its client disconnects.
        let check =
            tokio::task::spawn_blocking(move || (bcrypt::verify(password, &hash), check_guard));
        let is_right = matches!(check.await, Ok((Ok(true), _))) && users_hash.is_some();
        if is_right {
            lock(&self.accepted).insert(user.to_owned(), digest);
        }
        is_right
    }

    fn address_lock(&self, peer: IpAddr) -> Arc<AsyncMutex<()>> {
        let mut all = lock(&self.address_locks);
        all.retain(|_, weak| weak.strong_count() > 0);
        let address_lock = all.get(&peer).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(peer, Arc::downgrade(&address_lock));
        address_lock
    }
}
