//! A workload's stored samples on one node, and the [`Interval`] of any time within them.

mod life;
mod scrapes;
#[cfg(test)]
pub mod tests;

use super::{Event, Interval, Row, ScopeInterval, Wait, ratios};
use crate::model::Labels;
use foldhash::HashMap;
use life::Life;
use scrapes::Step;
use std::collections::BTreeMap;

pub use scrapes::scrape_interval;

/// A Unix time, and a value.
pub type Sample = (f64, f64);

/// In Unix times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: f64,
    pub end: f64,
}

/// Each event has the `<name>` of its metric.
#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Counter(String),
    Gauge(String),
    /// The count up to this bound.
    Bucket(String, f64),
    /// The wait behind the neighbour that the labels name.
    Pair,
}

#[derive(Clone)]
pub struct Series {
    /// Tells apart the servers that have scraped one node, and the addresses that it has had.
    pub scraper: Labels,
    /// The exporter's own. Each row has a `cgroup`, which for a sum of cgroups is no path.
    pub labels: Labels,
    pub measure: Measure,
    pub samples: Vec<Sample>,
}

/// What a server has of one node.
#[derive(Clone, Default)]
pub struct Stored {
    pub own: Vec<Series>,
    /// Of other workloads. They get rows, but have no say in when there is an interval.
    pub neighbours: Vec<Series>,
    /// When each scraper had an answer from the exporter, with or without the workload in it.
    pub scrapes: Vec<(Labels, Vec<f64>)>,
    /// By event.
    pub statuses: BTreeMap<String, String>,
    pub series_include_inner: bool,
}

pub struct History {
    events: Vec<Event>,
    rows: Vec<Track>,
    pairs: Vec<Track>,
    held_pairs: Vec<Span>,
    /// Those in which the workload had a series, in order.
    steps: Vec<Step>,
    /// All in which it is known what the workload did, if only that it was not there.
    seen: Option<Vec<Step>>,
    series_include_inner: bool,
}

/// All that has the same labels.
struct Track {
    labels: Labels,
    is_own: bool,
    lives: Vec<Life>,
}

/// Where a series goes in a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Counter(usize),
    Gauge(usize),
    Bucket(usize, usize),
}

impl Span {
    pub fn seconds(self) -> f64 {
        self.end - self.start
    }

    /// Servers keep milliseconds.
    pub fn contains(self, inner: Span) -> bool {
        self.start - 0.001 <= inner.start && inner.end <= self.end + 0.001
    }

    /// Of equal length.
    pub fn parts(self, count: usize) -> impl Iterator<Item = Span> {
        let at = move |n: usize| self.start + self.seconds() * n as f64 / count as f64;
        (0..count).map(move |n| Span { start: at(n), end: at(n + 1) })
    }

    pub fn overlap(self, other: Span) -> Option<Span> {
        let both = Span { start: self.start.max(other.start), end: self.end.min(other.end) };
        (both.start < both.end).then_some(both)
    }
}

impl History {
    pub fn new(stored: Stored) -> History {
        let events = events_of(&stored);
        let mut scrapers = HashMap::default();
        let mut number = |scraper: Labels| {
            let next = scrapers.len();
            *scrapers.entry(scraper).or_insert(next)
        };
        let mut scrapes = BTreeMap::<usize, Vec<f64>>::new();
        for (scraper, times) in stored.scrapes {
            scrapes.entry(number(scraper)).or_default().extend(times);
        }
        scrapes.values_mut().for_each(scrapes::put_in_order);

        let mut tables = BTreeMap::<(bool, Labels), (bool, BTreeMap<_, life::Table>)>::new();
        let own = stored.own.into_iter().map(|series| (true, series));
        for (is_own, series) in own.chain(stored.neighbours.into_iter().map(|of| (false, of))) {
            let key = (series.measure == Measure::Pair, series.labels);
            let (was_own, by_scraper) = tables.entry(key).or_insert((is_own, BTreeMap::new()));
            if *was_own == is_own {
                let table = by_scraper.entry(number(series.scraper)).or_default();
                table.entry(column(&series.measure, &events)).or_default().extend(series.samples);
            }
        }
        let (mut rows, mut pairs, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        let mut held_pairs = Vec::new();
        // The rows come first.
        for ((is_pair, labels), (is_own, by_scraper)) in tables {
            let mut lives = Vec::new();
            for (scraper, table) in by_scraper {
                let scrapes = scrapes.get(&scraper).map_or(&[][..], Vec::as_slice);
                let is_new = |life: &Life, step| match is_pair {
                    true => is_within_wait(life, step, &labels, &rows, &events),
                    false => life.could_be_new(step, position(&events, "task_clock_seconds")),
                };
                let (more, between) = life::lives(scraper, table, scrapes, is_new);
                held_pairs.extend(between.iter().filter(|_| is_pair && more.is_empty()));
                lives.extend(more);
                unknown.extend(
                    between.into_iter().filter(|span| is_own && !is_pair && span.seconds() > 0.0),
                );
            }
            if is_pair { &mut pairs } else { &mut rows }.push(Track { labels, is_own, lives });
        }
        let own_lives = rows.iter().filter(|row| row.is_own).flat_map(|row| &row.lives);
        let own_lives = Vec::from_iter(own_lives.filter(|life| life.has_counters()));
        let (steps, seen) = scrapes::steps(&own_lives, &unknown, &scrapes);
        let series_include_inner = stored.series_include_inner;
        History { events, rows, pairs, held_pairs, steps, seen, series_include_inner }
    }

    /// From each scrape to the next, wherever both lie in the window.
    pub fn steps(&self, window: Span) -> impl ExactSizeIterator<Item = Span> + Clone {
        scrapes::within(&self.steps, window).iter().map(|step| step.span)
    }

    /// From the first scrape that [`Self::interval`] uses to the last.
    pub fn used(&self, window: Span) -> Option<Span> {
        let steps = scrapes::within(&self.steps, window);
        Some(Span { start: steps.first()?.span.start, end: steps.last()?.span.end })
    }

    /// The usual time between two scrapes.
    pub fn scrape_interval(&self) -> Option<f64> {
        scrape_interval(self.seen.as_ref().unwrap_or(&self.steps).iter().map(|s| s.span.seconds()))
    }

    /// The seconds of the window of which nothing is known, beyond those before the first scrape
    /// and after the last.
    pub fn unseen(&self, window: Span) -> f64 {
        let (steps, whole) = match &self.seen {
            Some(seen) => (seen, window.seconds()),
            None => (&self.steps, self.used(window).map_or(0.0, Span::seconds)),
        };
        let steps = scrapes::within(steps, window);
        let Some((first, last)) = steps.first().zip(steps.last()) else { return whole };
        let margin = 1.1 * self.scrape_interval().unwrap_or(0.0);
        let edges = [first.span.start - window.start, window.end - last.span.end];
        let usual: f64 = edges.iter().filter(|&&edge| edge <= margin).sum();
        let unseen = whole - usual - steps.iter().map(|step| step.span.seconds()).sum::<f64>();
        if unseen > 0.01 { unseen } else { 0.0 }
    }

    /// Whether a series began in the window with a total that may be older, and so is left out.
    pub fn lacks_a_start(&self, window: Span) -> bool {
        let mut lives = self.rows.iter().filter(|row| row.is_own).flat_map(|row| &row.lives);
        lives
            .any(|life| life.lacks_start && (window.start..window.end).contains(&life.span().start))
    }

    /// Whether a pair of neighbours has only zeros so far, which may hide who is in front.
    pub fn has_held_pair(&self, window: Span) -> bool {
        self.held_pairs.iter().any(|span| span.start <= window.end && window.start <= span.end)
    }

    /// Whether the workload did anything at all.
    pub fn has_risen(&self, window: Span) -> bool {
        let stretches = scrapes::joined(scrapes::within(&self.steps, window));
        let mut parts =
            self.rows.iter().filter(|row| row.is_own).flat_map(|row| row.parts(&stretches));
        parts.any(|(life, span)| {
            (0..self.events.len()).any(|n| life.rise(Column::Counter(n), span) > Some(0.0))
        })
    }

    /// It has one row for each cgroup, and lasts only as long as the workload had a series.
    pub fn interval(&self, window: Span) -> Option<Interval> {
        let stretches = scrapes::joined(scrapes::within(&self.steps, window));
        let seconds = stretches.iter().map(|step| step.span.seconds()).reduce(|a, b| a + b)?;
        let scope = ScopeInterval {
            name: "cgroup".into(),
            seconds,
            events: self.events.clone(),
            ratios: Vec::new(),
            groups: Vec::new(),
            rows: self.rows.iter().filter_map(|track| self.row(track, &stretches)).collect(),
            unattributed: None,
        };
        let wait = |pair: &Track| {
            let parts = pair.parts(&stretches);
            let seconds = parts.filter_map(|(life, span)| life.rise(Column::Counter(0), span));
            Wait::of_pair(&pair.labels, seconds.sum())
        };
        let (series_include_inner, scopes) = (self.series_include_inner, vec![scope]);
        let waits = self.pairs.iter().filter_map(wait).collect();
        Some(Interval { seconds, series_include_inner, scopes, waits }.only_cgroups())
    }

    fn row(&self, track: &Track, stretches: &[Step]) -> Option<Row> {
        let parts = Vec::from_iter(track.parts(stretches));
        let (&(first, start), &(last, end)) = parts.first().zip(parts.last())?;
        let rise = |column| parts.iter().map(|&(life, span)| life.rise(column, span)).sum();
        let mut row = Row { labels: track.labels.clone(), ..Row::default() };
        for (index, event) in self.events.iter().enumerate() {
            let (value, earlier) = match event.is_gauge() {
                true => (last.level(Column::Gauge(index), end), Some(0.0)),
                false => {
                    (rise(Column::Counter(index)), first.total(Column::Counter(index), start.start))
                }
            };
            let bounds = event.is_histogram().then(|| 0..=event.bounds().count());
            let up_to: Option<Vec<f64>> =
                bounds.and_then(|all| all.map(|n| rise(Column::Bucket(index, n))).collect());
            row.is_counted.push(value.is_some() || up_to.is_some());
            row.rises.push(value);
            row.earlier.push(earlier);
            row.buckets.extend(up_to.map(|counts| {
                let below = std::iter::once(&0.0).chain(&counts);
                (index, counts.iter().zip(below).map(|(n, below)| (n - below).max(0.0)).collect())
            }));
        }
        Some(row)
    }
}

impl Interval {
    /// From sums that a server has made. Each series has a sample at either end of the window.
    pub fn of_sums(
        sums: Vec<Series>,
        window: Span,
        fits: impl Fn(&[&str]) -> bool,
    ) -> Option<Self> {
        let mut interval =
            History::new(Stored { own: sums, ..Stored::default() }).interval(window)?;
        for scope in &mut interval.scopes {
            scope.ratios = ratios::of_stored(&scope.events, &fits);
        }
        Some(interval)
    }
}

impl Track {
    /// Where several scrapers have it, each stretch is taken from one of them.
    fn parts<'a>(&'a self, stretches: &'a [Step]) -> impl Iterator<Item = (&'a Life, Span)> {
        stretches.iter().flat_map(|stretch| {
            let alive =
                self.lives.iter().filter(|life| life.span().overlap(stretch.span).is_some());
            let own = alive.clone().find(|life| life.scraper == stretch.scraper);
            let scraper = own.or(alive.clone().next()).map(|life| life.scraper);
            let alive = alive.filter(move |life| Some(life.scraper) == scraper);
            alive.filter_map(|life| Some((life, life.span().overlap(stretch.span)?)))
        })
    }
}

/// An old pair that has only just been given a series brings its earlier wait with it.
fn is_within_wait(
    pair: &Life,
    step: Span,
    labels: &Labels,
    rows: &[Track],
    events: &[Event],
) -> bool {
    let Some(event) = position(events, "run_queue_wait_others_seconds") else { return false };
    let waiters = rows.iter().filter(|row| row.labels.get("cgroup") == labels.get("cgroup"));
    let step = [Step { span: step, scraper: pair.scraper }];
    let parts = waiters.flat_map(|row| row.parts(&step));
    let waited: f64 =
        parts.filter_map(|(life, span)| life.rise(Column::Counter(event), span)).sum();
    pair.total(Column::Counter(0), step[0].span.end) <= Some(waited + 1e-6)
}

fn position(events: &[Event], name: &str) -> Option<usize> {
    events.iter().position(|event| event.name == name)
}

fn column(measure: &Measure, events: &[Event]) -> Column {
    let index = |name| position(events, name).expect("each measure has an event");
    match measure {
        Measure::Counter(name) => Column::Counter(index(name)),
        Measure::Gauge(name) => Column::Gauge(index(name)),
        Measure::Bucket(name, bound) => {
            let below = events[index(name)].bounds().filter(|own| own < &(bound - 1e-9));
            Column::Bucket(index(name), below.count())
        }
        Measure::Pair => Column::Counter(0),
    }
}

fn events_of(stored: &Stored) -> Vec<Event> {
    let mut found = BTreeMap::<&str, (bool, Vec<f64>)>::new();
    for series in stored.own.iter().chain(&stored.neighbours) {
        match &series.measure {
            Measure::Counter(name) => _ = found.entry(name).or_default(),
            Measure::Gauge(name) => found.entry(name).or_default().0 = true,
            Measure::Bucket(name, bound) => found.entry(name).or_default().1.push(*bound),
            Measure::Pair => {}
        }
    }
    stored.statuses.keys().for_each(|name| _ = found.entry(name).or_default());
    let event = |(name, (is_gauge, bounds)): (&str, (bool, Vec<f64>))| {
        Event::of_stored(name, is_gauge, &bounds, stored.statuses.get(name).map(String::as_str))
    };
    found.into_iter().map(event).collect()
}
