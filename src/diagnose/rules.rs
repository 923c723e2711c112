//! One rule for each cause. It finds nothing where what it looks at is not counted.

use super::finding::{Evidence, Finding, Kind, Limit, Stall, Trend};
use super::thresholds::*;
use super::time::{INTERRUPTS, IO, KERNEL, MEMORY, STEAL};
use super::waiting::{PARTS, Parts};
use super::{CPU_TIME, Case};
use crate::derive::ratios::built_in;
use crate::derive::{LIMIT, Row};

type Rule = for<'a> fn(&Case<'a>) -> Option<Finding<'a>>;

pub const ALL: &[Rule] = &[
    neighbour,
    own_threads,
    throttled,
    io,
    memory,
    kernel,
    interrupts,
    steal,
    shared_core,
    cache,
    stalls,
];

/// The ratios of top-down's level 1, each with those that split it.
const STALLS: [(&str, &[&str]); 4] = [
    ("backend_bound", &["memory_bound", "core_bound"]),
    ("frontend_bound", &["fetch_latency", "fetch_bandwidth"]),
    ("bad_speculation", &["branch_mispredict", "machine_clears"]),
    ("smt_contention", &[]),
];

fn neighbour<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let parts = case.parts_of_wait()?;
    let mut finding = case.queueing(Kind::Neighbour, parts.others);
    if finding.matters {
        let culprit = parts.culprit();
        finding.culprit = culprit.as_ref().map(|(labels, _)| labels.clone());
        let who = culprit.map_or_else(|| crowd(parts), |c| vec![Evidence::Behind(c.0, c.1)]);
        finding.evidence.splice(..0, who);
    }
    Some(finding)
}

fn crowd<'a>(parts: &Parts) -> Vec<Evidence<'a>> {
    let shares = parts.neighbours.iter().map(|&(who, wait)| (who, parts.share_of_others(wait)));
    let unknown = 1.0 - shares.clone().map(|(_, share)| share).sum::<f64>();
    let (large, small): (Vec<_>, Vec<_>) = shares.partition(|(_, share)| *share >= NAMED_SHARE);
    let small = small.first().map(|&(_, largest)| Evidence::Crowd { size: small.len(), largest });
    let unknown = (unknown >= NAMED_SHARE).then_some(Evidence::BehindUnknown(unknown));
    let large = large.into_iter().map(|(who, share)| Evidence::Behind(who.clone(), share));
    large.chain(small).chain(unknown).collect()
}

fn own_threads<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    Some(case.queueing(Kind::OwnThreads, case.parts_of_wait()?.own))
}

fn throttled<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let &Parts { throttled, others, own, .. } = case.parts_of_wait()?;
    let mut finding = Finding::new(Kind::Throttled, Some(throttled), case.is_throttled());
    let is_under_limit = |&wait: &f64| case.is_large(wait) && case.limit_would_take(wait);
    let under_limit = [others, own].into_iter().filter(is_under_limit).reduce(|a, b| a + b);
    let evidence = [
        (throttled == 0.0).then_some(Evidence::NotThrottled),
        case.limit().map(Evidence::Limit),
        case.long_waits_in(throttled).map(Evidence::LongWaits),
        under_limit.map(Evidence::WaitUnderLimit),
    ];
    finding.evidence.extend(evidence.into_iter().flatten());
    Some(finding)
}

fn io<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let mut finding = case.loss(Kind::Io, case.target.rises.get(IO)? - case.rereading());
    finding
        .evidence
        .extend(case.target.rises.get(MEMORY).is_none().then_some(Evidence::MayBeMemory));
    Some(finding)
}

fn memory<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let rereading = case.rereading();
    let mut finding = case.loss(Kind::Memory, case.target.rises.get(MEMORY)? + rereading);
    finding.evidence.extend(case.is_large(rereading).then_some(Evidence::Rereading(rereading)));
    Some(finding)
}

fn kernel<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    Some(case.loss(Kind::Kernel, case.target.rises.get(KERNEL)?))
}

/// No count tells a workload's own packets from others', so only what it cannot have caused matters.
fn interrupts<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let seconds = case.target.rises.get(INTERRUPTS)?;
    let wake_ups = case.single_waits().map_or(0.0, |waits| waits.all);
    let beyond_own = seconds - OWN_INTERRUPT * wake_ups;
    let is_large = case.is_large(beyond_own);
    if is_large && case.share_of(beyond_own)? >= NOTABLE_INTERRUPTS {
        return Some(Finding::new(Kind::Interrupts, Some(seconds), true));
    }
    let share = case.share_of(seconds).filter(|_| is_large);
    let evidence = Vec::from_iter(share.map(Evidence::Interrupted));
    Some(Finding { evidence, ..Finding::new(Kind::Interrupts, (!is_large).then_some(0.0), false) })
}

fn steal<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    Some(case.loss(Kind::Steal, case.target.rises.get(STEAL)?))
}

/// A busy sibling thread does little harm to some work, so only a fall in IPC gives it a size.
fn shared_core<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let mut share = case.trend("smt_shared", CPU_TIME)?;
    // Without an IPC to compare, sharing that has always been there may do harm too.
    share.before = share.before.filter(|_| case.lost_to_lower_ipc().is_some());
    let shared_time = share.now * case.target.rises.get(CPU_TIME)?;
    let evidence = Evidence::SharedCore(share);
    let lost = || Some(case.lost_to_lower_ipc()?.min(shared_time));
    let seconds = if evidence.is_of_slow_work() { lost() } else { Some(0.0) };
    let mut finding = case.sized(Kind::SharedCore, seconds, vec![evidence]);
    let ipc = case.trend("ipc", "cycles").filter(|_| finding.matters);
    finding.evidence.extend(ipc.map(Evidence::Ipc));
    Some(finding)
}

/// No counter says whose lines have pushed out whose, so there is never a culprit.
fn cache<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let misses = case.trend("llc_mpki", "instructions").map(Evidence::Misses);
    let misses_more = misses.as_ref().is_some_and(Evidence::is_of_slow_work);
    let seconds = if misses_more { case.lost_to_lower_ipc() } else { Some(0.0) };
    let evidence = case.trend("ipc", "cycles").map(Evidence::Ipc).into_iter().chain(misses);
    Some(case.sized(Kind::Cache, seconds, evidence.collect()))
}

fn stalls<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let rises = &case.target.rises;
    let largest = |names: &[&'static str]| {
        let counted = names.iter().filter_map(|&name| Some((name, rises.ratio(name)?)));
        counted.max_by(|a, b| a.1.total_cmp(&b.1))
    };
    let whole @ (name, share) = largest(&STALLS.map(|stall| stall.0))?;
    let (_, parts) = STALLS.into_iter().find(|stall| stall.0 == name)?;
    let (part, uncounted) = (largest(parts), parts.iter().find(|part| rises.ratio(part).is_none()));
    let is_main_part = part.is_some_and(|part| uncounted.is_none() || part.1 > share / 2.0);
    let is_notable = share >= NOTABLE_STALL;
    // One that is listed and has no count may be the largest.
    let is_listed =
        |event: &String| case.target.cgroups.events.iter().any(|own| own.name == *event);
    let is_withheld = |&(name, _): &(&str, _)| {
        rises.ratio(name).is_none()
            && built_in::named(name).is_some_and(|ratio| is_listed(&ratio.formula.names[0]))
    };
    if !is_notable && STALLS[..3].iter().any(is_withheld) {
        return None;
    }
    let lacking = uncounted.copied().filter(|_| is_notable && !is_main_part);
    let seconds = if is_notable { rises.get(CPU_TIME).map(|time| share * time) } else { Some(0.0) };
    let evidence = vec![Evidence::Stall(Stall { whole, part, is_main_part, lacking })];
    Some(case.sized(Kind::Stalls, seconds, evidence))
}

impl<'a> Case<'a> {
    fn parts_of_wait(&self) -> Option<&Parts<'a>> {
        self.waiting.as_ref()?.parts.as_ref()
    }

    /// For a part of the wait in which other tasks had the CPU.
    fn queueing(&self, kind: Kind, seconds: f64) -> Finding<'a> {
        let matters = self.is_notable_queueing(seconds) && !self.limit_would_take(seconds);
        let evidence = Vec::from_iter(self.long_waits_in(seconds).map(Evidence::LongWaits));
        Finding { evidence, ..Finding::new(kind, Some(seconds), matters) }
    }

    fn loss(&self, kind: Kind, seconds: f64) -> Finding<'a> {
        self.sized(kind, Some(seconds), Vec::new())
    }

    fn sized(&self, kind: Kind, lost: Option<f64>, evidence: Vec<Evidence<'a>>) -> Finding<'a> {
        Finding { evidence, ..Finding::new(kind, lost, lost.is_some_and(|s| self.is_large(s))) }
    }

    fn is_throttled(&self) -> bool {
        self.parts_of_wait().is_some_and(|parts| self.is_notable_throttling(parts.throttled))
    }

    /// Had it got a CPU sooner, it would only have used up its quota sooner.
    fn limit_would_take(&self, wait: f64) -> bool {
        let is_smaller = self.parts_of_wait().is_some_and(|parts| wait < parts.throttled);
        self.is_throttled() && (is_smaller || self.limit().is_some_and(|limit| limit.is_reached()))
    }

    fn limit(&self) -> Option<Limit<'a>> {
        let of = |row: &Row, event| row.rises[self.target.cgroups.position(event)?];
        let throttled = self.target.rows.iter().filter_map(|&row| Some((row, of(row, PARTS[2])?)));
        let (row, _) = throttled.filter(|t| t.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let used = of(row, CPU_TIME)? / self.interval.seconds;
        Some(Limit { labels: &row.labels, cores: of(row, LIMIT)?, used })
    }

    /// The wait for a disk, if it is for pages that a lack of memory has evicted.
    fn rereading(&self) -> f64 {
        let io = self.target.rises.get(IO).unwrap_or(0.0);
        let for_memory = self.target.blocked_for_memory();
        if for_memory >= REREADING * io { io } else { 0.0 }
    }

    /// An average needs at least as much of its `divisor` as the interval has, and enough cycles.
    fn trend(&self, ratio: &str, divisor: &str) -> Option<Trend> {
        let (rises, earlier) = (&self.target.rises, &self.target.earlier);
        let is_enough = self.has_past
            && earlier.get(divisor) >= rises.get(divisor)
            && [self.target.measured_cycles(), earlier.get("cycles")]
                .iter()
                .all(|&n| n >= Some(LEAST_CYCLES));
        Some(Trend { now: rises.ratio(ratio)?, before: earlier.ratio(ratio).filter(|_| is_enough) })
    }

    /// The CPU time that the same instructions would have saved at the earlier IPC.
    fn lost_to_lower_ipc(&self) -> Option<f64> {
        let ipc = self.trend("ipc", "cycles").filter(|ipc| ipc.before.is_some())?;
        let fall = ipc.fell_from().map_or(0.0, |before| 1.0 - ipc.now / before);
        Some(fall * self.target.rises.get(CPU_TIME)?)
    }
}
