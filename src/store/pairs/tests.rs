use super::*;
use std::collections::BTreeMap;

const SECOND: u64 = 1_000_000_000;

/// Of a victim and its neighbour.
type Numbers = (u32, u32);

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
        let rows = self.read(waits.into_iter().map(|(behind, wait)| ((0, behind), wait)));
        rows.into_iter().map(|((_, behind), totals)| (behind, totals.nanoseconds)).collect()
    }

    /// The same for numbered victims, of which `/victim` is 0.
    fn read(
        &mut self,
        waits: impl IntoIterator<Item = (Numbers, u64)>,
    ) -> BTreeMap<Numbers, PairTotals> {
        self.now += Duration::from_secs(15);
        let born = std::time::Instant::now();
        let start = RowStart { time: self.now, counted_from: self.now, born };
        for ((victim, neighbour), wait) in waits {
            let mut waiter = self.waiter;
            if victim > 0 {
                let name = format!("/{victim}");
                waiter = self.cgroups.start(&Path::new(&name).into(), false);
                self.cgroups.get_mut(waiter).unwrap().labels =
                    Some(Labels::from([("cgroup", name)]));
            }
            let path = Path::new(&neighbour.to_string()).into();
            self.pairs.add(Sides::Cgroups(waiter, Some(path)), wait, start);
        }
        let rows = self.pairs.publish(&self.cgroups, self.now);
        let series = rows.iter().map(|row| {
            let victim = row.label("cgroup").unwrap()[1..].parse().unwrap_or(0);
            (
                (victim, row.label("behind_cgroup").unwrap().parse().unwrap()),
                PairTotals::of_row(row),
            )
        });
        series.collect()
    }
}

/// Each waits behind each other for the whole interval, as with many threads.
fn crowd(size: u32) -> impl Iterator<Item = (Numbers, u64)> {
    let all = (1..=size).flat_map(move |a| (1..=size).map(move |b| (a, b)));
    all.filter(|(a, b)| a != b).map(|pair| (pair, 15 * SECOND))
}

#[test]
fn hogs_that_follow_a_crowd_of_any_size_are_named_at_once() {
    for (limit, size) in [(200, 18), (200, 300), (8, 18), (2, 18)] {
        let mut world = World::new(limit);
        (0..3).for_each(|_| assert_eq!(world.read(crowd(size)).len(), limit));
        let now = world.read([((0, 900), SECOND), ((1, 901), SECOND / 4)]);
        assert!(now.contains_key(&(0, 900)) && now.contains_key(&(1, 901)), "{limit}, {size}");
    }
}

#[test]
fn a_light_victim_keeps_its_only_pair_beside_heavy_ones_with_many() {
    for (limit, size) in [(200, 18), (200, 100), (19, 18), (4, 3)] {
        let mut world = World::new(limit);
        for round in 1..=5 {
            let now = world.read([((0, 900), 1000)].into_iter().chain(crowd(size)));
            assert_eq!(now[&(0, 900)].nanoseconds, 1000 * round, "{limit}, {size}");
        }
        // It need not wait in every reading.
        assert!(world.read(crowd(size)).contains_key(&(0, 900)));
    }
}

#[test]
fn a_second_hog_is_named_among_more_victims_than_places() {
    let mut world = World::new(200);
    world.read([]);
    let light = (1..1000).map(|victim| ((victim, 0), 1000));
    let now = world.read(light.chain([((0, 1), 2 * SECOND), ((0, 2), SECOND)]));
    assert!(now.contains_key(&(0, 1)) && now.contains_key(&(0, 2)));
}

#[test]
fn a_pair_that_gets_a_series_tells_its_earlier_wait_apart() {
    let mut world = World::new(1);
    world.read([]);
    assert!(!world.read([((0, 1), SECOND), ((0, 2), 7)]).contains_key(&(0, 2)));
    let shown_since = world.now + Duration::from_secs(15);
    for round in 1..=2 {
        let totals = world.read([((0, 2), SECOND)])[&(0, 2)];
        assert_eq!(totals.nanoseconds, u128::from(7 + round * SECOND));
        assert_eq!((totals.shown_since, totals.nanoseconds_before), (shown_since, 7));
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
    let kept = (0..100).take_while(|_| world.scrape([]).is_empty() && !world.pairs.all.is_empty());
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
