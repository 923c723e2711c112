//! The `bpf` engine: one counter for each event and CPU, whose rises a program charges to cgroups.

mod attribution;
mod lineage;

pub use attribution::Attribution;

use super::health::Health;
use super::hotplug::HotplugWatch;
use super::layout::ScopeLayout;
use super::missed_counts::MissedCounts;
use super::{DrainReport, Environment, Notices, Source};
use crate::catalog::{CPU_CLOCK, TASK_CLOCK, is_metric};
use crate::config::CgroupConfig;
use crate::host::Host;
use crate::host::perf::bpf::{
    Charger, Charges, GroupCounters, LoadError, MAX_COUNTERS, MAX_GROUPS, Setup, Sizes,
    is_locked_down,
};
use crate::host::perf::{CounterGroup, Errno, ErrorContext, GroupKind, SharedKernel};
use crate::model::{Attr, BpfErrors, Cause, PmuClass, SchedulerTime, Scope, TYPE_SOFTWARE};
use crate::plan::{Group, Plan};
use crate::source::inventory::Inventory;
use crate::store::Writer;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub struct BpfSource {
    layout: ScopeLayout,
    environment: Environment,
    charger: Charger,
    attribution: Attribution,
    cpus: Vec<CpuCounters>,
    hotplug: HotplugWatch,
    flushed: Charges,
    pub missed: Arc<MissedCounts>,
    health: Health,
    /// As of the last drain.
    errors: BpfErrors,
}

struct CpuCounters {
    cpu: u32,
    /// The program charges what runs there. The scheduler's times need no more than that.
    is_started: bool,
    /// For each group of the layout; `None` where it is not open.
    groups: Vec<Option<Box<dyn CounterGroup>>>,
}

impl BpfSource {
    /// Also returns the environment in which the host scope gets the same counters.
    pub fn open(
        plan: &Plan,
        config: &CgroupConfig,
        host: &Host,
        environment: &Environment,
    ) -> Result<(BpfSource, Environment), Cause> {
        let layout = ScopeLayout::new(Scope::Cgroup, plan);
        let (cpus, attribution) = (layout.cpus(), Attribution::new(&layout, config.per_cpu));
        let sizes = BpfSource::sizes(plan, config);
        if !sizes.fits_the_program() {
            let (groups, counters) = (sizes.widths.len(), sizes.widths.iter().sum());
            return Err(Cause::BpfGroupLimit {
                most: [MAX_GROUPS, MAX_COUNTERS],
                groups,
                counters,
            });
        }
        let sharing = host.cpus.iter().filter(|_| plan.counts(SchedulerTime::SmtShared));
        let setup = Setup {
            followers: followers(&plan.of_scope(Scope::Cgroup).groups),
            siblings: sharing.filter_map(|c| Some((c.number, c.siblings.iter().next()?))).collect(),
            counts_all_cpus: cpus == host.online(),
        };
        let charger =
            Charger::load(&sizes, &setup).map_err(|error| explain(error, &environment.errors))?;

        let shared = plan
            .groups
            .iter()
            .filter(|group| group.class().is_of_perf() && plan.scope_of(group) != Scope::Uncore);
        let shared = shared.map(|group| {
            (
                with_clock(&group.attrs(), charger.uses_clocks && group.is_hardware()),
                group.cpus.clone(),
            )
        });
        let kernel = Arc::new(SharedKernel::new(environment.kernel.clone(), shared.collect()));
        let environment = Environment { kernel, ..environment.clone() };
        let closed = |cpu| CpuCounters {
            cpu,
            is_started: false,
            groups: layout.groups.iter().map(|_| None).collect(),
        };
        let mut source = BpfSource {
            cpus: cpus.iter().map(closed).collect(),
            hotplug: HotplugWatch::new(&cpus, &*environment.kernel),
            health: Health::new(&layout),
            layout,
            environment: environment.clone(),
            charger,
            flushed: attribution.no_charges(),
            missed: Arc::default(),
            attribution,
            errors: BpfErrors::default(),
        };
        source.open_closed();
        Ok((source, environment))
    }

    /// Loads the program to see whether it can count waits.
    pub fn try_waits(errors: &ErrorContext) -> Result<(), Cause> {
        let can_count = Charger::can_count_waits().map_err(|error| explain(error, errors))?;
        can_count.then_some(()).ok_or(Cause::NoSchedInfo)
    }

    pub fn sizes(plan: &Plan, config: &CgroupConfig) -> Sizes {
        let groups = plan.of_scope(Scope::Cgroup).groups;
        Sizes {
            widths: groups.iter().map(|group| group.attrs().len()).collect(),
            cpus: groups.iter().flat_map(|group| group.cpus.iter()).max().unwrap_or(0) + 1,
            by_cpu: config.per_cpu,
            cgroup_limit: config.limit,
            counts_waits: groups.iter().any(|group| group.class() == PmuClass::Scheduler),
        }
    }

    fn open_closed(&mut self) {
        for index in 0..self.cpus.len() {
            for (group, errno) in self.open_on_cpu(index) {
                let cause = self.layout.explain(group, errno, &self.environment.errors);
                cause.inspect(|cause| self.health.note_problem(&self.layout.groups[group], cause));
            }
        }
        for (index, group) in self.layout.groups.iter().enumerate() {
            let is_of_scheduler = group.class == PmuClass::Scheduler;
            let is_open = |cpu: &CpuCounters| {
                cpu.groups[index].is_some() || is_of_scheduler && cpu.is_started
            };
            match self.cpus.iter().any(is_open) {
                true if is_of_scheduler && !self.charger.counts_waits => {
                    self.health.note_problem(group, &Cause::NoSchedInfo)
                }
                true => self.health.note_open(group),
                false => {}
            }
        }
    }

    /// Opens what is closed on one CPU, and returns the groups that failed.
    fn open_on_cpu(&mut self, index: usize) -> Vec<(usize, Errno)> {
        let CpuCounters { cpu, is_started, groups } = &mut self.cpus[index];
        let (mut opened, mut failures) = (Vec::new(), Vec::new());
        let mut unstarted = None;
        for (index, group) in self.layout.groups.iter().enumerate() {
            if group.class == PmuClass::Scheduler {
                unstarted = (!*is_started).then_some(index);
            } else if groups[index].is_none() && group.cpus.contains(*cpu) {
                let attrs =
                    with_clock(&group.attrs, self.charger.uses_clocks && group.is_hardware());
                match self.environment.kernel.open(&attrs, *cpu, GroupKind::AllTasks) {
                    Ok(counters) => opened.push((index, counters)),
                    Err(error) => failures.push((index, error.errno)),
                }
            }
        }
        if !opened.is_empty() || unstarted.is_some() {
            let counters = opened
                .iter()
                .map(|(group, open)| GroupCounters { group: *group, counters: open.descriptors() });
            match self.charger.set_counters(*cpu, counters) {
                Ok(()) => {
                    *is_started = true;
                    opened.into_iter().for_each(|(group, open)| groups[group] = Some(open));
                }
                // The CPU has just gone offline.
                Err(Errno::NXIO) => {}
                Err(errno) => {
                    let failed = opened.iter().map(|(group, _)| *group).chain(unstarted);
                    failures.extend(failed.map(|group| (group, errno)));
                }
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
        self.errors.with(before, u64::saturating_sub)
    }
}

/// The group and the place in it of each counter that the kernel need not be asked to update. Reading
/// `slots` updates all top-down metrics, and a software event adds to its total as it happens.
fn followers(groups: &[Group]) -> Vec<(usize, usize)> {
    let mut followers = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let attrs = group.attrs();
        for member in &group.members {
            let follows = |attr: &Attr| match member.encoding.leader {
                Some(slots) => slots == attrs[0] && is_metric(attr.config[0]),
                None if attr.kind == TYPE_SOFTWARE => {
                    ![CPU_CLOCK, TASK_CLOCK].contains(&attr.config[0])
                }
                None => false,
            };
            let own = member.encoding.attrs().filter(follows);
            let places = own.filter_map(|attr| attrs.iter().position(|other| *other == attr));
            followers.extend(places.map(|place| (index, place)));
        }
    }
    followers
}

/// A software group always runs, and needs no clock.
fn with_clock(attrs: &[Attr], needs_clock: bool) -> Vec<Attr> {
    attrs.iter().copied().chain(needs_clock.then(|| Attr::new(TYPE_SOFTWARE, CPU_CLOCK))).collect()
}

fn explain(error: LoadError, errors: &ErrorContext) -> Cause {
    let LoadError { errno, is_from_verifier, cause } = error;
    match errno {
        Some(Errno::PERM) => Cause::BpfDenied(cause),
        Some(Errno::ACCESS) if !is_from_verifier => Cause::BpfDenied(cause),
        Some(Errno::NOSYS) if errors.calls.has_bpf => Cause::BpfDenied(cause),
        Some(Errno::NOMEM) => Cause::BpfOutOfMemory(cause),
        Some(errno @ (Errno::MFILE | Errno::NFILE)) => errors.explain_cgroup(errno),
        _ if is_from_verifier && is_locked_down() => Cause::BpfLockedDown,
        _ => Cause::BpfUnsupported(cause),
    }
}

impl Source for BpfSource {
    fn flush(&mut self) {
        let counting = self.cpus.iter().filter(|cpu| cpu.is_started);
        if let Err(errno) = self.charger.drain(counting.map(|c| c.cpu), &mut self.flushed) {
            self.health.report.read_errors += 1;
            let cause = Cause::BpfMapUnreadable(errno.into());
            self.layout.groups.iter().for_each(|group| self.health.note_problem(group, &cause));
        }
        self.missed.set(&self.flushed, &self.layout);
    }

    fn run_times(&self, note: &mut dyn FnMut(u64, u64)) {
        self.attribution.run_times(&self.flushed, note);
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        self.attribution.write(&self.flushed, &self.layout, inventory, store, &mut self.health);
        self.flushed.clear();
        let changed = self.hotplug.changed_cpus(&*self.environment.kernel);
        for cpu in self.cpus.iter_mut().filter(|cpu| changed.contains(cpu.cpu)) {
            cpu.is_started = false;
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
        self.missed.set(&self.flushed, &self.layout);
        self.errors = self.charger.errors();
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.charger.notices())
    }

    fn take_notices(&mut self) -> Notices {
        Notices { created: self.charger.take_created(), needs_drain: self.charger.is_half_full() }
    }
}
