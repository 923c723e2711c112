//! Finds the cgroups that a name stands for. Pure.

use crate::derive::{Figures, Interval, Row, ScopeInterval, display_name};
use crate::model::Labels;
use crate::model::text::did_you_mean;
use crate::model::workload::has_name;
use std::collections::BTreeSet;
use std::path::Path;

/// As `docker ps` and `crictl ps` print a container's id.
const SHORT_ID: usize = 12;
const MOST_LISTED: usize = 8;

pub struct Target<'a> {
    pub cgroups: &'a ScopeInterval,
    pub name: String,
    /// The cgroups that have the name. What is inside them belongs to the target too.
    roots: Vec<&'a str>,
    /// The paths of the series that add up to it.
    pub series: BTreeSet<&'a str>,
    pub rises: Figures<'a>,
    pub earlier: Figures<'a>,
}

/// If `name` fits the cgroup, the full name of the workload that it then means.
fn workload_named(name: &str, path: &str, labels: &Labels) -> Option<String> {
    let label = |name: &str| labels.get(name);
    if let (Some(namespace), Some(pod)) = (label("namespace"), label("pod")) {
        let (of_pod, of_container) = (format!("{namespace}/{pod}"), display_name(labels));
        if [pod, &of_pod].contains(&name) {
            return Some(of_pod);
        } else if name == of_container
            || of_container.strip_prefix(&format!("{namespace}/")) == Some(name)
        {
            return Some(of_container);
        }
    }
    let has_id =
        name.len() >= SHORT_ID && label("container_id").is_some_and(|id| id.starts_with(name));
    (has_id || has_name(Path::new(path), name)).then(|| path.to_owned())
}

fn is_inside(inner: &str, outer: &str) -> bool {
    Path::new(inner).starts_with(outer)
}

impl<'a> Target<'a> {
    pub fn find(name: &str, interval: &'a Interval) -> Result<Self, String> {
        let cgroups = interval.cgroups().filter(|scope| !scope.events.is_empty());
        let cgroups = cgroups.ok_or("the exporter counts no cgroups")?;
        let mut found =
            Vec::from_iter(cgroups.rows.iter().filter_map(|row| {
                Some((workload_named(name, row.path(), &row.labels)?, row.path()))
            }));
        // A full name wins over the last part of another.
        let is_exact = |full: &str| Path::new("/").join(full) == Path::new("/").join(name);
        if found.iter().any(|(full, _)| is_exact(full)) {
            found.retain(|(full, _)| is_exact(full));
        }
        let meanings = BTreeSet::from_iter(found.iter().map(|(full, _)| full.as_str()));
        match Vec::from_iter(meanings)[..] {
            [] => Err(not_found(name, cgroups)),
            [full] => Ok(Target::sum(
                full,
                found.iter().map(|(_, path)| *path).collect(),
                cgroups,
                interval.series_include_inner,
            )),
            ref several => Err(format!("{name:?} can mean {}; name one of them", listed(several))),
        }
    }

    fn sum(
        name: &str,
        roots: Vec<&'a str>,
        cgroups: &'a ScopeInterval,
        include_inner: bool,
    ) -> Self {
        let is_part = |row: &&Row| {
            let outermost = roots.iter().find(|root| is_inside(row.path(), root));
            outermost.is_some_and(|root| !include_inner || *root == row.path())
        };
        let rows = Vec::from_iter(cgroups.rows.iter().filter(is_part));
        let rises = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.rises));
        let earlier = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.earlier));
        let series = rows.into_iter().map(Row::path).collect();
        Target { name: name.to_owned(), cgroups, roots, series, rises, earlier }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.roots.iter().any(|root| is_inside(path, root))
    }

    pub fn is_inside(&self, path: &str) -> bool {
        self.roots.iter().any(|root| is_inside(root, path))
    }
}

fn listed(names: &[&str]) -> String {
    let more = if names.len() > MOST_LISTED {
        format!(" and {} more", names.len() - MOST_LISTED)
    } else {
        String::new()
    };
    names[..names.len().min(MOST_LISTED)].join(", ") + &more
}

fn not_found(name: &str, cgroups: &ScopeInterval) -> String {
    let around = Path::new("/").join(name);
    let inside = Vec::from_iter(
        cgroups.rows.iter().map(Row::path).filter(|path| Path::new(path).starts_with(&around)),
    );
    if !inside.is_empty() {
        return format!(
            "{name:?} has no series of its own, but these inside it have: {}",
            listed(&inside)
        );
    }
    let reasons =
        cgroups.events.iter().map(|event| event.reason.as_deref()).collect::<Option<Vec<_>>>();
    match reasons.as_deref() {
        Some([reason, ..]) if cgroups.rows.is_empty() => {
            format!("no cgroup is counted: {reason}")
        }
        _ => {
            let labels = cgroups.rows.iter().map(|cgroup| &cgroup.labels);
            let names = labels
                .flat_map(|labels| ["cgroup", "pod", "unit"].map(|name| labels.get(name)))
                .flatten();
            let hint = did_you_mean(name, names);
            format!("no counted cgroup, unit, VM, pod or container is called {name:?}{hint}")
        }
    }
}
