//! What a server has about nodes: their CPU models, their load, and which events they count.

use super::names::{Node, WITHIN_CGROUP};
use super::promql::{Matcher, duration};
use super::{Failure, Store, at_once};
use crate::derive::Span;
use crate::model::workload::LABEL_NAMES;
use foldhash::HashMap;
use std::collections::BTreeMap;

pub const STATUS: &str = "pmu_event_status";
/// Of the nodes' names in one query, before their dots are escaped.
const MOST_BYTES: usize = 6000;

/// Each selects some of the nodes, and maybe those of their names in other clusters.
pub fn matchers_of<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<Matcher> {
    let mut by_label = BTreeMap::<&str, Vec<&str>>::new();
    nodes.into_iter().for_each(|node| by_label.entry(&node.label).or_default().push(&node.name));
    let matchers = by_label.iter().flat_map(|(label, names)| {
        let longest = names.iter().map(|name| name.len() + 1).max().unwrap_or(1);
        names
            .chunks(MOST_BYTES.div_ceil(longest))
            .map(|some| Matcher::is_one_of(label, some.iter().copied()))
    });
    matchers.collect()
}

impl Store<'_> {
    /// The labels in which the series of one event differ, unless two servers have scraped them.
    pub fn identity(&self) -> Vec<String> {
        let own = self.names.spellings(LABEL_NAMES.into_iter().chain(WITHIN_CGROUP));
        [self.names.of_node(), own].concat()
    }

    /// A model that the exporter does not know may be any, and is left out.
    pub fn cpu_types(
        &self,
        nodes: &[&Node],
        window: Span,
    ) -> Result<HashMap<Node, String>, Failure> {
        let by = self.list([self.names.of_node(), vec!["cpu_type".into()]].concat());
        let found = at_once(matchers_of(nodes.iter().copied()), |on_nodes| {
            let first_cpu = self.names.spellings(["cpu"]).into_iter();
            let mut matchers = Vec::from_iter(first_cpu.map(|label| Matcher::fits(&label, "0|")));
            matchers.extend([on_nodes, Matcher::is_not("cpu_type", "unknown")]);
            let selector = self.select_on_node(["pmu_cpu_info"], &matchers);
            let range = duration(window.seconds());
            self.query(
                selector.map(|s| format!("group by {by} (last_over_time({s}[{range}]))")),
                window.end,
            )
        })?;
        let typed = found.iter().flatten().map(|found| (Node::of(&found.labels), &found.labels));
        Ok(typed
            .filter_map(|(node, labels)| Some((node, labels.get("cpu_type")?.into())))
            .collect())
    }

    /// The CPUs that all workloads of each node used together.
    pub fn loads(&self, nodes: &[&Node], window: Span) -> Result<BTreeMap<Node, f64>, Failure> {
        let by = self.names.of_node();
        let found = at_once(matchers_of(nodes.iter().copied()), |on_nodes| {
            let metrics = self.names.scopes(self.anchor).into_iter().take(1);
            let metrics = metrics.map(|scope| scope.metric(crate::diagnose::CPU_TIME));
            let range = duration(window.seconds());
            let sum = |s| self.sum(&by, &[], format!("increase({s}[{range}])"));
            self.query(self.select_on_node(metrics, &[on_nodes]).map(sum), window.end)
        })?;
        let mut loads = BTreeMap::new();
        for found in found.iter().flatten() {
            *loads.entry(Node::of(&found.labels)).or_default() += found.value() / window.seconds();
        }
        Ok(loads)
    }

    /// For each event, on how many nodes it is counted for cgroups.
    pub fn nodes_by_event(
        &self,
        events: &[&str],
        window: Span,
    ) -> Result<HashMap<String, usize>, Failure> {
        let counted = [
            Matcher::is("scope", "cgroup"),
            Matcher::is_one_of("event", events.iter().copied()),
            Matcher::is("status", "counting"),
        ];
        let by = self.list([self.names.of_node(), vec!["event".into()]].concat());
        let range = duration(window.seconds());
        let count = |s| format!("count by (event) (group by {by} (last_over_time({s}[{range}])))");
        let found = self.query(self.select_on_node([STATUS], &counted).map(count), window.end)?;
        Ok(found
            .iter()
            .filter_map(|f| Some((f.labels.get("event")?.into(), f.value() as usize)))
            .collect())
    }
}
