//! Memory traffic and cache occupancy of each cgroup, from the kernel's resctrl filesystem.

mod causes;
mod filesystem;
mod group;
mod ledger;
mod meter;
mod monitor;
mod selection;
mod share;
mod watched;
mod worker;

use super::layout::ScopeLayout;
use super::{Declaration, DrainReport, Source};
use crate::host::Host;
use crate::host::process::{PID_NAMESPACE, is_in_first};
use crate::model::lock;
use crate::model::*;
use crate::source::inventory::Inventory;
use crate::store::Writer;
use ledger::Monitoring;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use selection::Selection;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use strum::{VariantArray, VariantNames};
use worker::Worker;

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
    health: &[
        HealthMetric {
            name: "resctrl_cgroups",
            kind: MetricKind::Gauge,
            unit: Unit::COUNT,
            help: "Counted cgroups that have threads, by whether resctrl monitors them.",
            states: <Monitoring as VariantNames>::VARIANTS,
        },
        HealthMetric::counter(
            "resctrl_gaps",
            "Times that some of a cgroup's memory traffic may have been missed, since it lost its monitoring id or a counter.",
        ),
    ],
    why_not,
    try_access: |host| try_access(&host.resctrl).map(drop),
    open: Some(open),
    tidy_up: Some(remove_groups),
    ..Declaration::DEFAULTS
};

/// Nothing reports a thread that joins a cgroup, so the cgroups are looked at this often.
const BETWEEN_LOOKS: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// A scrape waits for a reading of so many files, for so long. Else it gets the last one.
const FEW_FILES: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// The first statuses should be those of a look.
const LONGEST_WAIT_AT_START: Duration = Duration::from_secs(1);

/// The sources of an old and a new plan share the groups. A freed id cannot be used for seconds, and
/// a new one would not know what its cgroup has in the cache.
static WORKER: Mutex<Weak<Worker>> = Mutex::new(Weak::new());

/// In the order of the metrics.
#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Feature {
    Traffic,
    LocalTraffic,
    Occupancy,
}

impl Feature {
    const TRAFFIC: [Feature; 2] = [Feature::Traffic, Feature::LocalTraffic];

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
    worker: Arc<Worker>,
    timer: OwnedFd,
    is_new: bool,
    /// A reading has been taken for the next flush.
    has_caught_up: bool,
    lags: bool,
}

fn remove_groups() {
    if let Some(worker) = lock(&WORKER).upgrade() {
        worker.close();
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
    let prefix = filesystem::prefix_of(std::process::id() as i32);
    let prefix = prefix.filter(|_| is_in_first(PID_NAMESPACE));
    let prefix = prefix.ok_or_else(causes::needs_host_pids)?;
    rustix::fs::access(root.join("mon_groups"), rustix::fs::Access::WRITE_OK)
        .map_err(|errno| causes::unwritable(root, errno.into()))?;
    Ok(prefix)
}

fn start_timer() -> std::io::Result<OwnedFd> {
    let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
    let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
    let times = Itimerspec { it_interval: BETWEEN_LOOKS, it_value: BETWEEN_LOOKS };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &times)?;
    Ok(timer)
}

fn open(layout: ScopeLayout, host: &Host, hierarchy: &Path) -> Result<Box<dyn Source>, Cause> {
    let prefix = try_access(&host.resctrl)?;
    let timer = start_timer().map_err(causes::cannot_start)?;
    let mut shared = lock(&WORKER);
    let worker = match shared.upgrade() {
        Some(worker) => worker,
        None => Worker::start(host.resctrl.clone(), prefix).map_err(causes::cannot_start)?.into(),
    };
    *shared = Arc::downgrade(&worker);
    Ok(Box::new(ResctrlSource {
        layout,
        hierarchy: hierarchy.into(),
        worker,
        timer,
        is_new: true,
        has_caught_up: false,
        lags: false,
    }))
}

impl ResctrlSource {
    fn hand_over_cgroups(&self, inventory: &Inventory) {
        let features = self.layout.declared.iter().map(|&(_, metric)| Feature::VARIANTS[metric]);
        let traffic = features.filter(|&feature| feature != Feature::Occupancy).collect();
        self.worker.follow(Selection::new(inventory, &self.hierarchy, traffic));
    }
}

impl Source for ResctrlSource {
    fn catch_up(&mut self, since: Instant) -> bool {
        let is_read = self.worker.read(since, Duration::ZERO);
        self.has_caught_up |= is_read;
        is_read
    }

    fn flush(&mut self) {
        let has_caught_up = std::mem::take(&mut self.has_caught_up);
        let is_quick = self.worker.desk().files <= FEW_FILES;
        let is_read = match is_quick {
            true => self.worker.read(Instant::now(), LONGEST_WAIT),
            false => has_caught_up || self.worker.read(Instant::now(), Duration::ZERO),
        };
        self.lags = !is_read;
    }

    fn lags(&self) -> bool {
        self.lags
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        self.hand_over_cgroups(inventory);
        if std::mem::take(&mut self.is_new) {
            self.worker.wait_for_first_look(LONGEST_WAIT_AT_START);
        }
        let mut desk = self.worker.desk();
        let is_stalled = desk.is_stalled();
        desk.ledger.drain(&self.layout, is_stalled, store)
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.timer.as_fd())
    }

    fn follow(&mut self, inventory: &Inventory) {
        if rustix::io::read(&self.timer, &mut [0; 8]).is_ok() {
            self.hand_over_cgroups(inventory);
        }
    }
}
