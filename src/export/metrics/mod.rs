//! A snapshot as metric families, in no particular output format. Pure.

mod counts;
mod health;
mod process;

pub use crate::model::MetricKind as Kind;

use crate::model::*;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

/// While slow clients hold more than this, no further report is encoded.
pub const MAX_BYTES_IN_DOWNLOAD: usize = 4 << 20;

/// All that is published at one time.
#[derive(Debug)]
pub struct Report {
    pub snapshot: Arc<Snapshot>,
    pub service: Service,
    pub process: Option<ProcessUsage>,
}

/// What one client gets of a report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// Without any, it gets all.
    pub groups: BTreeSet<MetricGroup>,
    /// For Prometheus: the counters of cgroups that were born after this are held at 0.
    pub released: Option<Instant>,
}

impl View {
    fn has(&self, group: MetricGroup) -> bool {
        self.groups.is_empty() || self.groups.contains(&group)
    }

    pub fn needs_cgroups(&self) -> bool {
        use MetricGroup::{Aggregate, Cgroup, Contention};
        [Cgroup, Aggregate, Contention].into_iter().any(|group| self.has(group))
    }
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
    /// They come before the row's.
    labels: Option<Labels>,
    row: Option<Row<'a>>,
    /// When its group of counters was first counted.
    group_since: Option<SystemTime>,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Whole(u64),
    Real(f64),
    /// Each bucket has its upper bound, and the count above the bound before it.
    Histogram {
        sum: f64,
        count: u64,
        buckets: Box<[(f64, u64)]>,
    },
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

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_row = self.row.into_iter().flat_map(Row::label_sets);
        self.labels.iter().chain(of_row).flat_map(Labels::iter)
    }

    /// It never falls within a family, and is the same for one cgroup in all families of counts.
    pub fn row_index(&self) -> Option<usize> {
        self.row.map(Row::index)
    }

    /// None of the work in its value was done before this.
    pub fn since(&self) -> Option<SystemTime> {
        self.row.map(|row| row.start().counted_from).max(self.group_since)
    }
}

/// Some families may have no series.
pub fn families<'a>(
    Report { snapshot, service, process }: &'a Report,
    view: &View,
) -> Vec<Family<'a>> {
    let mut families = counts::families(snapshot, view);
    // The reason why a series is absent goes wherever that series would.
    let is_shown = |scope: Scope| {
        view.has(MetricGroup::Exporter)
            || view.has(scope.into())
            || scope == Scope::Cgroup && view.needs_cgroups()
    };
    let events = Vec::from_iter(snapshot.events().filter(|(scope, _)| is_shown(*scope)));
    families.extend([event_status(events.clone()), event_info(events)]);
    if is_shown(Scope::Host) {
        let cpus = snapshot.cpus.iter().map(|labels| Series::info(labels.clone()));
        let help = "Where each CPU sits, and its type.";
        families.push(Family::new(Kind::Gauge, "pmu_cpu_info", help, cpus));
    }
    if view.has(MetricGroup::Exporter) {
        families.extend(health::families(snapshot, service));
        families.extend(process.iter().flat_map(process::families));
    }
    families
}

fn event_labels(scope: Scope, report: &EventReport) -> [(&'static str, &str); 2] {
    [("event", &report.event.metric), ("scope", scope.into())]
}

fn event_status(events: Vec<(Scope, &EventReport)>) -> Family<'_> {
    let series = events.into_iter().map(|(scope, report)| {
        let [event, scope] = event_labels(scope, report);
        Series::info([event, scope, ("status", report.state.status.into())])
    });
    Family::new(Kind::Gauge, "pmu_event_status", "Whether each event is counted.", series)
}

fn event_info(events: Vec<(Scope, &EventReport)>) -> Family<'_> {
    let series = events.into_iter().flat_map(|(scope, report)| {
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
