//! Which pairs deserve the places that there are.

use foldhash::HashSet;
use std::hash::Hash;
use std::time::Duration;

/// A pair is heavy in a reading if it has waited for this part of the time since the last.
const HEAVY_SHARE: f64 = 0.01;
/// A pair loses its series only to one that is so many times as heavy. Else pairs of like weight
/// would take turns, and `rate()` would find gaps.
const ADVANTAGE: f64 = 2.0;
/// A victim has a claim to one place for so long after its last wait.
const CLAIM_LASTS: Duration = Duration::from_mins(1);
/// So one in so many of the places that are left goes to a second hog, however many the victims are.
const PLACES_FOR_EACH_SECOND_HOG: usize = 4;

pub struct Claim<V> {
    pub victim: V,
    /// Its wait in this reading, and with what it has not forgotten of earlier ones.
    pub recent: u64,
    pub weight: f64,
    pub idle_for: Duration,
    pub has_series: bool,
}

/// Indexes into `claims`. First comes the heaviest pair of each victim that suffers now, then that of
/// every other victim, and then the rest. `reading` is the time since the last one.
pub fn choose<V: Hash + Eq>(claims: &[Claim<V>], reading: Duration, places: usize) -> Vec<usize> {
    let rank = |claim: &Claim<V>| {
        let advantage = if claim.has_series { ADVANTAGE } else { 1.0 };
        let recent = claim.recent as f64 * advantage;
        let is_heavy = recent > HEAVY_SHARE * reading.as_nanos() as f64;
        (is_heavy, if is_heavy { recent } else { claim.weight * advantage })
    };
    let mut ranked = Vec::from_iter(claims.iter().map(rank).zip(0..));
    ranked.sort_unstable_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));

    let mut victims = HashSet::default();
    let [mut hogs, mut second_hogs, mut waiting, mut waited, mut rest] = [const { Vec::new() }; 5];
    for ((is_heavy, _), index) in ranked {
        let Claim { victim, recent, idle_for, .. } = &claims[index];
        let is_first = *idle_for < CLAIM_LASTS && victims.insert(victim);
        match (is_first, is_heavy) {
            (true, true) => hogs.push(index),
            (false, true) => second_hogs.push(index),
            (true, false) if *recent > 0 => waiting.push(index),
            (true, false) => waited.push(index),
            (false, false) => rest.push(index),
        }
    }
    let reserved = places.saturating_sub(hogs.len()) / PLACES_FOR_EACH_SECOND_HOG;
    let further_hogs = second_hogs.split_off(reserved.min(second_hogs.len()));
    let in_order = [hogs, second_hogs, waiting, waited, further_hogs, rest];
    in_order.into_iter().flatten().take(places).collect()
}
