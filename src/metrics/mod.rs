//! A snapshot as metric families, in no particular output format. Pure.

mod health;
mod process;

pub use crate::model::MetricKind as Kind;

use crate::model::*;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

/// All that is published at one time.
#[derive(Debug)]
pub struct Report {
    pub snapshot: Arc<Snapshot>,
    pub service: Service,
    pub process: Option<ProcessUsage>,
}

pub struct Family<'a> {
    /// A counter's name is without `_total`.
    pub name: Cow<'static, str>,
    pub help: Cow<'a, str>,
    pub kind: Kind,
    /// Empty for a plain number.
    pub unit: &'static str,
    /// No series starts earlier. `None` for those that start with the process.
    pub since: Option<SystemTime>,
    pub series: Box<dyn Iterator<Item = Series<'a>> + 'a>,
}

pub struct Series<'a> {
    /// Kept apart, so that a counter's series allocates nothing.
    group: Option<(&'a str, SystemTime)>,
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
    fn in_unit(count: u128, unit: Unit) -> Value {
        match count.try_into() {
            Ok(whole) if unit == Unit::COUNT => Value::Whole(whole),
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
        let series = Box::new(series.into_iter());
        Family { name: name.into(), help: help.into(), kind, unit: "", since: None, series }
    }

    fn in_unit(self, unit: &'static str) -> Family<'a> {
        Family { unit, ..self }
    }

    fn single(kind: Kind, name: &'static str, help: &'static str, value: Value) -> Family<'a> {
        Family::new(kind, name, help, [Series::new(Vec::new(), value)])
    }
}

impl<'a> Series<'a> {
    fn new(labels: impl Into<Cow<'a, [(&'static str, String)]>>, value: Value) -> Series<'a> {
        Series { group: None, row: Row::default(), labels: labels.into(), value }
    }

    fn of_row(row: Row<'a>, group: Option<(&'a str, SystemTime)>, value: Value) -> Series<'a> {
        Series { group, row, labels: Cow::Borrowed(&[]), value }
    }

    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let own = self.labels.iter().map(|(name, value)| (*name, value.as_str()));
        self.group
            .map(|(group, _)| ("group", group))
            .into_iter()
            .chain(self.row.labels())
            .chain(own)
    }

    pub fn since(&self) -> Option<SystemTime> {
        self.row.since.copied().max(self.group.map(|(_, since)| since))
    }

    fn info(labels: impl Into<Cow<'a, [(&'static str, String)]>>) -> Series<'a> {
        Series::new(labels, Value::Whole(1))
    }
}

/// Some families may have no series.
pub fn families(Report { snapshot, service, process }: &Report) -> Vec<Family<'_>> {
    let mut families = Vec::new();
    let engine = snapshot.cgroups.as_ref().map(|cgroups| cgroups.engine);
    for scope in &snapshot.scopes {
        let has_idle_task = scope.scope == Scope::Cgroup && engine == Some(Engine::Perf);
        let note = " Under the perf engine, the cgroup / includes the idle task.";
        families.extend(counts(
            scope,
            scope.scope.into(),
            &scope.rows,
            if has_idle_task { note } else { "" },
        ));
        if scope.unattributed.iter().len() > 0 {
            let note = " This is what tasks did outside the published cgroups.";
            families.extend(counts(scope, "unattributed", &scope.unattributed, note));
        }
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
    families.extend(health::families(snapshot, service));
    families.extend(process.iter().flat_map(process::families));
    families
}

fn counts<'a>(
    report: &'a ScopeReport,
    prefix: &'static str,
    rows: &'a Rows,
    note: &'static str,
) -> impl Iterator<Item = Family<'a>> {
    report.events.iter().enumerate().map(move |(index, EventReport { event, kind, .. })| {
        let series = rows.iter().filter_map(move |row| {
            Some(Series::of_row(row, None, Value::in_unit(row.count(index)?, event.unit)))
        });
        let help = match event.mode {
            Mode::All => format!("{}.", event.description),
            mode => format!("{}, in {mode} mode.", event.description),
        };
        let name = format!("pmu_{prefix}_{}", event.metric);
        let family = Family::new(*kind, name, help + note, series).in_unit(event.unit.name);
        Family { since: report.since.get(index).copied(), ..family }
    })
}

fn coverage(report: &ScopeReport) -> [Family<'_>; 2] {
    let family = |which: &str, help: &'static str, pick: fn(Coverage) -> u128| {
        let rows = report.rows.iter().take_while(|_| !report.groups.is_empty());
        let series = rows.flat_map(move |row| {
            let starts = report.since[report.events.len()..].iter().copied();
            let groups = report.groups.iter().map(String::as_str).zip(starts);
            groups.zip(row.coverage()).filter_map(move |(group, time)| {
                let seconds = Value::in_unit(pick(time?), Unit::NANOSECONDS);
                Some(Series::of_row(row, Some(group), seconds))
            })
        });
        Family::new(
            Kind::Counter,
            format!("pmu_coverage_{}_{which}_seconds", report.scope),
            help,
            series,
        )
        .in_unit("seconds")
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
                ("native", encoding.natives()),
                ("config", encoding.codes()),
                ("group", group.clone()),
                ("fidelity", encoding.fidelity().to_string()),
            ]);
            Series::info(labels)
        })
    });
    Family::new(Kind::Gauge, "pmu_event_info", "The native events behind each event.", series)
}
