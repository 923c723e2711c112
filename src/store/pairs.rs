//! Who has waited behind whom. There can be millions of pairs, so only the heaviest get a series.

use super::cgroups::{CgroupRecords, SeriesId};
use crate::model::text::path_text;
use crate::model::{Labels, MetricKind, RowHead, RowShape, RowStart, Rows};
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
    nanoseconds: u128,
    weight: f64,
    start: RowStart,
    last_wait: SystemTime,
    /// The neighbour's, as it has them and with the prefix. They outlast its own series.
    labels: Option<[Labels; 2]>,
    /// The time of the last snapshot in which it had a series.
    published: Option<SystemTime>,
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
            nanoseconds: 0,
            weight: 0.0,
            start,
            last_wait: start.time,
            labels: None,
            published: None,
        });
        pair.nanoseconds += u128::from(nanoseconds);
        pair.weight += nanoseconds as f64;
        pair.last_wait = start.time;
        if self.all.len() > self.highest_limit.saturating_mul(1 + 3 * CANDIDATES) {
            self.forget_light_candidates();
        }
    }

    fn forget_light_candidates(&mut self) {
        let mut all = Vec::from_iter(self.all.drain());
        all.sort_unstable_by_key(|(_, pair)| std::cmp::Reverse(pair.published));
        let shown = all.partition_point(|(_, pair)| pair.published.is_some());
        let kept = shown.min(self.highest_limit * (1 + CANDIDATES));
        all[kept..].sort_unstable_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
        self.all.extend(all.into_iter().take(kept + self.limit * CANDIDATES));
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

        let mut ranked = Vec::new();
        for (sides, pair) in self.all.iter_mut().filter(|(_, pair)| !is_idle(pair)) {
            let has_series = pair.published.is_some() && pair.published == last_snapshot;
            let advantage = if has_series { ADVANTAGE } else { 1.0 };
            if let Some(labels) = sides.labels(cgroups) {
                let (Sides::Cgroups(_, behind) | Sides::Aggregates(.., behind)) = sides;
                ranked.push((pair.weight * advantage, labels, behind, pair));
            }
        }
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut rows = Rows::new(RowShape::new([MetricKind::Counter].into_iter(), 0));
        for (_, (labels, of_neighbour), behind, pair) in ranked.into_iter().take(self.limit) {
            pair.published = Some(now);
            pair.labels.take_if(|[known, _]| of_neighbour.is_some_and(|now| now != known));
            let [_, prefixed] = pair.labels.get_or_insert_with(|| {
                let path = behind.as_deref().map(path_text).unwrap_or_default();
                let own = of_neighbour.cloned().unwrap_or(Labels::from([("cgroup", path)]));
                [own.clone(), own.with_prefix("behind_")]
            });
            let (labels, shifts) = ([labels.clone(), prefixed.clone()], Box::default());
            let head = RowHead { labels, start: pair.start, has_ended: false, shifts };
            rows.push(head, [Some(pair.nanoseconds)].into_iter());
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
                pairs: Pairs { limit, highest_limit: limit, ..Pairs::default() },
                waiter,
                now: SystemTime::now(),
            }
        }

        /// One scrape interval, in which the victim waits so long behind each numbered neighbour.
        fn scrape(&mut self, waits: impl IntoIterator<Item = (u32, u64)>) -> BTreeMap<u32, u128> {
            self.now += Duration::from_secs(15);
            let born = std::time::Instant::now();
            let start = RowStart { time: self.now, counted_from: self.now, born };
            for (neighbour, wait) in waits {
                let path = Path::new(&neighbour.to_string()).into();
                self.pairs.add(Sides::Cgroups(self.waiter, Some(path)), wait, start);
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
            assert!(world.pairs.all.len() <= 3 * (1 + 3 * CANDIDATES));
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
        let kept =
            (0..100).take_while(|_| world.scrape([]).is_empty() && !world.pairs.all.is_empty());
        assert_eq!((lasted, kept.count()), (39, 38));
    }

    #[test]
    fn a_pair_that_loses_its_series_for_any_cause_comes_back_with_its_total() {
        let causes: [fn(&mut World); 4] = [
            |world| world.pairs.set_limit(0),
            |world| (0..39).for_each(|_| drop(world.scrape([]))),
            |world| (0..2).for_each(|n| drop(world.scrape((10..100).map(|m| (m + 100 * n, 50))))),
            |world| {
                world.cgroups.retention.most_running = 1;
                world.cgroups.get_mut(world.waiter).unwrap().was_published = true;
                world.cgroups.hide(world.waiter, std::time::Instant::now());
            },
        ];
        for take_away in causes {
            let mut world = World::new(1);
            world.scrape([(1, 7)]);
            take_away(&mut world);
            assert!(!world.scrape([]).contains_key(&1));
            world.pairs.set_limit(1);
            world.cgroups.start(&Path::new("/victim").into(), false);
            assert_eq!(world.scrape([(1, 1000)]), [(1, 1007)].into());
        }
    }
}
