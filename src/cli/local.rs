//! A collector that a subcommand runs for as long as it watches.

use super::Error;
use crate::model::{ReadRequest, Snapshot};
use crate::runtime::Handle;
use crate::setup::Job;
use crate::source::remove_resctrl_groups;
use std::sync::{Arc, mpsc};
use tokio::signal::unix::{SignalKind, signal};

pub struct LocalCollector(Handle);

impl LocalCollector {
    pub fn start(job: Job) -> Result<LocalCollector, Error> {
        if job.uses_resctrl() {
            remove_resctrl_groups_at_signal()?;
        }
        job.spawn().map(LocalCollector)
    }

    pub fn read(&self) -> Result<Arc<Snapshot>, Error> {
        let (reply, snapshot) = mpsc::channel();
        self.0.request(ReadRequest::Fresh, move |snapshot| drop(reply.send(snapshot)));
        snapshot.recv().map_err(|_| Error::Failed("the collector has stopped".into()))
    }
}

/// Counters end with the process, but these groups would stay.
fn remove_resctrl_groups_at_signal() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for number in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        let mut signals = runtime.block_on(async { signal(SignalKind::from_raw(number)) })?;
        runtime.spawn(async move {
            signals.recv().await;
            remove_resctrl_groups();
            std::process::exit(128 + number)
        });
    }
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .map(drop)
}
