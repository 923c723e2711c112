//! Puts together one line of scrapes from those of all servers, so that no time counts twice.

use super::Span;
use super::life::Life;
use crate::model::CompactSort;
use std::collections::BTreeMap;

/// From one scrape to a later one by the same scraper.
#[derive(Clone, Copy)]
pub struct Step {
    pub span: Span,
    pub scraper: usize,
}

pub fn put_in_order(times: &mut Vec<f64>) {
    times.sort_by(f64::total_cmp);
    times.dedup();
}

/// The median of the times between scrapes, which a gap does not move.
pub fn scrape_interval(seconds: impl Iterator<Item = f64>) -> Option<f64> {
    let mut seconds = Vec::from_iter(seconds);
    seconds.sort_by(f64::total_cmp);
    seconds.get(seconds.len().checked_sub(1)? / 2).copied()
}

/// The steps in which one of `lives` went on. If `scrapes` are known, also those together with the
/// steps in which the exporter answered and had none of them, nor a row of which the work is `unknown`.
pub fn steps(
    lives: &[&Life],
    unknown: &[Span],
    scrapes: &BTreeMap<usize, Vec<f64>>,
) -> (Vec<Step>, Option<Vec<Step>>) {
    let mut times = scrapes.clone();
    lives.iter().for_each(|life| times.entry(life.scraper).or_default().extend(&life.times));
    let (mut alive, mut absent) = (Vec::new(), Vec::new());
    for (scraper, mut times) in times {
        put_in_order(&mut times);
        let mut are_alive = vec![false; times.len()];
        for life in lives.iter().filter(|life| life.scraper == scraper) {
            let Span { start, end } = life.span();
            let [first, last] = [start, end].map(|at| times.partition_point(|&time| time < at));
            are_alive[first..last].fill(true);
        }
        let usual = scrape_interval(times.windows(2).map(|pair| pair[1] - pair[0])).unwrap_or(0.0);
        for (pair, is_alive) in times.windows(2).zip(are_alive) {
            let step = Step { span: Span { start: pair[0], end: pair[1] }, scraper };
            let is_gap = step.span.seconds() > 1.5 * usual;
            if is_alive {
                alive.push((is_gap, step));
            } else if !is_gap && !unknown.iter().any(|span| span.contains(step.span)) {
                absent.push(step);
            }
        }
    }
    // The scraper with the most goes first, and the others fill its gaps.
    let mut counts = BTreeMap::<usize, isize>::new();
    alive.iter().for_each(|(_, step)| *counts.entry(step.scraper).or_default() -= 1);
    alive.order_by_key(|&(is_gap, step)| (is_gap, counts[&step.scraper], step.scraper));
    let steps = add_where_free(Vec::new(), alive.into_iter().map(|(_, step)| step));
    let seen = (!scrapes.is_empty()).then(|| add_where_free(steps.clone(), absent.into_iter()));
    (steps, seen)
}

fn add_where_free(mut steps: Vec<Step>, more: impl Iterator<Item = Step>) -> Vec<Step> {
    for step in more {
        let next = steps.partition_point(|taken| taken.span.end <= step.span.start);
        if steps.get(next).is_none_or(|taken| taken.span.start >= step.span.end) {
            steps.insert(next, step);
        }
    }
    steps
}

pub fn within(steps: &[Step], window: Span) -> &[Step] {
    let from = |step: &Step| Span { end: f64::MAX, ..window }.contains(step.span);
    let steps = &steps[steps.partition_point(|step| !from(step))..];
    &steps[..steps.partition_point(|step| window.contains(step.span))]
}

/// Those that follow each other become one.
pub fn joined(steps: &[Step]) -> Vec<Step> {
    let runs = steps.chunk_by(|a, b| a.scraper == b.scraper && a.span.end == b.span.start);
    let join = |run: &[Step]| Step {
        span: Span { end: run[run.len() - 1].span.end, ..run[0].span },
        ..run[0]
    };
    runs.map(join).collect()
}
