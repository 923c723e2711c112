//! The readings of the last few seconds, over which causes are judged. Pure.

use crate::derive::{Interval, Status, WATCHED_SECONDS, start_of_watch};
use std::rc::Rc;

/// In seconds. It bounds the memory under a short `--interval`.
const LEAST_GAP: f64 = 0.8;

/// Each with its age in seconds, the oldest first.
#[derive(Default)]
pub struct Recent(Vec<(f64, Rc<Status>)>);

impl Recent {
    /// `now` has come `seconds` after `before`. The interval that is returned ends with it.
    pub fn watch(&mut self, before: Rc<Status>, now: &Status, seconds: f64) -> Interval {
        self.0.retain(|(age, kept)| *age < WATCHED_SECONDS && kept.started == now.started);
        if self.0.last().is_none_or(|(age, _)| *age >= LEAST_GAP) {
            self.0.push((0.0, before));
        }
        self.0.iter_mut().for_each(|(age, _)| *age += seconds);
        let start = start_of_watch(self.0.iter().map(|(age, kept)| (*age, kept)));
        Interval::of_cgroups(start.expect("one is always kept"), now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::derive::tests::status;
    use serde_json::json;

    /// The seconds that are watched at each reading, and the most readings that were kept.
    fn watched(step: f64, runs: &[u32]) -> (Vec<f64>, usize) {
        let at = |n: usize| status(n as f64 * step, &[], json!([]), json!({"started": runs[n]}));
        let mut recent = Recent::default();
        let watch = |n| (recent.watch(Rc::new(at(n - 1)), &at(n), step).seconds, recent.0.len());
        let (seconds, kept): (_, Vec<_>) = (1..runs.len()).map(watch).unzip();
        (seconds, kept.into_iter().max().unwrap())
    }

    #[test]
    fn five_seconds_are_watched_at_any_pace_but_never_across_a_restart() {
        assert_eq!(watched(1.0, &[1; 8]).0, [1.0, 2.0, 3.0, 4.0, 5.0, 5.0, 5.0]);
        assert_eq!(watched(60.0, &[1; 4]), (vec![60.0; 3], 1));
        assert_eq!(watched(1.0, &[1, 1, 1, 2, 2, 2]).0[3..], [1.0, 2.0]);
        let (seconds, kept) = watched(0.125, &[1; 200]);
        assert!(seconds[40..].iter().all(|s| (4.0..=5.0).contains(s)) && kept <= 7, "{seconds:?}");
    }
}
