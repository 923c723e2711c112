//! Memory traffic and cache occupancy of each cgroup, from the kernel's resctrl filesystem.

mod filesystem;
mod monitor;

use super::layout::ScopeLayout;
use super::{DrainReport, Source};
use crate::model::{Cause, Labels, ResctrlEvent, ResctrlState, State, Status};
use crate::source::inventory::Inventory;
use crate::store::{SeriesId, Subject, Writer};
use monitor::Monitor;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// Nothing reports a thread that joins a cgroup, so the cgroups are looked at this often.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A look is followed by a pause so many times as long, which bounds its share of a CPU.
const PAUSE_FACTOR: u32 = 100;
/// The kernel gives the first PID namespace this inode.
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The sources of an old and a new plan share the groups. A freed id cannot be used for seconds, and
/// a new one would not know what its cgroup has in the cache.
static MONITOR: Mutex<Weak<Mutex<Monitor>>> = Mutex::new(Weak::new());

pub struct ResctrlSource {
    layout: ScopeLayout,
    hierarchy: PathBuf,
    monitor: Arc<Mutex<Monitor>>,
    timer: OwnedFd,
    next_look: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it before the process ends.
pub fn remove_resctrl_groups() {
    if let Some(monitor) = lock(&MONITOR).upgrade() {
        let mut monitor = lock(&monitor);
        monitor.is_closed = true;
        monitor.cgroups.clear();
    }
}

fn unwritable(root: &Path, errno: rustix::io::Errno) -> Cause {
    Cause::ResctrlUnwritable { root: root.into(), error: errno.into() }
}

impl ResctrlSource {
    /// Writes nothing. Returns how the names of this process's groups start.
    pub fn try_access(root: &Path) -> Result<String, Cause> {
        let namespace = Path::new("/proc/self/ns/pid").metadata().map(|meta| meta.ino());
        let prefix = filesystem::prefix_of(std::process::id() as i32);
        let prefix = prefix.filter(|_| namespace.is_ok_and(|inode| inode == HOST_PID_NAMESPACE));
        let prefix = prefix.ok_or(Cause::ResctrlNeedsHostPids)?;
        rustix::fs::access(root.join("mon_groups"), rustix::fs::Access::WRITE_OK)
            .map_err(|errno| unwritable(root, errno))?;
        Ok(prefix)
    }

    /// `hierarchy` is the directory of the cgroup `/`.
    pub fn open(
        layout: ScopeLayout,
        root: &Path,
        hierarchy: &Path,
    ) -> Result<ResctrlSource, Cause> {
        let prefix = ResctrlSource::try_access(root)?;
        let failed = |errno| unwritable(root, errno);
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags).map_err(failed)?;

        let mut shared = lock(&MONITOR);
        let monitor =
            shared.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(Monitor::new(root, prefix))));
        *shared = Arc::downgrade(&monitor);
        Ok(ResctrlSource {
            layout,
            hierarchy: hierarchy.into(),
            monitor,
            timer,
            next_look: Instant::now(),
        })
    }

    fn look(&mut self, inventory: &Inventory) {
        let started = Instant::now();
        lock(&self.monitor).follow(inventory, &self.hierarchy);
        let pause = PAUSE_FACTOR * started.elapsed();
        self.next_look = Instant::now() + pause;
        let it_value = pause.max(BETWEEN_LOOKS).try_into().unwrap_or_default();
        let once = Itimerspec { it_interval: Default::default(), it_value };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }
}

/// What one series gets of one event.
#[derive(Clone, Copy, Default)]
struct Sum {
    amount: u64,
    has_monitored: bool,
    lacks_some: bool,
}

impl Source for ResctrlSource {
    fn flush(&mut self) {
        lock(&self.monitor).cgroups.values_mut().for_each(|watched| watched.read());
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        if Instant::now() >= self.next_look {
            self.look(inventory);
        }
        let mut monitor = lock(&self.monitor);
        let mut states = Vec::from_iter(self.layout.metrics.events.iter().map(|e| e.state.clone()));
        let mut by_state = [ResctrlState::Monitored, ResctrlState::NoId, ResctrlState::Held]
            .map(|state| (state, 0));
        for (state, count) in &mut by_state {
            *count =
                monitor.cgroups.values().filter(|watched| watched.state == Some(*state)).count();
        }
        let [monitored, no_id, held] = by_state.map(|(_, count)| count);
        let shortfall = monitor.failure.clone().or((no_id > 0).then_some(Cause::ResctrlIdsShort));
        let shortfall = shortfall.or((held > 0).then_some(Cause::ResctrlHeld));

        let group = &self.layout.groups[0];
        for output in &group.outputs {
            let event =
                ResctrlEvent::of(&group.attrs[output.counters[0]]).expect("it is of this class");
            let (mut sums, mut cause) = (BTreeMap::<SeriesId, Sum>::new(), shortfall.clone());
            for watched in monitor.cgroups.values() {
                let fault = &watched.faults[event as usize];
                let is_unread = event == ResctrlEvent::Occupancy && watched.has_unread_group;
                let is_monitored =
                    watched.state == Some(ResctrlState::Monitored) && fault.is_none() && !is_unread;
                cause = cause.or(fault.clone());
                for series in &watched.holders {
                    let (amount, sum) =
                        (watched.amounts[event as usize], sums.entry(*series).or_default());
                    sum.amount +=
                        if is_monitored || event != ResctrlEvent::Occupancy { amount } else { 0 };
                    sum.has_monitored |= is_monitored;
                    sum.lacks_some |= !is_monitored && watched.state.is_some();
                }
            }
            for (series, sum) in sums {
                if !store.has(Subject::Cgroup(series)) {
                    continue;
                }
                // An ended cgroup keeps its final value, if it had one.
                let has_ended =
                    monitor.cgroups.get(&series).is_some_and(|own| own.has_ended_monitored);
                let is_whole = (sum.has_monitored || has_ended) && !sum.lacks_some;
                let mut row = store.row(Subject::Cgroup(series), &Labels::default());
                match event {
                    ResctrlEvent::Occupancy => {
                        row.set(output.event, is_whole.then_some(sum.amount))
                    }
                    _ => row.add(output.event, sum.amount.into(), is_whole),
                }
            }
            if let Some(cause) = cause {
                let status = if monitored > 0 { Status::Partial } else { cause.status() };
                states[output.event] = State { status, cause: Some(cause) };
            }
        }
        monitor.cgroups.retain(|_, watched| {
            watched.amounts = [0; 3];
            watched.is_counted
        });
        DrainReport { states, resctrl_cgroups: Some(by_state), ..DrainReport::default() }
    }

    fn discard(&mut self) {}

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.timer.as_fd())
    }

    fn follow(&mut self, inventory: &Inventory) {
        if rustix::io::read(&self.timer, &mut [0; 8]).is_ok() {
            self.look(inventory);
        }
    }
}
