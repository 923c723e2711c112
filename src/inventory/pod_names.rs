//! Keeps the pods' names current, from the kubelet's directory of links. No log is opened.

use crate::model::text::path_text;
use crate::workload::{CgroupLabels, LogLink, Pods, is_in_pod};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// Two changes that are further apart than this give a directory different times, on any filesystem.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_secs(2);
/// A link can be seen before a cgroup that was made up to this much earlier.
const NOTICE_DELAY: Duration = Duration::from_secs(1);

pub struct PodNames {
    pub pods: Pods,
    directory: PathBuf,
    /// By the link's name; `None` for a file that is no such link.
    links: Option<HashMap<Box<OsStr>, Option<LogLink>>>,
    /// The directory's time at the last listing, unless a later change could have the same.
    listed_version: Option<SystemTime>,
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
            listed_version: None,
            has_seen_pods: false,
            have_pods_changed: false,
            has_warned: false,
        }
    }

    /// `id` is `None` for a cgroup that has gone.
    pub fn note_cgroup(&mut self, cgroup: &Arc<Path>, id: Option<u64>) {
        if is_in_pod(cgroup) {
            self.pods.note_cgroup(cgroup, id);
            (self.has_seen_pods, self.have_pods_changed) = (true, true);
        }
    }

    pub fn has_seen_pods(&self) -> bool {
        self.has_seen_pods
    }

    /// Whether a cgroup of a pod has come or gone since the last [`Self::refresh`].
    pub fn have_pods_changed(&self) -> bool {
        self.have_pods_changed
    }

    /// Reads the links again. Returns the ids of the cgroups that have turned out to be sandboxes,
    /// or not to be.
    pub fn refresh(&mut self) -> Vec<u64> {
        if !self.has_seen_pods {
            return Vec::new();
        }
        let have_links_changed = self.list().unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.has_warned, true) {
                let remedy = match error.kind() {
                    io::ErrorKind::PermissionDenied => {
                        "let this process list it (for SELinux, Helm: --set seLinuxType=spc_t)"
                    }
                    _ => "mount it, or set --path.container-logs",
                };
                let directory = path_text(&self.directory);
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

    /// Whether a sandbox is known for one by a link of an earlier run of its pod, as after a reboot.
    /// It is then known before it has started.
    pub fn may_be_starting(&self, sandbox: &Path, link: &LogLink) -> bool {
        let age = || {
            let (name, _) =
                self.links.iter().flatten().find(|(_, own)| own.as_ref() == Some(link))?;
            self.directory.join(&**name).symlink_metadata().ok()?.modified().ok()?.elapsed().ok()
        };
        self.pods.is_alone_after_links(sandbox) && age().is_some_and(|age| age > NOTICE_DELAY)
    }

    /// Returns whether the links have changed.
    fn list(&mut self) -> io::Result<bool> {
        let version = self.directory.metadata()?.modified()?;
        if self.listed_version == Some(version) {
            return Ok(false);
        }
        let is_settled = version.elapsed().is_ok_and(|age| age > TIMESTAMP_GRANULARITY);
        let mut is_listed: HashMap<&OsStr, bool> =
            self.links.iter().flatten().map(|(name, _)| (&**name, false)).collect();
        let mut new = Vec::new();
        for entry in self.directory.read_dir()? {
            let name = entry?.file_name();
            match is_listed.get_mut(&*name) {
                Some(is_listed) => *is_listed = true,
                None => new.push(name.into_boxed_os_str()),
            }
        }
        let gone = is_listed.into_iter().filter(|(_, is_listed)| !is_listed);
        let gone: Vec<_> = gone.map(|(name, _)| name.to_owned()).collect();
        let have_changed = self.links.is_none() || !new.is_empty() || !gone.is_empty();

        let read = |name: &OsStr| {
            LogLink::parse(name.to_str()?, &self.directory.join(name).read_link().ok()?)
        };
        let links = self.links.get_or_insert_default();
        gone.iter().for_each(|name| _ = links.remove(&**name));
        links.reserve(new.len());
        for name in new {
            let link = read(&name);
            links.insert(name, link);
        }
        self.listed_version = is_settled.then_some(version);
        Ok(have_changed)
    }
}
