//! A copy of the cgroup tree that inotify keeps current.

use crate::model::text::path_text;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Bound::{Excluded, Unbounded};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How often the tree is listed where inotify cannot cover it.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Cgroups are named by their path under the root, starting with `/`.
pub struct Tree {
    root: PathBuf,
    max_depth: Option<usize>,
    nodes: BTreeMap<PathBuf, Node>,
    inotify: Option<Inotify>,
    watched: HashMap<WatchDescriptor, PathBuf>,
    /// When to list the tree again; `None` while inotify covers it.
    next_listing: Option<Instant>,
    changed: BTreeSet<PathBuf>,
    has_logged_polling: bool,
    has_logged_denial: bool,
}

struct Node {
    inode: u64,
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
            next_listing: None,
            changed: BTreeSet::new(),
            has_logged_polling: false,
            has_logged_denial: false,
        };
        tree.inotify = Inotify::init().inspect_err(|error| tree.start_polling(error)).ok();
        tree.sync(Path::new("/"));
        tree
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn directory(&self, cgroup: &Path) -> PathBuf {
        self.root.join(cgroup.strip_prefix("/").unwrap_or(cgroup))
    }

    /// Tells a cgroup from an earlier one at the same path.
    pub fn inode(&self, cgroup: &Path) -> Option<u64> {
        self.nodes.get(cgroup).map(|node| node.inode)
    }

    pub fn descendants<'a>(&'a self, cgroup: &'a Path) -> impl Iterator<Item = &'a Path> {
        let after = self.nodes.range::<Path, _>((Excluded(cgroup), Unbounded));
        after.map(|(path, _)| path.as_path()).take_while(move |path| path.starts_with(cgroup))
    }

    /// What to wait on before [`Self::take_changes`] has more, and for how long at most.
    pub fn wait_on(&self) -> (Option<BorrowedFd<'_>>, Option<Duration>) {
        let timeout = self.next_listing.map(|at| at.saturating_duration_since(Instant::now()));
        (self.inotify.as_ref().map(AsFd::as_fd), timeout)
    }

    /// The cgroups that came, went or were replaced since the last call.
    pub fn take_changes(&mut self) -> BTreeSet<PathBuf> {
        for path in self.notified_paths() {
            self.sync(&path);
        }
        // Nothing reports the root's own end, or its return.
        let root = Path::new("/");
        let is_due = self.next_listing.is_some_and(|at| at <= Instant::now());
        if is_due || inode_of(&self.root) != self.inode(root) {
            // Whatever still cannot be watched starts the polling again.
            self.next_listing = self.inotify.is_none().then(|| Instant::now() + POLL_INTERVAL);
            self.sync(root);
        }
        std::mem::take(&mut self.changed)
    }

    /// In the order of the events, so that a renamed cgroup goes before it comes.
    fn notified_paths(&mut self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        let mut buffer = [0; 4096];
        while let Some(Ok(events)) = self.inotify.as_mut().map(|i| i.read_events(&mut buffer)) {
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    paths.push("/".into());
                } else if let (Some(parent), Some(name)) = (self.watched.get(&event.wd), event.name)
                {
                    paths.push(parent.join(name));
                }
            }
        }
        paths
    }

    /// Makes the copy of `cgroup` and all below it match the filesystem.
    fn sync(&mut self, cgroup: &Path) {
        let directory = self.directory(cgroup);
        let inode = inode_of(&directory);
        let children_matter = self.max_depth.is_none_or(|max| cgroup.components().count() <= max);
        if inode != self.inode(cgroup) {
            self.forget(cgroup);
            let Some(inode) = inode else { return };
            self.nodes.insert(cgroup.to_owned(), Node { inode, watch: None });
            self.changed.insert(cgroup.to_owned());
        }
        if inode.is_none() || !children_matter {
            return;
        }
        // Watching comes before listing, or a child made between the two would be missed.
        if self.nodes[cgroup].watch.is_none() {
            let watch = self.watch(cgroup, &directory);
            self.nodes.entry(cgroup.to_owned()).and_modify(|node| node.watch = watch);
        }
        let children: BTreeSet<_> = match subdirectories(&directory) {
            Ok(names) => names.into_iter().map(|name| cgroup.join(name)).collect(),
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                return;
            }
            Err(error) => return self.start_polling(&error),
        };
        let is_lost = |path: &&Path| path.parent() == Some(cgroup) && !children.contains(*path);
        let lost: Vec<_> = self.descendants(cgroup).filter(is_lost).map(Path::to_owned).collect();
        lost.iter().for_each(|child| self.forget(child));
        children.iter().for_each(|child| self.sync(child));
    }

    fn forget(&mut self, cgroup: &Path) {
        let below = self.descendants(cgroup).chain([cgroup]);
        for path in below.map(Path::to_owned).collect::<Vec<_>>() {
            let Some(node) = self.nodes.remove(&path) else { continue };
            // cgroupfs may keep the watch of a removed directory, and with it the inode.
            if let (Some(watch), Some(inotify)) = (node.watch, &self.inotify) {
                self.watched.remove(&watch);
                inotify.watches().remove(watch).ok();
            }
            self.changed.insert(path);
        }
    }

    fn watch(&mut self, cgroup: &Path, directory: &Path) -> Option<WatchDescriptor> {
        let mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::ONLYDIR;
        match self.inotify.as_ref()?.watches().add(directory, mask) {
            Ok(watch) => {
                self.watched.insert(watch.clone(), cgroup.to_owned());
                return Some(watch);
            }
            Err(error) if is_gone(&error) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if !std::mem::replace(&mut self.has_logged_denial, true) {
                    tracing::warn!(
                        first = path_text(cgroup),
                        "this user may not list some cgroups"
                    );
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
