//! The time over which `top` and the status page judge. Pure.

/// As `why` does. In the second or two between their readings, a verdict would come and go with
/// each burst.
pub const WATCHED_SECONDS: f64 = 5.0;

/// Of earlier readings, each with its age in seconds, the one at which that time begins.
pub fn start_of_watch<T>(readings: impl Iterator<Item = (f64, T)>) -> Option<T> {
    let miss = |(age, _): &(f64, T)| (age - WATCHED_SECONDS).abs();
    Some(readings.min_by(|a, b| miss(a).total_cmp(&miss(b)))?.1)
}
