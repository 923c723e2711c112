//! Tells when a file has been saved: in place, by a rename, or by a ConfigMap's turn of a link.

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::net::unix::pipe;

/// For editors that save in several steps.
const SETTLING: Duration = Duration::from_millis(200);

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
        self.target = self.file.canonicalize().unwrap_or(self.file.clone());
        let mask =
            WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::CREATE | WatchMask::MOVED_TO;
        let paths = [Some(&*self.file), self.file.parent(), self.target.parent()];
        let [own, beside, beside_target] =
            paths.map(|path| watches.add(path.unwrap_or(&self.file), mask));
        let new = [own.ok(), Some(beside?), beside_target.ok()];
        let old = std::mem::replace(&mut self.watches, new).into_iter().flatten();
        old.filter(|old| !self.watches.iter().flatten().any(|new| new == old))
            .for_each(|old| drop(watches.remove(old)));
        Ok(())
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
                } else if event.mask.intersects(EventMask::CREATE | EventMask::MOVED_TO) {
                    news = news.max(News::Nearby);
                }
            }
        }
        news
    }

    /// Ends a moment after the file may have changed.
    pub async fn stirs(&mut self) {
        while self.take_news() == News::None {
            self.readiness.readable().await.ok();
            self.readiness.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
        tokio::time::sleep(SETTLING).await;
    }

    /// Calls `read` until no writer has touched the file around the call.
    pub async fn when_whole<T>(&mut self, read: impl Fn() -> T) -> T {
        loop {
            if self.take_news() == News::OfFile || self.is_being_written {
                tokio::time::sleep(SETTLING).await;
                continue;
            }
            self.follow_links().ok();
            let contents = read();
            let target = self.file.canonicalize().unwrap_or(self.file.clone());
            if self.take_news() != News::OfFile && target == self.target {
                return contents;
            }
            tokio::time::sleep(SETTLING).await;
        }
    }
}
