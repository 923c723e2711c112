//! Joins cgroups to the kubelet's names, which come a moment later and may go sooner.

use super::LogLink;
use super::path::{InPod, Workload, identify, in_pod};
use crate::model::Labels;
use crate::model::text::path_text;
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
    containers: HashMap<Box<str>, Vec<Container>>,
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
        let Some(InPod { uid, container: Some(_), is_container: true }) = in_pod(cgroup) else {
            return;
        };
        let containers = self.containers.entry(uid.as_str().into()).or_default();
        containers.retain(|container| container.cgroup != *cgroup);
        if let Some(inode) = inode {
            let has_successor = containers.iter().any(|other| other.inode > inode);
            containers.iter_mut().for_each(|other| other.has_successor |= other.inode < inode);
            let (cgroup, role) = (cgroup.clone(), Role::Unknown);
            containers.reserve_exact(1);
            containers.push(Container { cgroup, inode, has_successor, role });
        }
        if containers.is_empty() {
            self.containers.remove(uid.as_str());
        }
    }

    pub fn set_links<'a>(&mut self, links: Option<impl Iterator<Item = &'a LogLink>>) {
        self.links = links.map(|links| {
            let mut links = Vec::from_iter(links.cloned());
            links.sort_unstable_by(|a, b| a.uid().cmp(b.uid()));
            Links(links)
        });
    }

    /// A sandbox is a pod's oldest container, and the one without a link. Returns the cgroups
    /// that have turned out to be one, or not to be.
    pub fn find_sandboxes(&mut self) -> Vec<Arc<Path>> {
        let mut changed = Vec::new();
        for (uid, containers) in &mut self.containers {
            let Some(links) = self.links.as_ref().and_then(|links| links.of_pod(uid)) else {
                continue;
            };
            for container in containers.iter_mut().filter(|c| c.role != Role::Named) {
                if let Some(Workload::Container { id }) = identify(&container.cgroup)
                    && links.iter().any(|link| link.is_of(id))
                    && std::mem::replace(&mut container.role, Role::Named) == Role::Sandbox
                {
                    changed.push(container.cgroup.clone());
                }
            }
            let oldest = containers.iter_mut().min_by_key(|container| container.inode);
            if let Some(oldest) = oldest.filter(|c| c.has_successor && c.role == Role::Unknown) {
                oldest.role = Role::Sandbox;
                changed.push(oldest.cgroup.clone());
            }
        }
        changed
    }

    pub fn is_sandbox(&self, cgroup: &Path) -> bool {
        let of_pod = in_pod(cgroup).and_then(|pod| self.containers.get(pod.uid.as_str()));
        of_pod.into_iter().flatten().any(|c| c.role == Role::Sandbox && *c.cgroup == *cgroup)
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
        let (workload, pod) = (identify(cgroup), in_pod(cgroup));
        let links = pod.as_ref().and_then(|pod| self.links.as_ref()?.of_pod(&pod.uid));
        let id = pod.as_ref().and_then(|pod| pod.container).filter(|_| workload.is_some());
        let own = links.zip(id).and_then(|(links, id)| links.iter().find(|link| link.is_of(id)));
        let is_complete =
            own.is_some() || links.is_some() && (id.is_none() || self.is_sandbox(cgroup));
        current.stage = match (&pod, current.stage) {
            (None, _) => Stage::Final,
            _ if is_complete => Stage::Final,
            (_, Stage::Nameless) => Stage::Nameless,
            _ if self.links.is_none() => Stage::Nameless,
            (Some(pod), _)
                if self
                    .containers
                    .get(&*pod.uid)
                    .map_or(pod.is_container, |all| all.len() == 1) =>
            {
                Stage::NotStarted
            }
            (_, Stage::WaitingSince(since)) if now - since >= NAME_WAIT => Stage::Nameless,
            (_, Stage::WaitingSince(since)) => Stage::WaitingSince(since),
            _ => Stage::WaitingSince(now),
        };
        let of_pod = links.and_then(|links| links.first());
        if of_pod.is_some() || current.labels.is_empty() {
            current.labels = labels(cgroup, workload, of_pod, own);
        }
    }
}

fn labels(
    cgroup: &Path,
    workload: Option<Workload>,
    of_pod: Option<&LogLink>,
    own: Option<&LogLink>,
) -> Labels {
    let mut labels = vec![("cgroup", path_text(cgroup))];
    if let Some(link) = of_pod {
        labels.extend([("namespace", link.namespace().into()), ("pod", link.pod().into())]);
    }
    labels.extend(own.map(|link| ("container", link.container().into())));
    labels.extend(workload.map(|workload| match workload {
        Workload::Container { id } => ("container_id", id.to_owned()),
        Workload::Service { unit } => ("unit", path_text(unit)),
    }));
    Labels::from_iter(labels)
}
