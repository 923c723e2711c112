//! Notices through inotify that a path may lead to other contents: the file was written, or the
//! file, a directory or a symbolic link on the way to it was replaced.

use super::path_walk::{Inode, PathWalk};
use crate::model::text::path_text;
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use rustix::io::Errno;
use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep};

/// Editors save in several steps, so the file is read only after this time without a change.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// How long a writer may keep the file open without writing, before that is reported.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
/// Some filesystems give a file a new inode number at every look.
const MAX_WALKS: usize = 10;

/// inotify does not see what another machine writes to these. The numbers are those of `statfs`.
const NETWORK_FILESYSTEMS: [(u32, &str); 5] = [
    (0x6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x0102_1997, "9p"),
];

pub struct FileWatcher {
    file: PathBuf,
    inotify: Inotify,
    /// A copy of inotify's descriptor. tokio can wait on a pipe without `unsafe`.
    readiness: pipe::Receiver,
    walk: PathWalk,
    watches: HashSet<WatchDescriptor>,
    /// Reports on all files in `walk.directory`, of which only `walk.name` matters.
    directory_watch: Option<WatchDescriptor>,
    /// The watches that have reported a write, and no close after it.
    open_for_writing: HashSet<WatchDescriptor>,
    /// The last reason that was logged for why changes could be missed.
    warning: Option<String>,
}

impl FileWatcher {
    /// Logs the reason if it returns `None`.
    pub fn new(file: &Path) -> Option<FileWatcher> {
        let open = || {
            let inotify = Inotify::init()?;
            let copy = inotify.as_fd().try_clone_to_owned()?;
            io::Result::Ok((inotify, pipe::Receiver::from_owned_fd_unchecked(copy)?))
        };
        let (inotify, readiness) =
            open().inspect_err(|error| warn(file, &explain(file, error))).ok()?;
        let mut watcher = FileWatcher {
            file: file.to_owned(),
            inotify,
            readiness,
            walk: PathWalk::default(),
            watches: HashSet::new(),
            directory_watch: None,
            open_for_writing: HashSet::new(),
            warning: None,
        };
        watcher.follow_path();
        Some(watcher)
    }

    /// Returns as soon as the contents may have changed.
    pub async fn changed(&mut self) {
        while !self.read_events() {
            self.readiness.readable().await.ok();
            // Makes tokio forget that the descriptor was readable.
            self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
    }

    /// Calls `read` once the save is complete, and again if the file changes during the call.
    /// If a writer keeps the file open without writing, it returns `None`, unless `is_forced`.
    pub async fn read_when_saved<T>(&mut self, is_forced: bool, read: impl Fn() -> T) -> Option<T> {
        let (mut last_change, mut waits) = (Instant::now(), !is_forced);
        loop {
            self.follow_path();
            if std::mem::replace(&mut waits, true) {
                sleep(DEBOUNCE).await;
            }
            if self.read_events() {
                last_change = Instant::now();
                continue;
            }
            if !self.open_for_writing.is_empty() {
                if last_change.elapsed() < WRITER_TIMEOUT {
                    continue;
                }
                is_forced.then_some(())?;
                self.open_for_writing.clear();
            }
            let contents = read();
            if !self.read_events() {
                return Some(contents);
            }
        }
    }

    /// Takes all waiting events, and says whether any concerns the file or its path.
    fn read_events(&mut self) -> bool {
        let (mut has_changed, mut buffer) = (false, [0; 4096]);
        let ends_a_write = EventMask::CLOSE_WRITE
            | EventMask::CREATE
            | EventMask::DELETE
            | EventMask::MOVED_FROM
            | EventMask::MOVED_TO;
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                let is_other_file = event.name.is_some_and(|name| name != self.walk.name);
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    // The close may be among the events that were lost.
                    self.open_for_writing.clear();
                } else if is_other_file || !self.watches.contains(&event.wd) {
                    continue;
                } else if event.mask.contains(EventMask::MODIFY) {
                    self.open_for_writing.insert(event.wd);
                } else if event.mask.intersects(ends_a_write) {
                    self.open_for_writing.remove(&event.wd);
                }
                has_changed = true;
            }
        }
        has_changed
    }

    /// Moves the watches to where the path leads now.
    fn follow_path(&mut self) {
        let mut warning = None;
        // A change between the walk and the watches would cause no event, so the walk is repeated.
        for _ in 0..MAX_WALKS {
            warning = self.watch(PathWalk::of(&self.file));
            if PathWalk::of(&self.file) == self.walk {
                break;
            }
        }
        let warning = warning.or_else(|| self.walk.inodes.last().and_then(blind_spot));
        if let Some(reason) = warning.as_ref().filter(|_| warning != self.warning) {
            warn(&self.file, reason);
        }
        self.warning = warning;
    }

    /// Watches as much as it can, and returns the first failure.
    fn watch(&mut self, walk: PathWalk) -> Option<String> {
        let (mut watches, mut directory_watch, mut failure) = (HashSet::new(), None, None);
        for inode in &walk.inodes {
            let holds_file = walk.directory.as_ref().is_some_and(|last| last.id == inode.id);
            match self.inotify.watches().add(&inode.path, events_of(inode, holds_file)) {
                Ok(watch) => {
                    directory_watch = holds_file.then(|| watch.clone()).or(directory_watch);
                    watches.insert(watch);
                }
                Err(error) => failure = failure.or(Some(explain(&inode.path, &error))),
            }
        }
        for old in self.watches.difference(&watches) {
            self.inotify.watches().remove(old.clone()).ok();
        }
        // A writer of the file that the path led to before no longer matters.
        self.open_for_writing.retain(|watch| watches.contains(watch));
        if let Some(old) = &self.directory_watch
            && (Some(old) != directory_watch.as_ref() || self.walk.name != walk.name)
        {
            self.open_for_writing.remove(old);
        }
        (self.walk, self.watches, self.directory_watch) = (walk, watches, directory_watch);
        failure
    }
}

/// Only the last directory reports on its entries. Otherwise every new file in `/etc` or `/tmp`
/// would wake the exporter.
fn events_of(inode: &Inode, holds_file: bool) -> WatchMask {
    let of_any = WatchMask::DONT_FOLLOW | WatchMask::MOVE_SELF | WatchMask::DELETE_SELF;
    let writes = WatchMask::MODIFY | WatchMask::CLOSE_WRITE;
    let entries = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::EXCL_UNLINK;
    match (holds_file, inode.file_type.is_dir()) {
        (true, _) => of_any | writes | entries,
        (false, true) => of_any,
        // ATTRIB reports that a file or link has lost its name, even while it is still open.
        (false, false) => of_any | writes | WatchMask::ATTRIB,
    }
}

/// Why changes of this file would be missed, although inotify accepts it.
fn blind_spot(file: &Inode) -> Option<String> {
    if file.is_deleted && file.file_type.is_file() {
        return Some(
            "it is mounted as a single file and was replaced outside, so even SIGHUP reads the \
             old one; mount its directory instead, or restart"
                .into(),
        );
    }
    let filesystem = rustix::fs::statfs(&file.path).ok()?.f_type as u32;
    let (_, name) = NETWORK_FILESYSTEMS.iter().find(|(number, _)| *number == filesystem)?;
    Some(format!("it is on {name}; send SIGHUP after another machine has changed it"))
}

fn explain(path: &Path, error: &io::Error) -> String {
    let cause = match Errno::from_io_error(error) {
        Some(Errno::NOSPC) => "fs.inotify.max_user_watches is used up".into(),
        Some(Errno::MFILE) => "fs.inotify.max_user_instances or `ulimit -n` is used up".into(),
        _ => error.to_string(),
    };
    format!("cannot watch {}: {cause}; send SIGHUP after a change", path_text(path))
}

fn warn(file: &Path, reason: &str) {
    tracing::warn!(file = path_text(file), reason, "changes of the file may go unnoticed");
}
