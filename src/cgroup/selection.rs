//! Which cgroups are counted.

use super::Tree;
use crate::config::{CgroupConfig, Globs};
use crate::workload::{self, Pods};
use std::path::Path;

#[derive(Debug)]
pub struct Selection {
    /// `None` selects containers and services.
    pub include: Option<Globs>,
    pub exclude: Globs,
}

impl Selection {
    pub fn of(config: &CgroupConfig) -> Selection {
        Selection { include: config.include.clone(), exclude: config.exclude.clone() }
    }

    /// How many levels of the tree matter; `None` is all.
    pub fn depth(&self) -> Option<usize> {
        self.include.as_ref()?.depth()
    }

    /// May change when a cgroup below `cgroup` comes or goes.
    pub fn selects(&self, cgroup: &Path, tree: &Tree, pods: &Pods) -> bool {
        let is_workload = |path: &Path| workload::identify(path).is_some();
        let is_included = match &self.include {
            Some(globs) => globs.matches(cgroup),
            // A count includes all below it, so only the innermost can be summed.
            None => {
                is_workload(cgroup)
                    && !pods.is_sandbox(cgroup)
                    && !tree.descendants(cgroup).any(is_workload)
            }
        };
        is_included && !self.exclude.matches(cgroup)
    }
}
