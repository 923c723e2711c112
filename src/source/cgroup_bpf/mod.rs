//! The `bpf` engine: one counter for each event and CPU, whose rises a program charges to cgroups.

mod attribution;
mod counters;
mod lineage;
mod switch_cost;
mod windows;

pub use attribution::Attribution;
pub use switch_cost::time_switches;

use super::health::Health;
use super::hotplug::HotplugWatch;
use super::layout::ScopeLayout;
use super::lent::LentCounts;
use super::{DrainReport, Environment, Flushed, Notices, Source, waits};
use crate::catalog::CPU_CLOCK;
use crate::config::CgroupConfig;
use crate::host::Host;
use crate::host::perf::bpf::{
    Charger, Charges, Counter, GroupCounters, LoadError, MAX_COUNTERS, MAX_GROUPS, Setup, Sizes,
    TALLIES, is_locked_down, word,
};
use crate::host::perf::{CounterGroup, Errno, ErrorContext, GroupKind, SharedKernel};
use crate::model::{Attr, Cause, HealthMetric, Placement, PmuClass, Scope, TYPE_SOFTWARE, Unit};
use crate::plan::Plan;
use crate::source::inventory::Inventory;
use crate::store::{Metrics, Writer};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

/// How often it could not tell which cgroup a count belongs to, and what it has cost. In the order of
/// [`Charger::tallies`].
pub static BPF_HEALTH: [HealthMetric; TALLIES] = [
    HealthMetric::counter(
        "bpf_map_full",
        "Times that a cgroup's counts found no room in the BPF map, and were left unattributed.",
    ),
    HealthMetric::counter(
        "bpf_missed_switches",
        "Switches between cgroups that the kernel did not report, so that two turns were charged as one.",
    ),
    HealthMetric::counter(
        "bpf_lost_waits",
        "Waits for a CPU of which a part could not be measured, and was left out.",
    ),
    HealthMetric::counter(
        "bpf_evicted_pairs",
        "Times that a light pair of cgroups lost its wait to make room for another pair.",
    ),
    HealthMetric {
        unit: Unit::NANOSECONDS,
        ..HealthMetric::counter(
            "switch_overhead_seconds",
            "CPU time that the BPF programs have taken from the workloads. On a busy CPU it is sampled.",
        )
    },
    HealthMetric::counter("switches", "Context switches at which the BPF program has run."),
    HealthMetric {
        unit: Unit::NANOSECONDS,
        ..HealthMetric::counter(
            "switch_reading_seconds",
            "The part of the overhead that went to reading hardware counters, which cgroups.overhead_budget bounds.",
        )
    },
    HealthMetric::counter(
        "switch_readings",
        "Times that the BPF program has read the hardware counters.",
    ),
];

pub struct BpfSource {
    layout: ScopeLayout,
    environment: Environment,
    charger: Charger,
    attribution: Attribution,
    cpus: Vec<CpuCounters>,
    hotplug: HotplugWatch,
    flushed: Charges,
    /// For each counter of each group.
    kinds: Vec<Vec<Counter>>,
    pub lent: Arc<LentCounts>,
    health: Health,
    /// As of the last drain.
    tallies: [u64; TALLIES],
}

struct CpuCounters {
    cpu: u32,
    /// The program charges what runs there. The scheduler's times need no more than that.
    is_started: bool,
    /// For each group of the layout.
    groups: Vec<Result<Box<dyn CounterGroup>, Errno>>,
}

/// Why a group is not open on a CPU that it is not for, or that is offline.
const NO_CPU: Errno = Errno::NODEV;

impl BpfSource {
    /// Also returns the environment in which the host scope gets the same counters.
    pub fn open(
        plan: &Plan,
        config: &CgroupConfig,
        host: &Host,
        environment: &Environment,
    ) -> Result<(BpfSource, Environment), Cause> {
        let mut layout = ScopeLayout::of_engine(plan);
        let (cpus, attribution) = (layout.cpus.clone(), Attribution::new(&layout, config.per_cpu));
        let sizes = BpfSource::sizes(&layout, config);
        if !sizes.fits_the_program() {
            let (groups, counters) = (sizes.widths.len(), sizes.counters());
            return Err(Cause::BpfGroupLimit {
                most: [MAX_GROUPS, MAX_COUNTERS],
                groups,
                counters,
            });
        }
        let words = Vec::from_iter(layout.declared.iter().map(|(_, metric)| *metric));
        let sharing = host.cpus.iter().filter(|_| words.contains(&word::SMT_SHARED));
        let setup = Setup {
            counters: counters::kinds(plan),
            budget: config.overhead_budget,
            may_pass_over: counters::is_still_in_sleep(plan),
            siblings: sharing.filter_map(|c| Some((c.number, c.siblings.iter().next()?))).collect(),
            counts_all_cpus: cpus == host.online(),
            words,
            may_time_handlers: waits::may_time_handlers(plan),
            has_ticks: host.tickless.within(Some(&cpus)).is_empty(),
        };
        let charger =
            Charger::load(&sizes, &setup).map_err(|error| explain(error, &environment.errors))?;
        fit_to_kernel(&mut layout, &charger, setup.may_time_handlers);

        let shared = plan.groups.iter().filter(|group| plan.scope_of(group) != Scope::Uncore);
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
            groups: layout.groups.iter().map(|_| Err(NO_CPU)).collect(),
        };
        let mut source = BpfSource {
            cpus: cpus.iter().map(closed).collect(),
            hotplug: HotplugWatch::new(&cpus, &*environment.kernel),
            health: Health::new(&layout),
            lent: Arc::new(LentCounts::new(&layout)),
            layout,
            environment: environment.clone(),
            charger,
            flushed: attribution.no_charges(),
            kinds: setup.counters,
            attribution,
            tallies: [0; TALLIES],
        };
        source.open_closed();
        Ok((source, environment))
    }

    /// Loads the program to see whether it can count waits.
    pub fn try_waits(errors: &ErrorContext) -> Result<(), Cause> {
        let features = Charger::try_features().map_err(|error| explain(error, errors))?;
        features.has_waits.then_some(()).ok_or(Cause::NoSchedInfo)
    }

    /// With what the kernel has turned out to lack.
    pub fn metrics(&self) -> Metrics {
        self.layout.metrics.clone()
    }

    pub fn sizes(layout: &ScopeLayout, config: &CgroupConfig) -> Sizes {
        Sizes {
            widths: widths(layout).collect(),
            cpus: layout.cpus.iter().max().unwrap_or(0) + 1,
            by_cpu: config.per_cpu,
            cgroup_limit: config.limit,
            counts_waits: !layout.declared.is_empty(),
            has_windows: config.overhead_budget.is_some()
                && layout.groups.iter().any(|g| g.is_hardware()),
        }
    }

    fn open_closed(&mut self) {
        (0..self.cpus.len()).for_each(|index| self.open_on_cpu(index));
        for (index, group) in self.layout.groups.iter().enumerate() {
            if self.cpus.iter().any(|cpu| cpu.groups[index].is_ok()) {
                self.health.note_open(group.events());
            }
        }
        if self.cpus.iter().any(|cpu| cpu.is_started) {
            self.health.note_open(self.layout.declared.iter().map(|(event, _)| *event));
        }
    }

    /// Opens what is closed on one CPU.
    fn open_on_cpu(&mut self, index: usize) {
        let CpuCounters { cpu, is_started, groups } = &mut self.cpus[index];
        let Environment { kernel, errors } = &self.environment;
        let (mut opened, mut failures) = (Vec::new(), Vec::new());
        for (index, group) in self.layout.groups.iter().enumerate() {
            if groups[index].is_err() && group.cpus.contains(*cpu) {
                let Charger { features, uses_clocks, .. } = self.charger;
                let attrs =
                    counters::to_open(&group.attrs, &self.kinds[index], features.has_run_queue);
                let attrs = with_clock(&attrs, uses_clocks && group.is_hardware());
                match kernel.open(&attrs, *cpu, GroupKind::AllTasks) {
                    Ok(counters) => opened.push((index, counters)),
                    Err(error) => failures.push((index, error.errno)),
                }
            }
        }
        let unstarted = self.layout.declared.iter().filter(|_| !*is_started);
        let unstarted = Vec::from_iter(unstarted.map(|(event, _)| *event));
        if !opened.is_empty() || !unstarted.is_empty() {
            let counters = opened
                .iter()
                .map(|(group, open)| GroupCounters { group: *group, counters: open.descriptors() });
            match self.charger.set_counters(*cpu, counters) {
                Ok(()) => {
                    *is_started = true;
                    opened.into_iter().for_each(|(group, open)| groups[group] = Ok(open));
                }
                // The CPU has just gone offline.
                Err(Errno::NXIO | Errno::NODEV) => {}
                Err(errno) => {
                    failures.extend(opened.iter().map(|(n, _)| (*n, errno)));
                    let cause = errors.explain(errno, PmuClass::Source);
                    self.health.note_problem(unstarted.into_iter(), &cause);
                }
            }
        }
        for (index, errno) in failures {
            groups[index] = Err(errno);
            let group = &self.layout.groups[index];
            let cause = group.explain(errno, errors);
            cause.inspect(|cause| self.health.note_problem(group.events(), cause));
        }
    }

    /// Ends a flush: opens anew what hotplug has stopped, and hands the CPUs' own counts to the host scope.
    fn finish_flush(&mut self, outcome: Result<(), Errno>) {
        if let Err(errno) = outcome {
            self.health.report.read_errors += 1;
            let cause = Cause::BpfMapUnreadable(errno.into());
            self.health.note_problem(0..self.layout.metrics.events.len(), &cause);
        }
        let changed = self.hotplug.changed_cpus(&*self.environment.kernel);
        for cpu in self.cpus.iter_mut().filter(|cpu| changed.contains(cpu.cpu)) {
            self.health.report.read_errors += cpu.groups.iter().flatten().count() as u64;
            cpu.is_started = false;
            cpu.groups.fill_with(|| Err(NO_CPU));
        }
        self.open_closed();
        for CpuCounters { cpu, groups, .. } in &self.cpus {
            let failures = groups.iter().map(|group| group.as_ref().err().copied());
            self.lent.add(*cpu, &self.charger.take_gains(*cpu), failures);
        }
    }

    /// Those since the last call.
    fn take_tallies(&mut self) -> [u64; TALLIES] {
        let before = std::mem::replace(&mut self.tallies, self.charger.tallies());
        let [was_full, is_full] = [before, self.tallies].map(|[map_full, ..]| map_full > 0);
        if is_full && !was_full {
            let remedy = "raise cgroups.limit, which sizes it, and give the exporter CPU time";
            tracing::warn!(remedy, "the BPF map was full, so some cgroups' work is unattributed");
        }
        std::array::from_fn(|index| self.tallies[index].saturating_sub(before[index]))
    }
}

fn started(cpus: &[CpuCounters]) -> impl Iterator<Item = u32> {
    cpus.iter().filter(|cpu| cpu.is_started).map(|cpu| cpu.cpu)
}

/// How many counts a charge has for each group.
fn widths(layout: &ScopeLayout) -> impl Iterator<Item = usize> {
    layout.groups.iter().map(|group| group.attrs.len())
}

/// Only the loaded program knows which of the scheduler's events this kernel can tell.
fn fit_to_kernel(layout: &mut ScopeLayout, charger: &Charger, may_time_handlers: bool) {
    let has_stand_in = may_time_handlers || charger.samples_interrupts;
    layout.declared.retain(|&(event, metric)| {
        let report = &mut layout.metrics.events[event];
        if let Some(cause) = waits::lack(charger.features, has_stand_in, metric) {
            (report.state, report.placements) = (cause.into(), Arc::from([]));
            return false;
        }
        if let Some(departure) = waits::departure(charger, metric) {
            let mut placements = Vec::<Placement>::from(&*report.placements);
            placements.iter_mut().for_each(|placement| placement.encoding.depart(departure));
            report.placements = placements.into();
        }
        true
    });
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
        let outcome = self.charger.drain(started(&self.cpus), &mut self.flushed);
        self.attribution.settle_windows(&mut self.flushed);
        self.lent.missed.set(&self.flushed, &self.layout);
        self.finish_flush(outcome);
    }

    fn flush_for_host(&mut self) {
        let outcome = self.charger.read_totals(started(&self.cpus));
        self.finish_flush(outcome);
    }

    fn run_times(&self, note: &mut dyn FnMut(u64, u64)) {
        self.attribution.run_times(&self.flushed, note);
    }

    fn flushed(&mut self) -> Option<Flushed<'_>> {
        self.attribution.flushed(&self.flushed, &mut self.layout)
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        self.attribution.write(&self.flushed, &self.layout, inventory, store, &mut self.health);
        self.flushed.clear();
        self.health.report.health = self.take_tallies().into();
        self.health.finish(&self.layout)
    }

    fn discard(&mut self) {
        self.charger.take_created();
        self.flush();
        self.flushed.clear();
        self.lent.missed.set(&self.flushed, &self.layout);
        self.tallies = self.charger.tallies();
        self.charger.wake_all();
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.charger.notices())
    }

    fn take_notices(&mut self) -> Notices {
        Notices { created: self.charger.take_created(), needs_drain: self.charger.is_half_full() }
    }
}
