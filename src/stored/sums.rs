//! Has the server sum the fleet's workloads, or one workload's replicas.

use super::names::{Node, PAIRS, key, own_labels, spelled};
use super::promql::{Matcher, duration, side_by_side};
use super::subject::Family;
use super::{AT_ONCE, Failure, Store, at_once, both};
use crate::derive::history::{Measure, Series};
use crate::derive::{Interval, Span};
use crate::diagnose::screen::{HISTOGRAM, QUEUED, SHARED, STALL, STALLED_SLOTS, TIMES, TRENDS};
use crate::model::Labels;
use crate::model::workload::LABEL_NAMES;
use foldhash::HashSet;
use std::collections::{BTreeMap, BTreeSet};

const OF_PMU: [&str; 3] = ["cycles", "instructions", "llc_misses"];

struct Term {
    /// `None` for the buckets of the histogram.
    measure: Option<Measure>,
    /// It gives the totals at the window's start, and not their rises.
    is_earlier: bool,
    query: Option<String>,
}

/// An interval whose rows are replicas, and the node of each, by its row's path.
pub struct ReplicaSums {
    pub interval: Interval,
    pub nodes: BTreeMap<String, Node>,
}

impl Store<'_> {
    /// One row for each workload, with what is to be said of sums that leave out some nodes.
    pub fn workload_sums(&self, window: Span) -> Result<(Option<Interval>, Vec<String>), Failure> {
        let events = [&TIMES[..], &OF_PMU].concat();
        let of_others =
            LABEL_NAMES.into_iter().filter(|label| !["pod", "container"].contains(label));
        let kinds = [
            (self.names.spellings(["namespace", "workload"]), Matcher::is_not("workload", "")),
            (self.names.spellings(of_others), Matcher::is("workload", "")),
        ];
        let terms = kinds.iter().flat_map(|(by, which)| {
            events.iter().map(|event| self.rise(event, std::slice::from_ref(which), by, window))
        });
        let terms = Vec::from_iter(terms);
        let (nodes, sums) =
            both(|| self.nodes_by_event(&events, window), || self.ask(&terms, window))?;
        let series = as_series(sums, window, |stored| Some(own_labels(stored, &BTreeSet::new())));
        let all = nodes.values().copied().max().unwrap_or(0);
        let mut lacking = BTreeMap::<usize, Vec<&str>>::new();
        for &event in &events {
            let count = nodes.get(event).filter(|&&count| count < all);
            count.inspect(|&&count| lacking.entry(count).or_default().push(event));
        }
        let note = |(count, events): (usize, Vec<&str>)| {
            format!(
                "Only {count} of {all} nodes count {}, so those sums leave out the others.",
                events.join(", ")
            )
        };
        let is_even =
            |events: &[&str]| events.iter().all(|event| nodes.get(*event) == nodes.get(events[0]));
        Ok((Interval::of_sums(series, window, is_even), lacking.into_iter().map(note).collect()))
    }

    /// A replica is a pod, or all else of the workload on one node.
    pub fn replica_sums(
        &self,
        family: &Family,
        window: Span,
    ) -> Result<Option<ReplicaSums>, Failure> {
        let (matchers, by) = (&family.matchers[..], &family.by[..]);
        let events = [&TIMES[..], &OF_PMU, &STALLED_SLOTS, &[SHARED, "topdown_slots"]].concat();
        let mut terms =
            Vec::from_iter(events.iter().map(|event| self.rise(event, matchers, by, window)));
        let has_pmu = !self.names.scopes("cycles").is_empty();
        terms.extend(TRENDS.iter().filter(|_| has_pmu).map(|&event| {
            let range = duration(window.seconds());
            let total =
                |s| self.sum(by, &[], format!("last_over_time({s}[{range}] offset {range})"));
            let (measure, query) =
                (Some(Measure::Counter(event.into())), self.of_event(event, matchers, total));
            Term { measure, is_earlier: true, query }
        }));
        let rises = |more: &[String], s: String| {
            self.sum(by, more, format!("increase({s}[{}])", duration(window.seconds())))
        };
        let bounds = [QUEUED.to_string(), STALL.to_string(), "+Inf".into()];
        let bounds =
            [matchers, &[Matcher::is_one_of("le", bounds.iter().map(String::as_str))]].concat();
        let query =
            self.of_event(&format!("{HISTOGRAM}_bucket"), &bounds, |s| rises(&["le".into()], s));
        terms.push(Term { measure: None, is_earlier: false, query });
        let behind = self.names.spellings(LABEL_NAMES.map(|label| format!("behind_{label}")));
        let query = self.select([PAIRS], matchers).map(|s| rises(&behind, s));
        terms.push(Term { measure: Some(Measure::Pair), is_earlier: false, query });

        let sums = self.ask(&terms, window)?;
        let is_first = |sum: &&Sum| std::ptr::eq(sum.term, &terms[0]);
        let all = HashSet::from_iter(sums.iter().filter(is_first).map(|sum| Node::of(&sum.labels)));
        let cpu_types = self.cpu_types(&Vec::from_iter(all.iter().filter(|_| has_pmu)), window)?;
        let mut nodes = BTreeMap::new();
        let series = as_series(sums, window, |stored| {
            let node = Node::of(stored);
            let (path, labels) = replica_labels(stored, family, &node, cpu_types.get(&node))?;
            nodes.insert(path, node);
            Some(labels)
        });
        Ok(Interval::of_sums(series, window, |_| true)
            .map(|interval| ReplicaSums { interval, nodes }))
    }

    fn rise(&self, event: &str, matchers: &[Matcher], by: &[String], window: Span) -> Term {
        let rise = |s| self.sum(by, &[], format!("increase({s}[{}])", duration(window.seconds())));
        let query = self.of_event(event, matchers, rise);
        Term { measure: Some(Measure::Counter(event.into())), is_earlier: false, query }
    }

    /// What two servers have scraped counts once. `kept` are further labels of the series.
    pub fn sum(&self, by: &[String], kept: &[String], expression: String) -> String {
        let [by, each] = [by, &self.identity()].map(|labels| self.list([labels, kept].concat()));
        format!("sum by {by} (max by {each} ({expression}))")
    }

    fn ask<'t>(&self, terms: &'t [Term], window: Span) -> Result<Vec<Sum<'t>>, Failure> {
        let terms = Vec::from_iter(terms.iter().filter(|term| term.query.is_some()));
        let shares = (0..AT_ONCE.min(terms.len()))
            .map(|n| Vec::from_iter(terms.iter().skip(n).step_by(AT_ONCE)));
        let sums = at_once(shares, |share| {
            let query = side_by_side(share.iter().filter_map(|term| term.query.clone()));
            let found = self.api.query(&query, window.end)?.into_iter().filter_map(|found| {
                let term = **share.get(found.labels.get("pmu_term")?.parse::<usize>().ok()?)?;
                let labels = found.labels.only(|name| name != "pmu_term");
                Some(Sum { term, value: found.value(), labels })
            });
            Ok(Vec::from_iter(found))
        })?;
        Ok(sums.into_iter().flatten().collect())
    }
}

struct Sum<'a> {
    term: &'a Term,
    labels: Labels,
    value: f64,
}

/// Those that get the same labels are added, as before and after a restart of the exporter.
fn as_series(
    sums: Vec<Sum>,
    window: Span,
    mut own: impl FnMut(&Labels) -> Option<Labels>,
) -> Vec<Series> {
    let (mut rows, mut known) =
        (BTreeMap::<Labels, Vec<(Measure, [f64; 2])>>::new(), BTreeMap::new());
    for Sum { term, labels, value } in sums {
        let bucket = || Some(Measure::Bucket(HISTOGRAM.into(), labels.get("le")?.parse().ok()?));
        let Some(measure) = term.measure.clone().or_else(bucket) else { continue };
        let mut stored = labels.only(|name| name != "le");
        if measure == Measure::Pair {
            stored = stored.iter().chain([("__name__", PAIRS)]).collect();
        }
        let Some(labels) = known.entry(stored).or_insert_with_key(|stored| own(stored)) else {
            continue;
        };
        let row = rows.entry(labels.clone()).or_default();
        let index = row.iter().position(|known| known.0 == measure).unwrap_or_else(|| {
            row.push((measure, [0.0, f64::NAN]));
            row.len() - 1
        });
        let [earlier, rise] = &mut row[index].1;
        match term.is_earlier {
            true => *earlier += value,
            false => *rise = rise.max(0.0) + value,
        }
    }
    let series = rows.into_iter().flat_map(|(labels, row)| {
        let risen = row.into_iter().filter(|(_, [_, rise])| !rise.is_nan());
        risen.map(move |(measure, [earlier, rise])| {
            let samples = vec![(window.start, earlier), (window.end, earlier + rise)];
            Series { scraper: Labels::default(), labels: labels.clone(), measure, samples }
        })
    });
    series.collect()
}

/// With the path of its row. `None` for a namesake in another namespace.
fn replica_labels(
    stored: &Labels,
    family: &Family,
    node: &Node,
    cpu_type: Option<&String>,
) -> Option<(String, Labels)> {
    let get = |label| family.labels.get(label).and(spelled(stored, label)).map(|found| found.1);
    if get("namespace").is_some_and(|own| Some(own) != family.labels.get("namespace")) {
        return None;
    }
    let shared = match family.labels.get("workload") {
        Some(_) => family.labels.only(|name| ["namespace", "workload"].contains(&name)),
        None => family.labels.only(|name| name != "cgroup" && LABEL_NAMES.contains(&name)),
    };
    let names = Labels::from_iter(shared.iter().chain(get("pod").map(|pod| ("pod", pod))));
    let title = node.title();
    let path = key([get("pod").unwrap_or(&family.name), "on", &title].into_iter());
    let mut labels = vec![("cgroup", &*path), ("node", &title)];
    labels.extend(names.iter().chain(cpu_type.map(|model| ("cpu_type", model.as_str()))));
    if stored.get("__name__").is_some() {
        let is_itself =
            names.iter().all(|(name, value)| stored.get(&format!("behind_{name}")) == Some(value));
        let behind = Vec::from_iter(stored.iter().filter(|(name, _)| name.starts_with("behind_")));
        match (is_itself && !names.is_empty(), behind.is_empty()) {
            (true, _) => labels.push(("behind_cgroup", &path)),
            (false, true) => labels.push(("behind_cgroup", "")),
            (false, false) => labels.extend(behind),
        }
    }
    let labels = Labels::from_iter(labels);
    Some((path, labels))
}
