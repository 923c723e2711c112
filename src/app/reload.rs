//! Reloads a config file when it changes, and on SIGHUP.

use super::watch::FileWatcher;
use crate::config::ConfigFile;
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
    /// Call this before the file is first read, or a change between the two would be missed.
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

    /// Never returns. `first` is the config in use. If `apply` fails, it must change nothing.
    pub async fn run(
        mut self,
        first: ConfigFile,
        reporter: &Reporter,
        mut apply: impl AsyncFnMut(ConfigFile) -> Result<(), String>,
    ) {
        let Some(file) = self.file.take() else { return std::future::pending().await };
        let is_empty = |saved: &ConfigFile| saved.text().trim().is_empty();
        let (mut running_is_empty, mut last_read) = (is_empty(&first), Ok(first));
        loop {
            let (is_signal, contents) = self.next_contents(&file).await;
            if !is_signal && contents == last_read {
                continue;
            }
            last_read = contents.clone();
            let outcome = match contents {
                Ok(saved) if is_empty(&saved) && !running_is_empty => Err(format!(
                    "{} is empty, as in the middle of a save; `{{}}` asks for the defaults",
                    file.display()
                )),
                Ok(saved) => {
                    let was_empty = is_empty(&saved);
                    apply(saved).await.inspect(|()| running_is_empty = was_empty)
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

    /// Waits for a change or for SIGHUP, and reads the file. The flag is true after SIGHUP.
    async fn next_contents(&mut self, file: &Path) -> (bool, Result<ConfigFile, String>) {
        let Some(watcher) = &mut self.watcher else {
            self.hangup.recv().await;
            return (true, ConfigFile::read(file));
        };
        let is_signal = tokio::select! {
            _ = self.hangup.recv() => true,
            () = watcher.changed() => false,
        };
        let still_open = || {
            Err(format!("{} is still open for writing; close it, or send SIGHUP", file.display()))
        };
        (
            is_signal,
            watcher
                .read_when_saved(is_signal, || ConfigFile::read(file))
                .await
                .unwrap_or_else(still_open),
        )
    }
}
