//! Makes an [`Interval`] by subtracting one reading from another.

use super::interval::Buckets;
use super::status::{Pair, Scope, Status, Totals};
use super::{Interval, Row, ScopeInterval, Wait};
use crate::model::Labels;
use foldhash::HashMap;

impl Interval {
    pub fn between(first: &Status, second: &Status) -> Interval {
        let is_same_run = first.started == second.started;
        let seconds = match first.uptime.zip(second.uptime).filter(|_| is_same_run) {
            Some((before, now)) => now - before,
            None => second.time - first.time,
        };
        subtract(is_same_run.then_some(first), second, seconds)
    }

    /// Without an earlier reading of the same run it lasts no time, and has only what one reading
    /// says: which events and rows there are, and the gauges' levels.
    pub fn since(first: Option<&Status>, second: &Status) -> Interval {
        match first.filter(|first| first.started == second.started && first.uptime < second.uptime)
        {
            Some(first) => Interval::between(first, second),
            None => subtract(None, second, 0.0),
        }
    }
}

fn subtract(first: Option<&Status>, second: &Status, seconds: f64) -> Interval {
    let is_within = |time| first.is_some_and(|first| first.time < time && time <= second.time);
    let of_scope = |now: &Scope| {
        let before = first.and_then(|first| first.scope(&now.scope));
        let baseline = before.map(|before| Baseline::new(before, now));
        let row = |totals: &Totals| {
            let is_new = totals.since.map_or(totals.labels.get("cgroup").is_some(), is_within);
            rise(baseline.as_ref(), totals, now, is_new)
        };
        let fitting = now.ratios.iter().filter(|ratio| ratio.fits(now.events.len()));
        ScopeInterval {
            name: now.scope.clone(),
            seconds,
            events: now.events.clone(),
            ratios: fitting.cloned().collect(),
            groups: now.groups.clone(),
            rows: now.rows.iter().map(row).collect(),
            unattributed: now.unattributed.first().map(row),
        }
    };
    let old_pairs = first.iter().flat_map(|first| &first.contention);
    let old_pairs = HashMap::from_iter(old_pairs.map(|pair| (&pair.labels, pair)));
    let of_pair = |pair: &Pair| {
        let old = old_pairs.get(&pair.labels).filter(|old| old.since == pair.since);
        // An old pair that has only just been given a series brings its earlier wait with it.
        let unshown = pair.seconds_before.filter(|_| pair.shown_since.is_some_and(is_within));
        let earlier = old.map(|old| old.seconds).or(is_within(pair.since).then_some(0.0));
        let earlier = earlier.or(unshown)?;
        Wait::of_pair(&pair.labels, pair.seconds - earlier)
    };
    Interval {
        seconds,
        series_include_inner: second.series_include_inner.unwrap_or(true),
        scopes: second.scopes.iter().map(of_scope).collect(),
        waits: second.contention.iter().filter_map(of_pair).collect(),
    }
}

/// A process keeps its row when it takes another name.
fn identity(row: &Totals) -> Labels {
    row.labels.only(|name| name != "command")
}

/// The first reading of a scope, as the second one sees it. A reload may have moved its columns.
struct Baseline<'a> {
    rows: HashMap<Labels, &'a Totals>,
    events: Vec<Option<usize>>,
    groups: Vec<Option<usize>>,
}

impl<'a> Baseline<'a> {
    fn new(before: &'a Scope, now: &Scope) -> Baseline<'a> {
        let event = |event| before.events.iter().position(|known| known.is_same_as(event));
        let group = |name| before.groups.iter().position(|known| known == name);
        let rows = before.rows.iter().chain(&before.unattributed);
        Baseline {
            rows: rows.map(|row| (identity(row), row)).collect(),
            events: now.events.iter().map(event).collect(),
            groups: now.groups.iter().map(group).collect(),
        }
    }
}

fn rise(baseline: Option<&Baseline>, now: &Totals, scope: &Scope, is_new: bool) -> Row {
    let old = baseline.and_then(|baseline| baseline.rows.get(&identity(now)));
    let old = old.filter(|old| old.since == now.since).zip(baseline);
    // A row that was absent and is back, such as an offline CPU's, has nothing to subtract.
    let is_new = is_new && baseline.is_some() && old.is_none();
    let is_of_tasks = !["host", "uncore"].contains(&&*scope.scope);
    let follows_tasks = is_of_tasks && now.labels.get("cpu").is_none();
    let of_event = |index: usize| {
        let (event, total) = (&scope.events[index], now.counts.get(index).copied().flatten());
        let start = match is_new || event.is_gauge() {
            true => Some(0.0),
            false => old.and_then(|(old, columns)| *old.counts.get(columns.events[index]?)?),
        };
        // A total also stands still while its tasks run where the event is not counted.
        let may_be_elsewhere = event.is_partial() && follows_tasks;
        let total = total.filter(|&t| !(may_be_elsewhere && t > 0.0 && start == Some(t)));
        // A total that has fallen is that of a restarted exporter.
        let both = start.zip(total).filter(|(start, total)| start <= total);
        let unit = event.counts_per_unit;
        let (rise, start) = both.map(|(start, end)| ((end - start) / unit, start / unit)).unzip();
        (rise, start, total.is_some())
    };
    let of_group = |index: usize| {
        let start = old.and_then(|(old, columns)| *old.coverage.get(columns.groups[index]?)?);
        let (start, end) = (start.or(is_new.then_some([0.0; 2]))?, (*now.coverage.get(index)?)?);
        Some([end[0] - start[0], end[1] - start[1]])
    };
    let of_histogram = |(index, counts): &Buckets| {
        if is_new {
            return Some((*index, counts.clone()));
        }
        let (old, columns) = old?;
        let column = (*columns.events.get(*index)?)?;
        let starts = &old.buckets.iter().find(|buckets| buckets.0 == column)?.1;
        let rises =
            starts.iter().zip(counts).map(|(start, end)| (start <= end).then(|| end - start));
        Some((*index, rises.collect::<Option<_>>()?))
    };
    let buckets = now.buckets.iter().filter_map(of_histogram).collect();
    let (rises, earlier, is_counted) = (0..scope.events.len()).map(of_event).collect();
    let (labels, times) = (now.labels.clone(), (0..scope.groups.len()).map(of_group).collect());
    let has_ended = now.ended;
    Row { labels, rises, earlier, is_counted, times, buckets, is_new, has_ended, parts: vec![] }
}
