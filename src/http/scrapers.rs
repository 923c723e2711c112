//! Remembers what each Prometheus has been given, so that it sees a new series at 0 first.
//! `increase()` takes a series' first sample for its start, and would miss all of a short job. Pure.
//!
//! Two servers may look alike in all but their connections, and one server may use several
//! connections. So each connection gets its own 0, but never after a client that looks the same has
//! got the count: that could be the same server, and the series would fall.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

/// Beyond that, the one that has been silent longest is taken for new.
const MAX_SCRAPERS: usize = 256;

/// The last scrape of a connection, or of all that look alike.
#[derive(Clone, Copy)]
pub struct LastScrape {
    scraper: u64,
    snapshot: u64,
    time: Instant,
}

struct Scraper {
    last: LastScrape,
    /// It has been given the counts of the series that were in this snapshot.
    counts_given: u64,
}

/// By a hash of what tells them apart.
#[derive(Default)]
pub struct Scrapers(HashMap<u64, Scraper>);

impl Scrapers {
    /// Notes that `client` gets the snapshot with this number. Series that first came after the
    /// snapshot that is returned must be shown at 0. A client that has been silent for longer than
    /// `window` gets all counts.
    pub fn note(
        &mut self,
        client: impl Hash,
        of_connection: &mut Option<LastScrape>,
        snapshot: u64,
        (window, time): (Duration, Instant),
    ) -> u64 {
        let id = self.0.hasher().hash_one(client);
        let last = LastScrape { scraper: id, snapshot, time };
        let own = of_connection.replace(last).filter(|own| own.scraper == id);
        let counts_given = self.0.get(&id).map_or(snapshot, |scraper| {
            let before = own.unwrap_or(scraper.last);
            let is_recent = time - before.time < window;
            scraper.counts_given.max(if is_recent { before.snapshot } else { snapshot })
        });
        self.0.insert(id, Scraper { last, counts_given });
        if self.0.len() > MAX_SCRAPERS {
            let quietest = self.0.values().map(|scraper| scraper.last).min_by_key(|last| last.time);
            quietest.inspect(|last| _ = self.0.remove(&last.scraper));
        }
        counts_given
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const WINDOW: Duration = Duration::from_secs(100);

    /// Each scrape is of a client and a connection, and takes a new snapshot a second later. Returns
    /// whether each shows at 0 a series that came in snapshot `first`, from that one on.
    fn zeros(scrapes: &[(u8, usize)], first: u64) -> Vec<bool> {
        let (mut scrapers, mut connections, start) =
            (Scrapers::default(), [None; 8], Instant::now());
        let shows_zero = |(number, &(client, connection)): (u64, _)| {
            let now = start + Duration::from_secs(number);
            first > scrapers.note(client, &mut connections[connection], number, (WINDOW, now))
        };
        let all = Vec::from_iter((1..).zip(scrapes).map(shows_zero));
        all[first as usize - 1..].to_vec()
    }

    #[test]
    fn a_returning_server_sees_one_zero_and_a_new_one_none() {
        assert_eq!(zeros(&[(1, 0), (1, 0), (1, 0), (2, 1)], 2), [true, false, false]);
        assert_eq!(zeros(&[(1, 0), (1, 1), (1, 2)], 2), [true, false], "with new connections");
    }

    #[test]
    fn each_of_a_pair_sees_its_own_zero() {
        let alike = [(1, 0), (1, 1)].repeat(3);
        assert_eq!(zeros(&alike, 3), [true, true, false, false]);
        assert_eq!(zeros(&alike, 4), [true, true, false]);
        let unequal = [(1, 0), (2, 1), (1, 0), (1, 0), (2, 1), (2, 1)];
        assert_eq!(zeros(&unequal, 3), [true, false, true, false]);
    }

    #[test]
    fn a_server_that_was_away_for_long_gets_the_count() {
        let mut scrapes = vec![(2, 1); 102];
        (scrapes[0], scrapes[101]) = ((1, 0), (1, 0));
        assert_eq!(zeros(&scrapes, 102), [false]);
    }

    #[test]
    fn memory_is_bounded() {
        let mut scrapers = Scrapers::default();
        (0..10_000).for_each(|n| _ = scrapers.note(n, &mut None, n, (WINDOW, Instant::now())));
        assert_eq!(scrapers.0.len(), MAX_SCRAPERS);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_client_sees_zero_after_the_count_whichever_connections_it_uses(
            scrapes in prop::collection::vec((0..2_u8, 0..4_usize), 10..30),
            first in 1..10_u64,
        ) {
            let seen = Vec::from_iter(scrapes[first as usize - 1..].iter().zip(zeros(&scrapes, first)));
            for client in 0..2 {
                let own = seen.iter().filter(|((own, _), _)| *own == client);
                prop_assert!(own.map(|(_, is_zero)| !is_zero).is_sorted());
            }
        }
    }
}
