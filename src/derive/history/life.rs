//! Cuts a row's samples into the runs over which its totals only rise.

use super::scrapes::put_in_order;
use super::{Column, Sample, Span};
use crate::model::LONGEST_HOLD;
use std::collections::BTreeMap;
use std::iter::zip;

/// In seconds, between the clocks of two servers.
const LONGEST_SKEW: f64 = 60.0;
/// Fewer between two resets may include a late one from before the first.
const LEAST_SAMPLES_BETWEEN_RESETS: usize = 4;

pub type Table = BTreeMap<Column, Vec<Sample>>;

pub struct Life {
    pub scraper: usize,
    /// In order, and at least two.
    pub times: Vec<f64>,
    columns: Table,
    /// It appeared among other series with a total, and may have been counted for long before.
    pub lacks_start: bool,
}

/// `scrapes` are the times at which the exporter answered. `is_new` tells whether a first sample
/// can have been counted in the step before it. With the lives come the times in which the row was
/// there, but nothing is known of its work.
pub fn lives(
    scraper: usize,
    mut table: Table,
    scrapes: &[f64],
    is_new: impl Fn(&Life, Span) -> bool,
) -> (Vec<Life>, Vec<Span>) {
    for samples in table.values_mut() {
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        samples.dedup_by_key(|sample| sample.0);
    }
    let runs = runs(&table);
    let last = runs.len().saturating_sub(1);
    let (mut lives, mut unknown, mut end_before) = (Vec::new(), Vec::new(), f64::MIN);
    for (index, times) in runs.into_iter().enumerate() {
        let (start, end) = (times[0], times[times.len() - 1]);
        if 0 < index && index < last && times.len() < LEAST_SAMPLES_BETWEEN_RESETS {
            unknown.push(Span { start: end_before, end });
            end_before = end;
            continue;
        }
        let own = |samples: &[Sample]| {
            let count = |at: f64| samples.partition_point(|sample| sample.0 < at);
            samples[count(start)..count(end.next_up())].to_vec()
        };
        let columns = table.iter().map(|(&column, samples)| (column, own(samples))).collect();
        let mut life = Life { scraper, times, columns, lacks_start: false };
        life.drop_other_samples();
        let before = scrapes[..scrapes.partition_point(|&at| at < start)].last();
        let step = before.filter(|&&at| at > end_before).map(|&at| Span { start: at, end: start });
        let hold = life.hold();
        match step {
            Some(step) if hold > 0 || is_new(&life, step) => life.begin_at(step.start, hold),
            Some(_) => life.lacks_start = true,
            // After a restart, nothing tells since when the first total has been counted.
            None if index > 0 || !scrapes.is_empty() => life.drop_first(hold),
            None if hold > 0 => life.begin_at(start, hold),
            None => {}
        }
        let known_from = life.times.first().filter(|_| life.times.len() > 1).unwrap_or(&end);
        let is_restart = index > 0 && step.is_none();
        unknown.push(Span { start: if is_restart { end_before } else { start }, end: *known_from });
        life.end_with_cgroup();
        lives.extend((life.times.len() > 1).then_some(life));
        end_before = end;
    }
    (lives, unknown)
}

/// The times of the samples, from one reset to the next. All of a row's totals are reset together,
/// though a small one may not be seen to fall.
fn runs(table: &Table) -> Vec<Vec<f64>> {
    let mut times = Vec::from_iter(table.values().flatten().map(|sample| sample.0));
    put_in_order(&mut times);
    let mut columns = Vec::from_iter(counters(table).map(|samples| samples.iter().peekable()));
    let (mut runs, mut latest) = (Vec::<Vec<f64>>::new(), vec![None::<f64>; columns.len()]);
    for at in times {
        let now = columns.iter_mut().map(|rest| Some(rest.next_if(|sample| sample.0 == at)?.1));
        let now = Vec::from_iter(now);
        let both = zip(&latest, &now).filter_map(|(before, now)| before.zip(*now));
        let fallen = both.filter(|(before, now)| now < before);
        let (all, far) = (fallen.clone().count(), fallen.filter(|(a, b)| *b < a / 2.0).count());
        match runs.last_mut() {
            Some(run) if all == 0 => run.push(at),
            // Two servers that write one series do not always have their readings in order.
            Some(run) if 2 * far < all && at - run[run.len() - 1] <= LONGEST_SKEW => continue,
            _ => {
                runs.push(vec![at]);
                latest.fill(None);
            }
        }
        zip(&mut latest, now).for_each(|(latest, now)| *latest = now.or(*latest));
    }
    runs
}

fn counters(table: &Table) -> impl Iterator<Item = &Vec<Sample>> {
    table.iter().filter(|(column, _)| !matches!(column, Column::Gauge(_))).map(|entry| entry.1)
}

impl Life {
    pub fn span(&self) -> Span {
        Span { start: self.times[0], end: self.times[self.times.len() - 1] }
    }

    pub fn has_counters(&self) -> bool {
        counters(&self.columns).next().is_some()
    }

    /// Between two samples it is shared out evenly, as over a gap or a hold.
    pub fn total(&self, column: Column, at: f64) -> Option<f64> {
        let samples = self.columns.get(&column)?;
        let next = samples.partition_point(|sample| sample.0 < at);
        let &(end, total) = samples.get(next)?;
        if end == at {
            return Some(total);
        }
        let (start, earlier) = samples[next.checked_sub(1)?];
        Some(earlier + (total - earlier) * (at - start) / (end - start))
    }

    pub fn rise(&self, column: Column, span: Span) -> Option<f64> {
        Some((self.total(column, span.end)? - self.total(column, span.start)?).max(0.0))
    }

    /// A gauge's last in the span.
    pub fn level(&self, column: Column, span: Span) -> Option<f64> {
        let samples = self.columns.get(&column)?;
        let last = samples[..samples.partition_point(|sample| sample.0 <= span.end)].last()?;
        (last.0 >= span.start).then_some(last.1)
    }

    /// Whether its first CPU time fits in the step: on two CPUs, or at about its later pace.
    pub fn could_be_new(&self, step: Span, cpu_time: Option<usize>) -> bool {
        let Some(samples) = cpu_time.and_then(|n| self.columns.get(&Column::Counter(n))) else {
            return false;
        };
        let pace = samples.get(1).map_or(0.0, |next| (next.1 - samples[0].1) / (next.0 - step.end));
        samples[0].1 <= step.seconds() * f64::max(2.0, 4.0 * pace)
    }

    fn drop_other_samples(&mut self) {
        let is_own = |at: f64| self.times.binary_search_by(|own| own.total_cmp(&at)).is_ok();
        self.columns.values_mut().for_each(|samples| samples.retain(|sample| is_own(sample.0)));
        self.columns.retain(|_, samples| !samples.is_empty());
    }

    fn is_zero_at(&self, at: f64) -> bool {
        let columns = self.columns.keys().filter(|column| !matches!(column, Column::Gauge(_)));
        columns.filter_map(|&column| self.total(column, at)).all(|total| total == 0.0)
    }

    /// How many of the first samples may be those of a hold. Its zeros say nothing of the work in
    /// it, and would pass for sleep. After an irregular scrape it lasts as long as it may.
    fn hold(&self) -> usize {
        let latest = self.times[0] + LONGEST_HOLD.as_secs_f64();
        let is_held = |at: &&f64| **at <= latest && self.has_counters() && self.is_zero_at(**at);
        self.times.iter().take_while(is_held).count()
    }

    fn drop_first(&mut self, count: usize) {
        self.times.drain(..count);
        self.drop_other_samples();
    }

    /// Its totals were 0 at `start`, and are next known after the `hold`.
    fn begin_at(&mut self, start: f64, hold: usize) {
        self.drop_first(hold);
        // A multiplexed group has no series until it has had a turn.
        let latest = self.times.get(1).or(self.times.first()).copied();
        self.times.insert(0, start);
        for (column, samples) in &mut self.columns {
            if !matches!(column, Column::Gauge(_)) && Some(samples[0].0) <= latest {
                samples.insert(0, (start, 0.0));
            }
        }
    }

    /// An ended cgroup keeps its totals for a while, but loses its gauges at once.
    fn end_with_cgroup(&mut self) {
        let gauges = self.columns.iter().filter(|(column, _)| matches!(column, Column::Gauge(_)));
        let Some(alive) =
            gauges.filter_map(|(_, samples)| Some(samples.last()?.0)).reduce(f64::max)
        else {
            return;
        };
        let last_rise = |samples: &Vec<Sample>| {
            Some(samples.windows(2).rfind(|pair| pair[0].1 < pair[1].1)?[1].0)
        };
        let end = counters(&self.columns).filter_map(last_rise).fold(alive, f64::max);
        self.times.retain(|&at| at <= end);
    }
}
