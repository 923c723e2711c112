//! Judges a workload over time: its worst stretch, and when a cause began and ended.

use super::{Diagnosis, Headline, Kind, Target};
use crate::derive::{History, Span};

/// In seconds. A longer window is searched for its worst stretch, since an incident would be lost
/// in its average.
pub const LONGEST_JUDGED_WHOLE: f64 = 900.0;
/// In seconds. So much is judged at a time in that search, and a pause this long ends an incident.
pub const STRETCH: f64 = 300.0;
const MOST_STRETCHES: usize = 400;

/// What a cause took from a workload, from scrape to scrape.
pub struct Course {
    pub kind: Kind,
    /// From the first step of the incident to its last.
    pub incident: Span,
    /// Whether there are samples of a time without it before it, and after it.
    pub has_begun: bool,
    pub has_ended: bool,
    /// In thread-seconds a second.
    pub losses: Vec<(Span, f64)>,
}

/// The part of the window on which the verdict is given, and its worst cause.
pub fn to_judge(history: &History, name: &str, window: Span) -> (Span, Option<Headline>) {
    let is_long = window.seconds() > LONGEST_JUDGED_WHOLE;
    let Some((peak, worst)) = is_long.then(|| peak(history, name, window)).flatten() else {
        return (window, worst_cause(history, name, window));
    };
    let course = Course::of(history, name, worst.kind, peak, window);
    let whole = course.and_then(|course| {
        let cause = worst_cause(history, name, course.incident)?;
        (cause.kind == worst.kind).then_some((course.incident, Some(cause)))
    });
    whole.unwrap_or((peak, Some(worst)))
}

fn worst_cause(history: &History, name: &str, window: Span) -> Option<Headline> {
    let interval = history.interval(window)?;
    Diagnosis::new(&interval, true).case(Target::find(name, &interval).ok()?).judge().1
}

fn peak(history: &History, name: &str, window: Span) -> Option<(Span, Headline)> {
    let (steps, used) = (history.steps(window), history.used(window)?);
    let length = STRETCH.max(history.scrape_interval()?) + 1.0;
    let stride = steps.len().div_ceil(MOST_STRETCHES);
    // No stretch is cut short by the end, or a few seconds could outweigh all others.
    let latest = (used.end - length).max(used.start);
    let starts = steps.step_by(stride).map(|step| step.start).filter(|&start| start < latest);
    let judged = starts.chain([latest]).filter_map(|start| {
        let stretch = Span { start, end: (start + length).min(window.end) };
        Some((stretch, worst_cause(history, name, stretch)?))
    });
    judged.max_by(|a, b| a.1.share.total_cmp(&b.1.share))
}

impl Course {
    /// Of the incident that has the most of this loss in `judged`, as far as it lies in `whole`.
    pub fn of(
        history: &History,
        name: &str,
        kind: Kind,
        judged: Span,
        whole: Span,
    ) -> Option<Self> {
        let loss = |step: Span| {
            let interval = history.interval(step)?;
            let case = Diagnosis::new(&interval, true).case(Target::find(name, &interval).ok()?);
            let seconds = case.findings().iter().find(|finding| finding.kind == kind)?.seconds?;
            Some((step, seconds / interval.seconds))
        };
        let losses = Vec::from_iter(history.steps(whole).filter_map(loss));
        let inside = || losses.iter().filter(|(step, _)| judged.contains(*step));
        // Weighted by itself, the mean is that of the time in which there was a loss.
        let sum = |power| inside().map(|(s, loss)| loss.powi(power) * s.seconds()).sum::<f64>();
        let least = sum(2) / sum(1) / 2.0;
        let pause = STRETCH.min(judged.seconds());
        let hit = Vec::from_iter((0..losses.len()).filter(|&n| losses[n].1 >= least));
        let incidents = hit.chunk_by(|&a, &b| losses[b].0.start - losses[a].0.end < pause);
        let size = |steps: &&[usize]| -> f64 {
            let own = steps.iter().map(|&n| losses[n]).filter(|(step, _)| judged.contains(*step));
            own.map(|(step, loss)| loss * step.seconds()).sum()
        };
        let steps = incidents.max_by(|a, b| size(a).total_cmp(&size(b)))?;
        let (first, last) = (*steps.first()?, *steps.last()?);
        // A pause that is no longer than those within it may be one more of them.
        let pauses = steps.windows(2).map(|pair| pair[1] - pair[0] - 1).max().unwrap_or(0);
        Some(Course {
            kind,
            incident: Span { start: losses[first].0.start, end: losses[last].0.end },
            has_begun: first > pauses,
            has_ended: losses.len() - 1 - last > pauses,
            losses,
        })
    }

    /// The mean loss in each of so many equal parts of the time, where it is known.
    pub fn line(&self, most: usize) -> (Span, Vec<Option<f64>>) {
        let count = most.min(self.losses.len());
        let (start, end) = (self.losses[0].0.start, self.losses[self.losses.len() - 1].0.end);
        let whole = Span { start, end };
        let mean = |part: Span| {
            let own = self.losses.iter().filter_map(|(s, loss)| Some((s.overlap(part)?, loss)));
            let sums = own.map(|(span, loss)| (loss * span.seconds(), span.seconds()));
            sums.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(lost, seconds)| lost / seconds)
        };
        (whole, whole.parts(count).map(mean).collect())
    }
}
