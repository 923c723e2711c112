//! Whether all of a workload's replicas are slow, or which one is and what differs on its node.

use super::target::with_context;
use crate::derive::{History, Interval, Row, Span, cores};
use crate::diagnose::{CPU_TIME, Headline, Replica, Replicas, median, ranked_name};
use crate::stored::samples::Range;
use crate::stored::subject::{Family, Place, Subject};
use crate::stored::sums::ReplicaSums;
use crate::stored::{Failure, Node, Server, Store, both};

/// Of the other replicas' nodes, whose load is the baseline.
const MOST_PEERS: usize = 20;
/// Of their load. A node with less than this much more is not said to differ.
const NOTABLE_LOAD: f64 = 1.3;
/// In seconds. A correlation is taken over no more than the end of a window.
const MOST_CORRELATED: f64 = 3.0 * 3600.0;

pub struct Survey {
    sums: ReplicaSums,
    /// By the server's sums alone.
    replicas: Replicas,
}

impl Server {
    /// One row for each replica of what `typed` names, with the label `node`, and the warnings.
    pub fn replica_sums(
        &self,
        typed: &str,
        window: Span,
    ) -> Result<(Option<Interval>, Vec<String>), Failure> {
        let store = self.at(window)?;
        let sums = store.replica_sums(&store.find(typed, window)?.family, window)?;
        Ok((sums.map(|sums| sums.interval), self.api.take_warnings()))
    }
}

impl Survey {
    fn row(&self, path: &str) -> Option<&Row> {
        self.sums.interval.cgroups()?.row_at(path)
    }

    /// Those of the replicas that are held back, and then of the one that works most.
    pub fn worst_nodes(&self) -> impl Iterator<Item = Node> {
        let scope = self.sums.interval.cgroups();
        let cpu_time =
            |row: &Row| scope.and_then(|scope| scope.figures(row).get(CPU_TIME)).unwrap_or(0.0);
        let rows = scope.into_iter().flat_map(|scope| &scope.rows);
        let busiest = rows.max_by(|a, b| cpu_time(a).total_cmp(&cpu_time(b))).map(Row::path);
        let paths = self.replicas.held_back.iter().map(|replica| &*replica.path).chain(busiest);
        paths.filter_map(|path| self.sums.nodes.get(path).cloned())
    }

    /// Of the worst one that is a part of the subject.
    pub fn node_of_outlier(&self, subject: &Subject) -> Option<&Node> {
        let mut paths = self.replicas.outliers.iter().map(|outlier| &*outlier.path);
        self.sums.nodes.get(paths.find(|path| self.row(path).is_some_and(|row| subject.has(row)))?)
    }
}

impl Subject {
    /// Whether a replica's row is the subject's, and not only its family's.
    fn has(&self, replica: &Row) -> bool {
        let is_there = |title: &str| self.places.iter().any(|place| place.is_called(title));
        let is_named = self.name == self.family.name
            || format!("{}/", self.name).starts_with(&format!("{}/", ranked_name(replica)));
        is_named && replica.labels.get("node").is_some_and(is_there)
    }
}

impl Store<'_> {
    pub(super) fn survey(&self, family: &Family, span: Span) -> Result<Option<Survey>, Failure> {
        let sums = family.has_replicas.then(|| self.replica_sums(family, span)).transpose()?;
        Ok(sums.flatten().and_then(|sums| {
            let replicas = Replicas::of(&Replica::all(&sums.interval), sums.interval.cgroups()?);
            Some(Survey { sums, replicas })
        }))
    }

    /// `judged` is the verdict on the samples of one node, which is finer than that on the sums.
    pub(super) fn replicas(
        &self,
        survey: Survey,
        subject: &Subject,
        judged: (&Place, Option<Headline>),
        span: Span,
    ) -> Result<Option<Replicas>, Failure> {
        let Some(scope) = survey.sums.interval.cgroups() else { return Ok(None) };
        let mut all = Replica::all(&survey.sums.interval);
        let is_there =
            |row: &Row| row.labels.get("node").is_some_and(|node| judged.0.is_called(node));
        if let [only] = &mut Vec::from_iter(
            all.iter_mut().filter(|one| is_there(one.row) && subject.has(one.row)),
        )[..]
        {
            only.cause = judged.1;
        }
        let mut replicas = Replicas::of(&all, scope);
        let node_of = |path: &String| survey.sums.nodes.get(path);
        if let Some(outlier) = replicas.outliers.first_mut()
            && let Some((node, row)) = node_of(&outlier.path).zip(survey.row(&outlier.path))
        {
            let peers = outlier.peers.iter().filter_map(node_of).filter(|peer| *peer != node);
            let nodes = Vec::from_iter(peers.take(MOST_PEERS).chain([node]));
            let place = Place { nodes: vec![node.clone()], cgroups: 1, ..judged.0.clone() };
            let whole = with_context(span, place.scrape_interval);
            let whole = Span { start: whole.start.max(span.end - MOST_CORRELATED), end: span.end };
            let on_node = || {
                let range = Range::of([&place].into_iter(), whole, span);
                let mut stored =
                    self.samples(&subject.family.matchers, &[&place], range, span)?.remove(0);
                self.add_neighbours(&mut stored, &place, whole).map(|()| History::new(stored))
            };
            let (mut loads, history) = both(|| self.loads(&nodes, span), on_node)?;
            if let Some((own, usual)) = loads.remove(node).zip(median(loads.into_values()))
                && own >= NOTABLE_LOAD * usual
            {
                let [own, usual] = [own, usual].map(|load| cores((10.0 * load).round() / 10.0));
                outlier
                    .evidence
                    .push(format!("The workloads on its node use {own}, against {usual}."));
            }
            let name =
                row.labels.get("pod").map_or(subject.family.name.clone(), |_| ranked_name(row));
            outlier.find_suspect(&history, &name, whole);
        }
        Ok((replicas.count > 1).then_some(replicas))
    }
}
