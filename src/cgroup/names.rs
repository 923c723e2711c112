//! Keeps the pods' names current, from the kubelet's directory of links. No log is opened.

use super::Tree;
use crate::model::text::path_text;
use crate::workload::{LogLink, Nameplate, Pods, is_in_pod};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub struct Names {
    pub pods: Pods,
    directory: PathBuf,
    /// By the link's name; `None` for a file that is no such link.
    links: Option<HashMap<OsString, Option<LogLink>>>,
    has_seen_pods: bool,
    has_warned: bool,
}

impl Names {
    pub fn new(directory: PathBuf) -> Names {
        Names {
            pods: Pods::default(),
            directory,
            links: None,
            has_seen_pods: false,
            has_warned: false,
        }
    }

    pub fn has_seen_pods(&self) -> bool {
        self.has_seen_pods
    }

    /// Like [`Self::refresh`], after the `changed` cgroups have come or gone.
    pub fn follow(&mut self, changed: &BTreeSet<PathBuf>, tree: &Tree) -> Option<Vec<PathBuf>> {
        let mut in_pods = changed.iter().filter(|path| is_in_pod(path)).peekable();
        in_pods.peek()?;
        in_pods.for_each(|path| self.pods.note_cgroup(path, tree.inode(path)));
        self.has_seen_pods = true;
        self.refresh().or_else(|| Some(self.pods.find_sandboxes()))
    }

    /// Where there is news, returns the cgroups that have turned out to be sandboxes, or not to be.
    pub fn refresh(&mut self) -> Option<Vec<PathBuf>> {
        if !self.has_seen_pods {
            return None;
        }
        match self.list() {
            Ok(true) => self.pods.set_links(self.links.as_ref().map(|all| all.values().flatten())),
            Ok(false) => return None,
            Err(error) => {
                if !std::mem::replace(&mut self.has_warned, true) {
                    let (directory, remedy) =
                        (path_text(&self.directory), "mount it, or set --path.container-logs");
                    tracing::warn!(directory, %error, remedy, "cannot read the pods' names");
                }
                return None;
            }
        }
        Some(self.pods.find_sandboxes())
    }

    pub fn update(&mut self, plate: &mut Nameplate, cgroup: &Path, now: Instant) {
        self.pods.update(plate, cgroup, now);
        if plate.is_nameless() && !std::mem::replace(&mut self.has_warned, true) {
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
