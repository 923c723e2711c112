//! Each cgroup's CPU limit and weight, from the files of the cpu controller.

mod cache;
mod controller;
#[cfg(test)]
mod tests;
mod watches;

use super::inventory::Inventory;
use super::{Declaration, DrainReport, ScopeLayout, Source, SourceCost};
use crate::host::Host;
use crate::model::*;
use crate::store::{Subject, Writer};
use cache::Cache;
use controller::{Controller, MICROCORES};
use std::path::Path;
use watches::Watches;

pub const SOURCE: Declaration = Declaration {
    name: "cgroupfs",
    metrics: &[
        gauge("cpu-limit", MICROCORES, "The tightest CPU quota on the cgroup or an ancestor"),
        gauge("cpu-weight", Unit::COUNT, "The CPU weight among its siblings, where 100 is usual"),
    ],
    are_settings: true,
    why_not: |host, _| controller::why_missing(&host.mounts),
    cost: |_, _| SourceCost {
        descriptors: 1,
        bytes: QUEUE_BYTES,
        bytes_per_cgroup: CGROUP_BYTES,
        ..SourceCost::default()
    },
    open: Some(open),
    ..Declaration::DEFAULTS
};

/// A full inotify queue of the kernel's default length.
const QUEUE_BYTES: usize = 1 << 20;
/// Its entry and its watch, and the kernel's inodes for its directory and the files that are read.
const CGROUP_BYTES: usize = 4000;

const fn gauge(name: &'static str, unit: Unit, description: &'static str) -> DeclaredMetric {
    DeclaredMetric { name, native: None, kind: MetricKind::Gauge, unit, description }
}

struct CpuSettings {
    layout: ScopeLayout,
    cache: Cache,
    /// How many cgroups the store has had the settings of.
    written: usize,
}

fn open(layout: ScopeLayout, host: &Host, root: &Path) -> Result<Box<dyn Source>, Cause> {
    let cache = Cache::new(Controller::find(&host.mounts, root)?, Watches::new(&host.procfs));
    Ok(Box::new(CpuSettings { layout, cache, written: 0 }))
}

impl CpuSettings {
    /// Returns why some cgroup's settings are not known.
    fn write(&mut self, inventory: &Inventory, store: &mut Writer) -> Option<Cause> {
        let mut failure = None;
        for (path, series) in inventory.tracked_series() {
            let settings = self.cache.look_up(path).inspect_err(|&error| failure = Some(error));
            let settings = settings.unwrap_or_default();
            let mut row = store.row(Subject::Cgroup(series), &Labels::default());
            for &(event, metric) in &self.layout.declared {
                row.set(event, [settings.limit, settings.weight][metric]);
            }
        }
        self.cache.keep_only_looked_up();
        self.written = inventory.count_tracked();
        failure.map(controller::unreadable)
    }
}

impl Source for CpuSettings {
    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        // The inventory needs watches more: without them it wakes the process twice a second.
        if inventory.is_polling() {
            self.cache.stop_watching();
        }
        self.cache.take_changes();
        // The store keeps a gauge's level until it is set again.
        let has_same_cgroups =
            inventory.started().is_empty() && inventory.count_tracked() == self.written;
        let mut states = self.layout.states();
        if !(has_same_cgroups && self.cache.is_current())
            && let Some(cause) = self.write(inventory, store)
        {
            states.fill(State { status: Status::Partial, cause: Some(cause) });
        }
        DrainReport { states, ..DrainReport::default() }
    }
}
