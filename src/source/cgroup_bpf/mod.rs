//! The `bpf` engine: one counter for each event and CPU, whose rises a program charges to cgroups.

mod attribution;

pub use attribution::Attribution;

use super::health::Health;
use super::hotplug::HotplugWatch;
use super::layout::ScopeLayout;
use super::{DrainReport, Environment, Notices, Source};
use crate::catalog::CPU_CLOCK;
use crate::config::CgroupConfig;
use crate::inventory::Inventory;
use crate::model::Scope;
use crate::model::{Attr, BpfErrors, Cause, TYPE_SOFTWARE};
use crate::perf::bpf::{Charge, Charger, ChunkCounters, LoadError, MAX_CHUNKS, Sizes};
use crate::perf::{CounterGroup, Errno, GroupKind, SharedKernel};
use crate::plan::Plan;
use crate::store::Writer;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

/// The map has room for twice `cgroups.limit`, since ancestors and unselected cgroups need some.
const MIN_CGROUPS: usize = 4096;
/// About 20 MiB of kernel memory for each of the two maps.
const MAX_ENTRIES: usize = 1 << 17;

pub struct BpfSource {
    layout: ScopeLayout,
    environment: Environment,
    charger: Charger,
    attribution: Attribution,
    cpus: Vec<CpuCounters>,
    hotplug: HotplugWatch,
    flushed: Vec<Charge>,
    health: Health,
    /// As of the last drain.
    errors: BpfErrors,
}

struct CpuCounters {
    cpu: u32,
    /// For each group of the layout; `None` where it is not open.
    groups: Vec<Option<Box<dyn CounterGroup>>>,
}

impl BpfSource {
    /// Also returns the environment in which the host scope gets the same counters.
    pub fn open(
        plan: &Plan,
        config: &CgroupConfig,
        environment: &Environment,
    ) -> Result<(BpfSource, Environment), Cause> {
        let layout = ScopeLayout::new(Scope::Cgroup, plan);
        let (cpus, attribution) = (layout.cpus(), Attribution::new(&layout, config.per_cpu));
        let chunks = attribution.chunks();
        if chunks.len() > MAX_CHUNKS {
            return Err(Cause::BpfGroupLimit { most: MAX_CHUNKS, groups: chunks.len() });
        }
        let rows = if config.per_cpu { cpus.iter().count() } else { 1 };
        let entries = config.limit.saturating_mul(2).max(MIN_CGROUPS).saturating_mul(rows);
        let sizes = Sizes {
            widths: chunks.iter().map(|chunk| chunk.counters.len() as u8).collect(),
            cpus: cpus.iter().last().unwrap_or(0) + 1,
            by_cpu: config.per_cpu,
            capacity: entries.saturating_mul(chunks.len()).min(MAX_ENTRIES) as u32,
        };
        let charger = Charger::load(&sizes).map_err(|error| explain(error, environment))?;

        let shared = plan.groups.iter().filter(|group| plan.scope_of(group) != Scope::Uncore);
        let shared = shared.map(|group| {
            (
                with_clock(&group.attrs(), charger.uses_clocks && group.is_hardware()),
                group.cpus.clone(),
            )
        });
        let kernel = Arc::new(SharedKernel::new(environment.kernel.clone(), shared.collect()));
        let environment = Environment { kernel, ..environment.clone() };
        let closed =
            |cpu| CpuCounters { cpu, groups: layout.groups.iter().map(|_| None).collect() };
        let mut source = BpfSource {
            cpus: cpus.iter().map(closed).collect(),
            hotplug: HotplugWatch::new(&cpus, &*environment.kernel),
            health: Health::new(&layout),
            layout,
            environment: environment.clone(),
            charger,
            attribution,
            flushed: Vec::new(),
            errors: BpfErrors::default(),
        };
        source.open_closed();
        Ok((source, environment))
    }

    fn open_closed(&mut self) {
        for index in 0..self.cpus.len() {
            for (group, errno) in self.open_on_cpu(index) {
                let cause = self.layout.explain(group, errno, &self.environment.errors);
                cause.inspect(|cause| self.health.note_problem(&self.layout.groups[group], cause));
            }
        }
        for (index, group) in self.layout.groups.iter().enumerate() {
            if self.cpus.iter().any(|cpu| cpu.groups[index].is_some()) {
                self.health.note_open(group);
            }
        }
    }

    /// Opens what is closed on one CPU, and returns the groups that failed.
    fn open_on_cpu(&mut self, index: usize) -> Vec<(usize, Errno)> {
        let CpuCounters { cpu, groups } = &mut self.cpus[index];
        let (mut opened, mut failures) = (Vec::new(), Vec::new());
        for (index, group) in self.layout.groups.iter().enumerate() {
            if groups[index].is_none() && group.cpus.contains(*cpu) {
                let attrs =
                    with_clock(&group.attrs, self.charger.uses_clocks && group.is_hardware());
                match self.environment.kernel.open(&attrs, *cpu, GroupKind::AllTasks) {
                    Ok(counters) => opened.push((index, counters)),
                    Err(error) => failures.push((index, error.errno)),
                }
            }
        }
        if !opened.is_empty() {
            let descriptors: Vec<_> =
                opened.iter().map(|(group, open)| (*group, open.descriptors())).collect();
            let chunks =
                self.attribution.chunks().iter().enumerate().filter_map(|(index, chunk)| {
                    let (_, all) = descriptors.iter().find(|(group, _)| *group == chunk.group)?;
                    let clock = all.get(self.layout.groups[chunk.group].attrs.len()).copied();
                    Some(ChunkCounters {
                        chunk: index,
                        counters: &all[chunk.counters.clone()],
                        clock,
                    })
                });
            match self.charger.set_counters(*cpu, chunks) {
                Ok(()) => opened.into_iter().for_each(|(group, open)| groups[group] = Some(open)),
                // The CPU has just gone offline.
                Err(Errno::NXIO) => {}
                Err(errno) => failures.extend(opened.iter().map(|(group, _)| (*group, errno))),
            }
        }
        failures
    }

    /// Those since the last call.
    fn take_errors(&mut self) -> BpfErrors {
        let before = std::mem::replace(&mut self.errors, self.charger.errors());
        if before.map_full == 0 && self.errors.map_full > 0 {
            let remedy = "raise cgroups.limit, which sizes it, and give the exporter CPU time";
            tracing::warn!(remedy, "the BPF map was full, so some cgroups' work is unattributed");
        }
        BpfErrors {
            map_full: self.errors.map_full - before.map_full,
            missed_switches: self.errors.missed_switches - before.missed_switches,
        }
    }
}

/// A software group always runs, and needs no clock.
fn with_clock(attrs: &[Attr], needs_clock: bool) -> Vec<Attr> {
    attrs.iter().copied().chain(needs_clock.then(|| Attr::new(TYPE_SOFTWARE, CPU_CLOCK))).collect()
}

fn explain(LoadError { errno, cause }: LoadError, environment: &Environment) -> Cause {
    match errno {
        Some(Errno::PERM) => Cause::BpfDenied(cause),
        Some(Errno::NOMEM) => Cause::BpfOutOfMemory(cause),
        Some(errno @ (Errno::MFILE | Errno::NFILE)) => environment.errors.explain_cgroup(errno),
        _ => Cause::BpfUnsupported(cause),
    }
}

impl Source for BpfSource {
    fn flush(&mut self) {
        let counting = self.cpus.iter().filter(|cpu| cpu.groups.iter().any(Option::is_some));
        if let Err(errno) = self.charger.drain(counting.map(|c| c.cpu), &mut self.flushed) {
            self.health.report.read_errors += 1;
            let cause = Cause::BpfMapUnreadable(errno.into());
            self.layout.groups.iter().for_each(|group| self.health.note_problem(group, &cause));
        }
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        let charges = std::mem::take(&mut self.flushed);
        self.attribution.write(&charges, &self.layout, inventory, store, &mut self.health);
        let changed = self.hotplug.changed_cpus(&*self.environment.kernel);
        for cpu in self.cpus.iter_mut().filter(|cpu| changed.contains(cpu.cpu)) {
            cpu.groups.fill_with(|| None);
        }
        self.open_closed();
        self.health.report.bpf_errors = self.take_errors();
        self.health.finish(&self.layout)
    }

    fn discard(&mut self) {
        self.charger.take_created();
        self.flush();
        self.flushed.clear();
        self.errors = self.charger.errors();
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.charger.notices())
    }

    fn take_notices(&mut self) -> Notices {
        Notices { created: self.charger.take_created(), needs_drain: self.charger.is_half_full() }
    }
}
