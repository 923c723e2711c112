//! A snapshot as metric families, in no particular output format. Pure.

mod health;
mod process;

pub use crate::model::MetricKind as Kind;

use crate::model::*;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

/// So many reports can be kept in memory by clients that read slowly.
pub const MAX_REPORTS_IN_DOWNLOAD: usize = 4;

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
    pub series: Box<dyn Iterator<Item = Series<'a>> + Send + 'a>,
}

pub struct Series<'a> {
    /// They come before the row's.
    labels: Option<Labels>,
    row: Option<Row<'a>>,
    /// When its group of counters was first counted.
    group_since: Option<SystemTime>,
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
        series: impl IntoIterator<Item = Series<'a>, IntoIter: Send> + 'a,
    ) -> Family<'a> {
        let series = Box::new(series.into_iter());
        Family { name: name.into(), help: help.into(), kind, unit: "", since: None, series }
    }

    fn in_unit(self, unit: &'static str) -> Family<'a> {
        Family { unit, ..self }
    }

    fn single(kind: Kind, name: &'static str, help: &'static str, value: Value) -> Family<'a> {
        Family::new(kind, name, help, [Series::plain(value)])
    }
}

impl<'a> Series<'a> {
    fn plain(value: Value) -> Series<'a> {
        Series { labels: None, row: None, group_since: None, value }
    }

    fn labelled(labels: impl Into<Labels>, value: Value) -> Series<'a> {
        Series { labels: Some(labels.into()), ..Series::plain(value) }
    }

    fn info(labels: impl Into<Labels>) -> Series<'a> {
        Series::labelled(labels, Value::Whole(1))
    }

    fn of_row(row: Row<'a>, value: Value) -> Series<'a> {
        Series { labels: None, row: Some(row), group_since: None, value }
    }

    pub fn label_sets(&self) -> [Option<&Labels>; 3] {
        let of_row = self.row.map(Row::label_sets);
        [self.labels.as_ref(), of_row.map(|sets| &sets[0]), of_row.map(|sets| &sets[1])]
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.label_sets().into_iter().flatten().flat_map(Labels::iter)
    }

    pub fn since(&self) -> Option<SystemTime> {
        self.row.map(Row::since).max(self.group_since)
    }
}

/// Some families may have no series.
pub fn families(Report { snapshot, service, process }: &Report) -> Vec<Family<'_>> {
    let mut families = Vec::with_capacity(64);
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
        if !scope.groups.is_empty() {
            families.extend(coverage(scope));
        }
    }
    families.extend([contention(snapshot), event_status(snapshot), event_info(snapshot)]);
    let cpus = snapshot.cpus.iter().map(|labels| Series::info(labels.clone()));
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
            Some(Series::of_row(row, Value::in_unit(row.count(index)?, event.unit)))
        });
        let help = match event.mode {
            Mode::All => [&event.description, ".", note].concat(),
            mode => format!("{}, in {mode} mode.{note}", event.description),
        };
        let name = ["pmu_", prefix, "_", &event.metric].concat();
        let family = Family::new(*kind, name, help, series).in_unit(event.unit.name);
        Family { since: report.since.get(index).copied(), ..family }
    })
}

fn coverage(report: &ScopeReport) -> [Family<'_>; 2] {
    let family = |which: &str, help: &'static str, pick: fn(Coverage) -> u128| {
        let label = |group| Labels::from([("group", group)]);
        let groups: Arc<[_]> = report.groups.iter().map(label).collect();
        let series = report.rows.iter().flat_map(move |row| {
            let groups = groups.clone();
            row.coverage().enumerate().filter_map(move |(group, time)| {
                Some(Series {
                    value: Value::in_unit(pick(time?), Unit::NANOSECONDS),
                    labels: Some(groups[group].clone()),
                    row: Some(row),
                    group_since: Some(report.since[report.events.len() + group]),
                })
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

fn contention(snapshot: &Snapshot) -> Family<'_> {
    let series = snapshot.contention.iter().filter_map(|row| {
        Some(Series::of_row(row, Value::in_unit(row.count(0)?, Unit::NANOSECONDS)))
    });
    let help = "Time for which a cgroup waited for a CPU that another had. Only the heaviest pairs have a series.";
    Family::new(Kind::Counter, "pmu_contention_wait_seconds", help, series).in_unit("seconds")
}

fn event_labels(scope: Scope, report: &EventReport) -> [(&'static str, &str); 2] {
    [("event", &report.event.metric), ("scope", scope.into())]
}

fn event_status(snapshot: &Snapshot) -> Family<'_> {
    let series = snapshot.events().map(|(scope, report)| {
        let [event, scope] = event_labels(scope, report);
        Series::info([event, scope, ("status", report.state.status.into())])
    });
    Family::new(Kind::Gauge, "pmu_event_status", "Whether each event is counted.", series)
}

fn event_info(snapshot: &Snapshot) -> Family<'_> {
    let series = snapshot.events().flat_map(|(scope, report)| {
        report.placements.iter().map(move |Placement { pmu, group, encoding, labels }| {
            let [event, scope] = event_labels(scope, report);
            let spell = || {
                Labels::from([
                    event,
                    scope,
                    ("pmu", pmu),
                    ("native", &encoding.natives()),
                    ("config", &encoding.codes()),
                    ("group", group),
                    ("fidelity", encoding.fidelity().into()),
                ])
            };
            Series::info(labels.get_or_init(spell).clone())
        })
    });
    Family::new(Kind::Gauge, "pmu_event_info", "The native events behind each event.", series)
}
