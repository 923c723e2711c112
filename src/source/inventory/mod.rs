//! What runs here: the cgroups, which of them are counted, and their labels. It gives each counted
//! cgroup a series in the store, and tells the sources which series a cgroup's work belongs to.

mod bounds;
mod hierarchy;
mod hybrid;
mod link_directory;
mod listing;
mod path_map;
mod pod_names;
mod queue;
mod sandbox_series;
mod sandboxes;
mod selection;
mod shares;
#[cfg(test)]
mod tests;
mod tracking;
mod tree;

pub use hierarchy::{find_root, is_v2, mount_depth, wider_mount};
pub use hybrid::HybridRoots;
pub use listing::{Listing, count_followed, list_selected};
pub use queue::{EVENT_BUFFER_BYTES, reads_for_queued_events};
pub use tree::{Cgroup, is_gone};

use crate::config::CgroupConfig;
use crate::model::workload::is_in_pod;
use crate::model::{Cause, CreatedCgroup};
use crate::store::{Retention, SeriesId, Store};
use bounds::{Bounds, series_allowance};
use foldhash::HashMap;
use path_map::PathMap;
use pod_names::PodNames;
use sandboxes::Sandboxes;
use selection::{Selection, is_default};
use shares::Shares;
use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tree::{Change, Tree};

/// As many ended cgroups keep their series as `cgroups.limit`, and at least this many.
const MIN_ENDED_KEPT: usize = 1000;
/// After so many removals the sources should be drained, which lets their ids be forgotten. A drain
/// costs more with each counted cgroup, so among many the number is higher.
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

    /// The room in which so many may run.
    pub fn cgroups_for(running: usize) -> usize {
        running + running / 9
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
    tracked: PathMap<SeriesId>,
    shares: Shares,
    drop_cause: Option<Cause>,
    logged_causes: BTreeSet<Cause>,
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
            tracked: PathMap::default(),
            shares: Shares::default(),
            drop_cause: None,
            logged_causes: BTreeSet::new(),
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
        self.shares.clear();
        self.shares.allowance = series_allowance(&selection, limit);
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
        let bounds = Bounds::new(selection.clone(), limit);
        let tree = match kept {
            Some(tree) => Some(tree.with_bounds(bounds)),
            None => root.map(|root| Tree::watch(root.into(), depth(root, &selection), bounds)),
        };
        self.watched = tree.map(|tree| Watched { tree, selection, limit, when_full });

        let changes = self.watched.iter_mut().flat_map(|watched| watched.tree.take_changes());
        Vec::from_iter(changes).into_iter().for_each(|change| self.apply(change, context));
        self.names.set_custom_rules(&config.labels, context.store, context.now);
        self.read_links(context);
        // Those that were counted keep their place under the limit.
        let all = self.watched.iter().flat_map(|watched| watched.tree.cgroups());
        let (first, then): (Vec<_>, Vec<_>) = (all.filter(|cgroup| self.selects(cgroup)).cloned())
            .partition(|cgroup| tracked_before.contains_key(&cgroup.path));
        self.shares.clear();
        for candidates in [first, then] {
            candidates.iter().for_each(|cgroup| self.shares.wait(cgroup));
            self.track_waiting(context);
        }
        // Once more, now that each knows all that is counted above it.
        for (path, _) in self.tracked.iter() {
            context.store.start_cgroup(path, self.is_in_ancestor(path));
        }
        for (path, &series) in tracked_before.iter() {
            if !self.tracked.contains_key(path) {
                context.store.hide_cgroup(series, context.now);
            }
        }
    }

    /// Follows the tree and the kubelet's links. `created` may name cgroups that came and went before
    /// they could be seen. Only `is_before_drain` is time spent on what has not changed.
    pub fn update(
        &mut self,
        created: Vec<CreatedCgroup>,
        is_before_drain: bool,
        context: &mut UpdateContext,
    ) {
        let Some(watched) = &mut self.watched else { return };
        let changes = watched.tree.take_changes();
        // A sandbox can be recognised, and can name Kata's overhead, only before it is forgotten.
        if changes.iter().any(|c| matches!(c, Change::Removed(gone) if is_in_pod(&gone.path))) {
            self.read_links(context);
        }
        changes.into_iter().for_each(|change| self.apply(change, context));
        created.into_iter().for_each(|created| self.add_unseen(created, context));
        // The links of a pod that ends may be gone by the next reading.
        if is_before_drain || self.names.pods.has_changes() || self.names.wait_on().is_some() {
            self.read_links(context);
        }
        if is_before_drain {
            self.shares.keep_only(|series| context.store.has_cgroup(series));
        }
        self.track_waiting(context);
        if is_before_drain {
            self.names.complete_labels(&self.names.awaited_keys(), context.store, context.now);
        }
    }

    fn apply(&mut self, change: Change, context: &mut UpdateContext) {
        match change {
            Change::Added(cgroup) => {
                self.names.note_cgroup(&cgroup.path, Some(cgroup.id));
                if self.selects(&cgroup) {
                    self.shares.wait(&cgroup);
                }
                self.remember(cgroup, None, true);
            }
            Change::Removed(cgroup) => {
                self.names.note_cgroup(&cgroup.path, None);
                self.known.entry(cgroup.id).and_modify(|known| known.exists = false);
                self.removed[0].push(cgroup.id);
                if let Some(series) = self.untrack(&cgroup, context) {
                    context.store.end_cgroup(series, context.now);
                }
            }
        }
    }

    fn remember(&mut self, cgroup: Cgroup, series: Option<SeriesId>, exists: bool) {
        self.sandboxes.note_cgroup(&cgroup);
        self.known.insert(cgroup.id, KnownCgroup { cgroup, series, exists });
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
        let Some(cgroup) = watched.tree.unseen_child(&parent.cgroup, name.as_ref(), id) else {
            return;
        };
        if watched.tree.get(&cgroup.path).is_none() {
            [Some(id), None].into_iter().for_each(|id| self.names.note_cgroup(&cgroup.path, id));
        }
        let series = self.series_for_ended(&cgroup, context);
        self.remember(cgroup, series, false);
        self.removed[0].push(id);
    }

    fn selects(&self, Cgroup { path, id, .. }: &Cgroup) -> bool {
        self.selects_if(path, || {
            self.sandboxes.working_for(*id).is_some()
                || !self.sandboxes.is_empty_container(*id) && is_default(path, &self.names.pods)
        })
    }

    fn selects_if(&self, path: &Path, is_workload: impl FnOnce() -> bool) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.selection.selects(path, is_workload))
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
        self.removed[0].len() >= REMOVALS_BETWEEN_DRAINS.max(self.tracked.len() / 2)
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
        self.tracked.iter().map(|(path, _)| &**path)
    }

    pub fn tracked_series(&self) -> impl Iterator<Item = (&Path, SeriesId)> {
        self.tracked.iter().map(|(path, series)| (&**path, *series))
    }

    pub fn count_tracked(&self) -> usize {
        self.tracked.len()
    }

    /// Whether it lists the cgroups on a timer, for lack of inotify's watches.
    pub fn is_polling(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.tree.is_polling())
    }

    pub fn series_at(&self, cgroup: &Path) -> Option<SeriesId> {
        self.tracked.get(cgroup).copied()
    }

    /// How many selected cgroups are not counted, and why.
    pub fn dropped(&self) -> (usize, Option<&Cause>) {
        let count = self.shares.count_waiting();
        (count, self.drop_cause.as_ref().filter(|_| count > 0))
    }

    /// Why no cgroup is counted, unless that is because none is selected.
    pub fn failure(&self) -> Option<Cause> {
        let tree = &self.watched.as_ref().filter(|_| self.tracked.is_empty())?.tree;
        self.dropped().1.cloned().or_else(|| hierarchy::missing_root(tree.root()))
    }

    /// What to wait on before [`Self::update`] has work, and for how long at most.
    pub fn wait_on(&self) -> (Vec<BorrowedFd<'_>>, Option<Duration>) {
        let Some(watched) = &self.watched else { return (Vec::new(), None) };
        let (tree, timeout) = watched.tree.wait_on();
        (tree.into_iter().chain(self.names.wait_on()).collect(), timeout)
    }
}

/// How many levels under `root` to watch; `None` is all.
fn depth(root: &Path, selection: &Selection) -> Option<usize> {
    selection.depth().filter(|depth| root.components().count() + depth < MAX_RECORDED_DEPTH)
}
