//! Keeps the pods' names current, from the kubelet's directory of links. No log is opened.

use crate::model::text::path_text;
use crate::workload::{CgroupLabels, LogLink, Pods, is_in_pod};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub struct PodNames {
    pub pods: Pods,
    directory: PathBuf,
    /// By the link's name; `None` for a file that is no such link.
    links: Option<HashMap<OsString, Option<LogLink>>>,
    has_seen_pods: bool,
    have_pods_changed: bool,
    has_warned: bool,
}

impl PodNames {
    pub fn new(directory: PathBuf) -> PodNames {
        PodNames {
            pods: Pods::default(),
            directory,
            links: None,
            has_seen_pods: false,
            have_pods_changed: false,
            has_warned: false,
        }
    }

    /// `id` is `None` for a cgroup that has gone.
    pub fn note_cgroup(&mut self, cgroup: &Path, id: Option<u64>) {
        if is_in_pod(cgroup) {
            self.pods.note_cgroup(cgroup, id);
            (self.has_seen_pods, self.have_pods_changed) = (true, true);
        }
    }

    /// Whether a cgroup of a pod has come or gone since the last [`Self::refresh`].
    pub fn have_pods_changed(&self) -> bool {
        self.have_pods_changed
    }

    /// Reads the links again. Returns the cgroups that have turned out to be sandboxes, or not to be.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        if !self.has_seen_pods {
            return Vec::new();
        }
        let have_links_changed = self.list().unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.has_warned, true) {
                let (directory, remedy) =
                    (path_text(&self.directory), "mount it, or set --path.container-logs");
                tracing::warn!(directory, %error, remedy, "cannot read the pods' names");
            }
            false
        });
        if have_links_changed {
            self.pods.set_links(self.links.as_ref().map(|all| all.values().flatten()));
        }
        match std::mem::take(&mut self.have_pods_changed) || have_links_changed {
            true => self.pods.find_sandboxes(),
            false => Vec::new(),
        }
    }

    pub fn update(&mut self, labels: &mut CgroupLabels, cgroup: &Path, now: Instant) {
        self.pods.update(labels, cgroup, now);
        if labels.is_nameless() && !std::mem::replace(&mut self.has_warned, true) {
            let (first, directory) = (path_text(cgroup), path_text(&self.directory));
            tracing::warn!(first, directory, "some containers have no link, and so no names");
        }
    }

    /// Returns whether the links have changed.
    fn list(&mut self) -> io::Result<bool> {
        let entries = self.directory.read_dir()?.map(|entry| Ok(entry?.file_name()));
        let names = entries.collect::<io::Result<Vec<_>>>()?;
        let is_same = |known: &HashMap<_, _>| {
            known.len() == names.len() && names.iter().all(|name| known.contains_key(name))
        };
        if self.links.as_ref().is_some_and(is_same) {
            return Ok(false);
        }
        let mut known = self.links.take().unwrap_or_default();
        let entry = |name: OsString| {
            let read =
                || LogLink::parse(name.to_str()?, &self.directory.join(&name).read_link().ok()?);
            let link = known.remove(&name).unwrap_or_else(read);
            (name, link)
        };
        self.links = Some(names.into_iter().map(entry).collect());
        Ok(true)
    }
}
