//! The cgroups that are judged as one workload, and their figures together.

use super::{Refusal, lookup};
use crate::derive::{Figures, Interval, Row, ScopeInterval};
use crate::model::Labels;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub struct Target<'a> {
    pub name: String,
    /// Those that tell what it is, such as a pod's without its containers'.
    pub labels: Labels,
    /// Its own and all others.
    pub cgroups: &'a ScopeInterval,
    /// The series that add up to it.
    pub rows: Vec<&'a Row>,
    paths: BTreeSet<&'a str>,
    /// What is inside those cgroups belongs to it too, even if that has a series.
    has_inner: bool,
    pub rises: Figures<'a>,
    /// The totals at the start.
    pub earlier: Figures<'a>,
}

/// From the path's parent outwards.
fn around(path: &str) -> impl Iterator<Item = &str> {
    Path::new(path).ancestors().skip(1).filter_map(Path::to_str)
}

impl<'a> Target<'a> {
    pub fn find(name: &str, interval: &'a Interval) -> Result<Self, Refusal> {
        let cgroups = lookup::counted(interval)?;
        let (name, named) = lookup::meaning(name, &cgroups.rows)?;
        let roots = BTreeSet::from_iter(named.iter().map(|row| row.path()));
        let is_part = |row: &&Row| {
            roots.contains(row.path()) || around(row.path()).any(|outer| roots.contains(outer))
        };
        let (labels, rows) = (common_labels(&named), cgroups.rows.iter().filter(is_part).collect());
        Ok(Target { labels, has_inner: true, ..Target::of_rows(name, rows, cgroups, interval) })
    }

    pub fn of_row(row: &'a Row, cgroups: &'a ScopeInterval, interval: &Interval) -> Self {
        Target::of_rows(lookup::name_of(row), vec![row], cgroups, interval)
    }

    /// Each pod, and each other series.
    pub fn all(cgroups: &'a ScopeInterval, interval: &Interval) -> impl Iterator<Item = Self> {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for row in &cgroups.rows {
            workloads.entry(lookup::ranked_name(row)).or_default().push(row);
        }
        workloads
            .into_iter()
            .map(move |(name, rows)| Target::of_rows(name, rows, cgroups, interval))
    }

    fn of_rows(
        name: String,
        mut rows: Vec<&'a Row>,
        cgroups: &'a ScopeInterval,
        interval: &Interval,
    ) -> Self {
        let paths = BTreeSet::from_iter(rows.iter().map(|row| row.path()));
        let has_inner = interval.series_include_inner;
        if has_inner && rows.len() > 1 {
            rows.retain(|row| !around(row.path()).any(|outer| paths.contains(outer)));
        }
        let rises = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.rises));
        let earlier = Figures::sum(&cgroups.events, rows.iter().map(|row| &row.earlier));
        Target {
            name,
            labels: common_labels(&rows),
            cgroups,
            rows,
            paths,
            has_inner,
            rises,
            earlier,
        }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.paths.contains(path)
            || self.has_inner && around(path).any(|outer| self.paths.contains(outer))
    }

    pub fn is_inside(&self, path: &str) -> bool {
        self.paths.iter().any(|own| Path::new(own).starts_with(path))
    }

    /// Those that were read. An estimate says no more than they do.
    pub fn measured_cycles(&self) -> Option<f64> {
        let cycles = self.cgroups.position("cycles")?;
        let of_row = |row: &&Row| Some(row.rises[cycles]? * row.coverage().unwrap_or(1.0));
        Some(self.rows.iter().filter_map(of_row).sum())
    }

    pub fn has_ended(&self) -> bool {
        self.rows.iter().all(|row| row.has_ended)
    }
}

fn common_labels(rows: &[&Row]) -> Labels {
    match rows {
        [] => Labels::default(),
        [only] => only.labels.clone(),
        [first, others @ ..] => first
            .labels
            .only(|name| others.iter().all(|row| row.labels.get(name) == first.labels.get(name))),
    }
}
