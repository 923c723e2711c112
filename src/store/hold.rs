//! For how long Prometheus gets a new series at 0. `increase()` takes a series' first sample for its
//! start, and would miss all of a short job.
//!
//! There is one answer for all clients, and it only moves forward. It does not ask who a client is,
//! since proxies make one server look like several, and several like one. But each server scrapes
//! at a steady interval, so the times of the scrapes show how slow the slowest is.

use crate::model::{CompactSort, LONGEST_HOLD};
use std::time::{Duration, Instant};

/// A scrape is on time within this, or within a quarter of a shorter interval.
const JITTER: Duration = Duration::from_millis(250);
/// So many scrapes must be on time between two late ones. Else two servers could pass for one.
const ON_TIME_BETWEEN_DELAYS: u32 = 4;
const MAX_RHYTHMS: usize = 64;
const MAX_STRAYS: usize = 64;

#[derive(Clone, Copy)]
pub struct Scrape {
    pub asked: Instant,
    /// Prometheus allows no interval that is shorter than this.
    pub timeout: Duration,
    /// Of the reading that it got, which has all series born until then.
    pub read_at: Instant,
}

/// Scrapes that come at one interval.
struct Rhythm {
    interval: Duration,
    /// Oldest first.
    latest: [Scrape; 3],
    on_time_since_delay: u32,
}

#[derive(Default)]
pub struct Hold {
    rhythms: Vec<Rhythm>,
    /// Scrapes that fit no rhythm, oldest first. Each may be the first of a slow server.
    strays: Vec<Scrape>,
    released: Option<Instant>,
}

impl Hold {
    /// Whether no Prometheus has had the count of a series that was born then.
    pub fn holds(&self, born: Instant) -> bool {
        Some(born) > self.released
    }

    pub fn note(&mut self, scrape: Scrape) {
        let is_recent = |earlier: &Scrape| scrape.asked - earlier.asked <= LONGEST_HOLD + JITTER;
        self.rhythms.retain(|rhythm| is_recent(&rhythm.latest[2]));
        if !self.continue_rhythm(scrape) && !self.start_rhythm(scrape) {
            self.strays.push(scrape);
        }
        self.strays.retain(is_recent);
        self.strays.order_by_key(|stray| stray.asked);
        self.strays.drain(..self.strays.len().saturating_sub(MAX_STRAYS));
    }

    /// Returns the time of birth up to which series have their count in the reading of `read_at`.
    /// Those have been at 0 for `longest`, or in two scrapes of each server, of which one may fail.
    pub fn release(&mut self, read_at: Instant, longest: Duration) -> Instant {
        let seen_twice = self.rhythms.iter().map(|rhythm| rhythm.seen_twice_before(read_at)).min();
        let seen_by_all = seen_twice.flatten().filter(|_| self.strays.is_empty());
        let known = self.released.max(seen_by_all);
        *self.released.insert(known.into_iter().fold(read_at - longest, Ord::max))
    }

    fn continue_rhythm(&mut self, scrape: Scrape) -> bool {
        let now = scrape.asked;
        let on_time = self.rhythms.iter_mut().filter(|rhythm| rhythm.is_on_time(now));
        if let Some(rhythm) = on_time.min_by_key(|rhythm| rhythm.gap(now).abs_diff(rhythm.interval))
        {
            rhythm.add(scrape, rhythm.on_time_since_delay.saturating_add(1));
            return true;
        }
        let is_broken = |rhythm: &mut Rhythm| {
            rhythm.is_late(now) && rhythm.on_time_since_delay < ON_TIME_BETWEEN_DELAYS
        };
        self.strays.extend(self.rhythms.extract_if(.., is_broken).flat_map(|rhythm| rhythm.latest));
        let late = self.rhythms.iter_mut().filter(|rhythm| rhythm.is_late(now));
        late.min_by_key(|rhythm| rhythm.gap(now)).map(|rhythm| rhythm.add(scrape, 0)).is_some()
    }

    /// It takes three scrapes at even distances.
    fn start_rhythm(&mut self, third: Scrape) -> bool {
        self.strays.order_by_key(|stray| stray.asked);
        let mut pairs =
            (0..self.strays.len()).rev().flat_map(|b| (0..b).rev().map(move |a| (a, b)));
        let found = pairs.find(|&(a, b)| {
            let [first, second] = [a, b].map(|index| self.strays[index].asked);
            let interval = (third.asked - first) / 2;
            (second - first).abs_diff(third.asked - second) < jitter(interval)
        });
        let Some((a, b)) = found.filter(|_| self.rhythms.len() < MAX_RHYTHMS) else { return false };
        let [second, first] = [b, a].map(|index| self.strays.remove(index));
        self.rhythms.push(Rhythm {
            interval: (third.asked - first.asked) / 2,
            latest: [first, second, third],
            on_time_since_delay: ON_TIME_BETWEEN_DELAYS,
        });
        true
    }
}

fn jitter(interval: Duration) -> Duration {
    JITTER.min(interval / 4)
}

impl Rhythm {
    fn gap(&self, now: Instant) -> Duration {
        now - self.latest[2].asked
    }

    fn is_late(&self, now: Instant) -> bool {
        self.gap(now) > self.interval + jitter(self.interval)
    }

    /// After a delay, a server may go back to its old schedule.
    fn is_on_time(&self, now: Instant) -> bool {
        let is_early = self.gap(now) < self.interval - jitter(self.interval);
        !self.is_late(now) && (!is_early || self.on_time_since_delay == 0)
    }

    fn add(&mut self, scrape: Scrape, on_time_since_delay: u32) {
        self.latest = [self.latest[1], self.latest[2], scrape];
        self.on_time_since_delay = on_time_since_delay;
    }

    /// Servers that take even turns look like one that is faster. Their timeout still bounds that.
    fn seen_twice_before(&self, read_at: Instant) -> Option<Instant> {
        let timeout = self.latest.iter().map(|scrape| scrape.timeout).max()?.min(LONGEST_HOLD);
        let mut earlier =
            self.latest.iter().map(|scrape| scrape.read_at).filter(|at| *at < read_at);
        Some(earlier.nth_back(1)?.min(read_at - 2 * timeout))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// A server's first scrape and its interval, in milliseconds.
    type Server = (u64, u64);

    fn schedule(servers: &[Server], end: u64) -> Vec<(u64, usize)> {
        let of_server = |(index, &(first, interval)): (_, &Server)| {
            (first..end).step_by(interval as usize).map(move |time| (time, index))
        };
        let mut all = Vec::from_iter(servers.iter().enumerate().flat_map(of_server));
        all.sort_unstable();
        all
    }

    /// The scrapes that get a series born at `born` at 0, and the time of the first with its count.
    fn zeros(scrapes: &[(u64, usize)], timeout: u64, born: u64) -> (Vec<usize>, u64) {
        let (mut hold, start, mut zeros) = (Hold::default(), Instant::now(), Vec::new());
        let (at, mut counted) = (|time| start + Duration::from_millis(time), None);
        for &(time, server) in scrapes {
            let timeout = Duration::from_millis(timeout);
            hold.note(Scrape { asked: at(time), timeout, read_at: at(time) });
            hold.release(at(time), LONGEST_HOLD);
            assert!(hold.rhythms.len() <= MAX_RHYTHMS && hold.strays.len() <= MAX_STRAYS);
            if time >= born && hold.holds(at(born)) {
                assert!(counted.is_none() && time - born < 120_000, "at 0 at {time}");
                zeros.push(server);
            } else if time >= born {
                counted.get_or_insert(time);
            }
        }
        (zeros, counted.unwrap())
    }

    #[test]
    fn one_server_gets_two_zeros_also_at_its_first_scrapes() {
        let scrapes = schedule(&[(9000, 15_000)], 400_000);
        assert_eq!(zeros(&scrapes, 10_000, 0), (vec![0, 0], 39_000));
        assert_eq!(zeros(&scrapes, 10_000, 200_000), (vec![0, 0], 234_000));
    }

    #[test]
    fn the_slowest_server_decides_also_where_it_falls_halfway_between_the_others_scrapes() {
        for (slow, counted) in [(2000, 105_000), (5000, 106_000)] {
            let (zeros, first_count) =
                zeros(&schedule(&[(0, 1000), (500, slow)], 200_000), 0, 100_200);
            assert_eq!(zeros.iter().filter(|server| **server == 1).count(), 2);
            assert!(first_count <= counted, "{first_count}");
        }
    }

    #[test]
    fn servers_that_take_even_turns_are_known_by_their_timeout() {
        let scrapes = schedule(&[(0, 15_000), (5000, 15_000), (10_000, 15_000)], 400_000);
        assert_eq!(zeros(&scrapes, 10_000, 201_000).0, [2, 0, 1, 2]);
    }

    #[test]
    fn a_late_scrape_or_an_outage_does_not_lengthen_later_holds() {
        let mut scrapes = schedule(&[(0, 15_000)], 600_000);
        scrapes[6].0 += 4000;
        assert_eq!(zeros(&scrapes, 10_000, 110_000), (vec![0, 0], 150_000));
        scrapes.retain(|(time, _)| !(200_000..270_000).contains(time));
        assert_eq!(zeros(&scrapes, 10_000, 210_000), (vec![0, 0], 300_000));
    }

    #[test]
    fn a_scrape_that_may_be_a_slow_servers_first_holds_for_two_minutes() {
        let scrapes = schedule(&[(0, 1000), (50_400, 1_000_000)], 400_000);
        assert_eq!(zeros(&scrapes, 1000, 60_000).1, 171_000);
        assert_eq!(zeros(&scrapes, 1000, 200_500).1, 203_000);
    }

    fn servers() -> impl Strategy<Value = Vec<Server>> {
        let interval = prop::sample::select(&[10_000, 15_000, 20_000, 30_000, 60_000]);
        prop::collection::vec(interval.prop_flat_map(|every| (0..every, Just(every))), 1..5)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_server_gets_a_zero_and_the_slower_of_two_is_not_waited_for_longer(
            servers in servers(),
            delays in prop::collection::vec(0..40_u64, 50),
            born in 300_000..400_000_u64,
        ) {
            let mut scrapes = schedule(&servers, 600_000);
            scrapes.iter_mut().zip(delays.iter().cycle()).for_each(|(scrape, by)| scrape.0 += by);
            scrapes.sort_unstable();
            let (zeros, counted) = zeros(&scrapes, 10_000, born);
            prop_assert!((0..servers.len()).all(|server| zeros.contains(&server)));
            // The scrapes of three or more can meet so as to pass for a slower server's.
            let slowest = servers.iter().map(|server| server.1).max().unwrap();
            prop_assert!(servers.len() > 2 || counted - born <= 3 * slowest + 1000);
        }

        #[test]
        fn whenever_scrapes_come_no_zero_follows_the_count_or_lasts_over_two_minutes(
            gaps in prop::collection::vec(prop_oneof![0..20_u64, 0..9000_u64], 120),
            born in 0..50_000_u64,
        ) {
            let times = gaps.iter().scan(0, |time, gap| { *time += gap; Some((*time, 0)) });
            let counted = zeros(&Vec::from_iter(times.chain([(9_000_000, 0)])), 0, born).1;
            prop_assert!(counted >= born);
        }
    }
}
