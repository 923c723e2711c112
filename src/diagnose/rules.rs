//! One rule for each cause. It finds nothing where what it looks at is not counted.

use super::finding::{Evidence, Finding, Kind, Loss, Remedy, Stall, Trend, Wait};
use super::thresholds::*;
use super::time::{INTERRUPTS, IO, KERNEL, MEMORY, STEAL};
use super::waiting::Parts;
use super::{CPU_TIME, Case};
use crate::derive::LIMIT;
use crate::derive::ratios::built_in;

type Rule = for<'a> fn(&Case<'a>) -> Option<Finding<'a>>;

/// Their evidence is told in this order.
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
    let (wait, Parts { others, neighbours, .. }) = case.split_wait()?;
    let named = neighbours.iter().take(MOST_NAMED).filter(|(_, share)| *share >= NOTABLE_LOSS);
    let unnamed = others - named.clone().map(|(_, share)| share).sum::<f64>();
    let named = named.map(|&(labels, share)| Evidence::Waited(share, Wait::Behind(labels)));
    let evidence = named.chain([Evidence::Waited(unnamed, Wait::BehindUnnamed)]).collect();
    // The empty path stands for all that is outside `cgroups.root`.
    let culprit = neighbours.first().filter(|(labels, share)| {
        *share > CULPRIT_SHARE * others && labels.get("cgroup") != Some("")
    });
    let (seconds, culprit) = (Some(wait * others), culprit.map(|(labels, _)| *labels));
    Some(Finding { kind: Kind::Neighbour, seconds, culprit, evidence, remedy: Remedy::MoreWeight })
}

fn own_threads<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let (wait, &Parts { own, .. }) = case.split_wait()?;
    let (seconds, evidence) = (Some(wait * own), vec![Evidence::Waited(own, Wait::BehindItself)]);
    Some(Finding {
        kind: Kind::OwnThreads,
        seconds,
        culprit: None,
        evidence,
        remedy: Remedy::MoreCpus,
    })
}

fn throttled<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let (wait, &Parts { throttled, .. }) = case.split_wait()?;
    let evidence = vec![match throttled {
        0.0 => Evidence::NotThrottled,
        share => Evidence::Waited(share, Wait::Throttled(case.target.rises.get(LIMIT))),
    }];
    let (seconds, remedy) = (Some(wait * throttled), Remedy::HigherLimit);
    Some(Finding { kind: Kind::Throttled, seconds, culprit: None, evidence, remedy })
}

fn io<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    case.loss(IO, Kind::Io, Loss::Io, Remedy::FasterDisk)
}

fn memory<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    case.loss(MEMORY, Kind::Memory, Loss::Memory, Remedy::MoreMemory)
}

fn kernel<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    case.loss(KERNEL, Kind::Kernel, Loss::Kernel, Remedy::KernelStacks)
}

fn interrupts<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    case.loss(INTERRUPTS, Kind::Interrupts, Loss::Interrupts, Remedy::MoveInterrupts)
}

fn steal<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    case.loss(STEAL, Kind::Steal, Loss::Steal, Remedy::OtherHost)
}

/// A busy sibling thread does little harm to some work, so only a fall in IPC gives it a size.
fn shared_core<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let share = case.target.rises.ratio("smt_shared")?;
    let shared_time = share * case.target.rises.get(CPU_TIME)?;
    let lost = || Some(case.lost_to_lower_ipc()?.min(shared_time));
    let seconds = if share >= NOTABLE_SHARING { lost() } else { Some(0.0) };
    let (evidence, remedy) = (vec![Evidence::SharedCore(share)], Remedy::WholeCores);
    Some(Finding { kind: Kind::SharedCore, seconds, culprit: None, evidence, remedy })
}

/// No counter says whose lines have pushed out whose, so there is never a culprit.
fn cache<'a>(case: &Case<'a>) -> Option<Finding<'a>> {
    let misses = case.trend("llc_mpki", "instructions").map(Evidence::Misses);
    let misses_more = misses.as_ref().is_some_and(Evidence::is_of_slow_work);
    let seconds = if misses_more { case.lost_to_lower_ipc() } else { Some(0.0) };
    let evidence =
        case.trend("ipc", "cycles").map(Evidence::Ipc).into_iter().chain(misses).collect();
    Some(Finding { kind: Kind::Cache, seconds, culprit: None, evidence, remedy: Remedy::OwnCache })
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
    Some(Finding { kind: Kind::Stalls, seconds, culprit: None, evidence, remedy: Remedy::Profile })
}

impl<'a> Case<'a> {
    fn split_wait(&self) -> Option<(f64, &Parts<'a>)> {
        let waiting = self.waiting.as_ref()?;
        Some((waiting.seconds, waiting.parts.as_ref()?))
    }

    /// For an event whose seconds are all lost, and which does not say to whom.
    fn loss(&self, event: &str, kind: Kind, to: Loss, remedy: Remedy) -> Option<Finding<'a>> {
        let seconds = self.target.rises.get(event)?;
        let evidence = self.weigh(seconds).map(|share| Evidence::Lost { to, seconds, share });
        let evidence = Vec::from_iter(evidence);
        Some(Finding { kind, seconds: Some(seconds), culprit: None, evidence, remedy })
    }

    /// An average needs at least as much of its `divisor` as the interval has.
    fn trend(&self, ratio: &str, divisor: &str) -> Option<Trend> {
        let (rises, earlier) = (&self.target.rises, &self.target.earlier);
        let is_enough = self.has_past && earlier.get(divisor) >= rises.get(divisor);
        Some(Trend { now: rises.ratio(ratio)?, before: earlier.ratio(ratio).filter(|_| is_enough) })
    }

    /// The CPU time that the same instructions would have saved at the earlier IPC.
    fn lost_to_lower_ipc(&self) -> Option<f64> {
        let ipc = self.trend("ipc", "cycles").filter(|ipc| ipc.before.is_some())?;
        let fall = ipc.fell_from().map_or(0.0, |before| 1.0 - ipc.now / before);
        Some(fall * self.target.rises.get(CPU_TIME)?)
    }
}
