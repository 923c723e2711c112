//! Gives pods' sandboxes a series, or takes it away, as [`super::sandboxes`] decides.

use super::sandboxes::Evidence;
use super::{Cgroup, Inventory, KnownCgroup, UpdateContext, Watched};
use crate::model::workload::PodChanges;
use crate::store::SeriesId;
use foldhash::HashMap;
use std::path::Path;

struct Look<'a> {
    watched: Option<&'a Watched>,
    known: &'a HashMap<u64, KnownCgroup>,
}

impl Look<'_> {
    fn existing(&self, id: u64) -> Option<&Path> {
        self.known.get(&id).filter(|known| known.exists).map(|known| &*known.cgroup.path)
    }
}

impl Evidence for Look<'_> {
    fn usage_ns(&self, id: u64) -> Option<u64> {
        self.watched?.tree.cpu_time(self.existing(id)?)?.as_nanos().try_into().ok()
    }

    fn has_processes(&self, id: u64) -> Option<bool> {
        self.existing(id).map_or(Some(false), |path| self.watched?.tree.has_processes(path))
    }

    fn may_select(&self, id: u64) -> bool {
        let both = self.watched.zip(self.known.get(&id));
        both.is_some_and(|(watched, known)| watched.selection.may_select(&known.cgroup.path))
    }

    fn has_series(&self, id: u64) -> bool {
        self.known.get(&id).is_some_and(|known| known.series.is_some())
    }
}

impl Inventory {
    fn look(&self) -> Look<'_> {
        Look { watched: self.watched.as_ref(), known: &self.known }
    }

    /// Acts on each container that has turned out to be its pod's sandbox, or not to be, and on the
    /// names that have come.
    pub(super) fn read_links(&mut self, context: &mut UpdateContext) {
        let PodChanges { sandboxes, keys } = self.names.refresh();
        for id in sandboxes {
            let Some(known) = self.known.get(&id) else { continue };
            let (pods, path) = (&self.names.pods, &known.cgroup.path);
            let is_working = self.sandboxes.working_for(id).is_some();
            let Some(link) = pods.link_of_sandbox(path) else {
                // It was taken for a sandbox, and so lacks its container's name.
                if let Some(series) = known.series.filter(|_| is_working) {
                    let labels = pods.labels_of(path, context.now);
                    labels.get().inspect(|labels| context.store.set_labels(series, labels));
                }
                self.sandboxes.add_container(id);
                self.reselect(id, true, context);
                continue;
            };
            let look = Look { watched: self.watched.as_ref(), known: &self.known };
            self.sandboxes.add_sandbox(id, link, pods.may_be_starting(path), &look);
            // One in doubt keeps what it has counted, until its work has been reviewed.
            if !is_working && !self.sandboxes.is_in_doubt(id, &look) {
                self.reselect(id, false, context);
            }
        }
        self.names.complete_labels(&keys, context.store, context.now);
    }

    /// Whether [`Self::note_run`] and [`Self::review_sandboxes`] have a use.
    pub fn may_have_sandboxes(&self) -> bool {
        self.names.has_seen_pods() && !self.is_recursive()
    }

    pub fn note_run(&mut self, cgroup_id: u64, nanoseconds: u64) {
        self.sandboxes.note_run(cgroup_id, nanoseconds);
    }

    /// Call it before a drain, once the run times are noted.
    pub fn review_sandboxes(&mut self, context: &mut UpdateContext) {
        let look = Look { watched: self.watched.as_ref(), known: &self.known };
        let changed = self.sandboxes.review(context.counters.is_empty(), &look);
        changed.iter().for_each(|&(id, is_workload)| self.reselect(id, is_workload, context));
        if !changed.is_empty() {
            self.track_waiting(context);
        }
    }

    /// For a cgroup that may have become selected, or ceased to be.
    fn reselect(&mut self, id: u64, is_workload: bool, context: &mut UpdateContext) {
        let Some(&KnownCgroup { ref cgroup, series, exists }) = self.known.get(&id) else { return };
        let cgroup = cgroup.clone();
        let series = match (self.selects_if(&cgroup.path, || is_workload), series) {
            (true, None) if exists => return self.shares.wait(&cgroup),
            (true, None) => self.series_for_ended(&cgroup, context),
            (true, Some(series)) => return self.name_sandbox(series, &cgroup, context),
            (false, series) => {
                let is_awaited = self.sandboxes.is_empty_container(id)
                    || self.sandboxes.is_in_doubt(id, &self.look());
                if exists && is_awaited {
                    self.shares.leave(&cgroup);
                    self.tracked.remove(&cgroup.path);
                } else if exists {
                    self.untrack(&cgroup, context);
                }
                // A later cgroup at its path may have taken the series over.
                let series = series.filter(|_| !self.tracked.contains_key(&cgroup.path));
                series.inspect(|&series| context.store.hide_cgroup(series, context.now));
                None
            }
        };
        self.known.entry(id).and_modify(|known| known.series = series);
    }

    /// Cgroups without a series that get one if they work, as many as the limit has room for.
    pub fn awaited(&self) -> impl Iterator<Item = &Cgroup> {
        let room = self.watched.as_ref().map_or(0, |w| w.limit.saturating_sub(self.tracked.len()));
        let ids = self.may_have_sandboxes().then(|| self.sandboxes.awaited(&self.look()));
        let known = ids.into_iter().flatten().filter_map(|id| self.known.get(&id));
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
            self.names.forget(series, &cgroup.path);
        }
    }
}
