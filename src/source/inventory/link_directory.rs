//! Follows the kubelet's directory of links, at a cost that does not grow with their number. No log
//! is opened.

use crate::model::workload::LogLink;
use inotify::{EventMask, Inotify, WatchMask};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Two changes that are further apart than this give a directory different times, on any filesystem.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_secs(2);

pub struct LinkDirectory {
    path: PathBuf,
    /// By the link's name; `None` for a file that is no such link.
    links: HashMap<Box<OsStr>, Option<LogLink>>,
    /// With the device and the inode that it watches. It is there only after a whole listing.
    watch: Option<(Inotify, [u64; 2])>,
    /// The directory's time at the last listing, unless a later change could have the same.
    listed_version: Option<SystemTime>,
}

#[derive(Default)]
pub struct LinkChanges {
    pub gone: Vec<LogLink>,
    pub new: Vec<LogLink>,
}

impl LinkDirectory {
    pub fn new(path: PathBuf) -> LinkDirectory {
        LinkDirectory { path, links: HashMap::new(), watch: None, listed_version: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Is readable once [`Self::take_changes`] has more.
    pub fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(|(inotify, _)| inotify.as_fd())
    }

    pub fn take_changes(&mut self) -> io::Result<LinkChanges> {
        let (watch, metadata) = (self.watch.take(), self.path.metadata()?);
        let (identity, version) = ([metadata.dev(), metadata.ino()], metadata.modified()?);
        let mut changes = LinkChanges::default();
        if let Some((mut inotify, _)) = watch.filter(|(_, watched)| *watched == identity)
            && let Some(names) = changed_names(&mut inotify)
        {
            names.into_iter().for_each(|name| self.read(name, &mut changes));
            self.watch = Some((inotify, identity));
            return Ok(changes);
        }
        // Watching comes before listing, or a link made between the two would be missed.
        let mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        let inotify = Inotify::init().ok().filter(|i| i.watches().add(&self.path, mask).is_ok());
        if inotify.is_some() || self.listed_version != Some(version) {
            let is_settled = version.elapsed().is_ok_and(|age| age > TIMESTAMP_GRANULARITY);
            self.list()?.into_iter().for_each(|name| self.read(name, &mut changes));
            self.listed_version = is_settled.then_some(version);
        }
        self.watch = inotify.map(|inotify| (inotify, identity));
        Ok(changes)
    }

    /// The names that have come or gone.
    fn list(&self) -> io::Result<Vec<Box<OsStr>>> {
        let mut unlisted = foldhash::HashSet::from_iter(self.links.keys().map(|name| &**name));
        let mut changed = Vec::new();
        for entry in self.path.read_dir()? {
            let name = entry?.file_name();
            changed.extend((!unlisted.remove(&*name)).then(|| name.into_boxed_os_str()));
        }
        changed.extend(unlisted.into_iter().map(Box::from));
        Ok(changed)
    }

    fn read(&mut self, name: Box<OsStr>, changes: &mut LinkChanges) {
        let before = self.links.remove(&name).flatten();
        let target = self.path.join(&*name).read_link();
        let link = target.as_ref().ok().and_then(|target| LogLink::parse(name.to_str()?, target));
        if link != before {
            changes.gone.extend(before);
            changes.new.extend(link.clone());
        }
        if !target.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            self.links.insert(name, link);
        }
    }
}

/// Each once. `None` if events were lost, or the directory has gone.
fn changed_names(inotify: &mut Inotify) -> Option<foldhash::HashSet<Box<OsStr>>> {
    let (mut names, mut buffer) = (foldhash::HashSet::default(), [0; 4096]);
    while let Ok(events) = inotify.read_events(&mut buffer) {
        for event in events {
            if event.mask.intersects(EventMask::Q_OVERFLOW | EventMask::IGNORED) {
                return None;
            }
            names.extend(event.name.map(Box::from));
        }
    }
    Some(names)
}
