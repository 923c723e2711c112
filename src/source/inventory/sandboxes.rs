//! Finds the pods that work outside their containers' cgroups.
//!
//! gVisor and Kata run a pod in the cgroup of its sandbox, or in the pod's own. Other runtimes have
//! only a pause process there. Nothing but the work tells the two apart, so those cgroups stay
//! candidates for as long as they live. All times are totals, and so do not depend on the drains.

use super::tree::Cgroup;
use crate::model::workload::{LogLink, in_pod};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// What a candidate must have run, where its pod's containers have never been at work.
const LEAST_WORK_NS: u64 = 5_000_000;
/// Where they have been, it may be a pause process, which takes signals and ends. One that runs for
/// longer reaps their orphans, and that is the pod's work too.
const PAUSE_NS: u64 = 20_000_000;
/// More than the runtime takes to start a pause process.
const START_NS: u64 = 250_000_000;
/// Where processes may be hidden, a container is taken to have one for so long after it has run.
const LIVELY_FOR: Duration = Duration::from_mins(1);

/// What the filesystem and the config say of a cgroup, by its id.
pub trait Evidence {
    /// Its CPU time since it was made. Only cgroup v2 tells, and only while it exists.
    fn usage_ns(&self, id: u64) -> Option<u64>;
    /// `None` where that cannot be told.
    fn has_processes(&self, id: u64) -> Option<bool>;
    fn may_select(&self, id: u64) -> bool;
    fn has_series(&self, id: u64) -> bool;
}

enum Role {
    Container,
    /// One that has never run, while its sandbox works. A 0 would say that it is idle.
    EmptyContainer,
    /// The pod's own cgroup, while that is no candidate.
    Pod,
    PodCandidate,
    SandboxCandidate(Box<Start>),
    Working,
}

/// How a sandbox's start is told from its work.
struct Start {
    /// The sandbox's usage when it became a candidate.
    usage_ns: Option<u64>,
    /// What had been counted of that. `None` once the rest has been.
    counted_ns: Option<u64>,
    may_be_unfinished: bool,
}

struct Member {
    pod: PodKey,
    role: Role,
    /// Up to the last review, and since. A container's include the cgroups inside it, and a
    /// sandbox's lack its start.
    run_ns: u64,
    fresh_ns: u64,
}

#[derive(Default)]
struct Pod {
    /// Once its sandbox is known. It names the pod, even after the kubelet has removed it.
    link: Option<LogLink>,
    members: Vec<u64>,
    /// Of all its containers, also those that have ended.
    containers_ns: u64,
    containers_last_ran: Option<Instant>,
}

/// A hash of its uid.
type PodKey = u64;

#[derive(Default)]
pub struct Sandboxes {
    pods: HashMap<PodKey, Pod>,
    /// The pods' own cgroups and their containers, by id.
    members: HashMap<u64, Member>,
    /// For each cgroup inside a container, that container.
    containers_around: HashMap<u64, u64>,
    /// Those that have run or changed since the last review.
    due: HashSet<PodKey>,
}

impl Sandboxes {
    pub fn note_cgroup(&mut self, &Cgroup { ref path, id, parent_id, .. }: &Cgroup) {
        let Some(place) = in_pod(path).filter(|_| !self.members.contains_key(&id)) else { return };
        if place.is_pod || place.is_container {
            let pod = FixedState::default().hash_one(&place.uid);
            let role = if place.is_pod { Role::Pod } else { Role::Container };
            self.members.insert(id, Member { pod, role, run_ns: 0, fresh_ns: 0 });
            self.pods.entry(pod).or_default().members.push(id);
            self.due.insert(pod);
        } else if let Some(parent) = parent_id.filter(|_| place.container.is_some()) {
            self.containers_around.insert(id, self.container_of(parent));
        }
    }

    fn container_of(&self, id: u64) -> u64 {
        self.containers_around.get(&id).copied().unwrap_or(id)
    }

    pub fn forget(&mut self, id: u64) {
        self.containers_around.remove(&id);
        let Some(Member { pod: key, .. }) = self.members.remove(&id) else { return };
        self.pods.entry(key).and_modify(|pod| pod.members.retain(|member| *member != id));
        if self.pods.get(&key).is_some_and(|pod| pod.members.is_empty()) {
            self.pods.remove(&key);
            self.due.remove(&key);
        }
    }

    pub fn note_run(&mut self, id: u64, nanoseconds: u64) {
        if let Some(member) = self.members.get_mut(&self.container_of(id)) {
            member.fresh_ns = member.fresh_ns.saturating_add(nanoseconds);
            self.due.insert(member.pod);
        }
    }

    /// Makes candidates of a sandbox and of its pod's own cgroup. What the sandbox has run so far
    /// was its start.
    pub fn add_sandbox(
        &mut self,
        id: u64,
        link: &LogLink,
        may_be_starting: bool,
        evidence: &impl Evidence,
    ) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let Some(pod) = self.pods.get_mut(&member.pod) else { return };
        pod.link = Some(link.clone());
        self.due.insert(member.pod);
        if matches!(member.role, Role::Container) {
            pod.containers_ns = pod.containers_ns.saturating_sub(member.run_ns);
        }
        if !matches!(member.role, Role::Working) {
            member.role = Role::SandboxCandidate(Box::new(Start {
                usage_ns: evidence.usage_ns(id),
                counted_ns: Some(std::mem::take(&mut member.run_ns)),
                may_be_unfinished: may_be_starting,
            }));
        }
        for id in &pod.members {
            let own = self.members.get_mut(id).filter(|member| matches!(member.role, Role::Pod));
            own.into_iter().for_each(|member| member.role = Role::PodCandidate);
        }
    }

    /// For one that was taken for a sandbox.
    pub fn add_container(&mut self, id: u64) {
        self.members.entry(id).and_modify(|member| member.role = Role::Container);
    }

    pub fn is_empty_container(&self, id: u64) -> bool {
        self.members.get(&id).is_some_and(|member| matches!(member.role, Role::EmptyContainer))
    }

    /// The link of the pod whose work this cgroup does.
    pub fn working_for(&self, id: u64) -> Option<&LogLink> {
        let member = self.members.get(&id).filter(|member| matches!(member.role, Role::Working))?;
        self.pods.get(&member.pod)?.link.as_ref()
    }

    /// Whether the pod of this cgroup is likely to do its work outside its containers' cgroups.
    pub fn is_in_doubt(&self, id: u64, evidence: &impl Evidence) -> bool {
        let pod = self.members.get(&id).and_then(|member| self.pods.get(&member.pod));
        pod.is_some_and(|pod| self.is_selectable(pod, evidence) && !self.is_lively(pod, evidence))
    }

    /// Cgroups that are worth counting before they have a series.
    pub fn awaited(&self, evidence: &impl Evidence) -> Vec<u64> {
        let mut awaited = Vec::new();
        for pod in self.pods.values().filter(|pod| pod.link.is_some()) {
            let is_in_doubt = self.is_in_doubt(pod.members[0], evidence);
            let is_awaited = |(_, member): &(u64, &Member)| match member.role {
                Role::EmptyContainer => true,
                Role::PodCandidate | Role::SandboxCandidate(_) => is_in_doubt,
                _ => false,
            };
            awaited.extend(self.members_of(pod).filter(is_awaited).map(|(id, _)| id));
        }
        awaited
    }

    fn members_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (u64, &'a Member)> {
        pod.members.iter().filter_map(|id| Some((*id, self.members.get(id)?)))
    }

    /// Whether a container of the pod has a process in a cgroup of its own.
    fn is_lively(&self, pod: &Pod, evidence: &impl Evidence) -> bool {
        let has_just_run = pod.containers_last_ran.is_some_and(|at| at.elapsed() < LIVELY_FOR);
        let mut containers = self.members_of(pod).filter(|m| matches!(m.1.role, Role::Container));
        containers.any(|(id, _)| evidence.has_processes(id).unwrap_or(has_just_run))
    }

    /// The work of a container that is excluded would come back as its pod's.
    fn is_selectable(&self, pod: &Pod, evidence: &impl Evidence) -> bool {
        let is_own = |member: &Member| matches!(member.role, Role::Pod | Role::PodCandidate);
        self.members_of(pod).all(|(id, member)| is_own(member) || evidence.may_select(id))
    }

    /// Call it before each drain. Returns the cgroups that may have to get or lose their series,
    /// and for each whether it holds a workload. Without `sees_all`, runs are noted only of the
    /// cgroups that have a series or are awaited.
    pub fn review(&mut self, sees_all: bool, evidence: &impl Evidence) -> Vec<(u64, bool)> {
        let mut due = std::mem::take(&mut self.due);
        if !sees_all {
            due.extend(self.pods.keys());
        }
        let mut changed = Vec::new();
        for key in due {
            self.add_up(key, sees_all, evidence);
            self.judge(key, evidence, &mut changed);
        }
        changed
    }

    fn add_up(&mut self, key: PodKey, sees_all: bool, evidence: &impl Evidence) {
        let Some(pod) = self.pods.get_mut(&key) else { return };
        let members = pod.members.iter().filter_map(|id| self.members.get(id));
        let containers =
            members.filter(|m| matches!(m.role, Role::Container | Role::EmptyContainer));
        let in_containers: u64 = containers.map(|member| member.fresh_ns).sum();
        if in_containers > 0 {
            pod.containers_ns += in_containers;
            pod.containers_last_ran = Some(Instant::now());
        }
        for &id in &pod.members {
            let Some(Member { role, run_ns, fresh_ns, .. }) = self.members.get_mut(&id) else {
                continue;
            };
            let fresh = std::mem::take(fresh_ns);
            match role {
                // What a new container ran before its counters were open looks like the pod's own.
                Role::Pod | Role::PodCandidate if !sees_all && fresh <= in_containers => {}
                Role::SandboxCandidate(start) => {
                    let unknown_start = if pod.containers_ns > 0 { START_NS } else { 0 };
                    let whole_start = start.usage_ns.unwrap_or(unknown_start);
                    let rest = start.counted_ns.take().map_or(0, |n| whole_start.saturating_sub(n));
                    let before = start.usage_ns.filter(|_| fresh > 0 || !sees_all);
                    let since =
                        before.and_then(|before| evidence.usage_ns(id)?.checked_sub(before));
                    *run_ns = since.unwrap_or(*run_ns + fresh.saturating_sub(rest));
                }
                _ => *run_ns = run_ns.saturating_add(fresh),
            }
        }
    }

    fn judge(&mut self, key: PodKey, evidence: &impl Evidence, changed: &mut Vec<(u64, bool)>) {
        let Some(pod) = self.pods.get(&key).filter(|pod| pod.link.is_some()) else { return };
        let mut working = Vec::new();
        for (id, Member { role, run_ns, .. }) in self.members_of(pod) {
            let work = match role {
                Role::SandboxCandidate(start) if start.may_be_unfinished => {
                    run_ns.saturating_sub(START_NS)
                }
                Role::SandboxCandidate(_) | Role::PodCandidate => *run_ns,
                _ => continue,
            };
            let is_all_work = || {
                work >= LEAST_WORK_NS && pod.containers_ns == 0 && !self.is_lively(pod, evidence)
            };
            let works = (work >= PAUSE_NS || is_all_work()) && self.is_selectable(pod, evidence);
            working.extend(works.then_some(id));
            changed.extend((works || evidence.has_series(id)).then_some((id, works)));
        }
        for id in working {
            self.members.entry(id).and_modify(|member| member.role = Role::Working);
        }

        let is_sandboxed =
            pod.members.iter().any(|id| matches!(self.members[id].role, Role::Working));
        for &id in pod.members.iter().filter(|_| is_sandboxed) {
            let Some(member) = self.members.get_mut(&id) else { continue };
            let has_run = member.run_ns > 0;
            member.role = match member.role {
                Role::Container if !has_run && evidence.has_processes(id) != Some(true) => {
                    Role::EmptyContainer
                }
                Role::EmptyContainer if has_run => Role::Container,
                _ => continue,
            };
            changed.push((id, has_run));
        }
    }
}
