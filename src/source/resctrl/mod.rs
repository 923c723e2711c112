//! Memory traffic and cache occupancy of each cgroup, from the kernel's resctrl filesystem.

mod causes;
mod filesystem;
mod monitor;

use super::layout::ScopeLayout;
use super::{Declaration, DrainReport, Source};
use crate::host::Host;
use crate::model::*;
use crate::source::inventory::Inventory;
use crate::store::{SeriesId, Subject, Writer};
use monitor::{Monitor, Monitoring};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use strum::{VariantArray, VariantNames};

pub const SOURCE: Declaration = Declaration {
    name: "resctrl",
    component: Component::Uncore,
    metrics: &[
        Feature::Traffic.metric(
            "memory-traffic-bytes",
            "Bytes between the last-level cache and memory, by resctrl",
        ),
        Feature::LocalTraffic.metric(
            "memory-local-traffic-bytes",
            "Bytes between the last-level cache and its own node's memory, by resctrl",
        ),
        Feature::Occupancy.metric(
            "llc-occupancy-bytes",
            "Bytes that the cgroup has in the last-level caches, by resctrl",
        ),
    ],
    health: &[HealthMetric {
        name: "resctrl_cgroups",
        kind: MetricKind::Gauge,
        unit: Unit::COUNT,
        help: "Counted cgroups that have threads, by whether resctrl monitors them.",
        states: Monitoring::VARIANTS,
    }],
    why_not,
    try_access: |host| try_access(&host.resctrl).map(drop),
    open: Some(open),
    tidy_up: Some(remove_groups),
    ..Declaration::DEFAULTS
};

/// Nothing reports a thread that joins a cgroup, so the cgroups are looked at this often.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A look is followed by a pause so many times as long, which bounds its share of a CPU.
const PAUSE_FACTOR: u32 = 100;
/// The kernel gives the first PID namespace this inode.
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The sources of an old and a new plan share the groups. A freed id cannot be used for seconds, and
/// a new one would not know what its cgroup has in the cache.
static MONITOR: Mutex<Weak<Mutex<Monitor>>> = Mutex::new(Weak::new());

/// In the order of the metrics.
#[derive(Clone, Copy, PartialEq, Eq, Hash, VariantArray)]
enum Feature {
    Traffic,
    LocalTraffic,
    Occupancy,
}

impl Feature {
    /// The kernel's name for it.
    const fn file(self) -> &'static str {
        ["mbm_total_bytes", "mbm_local_bytes", "llc_occupancy"][self as usize]
    }

    const fn metric(self, name: &'static str, description: &'static str) -> DeclaredMetric {
        let is_level = matches!(self, Feature::Occupancy);
        let kind = if is_level { MetricKind::Gauge } else { MetricKind::Counter };
        DeclaredMetric { name, native: Some(self.file()), kind, unit: Unit::BYTES, description }
    }
}

struct ResctrlSource {
    layout: ScopeLayout,
    hierarchy: PathBuf,
    monitor: Arc<Mutex<Monitor>>,
    timer: OwnedFd,
    next_look: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove_groups() {
    if let Some(monitor) = lock(&MONITOR).upgrade() {
        let mut monitor = lock(&monitor);
        monitor.is_closed = true;
        monitor.cgroups.clear();
    }
}

fn why_not(host: &Host, metric: usize) -> Option<Cause> {
    let (info, file) = (host.resctrl.join("info"), Feature::VARIANTS[metric].file());
    if !info.exists() {
        return Some(causes::not_mounted(&host.resctrl));
    }
    let features = std::fs::read_to_string(info.join("L3_MON/mon_features")).unwrap_or_default();
    let is_listed = features.lines().any(|feature| feature == file);
    (!is_listed).then(|| Cause::NotInCatalog(format!("this CPU's resctrl has no {file}")))
}

/// Writes nothing. Returns how the names of this process's groups start.
fn try_access(root: &Path) -> Result<String, Cause> {
    let namespace = Path::new("/proc/self/ns/pid").metadata().map(|meta| meta.ino());
    let prefix = filesystem::prefix_of(std::process::id() as i32);
    let prefix = prefix.filter(|_| namespace.is_ok_and(|inode| inode == HOST_PID_NAMESPACE));
    let prefix = prefix.ok_or_else(causes::needs_host_pids)?;
    rustix::fs::access(root.join("mon_groups"), rustix::fs::Access::WRITE_OK)
        .map_err(|errno| causes::unwritable(root, errno.into()))?;
    Ok(prefix)
}

fn open(layout: ScopeLayout, host: &Host, hierarchy: &Path) -> Result<Box<dyn Source>, Cause> {
    let (root, flags) = (&host.resctrl, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK);
    let prefix = try_access(root)?;
    let timer = timerfd_create(TimerfdClockId::Monotonic, flags)
        .map_err(|errno| causes::unwritable(root, errno.into()))?;

    let mut shared = lock(&MONITOR);
    let monitor =
        shared.upgrade().unwrap_or_else(|| Arc::new(Mutex::new(Monitor::new(root, prefix))));
    *shared = Arc::downgrade(&monitor);
    let (hierarchy, next_look) = (hierarchy.into(), Instant::now());
    Ok(Box::new(ResctrlSource { layout, hierarchy, monitor, timer, next_look }))
}

impl ResctrlSource {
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
        let mut states = self.layout.states();
        let in_state = |state| monitor.cgroups.values().filter(|w| w.state == Some(state)).count();
        let health @ [monitored, no_id, held] =
            [Monitoring::Monitored, Monitoring::NoId, Monitoring::Held]
                .map(|state| in_state(state) as u64);
        let shortfall = monitor.failure.clone().or((no_id > 0).then(causes::too_few_ids));
        let shortfall = shortfall.or((held > 0).then(causes::held));

        for &(column, metric) in &self.layout.declared {
            let event = Feature::VARIANTS[metric];
            let (mut sums, mut cause) = (BTreeMap::<SeriesId, Sum>::new(), shortfall.clone());
            for watched in monitor.cgroups.values() {
                let fault = &watched.faults[event as usize];
                let is_unread = event == Feature::Occupancy && watched.has_unread_group;
                let is_monitored =
                    watched.state == Some(Monitoring::Monitored) && fault.is_none() && !is_unread;
                cause = cause.or(fault.clone());
                for series in &watched.holders {
                    let (amount, sum) =
                        (watched.amounts[event as usize], sums.entry(*series).or_default());
                    sum.amount +=
                        if is_monitored || event != Feature::Occupancy { amount } else { 0 };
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
                    Feature::Occupancy => row.set(column, is_whole.then_some(sum.amount)),
                    _ => row.add(column, sum.amount.into(), is_whole),
                }
            }
            if let Some(cause) = cause {
                let status = if monitored > 0 { Status::Partial } else { cause.status() };
                states[column] = State { status, cause: Some(cause) };
            }
        }
        monitor.cgroups.retain(|_, watched| {
            watched.amounts = [0; 3];
            watched.is_counted
        });
        DrainReport { states, health: health.into(), ..DrainReport::default() }
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.timer.as_fd())
    }

    fn follow(&mut self, inventory: &Inventory) {
        if rustix::io::read(&self.timer, &mut [0; 8]).is_ok() {
            self.look(inventory);
        }
    }
}
