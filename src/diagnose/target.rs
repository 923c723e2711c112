//! Finds the cgroups that a name stands for.

use super::Refusal;
use crate::derive::{Figures, Interval, Row, ScopeInterval, display_name};
use crate::model::text::did_you_mean;
use crate::model::workload::has_name;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// As `docker ps` and `crictl ps` print a container's id.
const SHORT_ID: usize = 12;
const MOST_LISTED: usize = 8;

pub struct Target<'a> {
    pub name: String,
    /// Its own and all others.
    pub cgroups: &'a ScopeInterval,
    /// The cgroups that have the name. What is inside them belongs to the target too.
    roots: Vec<&'a str>,
    /// The paths of the series that add up to it.
    pub series: BTreeSet<&'a str>,
    pub rises: Figures<'a>,
    /// The totals at the start.
    pub earlier: Figures<'a>,
}

/// If `name` fits the cgroup, the full name of the workload that it then means.
fn workload_named(name: &str, cgroup: &Row) -> Option<String> {
    let (labels, path) = (&cgroup.labels, cgroup.path());
    if let (Some(namespace), Some(pod)) = (labels.get("namespace"), labels.get("pod")) {
        let (of_pod, of_container) = (format!("{namespace}/{pod}"), display_name(labels));
        if [pod, &of_pod].contains(&name) {
            return Some(of_pod);
        } else if [name, &format!("{namespace}/{name}")].contains(&&*of_container) {
            return Some(of_container);
        }
    }
    let id = labels.get("container_id").filter(|id| name.len() >= SHORT_ID && id.starts_with(name));
    (id.is_some() || has_name(Path::new(path), name)).then(|| path.to_owned())
}

fn is_inside(inner: &str, outer: &str) -> bool {
    Path::new(inner).starts_with(outer)
}

impl<'a> Target<'a> {
    pub fn find(name: &str, interval: &'a Interval) -> Result<Self, Refusal> {
        let cgroups = interval.cgroups().filter(|scope| !scope.events.is_empty());
        let cgroups =
            cgroups.ok_or(Refusal::NoSuchTarget("the exporter counts no cgroups".into()))?;
        let (name, roots) = meaning(name, cgroups)?;
        let is_part = |row: &&Row| {
            let outermost = roots.iter().find(|root| is_inside(row.path(), root));
            outermost.is_some_and(|root| !interval.series_include_inner || *root == row.path())
        };
        let rows = Vec::from_iter(cgroups.rows.iter().filter(is_part));
        let rises = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.rises));
        let earlier = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.earlier));
        let series = rows.into_iter().map(Row::path).collect();
        Ok(Target { name, cgroups, roots, series, rises, earlier })
    }

    pub fn contains(&self, path: &str) -> bool {
        self.roots.iter().any(|root| is_inside(path, root))
    }

    pub fn is_inside(&self, path: &str) -> bool {
        self.roots.iter().any(|root| is_inside(root, path))
    }
}

/// The full name of the one workload that `name` fits, and the cgroups that have it.
fn meaning<'a>(name: &str, cgroups: &'a ScopeInterval) -> Result<(String, Vec<&'a str>), Refusal> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for cgroup in &cgroups.rows {
        if let Some(full) = workload_named(name, cgroup) {
            found.entry(full).or_default().push(cgroup.path());
        }
    }
    // A full name wins over the last part of another.
    let is_exact = |full: &String| Path::new("/").join(full) == Path::new("/").join(name);
    if found.keys().any(is_exact) {
        found.retain(|full, _| is_exact(full));
    }
    if found.len() > 1 {
        let several = listed(found.keys().map(String::as_str).collect());
        return Err(Refusal::Ambiguous(format!("{name:?} can mean {several}; name one of them")));
    }
    found.pop_first().ok_or_else(|| Refusal::NoSuchTarget(not_found(name, cgroups)))
}

fn listed(names: Vec<&str>) -> String {
    match names.split_at_checked(MOST_LISTED) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

fn not_found(name: &str, ScopeInterval { rows, events, .. }: &ScopeInterval) -> String {
    let (around, paths) = (Path::new("/").join(name), rows.iter().map(Row::path));
    let inside = listed(paths.filter(|path| Path::new(path).starts_with(&around)).collect());
    if !inside.is_empty() {
        return format!("{name:?} has no series of its own, but these inside it have: {inside}");
    }
    let reasons: Option<Vec<_>> = events.iter().map(|event| event.reason.as_deref()).collect();
    if let (Some([reason, ..]), []) = (reasons.as_deref(), &rows[..]) {
        return format!("no cgroup is counted: {reason}");
    }
    let names = rows.iter().flat_map(|row| ["cgroup", "pod", "unit"].map(|n| row.labels.get(n)));
    let hint = did_you_mean(name, names.flatten());
    format!("no counted cgroup, unit, VM, pod or container is called {name:?}{hint}")
}
