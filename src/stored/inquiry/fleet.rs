//! Which workloads of the fleet are held back, and which neighbours cost others the most.

use super::{StoredAnswer, too_short};
use crate::derive::history::{Stored, scrape_interval};
use crate::derive::{History, Interval, Row, Span};
use crate::diagnose::course::{self, LONGEST_JUDGED_WHOLE};
use crate::diagnose::{Context, Verdict, WAIT, known_as, ranked_name};
use crate::model::{CompactSort, Labels};
use crate::stored::candidates::MOST_OF_A_WORKLOAD;
use crate::stored::names::{self, Scope, own_labels, spelled};
use crate::stored::promql::{Matcher, duration};
use crate::stored::samples::Range;
use crate::stored::subject::Place;
use crate::stored::time::{Window, length};
use crate::stored::{Failure, Found, Node, Server, Store, at_once, both};
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Of pods and other workloads, in a window that is judged whole and in a longer one.
const MOST_JUDGED: (usize, usize) = (500, 100);
/// Of those in one query.
const BATCH: usize = 25;
/// In seconds. The scrapes of so long a time tell how far apart they are.
const LATELY: f64 = 1800.0;

#[derive(Serialize)]
pub struct FleetRanking {
    pub seconds: f64,
    pub window: Window,
    /// Those that are held back, the worst first.
    pub workloads: Vec<StoredAnswer>,
    /// Of those that were picked, one for each reason why a verdict is unknown.
    pub unknown: Vec<StoredAnswer>,
    /// Those in front of the held-back ones, the dearest first.
    pub neighbours: Vec<Neighbour>,
    pub nodes: usize,
    pub cgroups: usize,
    /// Whether the recording rules picked those that were judged.
    pub used_rules: bool,
    /// Why a workload that is held back may be missing.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Neighbour {
    pub name: String,
    /// That others waited behind it.
    pub seconds: f64,
    pub victims: usize,
}

struct Candidate {
    name: String,
    workload: String,
    place: Place,
    /// A label and its value, which its series have.
    selected_by: (String, String),
}

impl Server {
    /// One row for each workload, and what is to be said of those sums.
    pub fn workload_sums(&self, window: Span) -> Result<(Interval, Vec<String>), Failure> {
        let store = self.at(window)?;
        match store.workload_sums(window)? {
            (Some(interval), notes) => Ok((interval, [self.api.take_warnings(), notes].concat())),
            (None, _) => Err(store.without_workloads(window)?),
        }
    }

    pub fn ranking(&self, window: Span) -> Result<FleetRanking, Failure> {
        let store = self.at(window)?;
        // The rules are believed only if they cover every node, which the census then tells.
        let with_rules = store.nodes_with_rules(window)?;
        let events = [store.anchor, WAIT];
        let count = || both(|| store.nodes_by_event(&events, window), || store.census(window));
        let ((counting, census), mut found) =
            both(count, || store.candidates(&[], window, with_rules > 0))?;
        if census.is_empty() {
            return Err(store.without_workloads(window)?);
        }
        let used_rules = with_rules >= census.len();
        if with_rules > 0 && !used_rules {
            found = store.candidates(&[], window, false)?;
        }
        let (candidates, mut warnings) = pick(&found, window);
        let judged = store.judge_all(candidates, window)?.into_iter();
        let (mut workloads, mut unknown): (Vec<_>, Vec<_>) =
            judged.partition(|one| one.answer.verdict == Verdict::HeldBack);
        unknown.order_by(|a, b| a.answer.summary.cmp(&b.answer.summary));
        unknown.dedup_by_key(|one| one.answer.verdict);
        workloads.order_by(|a, b| b.answer.causes[0].share.total_cmp(&a.answer.causes[0].share));

        let nodes = HashSet::from_iter(census.iter().map(|(node, _)| node)).len();
        let count_of = |event| counting.get(event).copied().unwrap_or(0);
        let blind = match store.names.scopes(WAIT).is_empty() {
            true => nodes,
            false => count_of(store.anchor).saturating_sub(count_of(WAIT)),
        };
        if blind > 0 {
            warnings.push(format!(
                "{blind} of the nodes do not count waits, so little is known of their workloads."
            ));
        }
        warnings.extend(crowded(&workloads));
        if workloads.is_empty() {
            warnings.extend(store.outage(window)?);
        }
        Ok(FleetRanking {
            seconds: window.seconds(),
            window: window.into(),
            neighbours: neighbours(&workloads),
            workloads,
            unknown,
            nodes,
            cgroups: census.iter().map(|(_, series)| series).sum(),
            used_rules,
            warnings: [self.api.take_warnings(), warnings].concat(),
        })
    }
}

impl Store<'_> {
    fn judge_all(
        &self,
        mut all: Vec<Candidate>,
        window: Span,
    ) -> Result<Vec<StoredAnswer>, Failure> {
        let is_long = window.seconds() > LONGEST_JUDGED_WHOLE;
        let scrape_interval =
            if is_long && !all.is_empty() { self.scrape_interval(window)? } else { None };
        all.iter_mut().for_each(|one| {
            one.place.scrape_interval = scrape_interval.unwrap_or(window.seconds())
        });
        let range = Range::of(all.iter().map(|one| &one.place), window, window);
        all.order_by(|a, b| a.selected_by.cmp(&b.selected_by));
        let alike = all
            .chunk_by(|a, b| a.selected_by.0 == b.selected_by.0 && a.place.scope == b.place.scope);
        let answers = at_once(alike.flat_map(|alike| alike.chunks(BATCH)), |batch| {
            let values = batch.iter().map(|one| &*one.selected_by.1);
            let matcher = Matcher::is_one_of(&batch[0].selected_by.0, values);
            let places = HashMap::from_iter(batch.iter().map(|one| (&one.place.nodes, &one.place)));
            let stored =
                self.samples(&[matcher], &Vec::from_iter(places.values().copied()), range, window)?;
            let stored = HashMap::from_iter(places.into_keys().zip(stored));
            Ok(Vec::from_iter(
                batch.iter().filter_map(|one| one.judge(&stored[&one.place.nodes], window)),
            ))
        })?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// Says so if the series with the most samples has none in most of the window.
    fn outage(&self, window: Span) -> Result<Option<String>, Failure> {
        let steps = self.steps_of_one(window)?;
        let inside = steps.iter().filter(|step| window.contains(**step));
        let seen: f64 = inside.map(|step| step.seconds()).sum();
        let edges = 2.0 * scrape_interval(steps.iter().map(|step| step.seconds())).unwrap_or(0.0);
        Ok((seen + edges < window.seconds() / 2.0)
            .then(|| format!("Only {} of the window has samples.", length(seen))))
    }

    fn scrape_interval(&self, window: Span) -> Result<Option<f64>, Failure> {
        Ok(scrape_interval(self.steps_of_one(window)?.into_iter().map(Span::seconds)))
    }

    /// From scrape to scrape, of the series with the most samples.
    fn steps_of_one(&self, window: Span) -> Result<Vec<Span>, Failure> {
        let range = duration(LATELY.max(window.seconds()));
        let longest = self.of_event(self.anchor, &[], |s| format!("count_over_time({s}[{range}])"));
        let found = self.query(longest.map(|all| format!("topk(1,{all})")), window.end)?;
        let Some(Found { labels, .. }) = found.first() else { return Ok(Vec::new()) };
        let own = Vec::from_iter(labels.iter().map(|(name, value)| Matcher::is(name, value)));
        let selector = self.select([names::scope_of(labels).metric(self.anchor)], &own);
        let found = self.query(selector.map(|s| format!("{s}[{range}]")), window.end)?;
        let steps = found.iter().flat_map(|found| found.samples.windows(2));
        Ok(steps.map(|pair| Span { start: pair[0].0, end: pair[1].0 }).collect())
    }

    fn without_workloads(&self, window: Span) -> Result<Failure, Failure> {
        let too_short =
            self.scrape_interval(window)?.and_then(|interval| too_short(window, interval));
        let which = if self.matchers.is_empty() { "" } else { " that fits --match" };
        let (window, warnings) = (Window::from(window), self.api.take_warnings().join(" "));
        let none = format!("no workload{which} has two samples from {window}. {warnings}");
        Ok(too_short.unwrap_or(Failure(none.trim_end_matches([' ', '.']).into())))
    }
}

fn row(labels: Labels) -> Row {
    Row { labels, ..Row::default() }
}

/// A pod's is its workload's.
fn workload_name(labels: &Labels) -> String {
    let of_pod = labels
        .get("workload")
        .map(|_| labels.only(|name| ["namespace", "workload"].contains(&name)));
    ranked_name(&row(of_pod.unwrap_or_else(|| labels.clone())))
}

impl Candidate {
    fn of(found: &Found) -> Option<Candidate> {
        let own = own_labels(&found.labels, &BTreeSet::new());
        let by_pod = own.get("pod").map(|_| "pod");
        let labels =
            by_pod.into_iter().chain(["cgroup", "workload"]).chain(own.iter().map(|label| label.0));
        let (label, value) = labels.filter_map(|label| spelled(&found.labels, label)).next()?;
        // The rules have a pod without its cgroups.
        let is_recorded_pod = by_pod.is_some() && found.labels.get("workload_name").is_some();
        let scope = if is_recorded_pod { Scope::Cgroup } else { names::scope_of(&found.labels) };
        let place =
            Place { nodes: vec![Node::of(&found.labels)], scope, cgroups: 1, scrape_interval: 0.0 };
        let (workload, selected_by) = (workload_name(&own), (label.into(), value.into()));
        Some(Candidate { name: ranked_name(&row(own)), workload, place, selected_by })
    }

    /// `None` if it is cleared.
    fn judge(&self, on_node: &Stored, window: Span) -> Option<StoredAnswer> {
        let own = on_node
            .own
            .iter()
            .filter(|series| ranked_name(&row(series.labels.clone())) == self.name);
        let (scrapes, statuses) = (on_node.scrapes.clone(), on_node.statuses.clone());
        let series_include_inner = on_node.series_include_inner;
        let (own, neighbours) = (own.cloned().collect(), Vec::new());
        let history =
            History::new(Stored { own, neighbours, scrapes, statuses, series_include_inner });
        let (span, _) = course::to_judge(&history, &self.name, window);
        let context = Context { doubt: None, lacks_neighbours: true };
        let answer = StoredAnswer::new(&history, &self.name, &self.place, [span, window], context)?;
        matches!(answer.answer.verdict, Verdict::HeldBack | Verdict::Unknown(_))
            .then(|| StoredAnswer { workload: self.workload.clone(), ..answer })
    }
}

/// The worst replica of each workload goes before the second of any.
fn pick(found: &[Found], window: Span) -> (Vec<Candidate>, Vec<String>) {
    let most = if window.seconds() > LONGEST_JUDGED_WHOLE { MOST_JUDGED.1 } else { MOST_JUDGED.0 };
    let (mut seen, mut counts) = (BTreeSet::new(), BTreeMap::<String, usize>::new());
    let all = found.iter().filter_map(Candidate::of);
    let all = all.filter(|one| seen.insert((one.name.clone(), one.place.nodes.clone())));
    let mut all = Vec::from_iter(all.map(|one| {
        (*counts.entry(one.workload.clone()).and_modify(|n| *n += 1).or_default(), one)
    }));
    all.order_by_key(|(place_in_workload, _)| *place_in_workload);
    let left = all.split_off(most.min(all.len())).len();
    let warning = format!(
        "The {most} that lose most were judged, and at least {left} more may be held back; narrow it with --match."
    );
    (all.into_iter().map(|(_, one)| one).collect(), Vec::from_iter((left > 0).then_some(warning)))
}

fn crowded(held_back: &[StoredAnswer]) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    held_back.iter().for_each(|one| *counts.entry(&one.workload).or_default() += 1);
    // Several of the series that were picked can be those of one pod.
    let many = counts.into_iter().filter(|(_, count)| *count >= MOST_OF_A_WORKLOAD / 2);
    let names = many.map(|(name, _)| name.to_owned()).reduce(|a, b| format!("{a}, {b}"))?;
    Some(format!("More replicas may be held back of {names}. Name one to have them all counted."))
}

fn neighbours(held_back: &[StoredAnswer]) -> Vec<Neighbour> {
    let mut all = BTreeMap::<String, (f64, BTreeSet<usize>)>::new();
    for (victim, one) in held_back.iter().enumerate() {
        for (labels, seconds) in
            one.answer.in_front().filter(|(of, _)| of.get("cgroup") != Some(""))
        {
            let name =
                labels.get("workload").map_or_else(|| known_as(labels), |_| workload_name(labels));
            if name != one.workload {
                let (sum, victims) = all.entry(name).or_default();
                *sum += seconds;
                victims.insert(victim);
            }
        }
    }
    let all = all.into_iter().map(|(name, (seconds, victims))| Neighbour {
        name,
        seconds,
        victims: victims.len(),
    });
    let mut all = Vec::from_iter(all);
    all.order_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}
