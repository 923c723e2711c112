//! What is known of each counter, and when to try it again. Pure.

use super::Expected;
use super::trial::{Outcome, REPEATABLE, Tried};
use crate::host::probe::Miscount;
use crate::model::{
    Attr, Cause, CompactSort, Encoding, PmuClass, TYPE_SOFTWARE, TYPE_TRACEPOINT, Term,
};
use crate::plan::Group;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A counter that a trial can move is tried again once it has run this long without a count.
const QUIET_NS: u64 = 50_000_000;
/// The wait before the next such trial grows between these, while each finds the counter sound.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A rate that falls by this factor has the PMU held against known work again.
const COLLAPSE: f64 = 100.0;
/// While it is not known to be sound. A guest's is also tried after the longest wait.
const BETWEEN_PMU_TRIALS: Duration = Duration::from_secs(5);

/// A native event on a kind of PMU. Its filters do not matter, since they are not what is withheld.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pmu: String,
    /// Only for a core's, which may be a generic event.
    kind: Option<u32>,
    config: [u64; 5],
}

impl Counter {
    /// The units of an uncore PMU vouch for each other, since a channel without memory is truly 0.
    pub fn new(pmu: &str, class: PmuClass, attr: &Attr) -> Counter {
        let is_of_core = class != PmuClass::Uncore;
        let pmu = if is_of_core { pmu } else { pmu.trim_end_matches(|c: char| c.is_ascii_digit()) };
        Counter { pmu: pmu.to_owned(), kind: is_of_core.then_some(attr.kind), config: attr.config }
    }
}

/// Why an event has no series.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub cause: Cause,
    /// There is evidence that it misses counts, so what is worked out from it meanwhile is wrong.
    pub is_dead: bool,
}

#[derive(Default)]
pub struct Ledger {
    counters: BTreeMap<Counter, Record>,
    cores: BTreeMap<String, CoreRecord>,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Verdict {
    #[default]
    Unseen,
    Counts,
    /// It stayed at 0 in work that must cause it.
    Silent {
        near: Option<String>,
    },
    /// It has counted before, and there are signs that it no longer can.
    Stopped,
}

#[derive(Default)]
struct Record {
    verdict: Verdict,
    /// What a trial opens: the counter, after its leader if it needs one. Empty if it is no core's.
    attrs: Vec<Attr>,
    /// The trials must cause it, or one has.
    is_caused: bool,
    has_moved_in_trial: bool,
    has_had_trial: bool,
    /// It has ceased to count; and this reading has its first counts since then.
    was_lost: bool,
    has_just_returned: bool,
    wants_trial: bool,
    /// When it was last tried again in vain, and how long the next trial waits.
    pause: Option<(Instant, Duration)>,
    /// Its running time since its last count or trial.
    quiet_ns: u64,
    /// The count and the running time of this reading.
    reading: (u64, u64),
    /// In a nanosecond, since the PMU's last trial.
    highest_rate: f64,
}

#[derive(Default)]
struct CoreRecord {
    /// Against known work. `None` until that could be tried.
    soundness: Option<Result<(), Miscount>>,
    last_trial: Option<Instant>,
    /// Some of its counters ran in the last reading.
    is_in_use: bool,
    has_collapsed: bool,
}

/// The trials that one PMU needs.
#[derive(Default)]
pub struct Due {
    is_pmu_due: bool,
    pub counters: Vec<(Counter, Vec<Attr>)>,
}

impl Due {
    pub fn is_empty(&self) -> bool {
        !self.is_pmu_due && self.counters.is_empty()
    }
}

pub fn needs_proof(attr: &Attr) -> bool {
    ![TYPE_SOFTWARE, TYPE_TRACEPOINT].contains(&attr.kind)
}

impl Ledger {
    /// Asks for the first trial of those counters that `is_wanted`, which is told whether the trials
    /// must cause one.
    pub fn enter<'a>(
        &mut self,
        groups: impl IntoIterator<Item = &'a Group>,
        expected: &Expected,
        is_wanted: fn(bool) -> bool,
    ) {
        let members =
            groups.into_iter().flat_map(|group| group.members.iter().map(move |m| (group, m)));
        for (group, member) in members.filter(|(_, member)| member.class == PmuClass::Core) {
            self.cores.entry(group.pmu.clone()).or_default();
            for Term { attr, .. } in member.encoding.terms.iter().filter(|t| needs_proof(&t.attr)) {
                let counter = Counter::new(&group.pmu, member.class, attr);
                let is_caused = expected.is_caused(&counter);
                let record = self.counters.entry(counter).or_default();
                let leader = member.encoding.leader.filter(|leader| leader.config != attr.config);
                record.attrs = leader.into_iter().chain([*attr]).collect();
                record.is_caused = is_caused;
                record.wants_trial |= !record.has_had_trial && is_wanted(is_caused);
            }
        }
    }

    /// Several sources may tell of one counter in a reading.
    pub fn note(&mut self, counter: Counter, count: u64, running: u64) {
        let (counted, ran) = &mut self.counters.entry(counter).or_default().reading;
        (*counted, *ran) = (counted.saturating_add(count), ran.saturating_add(running));
    }

    pub fn end_reading(&mut self) {
        self.cores.values_mut().for_each(|core| core.is_in_use = false);
        for (counter, record) in &mut self.counters {
            let (count, running) = std::mem::take(&mut record.reading);
            record.quiet_ns = if count > 0 { 0 } else { record.quiet_ns.saturating_add(running) };
            record.has_just_returned = count > 0 && std::mem::take(&mut record.was_lost);
            if count > 0 {
                record.verdict = Verdict::Counts;
            }
            let may_learn = match record.verdict {
                Verdict::Counts => record.can_be_moved(),
                _ => !record.has_had_trial,
            };
            record.wants_trial |=
                may_learn && !record.attrs.is_empty() && record.quiet_ns >= QUIET_NS;
            // A count answers the doubt, but a first trial still shows whether trials can move it.
            record.wants_trial &= count == 0 || !record.has_had_trial;
            let Some(core) = self.cores.get_mut(&counter.pmu) else { continue };
            core.is_in_use |= running > 0;
            if running >= QUIET_NS && count > 0 {
                let rate = count as f64 / running as f64;
                core.has_collapsed |= rate * COLLAPSE < record.highest_rate;
                record.highest_rate = record.highest_rate.max(rate);
            }
        }
    }

    pub fn due(&self, pmu: &str, may_move: bool, now: Instant) -> Due {
        let Some(core) = self.cores.get(pmu) else { return Due::default() };
        let has_waited = |(since, wait): (Instant, Duration)| now >= since + wait;
        let is_due = |record: &Record| record.wants_trial && record.pause.is_none_or(has_waited);
        let counters =
            self.counters.iter().filter(|(own, record)| own.pmu == pmu && is_due(record));
        let mut counters = Vec::from_iter(counters);
        // Where time runs out, it is on those that a trial may not move anyway.
        counters.order_by_key(|(_, record)| !record.is_caused);
        let is_older = |age| core.last_trial.is_none_or(|last| has_waited((last, age)));
        let is_doubted = match core.soundness {
            Some(Ok(())) => core.has_collapsed || may_move && is_older(LONGEST_WAIT),
            _ => is_older(BETWEEN_PMU_TRIALS),
        };
        Due {
            is_pmu_due: core.is_in_use && is_doubted,
            counters: counters.into_iter().map(|(own, r)| (own.clone(), r.attrs.clone())).collect(),
        }
    }

    pub fn settle(&mut self, pmu: &str, due: &Due, outcome: Outcome, now: Instant) {
        let mut has_lost_one =
            self.cores.entry(pmu.into()).or_default().settle(outcome.soundness, now);
        let mut outcomes = outcome.counters.into_iter();
        for (counter, _) in &due.counters {
            let record = self.counters.entry(counter.clone()).or_default();
            match outcomes.next() {
                Some(tried) => has_lost_one |= record.settle(tried, now),
                // Time has run out. Without a pause, the reading that ends a start would go on.
                None => record.pause = Some((now, SHORTEST_WAIT)),
            }
        }
        for (counter, record) in &mut self.counters {
            if counter.pmu == pmu {
                record.highest_rate = 0.0;
            }
            // The guest has moved, so what is quiet must prove itself anew.
            if has_lost_one && record.quiet_ns > 0 && record.verdict == Verdict::Counts {
                record.pause = None;
                if !record.can_be_moved() {
                    record.verdict = Verdict::Stopped;
                }
            }
        }
    }

    pub fn doubt(
        &self,
        pmu: &str,
        class: PmuClass,
        encoding: &Encoding,
        expected: &Expected,
    ) -> Option<Doubt> {
        let hypervisor = expected.hypervisor.as_deref();
        let terms = || encoding.terms.iter().filter(|term| needs_proof(&term.attr));
        terms().next().filter(|_| !class.is_software())?;
        if let Some(Err(miscount)) = self.cores.get(pmu).and_then(|core| core.soundness.as_ref()) {
            return Some(Doubt { cause: miscount.cause(hypervisor), is_dead: true });
        }
        let doubts = terms().filter_map(|term| {
            let record = self.counters.get(&Counter::new(pmu, class, &term.attr));
            let native = || match encoding.terms.len() {
                1 => term.native.clone(),
                _ => format!("its term {}", term.native),
            };
            let (cause, is_dead) = match record.map_or(&Verdict::Unseen, |record| &record.verdict) {
                // It has counted for only a part of the time that the other terms have.
                Verdict::Counts
                    if encoding.terms.len() > 1 && record.is_some_and(|r| r.has_just_returned) =>
                {
                    (Cause::StoppedCounting(native()), true)
                }
                Verdict::Counts => return None,
                Verdict::Silent { near } => {
                    (Cause::silent(native(), hypervisor, near.as_deref()), true)
                }
                _ if expected.is_impossible(term)
                    && !terms().all(|t| expected.is_impossible(t)) =>
                {
                    return None;
                }
                Verdict::Unseen => (Cause::NotSeenToCount(native()), false),
                Verdict::Stopped => (Cause::StoppedCounting(native()), true),
            };
            Some(Doubt { cause, is_dead })
        });
        doubts.min_by_key(|doubt| std::cmp::Reverse((doubt.cause.status(), doubt.is_dead)))
    }
}

impl CoreRecord {
    /// Returns whether it has ceased to be sound.
    fn settle(&mut self, soundness: Option<Result<(), Miscount>>, now: Instant) -> bool {
        let is_lost = matches!((&self.soundness, &soundness), (Some(Ok(())), Some(Err(_))));
        (self.last_trial, self.has_collapsed) = (Some(now), false);
        // The first miscount stays, so that the reason does not change with every trial.
        if !matches!((&self.soundness, &soundness), (_, None) | (Some(Err(_)), Some(Err(_)))) {
            self.soundness = soundness;
        }
        is_lost
    }
}

impl Record {
    fn can_be_moved(&self) -> bool {
        self.is_caused || self.has_moved_in_trial
    }

    /// Returns whether it has ceased to count.
    fn settle(&mut self, Tried { count, near }: Tried, now: Instant) -> bool {
        let (has_counted, is_quiet) = (self.verdict == Verdict::Counts, self.quiet_ns >= QUIET_NS);
        match count {
            Some(1..) => self.verdict = Verdict::Counts,
            // The field has the last word.
            Some(0) | None if has_counted && !is_quiet => {}
            Some(0) if self.is_caused => self.verdict = Verdict::Silent { near },
            Some(0) if self.has_moved_in_trial => self.verdict = Verdict::Stopped,
            // Without a trial, nothing says that its 0 is true.
            None if has_counted && self.can_be_moved() => self.verdict = Verdict::Unseen,
            Some(0) | None => {}
        }
        let is_lost = has_counted && count == Some(0) && self.verdict != Verdict::Counts;
        let is_in_vain = count.is_none() || self.has_had_trial && !is_lost;
        let recent = self.pause.filter(|(since, _)| now < *since + 10 * LONGEST_WAIT);
        let wait = recent.map_or(SHORTEST_WAIT, |(_, wait)| (4 * wait).min(LONGEST_WAIT));
        self.pause = is_in_vain.then_some((now, wait));
        self.has_moved_in_trial |= count.is_some_and(|count| count >= REPEATABLE);
        self.has_had_trial |= count.is_some();
        self.was_lost |= is_lost;
        (self.wants_trial, self.quiet_ns) = (false, 0);
        is_lost
    }
}
