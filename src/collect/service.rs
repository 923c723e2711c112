//! The collector's thread. It sleeps until a reading is asked for or a cgroup changes.

use super::Collector;
use crate::model::Snapshot;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

type Reply = Box<dyn FnOnce(Arc<Snapshot>) + Send>;

pub struct Handle {
    requests: mpsc::Sender<Reply>,
    wake: Arc<OwnedFd>,
}

impl Handle {
    /// Never blocks. `reply` runs on the collector's thread.
    pub fn request(&self, reply: impl FnOnce(Arc<Snapshot>) + Send + 'static) {
        if self.requests.send(Box::new(reply)).is_ok() {
            // Fails only when the count is full, and then a wake-up is pending anyway.
            rustix::io::write(&self.wake, &1u64.to_ne_bytes()).ok();
        }
    }
}

/// `start` runs on the new thread, since opening thousands of counters takes a while.
pub fn spawn(
    start: impl FnOnce() -> Collector + Send + 'static,
    min_read_interval: Duration,
) -> io::Result<Handle> {
    let wake = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (requests, inbox) = mpsc::channel();
    let handle = Handle { requests, wake: wake.clone() };
    let thread = std::thread::Builder::new().name("collector".into());
    thread.spawn(move || serve(start(), &inbox, &wake, min_read_interval))?;
    Ok(handle)
}

fn serve(
    mut collector: Collector,
    inbox: &mpsc::Receiver<Reply>,
    wake: &OwnedFd,
    shared_for: Duration,
) {
    // Starts the BPF engine's counters, and logs each event's status without waiting for a scrape.
    collector.read();
    let mut latest: Option<(Instant, Arc<Snapshot>)> = None;
    loop {
        wait(&collector, wake);
        // Taken before the changes, so that a reading shows all that happened before its request.
        let replies: Vec<_> = inbox.try_iter().collect();
        collector.follow_changes();
        if replies.is_empty() {
            continue;
        }
        latest.take_if(|(at, _)| at.elapsed() >= shared_for);
        let (_, snapshot) =
            latest.get_or_insert_with(|| (Instant::now(), Arc::new(collector.read())));
        replies.into_iter().for_each(|reply| reply(snapshot.clone()));
    }
}

fn wait(collector: &Collector, wake: &OwnedFd) {
    let (changes, timeout) = collector.cgroups.as_ref().map_or((None, None), |s| s.tree.wait_on());
    let meter = collector.cgroups.as_ref().and_then(|scope| scope.meter.wait_on());
    let sources = [wake.as_fd()].into_iter().chain(changes).chain(meter);
    let mut sources: Vec<_> =
        sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    // An interruption only brings the next look forward.
    poll(&mut sources, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref()).ok();
    rustix::io::read(wake, &mut [0; 8]).ok();
}
