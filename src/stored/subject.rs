//! A workload that has been found: its nodes, its replicas, and what selects their series.

use super::Found;
use super::names::{self, Node, Scope, own_labels, spelled};
use super::promql::{Matcher, escaped};
use crate::derive::Row;
use crate::diagnose::{Refusal, meaning, ranked_name};
use crate::model::Labels;
use crate::model::workload::LABEL_NAMES;
use foldhash::HashSet;
use std::collections::{BTreeMap, BTreeSet};

pub struct Subject {
    /// As [`crate::diagnose::Diagnosis::answer`] takes it.
    pub name: String,
    /// They select at least its series.
    pub matchers: Vec<Matcher>,
    pub places: Vec<Place>,
    /// For a pod, its workload. For all else, itself.
    pub family: Family,
    pub note: Option<String>,
}

pub struct Family {
    pub name: String,
    pub matchers: Vec<Matcher>,
    /// Those of its first series.
    pub labels: Labels,
    /// The stored labels in which its replicas differ.
    pub by: Vec<String>,
    pub has_replicas: bool,
}

/// Where a workload ran.
#[derive(Clone)]
pub struct Place {
    /// More than one if the exporter's address has changed, and is all that names the node.
    pub nodes: Vec<Node>,
    pub scope: Scope,
    /// Of the workload's, there.
    pub cgroups: usize,
    /// In seconds. It is too long for a workload that was there for only a part of the time.
    pub scrape_interval: f64,
}

/// What the lookup found, as rows, and each one's series.
pub struct Sighted {
    rows: Vec<Row>,
    pub series: Vec<Found>,
}

impl Sighted {
    pub fn new(mut series: Vec<Found>) -> Sighted {
        let is_cgroup = |found: &&Found| names::scope_of(&found.labels) == Scope::Cgroup;
        let nodes =
            HashSet::from_iter(series.iter().filter(is_cgroup).map(|f| Node::of(&f.labels)));
        series.retain(|found| is_cgroup(&found) || !nodes.contains(&Node::of(&found.labels)));
        let row = |found: &Found| Row {
            labels: own_labels(&found.labels, &BTreeSet::new()),
            ..Row::default()
        };
        Sighted { rows: series.iter().map(row).collect(), series }
    }

    pub fn named(&self, typed: &str) -> Result<(String, Vec<usize>), Refusal> {
        let (name, rows) = meaning(typed, &self.rows)?;
        let paths = HashSet::from_iter(rows.iter().map(|row| &row.labels));
        Ok((name, (0..self.rows.len()).filter(|&n| paths.contains(&self.rows[n].labels)).collect()))
    }

    /// For each of `labels` that all these series have under the same name and with the same value.
    fn matchers(&self, own: &[usize], labels: &[&str]) -> Vec<Matcher> {
        let matcher = |label: &&str| {
            let of = |&n: &usize| {
                self.rows[n].labels.get(label).and(spelled(&self.series[n].labels, label))
            };
            let (name, value) = of(&own[0])?;
            own.iter().all(|n| of(n) == Some((name, value))).then(|| Matcher::is(name, value))
        };
        labels.iter().filter_map(matcher).collect()
    }

    fn places(&self, own: &[usize], seconds: f64) -> Vec<Place> {
        let (mut places, mut by_node) = (Vec::<Place>::new(), BTreeMap::new());
        let mut by_container = BTreeMap::new();
        for &n in own {
            let (labels, found) = (&self.rows[n].labels, &self.series[n]);
            let (node, scope) = (Node::of(&found.labels), names::scope_of(&found.labels));
            let container = labels.get("container_id").map(|_| labels);
            let known = by_node.get(&node).or(container.and_then(|key| by_container.get(key)));
            let index = known.copied().unwrap_or_else(|| {
                places.push(Place {
                    nodes: Vec::new(),
                    scope,
                    cgroups: 0,
                    scrape_interval: seconds,
                });
                places.len() - 1
            });
            container.map(|key| by_container.insert(key, index));
            let place = &mut places[index];
            place.cgroups += 1;
            place.scrape_interval = place.scrape_interval.min(seconds / found.value());
            if by_node.insert(node.clone(), index).is_none() {
                place.nodes.push(node);
            }
        }
        places
    }

    pub fn subject(&self, name: String, own: &[usize], seconds: f64) -> Subject {
        let first = &self.rows[own[0]];
        let mut family = Vec::from_iter(own.iter().copied());
        let (matchers, family_name, of_family) = if name.starts_with('/') {
            let inside = format!("{}(/.*)?", escaped(name.trim_end_matches('/')));
            let matchers = vec![Matcher::fits("cgroup", &inside)];
            (matchers.clone(), name.clone(), matchers)
        } else if first.labels.get("workload").is_some() {
            let of_workload = ["namespace", "workload"];
            let whole =
                Row { labels: first.labels.only(|n| of_workload.contains(&n)), ..Row::default() };
            let is_kin = |n: &usize| {
                whole.labels.iter().all(|(l, v)| self.rows[*n].labels.get(l) == Some(v))
            };
            family = (0..self.rows.len()).filter(is_kin).collect();
            let (family_name, of_family) =
                (ranked_name(&whole), self.matchers(&family, &of_workload));
            let of_pod = self.matchers(own, if name == family_name { &[] } else { &["pod"] });
            ([of_family.clone(), of_pod].concat(), family_name, of_family)
        } else {
            let matchers = self.matchers(own, &LABEL_NAMES);
            (matchers.clone(), name.clone(), matchers)
        };
        let pods = HashSet::from_iter(family.iter().map(|&n| self.rows[n].labels.get("pod")));
        let has_replicas = pods.len() > 1 || self.places(&family, seconds).len() > 1;
        let labels = first.labels.clone();
        let names_of = |&n: &usize| {
            let (own, stored) = (&self.rows[n].labels, &self.series[n].labels);
            let of_pod = ["namespace", "pod"].into_iter().filter(|label| own.get(label).is_some());
            let spelled = of_pod.chain(["cluster"]).filter_map(|label| spelled(stored, label));
            spelled.map(|(name, _)| name.to_owned()).chain([Node::of(stored).label])
        };
        let is_free = |name: &String| of_family.iter().all(|matcher| matcher.label != *name);
        let by = BTreeSet::from_iter(family.iter().flat_map(names_of).filter(is_free));
        let by = Vec::from_iter(by);
        let family = Family { name: family_name, matchers: of_family, labels, by, has_replicas };
        Subject { name, matchers, places: self.places(own, seconds), family, note: None }
    }
}
