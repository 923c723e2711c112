//! Who has waited behind whom. There can be millions of pairs, so only the heaviest get a series.

use super::cgroups::{CgroupRecords, SeriesId};
use crate::model::text::path_text;
use crate::model::{Labels, RowHeads, Rows};
use foldhash::HashMap;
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

#[derive(Default)]
pub struct Pairs {
    all: HashMap<(SeriesId, Neighbour), Pair>,
    pub limit: usize,
    weighed: Option<SystemTime>,
}

struct Pair {
    nanoseconds: u128,
    weight: f64,
    since: SystemTime,
    last_wait: SystemTime,
    /// The neighbour's, as it has them and with the prefix. They outlast its own series.
    labels: Option<[Labels; 2]>,
    is_published: bool,
}

impl Pairs {
    pub fn add(&mut self, waiter: SeriesId, behind: Neighbour, nanoseconds: u64, now: SystemTime) {
        if self.limit == 0 {
            return;
        }
        let pair = self.all.entry((waiter, behind)).or_insert(Pair {
            nanoseconds: 0,
            weight: 0.0,
            since: now,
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
    pub fn publish(&mut self, cgroups: &CgroupRecords, now: SystemTime) -> Rows {
        let age = |time| now.duration_since(time).unwrap_or_default();
        let kept =
            0.5_f64.powf(age(self.weighed.replace(now).unwrap_or(now)).div_duration_f64(HALF_LIFE));
        self.all.retain(|(waiter, _), pair| {
            pair.weight *= kept;
            let has_series = cgroups.get(*waiter).is_some_and(|series| !series.is_hidden());
            self.limit > 0 && has_series && age(pair.last_wait) < IDLE_EXPIRY
        });

        let mut ranked = Vec::new();
        for ((waiter, behind), pair) in &mut self.all {
            let advantage = if std::mem::take(&mut pair.is_published) { ADVANTAGE } else { 1.0 };
            let of_neighbour = behind.as_ref().and_then(|path| cgroups.at(path));
            // Under its path alone, a pod that waits for its names would get a second series later.
            let is_named = of_neighbour.is_none_or(|series| series.labels.is_some());
            if let Some(labels) =
                cgroups.get(*waiter).and_then(|s| s.labels.as_ref()).filter(|_| is_named)
            {
                let of_neighbour = of_neighbour.and_then(|series| series.labels.as_ref());
                ranked.push((pair.weight * advantage, labels, behind, of_neighbour, pair));
            }
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut rows = Rows::new(1, 0, RowHeads::default());
        for (_, labels, behind, of_neighbour, pair) in ranked.into_iter().take(self.limit) {
            pair.is_published = true;
            pair.labels.take_if(|[known, _]| of_neighbour.is_some_and(|now| now != known));
            let [_, prefixed] = pair.labels.get_or_insert_with(|| {
                let path = behind.as_deref().map(path_text).unwrap_or_default();
                let own = of_neighbour.cloned().unwrap_or(Labels::from([("cgroup", path)]));
                [own.clone(), own.with_prefix("behind_")]
            });
            rows.push([labels, prefixed], pair.since, [Some(pair.nanoseconds)].into_iter());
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
        pairs: Pairs,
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
                self.pairs.add(self.waiter, Some(path), wait, self.now);
            }
            let rows = self.pairs.publish(&self.cgroups, self.now);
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
