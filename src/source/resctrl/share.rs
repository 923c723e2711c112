//! Decides how many monitoring ids and counters are ours, and which cgroups get them.
//!
//! A control group needs an id too, and a runtime fails a container for which it cannot make its
//! group. So an id is left for each control group that can still be made, and more for monitors.

use super::filesystem::{Census, Counters};
use crate::model::CompactSort;
use crate::store::SeriesId;
use foldhash::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// One in so many is left for others' new monitors. It must last until ours have been given back.
const IDS_FOR_ONE_SPARE: usize = 8;
const COUNTERS_FOR_ONE_SPARE: usize = 4;
/// The kernel frees an id at its next check, which comes each second, unless the id still has
/// cache lines. Nothing says when those have gone, so the long time is a guess.
pub const SHORT_LIMBO: Duration = Duration::from_secs(2);
pub const LONG_LIMBO: Duration = Duration::from_secs(30);
/// After a refusal. It doubles while refusals follow each other.
const FIRST_WAIT: Duration = Duration::from_secs(8);
const LONGEST_WAIT: Duration = Duration::from_secs(1024);
/// A cgroup takes the place of one that uses less than half its CPU time, and a hundredth of a CPU less.
const ADVANTAGE: f64 = 2.0;
const LEAST_LEAD: f64 = 0.01;

#[derive(Default)]
pub struct IdShare {
    /// Those that no other group has.
    unclaimed: usize,
    for_control_groups: usize,
    spare: usize,
    others: HashSet<PathBuf>,
    /// When each freed id should be back.
    limbo: Vec<Instant>,
    /// Set by a refusal, until the `retry`.
    ceiling: Option<usize>,
    retry: Option<(Instant, Duration)>,
}

impl IdShare {
    pub fn update(&mut self, census: Census, now: Instant) {
        self.limbo.retain(|&end| end > now);
        self.limbo.extend(self.others.difference(&census.others).map(|_| now + LONG_LIMBO));
        self.ceiling.take_if(|_| self.retry.is_none_or(|(at, _)| at <= now));
        self.unclaimed = census.ids.saturating_sub(census.others.len());
        self.for_control_groups = census.free_classes;
        self.spare = census.ids.div_ceil(IDS_FOR_ONE_SPARE);
        self.others = census.others;
    }

    fn reserve(&self) -> usize {
        self.for_control_groups + self.spare
    }

    /// The most that we may hold.
    pub fn most(&self) -> usize {
        self.unclaimed.saturating_sub(self.reserve()).min(self.ceiling.unwrap_or(usize::MAX))
    }

    /// Whether the reserve is still free once we hold so many.
    pub fn may_hold(&self, ids: usize) -> bool {
        ids <= self.most() && ids + self.limbo.len() + self.reserve() <= self.unclaimed
    }

    /// The same where one of them is needed only for a moment, and so may be a spare one.
    pub fn may_borrow(&self, ids: usize) -> bool {
        ids + self.limbo.len() + self.for_control_groups <= self.unclaimed
    }

    pub fn note_freed(&mut self, back_at: Instant) {
        self.limbo.push(back_at);
    }

    /// The kernel had no id while we `held` so many. If that is since ids are in a limbo that we do
    /// not know of, such as an earlier exporter's, we have taken the reserve.
    pub fn note_refusal(&mut self, held: usize, is_by_limbo: bool, now: Instant) {
        self.ceiling = Some(if is_by_limbo { held.saturating_sub(self.reserve()) } else { held });
        let last = self.retry.filter(|&(at, _)| now < at + 2 * LONG_LIMBO);
        let wait = last.map_or(FIRST_WAIT, |(_, wait)| LONGEST_WAIT.min(2 * wait));
        self.retry = Some((now + wait, wait));
    }
}

/// The most that we may hold in each cache, of which we have `held`.
pub fn most_counters(counters: &Counters, held: usize) -> usize {
    (counters.free + held).saturating_sub(counters.all.div_ceil(COUNTERS_FOR_ONE_SPARE))
}

/// A cgroup's wish for ids or counters. It gets all that it needs, or none.
pub struct Claim<Id = SeriesId> {
    pub cgroup: Id,
    /// In CPUs.
    pub load: f64,
    pub needs: usize,
    pub is_served: bool,
}

/// Returns the cgroups that get theirs out of `room`, and the others, each with the busiest first.
pub fn allot<Id>(mut claims: Vec<Claim<Id>>, mut room: usize) -> (Vec<Id>, Vec<Id>) {
    let rank = |c: &Claim<Id>| if c.is_served { ADVANTAGE * c.load + LEAST_LEAD } else { c.load };
    claims.order_by(|a, b| rank(b).total_cmp(&rank(a)));
    let (mut chosen, mut others) = (Vec::new(), Vec::new());
    for Claim { cgroup, needs, .. } in claims {
        if needs <= room {
            room -= needs;
            chosen.push(cgroup);
        } else {
            others.push(cgroup);
        }
    }
    (chosen, others)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a CPU with 256 ids and 16 classes.
    fn census(control_groups: usize, monitors: usize) -> Census {
        let others = (0..control_groups + monitors).map(|n| n.to_string().into()).collect();
        Census { ids: 256, free_classes: 16 - control_groups, others, limbo_bytes: 0 }
    }

    #[test]
    fn a_control_group_has_its_id_already_and_a_monitor_takes_one_of_ours() {
        let (mut share, now) = (IdShare::default(), Instant::now());
        for (control_groups, monitors, most) in
            [(1, 0, 208), (16, 0, 208), (16, 8, 200), (1, 250, 0)]
        {
            share.update(census(control_groups, monitors), now);
            assert_eq!(share.most(), most);
        }
    }

    #[test]
    fn an_id_in_limbo_is_not_free_whoever_had_it() {
        let (mut share, now) = (IdShare::default(), Instant::now());
        share.update(census(1, 2), now);
        share.note_freed(now + SHORT_LIMBO);
        for (later, most) in [(Duration::ZERO, 205), (SHORT_LIMBO, 206), (LONG_LIMBO, 208)] {
            share.update(census(1, 0), now + later);
            assert!(share.may_hold(most) && !share.may_hold(most + 1), "{most}");
            assert!(share.may_borrow(most + 32) && !share.may_borrow(most + 33), "{most}");
        }
    }

    #[test]
    fn after_a_refusal_the_reserve_goes_back_for_ever_longer() {
        let (mut share, mut now) = (IdShare::default(), Instant::now());
        share.update(census(1, 0), now);
        for (is_by_limbo, most, wait) in [(true, 53, 8), (true, 53, 16), (false, 100, 32)] {
            share.note_refusal(100, is_by_limbo, now);
            share.update(census(1, 0), now + Duration::from_secs(wait - 1));
            assert_eq!(share.most(), most);
            now += Duration::from_secs(wait);
            share.update(census(1, 0), now);
            assert_eq!(share.most(), 208);
        }
    }

    #[test]
    fn only_a_much_busier_cgroup_takes_anothers_place_and_none_gets_a_part() {
        let chosen = |load, needs| {
            let served = Claim { cgroup: 's', load: 1.0, needs: 1, is_served: true };
            allot(vec![Claim { cgroup: 'w', load, needs, is_served: false }, served], 1).0
        };
        assert_eq!([chosen(2.0, 1), chosen(2.1, 1), chosen(2.1, 2)], [['s'], ['w'], ['s']]);
    }
}
