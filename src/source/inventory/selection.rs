//! Which cgroups are counted.

use crate::config::{CgroupConfig, Globs};
use crate::model::workload::{self, PathRules, Pods};
use std::path::Path;

#[derive(Clone, Debug)]
pub struct Selection {
    /// `None` selects the workloads that the exporter knows.
    include: Option<Globs>,
    also_include: Globs,
    labelled: PathRules,
    exclude: Globs,
    also_named: Vec<String>,
}

impl Selection {
    pub fn of(config: &CgroupConfig) -> Selection {
        Selection {
            include: config.include.clone(),
            also_include: config.also_include.clone(),
            labelled: config.labels.clone(),
            exclude: config.exclude.clone(),
            also_named: config.also_named.clone(),
        }
    }

    /// How many levels of the tree matter; `None` is all.
    pub fn depth(&self) -> Option<usize> {
        let deepest = self.include.as_ref()?.depth()?.max(self.also_include.depth()?);
        Some(deepest).filter(|_| self.labelled.patterns().is_empty())
    }

    /// Whether a cgroup's series includes the work of selected cgroups inside it. By default it does
    /// not, so that the series can be summed.
    pub fn is_recursive(&self) -> bool {
        self.include.is_some()
    }

    /// `is_workload` says whether the default selection has the cgroup.
    pub fn selects(&self, cgroup: &Path, is_workload: impl FnOnce() -> bool) -> bool {
        let is_included = self.include.as_ref().map_or_else(is_workload, |g| g.matches(cgroup))
            || self.also_include.matches(cgroup)
            || self.labelled.matching(cgroup).next().is_some();
        let is_named = self.also_named.iter().any(|name| workload::has_name(cgroup, name));
        is_named || is_included && !self.exclude.matches(cgroup)
    }

    /// Whether it would select the cgroup, if that turned out to hold a workload.
    pub fn may_select(&self, cgroup: &Path) -> bool {
        self.include.is_none() && !self.exclude.matches(cgroup)
    }
}

/// Whether the default selection has the cgroup, before anything is known of its work.
pub fn is_default(cgroup: &Path, pods: &Pods) -> bool {
    workload::is_workload(cgroup) && !pods.is_sandbox(cgroup)
}
