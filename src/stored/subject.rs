//! Finds the workload that a name stands for, and its nodes.

use super::names::{self, Node, Scope, own_labels, spelled};
use super::promql::{Matcher, duration, either, escaped};
use super::time::{Moment, Window};
use super::{Failure, Found, Store, around};
use crate::derive::{Row, Span};
use crate::diagnose::{Refusal, meaning, process_id, ranked_name};
use crate::model::Labels;
use crate::model::workload::{LABEL_NAMES, workload_of};
use std::collections::{BTreeMap, BTreeSet};

/// In seconds. A shorter window may lie between two scrapes, and then gets another error.
const LEAST_LOOKED_AT: f64 = 300.0;
/// Of the series that a container's name fits, and of the names from which a near one is offered.
const MOST_LOOSE_FITS: usize = 500;
const MOST_NAMES: usize = 20_000;
const MOST_BYTES_IN_NAME: usize = 4096;
/// In seconds. So exactly it is said when a workload was there.
const ROUGHLY: f64 = 300.0;
const OF_OTHERS: [&str; 7] =
    ["unit", "vm", "machine", "slurm_job", "nomad_task", "nomad_alloc", "uid"];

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
struct Sighted {
    rows: Vec<Row>,
    series: Vec<Found>,
}

impl Sighted {
    fn new(mut series: Vec<Found>) -> Sighted {
        let is_cgroup = |found: &&Found| names::scope_of(&found.labels) == Scope::Cgroup;
        let nodes =
            BTreeSet::from_iter(series.iter().filter(is_cgroup).map(|f| Node::of(&f.labels)));
        series.retain(|found| is_cgroup(&found) || !nodes.contains(&Node::of(&found.labels)));
        let row = |found: &Found| Row {
            labels: own_labels(&found.labels, &BTreeSet::new()),
            ..Row::default()
        };
        Sighted { rows: series.iter().map(row).collect(), series }
    }

    fn named(&self, typed: &str) -> Result<(String, Vec<usize>), Refusal> {
        let (name, rows) = meaning(typed, &self.rows)?;
        let paths = BTreeSet::from_iter(rows.iter().map(|row| &row.labels));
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

    fn subject(&self, name: String, own: &[usize], seconds: f64) -> Subject {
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
        let pods = BTreeSet::from_iter(family.iter().map(|&n| self.rows[n].labels.get("pod")));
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

impl Store<'_> {
    pub fn find(&self, typed: &str, window: Span) -> Result<Subject, Failure> {
        if typed.len() > MOST_BYTES_IN_NAME {
            return Err(Failure(format!("a name has at most {MOST_BYTES_IN_NAME} bytes")));
        }
        let lengths = [window.seconds()]
            .into_iter()
            .chain(Some(LEAST_LOOKED_AT).filter(|&least| least > window.seconds()));
        for seconds in lengths {
            if let Some(subject) = self.find_within(typed, seconds, window.end)? {
                return Ok(subject);
            }
        }
        Err(self.not_found(typed, window)?)
    }

    fn find_within(&self, typed: &str, seconds: f64, end: f64) -> Result<Option<Subject>, Failure> {
        let look = |query| self.query(query, end).map(Sighted::new);
        let sighted = look(self.samples_of_any(&self.exact_fits(typed), seconds))?;
        match sighted.named(typed) {
            Ok((name, own)) => return Ok(Some(sighted.subject(name, &own, seconds))),
            Err(Refusal::NoSuchTarget(_)) => {}
            Err(other) => return Err(other.into()),
        }
        // Under `aggregate.only`, a workload stands for its pods.
        let (namespace, pod) = typed.rsplit_once('/').unwrap_or(("", typed));
        let whole = [namespace, workload_of(pod)].join("/");
        let whole = sighted.named(whole.trim_start_matches("pod/").trim_start_matches('/'));
        let is_summed = |n: &usize| names::scope_of(&sighted.series[*n].labels) == Scope::Aggregate;
        if let Some((name, own)) = whole.ok().filter(|(_, own)| own.iter().all(is_summed)) {
            let note =
                Some(format!("Only sums of pods are stored, so this is all of {name} there."));
            return Ok(Some(Subject { note, ..sighted.subject(name, &own, seconds) }));
        }
        let by_container = self.each_spelling(&["container"], typed);
        let loose = self.samples_of_any(&by_container, seconds);
        let sighted = look(loose.map(|all| format!("topk({MOST_LOOSE_FITS},{all})")))?;
        match sighted.named(typed) {
            // Its full name brings its other series, and its replicas.
            Ok((name, _)) if name != typed => self.find_within(&name, seconds, end),
            Err(Refusal::Ambiguous(several)) => Err(Failure(several)),
            _ => Ok(None),
        }
    }

    fn each_spelling(&self, labels: &[&str], value: &str) -> Vec<Matcher> {
        let spellings = self.names.spellings(labels).into_iter().filter(|_| !value.is_empty());
        spellings.map(|label| Matcher::is(&label, value)).collect()
    }

    /// Any series that the name may mean has one of these labels.
    fn exact_fits(&self, typed: &str) -> Vec<Matcher> {
        let id = typed.split_once("://").map_or(typed, |(_, id)| id);
        let mut fits = self.each_spelling(&OF_OTHERS, typed);
        for part in id.rsplit('/').take(2).filter(|_| !typed.starts_with('/')) {
            fits.extend(self.each_spelling(&["pod", "workload"], part));
            fits.extend(self.each_spelling(&["workload"], workload_of(part)));
        }
        // systemd escapes a dash. With a literal in it, a server need not try a pattern on all paths.
        let path = typed.trim_matches('/');
        for spelling in BTreeSet::from([path.to_owned(), path.replace('-', r"\x2d")]) {
            let pattern = format!(r".*/{}(\.service|\.scope|\.slice)?", escaped(&spelling));
            fits.push(Matcher::fits("cgroup", &pattern));
        }
        if id.len() >= 4 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let labels = self.names.spellings(["container_id"]);
            fits.extend(labels.iter().map(|label| Matcher::fits(label, &format!("{id}.*"))));
        }
        fits.dedup();
        fits
    }

    /// How many each series has.
    fn samples_of_any(&self, fits: &[Matcher], seconds: f64) -> Option<String> {
        let metrics = [Scope::Cgroup, Scope::Aggregate].map(|scope| scope.metric(self.anchor));
        let selectors =
            fits.iter().filter_map(|fit| self.select(&metrics, std::slice::from_ref(fit)));
        let counts = Vec::from_iter(
            selectors.map(|s| format!("count_over_time({s}[{}])", duration(seconds))),
        );
        (!counts.is_empty()).then(|| either(counts))
    }

    fn not_found(&self, typed: &str, window: Span) -> Result<Failure, Failure> {
        if typed.starts_with("pid:") && process_id(typed).is_some() {
            return Ok(Failure("no process ids are stored; name its unit, pod or cgroup".into()));
        }
        if let Some(elsewhen) = self.elsewhen(typed, window)? {
            return Ok(elsewhen);
        }
        let range = duration(window.seconds().max(LEAST_LOOKED_AT));
        let list = |labels: &[&str], which: Matcher| {
            let by = self.list(self.names.spellings(labels));
            let term = |selector| format!("group by {by} (last_over_time({selector}[{range}]))");
            self.of_event(self.anchor, &[which], term)
                .map(|all| format!("topk({MOST_NAMES},{all})"))
        };
        let of_pods = list(&["namespace", "workload"], Matcher::is_not("workload", ""));
        let of_others = list(&[&OF_OTHERS[..], &["cgroup"]].concat(), Matcher::is("workload", ""));
        let known = self.query(Some(either(of_pods.into_iter().chain(of_others))), window.end)?;
        let rows = known.iter().map(|found| own_labels(&found.labels, &BTreeSet::new()));
        let rows = Vec::from_iter(rows.map(|labels| Row { labels, ..Row::default() }));
        let (window, warnings) = (Window::from(window), self.api.take_warnings().join(" "));
        let said = match meaning(typed, &rows) {
            _ if rows.is_empty() && !self.matchers.is_empty() => "no workload fits --match".into(),
            _ if rows.is_empty() => "no workload has a sample".into(),
            Err(refusal) => refusal.to_string(),
            Ok((name, _)) => format!("{typed:?} is not found, but {name} is"),
        };
        Ok(Failure(format!("from {window}, {said} {warnings}").trim_end().into()))
    }

    /// The error for a workload that was there at another time, if it was.
    pub fn elsewhen(&self, typed: &str, window: Span) -> Result<Option<Failure>, Failure> {
        let Some(query) = self.samples_of_any(&self.exact_fits(typed), ROUGHLY) else {
            return Ok(None);
        };
        let Span { start, end } = around(window);
        // One of the steps is at the end, so that a pod that has just begun is found.
        let span = Span { start: end - ((end - start) / ROUGHLY).ceil() * ROUGHLY, end };
        let by = self.list(self.names.spellings(LABEL_NAMES));
        let query = format!("topk({MOST_LOOSE_FITS},group by {by} ({query}))");
        let sighted = Sighted::new(self.api.query_range(&query, span, ROUGHLY)?);
        let Ok((name, own)) = sighted.named(typed) else { return Ok(None) };
        let times = own.iter().flat_map(|&n| &sighted.series[n].samples).map(|sample| sample.0);
        let (first, last) = (times.clone().fold(end, f64::min), times.fold(start, f64::max));
        let there = Window { start: Moment(first - ROUGHLY), end: Moment(last) };
        Ok(Some(Failure(format!(
            "{name} did not run from {}. It has samples from about {there}; give a time in that with --at, or a longer --duration",
            Window::from(window)
        ))))
    }
}
