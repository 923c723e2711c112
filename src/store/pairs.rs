//! Who has waited behind whom. There can be millions of pairs, so only the heaviest get a series.

use super::cgroups::{CgroupRecords, SeriesId};
use crate::model::text::path_text;
use crate::model::{Labels, RowHeads, RowStart, Rows};
use foldhash::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A pair's weight is its wait, of which half is forgotten in this time.
const HALF_LIFE: Duration = Duration::from_mins(5);
/// A pair loses its series only to one that is so many times as heavy. Else pairs of like weight
/// would take turns, and `rate()` would find gaps.
const ADVANTAGE: f64 = 2.0;
const IDLE_EXPIRY: Duration = Duration::from_mins(10);
/// For each series, so many pairs without one are followed, in case they become heavy.
const CANDIDATES: usize = 4;

/// The cgroup that had the CPU. `None` is outside `cgroups.root`.
pub type Neighbour = Option<Arc<Path>>;

/// Who has waited, and behind whom.
pub trait Sides: Eq + Hash {
    fn has_series(&self, cgroups: &CgroupRecords) -> bool;

    /// The waiter's, and the neighbour's if it has any. `None` while names are awaited.
    fn labels<'a>(&'a self, cgroups: &'a CgroupRecords)
    -> Option<(&'a Labels, Option<&'a Labels>)>;

    fn neighbour(&self) -> &Neighbour;
}

pub type CgroupSides = (SeriesId, Neighbour);

impl Sides for CgroupSides {
    fn has_series(&self, cgroups: &CgroupRecords) -> bool {
        cgroups.get(self.0).is_some_and(|series| !series.is_hidden())
    }

    fn labels<'a>(
        &'a self,
        cgroups: &'a CgroupRecords,
    ) -> Option<(&'a Labels, Option<&'a Labels>)> {
        let of_neighbour = match self.1.as_ref().and_then(|path| cgroups.at(path)) {
            // Under its path alone, a pod that waits for its names would get a second series later.
            Some(series) => Some(series.labels.as_ref()?),
            None => None,
        };
        Some((cgroups.get(self.0)?.labels.as_ref()?, of_neighbour))
    }

    fn neighbour(&self) -> &Neighbour {
        &self.1
    }
}

/// The labels of two aggregates. A neighbour that is in none has its path instead.
pub type AggregateSides = (Labels, Option<Labels>, Neighbour);

impl Sides for AggregateSides {
    fn has_series(&self, _: &CgroupRecords) -> bool {
        true
    }

    fn labels<'a>(&'a self, _: &'a CgroupRecords) -> Option<(&'a Labels, Option<&'a Labels>)> {
        Some((&self.0, self.1.as_ref()))
    }

    fn neighbour(&self) -> &Neighbour {
        &self.2
    }
}

pub struct Pairs<S> {
    all: HashMap<S, Pair>,
    pub limit: usize,
    weighed: Option<SystemTime>,
}

impl<S> Default for Pairs<S> {
    fn default() -> Pairs<S> {
        Pairs { all: HashMap::default(), limit: 0, weighed: None }
    }
}

struct Pair {
    nanoseconds: u128,
    weight: f64,
    since: SystemTime,
    /// The first after `since`, whether or not the pair had a series in it.
    first_snapshot: Option<u64>,
    last_wait: SystemTime,
    /// The neighbour's, as it has them and with the prefix. They outlast its own series.
    labels: Option<[Labels; 2]>,
    is_published: bool,
}

impl<S: Sides> Pairs<S> {
    pub fn add(&mut self, sides: S, nanoseconds: u64, now: SystemTime) {
        if self.limit == 0 {
            return;
        }
        let pair = self.all.entry(sides).or_insert(Pair {
            nanoseconds: 0,
            weight: 0.0,
            since: now,
            first_snapshot: None,
            last_wait: now,
            labels: None,
            is_published: false,
        });
        pair.nanoseconds += u128::from(nanoseconds);
        pair.weight += nanoseconds as f64;
        pair.last_wait = now;
        if self.all.len() > self.limit.saturating_mul(1 + 2 * CANDIDATES) {
            self.forget_light_candidates();
        }
    }

    fn forget_light_candidates(&mut self) {
        let mut candidates = Vec::from_iter(self.all.extract_if(|_, pair| !pair.is_published));
        candidates.sort_unstable_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
        self.all.extend(candidates.into_iter().take(self.limit * CANDIDATES));
    }

    /// One row for each series, with the labels of the waiting cgroup and then its neighbour's.
    pub fn publish(&mut self, cgroups: &CgroupRecords, snapshot: u64, now: SystemTime) -> Rows {
        let age = |time| now.duration_since(time).unwrap_or_default();
        let kept =
            0.5_f64.powf(age(self.weighed.replace(now).unwrap_or(now)).div_duration_f64(HALF_LIFE));
        self.all.retain(|sides, pair| {
            pair.weight *= kept;
            self.limit > 0 && sides.has_series(cgroups) && age(pair.last_wait) < IDLE_EXPIRY
        });

        let mut ranked = Vec::new();
        for (sides, pair) in &mut self.all {
            let snapshot = *pair.first_snapshot.get_or_insert(snapshot);
            let advantage = if std::mem::take(&mut pair.is_published) { ADVANTAGE } else { 1.0 };
            if let Some(labels) = sides.labels(cgroups) {
                ranked.push((pair.weight * advantage, labels, sides.neighbour(), snapshot, pair));
            }
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut rows = Rows::new(1, 0, RowHeads::default());
        for (_, (labels, of_neighbour), behind, snapshot, pair) in
            ranked.into_iter().take(self.limit)
        {
            pair.is_published = true;
            pair.labels.take_if(|[known, _]| of_neighbour.is_some_and(|now| now != known));
            let [_, prefixed] = pair.labels.get_or_insert_with(|| {
                let path = behind.as_deref().map(path_text).unwrap_or_default();
                let own = of_neighbour.cloned().unwrap_or(Labels::from([("cgroup", path)]));
                [own.clone(), own.with_prefix("behind_")]
            });
            let start = RowStart { time: pair.since, snapshot };
            rows.push([labels, prefixed], start, [Some(pair.nanoseconds)].into_iter());
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    struct World {
        cgroups: CgroupRecords,
        pairs: Pairs<CgroupSides>,
        waiter: SeriesId,
        now: SystemTime,
    }

    impl World {
        fn new(limit: usize) -> World {
            let mut cgroups = CgroupRecords::default();
            let waiter = cgroups.start(&Path::new("/victim").into(), false);
            cgroups.get_mut(waiter).unwrap().labels = Some(Labels::from([("cgroup", "/victim")]));
            World {
                cgroups,
                pairs: Pairs { limit, ..Pairs::default() },
                waiter,
                now: SystemTime::now(),
            }
        }

        /// One scrape interval, in which the victim waits so long behind each numbered neighbour.
        fn scrape(&mut self, waits: impl IntoIterator<Item = (u32, u64)>) -> BTreeMap<u32, u128> {
            self.now += Duration::from_secs(15);
            for (neighbour, wait) in waits {
                let path = Path::new(&neighbour.to_string()).into();
                self.pairs.add((self.waiter, Some(path)), wait, self.now);
            }
            let rows = self.pairs.publish(&self.cgroups, 1, self.now);
            let series = rows.iter().map(|row| {
                (row.label("behind_cgroup").unwrap().parse().unwrap(), row.count(0).unwrap())
            });
            series.collect()
        }
    }

    #[test]
    fn among_many_the_heaviest_have_their_whole_wait_and_memory_is_bounded() {
        let mut world = World::new(3);
        for round in 1..=5 {
            let light = (0..10_000).map(|n| (100 + 10_000 * round + n, 10));
            let heavy = [(1, 5000), (2, 4000), (3, 3000)];
            let expected = heavy.map(|(n, wait)| (n, u128::from(wait) * u128::from(round)));
            assert_eq!(world.scrape(heavy.into_iter().chain(light)), expected.into());
            assert!(world.pairs.all.len() <= 3 * (1 + 2 * CANDIDATES));
        }
    }

    #[test]
    fn pairs_of_like_weight_do_not_take_turns_and_a_heavy_one_gets_in_at_once() {
        let mut world = World::new(1);
        world.scrape([(1, 101), (2, 100)]);
        for _ in 0..100 {
            assert_eq!(Vec::from_iter(world.scrape([(1, 100), (2, 150)]).into_keys()), [1]);
        }
        assert_eq!(world.scrape([(1, 100), (3, 10_000)]), [(3, 10_000)].into());
    }

    #[test]
    fn a_pair_goes_when_it_has_been_idle_for_long() {
        let mut world = World::new(5);
        world.scrape([(1, 7)]);
        let lasted = (0..100).take_while(|_| world.scrape([]) == [(1, 7)].into()).count();
        assert_eq!((lasted, world.pairs.all.len()), (39, 0));
    }
}
