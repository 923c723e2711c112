//! Makes a [`Status`] or an [`Interval`] straight from this process's snapshots.

use super::ratios::{self, Ratio};
use super::status::{Pair, Scope, Totals, histograms};
use super::{Event, Interval, Status};
use crate::model::{self, Labels, PairTotals, Row, Rows, ScopeReport, Snapshot, Unit};
use foldhash::HashMap;
use std::time::SystemTime;

const CGROUPS_AT_ONCE: usize = 64;

impl Interval {
    /// With one row for each cgroup. It subtracts a few at a time: under `per_cpu`, all their rows
    /// together would take several times the memory of the rest of the exporter.
    pub fn of_snapshots(first: Option<&Snapshot>, second: &Snapshot, own: &[Ratio]) -> Interval {
        let outline = |snapshot| status(snapshot, own, |scope| scope != model::Scope::Cgroup);
        let (mut before, mut now) = (first.map(outline), outline(second));
        let mut interval = Interval::since(before.as_ref(), &now);
        let Some(whole) = interval.scopes.iter_mut().find(|scope| scope.name == "cgroup") else {
            return interval;
        };
        for status in before.iter_mut().chain([&mut now]) {
            status.scopes.retain(|scope| scope.scope == "cgroup");
            status.contention.clear();
        }
        let (old_rows, rows) = (first.map(cgroup_rows).unwrap_or_default(), cgroup_rows(second));
        let old = HashMap::from_iter(by_cgroup(&old_rows));
        let cgroups = Vec::from_iter(by_cgroup(&rows));
        whole.rows.reserve_exact(cgroups.len());
        for batch in cgroups.chunks(CGROUPS_AT_ONCE) {
            if let Some(scope) = before.as_mut().and_then(|before| before.scopes.first_mut()) {
                let rows = batch.iter().filter_map(|(labels, _)| old.get(labels).copied());
                scope.rows = rows.flatten().copied().map(totals).collect();
            }
            now.scopes[0].rows = batch.iter().flat_map(|of| of.1).copied().map(totals).collect();
            let mut part = Interval::since(before.as_ref(), &now).scopes.remove(0);
            part.sum_cpus();
            whole.rows.append(&mut part.rows);
        }
        interval
    }
}

fn cgroup_rows(snapshot: &Snapshot) -> Vec<Row<'_>> {
    let scope = snapshot.scopes.iter().filter(|report| report.scope == model::Scope::Cgroup);
    scope.flat_map(|report| report.rows.iter()).collect()
}

/// A cgroup's rows follow each other.
fn by_cgroup<'a>(rows: &'a [Row]) -> impl Iterator<Item = (&'a Labels, &'a [Row<'a>])> {
    let cgroups = rows.chunk_by(|a, b| a.label_sets()[0] == b.label_sets()[0]);
    cgroups.map(|rows| (&rows[0].label_sets()[0], rows))
}

impl Status {
    pub fn of_snapshot(snapshot: &Snapshot, own_ratios: &[Ratio]) -> Status {
        status(snapshot, own_ratios, |_| true)
    }
}

fn status(snapshot: &Snapshot, own: &[Ratio], has_rows: impl Fn(model::Scope) -> bool) -> Status {
    let all = |rows: &Rows| rows.iter().map(totals).collect();
    let scope = |report: &ScopeReport| Scope {
        scope: report.scope.to_string(),
        events: report.events.iter().map(Event::of_report).collect(),
        groups: report.groups.clone(),
        ratios: ratios::of_report(own, report),
        rows: if has_rows(report.scope) { all(&report.rows) } else { Vec::new() },
        unattributed: all(&report.unattributed),
    };
    Status {
        time: unix_time(snapshot.taken),
        started: Some(unix_time(snapshot.started)),
        uptime: Some(snapshot.uptime.as_secs_f64()),
        boot_id: None,
        series_include_inner: snapshot.cgroups.as_ref().map(|cgroups| cgroups.is_recursive),
        scopes: snapshot.scopes.iter().map(scope).collect(),
        contention: snapshot.contention.iter().map(Pair::of_row).collect(),
        notes: Vec::new(),
    }
}

fn totals(row: Row) -> Totals {
    Totals {
        labels: labels_of(row),
        since: Some(unix_time(row.since())),
        ended: row.has_ended(),
        counts: row.counts().map(|count| Some(count? as f64)).collect(),
        coverage: row.coverage().map(|t| Some([t?.enabled as f64, t?.running as f64])).collect(),
        buckets: histograms(row.buckets().map(|of| Some(of?.iter().map(|&n| n as f64).collect()))),
    }
}

pub fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Most rows have only one set, which is then shared with the store.
pub fn labels_of(row: Row) -> Labels {
    match row.label_sets() {
        [only, empty] | [empty, only] if empty.is_empty() => only.clone(),
        _ => row.labels().collect(),
    }
}

impl Pair {
    pub fn of_row(row: Row) -> Pair {
        let PairTotals { nanoseconds, shown_since, nanoseconds_before } = PairTotals::of_row(row);
        let seconds = |nanoseconds| nanoseconds as f64 / Unit::NANOSECONDS.counts_per_unit;
        Pair {
            labels: labels_of(row),
            seconds: seconds(nanoseconds),
            since: unix_time(row.since()),
            shown_since: Some(unix_time(shown_since)),
            seconds_before: Some(seconds(nanoseconds_before)),
        }
    }
}
