//! Opens the sources of one plan.

use super::admit::{Admitted, Parked, admit};
use super::memory::{MemoryEstimate, count_directories};
use crate::config::{CgroupConfig, Config};
use crate::host::perf::{ErrorContext, Kernel, Privileges, SharedKernel};
use crate::host::{Findings, Host};
use crate::model::*;
use crate::plan::{Group, Plan};
use crate::proof::{Expected, Proofs, Prover};
use crate::source::inventory::{
    CgroupCounters, HybridRoots, MemoryRoom, list_selected, wider_mount,
};
use crate::source::*;
use crate::store::Metrics;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// The host as it is now, and what each engine would count on it.
#[derive(Clone)]
pub struct Plans {
    pub config: Config,
    pub host: Host,
    /// The labels of `pmu_cpu_info`.
    pub cpus: Arc<[Labels]>,
    pub container_logs: PathBuf,
    pub for_bpf: Plan,
    pub for_perf: Plan,
    pub expected: Arc<Expected>,
}

pub struct SourceSet {
    pub entries: Vec<SourceEntry>,
    /// Present while cgroups are counted.
    pub cgroups: Option<CountedHierarchy>,
    pub config: Config,
    pub cpus: Arc<[Labels]>,
    pub jitter: RotationJitter,
    pub prover: Prover,
    pub limits: PlanLimits,
    /// The most pairs of cgroups that have a series.
    pub pairs: usize,
    memory: MemoryEstimate,
    memory_limit: Option<usize>,
}

pub struct SourceEntry {
    /// With each event's state as of the last drain.
    pub metrics: Metrics,
    /// `None` where nothing in it can count, or after it has been released.
    pub source: Option<Box<dyn Source>>,
    pub health: &'static [HealthMetric],
    pub is_starved: bool,
    pub is_multiplexed: bool,
    pub has_pinned_groups: bool,
    pub has_cgroup_counters: bool,
    /// The host scope takes counts from it, so it is the first of the entries.
    pub lends_counts: bool,
}

pub struct CountedHierarchy {
    pub engine: Engine,
    pub root: PathBuf,
    /// The host's cgroups, where `root` is only a container's own.
    pub wider_mount: Option<PathBuf>,
    pub fallback_cause: Option<Cause>,
    pub room: Option<MemoryRoom>,
}

/// What a plan has run into. A later plan may do better once that has changed.
#[derive(Clone, Default)]
pub struct PlanLimits {
    /// The CPUs that were online.
    pub cpus: CpuList,
    pub parked: Vec<Parked>,
    /// A `cgroups.root` whose hierarchy was not there.
    pub missing_root: Option<PathBuf>,
    /// Under the BPF engine, where a runtime may yet turn out to use only cgroup v1.
    pub hybrid_roots: Option<HybridRoots>,
    /// Some events have found no descriptors; or at least some cgroups have.
    pub events_lack_descriptors: bool,
    pub cgroups_lack_descriptors: bool,
    pub bpf_lacks_memory: bool,
    /// The host as it was probed, where a hypervisor may have withheld some of the plan's events.
    pub withholding_host: Option<Host>,
}

impl SourceEntry {
    pub fn new(metrics: Metrics, mut source: Option<Box<dyn Source>>) -> SourceEntry {
        let has_cgroup_counters = source.as_mut().is_some_and(|s| s.cgroup_counters().is_some());
        SourceEntry {
            metrics,
            source,
            health: &[],
            is_starved: false,
            is_multiplexed: false,
            has_pinned_groups: false,
            has_cgroup_counters,
            lends_counts: false,
        }
    }

    pub fn is_read(&self, with_cgroups: bool) -> bool {
        with_cgroups || self.metrics.scope != Scope::Cgroup
    }
}

impl SourceSet {
    /// This is the slow part of a new plan. It leaves the sources of the old one alone.
    pub fn open(
        plans: Plans,
        kernel: &Arc<dyn Kernel>,
        privileges: Privileges,
        proofs: &Proofs,
    ) -> SourceSet {
        let Plans { config, host, cpus, container_logs, mut for_bpf, mut for_perf, expected } =
            plans;
        let (of_bpf, of_perf) = (OnceCell::new(), OnceCell::new());
        let estimate = |plan: &Plan, engine| {
            let walk = if engine == Engine::Bpf { &of_bpf } else { &of_perf };
            let directories =
                walk.get_or_init(|| count_directories(engine, &config.cgroups, &host));
            MemoryEstimate::among(*directories, plan, engine, &config.cgroups, &host)
        };
        let fit = |plan: &mut Plan, engine| {
            let needed = |plan: &Plan| estimate(plan, engine).peak_bytes_for_all(&config.cgroups);
            fit_defaults_to_memory(plan, host.memory_limit, needed);
        };
        fit(&mut for_bpf, Engine::Bpf);
        let errors = ErrorContext::of(&host, privileges);
        let mut environment = Environment { kernel: kernel.clone(), errors };
        let shortages = kernel.descriptor_shortages();

        // While no counter of this plan is open that a trial could push aside.
        let prover = Prover::new(proofs.clone(), expected, kernel.clone());
        prover.try_groups(for_bpf.groups.iter().chain(&for_perf.groups));

        let (mut admitted_for_bpf, mut bpf) = (None, None);
        let choice = choose_engine(&config.cgroups, &host.mounts, || {
            let Admitted { plan, .. } =
                admitted_for_bpf.insert(admit(for_bpf.clone(), &environment));
            if !ScopeLayout::of_engine(plan).counts_anything() {
                return Ok(());
            }
            let memory = estimate(plan, Engine::Bpf);
            if host.memory_limit.is_some_and(|limit| memory.peak_bytes(1) > limit) {
                return Err(Cause::BpfNeedsMemory(memory.peak_bytes(1)));
            }
            let cgroups = within(room(&memory, &host), &config.cgroups);
            let (source, sharing) = BpfSource::open(plan, &cgroups, &host, &environment)?;
            (bpf, environment) = (Some(source), sharing);
            Ok(())
        });
        let is_perf = choice.engine == Engine::Perf && choice.root.is_ok();
        if is_perf {
            fit(&mut for_perf, Engine::Perf);
        }
        let Admitted { mut plan, parked } = match admitted_for_bpf.filter(|_| !is_perf) {
            Some(admitted) => admitted,
            None => admit(if is_perf { for_perf } else { for_bpf }, &environment),
        };
        if is_perf {
            environment.kernel = Arc::new(sharing_software_events(&plan, kernel));
            let no_waits = Cause::of_missing_waits(choice.fallback_cause.as_ref());
            plan.replace_cause(&Cause::NeedsBpfEngine, &no_waits);
        }

        let mut entries = Vec::new();
        for layout in [Scope::Host, Scope::Uncore].map(|scope| ScopeLayout::new(scope, &plan)) {
            let (metrics, has_pinned_groups) =
                (layout.metrics.clone(), layout.groups.iter().any(|group| group.is_pinned));
            let lent = bpf.as_ref().map(|bpf| bpf.lent.clone()).unwrap_or_default();
            let source =
                PerCpuSource::open(layout, config.host.by, &host, environment.clone(), lent);
            entries.push(SourceEntry {
                has_pinned_groups,
                ..SourceEntry::new(metrics, Some(Box::new(source)))
            });
        }
        let causes = [choice.root.as_ref().err(), choice.fallback_cause.as_ref()];
        let mut limits = PlanLimits {
            cpus: host.online(),
            parked,
            missing_root: match &choice.root {
                Err(Cause::CgroupRootMissing { root, .. }) => Some(root.clone()),
                _ => None,
            },
            hybrid_roots: bpf
                .as_ref()
                .and_then(|_| HybridRoots::find(&host.mounts, &config.cgroups)),
            events_lack_descriptors: kernel.descriptor_shortages() > shortages
                || causes.iter().any(|cause| matches!(cause, Some(Cause::DescriptorLimit(_)))),
            cgroups_lack_descriptors: false,
            bpf_lacks_memory: causes.iter().any(|c| matches!(c, Some(Cause::BpfOutOfMemory(_)))),
            withholding_host: may_withhold(&host, &plan).then(|| host.clone()),
        };

        // The cgroups come last, since they take what descriptors are left.
        let (layout, EngineChoice { engine, root, fallback_cause }) =
            (ScopeLayout::of_engine(&plan), choice);
        let is_counted = layout.counts_anything();
        let memory = estimate(&plan, engine);
        let room = room(&memory, &host);
        let mut of_engine = match (&root, bpf) {
            (Err(cause), _) => SourceEntry::new(layout.refused(cause), None),
            _ if !is_counted => SourceEntry::new(layout.metrics, None),
            (_, Some(source)) => SourceEntry {
                lends_counts: true,
                ..SourceEntry::new(source.metrics(), Some(Box::new(source)))
            },
            (Ok(root), None) => {
                let metrics = layout.metrics.clone();
                let (procfs, per_cpu) = (host.procfs.clone(), config.cgroups.per_cpu);
                let mut source =
                    PerfSource::new(layout, root.clone(), procfs, per_cpu, environment);
                let mut selected =
                    list_selected(root, &within(room, &config.cgroups), &container_logs)
                        .into_iter();
                limits.cgroups_lack_descriptors =
                    selected.any(|c| matches!(source.open(&c), Err(Cause::DescriptorLimit(_))));
                SourceEntry::new(metrics, Some(Box::new(source)))
            }
        };
        if !is_counted {
            // Else an exporter that may count nothing would seem to be ready.
            plan.refuse_declared_defaults(&Cause::OnlyBesideCounts);
        }
        let beside = SOURCES.iter().filter_map(|source| open_declared(source, &plan, &host, &root));
        let beside = Vec::from_iter(beside);
        let root = root.ok().filter(|_| is_counted || beside.iter().any(|e| e.source.is_some()));
        if root.is_some() && engine == Engine::Bpf {
            of_engine.health = &BPF_HEALTH;
        }
        entries.insert(if of_engine.lends_counts { 0 } else { entries.len() }, of_engine);
        entries.extend(beside);
        entries.retain(|entry| !entry.metrics.events.is_empty() || !entry.health.is_empty());
        let pairs = in_use(&plan).map(|source| source.cost_in(&plan, &config.cgroups).pairs).sum();
        SourceSet {
            entries,
            cgroups: root.map(|root| CountedHierarchy {
                wider_mount: wider_mount(&host.mounts, &root).map(PathBuf::from),
                engine,
                root,
                fallback_cause,
                room,
            }),
            config,
            cpus,
            jitter: RotationJitter::new(kernel.clone(), core_events(&plan)),
            prover,
            limits,
            pairs,
            memory,
            memory_limit: host.memory_limit,
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Source>> {
        self.entries.iter_mut().filter_map(|entry| entry.source.as_mut())
    }

    pub fn in_scope(&mut self, scope: Scope) -> Vec<&mut Box<dyn Source>> {
        let entries = self.entries.iter_mut().filter(|entry| entry.metrics.scope == scope);
        entries.filter_map(|entry| entry.source.as_mut()).collect()
    }

    pub fn is_starved(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_starved)
    }

    pub fn engine(&self) -> Option<Engine> {
        self.cgroups.as_ref().map(|cgroups| cgroups.engine)
    }

    /// `selected` cgroups are there now.
    pub fn warn_of_memory(&self, selected: usize) {
        let estimate = self.memory.peak_bytes(selected.min(self.config.cgroups.limit));
        if let Some(limit) = self.memory_limit.filter(|&limit| estimate > limit) {
            let [estimate, limit] = [estimate, limit].map(text::mebibytes);
            tracing::warn!(
                estimate,
                limit,
                "this config needs more memory than the exporter may use"
            );
        }
    }

    pub fn log_engine(&self) {
        let Some(CountedHierarchy { engine, root, wider_mount, fallback_cause, .. }) =
            &self.cgroups
        else {
            return;
        };
        if let Some(reason) = fallback_cause.as_ref().map(Cause::reason) {
            tracing::warn!(reason, "using the perf engine, which costs more for each cgroup");
        }
        if let Some(wider) = wider_mount {
            tracing::warn!(
                root = text::path_text(root),
                host = text::path_text(wider),
                remedy = "leave cgroups.root out",
                "cgroups.root shows only this container's own cgroups"
            );
        }
        tracing::info!(root = text::path_text(root), %engine, "counting cgroups");
    }
}

/// `None` for a source that the engine stands for.
fn open_declared(
    declaration: &Declaration,
    plan: &Plan,
    host: &Host,
    root: &Result<PathBuf, Cause>,
) -> Option<SourceEntry> {
    let (open, plan) = (declaration.open?, declaration.part_of(plan));
    let layout = || ScopeLayout::new(Scope::Cgroup, &plan);
    if !layout().counts_anything() {
        return Some(SourceEntry::new(layout().metrics, None));
    }
    Some(match root.clone().and_then(|root| open(layout(), host, &root)) {
        Ok(source) => SourceEntry {
            health: declaration.health,
            ..SourceEntry::new(layout().metrics, Some(source))
        },
        Err(cause) => SourceEntry::new(layout().refused(&cause), None),
    })
}

fn may_withhold(host: &Host, plan: &Plan) -> bool {
    let mut causes = plan.events.iter().filter_map(|event| event.refusal.as_ref()?.cause.as_ref());
    causes.any(|cause| matches!(cause, Cause::PmuLimit { .. }))
        && host.core_pmus().any(|pmu| pmu.findings.withheld() != Findings::default().withheld())
}

/// What nobody has asked for must not cost cgroups their series, or the host its engine.
fn fit_defaults_to_memory(plan: &mut Plan, limit: Option<usize>, needed: impl Fn(&Plan) -> usize) {
    if let Some(limit) = limit.filter(|_| plan.declared_defaults().next().is_some()) {
        let needed = needed(plan);
        if needed > limit {
            plan.refuse_declared_defaults(&Cause::DefaultNeedsMemory(needed));
        }
    }
}

fn room(memory: &MemoryEstimate, host: &Host) -> Option<MemoryRoom> {
    host.memory_limit.map(|bytes| MemoryRoom { bytes, cgroups: memory.cgroups_within(bytes) })
}

/// The config, with a limit that the memory allows.
fn within(room: Option<MemoryRoom>, config: &CgroupConfig) -> CgroupConfig {
    let limit = config.limit.min(room.map_or(usize::MAX, MemoryRoom::most_running));
    CgroupConfig { limit, ..config.clone() }
}

/// Lets the remainder of the `perf` engine use the host's software counters.
fn sharing_software_events(plan: &Plan, kernel: &Arc<dyn Kernel>) -> SharedKernel {
    let groups = plan.of_scope(Scope::Host).groups.into_iter().filter(|g| !g.is_hardware());
    SharedKernel::new(kernel.clone(), groups.map(|group| (group.attrs(), group.cpus)).collect())
}

/// For each CPU that has groups on its core's PMU, the leader of one.
fn core_events(plan: &Plan) -> Vec<(u32, Attr)> {
    let is_of_core = |group: &&Group| group.members.iter().any(|m| m.class == PmuClass::Core);
    let leaders = plan.groups.iter().filter(is_of_core).map(|group| (group, group.attrs()[0]));
    let on_cpus = leaders.flat_map(|(group, attr)| group.cpus.iter().map(move |cpu| (cpu, attr)));
    BTreeMap::from_iter(on_cpus).into_iter().collect()
}
