//! Bounds the readings that are kept for clients, at which their intervals will begin.

use crate::model::{ScopeReport, Snapshot};

/// For the open status pages, and as much again for those who wait for `why`.
pub const MAX_KEPT_BYTES: usize = 4 << 20;
pub const MAX_READINGS: usize = 16;
/// The pages' newest readings are kept whatever their size.
pub const LEAST_FOR_PAGES: usize = 2;

/// A row in a reading: its labels and start, and then each of its values.
pub const ROW_BYTES: usize = 112;
pub const VALUE_BYTES: usize = 8;

pub fn room_for_readings(reading_bytes: usize) -> usize {
    (MAX_KEPT_BYTES / reading_bytes.max(1)).clamp(1, MAX_READINGS)
}

/// The most that pages and watchers keep together, if no reading is larger than this.
pub fn most_kept_bytes(reading_bytes: usize) -> usize {
    let within = |least| MAX_KEPT_BYTES.clamp(least * reading_bytes, MAX_READINGS * reading_bytes);
    within(LEAST_FOR_PAGES) + within(1)
}

pub fn rough_bytes(snapshot: &Snapshot) -> usize {
    let width = |scope: &ScopeReport| scope.events.len() + 2 * scope.groups.len();
    let widest = snapshot.scopes.iter().map(width).max().unwrap_or(0);
    let of_aggregates = snapshot.aggregates.iter().flat_map(|a| [&a.rows, &a.contention]);
    let rows = snapshot.scopes.iter().map(|scope| &scope.rows).chain(of_aggregates);
    let rows: usize = rows.chain([&snapshot.contention]).map(|rows| rows.iter().len()).sum();
    rows * (ROW_BYTES + widest * VALUE_BYTES)
}
