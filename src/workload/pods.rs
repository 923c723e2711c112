//! Joins cgroups to the kubelet's names, which come a moment later and may go sooner.

use super::LogLink;
use super::labels::labels;
use super::path::{InPod, in_pod, kata_overhead_of};
use super::rules::{PathRules, container_id_of, is_workload};
use crate::model::Labels;
use std::collections::HashMap;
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
}

/// In the order of their pods' uids.
struct Links(Vec<LogLink>);

impl Links {
    fn of_pod(&self, uid: &str) -> Option<&[LogLink]> {
        let from_first = &self.0[self.0.partition_point(|link| link.uid() < uid)..];
        let count = from_first.iter().take_while(|link| link.uid() == uid).count();
        (count > 0).then(|| &from_first[..count])
    }
}

struct Container {
    cgroup: Arc<Path>,
    inode: u64,
    /// A newer container of its pod has been seen. That one may have gone since.
    has_successor: bool,
    /// Its pod had links before it was seen.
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
        let is_after_links = self.links(&uid).is_some();
        let Pod { containers, has_cgroup, .. } = self.pods.entry(uid.as_str().into()).or_default();
        *has_cgroup = if is_pod { inode.is_some() } else { *has_cgroup };
        containers.retain(|container| container.cgroup != *cgroup);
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
    }

    pub fn set_links<'a>(&mut self, links: Option<impl Iterator<Item = &'a LogLink>>) {
        self.links = links.map(|links| {
            let mut links = Vec::from_iter(links.cloned());
            links.sort_unstable_by(|a, b| a.uid().cmp(b.uid()));
            Links(links)
        });
    }

    /// A sandbox is a pod's oldest container, and the one without a link. Returns the inodes of
    /// the cgroups that have turned out to be one, or not to be.
    pub fn find_sandboxes(&mut self) -> Vec<u64> {
        let mut changed = Vec::new();
        for (uid, Pod { containers, had_named_container, .. }) in &mut self.pods {
            let Some(links) = self.links.as_ref().and_then(|links| links.of_pod(uid)) else {
                continue;
            };
            for container in containers.iter_mut().filter(|c| c.role != Role::Named) {
                let id = container_id_of(&container.cgroup).unwrap_or_default();
                if links.iter().any(|link| link.is_of(id)) {
                    *had_named_container = true;
                    let was = std::mem::replace(&mut container.role, Role::Named);
                    changed.extend((was == Role::Sandbox).then_some(container.inode));
                }
            }
            // Under Kata and gVisor the containers may have no cgroups, and the sandbox is alone.
            let is_sandbox = |c: &&mut Container| {
                c.role == Role::Unknown && (c.has_successor || !*had_named_container)
            };
            let oldest = containers.iter_mut().min_by_key(|container| container.inode);
            if let Some(oldest) = oldest.filter(is_sandbox) {
                oldest.role = Role::Sandbox;
                changed.push(oldest.inode);
            }
        }
        changed
    }

    fn containers(&self, uid: &str) -> &[Container] {
        self.pods.get(uid).map_or(&[], |pod| &pod.containers)
    }

    /// Those of the pod that the cgroup is in.
    fn containers_around(&self, cgroup: &Path) -> &[Container] {
        in_pod(cgroup).map_or(&[], |pod| self.containers(&pod.uid))
    }

    fn links(&self, uid: &str) -> Option<&[LogLink]> {
        self.links.as_ref()?.of_pod(uid)
    }

    pub fn is_sandbox(&self, cgroup: &Path) -> bool {
        self.containers_around(cgroup)
            .iter()
            .any(|c| c.role == Role::Sandbox && *c.cgroup == *cgroup)
    }

    /// Whether it is alone in a pod that had links before it was seen.
    pub fn is_alone_after_links(&self, sandbox: &Path) -> bool {
        matches!(self.containers_around(sandbox), [only] if only.is_after_links)
    }

    pub fn sandbox_inodes(&self) -> impl Iterator<Item = u64> {
        let containers = self.pods.values().flat_map(|pod| &pod.containers);
        containers.filter(|c| c.role == Role::Sandbox).map(|c| c.inode)
    }

    /// A link of the sandbox's pod, and the pod's containers that have one.
    pub fn around_sandbox(
        &self,
        sandbox: &Path,
    ) -> Option<(&LogLink, impl Iterator<Item = &Path>)> {
        let uid = in_pod(sandbox).filter(|_| self.is_sandbox(sandbox))?.uid;
        let named = self.containers(&uid).iter().filter(|c| c.role == Role::Named);
        Some((self.links(&uid)?.first()?, named.map(|container| &*container.cgroup)))
    }

    /// The pod that a cgroup works for.
    fn owner<'a>(&self, cgroup: &'a Path) -> Option<InPod<'a>> {
        let Some(id) = kata_overhead_of(cgroup).filter(|_| !self.pods.is_empty()) else {
            return in_pod(cgroup);
        };
        let has_id = |container: &Container| container_id_of(&container.cgroup) == Some(id);
        let pod = self.pods.iter().find(|(_, pod)| pod.containers.iter().any(has_id));
        // Until its sandbox is there it waits, as does the cgroup of a pod without links.
        let uid = pod.map(|(uid, _)| uid.to_string()).unwrap_or_default();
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
        let links = pod.as_ref().and_then(|pod| self.links(&pod.uid));
        let id = pod.as_ref().and_then(|pod| pod.container).filter(|_| is_workload(cgroup));
        let is_alone = |pod: &InPod| match self.containers(&pod.uid).len() {
            0 => pod.is_container,
            count => count == 1,
        };
        let own = links.zip(id).and_then(|(links, id)| links.iter().find(|link| link.is_of(id)));
        let is_complete =
            own.is_some() || links.is_some() && (id.is_none() || self.is_sandbox(cgroup));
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
        let of_pod = links.and_then(|links| links.first());
        if of_pod.is_some() || current.labels.is_empty() {
            current.labels = labels(cgroup, &self.custom_rules, of_pod, own);
        }
    }
}
