//! A copy of the cgroup tree, within [`Bounds`], that inotify keeps current.

use super::bounds::{Account, Bounds, Charge, Refusal, Region};
use super::hierarchy::read_stat;
use super::path_map::PathMap;
use super::queue::{EVENT_BUFFER_BYTES, reads_for_queued_events};
use crate::model::text::path_text;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the tree is listed where inotify cannot cover it.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A region that was full is listed again at most so often, and for at most this part of the time.
const RELISTING: (Duration, u32) = (Duration::from_millis(500), 20);

#[derive(Clone, Debug, PartialEq)]
pub struct Cgroup {
    /// Under the root, starting with `/`.
    pub path: Arc<Path>,
    /// Its directory's inode, which tells it from an earlier cgroup at the same path.
    pub id: u64,
    /// `None` for the root.
    pub parent_id: Option<u64>,
    /// The id of the outermost workload that it is inside.
    pub owner: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Added(Cgroup),
    Removed(Cgroup),
}

pub struct Tree {
    root: PathBuf,
    max_depth: Option<usize>,
    nodes: PathMap<Node>,
    bounds: Bounds,
    /// The accounts that have had no room for a cgroup, each with the top of its region.
    full: HashMap<Account, Arc<Path>>,
    next_relisting: Instant,
    inotify: Option<Inotify>,
    watched: HashMap<WatchDescriptor, Arc<Path>>,
    /// On the cgroups above the root, since a cgroup does not report its own end or return.
    watches_above: Vec<WatchDescriptor>,
    /// When to list the tree again; `None` while inotify covers it.
    next_listing: Option<Instant>,
    changes: Vec<Change>,
    has_logged_polling: bool,
    has_logged_denial: bool,
    has_logged_refusal: bool,
}

struct Node {
    cgroup: Cgroup,
    watch: Option<WatchDescriptor>,
    charge: Charge,
    /// The region of its children.
    inner: Region,
}

impl Tree {
    pub fn watch(root: PathBuf, max_depth: Option<usize>, bounds: Bounds) -> Tree {
        let mut tree = Tree::empty(root, max_depth, bounds);
        tree.inotify = Inotify::init().inspect_err(|error| tree.start_polling(error)).ok();
        tree.watch_above_root();
        tree.sync(Path::new("/"));
        tree
    }

    /// As it is now. It stays so.
    pub fn list(root: PathBuf, max_depth: Option<usize>, bounds: Bounds) -> Tree {
        let mut tree = Tree { has_logged_refusal: true, ..Tree::empty(root, max_depth, bounds) };
        tree.sync(Path::new("/"));
        tree.changes = Vec::new();
        tree
    }

    fn empty(root: PathBuf, max_depth: Option<usize>, bounds: Bounds) -> Tree {
        Tree {
            root,
            max_depth,
            nodes: PathMap::default(),
            bounds,
            full: HashMap::new(),
            next_relisting: Instant::now(),
            inotify: None,
            watched: HashMap::new(),
            watches_above: Vec::new(),
            next_listing: None,
            changes: Vec::new(),
            has_logged_polling: false,
            has_logged_denial: false,
            has_logged_refusal: false,
        }
    }

    /// What is followed stays so, even beyond the new bounds.
    pub fn with_bounds(mut self, mut bounds: Bounds) -> Tree {
        for node in self.nodes.values_mut() {
            node.charge = bounds.charge_for(&node.cgroup.path, node.charge.account.region);
            bounds.add(node.charge);
        }
        self.bounds = bounds;
        std::mem::take(&mut self.full).values().for_each(|top| self.sync(top));
        self
    }

    pub fn total_weight(&self) -> usize {
        self.bounds.total_weight()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn max_depth(&self) -> Option<usize> {
        self.max_depth
    }

    pub fn directory(&self, cgroup: &Path) -> PathBuf {
        self.root.join(cgroup.strip_prefix("/").unwrap_or(cgroup))
    }

    pub fn get(&self, path: &Path) -> Option<&Cgroup> {
        self.nodes.get(path).map(|node| &node.cgroup)
    }

    /// A child that the tree has not seen, and that may be gone. `None` if it is past the bounds.
    pub fn unseen_child(&self, parent: &Cgroup, name: &OsStr, id: u64) -> Option<Cgroup> {
        let path = parent.path.join(name);
        let nearest = parent.path.ancestors().find_map(|path| self.nodes.get(path));
        let around = parent.owner.map(Region::Workload).or(nearest.map(|node| node.inner));
        let region = around.unwrap_or(Region::Host(parent.id)).below(&parent.path, parent.id);
        self.bounds.admit(&path, region).ok()?;
        Some(Cgroup { path: path.into(), id, parent_id: Some(parent.id), owner: region.workload() })
    }

    /// In it or below it. Cgroup v1 hides the processes of other PID namespaces, and so never says no.
    pub fn has_processes(&self, cgroup: &Path) -> Option<bool> {
        let directory = self.directory(cgroup);
        let populated = read_stat::<u8>(&directory.join("cgroup.events"), "populated");
        populated.map(|flag| flag > 0).or_else(|| {
            let length = File::open(directory.join("cgroup.procs")).ok()?.read(&mut [0]).ok()?;
            (length > 0).then_some(true)
        })
    }

    /// Of all tasks in it and below it. Cgroup v1 keeps that in another hierarchy.
    pub fn cpu_time(&self, cgroup: &Path) -> Option<Duration> {
        read_stat(&self.directory(cgroup).join("cpu.stat"), "usage_usec").map(Duration::from_micros)
    }

    /// A parent comes before its children.
    pub fn cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.nodes.iter().map(|(_, node)| &node.cgroup)
    }

    fn id(&self, path: &Path) -> Option<u64> {
        self.get(path).map(|cgroup| cgroup.id)
    }

    pub fn is_polling(&self) -> bool {
        self.next_listing.is_some()
    }

    /// What to wait on before [`Self::take_changes`] has more, and for how long at most.
    pub fn wait_on(&self) -> (Option<BorrowedFd<'_>>, Option<Duration>) {
        let has_recovered = self.full.keys().any(|account| self.bounds.has_recovered(*account));
        let soonest =
            has_recovered.then_some(self.next_relisting).into_iter().chain(self.next_listing);
        let timeout = soonest.min().map(|at| at.saturating_duration_since(Instant::now()));
        (self.inotify.as_ref().map(AsFd::as_fd), timeout)
    }

    /// What has happened since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let has_overflowed = self.follow_events();
        let root = Path::new("/");
        let is_due = self.next_listing.is_some_and(|at| at <= Instant::now());
        if has_overflowed || is_due || inode_of(&self.root) != self.id(root) {
            // Whatever still cannot be watched starts the polling again.
            self.next_listing = self.inotify.is_none().then(|| Instant::now() + POLL_INTERVAL);
            self.watch_above_root();
            self.sync(root);
        }
        self.relist_recovered();
        std::mem::take(&mut self.changes)
    }

    /// Follows the paths that inotify names, in order, so that a renamed cgroup goes before it comes.
    /// Returns whether events were lost.
    fn follow_events(&mut self) -> bool {
        let (mut buffer, mut has_overflowed) = ([0; EVENT_BUFFER_BYTES], false);
        for _ in 0..self.inotify.as_ref().map_or(0, reads_for_queued_events) {
            let Some(Ok(events)) = self.inotify.as_mut().map(|i| i.read_events(&mut buffer)) else {
                break;
            };
            for event in events {
                has_overflowed |= event.mask.contains(EventMask::Q_OVERFLOW);
                if self.watches_above.contains(&event.wd) {
                    self.watch_above_root();
                }
                if let (Some(parent), Some(name)) = (self.watched.get(&event.wd), event.name) {
                    self.sync(&parent.join(name));
                }
            }
        }
        has_overflowed
    }

    /// Looks for the cgroups that found no room, where there is some now.
    fn relist_recovered(&mut self) {
        let started = Instant::now();
        if started < self.next_relisting {
            return;
        }
        let recovered = self.full.extract_if(|account, _| self.bounds.has_recovered(*account));
        let tops = Vec::from_iter(recovered.map(|(_, top)| top));
        tops.iter().for_each(|top| self.sync(top));
        if !tops.is_empty() {
            self.next_relisting = started + RELISTING.0.max(started.elapsed() * RELISTING.1);
        }
    }

    /// Makes the copy of `cgroup` and all below it match the filesystem.
    fn sync(&mut self, cgroup: &Path) {
        self.forget_if_gone(cgroup);
        self.add(cgroup);
        self.sync_below(cgroup);
    }

    fn forget_if_gone(&mut self, cgroup: &Path) {
        if self.id(cgroup).is_some_and(|id| inode_of(&self.directory(cgroup)) != Some(id)) {
            self.forget(cgroup);
        }
    }

    /// One that is refused is not even looked up, since the kernel would charge the exporter for its
    /// inode.
    fn add(&mut self, cgroup: &Path) {
        let parent = cgroup.parent().map(|parent| self.nodes.get(parent));
        // A parent that is not in the copy has an event of its own to come.
        if self.nodes.contains_key(cgroup) || matches!(parent, Some(None)) {
            return;
        }
        let parent_id = parent.flatten().map(|parent| parent.cgroup.id);
        let region = parent.flatten().map_or(Region::Host(0), |parent| parent.inner);
        let mut charge = match self.bounds.admit(cgroup, region) {
            Ok(charge) => charge,
            Err(refusal) => return self.note_refusal(cgroup, refusal),
        };
        let Some(metadata) = directory_metadata(&self.directory(cgroup)) else { return };
        if region.workload().is_none()
            && let Some(parent) = cgroup.parent().filter(|p| self.is_delegated(p, metadata.uid()))
            && let Some(parent) = self.nodes.get_mut(parent)
        {
            parent.inner = Region::Workload(parent.cgroup.id);
            charge.account.region = parent.inner;
        }
        let (id, region) = (metadata.ino(), charge.account.region);
        let added = Cgroup { path: cgroup.into(), id, parent_id, owner: region.workload() };
        self.bounds.add(charge);
        self.changes.push(Change::Added(added.clone()));
        let inner = region.below(cgroup, id);
        self.nodes.insert(added.path.clone(), Node { cgroup: added, watch: None, charge, inner });
    }

    /// Whether it was handed to the user who has made a child in it. That happens after it is made,
    /// so only the child shows it.
    fn is_delegated(&self, cgroup: &Path, maker: u32) -> bool {
        let user = |directory: &Path| directory_metadata(directory).map(|meta| meta.uid());
        maker != 0
            && user(&self.root) != Some(maker)
            && user(&self.directory(cgroup)) == Some(maker)
    }

    fn note_refusal(&mut self, cgroup: &Path, refusal: Refusal) {
        if let Refusal::Full(account) = refusal
            && !self.full.contains_key(&account)
        {
            let above = cgroup.ancestors().filter_map(|path| self.nodes.get(path));
            let top = above.filter(|node| node.inner == account.region).last();
            self.full.extend(top.map(|top| (account, top.cgroup.path.clone())));
        }
        if !std::mem::replace(&mut self.has_logged_refusal, true) {
            let first_in = cgroup.parent().map(path_text);
            tracing::info!(
                first_in,
                "some cgroups are too deep or too many; their work counts for those above them"
            );
        }
    }

    fn sync_below(&mut self, cgroup: &Path) {
        let children_matter = self.max_depth.is_none_or(|max| cgroup.components().count() <= max);
        let Some(node) = self.nodes.get(cgroup).filter(|_| children_matter) else { return };
        let directory = self.directory(cgroup);
        // Watching comes before listing, or a child made between the two would be missed.
        if node.watch.is_none()
            && let Some(watch) = self.add_watch(&directory)
            && let Some(node) = self.nodes.get_mut(cgroup)
        {
            self.watched.insert(watch.clone(), node.cgroup.path.clone());
            node.watch = Some(watch);
        }
        self.children(cgroup).iter().for_each(|child| self.forget_if_gone(child));
        match self.add_children(cgroup, &directory) {
            Ok(()) => self.children(cgroup).iter().for_each(|child| self.sync_below(child)),
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => self.start_polling(&error),
        }
    }

    fn children(&self, cgroup: &Path) -> Vec<Arc<Path>> {
        let children = self.nodes.below(cgroup).filter(|(_, rest)| !rest.contains(&b'/'));
        children.map(|(path, _)| path.clone()).collect()
    }

    /// One by one, since there may be any number.
    fn add_children(&mut self, cgroup: &Path, directory: &Path) -> io::Result<()> {
        // Most cgroups have no child, and some dozens of files. A directory has a link for each directory in it.
        if directory.metadata()?.nlink() == 2 {
            return Ok(());
        }
        for entry in directory.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                self.add(&cgroup.join(entry.file_name()));
            }
        }
        Ok(())
    }

    fn forget(&mut self, cgroup: &Path) {
        let below: Vec<_> = self.nodes.below(cgroup).map(|(path, _)| path.clone()).collect();
        for path in below.iter().rev().map(AsRef::as_ref).chain([cgroup]) {
            let Some(node) = self.nodes.remove(path) else { continue };
            if let Some(watch) = node.watch {
                self.watched.remove(&watch);
                self.unwatch(watch);
            }
            self.bounds.remove(node.charge);
            self.changes.push(Change::Removed(node.cgroup));
        }
    }

    /// From the top down, so that a directory that is made meanwhile is reported.
    fn watch_above_root(&mut self) {
        let root = self.root.clone();
        let device = |path: &Path| path.metadata().ok().map(|meta| meta.dev());
        let hierarchy = root.ancestors().find_map(device);
        let above: Vec<_> = root.ancestors().skip(1).collect();
        let in_hierarchy = above.into_iter().rev().filter(|path| device(path) == hierarchy);
        let watches = in_hierarchy.filter_map(|path| self.add_watch(path)).collect();
        for old in std::mem::replace(&mut self.watches_above, watches) {
            if !self.watches_above.contains(&old) {
                self.unwatch(old);
            }
        }
    }

    /// cgroupfs may keep the watch of a removed directory, and with it the inode.
    fn unwatch(&self, watch: WatchDescriptor) {
        self.inotify.as_ref().and_then(|inotify| inotify.watches().remove(watch).ok());
    }

    fn add_watch(&mut self, directory: &Path) -> Option<WatchDescriptor> {
        let mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::ONLYDIR;
        match self.inotify.as_ref()?.watches().add(directory, mask) {
            Ok(watch) => return Some(watch),
            Err(error) if is_gone(&error) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if !std::mem::replace(&mut self.has_logged_denial, true) {
                    let first = path_text(directory);
                    tracing::warn!(first, "this user may not list some cgroups");
                }
            }
            Err(error) => self.start_polling(&error),
        }
        None
    }

    fn start_polling(&mut self, error: &io::Error) {
        self.next_listing.get_or_insert_with(|| Instant::now() + POLL_INTERVAL);
        if !std::mem::replace(&mut self.has_logged_polling, true) {
            let remedy =
                "raise fs.inotify.max_user_watches, max_user_instances or the descriptor limit";
            tracing::warn!(%error, remedy, "cannot watch every cgroup; listing them twice a second");
        }
    }
}

fn directory_metadata(directory: &Path) -> Option<Metadata> {
    directory.metadata().ok().filter(Metadata::is_dir)
}

fn inode_of(directory: &Path) -> Option<u64> {
    directory_metadata(directory).map(|metadata| metadata.ino())
}

pub fn is_gone(error: &io::Error) -> bool {
    let no_device = rustix::io::Errno::NODEV.raw_os_error();
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(no_device)
}
