//! Gives the selected cgroups their series, as far as the limits and [`super::shares`] allow.

use super::{Cgroup, Inventory, UpdateContext};
use crate::model::{Cause, text};
use crate::store::SeriesId;
use std::path::Path;

impl Inventory {
    pub(super) fn track_waiting(&mut self, context: &mut UpdateContext) {
        let (mut turns, mut refused) = (self.shares.turns(), Vec::new());
        while let Some(owner) = turns.next() {
            let Some(path) = self.shares.pop_waiting(owner) else { continue };
            let Some(cgroup) = self.existing(&path).cloned() else {
                turns.push(owner, &self.shares);
                continue;
            };
            let Err(cause) = self.track_in_place_of_others(&cgroup, &mut refused, context) else {
                turns.push(owner, &self.shares);
                continue;
            };
            self.note_refusal(&path, &cause);
            refused.push(cgroup);
            match cause {
                Cause::WorkloadLimit(_) => {}
                cause if is_lack_of_room(&cause) => break,
                _ => turns.push(owner, &self.shares),
            }
        }
        refused.iter().for_each(|cgroup| self.shares.wait(cgroup));
    }

    fn existing(&self, path: &Path) -> Option<&Cgroup> {
        self.watched.as_ref()?.tree.get(path)
    }

    fn note_refusal(&mut self, path: &Path, cause: &Cause) {
        if self.logged_causes.insert(cause.clone()) {
            let (first, reason) = (text::path_text(path), cause.reason());
            tracing::warn!(first, reason, "some cgroups are not counted");
        }
        self.drop_cause = Some(cause.clone());
    }

    /// Adds those to `displaced` that have given up their series for it.
    fn track_in_place_of_others(
        &mut self,
        cgroup: &Cgroup,
        displaced: &mut Vec<Cgroup>,
        context: &mut UpdateContext,
    ) -> Result<(), Cause> {
        loop {
            let Err(cause) = self.track(cgroup, context) else { return Ok(()) };
            let victim = is_lack_of_room(&cause).then(|| self.shares.victim_for(cgroup.owner));
            let Some(victim) = victim.flatten().and_then(|path| self.existing(path)).cloned()
            else {
                return Err(cause);
            };
            self.note_refusal(&victim.path, &cause);
            if let Some(series) = self.untrack(&victim, context) {
                context.store.hide_cgroup(series, context.now);
            }
            self.known.entry(victim.id).and_modify(|known| known.series = None);
            displaced.push(victim);
        }
    }

    fn track(&mut self, cgroup: &Cgroup, context: &mut UpdateContext) -> Result<(), Cause> {
        self.check_room(cgroup)?;
        for counters in &mut context.counters {
            if !counters.open(cgroup)? {
                return Ok(());
            }
        }
        let series = self.start_series(cgroup, context);
        self.shares.note_series(cgroup, series, true);
        self.known.entry(cgroup.id).and_modify(|known| known.series = Some(series));
        self.tracked.insert(cgroup.path.clone(), series);
        Ok(())
    }

    fn check_room(&self, cgroup: &Cgroup) -> Result<(), Cause> {
        if !self.shares.is_within_allowance(cgroup) {
            return Err(Cause::WorkloadLimit(self.shares.allowance));
        }
        let full = self.watched.as_ref().filter(|watched| self.tracked.len() >= watched.limit);
        full.map_or(Ok(()), |watched| Err(watched.when_full.clone()))
    }

    /// Returns the series that it had.
    pub(super) fn untrack(
        &mut self,
        cgroup: &Cgroup,
        context: &mut UpdateContext,
    ) -> Option<SeriesId> {
        self.shares.leave(cgroup);
        context.counters.iter_mut().for_each(|counters| counters.close(&cgroup.path));
        self.tracked.remove(&cgroup.path)
    }

    /// For one that has never had a series. It takes no other's place, but needs the right to.
    pub(super) fn series_for_ended(
        &mut self,
        cgroup: &Cgroup,
        context: &mut UpdateContext,
    ) -> Option<SeriesId> {
        if let Some(&series) = self.tracked.get(&cgroup.path) {
            return Some(series);
        }
        if !self.selects(cgroup) {
            return None;
        }
        if let Err(cause) = self.check_room(cgroup)
            && !(is_lack_of_room(&cause) && self.shares.victim_for(cgroup.owner).is_some())
        {
            self.note_refusal(&cgroup.path, &cause);
            return None;
        }
        let series = self.start_series(cgroup, context);
        self.shares.note_series(cgroup, series, false);
        context.store.end_cgroup(series, context.now);
        Some(series)
    }

    pub(super) fn is_in_ancestor(&self, path: &Path) -> bool {
        self.is_recursive() && path.ancestors().skip(1).any(|up| self.tracked.contains_key(up))
    }

    fn start_series(&mut self, cgroup: &Cgroup, context: &mut UpdateContext) -> SeriesId {
        let path = &cgroup.path;
        let series = context.store.start_cgroup(path, self.is_in_ancestor(path));
        self.started.push(series);
        self.name_sandbox(series, cgroup, context);
        self.names.name(series, path, context.store, context.now);
        series
    }
}

/// Whether one series fewer would help.
fn is_lack_of_room(cause: &Cause) -> bool {
    matches!(cause, Cause::CgroupLimit(_) | Cause::MemoryLimit { .. } | Cause::DescriptorLimit(_))
}
