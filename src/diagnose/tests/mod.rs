//! Made-up intervals of five seconds, for the tests of the rules.

mod names;
mod over_time;
mod recorded;
mod slow_work;
mod waits;

use super::time::{IO, KERNEL};
use super::waiting::PARTS;
use super::{Answer, CPU_TIME, Diagnosis, WAIT};
use crate::derive::{Interval, LIMIT, Status};
use serde_json::{Value, json};

/// An event, its total at the first reading, and the rise since.
type Figure = (&'static str, f64, f64);
/// A cgroup's labels and figures.
type Workload<'a> = (Value, &'a [Figure]);

/// Figures of these names fill the buckets of the histogram of single waits.
const BUCKETS: [&str; 5] = ["to 1 ms", "to 5 ms", "to 25 ms", "to 100 ms", "longer"];
const LATENCY: &str = "run_queue_latency_seconds";

fn container(namespace: &str, pod: &str, name: &str) -> Value {
    json!({"cgroup": format!("/pods/{namespace}-{pod}/id-of-{name}"), "namespace": namespace, "pod": pod, "workload": pod.split('-').next(), "container": name})
}

pub(super) fn plain(path: &str) -> Value {
    json!({"cgroup": path})
}

/// `waits` have the waiting cgroup, the one in front, and the seconds.
pub(super) fn interval(
    workloads: &[Workload],
    waits: &[(&Value, &Value, f64)],
    include_inner: bool,
) -> Interval {
    let names = std::collections::BTreeSet::from_iter(
        workloads
            .iter()
            .flat_map(|w| w.1)
            .map(|f| if BUCKETS.contains(&f.0) { LATENCY } else { f.0 }),
    );
    let [first, second] = [0.0, 1.0].map(|part| {
        let kind = |name: &str| if name.contains("occupancy") || name == LIMIT { "gauge" } else { "counter" };
        let events = Value::from_iter(names.iter().map(|name| json!({"name": name, "kind": kind(name), "setting": *name == LIMIT, "bounds": (*name == LATENCY).then_some([1, 5, 25, 100]), "counts_per_unit": if *name == LATENCY { 1000 } else { 1 }})));
        let rows = workloads.iter().map(|(labels, figures)| {
            let count = |name: &&str| figures.iter().find(|f| f.0 == *name).map(|f| f.1 + part * f.2);
            let buckets = |name: &&str| (*name == LATENCY).then(|| BUCKETS.map(|b| count(&b).unwrap_or(0.0)));
            let counts = names.iter().map(|name| if *name == LATENCY { Some(0.0) } else { count(name) });
            json!({"labels": labels, "counts": Vec::from_iter(counts), "buckets": Vec::from_iter(names.iter().map(buckets))})
        });
        let pairs = waits.iter().map(|(waiter, behind, seconds)| {
            let mut labels = waiter.as_object().unwrap().clone();
            labels.extend(behind.as_object().unwrap().iter().map(|(name, value)| (format!("behind_{name}"), value.clone())));
            json!({"labels": labels, "seconds": 70.0 + part * seconds, "since": 1})
        });
        let scope = json!({"scope": "cgroup", "events": events, "rows": Value::from_iter(rows)});
        let status = json!({"time": 100.0 + 5.0 * part, "series_include_inner": include_inner, "scopes": [scope], "contention": Value::from_iter(pairs)});
        serde_json::from_value::<Status>(status).unwrap()
    });
    Interval::of_cgroups(&first, &second)
}

pub(super) fn why(name: &str, interval: &Interval) -> Answer {
    Diagnosis::new(interval, true).answer(name).unwrap()
}

/// Of five seconds: on a CPU, waiting, and of that behind others, behind itself and
/// throttled. It is never blocked.
fn times(seconds: [f64; 5]) -> Vec<Figure> {
    let events = [CPU_TIME, WAIT].into_iter().chain(PARTS).zip(seconds);
    let events = events.chain([(IO, 0.0), (KERNEL, 0.0)]);
    events.map(|(event, seconds)| (event, 9.0, seconds)).collect()
}

/// The verdict on `/db`, and each cause. `others` have a path, their CPU time, and its wait behind them.
fn judged(figures: &[Figure], others: &[(&str, f64, f64)]) -> String {
    let db = plain("/db");
    let others = Vec::from_iter(others.iter().map(|o| (plain(o.0), [(CPU_TIME, 0.0, o.1)], o.2)));
    let waits = Vec::from_iter(others.iter().map(|(labels, _, wait)| (&db, labels, *wait)));
    let mut all = Vec::from_iter(others.iter().map(|(labels, ran, _)| (labels.clone(), &ran[..])));
    all.push((db.clone(), figures));
    let interval = interval(&all, &waits, false);
    let answer = json!(why("/db", &interval));
    let row = interval.scopes[0].rows.iter().find(|row| row.path() == "/db").unwrap();
    let headline = Diagnosis::new(&interval, true).worst_cause(row);
    assert_eq!(json!(headline.map(|worst| worst.kind)), answer["causes"][0]["kind"]);
    let causes = answer["causes"].as_array().unwrap().iter().map(|cause| {
        let [seconds, share] = ["seconds", "share"].map(|key| cause[key].as_f64().unwrap());
        format!(", {} {seconds:.2} {share:.2} {}", cause["kind"], cause["culprit"]["cgroup"])
    });
    (answer["verdict"].to_string() + &String::from_iter(causes))
        .replace('"', "")
        .replace(" null", "")
}
