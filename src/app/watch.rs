//! Tells when a file has been saved: in place, by a rename, or by a ConfigMap's turn of a link.

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep};

/// For editors that save in several steps.
const SETTLING: Duration = Duration::from_millis(200);

/// How long a writer may be silent with the file open, before that is reported.
const PATIENCE: Duration = Duration::from_secs(5);
/// While the file's directory is missing.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub struct Watch {
    file: PathBuf,
    inotify: Inotify,
    /// The same descriptor. tokio waits on any other kind only through `unsafe`.
    readiness: pipe::Receiver,
    /// On the file itself, and on the directories of its name and of its target.
    watches: [Option<WatchDescriptor>; 3],
    target: PathBuf,
    /// Written to, and not closed yet.
    is_being_written: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    None,
    /// A link on the way to the file may have turned.
    Nearby,
    OfFile,
}

impl Watch {
    pub fn new(file: &Path) -> io::Result<Watch> {
        let (file, inotify) = (std::path::absolute(file)?, Inotify::init()?);
        let readiness =
            pipe::Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
        let mut watch = Watch {
            file,
            inotify,
            readiness,
            watches: Default::default(),
            target: PathBuf::new(),
            is_being_written: false,
        };
        watch.follow_links().map(|()| watch)
    }

    fn follow_links(&mut self) -> io::Result<()> {
        let mut watches = self.inotify.watches();
        self.target = self.resolve();
        let mask =
            WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::CREATE | WatchMask::MOVED_TO;
        let paths = [Some(&*self.file), self.file.parent(), self.target.parent()];
        let [own, beside, beside_target] =
            paths.map(|path| watches.add(path.unwrap_or(&self.file), mask));
        let new = [own.ok(), beside.as_ref().ok().cloned(), beside_target.ok()];
        let old = std::mem::replace(&mut self.watches, new).into_iter().flatten();
        old.filter(|old| !self.watches.iter().flatten().any(|new| new == old))
            .for_each(|old| drop(watches.remove(old)));
        beside.map(drop)
    }

    fn take_news(&mut self) -> News {
        let (mut news, mut buffer) = (News::None, [0; 4096]);
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                let is_own = match event.name {
                    None => self.watches[0].as_ref() == Some(&event.wd),
                    name => name == self.file.file_name() || name == self.target.file_name(),
                };
                if is_own || event.mask.contains(EventMask::Q_OVERFLOW) {
                    (news, self.is_being_written) =
                        (News::OfFile, event.mask.contains(EventMask::MODIFY));
                } else if event
                    .mask
                    .intersects(EventMask::CREATE | EventMask::MOVED_TO | EventMask::IGNORED)
                {
                    news = news.max(News::Nearby);
                }
            }
        }
        news
    }

    /// Ends a moment after the file may have changed.
    pub async fn stirs(&mut self) {
        if self.watches[1].is_none() {
            return sleep(BETWEEN_LOOKS).await;
        }
        while self.take_news() == News::None {
            self.readiness.readable().await.ok();
            self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
        sleep(SETTLING).await;
    }

    /// Calls `read` until no writer has touched the file around the call. Gives `None` where a
    /// silent writer keeps it open, unless `is_forced`.
    pub async fn when_whole<T>(&mut self, is_forced: bool, read: impl Fn() -> T) -> Option<T> {
        let mut last_write = Instant::now();
        loop {
            if self.take_news() == News::OfFile {
                last_write = Instant::now();
            } else if self.is_being_written && last_write.elapsed() >= PATIENCE {
                self.is_being_written = !is_forced;
                is_forced.then_some(())?;
            } else if !self.is_being_written {
                self.follow_links().ok();
                let contents = read();
                if self.take_news() != News::OfFile && self.resolve() == self.target {
                    return Some(contents);
                }
            }
            sleep(SETTLING).await;
        }
    }

    fn resolve(&self) -> PathBuf {
        self.file.canonicalize().unwrap_or(self.file.clone())
    }
}
