//! An interval as the status page draws it. It has only the cgroups that lead by some event, so its
//! size does not grow with their number.

use super::names::{place_names, workload_title};
use super::ratios::ScopeRatio;
use super::{Account, Event, Interval, Row, ScopeInterval, TimePart, Wait};
use crate::model::Labels;
use foldhash::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const MOST_BUSY: usize = 15;
const MOST_WAITING: usize = 10;
const MOST_NEIGHBOURS: usize = 3;
/// In seconds a second. Less would be shown as 0.000.
const LEAST_WAIT: f64 = 0.0005;
/// The whole wait, or else the part of it that the config has.
const WAIT_EVENTS: [&str; 4] = [
    "run_queue_wait_seconds",
    "run_queue_wait_others_seconds",
    "run_queue_wait_throttled_seconds",
    "run_queue_wait_self_seconds",
];

#[derive(Serialize)]
pub struct Overview {
    /// Absent without an earlier reading.
    seconds: Option<f64>,
    scopes: Vec<ScopeOverview>,
}

#[derive(Serialize)]
struct ScopeOverview {
    scope: String,
    events: Vec<Event>,
    /// The events that are worth a column.
    counted: Vec<usize>,
    coverage: Vec<Coverage>,
    ratios: Vec<ScopeRatio>,
    #[serde(flatten)]
    rows: Rows,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Rows {
    Machine {
        rows: Vec<Line>,
        /// For each event, the sum of the rows that count it.
        totals: Vec<Rate>,
        /// The ratios of all rows together, and then of each type of core.
        wholes: Vec<(String, Vec<Option<f64>>)>,
    },
    Cgroups {
        /// By a number that the rankings refer to.
        cgroups: BTreeMap<usize, Line>,
        unattributed: Option<Box<Line>>,
        /// For each event.
        busiest: Vec<Vec<usize>>,
        waiting: Option<Waiting>,
        time: Option<Box<Time>>,
        /// The events that the sections of the time and the waits show in another form.
        shown_elsewhere: Vec<usize>,
        all: usize,
        ended: usize,
    },
}

#[derive(Serialize)]
struct Line {
    id: String,
    labels: Labels,
    name: String,
    short_name: Option<String>,
    ended: bool,
    rates: Vec<Rate>,
    ratios: Vec<Option<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_wait: Option<String>,
}

#[derive(Serialize)]
struct Time {
    parts: &'static [TimePart],
    /// The names of the parts whose events are counted.
    counted: Vec<&'static str>,
    /// The cgroups that spent most time in all parts together.
    most: Vec<(usize, TimeBar)>,
    unattributed: Option<TimeBar>,
}

#[derive(Serialize)]
pub struct TimeBar {
    /// For each part, in thread-seconds a second, and as a share of their sum.
    rates: Vec<Option<f64>>,
    shares: Vec<Option<f64>>,
    scale: f64,
    complete: bool,
}

#[derive(Serialize)]
struct Waiting {
    event: usize,
    /// How many cgroups have waited, once any has a rate.
    all: Option<usize>,
    /// Each with the names of those in front of it, and the seconds a second behind them.
    longest: Vec<(usize, Vec<(String, f64)>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Rate {
    /// It needs another reading.
    Pending,
    /// `None` is not counted.
    #[serde(untagged)]
    Known(Option<f64>),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Coverage {
    /// The event is in no group that takes turns.
    Whole,
    Pending,
    Idle,
    #[serde(untagged)]
    Share(f64),
}

impl Overview {
    /// The cgroup with the id `chosen` is included, however little it has done.
    pub fn new(mut interval: Interval, chosen: Option<&str>) -> Overview {
        let scopes = std::mem::take(&mut interval.scopes);
        let waits = interval.waits_by_cgroup();
        let of_scope = |mut scope: ScopeInterval| {
            // A CPU's row that a reload has made has seen only a part of the interval.
            for row in scope.rows.iter_mut().filter(|row| row.is_new && row.path().is_empty()) {
                row.rises.fill(None);
                row.times.fill(None);
            }
            let coverage = scope.events.iter().map(|event| coverage(&scope, event)).collect();
            let has_rows = |event: usize| scope.rows.iter().any(|row| row.is_counted[event]);
            let is_counted = |&event: &usize| scope.events[event].has_counts() || has_rows(event);
            let counted = Vec::from_iter((0..scope.events.len()).filter(is_counted));
            let rows = match &*scope.name {
                "cgroup" => of_cgroups(&mut scope, &counted, &waits, chosen),
                _ => of_machine(&scope),
            };
            let ScopeInterval { name, events, ratios, .. } = scope;
            ScopeOverview { scope: name, events, counted, coverage, ratios, rows }
        };
        let scopes = scopes.into_iter().map(of_scope).collect();
        Overview { seconds: Some(interval.seconds).filter(|&seconds| seconds > 0.0), scopes }
    }

    /// The labels of the cgroups that it has.
    pub fn cgroups(&self) -> impl Iterator<Item = &Labels> {
        let lines = self.scopes.iter().filter_map(|scope| match &scope.rows {
            Rows::Cgroups { cgroups, .. } => Some(cgroups.values()),
            Rows::Machine { .. } => None,
        });
        lines.flatten().map(|line| &line.labels)
    }
}

impl TimeBar {
    pub fn of(account: Account) -> TimeBar {
        TimeBar {
            rates: account.parts().map(|(_, rate)| rate).collect(),
            shares: account.shares().collect(),
            scale: account.scale(),
            complete: account.is_complete(),
        }
    }
}

fn coverage(scope: &ScopeInterval, event: &Event) -> Coverage {
    let groups = (0..scope.groups.len()).filter(|&group| event.is_in_group(&scope.groups[group]));
    let groups = Vec::from_iter(groups);
    match scope.times_of(&groups) {
        _ if groups.is_empty() => Coverage::Whole,
        None => Coverage::Pending,
        Some([0.0, _]) => Coverage::Idle,
        Some([enabled, running]) => Coverage::Share(running / enabled),
    }
}

/// The same in every interval. It is short, since a path may be too long for a URL.
pub fn id_of(labels: &Labels) -> String {
    format!("{:x}", foldhash::quality::FixedState::default().hash_one(labels))
}

fn line(scope: &ScopeInterval, row: &Row, name: String, short_name: Option<String>) -> Line {
    let rate = |event| match scope.rate(row, event) {
        None if row.is_counted[event] => Rate::Pending,
        rate => Rate::Known(rate),
    };
    let (labels, ratios) = (row.labels.clone(), scope.ratio_values([row]));
    let rates = (0..scope.events.len()).map(rate).collect();
    let (id, ended) = (id_of(&row.labels), row.has_ended);
    let (allowance, longest_wait) = (scope.allowance(row), scope.longest_wait(row));
    Line { id, labels, name, short_name, ended, rates, ratios, allowance, longest_wait }
}

fn of_machine(scope: &ScopeInterval) -> Rows {
    let line = |row: &Row| {
        let (name, short_name) = place_names(&row.labels);
        line(scope, row, name, Some(short_name))
    };
    let total = |event: usize| {
        let counted = scope.rows.iter().filter(|row| row.is_counted[event]);
        let rates: Option<Vec<f64>> = counted.map(|row| scope.rate(row, event)).collect();
        rates.map_or(Rate::Pending, |rates| Rate::Known(rates.into_iter().reduce(|a, b| a + b)))
    };
    let mut wholes = vec![(String::new(), scope.ratio_values(&scope.rows))];
    for kind in scope.rows.iter().filter_map(|row| row.labels.get("core_type")) {
        if wholes.iter().all(|(known, _)| known != kind) {
            let rows = scope.rows.iter().filter(|row| row.labels.get("core_type") == Some(kind));
            wholes.push((kind.to_owned(), scope.ratio_values(rows)));
        }
    }
    Rows::Machine {
        rows: scope.rows.iter().map(line).collect(),
        totals: (0..scope.events.len()).map(total).collect(),
        wholes,
    }
}

fn of_cgroups(
    scope: &mut ScopeInterval,
    counted: &[usize],
    waits: &HashMap<&str, Vec<&Wait>>,
    chosen: Option<&str>,
) -> Rows {
    scope.sum_cpus();
    let busiest = Vec::from_iter((0..scope.events.len()).map(|event| busiest(scope, event)));
    let position = |name: &&str| counted.iter().find(|&&event| scope.events[event].name == *name);
    let waiting = WAIT_EVENTS.iter().find_map(position);
    let waiting = waiting.map(|&event| waiting_longest(scope, event, &busiest[event], waits));
    let chosen = chosen.and_then(|id| scope.rows.iter().position(|row| id_of(&row.labels) == id));
    let line = |row: &Row| line(scope, row, workload_title(&row.labels), None);
    let time = time(scope).map(Box::new);
    let with_bars = time.iter().flat_map(|time| &time.most).map(|(index, _)| index);
    let mut cgroups = BTreeMap::new();
    for &index in busiest.iter().flatten().chain(&chosen).chain(with_bars) {
        cgroups.entry(index).or_insert_with(|| line(&scope.rows[index]));
    }
    let (all, ended) = (scope.rows.len(), scope.rows.iter().filter(|row| row.has_ended).count());
    let unattributed = scope.unattributed.as_ref().map(line).map(Box::new);
    let is_elsewhere = |&event: &usize| {
        scope.is_in_account(event)
            || scope.is_allowance(event) && time.is_some()
            || scope.events[event].is_histogram() && waiting.is_some()
    };
    let shown_elsewhere = counted.iter().copied().filter(is_elsewhere).collect();
    Rows::Cgroups { cgroups, unattributed, busiest, waiting, time, shown_elsewhere, all, ended }
}

fn time(scope: &ScopeInterval) -> Option<Time> {
    let counted = Vec::from_iter(scope.time_parts().iter().map(|part| part.name));
    if counted.is_empty() {
        return None;
    }
    let sum = |(index, row): (usize, &Row)| {
        Some((index, scope.account(row).sum().filter(|&sum| sum > 0.0 || !row.has_ended)?))
    };
    let mut ranked = Vec::from_iter(scope.rows.iter().enumerate().filter_map(sum));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let bar = TimeBar::of;
    let most = ranked.iter().take(MOST_BUSY);
    let most = most.map(|&(index, _)| (index, bar(scope.account(&scope.rows[index])))).collect();
    let rest = scope.unattributed.as_ref().map(|row| scope.account(row));
    let unattributed = rest.filter(|account| account.sum().is_some()).map(bar);
    Some(Time { parts: TimePart::all(), counted, most, unattributed })
}

/// Those that are gone, and did nothing, come last.
fn busiest(scope: &ScopeInterval, event: usize) -> Vec<usize> {
    let weight = |row: &Row| match row.rises[event] {
        Some(rise) if rise > 0.0 || !row.has_ended => rise,
        _ if row.has_ended => -2.0,
        _ => -1.0,
    };
    let mut ranked = Vec::from_iter(scope.rows.iter().map(weight).enumerate());
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.iter().take(MOST_BUSY).map(|&(index, _)| index).collect()
}

fn waiting_longest(
    scope: &ScopeInterval,
    event: usize,
    ranked: &[usize],
    waits: &HashMap<&str, Vec<&Wait>>,
) -> Waiting {
    let has_waited = |row: &Row| row.rises[event] > Some(0.0);
    let with_neighbours = |&index: &usize| {
        let own = waits.get(scope.rows[index].path()).into_iter().flatten();
        let rates = own.map(|wait| (workload_title(&wait.behind), wait.seconds / scope.seconds));
        (index, rates.take(MOST_NEIGHBOURS).filter(|(_, rate)| *rate >= LEAST_WAIT).collect())
    };
    let longest = ranked.iter().take(MOST_WAITING).filter(|&&index| has_waited(&scope.rows[index]));
    let has_rates = scope.rows.iter().any(|row| row.rises[event].is_some());
    let all = has_rates.then(|| scope.rows.iter().filter(|row| has_waited(row)).count());
    Waiting { event, all, longest: longest.map(with_neighbours).collect() }
}
