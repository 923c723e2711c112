//! Joins cgroups to the kubelet's names, which come a moment later and may go sooner.

use super::labels::labels;
use super::link::{Links, LogLink};
use super::path::{InPod, in_pod, kata_overhead_of};
use super::rules::{PathRules, container_id_of, is_workload};
use crate::model::Labels;
use foldhash::fast::FixedState;
use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this, a pod is taken for another kubelet's, and is published without names.
const NAME_WAIT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Pods {
    /// `None` where there is no kubelet, and so no name to wait for.
    links: Option<Links>,
    /// By uid.
    pods: HashMap<Box<str>, Pod>,
    /// The uids of those whose cgroups or links have changed.
    changed: BTreeSet<Box<str>>,
    /// By a hash of their ids.
    sandboxes: HashMap<u64, Arc<Path>>,
    /// `cgroups.labels`.
    pub custom_rules: PathRules,
}

#[derive(Default)]
struct Pod {
    containers: Vec<Container>,
    /// The pod's own cgroup exists.
    has_cgroup: bool,
    /// A container with a link has been seen in it.
    had_named_container: bool,
    has_new_link: bool,
}

/// What [`Pods::take_changes`] has found.
#[derive(Default)]
pub struct PodChanges {
    /// The inodes of the cgroups that have turned out to be a sandbox, or not to be, and of the
    /// sandboxes that have turned out to be past their start.
    pub sandboxes: Vec<u64>,
    /// A cgroup may get other labels if [`Pods::key_of`] it is among these.
    pub keys: Vec<Box<str>>,
}

struct Container {
    cgroup: Arc<Path>,
    inode: u64,
    /// A newer container of its pod has been seen. That one may have gone since.
    has_successor: bool,
    /// Its pod had links before it was seen, and has got no link and no container since.
    is_after_links: bool,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Unknown,
    Sandbox,
    Named,
}

/// A cgroup's labels. It keeps the names that it has been given.
#[derive(Clone, Debug)]
pub struct CgroupLabels {
    labels: Labels,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// The pod has only its sandbox, and may be pulling an image.
    NotStarted,
    WaitingSince(Instant),
    Nameless,
    Final,
}

impl CgroupLabels {
    /// `None` while names are awaited: a series without them would be a twin of the later one.
    pub fn get(&self) -> Option<&Labels> {
        matches!(self.stage, Stage::Nameless | Stage::Final).then_some(&self.labels)
    }

    pub fn so_far(&self) -> &Labels {
        &self.labels
    }

    /// No later link can change them.
    pub fn is_final(&self) -> bool {
        self.stage == Stage::Final
    }

    /// It has waited for its names in vain.
    pub fn is_nameless(&self) -> bool {
        self.stage == Stage::Nameless
    }
}

impl Pods {
    /// `inode` is `None` for a cgroup that has gone.
    pub fn note_cgroup(&mut self, cgroup: &Arc<Path>, inode: Option<u64>) {
        let Some(InPod { uid, is_container, is_pod, .. }) = in_pod(cgroup) else { return };
        if !is_container && !is_pod {
            return;
        }
        let is_after_links = self.links(&uid).next().is_some();
        let Pod { containers, has_cgroup, .. } = self.pods.entry(uid.as_str().into()).or_default();
        *has_cgroup = if is_pod { inode.is_some() } else { *has_cgroup };
        let earlier = containers.extract_if(.., |container| container.cgroup == *cgroup).next();
        if earlier.is_some_and(|earlier| earlier.role == Role::Sandbox) {
            self.sandboxes.remove(&id_hash(cgroup));
        }
        if let Some(inode) = inode.filter(|_| is_container) {
            let has_successor = containers.iter().any(|other| other.inode > inode);
            containers.iter_mut().for_each(|other| other.has_successor |= other.inode < inode);
            let (cgroup, role) = (cgroup.clone(), Role::Unknown);
            containers.reserve_exact(1);
            containers.push(Container { cgroup, inode, has_successor, is_after_links, role });
        }
        if containers.is_empty() && !*has_cgroup {
            self.pods.remove(uid.as_str());
        }
        self.changed.insert(uid.into());
    }

    /// From the first call on, there is a kubelet whose names are awaited.
    pub fn change_links(&mut self, gone: &[LogLink], new: &[LogLink]) {
        let links = self.links.get_or_insert_default();
        gone.iter().for_each(|link| links.remove(link));
        for link in new {
            links.insert(link.clone());
            self.pods.get_mut(link.uid()).into_iter().for_each(|pod| pod.has_new_link = true);
            self.changed.insert(link.uid().into());
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Looks only at the pods that have changed since the last call.
    pub fn take_changes(&mut self) -> PodChanges {
        let mut changes = PodChanges::default();
        for uid in std::mem::take(&mut self.changed) {
            self.find_sandbox(&uid, &mut changes);
            changes.keys.push(uid);
        }
        changes
    }

    /// A sandbox is a pod's oldest container, and the one without a link.
    fn find_sandbox(&mut self, uid: &str, changes: &mut PodChanges) {
        let links = Vec::from_iter(self.links.iter().flat_map(|links| links.of_pod(uid)));
        let Some(Pod { containers, had_named_container, has_new_link, .. }) =
            self.pods.get_mut(uid).filter(|_| !links.is_empty())
        else {
            return;
        };
        let has_new_link = std::mem::take(has_new_link);
        for container in containers.iter_mut().filter(|c| c.role != Role::Named) {
            let id = container_id_of(&container.cgroup).unwrap_or_default();
            let was_sandbox = container.role == Role::Sandbox;
            if links.iter().any(|link| link.is_of(id)) {
                (*had_named_container, container.role) = (true, Role::Named);
                if was_sandbox {
                    self.sandboxes.remove(&id_hash(&container.cgroup));
                    changes.sandboxes.push(container.inode);
                }
            } else if container.is_after_links && (has_new_link || container.has_successor) {
                container.is_after_links = false;
                changes.sandboxes.extend(was_sandbox.then_some(container.inode));
            }
        }
        // Under Kata and gVisor the containers may have no cgroups, and the sandbox is alone.
        let is_sandbox = |c: &&mut Container| {
            c.role == Role::Unknown && (c.has_successor || !*had_named_container)
        };
        let oldest = containers.iter_mut().min_by_key(|container| container.inode);
        if let Some(oldest) = oldest.filter(is_sandbox) {
            oldest.role = Role::Sandbox;
            self.sandboxes.insert(id_hash(&oldest.cgroup), oldest.cgroup.clone());
            changes.sandboxes.push(oldest.inode);
            changes.keys.extend(container_id_of(&oldest.cgroup).map(Box::from));
        }
    }

    /// What its names depend on: its pod's uid, or for Kata's overhead its sandbox's id.
    pub fn key_of(cgroup: &Path) -> Box<str> {
        let of_pod = || Some(in_pod(cgroup)?.uid.into());
        kata_overhead_of(cgroup).map(Box::from).or_else(of_pod).unwrap_or_default()
    }

    fn containers(&self, uid: &str) -> &[Container] {
        self.pods.get(uid).map_or(&[], |pod| &pod.containers)
    }

    /// Those of the pod that the cgroup is in.
    fn containers_around(&self, cgroup: &Path) -> &[Container] {
        in_pod(cgroup).map_or(&[], |pod| self.containers(&pod.uid))
    }

    fn links<'a, 'b>(&'a self, uid: &'b str) -> impl Iterator<Item = &'a LogLink> + use<'a, 'b> {
        self.links.iter().flat_map(move |links| links.of_pod(uid))
    }

    pub fn is_sandbox(&self, cgroup: &Path) -> bool {
        self.containers_around(cgroup)
            .iter()
            .any(|c| c.role == Role::Sandbox && *c.cgroup == *cgroup)
    }

    /// Whether a sandbox is known for one by a link of an earlier run of its pod, as after a reboot.
    /// It is then known before it has started.
    pub fn may_be_starting(&self, sandbox: &Path) -> bool {
        matches!(self.containers_around(sandbox), [only] if only.is_after_links)
    }

    /// A link of the sandbox's pod.
    pub fn link_of_sandbox(&self, sandbox: &Path) -> Option<&LogLink> {
        let uid = in_pod(sandbox).filter(|_| self.is_sandbox(sandbox))?.uid;
        self.links(&uid).next()
    }

    /// The pod that a cgroup works for.
    fn owner<'a>(&self, cgroup: &'a Path) -> Option<InPod<'a>> {
        let Some(id) = kata_overhead_of(cgroup).filter(|_| !self.pods.is_empty()) else {
            return in_pod(cgroup);
        };
        let sandbox = self.sandboxes.get(&id_hash(cgroup));
        let pod = sandbox.filter(|path| container_id_of(path) == Some(id)).and_then(|p| in_pod(p));
        // Until its sandbox is known it waits, as does the cgroup of a pod without links.
        let uid = pod.map(|pod| pod.uid).unwrap_or_default();
        Some(InPod { uid, container: None, is_container: false, is_pod: false })
    }

    /// For a cgroup that is of `link`'s pod, but of none of its containers.
    pub fn labels_in_pod(&self, cgroup: &Path, link: &LogLink) -> Labels {
        labels(cgroup, &self.custom_rules, Some(link), None)
    }

    pub fn labels_of(&self, cgroup: &Path, now: Instant) -> CgroupLabels {
        let mut current = CgroupLabels { labels: Labels::default(), stage: Stage::NotStarted };
        self.update(&mut current, cgroup, now);
        current
    }

    pub fn update(&self, current: &mut CgroupLabels, cgroup: &Path, now: Instant) {
        if current.stage == Stage::Final {
            return;
        }
        let pod = self.owner(cgroup);
        let links = || pod.iter().flat_map(|pod| self.links(&pod.uid));
        let id = pod.as_ref().and_then(|pod| pod.container).filter(|_| is_workload(cgroup));
        let is_alone = |pod: &InPod| match self.containers(&pod.uid).len() {
            0 => pod.is_container,
            count => count == 1,
        };
        let (of_pod, own) = (links().next(), id.and_then(|id| links().find(|link| link.is_of(id))));
        let is_complete =
            own.is_some() || of_pod.is_some() && (id.is_none() || self.is_sandbox(cgroup));
        current.stage = match (&pod, current.stage) {
            (None, _) => Stage::Final,
            _ if is_complete => Stage::Final,
            (_, Stage::Nameless) => Stage::Nameless,
            _ if self.links.is_none() => Stage::Nameless,
            (Some(pod), _) if is_alone(pod) => Stage::NotStarted,
            (_, Stage::WaitingSince(since)) if now - since >= NAME_WAIT => Stage::Nameless,
            (_, Stage::WaitingSince(since)) => Stage::WaitingSince(since),
            _ => Stage::WaitingSince(now),
        };
        if of_pod.is_some() || current.labels.is_empty() {
            current.labels = labels(cgroup, &self.custom_rules, of_pod, own);
        }
    }
}

fn id_hash(container: &Path) -> u64 {
    FixedState::default().hash_one(container_id_of(container))
}
