//! What a switch costs on this host, and from which rate the budget acts: for `check` and `doctor`.

use super::numbers::grouped;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::host::perf::bpf::most_readings;
use crate::host::perf::{ErrorContext, Linux};
use crate::host::{Host, work};
use crate::model::{Engine, Scope};
use crate::plan::Plan;
use crate::source::{self, Environment, ScopeLayout, time_switches};
use serde::Serialize;
use std::sync::Arc;

#[derive(Default, Serialize)]
pub struct SwitchReport {
    /// What the programs add to a switch at which the counters are read.
    nanoseconds: Option<f64>,
    reading_nanoseconds: Option<f64>,
    /// As a part of 1.
    overhead_budget: Option<f64>,
    /// Switches between cgroups in a second, on one CPU.
    budget_acts_from: Option<f64>,
    not_measured: Option<String>,
}

impl SwitchReport {
    pub fn not_measured(config: &Config, reason: impl Into<String>) -> SwitchReport {
        let (overhead_budget, not_measured) = (config.cgroups.overhead_budget, Some(reason.into()));
        SwitchReport { overhead_budget, not_measured, ..SwitchReport::default() }
    }

    /// Counts the cgroups' events on one CPU, for a moment. `fit` takes out what this host would refuse.
    pub fn measure(
        config: &Config,
        engine: Engine,
        (host, catalog): (&Host, &Catalog),
        fit: impl FnOnce(&mut Plan),
    ) -> SwitchReport {
        let measure = || {
            if engine != Engine::Bpf {
                return Err(
                    "under the perf engine the kernel switches the counters, and no budget acts"
                        .into(),
                );
            }
            let usable = work::usable(&host.online().within(config.cpus.as_ref()));
            let (cpu, no_cpu) = (usable.iter().take(1).collect(), "it may run on none of `cpus`");
            let config = Config { cpus: Some(cpu), ..config.clone() };
            let mut plan = source::plan(&config, engine, host, catalog).map_err(|p| p.cause)?;
            fit(&mut plan);
            if !ScopeLayout::of_engine(&plan).counts_anything() {
                let is_wanted =
                    !plan.of_scope(Scope::Cgroup).events.is_empty() && usable.is_empty();
                return Err(
                    if is_wanted { no_cpu } else { "no event is counted at a switch" }.into()
                );
            }
            let kernel = Linux::new();
            let errors = ErrorContext::of(host, kernel.privileges);
            let environment = Environment { kernel: Arc::new(kernel), errors };
            let time = |_| time_switches(&plan, &config.cgroups, host, &environment);
            let timed = work::on_one_of(&plan.cpus, time).ok_or(no_cpu)?;
            timed.map_err(|cause| cause.reason())
        };
        let (cost, overhead_budget) = match measure() {
            Ok(cost) => (cost, config.cgroups.overhead_budget),
            Err(reason) => return SwitchReport::not_measured(config, reason),
        };
        let rate = |(budget, reading): (f64, f64)| most_readings(budget, reading / 1e9).round();
        SwitchReport {
            nanoseconds: Some(cost.whole.round()),
            reading_nanoseconds: cost.reading.map(f64::round),
            overhead_budget,
            budget_acts_from: overhead_budget.zip(cost.reading).map(rate),
            not_measured: None,
        }
    }

    pub fn is_measured(&self) -> bool {
        self.nanoseconds.is_some()
    }

    pub fn is_bounded(&self) -> bool {
        self.budget_acts_from.is_some()
    }

    pub fn sentence(&self) -> String {
        match (self.nanoseconds, &self.not_measured) {
            (Some(whole), _) => format!("about {} ns here; {}", grouped(whole), self.of_budget()),
            (None, reason) => format!("not measured: {}", reason.as_deref().unwrap_or_default()),
        }
    }

    /// For one that [is measured](Self::is_measured).
    pub fn of_budget(&self) -> String {
        let Some(reading) = self.reading_nanoseconds.map(grouped) else {
            return "no hardware counter is read, so cgroups.overhead_budget never acts".into();
        };
        let reading = format!("reading the hardware counters takes {reading} ns");
        match self.overhead_budget.zip(self.budget_acts_from) {
            None => format!("{reading}, and cgroups.overhead_budget is off"),
            Some((budget, rate)) => format!(
                "{reading}, so the budget of {}% acts from {} switches a second on a CPU",
                (1e6 * budget).round() / 1e4,
                grouped(rate)
            ),
        }
    }
}
