//! The config file: YAML in, validated settings out.

mod document;
mod events;
mod file;
mod globs;
mod labels;
mod otlp;
mod otlp_endpoint;
#[cfg(test)]
mod otlp_tests;
mod ratios;
#[cfg(test)]
mod tests;
pub mod tls;
mod values;
mod web;
mod web_tls;

pub use document::Place;
pub use events::{EventEntry, EventRequest};
pub use file::{ConfigFile, read_at_most};
pub use globs::Globs;
pub use labels::AggregateConfig;
pub use otlp::{Compression, OtlpConfig, OtlpKeys, Protocol, Resources};
pub use ratios::OwnRatios;
pub use web::WebConfig;
pub use web_tls::{ClientAuth, Pem, ServerTls};

use crate::model::workload::PathRules;
use crate::model::{CpuList, Engine, HostBy};
use std::path::{Path, PathBuf};
use std::time::Duration;
use values::{Block, Field};

#[derive(Clone, Debug)]
pub struct Config {
    pub cpus: Option<CpuList>,
    pub host: HostConfig,
    pub cgroups: CgroupConfig,
    pub ratios: OwnRatios,
    pub min_read_interval: Duration,
    pub otlp: OtlpKeys,
}

#[derive(Clone, Debug)]
pub struct HostConfig {
    pub enabled: bool,
    pub by: HostBy,
    /// `None` asks for the default events.
    pub events: Option<Vec<EventEntry>>,
}

#[derive(Clone, Debug)]
pub struct CgroupConfig {
    pub enabled: bool,
    pub engine: Engine,
    pub root: Option<PathBuf>,
    /// `None` asks for the workloads that the exporter knows.
    pub include: Option<Globs>,
    pub also_include: Globs,
    pub labels: PathRules,
    pub exclude: Globs,
    pub limit: usize,
    pub retention: Duration,
    pub per_cpu: bool,
    pub start_at_zero: bool,
    pub aggregate: AggregateConfig,
    pub contention_pairs: usize,
    /// The part of each CPU that reading hardware counters at switches may take; `None` for no bound.
    pub overhead_budget: Option<f64>,
    /// No key sets it: `why` selects the cgroups of these names too.
    pub also_named: Vec<String>,
    pub events: Option<Vec<EventEntry>>,
}

/// Something wrong at a place in the file. [`ConfigFile::describe`] adds the file and line.
#[derive(Debug)]
pub struct ConfigError {
    pub place: Place,
    pub cause: String,
}

impl ConfigFile {
    pub fn parse(&self) -> Result<Config, String> {
        self.parse_with(settings)
    }

    pub fn parse_web(&self) -> Result<WebConfig, String> {
        let (config, warnings) = self.parse_with(web::settings)?;
        warnings.iter().for_each(|warning| tracing::warn!("{}", self.describe(warning)));
        Ok(config)
    }
}

fn settings(root: Field, directory: &Path) -> Result<Config, ConfigError> {
    let top =
        root.block(&["events", "cpus", "host", "cgroups", "ratios", "min_read_interval", "otlp"])?;
    let shared_events = top.read("events", events::read)?;
    let events = |block: &Block| Ok(block.read("events", events::read)?.or(shared_events.clone()));

    let host = top.section("host", &["enabled", "by", "events"])?;
    let cgroups = top.section(
        "cgroups",
        &[
            "enabled",
            "engine",
            "root",
            "include",
            "also_include",
            "labels",
            "exclude",
            "limit",
            "retention",
            "per_cpu",
            "start_at_zero",
            "aggregate",
            "contention_pairs",
            "overhead_budget",
            "events",
        ],
    )?;
    let (labels, label_names) = cgroups.read("labels", labels::read_patterns)?.unwrap_or_default();
    let aggregate =
        cgroups.read("aggregate", |field| labels::read_aggregate(field, &label_names))?;
    Ok(Config {
        cpus: top.read("cpus", cpus)?.flatten(),
        host: HostConfig {
            enabled: host.read("enabled", Field::flag)?.unwrap_or(true),
            by: host.read("by", Field::choice)?.unwrap_or(HostBy::Cpu),
            events: events(&host)?,
        },
        cgroups: CgroupConfig {
            enabled: cgroups.read("enabled", Field::flag)?.unwrap_or(true),
            engine: cgroups.read("engine", Field::choice)?.unwrap_or(Engine::Auto),
            root: cgroups.read("root", Field::text)?.map(PathBuf::from),
            include: cgroups.read("include", Globs::read)?,
            also_include: cgroups.read("also_include", Globs::read)?.unwrap_or_default(),
            labels,
            exclude: cgroups.read("exclude", Globs::read)?.unwrap_or_default(),
            limit: cgroups.read("limit", Field::positive)?.unwrap_or(2000),
            retention: cgroups
                .read("retention", Field::duration)?
                .unwrap_or(Duration::from_mins(5)),
            per_cpu: cgroups.read("per_cpu", Field::flag)?.unwrap_or(false),
            start_at_zero: cgroups.read("start_at_zero", Field::flag)?.unwrap_or(true),
            aggregate: aggregate.unwrap_or_default(),
            contention_pairs: cgroups.read("contention_pairs", Field::count)?.unwrap_or(200),
            overhead_budget: cgroups.read("overhead_budget", Field::budget)?.unwrap_or(Some(0.01)),
            also_named: Vec::new(),
            events: events(&cgroups)?,
        },
        ratios: top.read("ratios", ratios::read)?.unwrap_or_default(),
        min_read_interval: (top.read("min_read_interval", Field::duration)?)
            .unwrap_or(Duration::from_millis(100)),
        otlp: top.read("otlp", |field| otlp::read(field, directory))?.unwrap_or_default(),
    })
}

fn cpus(field: Field) -> Result<Option<CpuList>, ConfigError> {
    let items = field.list(usize::MAX)?.into_iter().map(Field::text);
    let text = items.collect::<Result<Vec<_>, _>>()?.join(",");
    if text.eq_ignore_ascii_case("all") {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|cause| field.problem(cause))
}
