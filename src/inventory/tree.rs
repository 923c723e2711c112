//! A copy of the cgroup tree that inotify keeps current.

use crate::model::text::path_text;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Bound::{Excluded, Unbounded};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the tree is listed where inotify cannot cover it.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq)]
pub struct Cgroup {
    /// Under the root, starting with `/`.
    pub path: Arc<Path>,
    /// Its directory's inode, which tells it from an earlier cgroup at the same path.
    pub id: u64,
    /// `None` for the root.
    pub parent_id: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    Added(Cgroup),
    Removed(Cgroup),
}

pub struct Tree {
    root: PathBuf,
    max_depth: Option<usize>,
    nodes: BTreeMap<Arc<Path>, Node>,
    inotify: Option<Inotify>,
    watched: HashMap<WatchDescriptor, Arc<Path>>,
    /// On the cgroups above the root, since a cgroup does not report its own end or return.
    watches_above: Vec<WatchDescriptor>,
    /// When to list the tree again; `None` while inotify covers it.
    next_listing: Option<Instant>,
    changes: Vec<Change>,
    has_logged_polling: bool,
    has_logged_denial: bool,
}

struct Node {
    cgroup: Cgroup,
    watch: Option<WatchDescriptor>,
}

impl Tree {
    pub fn new(root: PathBuf, max_depth: Option<usize>) -> Tree {
        let mut tree = Tree {
            root,
            max_depth,
            nodes: BTreeMap::new(),
            inotify: None,
            watched: HashMap::new(),
            watches_above: Vec::new(),
            next_listing: None,
            changes: Vec::new(),
            has_logged_polling: false,
            has_logged_denial: false,
        };
        tree.inotify = Inotify::init().inspect_err(|error| tree.start_polling(error)).ok();
        tree.watch_above_root();
        tree.sync(Path::new("/"));
        tree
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

    /// Cgroup v1 hides the processes of other PID namespaces, so false proves nothing.
    pub fn has_processes(&self, cgroup: &Path) -> bool {
        let list = File::open(self.directory(cgroup).join("cgroup.procs"));
        list.and_then(|mut list| list.read(&mut [0])).is_ok_and(|length| length > 0)
    }

    /// A parent comes before its children.
    pub fn cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.nodes.values().map(|node| &node.cgroup)
    }

    fn id(&self, path: &Path) -> Option<u64> {
        self.get(path).map(|cgroup| cgroup.id)
    }

    fn descendants<'a>(&'a self, cgroup: &'a Path) -> impl Iterator<Item = &'a Arc<Path>> {
        let after = self.nodes.range::<Path, _>((Excluded(cgroup), Unbounded));
        after.map(|(path, _)| path).take_while(move |path| path.starts_with(cgroup))
    }

    /// What to wait on before [`Self::take_changes`] has more, and for how long at most.
    pub fn wait_on(&self) -> (Option<BorrowedFd<'_>>, Option<Duration>) {
        let timeout = self.next_listing.map(|at| at.saturating_duration_since(Instant::now()));
        (self.inotify.as_ref().map(AsFd::as_fd), timeout)
    }

    /// What has happened since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let (paths, has_changed_above) = self.take_events();
        if has_changed_above {
            self.watch_above_root();
        }
        paths.iter().for_each(|path| self.sync(path));
        let root = Path::new("/");
        let is_due = self.next_listing.is_some_and(|at| at <= Instant::now());
        if is_due || inode_of(&self.root) != self.id(root) {
            // Whatever still cannot be watched starts the polling again.
            self.next_listing = self.inotify.is_none().then(|| Instant::now() + POLL_INTERVAL);
            self.watch_above_root();
            self.sync(root);
        }
        std::mem::take(&mut self.changes)
    }

    /// The paths that inotify names, in order, so that a renamed cgroup goes before it comes. Also
    /// whether anything has happened above the root.
    fn take_events(&mut self) -> (Vec<PathBuf>, bool) {
        let (mut paths, mut has_changed_above) = (Vec::new(), false);
        let mut buffer = [0; 4096];
        while let Some(Ok(events)) = self.inotify.as_mut().map(|i| i.read_events(&mut buffer)) {
            for event in events {
                let has_overflowed = event.mask.contains(EventMask::Q_OVERFLOW);
                has_changed_above |= has_overflowed || self.watches_above.contains(&event.wd);
                if has_overflowed {
                    paths.push("/".into());
                } else if let (Some(parent), Some(name)) = (self.watched.get(&event.wd), event.name)
                {
                    paths.push(parent.join(name));
                }
            }
        }
        (paths, has_changed_above)
    }

    /// Makes the copy of `cgroup` and all below it match the filesystem.
    fn sync(&mut self, cgroup: &Path) {
        let directory = self.directory(cgroup);
        let id = inode_of(&directory);
        if id != self.id(cgroup) {
            self.forget(cgroup);
            let parent_id = cgroup.parent().map(|parent| self.id(parent));
            // A parent that is not in the copy has an event of its own to come.
            let Some(id) = id.filter(|_| parent_id != Some(None)) else { return };
            let added = Cgroup { path: cgroup.into(), id, parent_id: parent_id.flatten() };
            self.changes.push(Change::Added(added.clone()));
            self.nodes.insert(added.path.clone(), Node { cgroup: added, watch: None });
        }
        let children_matter = self.max_depth.is_none_or(|max| cgroup.components().count() <= max);
        if id.is_none() || !children_matter {
            return;
        }
        // Watching comes before listing, or a child made between the two would be missed.
        if self.nodes[cgroup].watch.is_none()
            && let Some(watch) = self.watch(&directory)
            && let Some(node) = self.nodes.get_mut(cgroup)
        {
            self.watched.insert(watch.clone(), node.cgroup.path.clone());
            node.watch = Some(watch);
        }
        let children: BTreeSet<_> = match subdirectories(&directory) {
            Ok(names) => names.into_iter().map(|name| cgroup.join(name)).collect(),
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                return;
            }
            Err(error) => return self.start_polling(&error),
        };
        let is_lost =
            |path: &&Arc<Path>| path.parent() == Some(cgroup) && !children.contains(&***path);
        let lost: Vec<_> = self.descendants(cgroup).filter(is_lost).cloned().collect();
        lost.iter().for_each(|child| self.forget(child));
        children.iter().for_each(|child| self.sync(child));
    }

    fn forget(&mut self, cgroup: &Path) {
        let below: Vec<_> = self.descendants(cgroup).cloned().collect();
        for path in below.iter().rev().map(AsRef::as_ref).chain([cgroup]) {
            let Some(node) = self.nodes.remove(path) else { continue };
            if let Some(watch) = node.watch {
                self.watched.remove(&watch);
                self.unwatch(watch);
            }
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
        let watches = in_hierarchy.filter_map(|path| self.watch(path)).collect();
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

    fn watch(&mut self, directory: &Path) -> Option<WatchDescriptor> {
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

fn inode_of(directory: &Path) -> Option<u64> {
    directory.metadata().ok().filter(|meta| meta.is_dir()).map(|meta| meta.ino())
}

fn is_gone(error: &io::Error) -> bool {
    let no_device = rustix::io::Errno::NODEV.raw_os_error();
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(no_device)
}

fn subdirectories(directory: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let mut names = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            names.push(entry.file_name());
        }
    }
    Ok(names)
}
