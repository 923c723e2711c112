//! Basic authentication. A bcrypt check is slow by design, so a flood of them must not hold up others.

use super::lock;
use axum::http::HeaderMap;
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use ring::digest::{SHA256, digest};
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::Mutex as Turns;

pub struct Passwords {
    /// Never empty.
    hashes: BTreeMap<String, String>,
    /// For each user, a salted digest of the password that bcrypt has accepted.
    accepted: Mutex<HashMap<String, Vec<u8>>>,
    /// One check runs at a time, and each address has one place in the queue for it.
    turns: Arc<Turns<()>>,
    turns_of_address: Mutex<HashMap<IpAddr, Weak<Turns<()>>>>,
}

impl Passwords {
    pub fn new(hashes: BTreeMap<String, String>) -> Option<Passwords> {
        let (accepted, turns, turns_of_address) = Default::default();
        (!hashes.is_empty()).then(|| Passwords { hashes, accepted, turns, turns_of_address })
    }

    pub async fn accept(&self, headers: &HeaderMap, peer: IpAddr) -> bool {
        let Some(given) = headers.typed_get::<Authorization<Basic>>() else { return false };
        let (user, password) = (given.username(), given.password().to_owned());
        // An unknown user costs a check too, so that timing does not reveal the names.
        let own_hash = self.hashes.get(user);
        let hash = own_hash.or(self.hashes.values().next()).cloned().unwrap_or_default();
        let digest = digest(&SHA256, format!("{hash}{password}").as_bytes()).as_ref().to_vec();
        let is_known = || lock(&self.accepted).get(user) == Some(&digest);
        if is_known() {
            return true;
        }
        let of_address = self.turns_of(peer);
        let _place = of_address.lock().await;
        let turn = self.turns.clone().lock_owned().await;
        if is_known() {
            return true;
        }
        // The check keeps the turn, since it runs on when its client has gone.
        let check = tokio::task::spawn_blocking(move || (bcrypt::verify(password, &hash), turn));
        let is_right = matches!(check.await, Ok((Ok(true), _))) && own_hash.is_some();
        if is_right {
            lock(&self.accepted).insert(user.to_owned(), digest);
        }
        is_right
    }

    fn turns_of(&self, peer: IpAddr) -> Arc<Turns<()>> {
        let mut all = lock(&self.turns_of_address);
        all.retain(|_, turns| turns.strong_count() > 0);
        let turns = all.get(&peer).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(peer, Arc::downgrade(&turns));
        turns
    }
}
