//! Where counts come from. A source belongs to one plan, keeps no totals, and frees all that it holds
//! when it is dropped. A new kind of measurement is a module with a [`Declaration`] named `SOURCE`,
//! and its line in `register!`.

mod cgroup_bpf;
mod cgroup_perf;
mod cost;
mod counter;
mod declaration;
mod engine;
mod estimate;
mod health;
mod hotplug;
pub mod inventory;
mod layout;
mod lent;
mod missed_counts;
mod per_cpu;
mod proven;
mod rotation;
mod row;
mod spanning;
mod tasks;

macro_rules! register {
    ($($(#[$condition:meta])* $module:ident,)*) => {
        $($(#[$condition])* mod $module;)*
        pub static SOURCES: &[&Declaration] = &[$($(#[$condition])* &$module::SOURCE),*];
    };
}

// Users see this order, so a new source comes after the others.
register! {
    waits,
    resctrl,
    cpu_settings,
    #[cfg(test)]
    declaration_tests,
}

#[cfg(test)]
pub use cgroup_bpf::Attribution;
pub use cgroup_bpf::{BPF_HEALTH, BpfSource, time_switches};
pub use cgroup_perf::PerfSource;
pub use cost::{Cost, cost, descriptors};
pub use declaration::{Declaration, SourceCost, declared_events, in_use, plan, tidy_up};
pub use engine::{EngineChoice, choose_engine, engine_lacks, try_engine};
#[cfg(test)]
pub use health::Health;
pub use layout::ScopeLayout;
pub use per_cpu::PerCpuSource;
pub use proven::{Flushed, judge};
pub use rotation::RotationJitter;
pub use tasks::{TaskSeries, TaskSource};

use crate::host::perf::{ErrorContext, Kernel};
use crate::model::{CreatedCgroup, State};
use crate::source::inventory::{CgroupCounters, Inventory};
use crate::store::Writer;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Instant;

/// A reading is [`flush`](Self::flush), an update of the inventory, and [`drain`](Self::drain). So
/// every cgroup that has flushed counts has its series by the time that they are drained.
pub trait Source: Send {
    /// Takes from the kernel what it has counted up to now.
    fn flush(&mut self) {}

    /// In place of a flush, where only the host is read: renews what this source lends to that scope.
    fn flush_for_host(&mut self) {}

    /// The last flush had only older counts, since a thread of its own takes long to read them.
    fn lags(&self) -> bool {
        false
    }

    /// Has that thread read. Returns whether the next flush will have all counts up to `since`.
    fn catch_up(&mut self, _since: Instant) -> bool {
        true
    }

    /// Gives the id of each cgroup whose own tasks have run in what has been flushed, and for how
    /// many nanoseconds. An id may come more than once.
    fn run_times(&self, _note: &mut dyn FnMut(u64, u64)) {}

    /// For a source with hardware counters, whose counts are their proof.
    fn flushed(&mut self) -> Option<Flushed<'_>> {
        None
    }

    /// Adds what has been flushed to the store.
    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport;

    /// Forgets what has been counted up to now, since the source that it replaces has that.
    fn discard(&mut self) {}

    fn cgroup_counters(&mut self) -> Option<&mut dyn CgroupCounters> {
        None
    }

    /// Readable when [`Self::take_notices`] or [`Self::follow`] has something to do.
    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn take_notices(&mut self) -> Notices {
        Notices::default()
    }

    /// Called between readings, once the inventory is up to date.
    fn follow(&mut self, _: &Inventory) {}
}

/// What a source has to say between readings.
#[derive(Default)]
pub struct Notices {
    pub created: Vec<CreatedCgroup>,
    /// It would lose counts if it had to wait for the next scrape.
    pub needs_drain: bool,
}

/// How a source has fared since the last drain.
#[derive(Default)]
pub struct DrainReport {
    /// For each of its events.
    pub states: Vec<State>,
    /// A group has got no counters, which a new plan may mend.
    pub is_starved: bool,
    /// Groups that count all tasks on a CPU take turns.
    pub is_multiplexed: bool,
    pub read_errors: u64,
    /// For each series of the health metrics that it has declared: a counter's rise, or a gauge's level.
    pub health: Vec<u64>,
}

/// What a source opens its counters with.
#[derive(Clone)]
pub struct Environment {
    pub kernel: Arc<dyn Kernel>,
    pub errors: ErrorContext,
}
