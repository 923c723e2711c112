//! Fetches the samples of a workload on its nodes.

use super::names::{self, Node, PAIRS, Scope, own_labels};
use super::nodes::{STATUS, matchers_of};
use super::promql::{Matcher, duration};
use super::subject::Place;
use super::{ANCHORS, Failure, Found, Store, at_once};
use crate::derive::Span;
use crate::derive::history::{Series, Stored};
use crate::derive::ratios::built_in;
use crate::diagnose::course::STRETCH;
use crate::diagnose::screen::{GAUGES, HISTOGRAM, OF_NEIGHBOURS, TIMES};
use crate::model::Labels;
use foldhash::HashMap;
use std::collections::BTreeSet;

const INCLUDE_INNER: &str = "pmu_exporter_series_include_inner";
/// To estimate the size of an answer.
const SERIES_OF_A_CGROUP: usize = 25;
const CGROUPS_ON_A_NODE: usize = 100;
/// Well above this many, the server is asked for only some of them.
const SAMPLES: f64 = 150_000.0;
/// Of the scrapes in a step. With fewer, one more or less would look like a change in the load.
const LEAST_THINNING: f64 = 4.0;
/// In the window.
const LEAST_STEPS: f64 = 12.0;
/// In one query, so that its answer is within the limit on the size.
const MOST_CGROUPS: usize = 250;

/// The samples that are wanted.
#[derive(Clone, Copy)]
pub struct Range {
    span: Span,
    /// Each step gets the last sample in it. Totals lose nothing by that.
    step: Option<f64>,
    /// No verdict will be given on them.
    pub is_for_rates: bool,
}

impl Range {
    /// One of the steps ends with the `window`.
    fn new(series: usize, scrape_interval: f64, span: Span, window: Span) -> Range {
        let step = (series as f64 * span.seconds() / SAMPLES).min(window.seconds() / LEAST_STEPS);
        let end = window.end;
        let step =
            Some(step.min(STRETCH).ceil()).filter(|&s| s >= LEAST_THINNING * scrape_interval);
        let start = step.map_or(span.start, |step| end - ((end - span.start) / step).ceil() * step);
        Range { span: Span { start, ..span }, step, is_for_rates: false }
    }

    pub fn of<'a>(
        places: impl Iterator<Item = &'a Place> + Clone,
        span: Span,
        window: Span,
    ) -> Range {
        let cgroups: usize = places.clone().map(|place| place.cgroups).sum();
        let scrape_interval = places.map(|place| place.scrape_interval).fold(f64::MAX, f64::min);
        Range::new(cgroups * SERIES_OF_A_CGROUP, scrape_interval, span, window)
    }
}

/// The times and what the ratios read, and unless that `is_for_rates`, all that the rules read.
fn metrics(scope: Scope, is_for_rates: bool) -> Vec<String> {
    let of_ratios =
        built_in::all().iter().flat_map(|ratio| &ratio.formula.names).map(String::as_str);
    let counters = of_ratios.chain(TIMES).chain(ANCHORS).map(|event| scope.metric(event));
    let buckets = format!("{HISTOGRAM}_bucket");
    let of_rules = GAUGES.into_iter().chain(OF_NEIGHBOURS).chain([&*buckets]);
    let of_rules = of_rules.map(|event| scope.metric(event)).chain([PAIRS.to_owned()]);
    counters.chain(of_rules.filter(|_| !is_for_rates)).collect()
}

impl Store<'_> {
    /// For each place, what `matchers` select there. Its events have their statuses in `window`.
    pub fn samples(
        &self,
        matchers: &[Matcher],
        places: &[&Place],
        range: Range,
        window: Span,
    ) -> Result<Vec<Stored>, Failure> {
        let mut cgroups = 0;
        let batches = places.chunk_by(|before, place| {
            cgroups += before.cgroups;
            let is_full = cgroups >= MOST_CGROUPS || before.scope != place.scope;
            cgroups *= usize::from(!is_full);
            !is_full
        });
        let batches =
            at_once(Vec::from_iter(batches), |some| self.batch(matchers, some, range, window))?;
        Ok(batches.into_iter().flatten().collect())
    }

    fn batch(
        &self,
        matchers: &[Matcher],
        places: &[&Place],
        range: Range,
        window: Span,
    ) -> Result<Vec<Stored>, Failure> {
        let mut found: [Vec<Found>; 4] = Default::default();
        for on_nodes in matchers_of(places.iter().flat_map(|place| &place.nodes)) {
            let of_cgroups = [on_nodes.clone(), Matcher::is("scope", "cgroup")];
            let of_anchor = [&of_cgroups[..], &[Matcher::is("event", self.anchor)]].concat();
            let own = [matchers, std::slice::from_ref(&on_nodes)].concat();
            let selectors = [
                (true, self.select(metrics(places[0].scope, range.is_for_rates), &own)),
                (true, self.select_on_node([STATUS], &of_anchor)),
                (false, self.select_on_node([STATUS], &of_cgroups)),
                (false, self.select_on_node([INCLUDE_INNER], &[on_nodes])),
            ];
            let answers = at_once(selectors, |(is_whole, selector)| match is_whole {
                true => self.range(selector, range),
                false => {
                    let last = |s| format!("last_over_time({s}[{}])", duration(window.seconds()));
                    self.query(selector.map(last), window.end)
                }
            })?;
            found.iter_mut().zip(answers).for_each(|(all, some)| all.extend(some));
        }
        let [own, scrapes, statuses, nesting] = found;

        let indexed =
            places.iter().enumerate().flat_map(|(n, p)| p.nodes.iter().map(move |node| (node, n)));
        let indexed = HashMap::from_iter(indexed);
        let index = |found: &Found| indexed.get(&Node::of(&found.labels)).copied();
        let mut stored = vec![Stored::default(); places.len()];
        for (n, found) in statuses.iter().filter_map(|found| Some((index(found)?, &found.labels))) {
            let Some((event, status)) = found.get("event").zip(found.get("status")) else {
                continue;
            };
            let known = stored[n].statuses.entry(event.into()).or_insert(status.into());
            // Where it was not counted at all, its series tell. That it was partial, they do not.
            if known != "partial" && ["partial", "counting"].contains(&status) {
                *known = status.into();
            }
        }
        for (n, found) in nesting.iter().filter_map(|found| Some((index(found)?, found))) {
            stored[n].series_include_inner =
                found.value() > 0.0 && places[n].scope == Scope::Cgroup;
        }
        for (n, found) in scrapes.iter().filter_map(|found| Some((index(found)?, found))) {
            let scraper = found.labels.only(may_be_of_target);
            stored[n]
                .scrapes
                .push((scraper, found.samples.iter().map(|sample| sample.0).collect()));
        }
        for found in own {
            let Some(stored) = index(&found).map(|n| &mut stored[n]) else { continue };
            stored.own.extend(series(found, &stored.scrapes));
        }
        Ok(stored)
    }

    /// Adds what tells a suspect among all of the node's workloads.
    pub fn add_neighbours(
        &self,
        stored: &mut Stored,
        place: &Place,
        span: Span,
    ) -> Result<(), Failure> {
        let series_count = CGROUPS_ON_A_NODE * OF_NEIGHBOURS.len();
        let range = Range::new(series_count, place.scrape_interval, span, span);
        let metrics = OF_NEIGHBOURS.map(|event| place.scope.metric(event));
        for on_nodes in matchers_of(&place.nodes) {
            let all = self.range(self.select_on_node(&metrics, &[on_nodes]), range)?;
            let here =
                all.into_iter().filter(|found| place.nodes.contains(&Node::of(&found.labels)));
            stored.neighbours.extend(here.filter_map(|found| series(found, &stored.scrapes)));
        }
        Ok(())
    }

    fn range(&self, selector: Option<String>, range: Range) -> Result<Vec<Found>, Failure> {
        let Some(selector) = selector else { return Ok(Vec::new()) };
        let Range { span, step, .. } = range;
        match step {
            // Prometheus 3 leaves out a sample at the very start.
            None => self
                .api
                .query(&format!("{selector}[{}]", duration(span.seconds() + 0.001)), span.end),
            Some(step) => {
                let query = format!("last_over_time({selector}[{}])", duration(step));
                self.api.query_range(&query, span, step)
            }
        }
    }
}

fn may_be_of_target(label: &str) -> bool {
    !names::is_of_workload(label)
        && !["__name__", "le", "event", "scope", "status"].contains(&label)
}

/// A label that the node's statuses lack is one of `cgroups.labels`.
fn series(found: Found, scrapes: &[(Labels, Vec<f64>)]) -> Option<Series> {
    let is_of_target = |name: &str| {
        let is_known = scrapes.is_empty() || scrapes.iter().any(|(of, _)| of.get(name).is_some());
        may_be_of_target(name) && is_known
    };
    let names = found.labels.iter().map(|label| label.0);
    let custom =
        BTreeSet::from_iter(names.filter(|name| may_be_of_target(name) && !is_of_target(name)));
    Some(Series {
        scraper: found.labels.only(is_of_target),
        labels: own_labels(&found.labels, &custom),
        measure: names::measure(&found.labels)?,
        samples: found.samples,
    })
}
