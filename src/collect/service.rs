//! The collector's thread. It sleeps until a reading is asked for or a cgroup changes.

use super::Collector;
use crate::config::{Config, Source};
use crate::host::CpuEvents;
use crate::model::Snapshot;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::time::Instant;

type Reply<T> = Box<dyn FnOnce(T) + Send>;

enum Request {
    Read { is_fresh: bool, reply: Reply<Arc<Snapshot>> },
    Reload(Box<(Source, Config)>, Reply<Result<(), String>>),
}

/// Its methods never block, and each `reply` runs on the collector's thread.
#[derive(Clone)]
pub struct Handle {
    requests: mpsc::Sender<Request>,
    wake: Arc<OwnedFd>,
}

impl Handle {
    /// Unless `is_fresh`, the reading may be as old as `min_read_interval`.
    pub fn request(&self, is_fresh: bool, reply: impl FnOnce(Arc<Snapshot>) + Send + 'static) {
        self.send(Request::Read { is_fresh, reply: Box::new(reply) });
    }

    pub fn reload(
        &self,
        source: Source,
        config: Config,
        reply: impl FnOnce(Result<(), String>) + Send + 'static,
    ) {
        self.send(Request::Reload(Box::new((source, config)), Box::new(reply)));
    }

    fn send(&self, request: Request) {
        if self.requests.send(request).is_ok() {
            // Fails only when the count is full, and then a wake-up is pending anyway.
            rustix::io::write(&self.wake, &1u64.to_ne_bytes()).ok();
        }
    }
}

/// `start` runs on the new thread, since opening thousands of counters takes a while.
pub fn spawn(
    start: impl FnOnce() -> Collector + Send + 'static,
    cpu_events: CpuEvents,
) -> io::Result<Handle> {
    let wake = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (requests, inbox) = mpsc::channel();
    let handle = Handle { requests, wake: wake.clone() };
    let thread = std::thread::Builder::new().name("collector".into());
    thread.spawn(move || serve(start(), cpu_events, &inbox, &wake))?;
    Ok(handle)
}

fn serve(
    mut collector: Collector,
    mut cpu_events: CpuEvents,
    inbox: &mpsc::Receiver<Request>,
    wake: &OwnedFd,
) {
    // Starts the BPF engine's counters, and logs each event's status without waiting for a scrape.
    collector.read();
    let mut latest: Option<(Instant, Arc<Snapshot>)> = None;
    loop {
        let may_have_news = wait(&collector, &cpu_events, wake);
        // Taken before the changes, so that a reading shows all that happened before its request.
        let requests: Vec<_> = inbox.try_iter().collect();
        collector.follow_changes();
        if may_have_news && let Some(online) = cpu_events.take_change() {
            collector.follow_cpus(online);
        }
        latest.take_if(|(at, _)| at.elapsed() >= collector.config.min_read_interval);
        for request in requests {
            match request {
                Request::Read { is_fresh, reply } => {
                    latest.take_if(|_| is_fresh);
                    let read = || (Instant::now(), Arc::new(collector.read()));
                    reply(latest.get_or_insert_with(read).1.clone());
                }
                Request::Reload(new, reply) => {
                    latest = None;
                    reply(collector.reload(&new.0, new.1));
                }
            }
        }
    }
}

/// Returns whether `cpu_events` may have news.
fn wait(collector: &Collector, cpu_events: &CpuEvents, wake: &OwnedFd) -> bool {
    let cgroups = collector.scopes.cgroups.as_ref();
    let (changes, tree_timeout) = cgroups.map_or((None, None), |scope| scope.tree.wait_on());
    let meter = cgroups.and_then(|scope| scope.meter.wait_on());
    let (uevents, cpu_timeout) = cpu_events.wait_on();
    let sources = [uevents, Some(wake.as_fd()), changes, meter].into_iter().flatten();
    let mut sources: Vec<_> =
        sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let timeout = tree_timeout.into_iter().chain(cpu_timeout).min();
    // An interruption only brings the next look forward.
    poll(&mut sources, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref()).ok();
    rustix::io::read(wake, &mut [0; 8]).ok();
    uevents.is_none() || !sources[0].revents().is_empty()
}
