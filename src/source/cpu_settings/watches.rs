//! Watches on cgroups' directories. Nothing waits on them, so their events stay with the kernel
//! until a reading takes them.

use crate::source::inventory::{EVENT_BUFFER_BYTES, is_gone, reads_for_queued_events};
use foldhash::HashMap;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// One in so many of the user's watches may be taken. The inventory and other programs share them.
const SHARE_OF_WATCHES: usize = 4;
/// The least that any kernel gives a user by default.
const LEAST_USER_WATCHES: usize = 8192;

pub struct Watches {
    inotify: Option<Inotify>,
    directories: HashMap<WatchDescriptor, Arc<Path>>,
    most: usize,
}

#[derive(Clone, Default, PartialEq)]
pub enum Watch {
    Held(WatchDescriptor),
    /// The watch on its parent will report its coming.
    NoDirectory,
    #[default]
    Unavailable,
}

/// What has happened to a directory.
pub enum Notice {
    SettingWritten,
    /// Its children may have gained or lost the controller.
    ControllersWritten,
    /// It has come or gone.
    Replaced,
}

impl Watches {
    pub fn new(procfs: &Path) -> Watches {
        let allowed = std::fs::read_to_string(procfs.join("sys/fs/inotify/max_user_watches"));
        let allowed = allowed.ok().and_then(|text| text.trim().parse().ok());
        let most = allowed.unwrap_or(LEAST_USER_WATCHES) / SHARE_OF_WATCHES;
        Watches { inotify: Inotify::init().ok(), directories: HashMap::default(), most }
    }

    /// Watches what is at `directory` now, in place of `old`.
    pub fn renew(&mut self, directory: &Arc<Path>, old: &Watch) -> Watch {
        let has_room = self.directories.len() < self.most || matches!(old, Watch::Held(_));
        let mask = WatchMask::MODIFY | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
        let inotify = self.inotify.as_ref().filter(|_| has_room);
        let new = match inotify.map(|i| i.watches().add(directory, mask | WatchMask::ONLYDIR)) {
            Some(Ok(descriptor)) => {
                self.directories.insert(descriptor.clone(), directory.clone());
                Watch::Held(descriptor)
            }
            Some(Err(error)) if is_gone(&error) => Watch::NoDirectory,
            _ => Watch::Unavailable,
        };
        if new != *old {
            self.release(directory, old);
        }
        new
    }

    /// cgroupfs may keep the watch of a removed directory, and with it the inode.
    pub fn release(&mut self, directory: &Path, watch: &Watch) {
        // A renamed directory has taken its watch along.
        if let (Watch::Held(descriptor), Some(inotify)) = (watch, &self.inotify)
            && self.directories.get(descriptor).is_some_and(|watched| **watched == *directory)
        {
            self.directories.remove(descriptor);
            inotify.watches().remove(descriptor.clone()).ok();
        }
    }

    /// Gives all watches back for good. Returns whether that is news.
    pub fn close(&mut self) -> bool {
        self.directories = HashMap::default();
        self.inotify.take().is_some()
    }

    /// Returns whether notices were lost.
    pub fn take_notices(&mut self, mut note: impl FnMut(&Path, Notice)) -> bool {
        let Some(inotify) = &mut self.inotify else { return false };
        let (mut buffer, mut has_overflowed) = ([0; EVENT_BUFFER_BYTES], false);
        for _ in 0..reads_for_queued_events(inotify) {
            let Ok(events) = inotify.read_events(&mut buffer) else { break };
            for event in events {
                has_overflowed |= event.mask.contains(EventMask::Q_OVERFLOW);
                let Some(directory) = self.directories.get(&event.wd) else { continue };
                match event.name {
                    Some(name) if event.mask.contains(EventMask::ISDIR) => {
                        note(&directory.join(name), Notice::Replaced)
                    }
                    // `cpu.idle` and `cpu.weight.nice` change the weight too.
                    Some(name) if name.as_bytes().starts_with(b"cpu.") => {
                        note(directory, Notice::SettingWritten)
                    }
                    Some(name) if name == "cgroup.subtree_control" => {
                        note(directory, Notice::ControllersWritten)
                    }
                    _ => {}
                }
            }
        }
        has_overflowed
    }
}
