//! Finds the pods that work outside their containers' cgroups. Pure.
//!
//! gVisor and Kata run a pod in the cgroup of its sandbox, or in the pod's own. Other runtimes have
//! only an idle pause process there. Nothing but the work tells the two apart, so those cgroups are
//! candidates until either they or the pod's containers have run.

use super::KnownCgroup;
use crate::workload::{LogLink, in_pod};
use foldhash::{HashMap, HashSet};

/// Between two drains. A pause process that wakes for a signal takes far less.
const LEAST_WORK_NS: u64 = 5_000_000;
/// More than the runtime takes to start a pause process.
const START_NS: u64 = 250_000_000;

struct Candidate {
    link: LogLink,
    /// What it must have run by the next review.
    least_ns: u64,
}

/// All by cgroup id. A link names the pod, even after the kubelet has removed it.
#[derive(Default)]
pub struct Sandboxes {
    candidates: HashMap<u64, Candidate>,
    working: HashMap<u64, LogLink>,
    /// Containers that have never run, while their sandbox works. A 0 would say that they are idle.
    empty_containers: HashSet<u64>,
}

impl Sandboxes {
    pub fn add_candidate(&mut self, id: u64, link: &LogLink, may_be_starting: bool) {
        let least_ns = if may_be_starting { START_NS } else { LEAST_WORK_NS };
        if !self.working.contains_key(&id) {
            self.candidates.insert(id, Candidate { link: link.clone(), least_ns });
        }
    }

    pub fn clear_candidates(&mut self) {
        self.candidates.clear();
    }

    pub fn forget(&mut self, id: u64) {
        self.candidates.remove(&id);
        self.working.remove(&id);
        self.empty_containers.remove(&id);
    }

    /// Cgroups that get a series as soon as they work.
    pub fn awaited(&self) -> impl Iterator<Item = u64> {
        self.candidates.keys().chain(&self.empty_containers).copied()
    }

    pub fn is_awaited(&self, id: u64) -> bool {
        self.candidates.contains_key(&id) || self.empty_containers.contains(&id)
    }

    /// The link of the pod whose work this cgroup does.
    pub fn working_for(&self, id: u64) -> Option<&LogLink> {
        self.working.get(&id)
    }

    /// Call it before each drain. Returns the cgroups that may have to get or lose their series,
    /// and for each whether it holds a workload.
    pub fn review(&mut self, known: &mut HashMap<u64, KnownCgroup>) -> Vec<(u64, bool)> {
        if self.candidates.is_empty() && self.working.is_empty() {
            return Vec::new();
        }
        let containers = self.containers(known);
        let with_work = containers.iter().filter(|(_, _, has_run)| *has_run);
        let ordinary: HashSet<&str> = with_work.map(|(_, uid, _)| uid.as_str()).collect();

        let mut changed = Vec::new();
        for (&id, Candidate { link, least_ns }) in &mut self.candidates {
            let Some(cgroup) = known.get_mut(&id) else { continue };
            let works = std::mem::take(&mut cgroup.run_ns)
                >= std::mem::replace(least_ns, LEAST_WORK_NS)
                && !ordinary.contains(link.uid());
            self.working.extend(works.then(|| (id, link.clone())));
            changed.extend((works || cgroup.series.is_some()).then_some((id, works)));
        }
        let sandboxed: HashSet<&str> = self.working.values().map(LogLink::uid).collect();
        self.candidates.retain(|_, Candidate { link, .. }| {
            !ordinary.contains(link.uid()) && !sandboxed.contains(link.uid())
        });
        self.candidates.shrink_to_fit();

        for (id, uid, has_run) in &containers {
            let has_changed = match !has_run && sandboxed.contains(uid.as_str()) {
                true => self.empty_containers.insert(*id),
                false => *has_run && self.empty_containers.remove(id),
            };
            changed.extend(has_changed.then_some((*id, *has_run)));
        }
        changed
    }

    /// The other containers of the pods in question: their ids, their pods' uids, and whether they
    /// have run.
    fn containers(&self, known: &HashMap<u64, KnownCgroup>) -> Vec<(u64, String, bool)> {
        let parent = |id: &u64| known.get(id)?.cgroup.parent_id;
        let own = self.candidates.keys().chain(self.working.keys());
        let pods: HashSet<u64> = own.flat_map(|id| parent(id).into_iter().chain([*id])).collect();
        let is_beside = |(id, other): &(&u64, &KnownCgroup)| {
            other.container == Some(**id)
                && other.cgroup.parent_id.is_some_and(|parent| pods.contains(&parent))
                && !self.candidates.contains_key(id)
                && !self.working.contains_key(id)
        };
        let describe = |(id, other): (&u64, &KnownCgroup)| {
            Some((*id, in_pod(&other.cgroup.path)?.uid, other.run_ns > 0))
        };
        known.iter().filter(is_beside).filter_map(describe).collect()
    }
}
