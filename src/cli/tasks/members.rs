//! Which processes are in the cgroups that the config or `--cgroup` selects.

use crate::cli::Error;
use crate::cli::wanted::CgroupFilter;
use crate::config::CgroupConfig;
use crate::host::Mount;
use crate::source::choose_engine;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// It goes by the directories, since `/proc/PID/cgroup` has paths from the reader's cgroup namespace.
pub struct Members {
    root: PathBuf,
    config: CgroupConfig,
}

impl Members {
    /// `None` where nothing narrows the processes down.
    pub fn of(
        config: &CgroupConfig,
        filter: &CgroupFilter,
        mounts: &[Mount],
    ) -> Result<Option<Members>, Error> {
        let mut config = config.clone();
        if filter.0.is_some() {
            config.labels = Default::default();
        }
        if config.root.is_none() && config.include.is_none() && config.exclude.texts().is_empty() {
            return Ok(None);
        }
        let root = choose_engine(&config, mounts, || Ok(())).root;
        let root = root.map_err(|cause| Error::Failed(cause.reason()))?;
        if let Err(error) = fs::read_dir(&root) {
            return Err(Error::Failed(format!("cannot list {}: {error}", root.display())));
        }
        Ok(Some(Members { root, config }))
    }

    /// Of a cgroup that the config does not name, the one around it decides.
    fn is_selected(&self, cgroup: &Path, is_outer_selected: bool) -> bool {
        let CgroupConfig { include, also_include, labels, exclude, .. } = &self.config;
        let is_included = is_outer_selected
            || include.iter().chain([also_include]).any(|globs| globs.matches(cgroup))
            || labels.matching(cgroup).next().is_some();
        is_included && !exclude.matches(cgroup)
    }

    pub fn pids(&self) -> BTreeSet<i32> {
        let mut pids = BTreeSet::new();
        let mut to_visit =
            vec![(self.root.clone(), PathBuf::from("/"), self.config.include.is_none())];
        while let Some((directory, cgroup, is_outer_selected)) = to_visit.pop() {
            let is_selected = self.is_selected(&cgroup, is_outer_selected);
            if is_selected {
                let listed = fs::read_to_string(directory.join("cgroup.procs")).unwrap_or_default();
                pids.extend(listed.lines().filter_map(|pid| pid.parse::<i32>().ok()));
            }
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            to_visit.extend(inner.map(|e| (e.path(), cgroup.join(e.file_name()), is_selected)));
        }
        pids
    }
}
