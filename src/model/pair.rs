//! The values in the row of a pair of cgroups.

use super::{MetricKind, Row, RowShape};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Clone, Copy)]
pub struct PairTotals {
    /// The only value that has a series.
    pub nanoseconds: u128,
    /// The reading since which it has had a series without a break, and its total before that one.
    /// A pair is followed for longer than it is shown.
    pub shown_since: SystemTime,
    pub nanoseconds_before: u128,
}

impl PairTotals {
    pub fn shape() -> RowShape {
        RowShape::new([MetricKind::Counter; 3].into_iter(), 0)
    }

    pub fn values(self) -> impl Iterator<Item = Option<u128>> {
        let since = self.shown_since.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        [self.nanoseconds, since, self.nanoseconds_before].map(Some).into_iter()
    }

    pub fn of_row(row: Row) -> PairTotals {
        let [nanoseconds, since, nanoseconds_before] = [0, 1, 2].map(|n| row.count(n).unwrap_or(0));
        let shown_since = UNIX_EPOCH + Duration::from_nanos(since as u64);
        PairTotals { nanoseconds, shown_since, nanoseconds_before }
    }
}
