//! Joins cgroups to the kubelet's names, which come a moment later and may go sooner.

use super::LogLink;
use super::path::{InPod, Workload, identify, in_pod};
use crate::model::Labels;
use crate::model::text::path_text;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// After this, a pod is taken for another kubelet's, and is published without names.
const NAME_WAIT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Pods {
    /// By uid. `None` where there is no kubelet, and so no name to wait for.
    links: Option<HashMap<String, Vec<LogLink>>>,
    /// By uid, and then by cgroup.
    containers: HashMap<String, BTreeMap<PathBuf, Container>>,
}

struct Container {
    id: String,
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
    pub fn note_cgroup(&mut self, cgroup: &Path, inode: Option<u64>) {
        let Some(InPod { uid, container: Some(id), is_container: true }) = in_pod(cgroup) else {
            return;
        };
        let containers = self.containers.entry(uid.clone()).or_default();
        containers.remove(cgroup);
        if let Some(inode) = inode {
            let has_successor = containers.values().any(|other| other.inode > inode);
            containers.values_mut().for_each(|other| other.has_successor |= other.inode < inode);
            let container = Container { id: id.into(), inode, has_successor, role: Role::Unknown };
            containers.insert(cgroup.into(), container);
        }
        if containers.is_empty() {
            self.containers.remove(&uid);
        }
    }

    pub fn set_links<'a>(&mut self, links: Option<impl Iterator<Item = &'a LogLink>>) {
        self.links = links.map(|links| {
            let mut by_uid = HashMap::<_, Vec<_>>::new();
            links.for_each(|link| by_uid.entry(link.uid.clone()).or_default().push(link.clone()));
            by_uid
        });
    }

    /// A sandbox is a pod's oldest container, and the one without a link. Returns the cgroups
    /// that have turned out to be one, or not to be.
    pub fn find_sandboxes(&mut self) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        for (uid, containers) in &mut self.containers {
            let Some(links) = self.links.as_ref().and_then(|links| links.get(uid)) else {
                continue;
            };
            for (path, container) in containers.iter_mut() {
                if links.iter().any(|link| link.is_of(&container.id))
                    && std::mem::replace(&mut container.role, Role::Named) == Role::Sandbox
                {
                    changed.push(path.clone());
                }
            }
            let oldest = containers.iter_mut().min_by_key(|(_, container)| container.inode);
            if let Some((path, oldest)) =
                oldest.filter(|(_, c)| c.has_successor && c.role == Role::Unknown)
            {
                oldest.role = Role::Sandbox;
                changed.push(path.clone());
            }
        }
        changed
    }

    pub fn is_sandbox(&self, cgroup: &Path) -> bool {
        let container = in_pod(cgroup).and_then(|pod| self.containers.get(&pod.uid)?.get(cgroup));
        container.is_some_and(|container| container.role == Role::Sandbox)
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
        let links = pod.as_ref().and_then(|pod| self.links.as_ref()?.get(&pod.uid));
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
                if self.containers.get(&pod.uid).map_or(pod.is_container, |all| all.len() == 1) =>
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
        labels.extend([("namespace", link.namespace.clone()), ("pod", link.pod.clone())]);
    }
    labels.extend(own.map(|link| ("container", link.container.clone())));
    labels.extend(workload.map(|workload| match workload {
        Workload::Container { id } => ("container_id", id.to_owned()),
        Workload::Service { unit } => ("unit", path_text(unit)),
    }));
    labels.into()
}
