//! Finds the cgroups that a name stands for, as people type it.

use super::Refusal;
use crate::derive::{Interval, Row, ScopeInterval, display_name};
use crate::model::text::{fold, nearest};
use crate::model::workload::has_name;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// As `docker ps` prints a container's id.
const SHORT_ID: usize = 12;
/// A shorter start of an id would fit by chance.
const SHORTEST_ID: usize = 4;
const MOST_LISTED: usize = 8;
/// From 0 to 1, for a near match.
const LIKENESS: f64 = 0.6;

/// If the name fits the cgroup, the full name of the workload that it then means.
type Reading = fn(&str, &Row) -> Option<String>;
/// A later one is tried only if the earlier ones find nothing.
const READINGS: [Reading; 3] = [own_name, workload_name, loose_name];

pub fn counted(interval: &Interval) -> Result<&ScopeInterval, Refusal> {
    let refusal = |cause: String| Err(Refusal::NoSuchTarget(cause));
    let Some(cgroups) = interval.cgroups().filter(|scope| !scope.events.is_empty()) else {
        return refusal("the exporter counts no cgroups".into());
    };
    let reasons: Option<Vec<_>> = cgroups.events.iter().map(|e| e.reason.as_deref()).collect();
    match (reasons.as_deref(), &cgroups.rows[..]) {
        (Some([reason, ..]), []) => refusal(format!("no cgroup is counted: {reason}")),
        _ => Ok(cgroups),
    }
}

/// Such as `shop/web`, for the label `pod` or `workload`.
pub fn in_namespace(row: &Row, label: &str) -> Option<String> {
    Some(format!("{}/{}", row.labels.get("namespace")?, row.labels.get(label)?))
}

/// The full name of one series.
pub fn name_of(row: &Row) -> String {
    match in_namespace(row, "pod") {
        Some(_) => display_name(&row.labels),
        None if row.path().starts_with('/') => row.path().to_owned(),
        // A sum of cgroups, from a server.
        None => workload_of(row).unwrap_or_else(|| row.path().to_owned()),
    }
}

/// That of its pod, if it is in one.
pub fn ranked_name(row: &Row) -> String {
    in_namespace(row, "pod").unwrap_or_else(|| name_of(row))
}

/// A server may have dropped the namespace, with the other attributes of an OTLP resource.
fn workload_of(row: &Row) -> Option<String> {
    in_namespace(row, "workload").or_else(|| row.labels.get("workload").map(str::to_owned))
}

fn has_id(row: &Row, name: &str, least: usize) -> bool {
    name.len() >= least && row.labels.get("container_id").is_some_and(|id| id.starts_with(name))
}

/// `full`, if `name` is that with or without its namespace.
fn if_named(name: &str, full: String) -> Option<String> {
    let fits = name == full || full.split_once('/').is_some_and(|(_, rest)| rest == name);
    fits.then_some(full)
}

fn own_name(name: &str, row: &Row) -> Option<String> {
    let of_pod = in_namespace(row, "pod");
    let of_pod =
        of_pod.and_then(|pod| if_named(name, pod).or_else(|| if_named(name, name_of(row))));
    let fits = || has_id(row, name, SHORT_ID) || has_name(Path::new(row.path()), name);
    of_pod.or_else(|| fits().then(|| row.path().to_owned()))
}

fn workload_name(name: &str, row: &Row) -> Option<String> {
    // As kubectl takes it.
    let kinds = ["deployment/", "deploy/", "statefulset/", "sts/", "daemonset/", "ds/", "job/"];
    let bare = kinds.iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name);
    let of_pod = || if_named(name.strip_prefix("pod/")?, in_namespace(row, "pod")?);
    if_named(bare, workload_of(row)?).or_else(of_pod)
}

fn loose_name(name: &str, row: &Row) -> Option<String> {
    // As `kubectl describe` prints an id.
    let id = name.split_once("://").map_or(name, |(_, id)| id);
    let fits = row.labels.get("container") == Some(name) || has_id(row, id, SHORTEST_ID);
    // A number may be a process's, which is looked up last.
    (fits && process_id(name).is_none()).then(|| name_of(row))
}

/// `pid:` tells it from a VM, job or user of that number.
pub fn process_id(typed: &str) -> Option<i32> {
    let digits = typed.strip_prefix("pid:").unwrap_or(typed);
    digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

pub fn full_name(
    typed: &str,
    cgroups: &ScopeInterval,
    cgroups_of: impl FnOnce(i32) -> Result<Vec<String>, String>,
) -> Result<String, Refusal> {
    match (meaning(typed, &cgroups.rows), process_id(typed)) {
        (Err(Refusal::NoSuchTarget(unnamed)), Some(pid)) => {
            let found = cgroups_of(pid).and_then(|paths| series_of_process(pid, &paths, cgroups));
            found.map_err(|cause| match typed.starts_with("pid:") {
                true => Refusal::NoSuchTarget(cause),
                false => Refusal::NoSuchTarget(format!("{cause}, and {unnamed}")),
            })
        }
        (found, _) => Ok(found?.0),
    }
}

/// The innermost. The root cgroup would stand for the whole host.
fn series_of_process(
    pid: i32,
    paths: &[String],
    cgroups: &ScopeInterval,
) -> Result<String, String> {
    let outwards = paths.iter().flat_map(|path| Path::new(path).ancestors());
    let mut outwards = outwards.filter(|path| path.parent().is_some());
    let row = outwards.find_map(|path| cgroups.rows.iter().find(|row| path == row.path()));
    row.map(name_of).ok_or_else(|| match paths.first() {
        Some(path) => format!("process {pid} is in {path}, which has no series"),
        None => format!("process {pid} is in the root cgroup, which is no workload"),
    })
}

/// The full name of the one workload that `name` fits, and the cgroups that have it.
pub fn meaning<'a>(name: &str, rows: &'a [Row]) -> Result<(String, Vec<&'a Row>), Refusal> {
    let fits = |reading: &Reading| {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            reading(name, row).inspect(|full| found.entry(full.clone()).or_default().push(row));
        }
        Some(found).filter(|found| !found.is_empty())
    };
    let mut found = READINGS.iter().find_map(fits).unwrap_or_default();
    // A full name wins over the last part of another.
    let is_exact = |full: &String| Path::new("/").join(full) == Path::new("/").join(name);
    if found.keys().any(is_exact) {
        found.retain(|full, _| is_exact(full));
    }
    if found.len() > 1 {
        let several = listed(found.keys().map(String::as_str).collect());
        return Err(Refusal::Ambiguous(format!("{name:?} can mean {several}; name one of them")));
    }
    found.pop_first().ok_or_else(|| Refusal::NoSuchTarget(not_found(name, rows)))
}

fn listed(names: Vec<&str>) -> String {
    match names.split_at_checked(MOST_LISTED) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

fn not_found(name: &str, rows: &[Row]) -> String {
    let (around, paths) = (Path::new("/").join(name), rows.iter().map(Row::path));
    let inside = listed(paths.filter(|path| Path::new(path).starts_with(&around)).collect());
    if !inside.is_empty() {
        return format!("{name:?} has no series of its own, but these inside it have: {inside}");
    }
    let near = near_matches(name, rows);
    let hint = match near.is_empty() {
        true => "; `pmu-exporter top` lists them".to_owned(),
        false => format!("; did you mean {}?", listed(near.iter().map(String::as_str).collect())),
    };
    format!("no counted cgroup, unit, VM, pod, workload or container is called {name:?}{hint}")
}

/// Those with a name that is spelled much like the last part of `typed`, and then those that have it.
fn near_matches(typed: &str, rows: &[Row]) -> Vec<String> {
    let mut known = BTreeMap::<&str, BTreeSet<String>>::new();
    for row in rows {
        let own =
            row.path().rsplit('/').next().filter(|_| row.labels.get("container_id").is_none());
        let stem = own.and_then(|own| Some(own.rsplit_once('.')?.0));
        let labels = ["pod", "workload", "container", "vm", "machine"].map(|l| row.labels.get(l));
        let shown = ranked_name(row);
        for name in [own, stem].into_iter().chain(labels).flatten() {
            known.entry(name).or_default().insert(shown.clone());
        }
    }
    let last = fold(typed.trim_end_matches('/').rsplit('/').next().unwrap_or(typed));
    let last = last.strip_suffix(".service").unwrap_or(&last);
    let containing =
        known.keys().copied().filter(|name| last.len() > 2 && fold(name).contains(last));
    let names = nearest(last, LIKENESS, known.keys().copied()).into_iter().chain(containing);
    let mut seen = BTreeSet::new();
    names.flat_map(|name| &known[name]).filter(|shown| seen.insert(*shown)).cloned().collect()
}
