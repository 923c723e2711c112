//! The families of counts and coverage.

use super::{Family, Kind, Series, Value, View};
use crate::model::*;
use std::sync::Arc;
use std::time::Instant;

/// Rows with the events and groups of one scope.
#[derive(Clone, Copy)]
struct Table<'a> {
    report: &'a ScopeReport,
    /// The word after `pmu_` in the metrics' names.
    name: &'static str,
    rows: &'a Rows,
    released: Option<Instant>,
}

pub fn families<'a>(snapshot: &'a Snapshot, view: &View) -> Vec<Family<'a>> {
    let mut families = Vec::with_capacity(64);
    for report in &snapshot.scopes {
        let table = Table { report, name: report.scope.into(), rows: &report.rows, released: None };
        match report.scope {
            Scope::Cgroup => families.extend(of_cgroups(table, snapshot, view)),
            scope if view.has(scope.into()) => {
                families.extend(counts(table, "").chain(coverage(table)))
            }
            _ => {}
        }
    }
    if view.has(MetricGroup::Contention) {
        families.push(contention(snapshot, view.released));
    }
    families
}

fn of_cgroups<'a>(table: Table<'a>, snapshot: &'a Snapshot, view: &View) -> Vec<Family<'a>> {
    let (mut families, released) = (Vec::new(), view.released);
    let is_replaced = snapshot.aggregates.as_ref().is_some_and(|aggregates| aggregates.is_only);
    if view.has(MetricGroup::Cgroup) && !is_replaced {
        let note = match snapshot.cgroups.as_ref().map(|cgroups| cgroups.engine) {
            Some(Engine::Perf) => {
                " Under the perf engine, the cgroup / has the idle task's events, but not its time."
            }
            _ => "",
        };
        let table = Table { released, ..table };
        families.extend(counts(table, note).chain(coverage(table)));
    }
    if let Some(sums) = snapshot.aggregates.as_ref().filter(|_| view.has(MetricGroup::Aggregate)) {
        let table = Table { name: "aggregate", rows: &sums.rows, released, ..table };
        let note = " This is the sum of the cgroups with these labels.";
        families.extend(counts(table, note).chain(coverage(table)));
    }
    if view.has(MetricGroup::Cgroup) || is_replaced && view.has(MetricGroup::Aggregate) {
        // The remainder is as old as the exporter, like the host's series, and is never held.
        let (rows, released) = (&table.report.unattributed, released.and(Some(snapshot.read_at)));
        let table = Table { name: "unattributed", rows, released, ..table };
        families.extend(counts(table, " This is what tasks did outside the published cgroups."));
    }
    families
}

/// A counter's total, as a client gets it.
fn shown(row: Row, column: usize, released: Option<Instant>) -> Option<u128> {
    released
        .map_or_else(|| row.count(column), |released| row.count_for_prometheus(column, released))
}

fn counts<'a>(table: Table<'a>, note: &'static str) -> impl Iterator<Item = Family<'a>> {
    let Table { report, name: prefix, rows, released } = table;
    let events = report.events.iter().enumerate().filter(|_| rows.iter().len() > 0);
    events.map(move |(index, EventReport { event, .. })| {
        let kind = event.kind();
        let released = released.filter(|_| kind != Kind::Gauge);
        let series = rows.iter().filter_map(move |row| {
            let count = shown(row, index, released)?;
            let Kind::Histogram(bounds) = kind else {
                return Some(Series::of_row(row, Value::in_unit(count, event.unit)));
            };
            let counts = rows.shape.buckets[index].clone().map(|n| shown(row, n, released));
            Some(Series::of_row(row, histogram(count, bounds, counts, event.unit)?))
        });
        let help = match event.mode {
            Mode::All => [&event.description, ".", note].concat(),
            mode => format!("{}, in {mode} mode.{note}", event.description),
        };
        let name = ["pmu_", prefix, "_", &event.metric].concat();
        let family = Family::new(kind, name, help, series).in_unit(event.unit.name);
        Family { since: report.since.get(index).copied(), ..family }
    })
}

fn histogram(
    sum: u128,
    bounds: &[u64],
    counts: impl Iterator<Item = Option<u128>>,
    unit: Unit,
) -> Option<Value> {
    let bounds = bounds.iter().map(|&bound| bound as f64 / unit.counts_per_unit);
    let all = bounds.chain([f64::INFINITY]).zip(counts);
    let buckets: Box<[_]> =
        all.map(|(bound, n)| Some((bound, n? as u64))).collect::<Option<_>>()?;
    let count = buckets.iter().map(|(_, count)| count).sum();
    Some(Value::Histogram { sum: sum as f64 / unit.counts_per_unit, count, buckets })
}

fn coverage(Table { report, name, rows, released }: Table<'_>) -> [Family<'_>; 2] {
    let family = |which: &str, help: &'static str, offset: usize| {
        let label = |group| Labels::from([("group", group)]);
        let groups: Arc<[_]> = report.groups.iter().map(label).collect();
        let series = rows.iter().flat_map(move |row| {
            let groups = groups.clone();
            (0..groups.len()).filter_map(move |group| {
                let time = shown(row, rows.shape.times(group) + offset, released)?;
                Some(Series {
                    value: Value::in_unit(time, Unit::NANOSECONDS),
                    labels: Some(groups[group].clone()),
                    row: Some(row),
                    group_since: Some(report.since[report.events.len() + group]),
                })
            })
        });
        Family::new(Kind::Counter, format!("pmu_coverage_{name}_{which}_seconds"), help, series)
            .in_unit("seconds")
    };
    [
        family("enabled", "Time for which a group of events wanted counters.", 0),
        family("running", "Time for which a group of events had counters.", 1),
    ]
}

fn contention(snapshot: &Snapshot, released: Option<Instant>) -> Family<'_> {
    let replacing = snapshot.aggregates.as_ref().filter(|aggregates| aggregates.is_only);
    let rows = replacing.map_or(&snapshot.contention, |aggregates| &aggregates.contention);
    let series = rows.iter().filter_map(move |row| {
        let wait = shown(row, 0, released)?;
        Some(Series::of_row(row, Value::in_unit(wait, Unit::NANOSECONDS)))
    });
    let help = "Time for which a cgroup waited for a CPU that another had. Only the heaviest pairs have a series.";
    Family::new(Kind::Counter, "pmu_contention_wait_seconds", help, series).in_unit("seconds")
}
