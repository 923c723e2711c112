//! Weighs the findings: which of them matter, and what they add up to.

use super::finding::{Finding, Kind};
use super::thresholds::*;
use super::waiting::SingleWaits;
use super::{Case, Headline, WAIT, rules};
use crate::model::CompactSort;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    HeldBack,
    Running,
    Asleep,
    #[strum(to_string = "unknown")]
    Unknown(Doubt),
}

/// Why a workload without a cause is not cleared.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    Ended,
    NoWaits,
    UndividedWait,
    UnexplainedWait,
    BriefWaits,
    NoBlockedTime,
    Interrupts,
    SlowWork,
    /// Most of a window of stored samples has none.
    Unseen,
    SlowReplica,
}

/// A finding that matters.
pub struct Cause<'a> {
    pub finding: &'a Finding<'a>,
    pub seconds: f64,
    /// Of the time in which the workload wanted to work.
    pub share: f64,
}

impl serde::Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'a> Case<'a> {
    pub fn findings(&self) -> Vec<Finding<'a>> {
        rules::ALL.iter().filter_map(|rule| rule(self)).collect()
    }

    /// Without words, and at once for the many workloads that want too little for any rule.
    pub fn judge(&self) -> (Verdict, Option<Headline>) {
        let least = NOTABLE_LOSS_ON_CLOCK.min(NOTABLE_STALLS * STALL) * self.interval.seconds;
        let is_light = self.target.wanted_time() < Some(least) && self.stalls().is_none();
        let findings = if is_light { Vec::new() } else { self.findings() };
        let (verdict, causes) = self.weigh(&findings);
        let headline = |&Cause { finding, share, .. }| Headline {
            kind: finding.kind,
            share,
            culprit: finding.culprit.clone(),
        };
        (verdict, causes.first().map(headline))
    }

    /// The worst cause is the first.
    pub fn weigh<'f>(&self, findings: &'f [Finding]) -> (Verdict, Vec<Cause<'f>>) {
        let cause = |finding: &'f Finding| {
            let seconds = finding.seconds.filter(|_| finding.matters)?;
            Some(Cause { finding, seconds, share: self.share_of(seconds)? })
        };
        let mut causes = Vec::from_iter(findings.iter().filter_map(cause));
        // Code stalls on its good days too, and a cache's misses are among its stalls.
        if causes.len() > 1 {
            causes.retain(|cause| cause.finding.kind != Kind::Stalls);
        }
        causes.order_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let worst = causes.first().map_or(0.0, |cause| cause.seconds);
        causes.retain(|cause| cause.seconds >= MINOR * worst);
        match causes.is_empty() {
            true => (self.acquit(findings).unwrap_or_else(Verdict::Unknown), causes),
            false => (Verdict::HeldBack, causes),
        }
    }

    /// Of the time in which it wanted to work.
    pub fn share_of(&self, seconds: f64) -> Option<f64> {
        Some((seconds / self.target.wanted_time().filter(|&wanted| wanted > 0.0)?).min(1.0))
    }

    pub fn is_large(&self, seconds: f64) -> bool {
        seconds >= NOTABLE_LOSS_ON_CLOCK * self.interval.seconds
            && self.share_of(seconds) >= Some(NOTABLE_LOSS)
    }

    /// It comes in long waits by nature, so it need not be the largest part to have its share of them.
    pub fn is_notable_throttling(&self, part: f64) -> bool {
        self.is_large(part) || self.long_waits_in(part / MINOR).is_some()
    }

    pub fn is_notable_queueing(&self, part: f64) -> bool {
        self.is_large_queueing(part) && !self.is_brief(part) || self.long_waits_in(part).is_some()
    }

    /// Each wake-up is a short wait behind whoever has the CPU, even one that yields at once.
    fn is_large_queueing(&self, part: f64) -> bool {
        let is_only_wake_ups = self.single_waits().is_some_and(|waits| {
            part < WAKE_UP * waits.all
                && waits.queued * QUEUED < NOTABLE_LOSS_ON_CLOCK * self.interval.seconds
        });
        self.is_large(part) && !is_only_wake_ups
    }

    /// The waits of many sleepers add up, however little each of them loses.
    fn is_brief(&self, part: f64) -> bool {
        !self.is_busy() && self.single_waits().is_some_and(|waits| part < BRIEF_WAIT * waits.all)
    }

    fn is_busy(&self) -> bool {
        let wanted = self.waiting.as_ref().map(|waiting| waiting.cpu_time + waiting.seconds);
        wanted >= Some(BUSY * self.interval.seconds)
    }

    pub fn single_waits(&self) -> Option<SingleWaits> {
        self.waiting.as_ref()?.single
    }

    /// The histogram is of whole waits, so the long ones are put down to the largest part.
    pub fn long_waits_in(&self, part: f64) -> Option<f64> {
        let is_largest = part > 0.0 && part >= self.waiting.as_ref()?.largest_part();
        self.stalls().filter(|_| is_largest)
    }

    /// Their number, if they are a pattern.
    fn stalls(&self) -> Option<f64> {
        let stalls = self.single_waits()?.stalls;
        (stalls >= NOTABLE_STALLS * self.interval.seconds).then_some(stalls)
    }

    fn acquit(&self, findings: &[Finding]) -> Result<Verdict, Doubt> {
        let waiting = self.waiting.as_ref().filter(|_| !self.target.rises.is_partial(WAIT));
        let unless = |is_in_doubt: bool, doubt| if is_in_doubt { Err(doubt) } else { Ok(()) };
        unless(self.target.has_ended(), Doubt::Ended)?;
        let waiting = waiting.ok_or(Doubt::NoWaits)?;
        let rest =
            if waiting.parts.is_some() { Doubt::UnexplainedWait } else { Doubt::UndividedWait };
        unless(self.is_notable_queueing(waiting.unexplained()), rest)?;
        let queueing = waiting.parts.as_ref().map(|parts| parts.others.max(parts.own));
        unless(queueing.is_some_and(|part| self.is_large_queueing(part)), Doubt::BriefWaits)?;
        self.context.doubt.map_or(Ok(()), Err)?;
        if self.is_busy() {
            match findings.iter().find(|finding| finding.seconds.is_none()).map(|of| of.kind) {
                Some(Kind::Interrupts) => Err(Doubt::Interrupts),
                Some(_) => Err(Doubt::SlowWork),
                None => Ok(Verdict::Running),
            }
        } else {
            unless(!self.target.is_blocking_seen(), Doubt::NoBlockedTime)?;
            Ok(Verdict::Asleep)
        }
    }
}
