//! What a workload did in a window on all of its nodes, and how steadily.

use super::Target;
use crate::derive::{History, Span};
use std::collections::BTreeMap;

/// Of a window. Their scatter is its noise.
const MOST_PARTS: usize = 10;
const LEAST_PARTS: usize = 3;

/// By event, in a second.
pub type Rates = BTreeMap<String, f64>;

/// What all of a workload's replicas did together, in each of the equal parts of a window.
pub struct Usage(Vec<Rates>);

impl Usage {
    /// `nodes` have the workload under this name. Without enough scrapes to tell the noise, the
    /// error has the seconds that it takes.
    pub fn of(nodes: &[History], name: &str, window: Span, scrape: f64) -> Result<Usage, f64> {
        let count =
            ((window.seconds() / scrape).round() as usize).saturating_sub(1).min(MOST_PARTS);
        let mut parts = vec![None::<Rates>; count];
        for history in nodes {
            for (sum, own) in parts.iter_mut().zip(rates_on_node(history, name, window, count)) {
                *sum = match (sum.take(), own) {
                    (Some(sum), Some(own)) => Some(added(sum, &own)),
                    (sum, own) => sum.or(own),
                };
            }
        }
        let parts = Vec::from_iter(parts.into_iter().flatten());
        let needed = scrape * (LEAST_PARTS + 2) as f64;
        (parts.len() >= LEAST_PARTS).then_some(Usage(parts)).ok_or(needed)
    }

    /// Over the whole window, with its standard error.
    pub(super) fn estimate(&self, figure: &impl Fn(&Rates) -> Option<f64>) -> Option<(f64, f64)> {
        let count = self.0.len() as f64;
        let mut mean = self.0.iter().cloned().reduce(|sum, part| added(sum, &part))?;
        mean.values_mut().for_each(|rate| *rate /= count);
        let whole = figure(&mean)?;
        let squares = Vec::from_iter(self.0.iter().filter_map(figure).map(|x| (x - whole).powi(2)));
        let known = (squares.len() >= 2).then_some(squares.len() as f64)?;
        Some((whole, (squares.iter().sum::<f64>() / (known - 1.0) / known).sqrt()))
    }
}

/// An event that one of them lacks would be too low.
fn added(mut sum: Rates, more: &Rates) -> Rates {
    sum.retain(|event, rate| more.get(event).map(|more| *rate += more).is_some());
    sum
}

fn rates_on_node(history: &History, name: &str, window: Span, count: usize) -> Vec<Option<Rates>> {
    let rates = |span: Span| {
        let interval = history.interval(span)?;
        let rises = Target::find(name, &interval).ok()?.rises;
        let events = interval.cgroups()?.events.iter().filter(|event| !event.is_partial());
        let rate = |name: &String| Some((name.clone(), rises.get(name)? / interval.seconds));
        Some(Rates::from_iter(events.filter_map(|event| rate(&event.name))))
    };
    let Some((used, scrape)) = history.used(window).zip(history.scrape_interval()) else {
        return Vec::new();
    };
    // It was there before its first scrape and after its last, unless one more would have fitted.
    let reach = |edge: f64, scraped: f64| {
        if (edge - scraped).abs() <= 1.1 * scrape { edge } else { scraped }
    };
    let there = Span { start: reach(window.start, used.start), end: reach(window.end, used.end) };
    // Each part takes the steps that have their middle in it, so that no two share one.
    let steps = Vec::from_iter(history.steps(window));
    let of_part = |part: Span| {
        let share = part.overlap(there)?.seconds() / part.seconds();
        let index = |at: f64| steps.partition_point(|step| step.start + step.end < 2.0 * at);
        let first = index(part.start).min(steps.len() - 1);
        let last = index(part.end).saturating_sub(1).max(first);
        let mut own = rates(Span { start: steps[first].start, end: steps[last].end })?;
        own.values_mut().for_each(|rate| *rate *= share);
        Some(own)
    };
    window.parts(count).map(of_part).collect()
}
