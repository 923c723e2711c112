//! Keeps the reading that each open status page was last given, so that its next interval can begin
//! there, and where there is room those of a few seconds before, for its verdicts. Nothing is kept,
//! and no timer runs, a while after the last page has gone.

use super::kept::{LEAST_FOR_PAGES, MAX_KEPT_BYTES, MAX_READINGS};
use crate::derive::{WATCHED_SECONDS, start_of_watch};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::task::AbortHandle;

const MAX_PAGES: usize = 256;

/// The oldest first.
pub struct Baselines<Reading>(Vec<Held<Reading>>);

struct Held<Reading> {
    uptime: f64,
    bytes: usize,
    /// Its page has moved on.
    is_spare: bool,
    /// It is the timer that owns the reading.
    reading: Weak<Reading>,
    timer: AbortHandle,
}

impl<Reading> Drop for Held<Reading> {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

impl<Reading: Send + Sync + 'static> Baselines<Reading> {
    pub fn new() -> Self {
        Baselines(Vec::new())
    }

    /// The reading at `uptime`, which its page now needs no longer. If that has had to go, the next
    /// one after it gives figures that are as true, over a shorter time.
    pub fn take(&mut self, uptime: f64) -> Option<Arc<Reading>> {
        self.0.retain(|held| !held.timer.is_finished());
        let held = self.0.iter_mut().find(|held| held.uptime >= uptime && !held.is_spare)?;
        held.is_spare = held.uptime == uptime;
        held.reading.upgrade()
    }

    /// The reading at which the verdicts of `now` begin. It is none later than the one at `since`.
    pub fn start_of_watch(&self, since: f64, now: f64) -> Option<Arc<Reading>> {
        let earlier = self.0.iter().filter(|held| held.uptime <= since);
        start_of_watch(earlier.map(|held| (now - held.uptime, held)))?.reading.upgrade()
    }

    pub fn keep(&mut self, reading: Arc<Reading>, uptime: f64, bytes: usize, time: Duration) {
        let weak = Arc::downgrade(&reading);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(reading);
        });
        let is_of_use = |held: &Held<_>| !held.is_spare || uptime - held.uptime < WATCHED_SECONDS;
        self.0.retain(|held| !held.timer.is_finished() && is_of_use(held));
        let timer = timer.abort_handle();
        self.0.push(Held { uptime, bytes, is_spare: false, reading: weak, timer });
        while self.is_too_much() {
            self.0.remove(self.0.iter().position(|held| held.is_spare).unwrap_or(0));
        }
    }

    fn is_too_much(&self) -> bool {
        let readings = self.0.chunk_by(|a, b| a.uptime == b.uptime);
        let bytes: usize = readings.clone().map(|shared| shared[0].bytes).sum();
        let room = if bytes > MAX_KEPT_BYTES { LEAST_FOR_PAGES } else { MAX_READINGS };
        self.0.len() > MAX_PAGES || readings.count() > room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is its own uptime.
    fn kept(uptimes: impl IntoIterator<Item = u32>, bytes: usize) -> Baselines<u32> {
        let (mut baselines, hour) = (Baselines::new(), Duration::from_secs(3600));
        uptimes.into_iter().for_each(|n| baselines.keep(Arc::new(n), n.into(), bytes, hour));
        baselines
    }

    #[tokio::test]
    async fn a_page_gets_its_own_reading_or_else_the_next_that_there_was_room_for() {
        let take = |mut from: Baselines<u32>, asked: [u32; 4]| {
            asked.map(|uptime| from.take(uptime.into()).map_or(0, |reading| *reading))
        };
        assert_eq!(take(kept([1, 1, 2], 0), [1, 1, 1, 3]), [1, 1, 2, 0]);
        assert_eq!(take(kept(1..=9, MAX_KEPT_BYTES / 4), [1, 7, 6, 1]), [6, 7, 6, 8]);
        assert_eq!(take(kept([1, 2, 3, 3], 2 * MAX_KEPT_BYTES), [1, 2, 3, 3]), [2, 2, 3, 3]);
        assert_eq!(take(kept(1..=20, 0), [1, 5, 20, 20]), [5, 5, 20, 0]);
        assert_eq!(kept([1; 1000], 0).0.len(), MAX_PAGES);
    }

    #[tokio::test]
    async fn verdicts_reach_further_back_but_take_no_room_from_a_slow_page() {
        let starts = |bytes: usize| {
            let mut baselines = kept([0, 20], bytes);
            let starts = [21, 22, 23, 24, 25, 26, 27].map(|now: u32| {
                let since = f64::from(now - 1);
                baselines.take(since);
                let start = baselines.start_of_watch(since, now.into());
                baselines.keep(Arc::new(now), now.into(), bytes, Duration::from_secs(3600));
                *start.unwrap()
            });
            assert_eq!(baselines.take(0.0).as_deref(), Some(&0));
            starts
        };
        assert_eq!(starts(0), [20, 20, 20, 20, 20, 21, 22]);
        assert_eq!(starts(MAX_KEPT_BYTES), [20, 21, 22, 23, 24, 25, 26]);
    }

    #[tokio::test]
    async fn a_reading_is_freed_when_its_page_moves_on_or_stays_away() {
        let (mut baselines, left) = (kept([1], 0), Arc::new(2));
        let readings = [Arc::downgrade(&baselines.take(1.0).unwrap()), Arc::downgrade(&left)];
        baselines.keep(left, 1.0 + WATCHED_SECONDS, 0, Duration::from_millis(1));
        let freed = async {
            while readings.iter().any(|reading| reading.strong_count() > 0) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), freed).await.unwrap();
    }
}
