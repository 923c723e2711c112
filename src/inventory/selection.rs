//! Which cgroups are counted.

use crate::config::{CgroupConfig, Globs};
use crate::workload::{self, Pods};
use std::path::Path;

#[derive(Debug)]
pub struct Selection {
    /// `None` selects containers and services.
    include: Option<Globs>,
    exclude: Globs,
    also_named: Option<String>,
}

impl Selection {
    pub fn of(config: &CgroupConfig) -> Selection {
        Selection {
            include: config.include.clone(),
            exclude: config.exclude.clone(),
            also_named: config.also_named.clone(),
        }
    }

    /// How many levels of the tree matter; `None` is all.
    pub fn depth(&self) -> Option<usize> {
        self.include.as_ref()?.depth()
    }

    /// Whether a cgroup's series includes the work of selected cgroups inside it. By default it does
    /// not, so that the series can be summed.
    pub fn is_recursive(&self) -> bool {
        self.include.is_some()
    }

    pub fn selects(&self, cgroup: &Path, pods: &Pods) -> bool {
        let is_included = match &self.include {
            Some(globs) => globs.matches(cgroup),
            None => workload::identify(cgroup).is_some() && !pods.is_sandbox(cgroup),
        };
        let is_named =
            self.also_named.as_ref().is_some_and(|name| workload::has_name(cgroup, name));
        is_named || is_included && !self.exclude.matches(cgroup)
    }
}
