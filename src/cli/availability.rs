//! Whether an event can be counted: on this host by opening it, for another CPU by its tables.

use crate::catalog::{Catalog, Entry};
use crate::config::{CgroupConfig, ConfigFile};
use crate::host::perf::{ErrorContext, GroupKind, Kernel, Linux};
use crate::host::{Host, Mount};
use crate::model::{Cause, Component, CpuList, Engine, Status, Target};
use crate::source::{BpfSource, Declaration, SOURCES, choose_engine};
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// The error says why not.
type Verdict = Result<(), String>;

pub struct Availability<'a> {
    catalog: &'a Catalog,
    /// With the CPUs to open on, the isolated ones last. `None` answers for another CPU.
    host: Option<(Linux, Vec<u32>, ErrorContext)>,
    /// Closing a tracepoint takes tens of milliseconds, so the first may stand for them all.
    tracepoints: Option<OnceCell<Verdict>>,
    waits: OnceCell<Verdict>,
    /// What chooses the engine, on which the waits depend.
    pub cgroups: CgroupConfig,
    mounts: Vec<Mount>,
    /// Whether each source may be opened.
    sources: BTreeMap<&'static str, Verdict>,
    denial: OnceCell<()>,
}

impl<'a> Availability<'a> {
    pub fn new(catalog: &'a Catalog, host: Option<&Host>, opens_each_tracepoint: bool) -> Self {
        let access = |source: &&Declaration| {
            Some((source.name, (source.try_access)(host?).map_err(|cause| cause.reason())))
        };
        let sources = SOURCES.iter().filter(|s| s.open.is_some()).filter_map(access).collect();
        let mounts = host.map(|host| host.mounts.clone()).unwrap_or_default();
        let host = host.map(|host| {
            let kernel = Linux::new();
            let errors = ErrorContext::of(host, kernel.privileges);
            let mut cpus = Vec::from_iter(host.online().iter());
            cpus.sort_by_key(|&cpu| host.isolated.contains(cpu));
            (kernel, cpus, errors)
        });
        let tracepoints = (!opens_each_tracepoint).then(OnceCell::new);
        Availability {
            catalog,
            host,
            tracepoints,
            waits: OnceCell::new(),
            cgroups: ConfigFile::default().parse().expect("the defaults are valid").cgroups,
            mounts,
            sources,
            denial: OnceCell::new(),
        }
    }

    /// For the server, which knows about waits from its own engine, and has logged any denial.
    /// It opens nothing outside the config's `listed` CPUs.
    pub fn in_server(
        catalog: &'a Catalog,
        host: &Host,
        listed: Option<&CpuList>,
        no_waits: Option<Cause>,
    ) -> Self {
        let waits = no_waits.map_or(Ok(()), |cause| Err(cause.reason()));
        let mut fresh = Availability::new(catalog, Some(host), false);
        if let (Some((_, cpus, _)), Some(listed)) = (&mut fresh.host, listed) {
            cpus.retain(|&cpu| listed.contains(cpu));
        }
        Availability { waits: waits.into(), denial: ().into(), ..fresh }
    }

    pub fn of(&self, entry: &Entry) -> bool {
        self.verdict(entry).is_ok()
    }

    /// One type of core that counts the event is enough.
    pub fn verdict(&self, entry: &Entry) -> Verdict {
        let try_it = || {
            let targets = self.catalog.resolve(&entry.name)?.targets;
            let refusals = targets.iter().map(|target| self.open(target).err());
            refusals.collect::<Option<Vec<_>>>().map_or(Ok(()), |mut all| Err(all.swap_remove(0)))
        };
        match &self.tracepoints {
            Some(first) if entry.component == Component::Tracepoint => {
                first.get_or_init(try_it).clone()
            }
            _ => try_it(),
        }
    }

    fn try_waits(&self, errors: &ErrorContext) -> Verdict {
        let choice = choose_engine(&self.cgroups, &self.mounts, || BpfSource::try_waits(errors));
        let cause = match choice.root {
            Ok(_) if choice.engine == Engine::Bpf => return Ok(()),
            Ok(_) => Cause::of_missing_waits(choice.fallback_cause.as_ref()),
            Err(cause) => cause,
        };
        let reason = cause.reason();
        // A user who may open no counter has been told so.
        if self.denial.get().is_none() {
            tracing::warn!(reason, "the waits for a CPU are unavailable");
        }
        Err(reason)
    }

    fn open(&self, target: &Target) -> Verdict {
        let encoding = target.encoding.as_ref().map_err(|state| state.reason())?;
        let Some((kernel, cpus, errors)) = &self.host else { return Ok(()) };
        let is_served = |cpu: &&u32| target.cpus.as_ref().is_none_or(|own| own.contains(**cpu));
        let cpu = *cpus.iter().find(is_served).ok_or_else(|| Cause::NoListedCpu.reason())?;
        if !target.class.is_of_perf() {
            let of_engine = || self.waits.get_or_init(|| self.try_waits(errors));
            return self.sources.get(&*target.pmu).unwrap_or_else(of_engine).clone();
        }
        let mut attrs: Vec<_> = encoding.attrs().collect();
        attrs.dedup();
        let Err(error) = kernel.open(&attrs, cpu, GroupKind::AllTasks) else { return Ok(()) };
        let cause = errors.explain(error.errno, target.class);
        let reason = cause.reason();
        if cause.status() == Status::Denied {
            self.denial
                .get_or_init(|| tracing::warn!(reason, "events are unavailable to this user"));
        }
        Err(reason)
    }
}
