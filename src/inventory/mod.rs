//! What runs here: the cgroups, which of them are counted, and their labels. It gives each counted
//! cgroup a series in the store, and tells the sources which series a cgroup's work belongs to.

mod hierarchy;
mod listing;
mod pod_names;
mod sandbox_series;
mod sandboxes;
mod selection;
#[cfg(test)]
mod tests;
mod tree;

pub use hierarchy::{count_descendants, find_root, is_v2, wider_mount};
pub use listing::{Listing, list_selected};
pub use tree::Cgroup;

use crate::config::CgroupConfig;
use crate::model::{Cause, CreatedCgroup, text};
use crate::store::{Retention, SeriesId, Store};
use crate::workload::{CgroupLabels, in_pod, is_in_pod};
use foldhash::HashMap;
use pod_names::PodNames;
use sandboxes::Sandboxes;
use selection::{Selection, is_default};
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tree::{Change, Tree};

/// As many ended cgroups keep their series as `cgroups.limit`, and at least this many.
const MIN_ENDED_KEPT: usize = 1000;
/// After so many removals the sources should be drained, which lets their ids be forgotten.
const REMOVALS_BETWEEN_DRAINS: usize = 1024;
/// The BPF program names a cgroup's ancestors down to this level. Below it, only the tree can.
const MAX_RECORDED_DEPTH: usize = 64;

/// A source that holds something of its own for each counted cgroup.
pub trait CgroupCounters {
    /// Returns false for a cgroup that has just gone.
    fn open(&mut self, cgroup: &Cgroup) -> Result<bool, Cause>;

    /// Takes the last counts, and frees what would keep the cgroup alive in the kernel.
    fn close(&mut self, cgroup: &Path);

    /// Takes this cgroup's counts now, in place of the source's next flush.
    fn flush_cgroup(&mut self, cgroup: &Path);
}

/// What an update acts on.
pub struct UpdateContext<'a> {
    pub store: &'a mut Store,
    pub counters: Vec<&'a mut dyn CgroupCounters>,
    pub now: Instant,
}

/// A cgroup under the root that exists, or has only just gone.
pub struct KnownCgroup {
    pub cgroup: Cgroup,
    pub series: Option<SeriesId>,
    pub exists: bool,
    /// The id of the pod's container that it is, or is inside.
    container: Option<u64>,
    /// For how long it is known to have run. A container's includes the cgroups inside it.
    run_ns: u64,
}

/// How many cgroups, running or ended, the limit on the exporter's memory has room for.
#[derive(Clone, Copy)]
pub struct MemoryRoom {
    pub bytes: usize,
    pub cgroups: usize,
}

impl MemoryRoom {
    /// A tenth is kept for the last values of cgroups that have ended.
    pub fn most_running(self) -> usize {
        self.cgroups - self.cgroups / 10
    }
}

struct Watched {
    tree: Tree,
    selection: Selection,
    limit: usize,
    /// What sets the limit.
    when_full: Cause,
}

pub struct Inventory {
    /// `None` while no cgroup is counted.
    watched: Option<Watched>,
    names: PodNames,
    sandboxes: Sandboxes,
    /// By cgroup id.
    known: HashMap<u64, KnownCgroup>,
    /// The ids of cgroups that went since the last drain, and between the last two.
    removed: [Vec<u64>; 2],
    tracked: BTreeMap<Arc<Path>, SeriesId>,
    /// Selected, but not counted.
    dropped: BTreeSet<Arc<Path>>,
    drop_cause: Option<Cause>,
    logged_causes: BTreeSet<Cause>,
    /// Series whose labels a later link may complete.
    unnamed: HashMap<SeriesId, (Arc<Path>, CgroupLabels)>,
    /// Series that have started since the last drain.
    started: Vec<SeriesId>,
}

impl Inventory {
    pub fn new(container_logs: PathBuf) -> Inventory {
        Inventory {
            watched: None,
            names: PodNames::new(container_logs),
            sandboxes: Sandboxes::default(),
            known: HashMap::default(),
            removed: Default::default(),
            tracked: BTreeMap::new(),
            dropped: BTreeSet::new(),
            drop_cause: None,
            logged_causes: BTreeSet::new(),
            unnamed: HashMap::default(),
            started: Vec::new(),
        }
    }

    /// Selects anew under `root`, or with `None` selects nothing.
    pub fn configure(
        &mut self,
        root: Option<&Path>,
        config: &CgroupConfig,
        room: Option<MemoryRoom>,
        context: &mut UpdateContext,
    ) {
        let (limit, when_full) = match room.map(|room| (room.bytes, room.most_running())) {
            Some((bytes, cgroups)) if cgroups < config.limit => {
                (cgroups, Cause::MemoryLimit { bytes, cgroups })
            }
            _ => (config.limit, Cause::CgroupLimit(config.limit)),
        };
        let (selection, most_in_memory) = (Selection::of(config), room.map(|room| room.cgroups));
        let retention = Retention {
            time: config.retention,
            most_running: limit,
            most_ended: limit.max(MIN_ENDED_KEPT).min(most_in_memory.unwrap_or(usize::MAX) - limit),
            most_in_memory,
        };
        context.store.set_retention(retention, context.now);

        let tracked_before = std::mem::take(&mut self.tracked);
        self.known.values_mut().filter(|known| known.exists).for_each(|known| known.series = None);
        self.dropped.clear();
        let old_tree = self.watched.take().map(|watched| watched.tree);
        let is_same = |tree: &Tree| {
            root == Some(tree.root()) && tree.max_depth() == depth(tree.root(), &selection)
        };
        let (kept, replaced) = match old_tree {
            Some(tree) if is_same(&tree) => (Some(tree), None),
            other => (None, other),
        };
        let gone = replaced.iter().flat_map(Tree::cgroups).cloned().map(Change::Removed);
        gone.for_each(|change| self.apply(change, context));
        let tree =
            kept.or_else(|| root.map(|root| Tree::new(root.into(), depth(root, &selection))));
        self.watched = tree.map(|tree| Watched { tree, selection, limit, when_full });

        let changes = self.watched.iter_mut().flat_map(|watched| watched.tree.take_changes());
        Vec::from_iter(changes).into_iter().for_each(|change| self.apply(change, context));
        self.names.refresh();
        self.set_custom_labels(config, context);
        self.sandboxes.clear_candidates();
        let sandboxes = Vec::from_iter(self.names.pods.sandbox_inodes());
        sandboxes.into_iter().for_each(|sandbox| _ = self.add_candidates(sandbox));
        // Those that were counted keep their place under the limit.
        let all = self.watched.iter().flat_map(|watched| watched.tree.cgroups());
        let selected = all.filter(|cgroup| self.selects(cgroup)).map(|cgroup| cgroup.path.clone());
        let (first, then): (Vec<_>, Vec<_>) =
            selected.partition(|p| tracked_before.contains_key(p));
        self.dropped.clear();
        for candidates in [first, then] {
            self.dropped.extend(candidates);
            self.track_dropped(context);
        }
        // Once more, now that each knows all that is counted above it.
        for path in self.tracked.keys() {
            context.store.start_cgroup(path, self.is_in_ancestor(path));
        }
        for (path, series) in tracked_before {
            if !self.tracked.contains_key(&path) {
                context.store.hide_cgroup(series, context.now);
            }
        }
    }

    fn set_custom_labels(&mut self, config: &CgroupConfig, context: &mut UpdateContext) {
        let pods = &mut self.names.pods;
        if pods.custom_rules.patterns() != config.labels.patterns() {
            pods.custom_rules = config.labels.clone();
            context.store.outdate_labels();
            for (path, labels) in self.unnamed.values_mut() {
                *labels = pods.labels_of(path, context.now);
            }
        }
    }

    /// Follows the tree. `created` may name cgroups that came and went before it could be seen.
    /// The kubelet's links are read when a pod has changed, or with `reads_links`.
    pub fn update(
        &mut self,
        created: Vec<CreatedCgroup>,
        reads_links: bool,
        context: &mut UpdateContext,
    ) {
        let Some(watched) = &mut self.watched else { return };
        let changes = watched.tree.take_changes();
        let has_changes = !changes.is_empty();
        // A sandbox can be recognised, and can name Kata's overhead, only before it is forgotten.
        if changes.iter().any(|c| matches!(c, Change::Removed(gone) if is_in_pod(&gone.path))) {
            self.read_links(context);
            self.complete_labels(context);
        }
        changes.into_iter().for_each(|change| self.apply(change, context));
        created.into_iter().for_each(|created| self.add_unseen(created, context));
        // The links of a pod that ends may be gone by the next reading.
        let reads_links = reads_links || self.names.have_pods_changed();
        if reads_links {
            self.read_links(context);
        }
        if has_changes || reads_links {
            self.track_dropped(context);
        }
        if reads_links {
            self.complete_labels(context);
        }
    }

    fn apply(&mut self, change: Change, context: &mut UpdateContext) {
        match change {
            Change::Added(cgroup) => {
                self.names.note_cgroup(&cgroup.path, Some(cgroup.id));
                self.dropped.extend(self.selects(&cgroup).then(|| cgroup.path.clone()));
                self.remember(cgroup, None, true);
            }
            Change::Removed(Cgroup { path, id, .. }) => {
                self.names.note_cgroup(&path, None);
                self.known.entry(id).and_modify(|known| known.exists = false);
                self.removed[0].push(id);
                self.dropped.remove(&path);
                context.counters.iter_mut().for_each(|counters| counters.close(&path));
                if let Some(series) = self.tracked.remove(&path) {
                    context.store.end_cgroup(series, context.now);
                }
            }
        }
    }

    fn remember(&mut self, cgroup: Cgroup, series: Option<SeriesId>, exists: bool) {
        let container = match in_pod(&cgroup.path) {
            Some(pod) if pod.is_container => Some(cgroup.id),
            Some(pod) if pod.container.is_some() => {
                cgroup.parent_id.and_then(|parent| self.known.get(&parent)?.container)
            }
            _ => None,
        };
        self.known.insert(cgroup.id, KnownCgroup { cgroup, series, exists, container, run_ns: 0 });
    }

    /// Gives a cgroup that was gone before it was tracked the series of its path.
    fn add_unseen(
        &mut self,
        CreatedCgroup { id, parent_id, name }: CreatedCgroup,
        context: &mut UpdateContext,
    ) {
        let (Some(watched), Some(parent)) = (&self.watched, self.known.get(&parent_id)) else {
            return;
        };
        if self.known.get(&id).is_some_and(|known| known.exists || known.series.is_some()) {
            return;
        }
        let path: Arc<Path> = parent.cgroup.path.join(name).into();
        if watched.tree.get(&path).is_none() {
            [Some(id), None].into_iter().for_each(|id| self.names.note_cgroup(&path, id));
        }
        let cgroup = Cgroup { path, id, parent_id: Some(parent_id) };
        let series = self.series_for_ended(&cgroup, context);
        self.remember(cgroup, series, false);
        self.removed[0].push(id);
    }

    /// For one that has never had a series.
    fn series_for_ended(
        &mut self,
        cgroup: &Cgroup,
        context: &mut UpdateContext,
    ) -> Option<SeriesId> {
        let has_room = self.tracked.len() < self.watched.as_ref()?.limit;
        self.tracked.get(&cgroup.path).copied().or_else(|| {
            let series =
                (has_room && self.selects(cgroup)).then(|| self.start_series(cgroup, context));
            series.inspect(|&series| context.store.end_cgroup(series, context.now))
        })
    }

    /// For a cgroup that may have become selected, or ceased to be.
    fn reselect(&mut self, id: u64, is_workload: bool, context: &mut UpdateContext) {
        let Some(&KnownCgroup { ref cgroup, series, exists, .. }) = self.known.get(&id) else {
            return;
        };
        let cgroup = cgroup.clone();
        let series = match (self.selects_if(&cgroup.path, || is_workload), series) {
            (true, None) if exists => return self.dropped.extend([cgroup.path]),
            (true, None) => self.series_for_ended(&cgroup, context),
            (true, Some(series)) => return self.name_sandbox(series, &cgroup, context),
            (false, series) => {
                if exists {
                    self.dropped.remove(&cgroup.path);
                    self.tracked.remove(&cgroup.path);
                }
                if exists && !self.sandboxes.is_awaited(id) {
                    context.counters.iter_mut().for_each(|counters| counters.close(&cgroup.path));
                }
                // A later cgroup at its path may have taken the series over.
                let series = series.filter(|_| !self.tracked.contains_key(&cgroup.path));
                series.inspect(|&series| context.store.hide_cgroup(series, context.now));
                None
            }
        };
        self.known.entry(id).and_modify(|known| known.series = series);
    }

    fn selects(&self, Cgroup { path, id, .. }: &Cgroup) -> bool {
        self.selects_if(path, || {
            self.sandboxes.working_for(*id).is_some()
                || !self.sandboxes.is_awaited(*id) && is_default(path, &self.names.pods)
        })
    }

    fn selects_if(&self, path: &Path, is_workload: impl FnOnce() -> bool) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.selection.selects(path, is_workload))
    }

    fn track_dropped(&mut self, context: &mut UpdateContext) {
        let mut refused = Vec::new();
        while let Some(path) = self.dropped.pop_first() {
            let Err(cause) = self.track(&path, context) else { continue };
            if self.logged_causes.insert(cause.clone()) {
                let (first, reason) = (text::path_text(&path), cause.reason());
                tracing::warn!(first, reason, "some cgroups are not counted");
            }
            let is_full = matches!(
                cause,
                Cause::CgroupLimit(_) | Cause::MemoryLimit { .. } | Cause::DescriptorLimit(_)
            );
            self.drop_cause = Some(cause);
            refused.push(path);
            if is_full {
                break;
            }
        }
        self.dropped.extend(refused);
    }

    fn track(&mut self, path: &Arc<Path>, context: &mut UpdateContext) -> Result<(), Cause> {
        let Some(Watched { tree, limit, when_full, .. }) = &self.watched else { return Ok(()) };
        let Some(cgroup) = tree.get(path) else { return Ok(()) };
        if self.tracked.len() >= *limit {
            return Err(when_full.clone());
        }
        for counters in &mut context.counters {
            if !counters.open(cgroup)? {
                return Ok(());
            }
        }
        let (id, series) = (cgroup.id, self.start_series(&cgroup.clone(), context));
        self.known.entry(id).and_modify(|known| known.series = Some(series));
        self.tracked.insert(path.clone(), series);
        Ok(())
    }

    fn is_in_ancestor(&self, path: &Path) -> bool {
        self.is_recursive() && path.ancestors().skip(1).any(|up| self.tracked.contains_key(up))
    }

    fn start_series(&mut self, cgroup: &Cgroup, context: &mut UpdateContext) -> SeriesId {
        let path = &cgroup.path;
        let series = context.store.start_cgroup(path, self.is_in_ancestor(path));
        self.started.push(series);
        self.name_sandbox(series, cgroup, context);
        // A series keeps the names that it has, even when the links are gone.
        if !context.store.has_current_labels(series) && !self.unnamed.contains_key(&series) {
            let labels = self.names.pods.labels_of(path, context.now);
            labels.get().inspect(|labels| context.store.set_labels(series, labels));
            self.unnamed.extend((!labels.is_final()).then(|| (series, (path.clone(), labels))));
        }
        series
    }

    fn complete_labels(&mut self, UpdateContext { store, now, .. }: &mut UpdateContext) {
        self.unnamed.retain(|&series, (path, labels)| {
            self.names.update(labels, path, *now);
            labels.get().inspect(|labels| store.set_labels(series, labels));
            !labels.is_final() && store.has_cgroup(series)
        });
    }

    /// Call it once every source has been drained. A cgroup may have worked between that drain's
    /// flush and its removal, so its id is kept for one drain more.
    pub fn finish_drain(&mut self) {
        self.started = Vec::new();
        self.removed.swap(0, 1);
        for id in std::mem::take(&mut self.removed[0]) {
            if self.known.get(&id).is_some_and(|known| !known.exists) {
                self.known.remove(&id);
                self.sandboxes.forget(id);
            }
        }
    }

    pub fn needs_drain(&self) -> bool {
        self.removed[0].len() >= REMOVALS_BETWEEN_DRAINS
    }

    pub fn get(&self, cgroup_id: u64) -> Option<&KnownCgroup> {
        self.known.get(&cgroup_id)
    }

    /// Series that no source has written to since they started or came back. Some may come twice.
    pub fn started(&self) -> &[SeriesId] {
        &self.started
    }

    /// Whether a cgroup's series includes the work of counted cgroups inside it.
    pub fn is_recursive(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.selection.is_recursive())
    }

    /// A parent comes before its children.
    pub fn tracked(&self) -> impl Iterator<Item = &Path> {
        self.tracked.keys().map(AsRef::as_ref)
    }

    pub fn tracked_series(&self) -> impl Iterator<Item = (&Path, SeriesId)> {
        self.tracked.iter().map(|(path, series)| (&**path, *series))
    }

    pub fn series_at(&self, cgroup: &Path) -> Option<SeriesId> {
        self.tracked.get(cgroup).copied()
    }

    /// How many selected cgroups are not counted, and why.
    pub fn dropped(&self) -> (usize, Option<&Cause>) {
        (self.dropped.len(), self.drop_cause.as_ref().filter(|_| !self.dropped.is_empty()))
    }

    /// Why no cgroup is counted, unless that is because none is selected.
    pub fn failure(&self) -> Option<Cause> {
        let tree = &self.watched.as_ref().filter(|_| self.tracked.is_empty())?.tree;
        self.dropped().1.cloned().or_else(|| hierarchy::missing_root(tree.root()))
    }

    /// What to wait on before [`Self::update`] has work, and for how long at most.
    pub fn wait_on(&self) -> (Option<BorrowedFd<'_>>, Option<Duration>) {
        self.watched.as_ref().map_or((None, None), |watched| watched.tree.wait_on())
    }
}

/// How many levels under `root` to watch; `None` is all.
fn depth(root: &Path, selection: &Selection) -> Option<usize> {
    selection.depth().filter(|depth| root.components().count() + depth < MAX_RECORDED_DEPTH)
}
