//! What `diagnose` says of the workloads on the status page. Its size does not grow with their number.

use crate::derive::{Account, Interval, Overview, Row, ScopeInterval, TimeBar, TimePart};
use crate::derive::{id_of, workload_title};
use crate::diagnose::{Answer, Diagnosis, Kind, Verdict};
use crate::model::Labels;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_HELD_BACK: usize = 10;
const OF_POD: [&str; 2] = ["namespace", "pod"];

#[derive(Default, Serialize)]
pub struct Verdicts {
    seconds: f64,
    parts: &'static [TimePart],
    /// By their ids: those of the two lists below, those of the overview, and the one that is open.
    workloads: BTreeMap<String, Workload>,
    /// The worst first.
    held_back: Vec<String>,
    /// One for each reason why a verdict is unknown.
    unknown: Vec<String>,
    /// How many of all workloads have each verdict.
    counts: BTreeMap<String, usize>,
    /// Why there is no verdict at all.
    refusal: Option<String>,
}

#[derive(Serialize)]
struct Workload {
    id: String,
    name: String,
    labels: Labels,
    ended: bool,
    bar: TimeBar,
    allowance: Option<String>,
    verdict: Verdict,
    summary: String,
    causes: Vec<Cause>,
    notes: Vec<String>,
    next: Option<&'static str>,
    not_seen: Vec<String>,
}

#[derive(Serialize)]
struct Cause {
    kind: Kind,
    seconds: f64,
    share: f64,
    evidence: Vec<String>,
    remedy: String,
}

impl Verdicts {
    /// `None` if no time was watched. `opened` is a workload's id.
    pub fn new(watched: Interval, overview: &Overview, opened: Option<&str>) -> Option<Verdicts> {
        let seconds = Some(watched.seconds).filter(|&seconds| seconds > 0.0)?;
        let watched = watched.only_cgroups();
        let diagnosis = Diagnosis::new(&watched, true);
        let mut verdicts = Verdicts { seconds, parts: TimePart::all(), ..Verdicts::default() };
        let ranking = match diagnosis.ranking(MOST_HELD_BACK) {
            Ok(ranking) => ranking,
            Err(refusal) => {
                return Some(Verdicts { refusal: Some(refusal.to_string()), ..verdicts });
            }
        };
        let scope = watched.cgroups()?;
        let mut add = |answer, is_whole_pod| {
            let workload = Workload::of(answer, is_whole_pod, scope)?;
            let id = workload.id.clone();
            verdicts.workloads.insert(id.clone(), workload);
            Some(id)
        };
        let worst = ranking.workloads.into_iter();
        let held_back = worst.filter_map(|answer| add(answer, true)).collect();
        let unknown = ranking.unknown.into_iter().filter_map(|answer| add(answer, true)).collect();

        let find = |is_it: &dyn Fn(&Row, &str) -> bool| {
            let id = opened?;
            scope.rows.iter().find(|row| is_it(row, id))
        };
        let cgroup = find(&|row, id| id_of(&row.labels) == id);
        let shown = overview.cgroups().filter_map(|labels| scope.row_at(labels.get("cgroup")?));
        for answer in shown.chain(cgroup).filter_map(|row| diagnosis.of_row(row)) {
            add(answer, false);
        }
        let pod = find(&|row, id| pod_of(row).is_some_and(|pod| id_of(&pod) == id));
        let pod = pod.map(|row| OF_POD.map(|name| row.labels.get(name).unwrap_or_default()));
        if let Some(Ok(answer)) = pod.map(|names| diagnosis.answer(&names.join("/"))) {
            add(answer, true);
        }
        Some(Verdicts { held_back, unknown, counts: ranking.verdicts, ..verdicts })
    }
}

fn pod_of(row: &Row) -> Option<Labels> {
    let is_in_pod = OF_POD.iter().all(|name| row.labels.get(name).is_some());
    is_in_pod.then(|| row.labels.only(|name| OF_POD.contains(&name)))
}

impl Workload {
    /// `is_whole_pod` tells a pod from its only container.
    fn of(answer: Answer, is_whole_pod: bool, scope: &ScopeInterval) -> Option<Workload> {
        let rows = Vec::from_iter(answer.cgroups.iter().filter_map(|path| scope.row_at(path)));
        let first = *rows.first()?;
        let (name, labels) = match pod_of(first).filter(|_| is_whole_pod) {
            Some(pod) => (workload_title(&first.labels.only(|name| name != "container")), pod),
            None => (workload_title(&first.labels), first.labels.clone()),
        };
        let causes = answer.causes.into_iter().map(|cause| Cause {
            kind: cause.kind,
            seconds: cause.seconds,
            share: cause.share,
            evidence: cause.evidence,
            remedy: cause.remedy,
        });
        Some(Workload {
            id: id_of(&labels),
            name,
            labels,
            ended: rows.iter().all(|row| row.has_ended),
            bar: TimeBar::of(rows.iter().map(|row| scope.account(row)).reduce(Account::plus)?),
            allowance: scope.allowance(first).filter(|_| rows.len() == 1),
            verdict: answer.verdict,
            summary: answer.summary,
            causes: causes.collect(),
            notes: answer.notes,
            next: answer.next,
            not_seen: answer.not_seen,
        })
    }
}
