//! Whether an event would be counted: what the planner makes of a config that lists it alone.

use crate::app::runtime::admit_alone;
use crate::catalog::{Catalog, Entry};
use crate::config::{Config, ConfigFile, EventEntry, EventRequest};
use crate::host::Host;
use crate::host::perf::{ErrorContext, Linux};
use crate::model::{Cause, Engine, State, Status};
use crate::plan::Plan;
use crate::proof::Prover;
use crate::source::{self, Declaration, Environment};
use std::cell::OnceCell;
use std::sync::Arc;

/// The error says why not.
type Verdict = Result<(), String>;

pub struct Availability<'a> {
    catalog: &'a Catalog,
    host: &'a Host,
    config: Config,
    /// `None` answers for another CPU, and so opens nothing.
    environment: Option<(Environment, Prover)>,
    /// Closing a tracepoint takes tens of milliseconds, so the first may stand for them all.
    pub tracepoints: Option<OnceCell<Verdict>>,
    /// Why the engine cannot measure what sources leave to it. A server knows that beforehand.
    pub engine_refusal: OnceCell<Option<Cause>>,
    /// Set once the user has been told that counters are denied.
    pub denial: OnceCell<()>,
}

impl<'a> Availability<'a> {
    /// Of the user's `config`, only the CPUs and what chooses the engine matter.
    pub fn new(catalog: &'a Catalog, host: &'a Host, config: Option<Config>) -> Self {
        let defaults = ConfigFile::default().parse().expect("the defaults are valid");
        let mut config = match config {
            Some(Config { cpus, cgroups, .. }) => Config { cpus, cgroups, ..defaults },
            None => defaults,
        };
        (config.host.events, config.cgroups.enabled) = (Some(Vec::new()), true);
        let environment = (!catalog.is_assumed).then(Linux::new).map(|kernel| {
            let (errors, kernel) = (ErrorContext::of(host, kernel.privileges), Arc::new(kernel));
            let prover = Prover::fresh(host, catalog, config.cpus.as_ref(), kernel.clone());
            (Environment { kernel, errors }, prover)
        });
        let (engine_refusal, denial) = Default::default();
        let tracepoints = Some(OnceCell::new());
        Availability { catalog, host, config, environment, tracepoints, engine_refusal, denial }
    }

    pub fn of(&self, entry: &Entry) -> bool {
        self.verdict(entry).is_ok()
    }

    pub fn verdict(&self, entry: &Entry) -> Verdict {
        let plan_it = || {
            let request = EventRequest { event: entry.name.clone(), ..Default::default() };
            let mut config = self.config.clone();
            config.cgroups.events = Some(vec![EventEntry::Events(vec![request])]);
            let plan = source::plan(&config, Engine::Bpf, self.host, self.catalog);
            self.admit(plan.map_err(|error| error.cause)?).map_err(|state| state.reason())
        };
        match self.tracepoints.as_ref().filter(|_| entry.is_plain_tracepoint()) {
            Some(first) => first.get_or_init(plan_it).clone(),
            None => plan_it(),
        }
    }

    fn admit(&self, plan: Plan) -> Result<(), State> {
        let Some((environment, prover)) = &self.environment else {
            return plan.events[0]
                .refusal
                .clone()
                .filter(|_| !plan.is_placed(0))
                .map_or(Ok(()), Err);
        };
        if let Some(declared) = plan.events[0].of_source()
            && let Some(source) = Declaration::named(declared.source)
        {
            let try_engine = || {
                let cause =
                    source::try_engine(&self.config.cgroups, self.host, &environment.errors);
                // A user who may open no counter has been told so.
                if let (Some(reason), None) = (cause.as_ref().map(Cause::reason), self.denial.get())
                {
                    tracing::warn!(reason, "the events that need the BPF engine are unavailable");
                }
                cause
            };
            let refusal = match source.open {
                Some(_) => (source.try_access)(self.host).err(),
                None => (self.engine_refusal.get_or_init(try_engine).clone())
                    .or_else(|| source::engine_lacks(declared.index)),
            };
            return refusal.map_or(Ok(()), |cause| Err(cause.into()));
        }
        admit_alone(&plan, &self.host.isolated, environment, prover).inspect_err(|state| {
            if state.status == Status::Denied && self.denial.set(()).is_ok() {
                tracing::warn!(reason = state.reason(), "events are unavailable to this user");
            }
        })
    }
}
