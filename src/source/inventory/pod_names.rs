//! Keeps the pods' names current, and completes the labels of the series that wait for them.

use super::link_directory::{LinkChanges, LinkDirectory};
use crate::model::text::path_text;
use crate::model::workload::{CgroupLabels, PathRules, PodChanges, Pods, is_in_pod};
use crate::store::{SeriesId, Store};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

type UnnamedSeries = BTreeMap<SeriesId, (Arc<Path>, CgroupLabels)>;

pub struct PodNames {
    pub pods: Pods,
    directory: LinkDirectory,
    /// Series whose labels a later link may complete, by [`Pods::key_of`] their cgroups.
    unnamed: HashMap<Box<str>, UnnamedSeries>,
    has_seen_pods: bool,
    has_warned: bool,
}

impl PodNames {
    pub fn new(directory: PathBuf) -> PodNames {
        PodNames {
            pods: Pods::default(),
            directory: LinkDirectory::new(directory),
            unnamed: HashMap::new(),
            has_seen_pods: false,
            has_warned: false,
        }
    }

    /// `id` is `None` for a cgroup that has gone.
    pub fn note_cgroup(&mut self, cgroup: &Arc<Path>, id: Option<u64>) {
        if is_in_pod(cgroup) {
            self.pods.note_cgroup(cgroup, id);
            self.has_seen_pods = true;
        }
    }

    pub fn has_seen_pods(&self) -> bool {
        self.has_seen_pods
    }

    /// Is readable once a link has come or gone. Without it, [`Self::refresh`] may list them all.
    pub fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        self.directory.wait_on()
    }

    /// Reads the links that have changed.
    pub fn refresh(&mut self) -> PodChanges {
        if !self.has_seen_pods {
            return PodChanges::default();
        }
        match self.directory.take_changes() {
            Ok(LinkChanges { gone, new }) => self.pods.change_links(&gone, &new),
            Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                let remedy = match error.kind() {
                    io::ErrorKind::PermissionDenied => {
                        "let this process list it (for SELinux, Helm: --set seLinuxType=spc_t)"
                    }
                    _ => "mount it, or set --path.container-logs",
                };
                let directory = path_text(self.directory.path());
                tracing::warn!(directory, %error, remedy, "cannot read the pods' names");
            }
            Err(_) => {}
        }
        self.pods.take_changes()
    }

    pub fn set_custom_rules(&mut self, rules: &PathRules, store: &mut Store, now: Instant) {
        if self.pods.custom_rules.patterns() != rules.patterns() {
            self.pods.custom_rules = rules.clone();
            store.outdate_labels();
            for (path, labels) in self.unnamed.values_mut().flat_map(BTreeMap::values_mut) {
                *labels = self.pods.labels_of(path, now);
            }
        }
    }

    /// A series keeps the names that it has, even when the links are gone.
    pub fn name(&mut self, series: SeriesId, path: &Arc<Path>, store: &mut Store, now: Instant) {
        let key = Pods::key_of(path);
        let waits = self.unnamed.get(&key).is_some_and(|all| all.contains_key(&series));
        if store.has_current_labels(series) || waits {
            return;
        }
        let labels = self.pods.labels_of(path, now);
        labels.get().inspect(|labels| store.set_labels(series, labels));
        if !labels.is_final() {
            self.unnamed.entry(key).or_default().insert(series, (path.clone(), labels));
        }
    }

    /// For a series that has got its labels elsewhere.
    pub fn forget(&mut self, series: SeriesId, path: &Path) {
        self.unnamed.get_mut(&Pods::key_of(path)).and_then(|all| all.remove(&series));
    }

    /// The keys of all that wait.
    pub fn awaited_keys(&self) -> Vec<Box<str>> {
        self.unnamed.keys().cloned().collect()
    }

    pub fn complete_labels(&mut self, keys: &[Box<str>], store: &mut Store, now: Instant) {
        for key in keys {
            let Some(unnamed) = self.unnamed.get_mut(key) else { continue };
            unnamed.retain(|&series, (path, labels)| {
                self.pods.update(labels, path, now);
                if labels.is_nameless() && !std::mem::replace(&mut self.has_warned, true) {
                    let (first, directory) = (path_text(path), path_text(self.directory.path()));
                    tracing::warn!(
                        first,
                        directory,
                        "some containers have no link, and so no names"
                    );
                }
                labels.get().inspect(|labels| store.set_labels(series, labels));
                !labels.is_final() && store.has_cgroup(series)
            });
            if unnamed.is_empty() {
                self.unnamed.remove(key);
            }
        }
    }
}
