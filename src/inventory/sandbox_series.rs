//! Gives pods' sandboxes a series, or takes it away, as [`super::sandboxes`] decides.

use super::{Cgroup, Inventory, UpdateContext, Watched};
use crate::store::SeriesId;
use crate::workload::in_pod;
use std::path::Path;

impl Inventory {
    /// Acts on each container that has turned out to be its pod's sandbox, or not to be.
    pub(super) fn read_links(&mut self, context: &mut UpdateContext) {
        for id in self.names.refresh() {
            let Some(known) = self.known.get(&id) else { continue };
            let path = known.cgroup.path.clone();
            // It was taken for a sandbox, and so lacks its container's name.
            if let Some(series) = known.series.filter(|_| self.sandboxes.working_for(id).is_some())
            {
                let labels = self.names.pods.labels_of(&path, context.now);
                labels.get().inspect(|labels| context.store.set_labels(series, labels));
            }
            self.sandboxes.forget(id);
            // A candidate keeps what it has counted, until its work has been reviewed.
            if !self.add_candidates(id) {
                self.reselect(id, !self.names.pods.is_sandbox(&path), context);
            }
        }
    }

    /// Returns whether the pod's work may be in its sandbox's cgroup, or in its own.
    pub(super) fn add_candidates(&mut self, sandbox: u64) -> bool {
        let (Some(Watched { tree, selection, .. }), Some(known)) =
            (&self.watched, self.known.get(&sandbox))
        else {
            return false;
        };
        let Cgroup { path, parent_id, .. } = &known.cgroup;
        let Some((link, mut containers)) = self.names.pods.around_sandbox(path) else {
            return false;
        };
        let is_ordinary = |path: &Path| !selection.may_select(path) || tree.has_processes(path);
        if !selection.may_select(path) || containers.any(is_ordinary) {
            return false;
        }
        let is_below_pod = path.parent().and_then(in_pod).is_some_and(|parent| parent.is_pod);
        let may_be_starting = self.names.may_be_starting(path, link);
        for id in parent_id.filter(|_| is_below_pod).into_iter().chain([sandbox]) {
            self.sandboxes.add_candidate(id, link, may_be_starting);
        }
        true
    }

    /// Whether [`Self::note_run`] and [`Self::review_sandboxes`] have a use.
    pub fn may_have_sandboxes(&self) -> bool {
        self.names.has_seen_pods() && !self.is_recursive()
    }

    pub fn note_run(&mut self, cgroup_id: u64, nanoseconds: u64) {
        let id = self.known.get(&cgroup_id).and_then(|known| known.container).unwrap_or(cgroup_id);
        if let Some(known) = self.known.get_mut(&id) {
            known.run_ns = known.run_ns.saturating_add(nanoseconds);
        }
    }

    /// Call it before a drain, once the run times are noted.
    pub fn review_sandboxes(&mut self, context: &mut UpdateContext) {
        let changed = self.sandboxes.review(&mut self.known);
        changed.iter().for_each(|&(id, is_workload)| self.reselect(id, is_workload, context));
        if !changed.is_empty() {
            self.track_dropped(context);
        }
    }

    /// Cgroups without a series that get one if they work, as many as the limit has room for.
    pub fn awaited(&self) -> impl Iterator<Item = &Cgroup> {
        let room = self.watched.as_ref().map_or(0, |w| w.limit.saturating_sub(self.tracked.len()));
        let known = self.sandboxes.awaited().filter_map(|id| self.known.get(&id));
        let without_series = known.filter(|known| known.exists && known.series.is_none());
        without_series.map(|known| &known.cgroup).take(room)
    }

    /// A working sandbox keeps its pod's names, even if it has ended and the links are gone.
    pub(super) fn name_sandbox(
        &mut self,
        series: SeriesId,
        cgroup: &Cgroup,
        context: &mut UpdateContext,
    ) {
        if let Some(link) = self.sandboxes.working_for(cgroup.id) {
            context.store.set_labels(series, &self.names.pods.labels_in_pod(&cgroup.path, link));
            self.unnamed.remove(&series);
        }
    }
}
