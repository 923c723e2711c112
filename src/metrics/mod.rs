//! A snapshot as metric families, in no particular output format. Pure.

mod process;

pub use process::ProcessUsage;

use crate::model::*;
use std::borrow::Cow;

pub struct Family<'a> {
    /// A counter's name is without `_total`.
    pub name: Cow<'static, str>,
    pub help: Cow<'a, str>,
    pub kind: Kind,
    pub series: Box<dyn Iterator<Item = Series<'a>> + 'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
}

pub struct Series<'a> {
    /// Kept apart, so that a counter's series allocates nothing.
    group: Option<&'a str>,
    row: Row<'a>,
    labels: Cow<'a, [(&'static str, String)]>,
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Whole(u64),
    Real(f64),
}

impl Value {
    fn in_unit(count: u64, unit: Unit) -> Value {
        match unit {
            Unit::COUNT => Value::Whole(count),
            _ => Value::Real(count as f64 / unit.counts_per_unit),
        }
    }
}

impl<'a> Family<'a> {
    fn new(
        kind: Kind,
        name: impl Into<Cow<'static, str>>,
        help: impl Into<Cow<'a, str>>,
        series: impl IntoIterator<Item = Series<'a>> + 'a,
    ) -> Family<'a> {
        Family { name: name.into(), help: help.into(), kind, series: Box::new(series.into_iter()) }
    }

    fn single(kind: Kind, name: &'static str, help: &'static str, value: Value) -> Family<'a> {
        Family::new(kind, name, help, [Series::new(Vec::new(), value)])
    }
}

impl<'a> Series<'a> {
    fn new(labels: impl Into<Cow<'a, [(&'static str, String)]>>, value: Value) -> Series<'a> {
        Series { group: None, row: Row::default(), labels: labels.into(), value }
    }

    fn of_row(row: Row<'a>, group: Option<&'a str>, value: Value) -> Series<'a> {
        Series { group, row, labels: Cow::Borrowed(&[]), value }
    }

    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let own = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        self.group.map(|group| ("group", group)).into_iter().chain(self.row.labels()).chain(own)
    }

    fn info(labels: impl Into<Cow<'a, [(&'static str, String)]>>) -> Series<'a> {
        Series::new(labels, Value::Whole(1))
    }
}

/// Some families may have no series.
pub fn families(snapshot: &Snapshot) -> Vec<Family<'_>> {
    let mut families = Vec::new();
    for scope in &snapshot.scopes {
        families.extend(counts(scope));
        families.extend(coverage(scope));
    }
    families.extend([event_status(snapshot), event_info(snapshot)]);
    let cpus = snapshot.cpus.iter().map(|labels| Series::info(&labels[..]));
    families.push(Family::new(
        Kind::Gauge,
        "pmu_cpu_info",
        "Where each CPU sits, and its type.",
        cpus,
    ));
    families.extend(health(snapshot));
    families
}

fn counts(report: &ScopeReport) -> impl Iterator<Item = Family<'_>> {
    report.events.iter().enumerate().map(|(index, EventReport { event, .. })| {
        let series = report.rows.iter().filter_map(move |row| {
            Some(Series::of_row(row, None, Value::in_unit(row.counts[index]?, event.unit)))
        });
        let help = match event.mode {
            Mode::All => format!("{}.", event.description),
            mode => format!("{}, in {mode} mode.", event.description),
        };
        Family::new(Kind::Counter, format!("pmu_{}_{}", report.scope, event.metric), help, series)
    })
}

fn coverage(report: &ScopeReport) -> [Family<'_>; 2] {
    let family = |which: &str, help: &'static str, pick: fn(Coverage) -> u64| {
        let rows = report.rows.iter().take_while(|row| !row.coverage.is_empty());
        let series = rows.flat_map(move |row| {
            report.groups.iter().zip(row.coverage).filter_map(move |(group, time)| {
                let seconds = Value::in_unit(pick((*time)?), Unit::NANOSECONDS);
                Some(Series::of_row(row, Some(group), seconds))
            })
        });
        Family::new(
            Kind::Counter,
            format!("pmu_coverage_{}_{which}_seconds", report.scope),
            help,
            series,
        )
    };
    [
        family("enabled", "Time for which a group of events wanted counters.", |time| time.enabled),
        family("running", "Time for which a group of events had counters.", |time| time.running),
    ]
}

fn event_labels(scope: Scope, report: &EventReport) -> Vec<(&'static str, String)> {
    vec![("event", report.event.metric.clone()), ("scope", scope.to_string())]
}

fn event_status(snapshot: &Snapshot) -> Family<'_> {
    let series = snapshot.events().map(|(scope, report)| {
        let mut labels = event_labels(scope, report);
        labels.push(("status", report.state.status.to_string()));
        Series::info(labels)
    });
    Family::new(Kind::Gauge, "pmu_event_status", "Whether each event is counted.", series)
}

fn event_info(snapshot: &Snapshot) -> Family<'_> {
    let series = snapshot.events().flat_map(|(scope, report)| {
        report.placements.iter().map(move |Placement { pmu, group, encoding }| {
            let mut labels = event_labels(scope, report);
            labels.extend([
                ("pmu", pmu.clone()),
                ("native", encoding.sum(|_, term| term.native.clone())),
                ("config", encoding.sum(|_, term| format!("{:#x}", term.attr.config[0]))),
                ("group", group.clone()),
                ("fidelity", encoding.fidelity().to_string()),
            ]);
            Series::info(labels)
        })
    });
    Family::new(Kind::Gauge, "pmu_event_info", "The native events behind each event.", series)
}

fn health(snapshot: &Snapshot) -> [Family<'_>; 7] {
    let build = Series::info(vec![("version", env!("CARGO_PKG_VERSION").to_owned())]);
    let engine =
        snapshot.cgroups.iter().map(|c| Series::info(vec![("engine", c.engine.to_string())]));
    let cgroups =
        snapshot.cgroups.iter().flat_map(|cgroups| cgroups.by_state).map(|(state, count)| {
            Series::new(vec![("state", state.to_string())], Value::Whole(count as u64))
        });
    let mishaps = |pick: fn(Mishaps) -> u64| {
        let mishaps = snapshot.cgroups.as_ref().and_then(|cgroups| cgroups.mishaps);
        mishaps.map(|mishaps| Series::new(vec![], Value::Whole(pick(mishaps))))
    };
    [
        Family::new(Kind::Gauge, "pmu_exporter_build_info", "The exporter's version.", [build]),
        Family::new(Kind::Gauge, "pmu_exporter_engine_info", "How cgroups are counted.", engine),
        Family::new(Kind::Gauge, "pmu_exporter_cgroups", "Selected cgroups, by state.", cgroups),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_map_full",
            "Times that a cgroup's counts found no room in the BPF map, and were lost.",
            mishaps(|mishaps| mishaps.map_full),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_missed_switches",
            "Switches between cgroups that the kernel did not report, so that two turns were charged as one.",
            mishaps(|mishaps| mishaps.missed_switches),
        ),
        Family::single(
            Kind::Gauge,
            "pmu_exporter_read_duration_seconds",
            "How long this reading of the counters took.",
            Value::Real(snapshot.read_duration.as_secs_f64()),
        ),
        Family::single(
            Kind::Counter,
            "pmu_exporter_read_errors",
            "Groups that were found stopped or unreadable, and so closed to be opened anew.",
            Value::Whole(snapshot.read_errors),
        ),
    ]
}
