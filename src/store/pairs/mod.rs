//! Who has waited behind whom. There can be millions of pairs, so only the heaviest get a series.

mod ranks;
#[cfg(test)]
mod tests;

use super::cgroups::{CgroupRecords, SeriesId};
use crate::model::text::path_text;
use crate::model::{Labels, PairTotals, RowHead, RowStart, Rows};
use foldhash::HashMap;
use ranks::{Claim, choose};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A pair's weight is its wait, of which half is forgotten in this time.
const HALF_LIFE: Duration = Duration::from_mins(5);
const IDLE_EXPIRY: Duration = Duration::from_mins(10);
/// A pair that has lost its series keeps its total for so long, so that it does not fall if it comes back.
const TOTAL_KEPT: Duration = Duration::from_mins(10);
/// For each series, so many pairs without one are followed, in case they become heavy. As many again
/// are kept of those that have lost theirs.
const CANDIDATES: usize = 4;

/// The cgroup that had the CPU. `None` is outside `cgroups.root`.
pub type Neighbour = Option<Arc<Path>>;

/// Who has waited, and behind whom.
#[derive(PartialEq, Eq, Hash)]
pub enum Sides {
    Cgroups(SeriesId, Neighbour),
    /// The labels of two aggregates. A neighbour that is in none has its path instead.
    Aggregates(Labels, Option<Labels>, Neighbour),
}

impl Sides {
    fn victim(&self) -> Result<SeriesId, &Labels> {
        match self {
            Sides::Cgroups(waiter, _) => Ok(*waiter),
            Sides::Aggregates(waiter, ..) => Err(waiter),
        }
    }

    /// The waiter's, and the neighbour's if it has any. `None` while the waiter has no series, or names
    /// are awaited.
    fn labels<'a>(
        &'a self,
        cgroups: &'a CgroupRecords,
    ) -> Option<(&'a Labels, Option<&'a Labels>)> {
        let (waiter, neighbour) = match self {
            Sides::Cgroups(waiter, neighbour) => (cgroups.get(*waiter)?, neighbour),
            Sides::Aggregates(waiter, neighbour, _) => return Some((waiter, neighbour.as_ref())),
        };
        let of_neighbour = match neighbour.as_ref().and_then(|path| cgroups.at(path)) {
            // Under its path alone, a pod that waits for its names would get a second series later.
            Some(series) => Some(series.labels.as_ref()?),
            None => None,
        };
        Some((waiter.labels.as_ref().filter(|_| !waiter.is_hidden())?, of_neighbour))
    }
}

#[derive(Default)]
pub struct Pairs {
    all: HashMap<Sides, Pair>,
    limit: usize,
    /// A reload that lowers the limit must not make room by forgetting totals.
    highest_limit: usize,
    weighed: Option<SystemTime>,
}

struct Pair {
    totals: PairTotals,
    /// Its wait since the last snapshot.
    recent: u64,
    weight: f64,
    start: RowStart,
    last_wait: SystemTime,
    /// The neighbour's, as it has them and with the prefix. They outlast its own series.
    labels: Option<[Labels; 2]>,
    /// The time of the last snapshot in which it had a series.
    published: Option<SystemTime>,
}

impl Pair {
    fn had_series(&self, last_snapshot: Option<SystemTime>) -> bool {
        self.published.is_some() && self.published == last_snapshot
    }
}

/// Indexes into `pairs`.
fn best<'a>(
    pairs: impl Iterator<Item = (&'a Sides, &'a Pair)>,
    places: usize,
    (last_snapshot, now): (Option<SystemTime>, SystemTime),
) -> Vec<usize> {
    let age = |time| now.duration_since(time).unwrap_or_default();
    let claims = pairs.map(|(sides, pair)| Claim {
        victim: sides.victim(),
        recent: pair.recent,
        weight: pair.weight,
        idle_for: age(pair.last_wait),
        has_series: pair.had_series(last_snapshot),
    });
    choose(&Vec::from_iter(claims), age(last_snapshot.unwrap_or(now)), places)
}

impl Pairs {
    pub fn set_limit(&mut self, limit: usize) {
        (self.limit, self.highest_limit) = (limit, limit.max(self.highest_limit));
    }

    pub fn is_on(&self) -> bool {
        self.limit > 0
    }

    /// `start` is that of a new pair, and has the present time.
    pub fn add(&mut self, sides: Sides, nanoseconds: u64, start: RowStart) {
        if !self.is_on() {
            return;
        }
        let pair = self.all.entry(sides).or_insert(Pair {
            totals: PairTotals { nanoseconds: 0, shown_since: start.time, nanoseconds_before: 0 },
            recent: 0,
            weight: 0.0,
            start,
            last_wait: start.time,
            labels: None,
            published: None,
        });
        pair.totals.nanoseconds += u128::from(nanoseconds);
        pair.recent = pair.recent.saturating_add(nanoseconds);
        pair.weight += nanoseconds as f64;
        pair.last_wait = start.time;
        if self.all.len() > self.highest_limit.saturating_mul(1 + 3 * CANDIDATES) {
            self.forget_light_candidates(start.time);
        }
    }

    fn forget_light_candidates(&mut self, now: SystemTime) {
        let mut all = Vec::from_iter(self.all.drain());
        all.sort_unstable_by_key(|(_, pair)| std::cmp::Reverse(pair.published));
        let shown = all.partition_point(|(_, pair)| pair.published.is_some());
        let kept = shown.min(self.highest_limit * (1 + CANDIDATES));
        let candidates = all[kept..].iter().map(|(sides, pair)| (sides, pair));
        let mut stays = Vec::from_iter((0..all.len()).map(|index| index < kept));
        for index in best(candidates, self.limit * CANDIDATES, (self.weighed, now)) {
            stays[kept + index] = true;
        }
        self.all
            .extend(all.into_iter().zip(stays).filter_map(|(pair, stays)| stays.then_some(pair)));
    }

    /// One row for each series, with the labels of the waiting cgroup and then its neighbour's.
    pub fn publish(&mut self, cgroups: &CgroupRecords, now: SystemTime) -> Rows {
        let age = |time| now.duration_since(time).unwrap_or_default();
        let last_snapshot = self.weighed.replace(now);
        let kept = 0.5_f64.powf(age(last_snapshot.unwrap_or(now)).div_duration_f64(HALF_LIFE));
        let is_idle = |pair: &Pair| age(pair.last_wait) >= IDLE_EXPIRY;
        self.all.retain(|sides, pair| {
            pair.weight *= kept;
            let was_shown = pair.published.is_some_and(|time| age(time) < TOTAL_KEPT);
            let has_gone = matches!(sides, Sides::Cgroups(id, _) if cgroups.get(*id).is_none());
            !has_gone && (was_shown || !is_idle(pair))
        });

        let active = self.all.iter_mut().filter(|(_, pair)| !is_idle(pair));
        let mut named = Vec::from_iter(
            active.filter_map(|(sides, pair)| Some((sides, pair, sides.labels(cgroups)?))),
        );
        let pairs = named.iter().map(|(sides, pair, _)| (*sides, &**pair));
        let mut rows = Rows::new(PairTotals::shape());
        for index in best(pairs, self.limit, (last_snapshot, now)) {
            let (sides, pair, (labels, of_neighbour)) = &mut named[index];
            let (Sides::Cgroups(_, behind) | Sides::Aggregates(.., behind)) = sides;
            if !pair.had_series(last_snapshot) {
                pair.totals.shown_since = now;
                pair.totals.nanoseconds_before = pair.totals.nanoseconds - u128::from(pair.recent);
            }
            pair.published = Some(now);
            pair.labels.take_if(|[known, _]| of_neighbour.is_some_and(|now| now != known));
            let [_, prefixed] = pair.labels.get_or_insert_with(|| {
                let path = behind.as_deref().map(path_text).unwrap_or_default();
                let own = of_neighbour.cloned().unwrap_or(Labels::from([("cgroup", path)]));
                [own.clone(), own.with_prefix("behind_")]
            });
            let (labels, shifts) = ([labels.clone(), prefixed.clone()], Box::default());
            let head = RowHead { labels, start: pair.start, has_ended: false, shifts };
            rows.push(head, pair.totals.values());
        }
        self.all.values_mut().for_each(|pair| pair.recent = 0);
        rows
    }
}
