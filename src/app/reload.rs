//! Applies a config file anew when it is saved, and on SIGHUP.

use super::watch::FileWatcher;
use crate::config::Source;
use crate::export::Reporter;
use crate::model::text::path_text;
use std::path::{Path, PathBuf};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Reloader {
    flag: &'static str,
    file: Option<PathBuf>,
    watcher: Option<FileWatcher>,
    hangup: Signal,
}

impl Reloader {
    /// Make it before the file is first read, so that no save falls between the two.
    pub fn new(flag: &'static str, file: Option<&Path>) -> std::io::Result<Reloader> {
        // A pipe can be read only once.
        let file = file.filter(|file| {
            if file.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
                tracing::info!(
                    file = path_text(file),
                    "{flag} is not a regular file, so it is never reloaded"
                );
            }
            file.is_file()
        });
        Ok(Reloader {
            flag,
            file: file.map(Path::to_owned),
            watcher: file.and_then(FileWatcher::new),
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Never ends. Where `apply` fails, it must leave all as it was.
    pub async fn run(
        mut self,
        first: Source,
        reporter: &Reporter,
        mut apply: impl AsyncFnMut(Source) -> Result<(), String>,
    ) {
        let Some(file) = self.file.take() else { return std::future::pending().await };
        let is_empty = |source: &Source| source.text().trim().is_empty();
        let (mut runs_empty, mut last_seen) = (is_empty(&first), Ok(first));
        loop {
            let (is_signal, seen) = self.next(&file).await;
            if !is_signal && seen == last_seen {
                continue;
            }
            last_seen = seen.clone();
            let outcome = match seen {
                Ok(source) if is_empty(&source) && !runs_empty => Err(format!(
                    "{} is empty, as in the middle of a save; `{{}}` asks for the defaults",
                    file.display()
                )),
                Ok(source) => {
                    let was_empty = is_empty(&source);
                    apply(source).await.inspect(|()| runs_empty = was_empty)
                }
                Err(reason) => Err(reason),
            };
            let (file, errors) = (path_text(&file), &mut reporter.service().reload_errors);
            match outcome {
                Ok(()) => {
                    errors.remove(self.flag);
                    tracing::info!(file, "reloaded");
                }
                Err(reason) => {
                    tracing::error!(file, reason, "not reloaded; the earlier settings stay");
                    errors.insert(self.flag, reason);
                }
            }
        }
    }

    /// Also returns whether a signal asked for it.
    async fn next(&mut self, file: &Path) -> (bool, Result<Source, String>) {
        let Some(watcher) = &mut self.watcher else {
            self.hangup.recv().await;
            return (true, Source::read(file));
        };
        let is_signal = tokio::select! {
            _ = self.hangup.recv() => true,
            () = watcher.changed() => false,
        };
        let is_open = || {
            Err(format!("{} is still open for writing; close it, or send SIGHUP", file.display()))
        };
        (
            is_signal,
            watcher.read_when_saved(is_signal, || Source::read(file)).await.unwrap_or_else(is_open),
        )
    }
}
