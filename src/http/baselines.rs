//! Keeps the reading that each open status page was last given, so that its next interval can begin
//! there. Nothing is kept, and no timer runs, a while after the last page has gone.

use super::kept::{LEAST_FOR_PAGES, MAX_KEPT_BYTES, MAX_READINGS};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::task::AbortHandle;

const MAX_PAGES: usize = 256;

/// The oldest first.
pub struct Baselines<Reading>(Vec<Held<Reading>>);

struct Held<Reading> {
    uptime: f64,
    bytes: usize,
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
        let position = self.0.iter().position(|held| held.uptime >= uptime)?;
        let reading = self.0[position].reading.upgrade();
        if self.0[position].uptime == uptime {
            self.0.remove(position);
        }
        reading
    }

    pub fn keep(&mut self, reading: Arc<Reading>, uptime: f64, bytes: usize, time: Duration) {
        let weak = Arc::downgrade(&reading);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(reading);
        });
        self.0.retain(|held| !held.timer.is_finished());
        self.0.push(Held { uptime, bytes, reading: weak, timer: timer.abort_handle() });
        while self.is_too_much() {
            self.0.remove(0);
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
    async fn a_reading_is_freed_when_its_page_moves_on_or_stays_away() {
        let (mut baselines, left) = (kept([1], 0), Arc::new(2));
        let readings = [Arc::downgrade(&baselines.take(1.0).unwrap()), Arc::downgrade(&left)];
        baselines.keep(left, 2.0, 0, Duration::from_millis(1));
        let freed = async {
            while readings.iter().any(|reading| reading.strong_count() > 0) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), freed).await.unwrap();
    }
}
