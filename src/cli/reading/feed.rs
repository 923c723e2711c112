//! Where readings come from.

use super::remote::RemoteExporter;
use crate::app::error::Error;
use crate::app::setup::Job;
use crate::cli::args::RemoteArgs;
use crate::derive::Status;
use crate::derive::ratios::Ratio;
use crate::model::ReadRequest;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::sync::{Arc, mpsc};

pub struct Feed {
    /// For people. It has no password.
    pub origin: String,
    read: Box<dyn FnMut() -> Result<Status, Error> + Send>,
    writes_to_host: bool,
}

impl Feed {
    /// For counters that have just been opened.
    pub fn of_new_counters(
        mut read: impl FnMut() -> Result<Status, Error> + Send + 'static,
    ) -> Feed {
        let mut is_first = true;
        let read = move || {
            let mut status = read()?;
            if std::mem::take(&mut is_first) {
                status.fill_in_zeros();
            }
            Ok(status)
        };
        Feed { origin: "this host".into(), read: Box::new(read), writes_to_host: false }
    }

    /// A collector of this process's own.
    pub fn local(job: Job, own_ratios: Arc<[Ratio]>) -> Result<Feed, Error> {
        let (writes_to_host, collector) = (!job.events_that_write().is_empty(), job.spawn()?);
        let feed = Feed::of_new_counters(move || {
            let (reply, snapshot) = mpsc::channel();
            collector.request(ReadRequest::fresh(), move |snapshot| drop(reply.send(snapshot)));
            let stopped = |_| Error::Failed("the collector has stopped".into());
            Ok(Status::of_snapshot(&*snapshot.recv().map_err(stopped)?, &own_ratios))
        });
        Ok(Feed { writes_to_host, ..feed })
    }

    pub fn remote(url: &str, args: &RemoteArgs) -> Result<Feed, Error> {
        let exporter = RemoteExporter::new(url, &args.tls)?;
        let origin = exporter.host().to_owned();
        Ok(Feed { origin, read: Box::new(move || exporter.status()), writes_to_host: false })
    }

    /// For a subcommand that a signal ends. Counters end with the process, but what a source
    /// has written to the host would stay.
    pub fn tidy_at_signal(self) -> Result<Feed, Error> {
        if self.writes_to_host {
            let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
            std::thread::Builder::new().spawn(move || {
                if let Some(number) = signals.forever().next() {
                    crate::source::tidy_up();
                    std::process::exit(128 + number)
                }
            })?;
        }
        Ok(self)
    }

    pub fn read(&mut self) -> Result<Status, Error> {
        (self.read)()
    }
}
