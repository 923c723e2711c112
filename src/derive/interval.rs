//! What each workload did over a time, wherever the figures have come from.

use super::Event;
use super::ratios::ScopeRatio;
use crate::model::Labels;
use foldhash::HashMap;
use std::iter::zip;

#[derive(Clone)]
pub struct Interval {
    /// 0 if the exporter has given the same reading twice.
    pub seconds: f64,
    pub series_include_inner: bool,
    pub scopes: Vec<ScopeInterval>,
    pub waits: Vec<Wait>,
}

#[derive(Clone)]
pub struct ScopeInterval {
    pub name: String,
    pub seconds: f64,
    pub events: Vec<Event>,
    pub ratios: Vec<ScopeRatio>,
    /// Those that have a coverage.
    pub groups: Vec<String>,
    pub rows: Vec<Row>,
    /// The work that is in no cgroup's row.
    pub unattributed: Option<Row>,
}

#[derive(Clone, Default)]
pub struct Row {
    pub labels: Labels,
    /// For each event, in its unit. A gauge has its last level. What is not known is `None`.
    pub rises: Vec<Option<f64>>,
    /// The totals at the start.
    pub earlier: Vec<Option<f64>>,
    /// For each event. One that is counted and has no rise only lacks an earlier total.
    pub is_counted: Vec<bool>,
    /// How far each group's enabled and running time have risen.
    pub times: Vec<Option<[f64; 2]>>,
    /// The rises of each histogram that has them.
    pub buckets: Vec<Buckets>,
    /// It began within the interval.
    pub is_new: bool,
    /// Its cgroup has been removed.
    pub has_ended: bool,
    /// For a sum: the labels and rises of its parts. Those that count the same events are added up.
    pub parts: Vec<Row>,
}

/// An event's index, and a count for each of its buckets.
pub type Buckets = (usize, Vec<f64>);

#[derive(Clone)]
pub struct Wait {
    /// The waiting cgroup's path.
    pub cgroup: String,
    pub behind: Labels,
    pub seconds: f64,
}

impl Wait {
    /// `labels` are those of a pair's series. A pair that did not wait has none.
    pub(super) fn of_pair(labels: &Labels, seconds: f64) -> Option<Wait> {
        let cgroup = labels.get("cgroup").filter(|_| seconds > 0.0)?.into();
        let behind =
            labels.iter().filter_map(|(name, value)| Some((name.strip_prefix("behind_")?, value)));
        Some(Wait { cgroup, behind: behind.collect(), seconds })
    }
}

impl Interval {
    pub fn take_scope(&mut self, name: &str) -> Option<ScopeInterval> {
        Some(self.scopes.remove(self.scopes.iter().position(|scope| scope.name == name)?))
    }

    /// By the waiting cgroup's path, the longest first.
    pub fn waits_by_cgroup(&self) -> HashMap<&str, Vec<&Wait>> {
        let mut waits = HashMap::<_, Vec<_>>::default();
        self.waits.iter().for_each(|wait| waits.entry(&*wait.cgroup).or_default().push(wait));
        waits.values_mut().for_each(|own| own.sort_by(|a, b| b.seconds.total_cmp(&a.seconds)));
        waits
    }
}

impl Row {
    /// Empty for a row that is no cgroup's.
    pub fn path(&self) -> &str {
        self.labels.get("cgroup").unwrap_or_default()
    }

    pub fn buckets_of(&self, event: usize) -> Option<&[f64]> {
        Some(&self.buckets.iter().find(|buckets| buckets.0 == event)?.1)
    }

    /// The least share of the time in which one of its groups had counters.
    pub fn coverage(&self) -> Option<f64> {
        let enabled = self.times.iter().flatten().filter(|[enabled, _]| *enabled > 0.0);
        enabled.map(|[enabled, running]| running / enabled).min_by(f64::total_cmp)
    }

    pub fn has_figures(&self) -> bool {
        self.rises.iter().any(Option::is_some) || self.coverage().is_some()
    }

    /// A sum that lacks a part would be too low, unless the event's status says so.
    fn sum(labels: Labels, parts: Vec<Row>, events: &[Event]) -> Row {
        let Row { is_new, has_ended, .. } = parts[0];
        let mut sum = Row { labels, is_new, has_ended, ..Row::default() };
        let is_of_cpu = |part: &Row| part.labels.get("cpu").is_some();
        for (index, event) in events.iter().enumerate() {
            // What cannot be measured by CPU has a row of its own, beside those of the CPUs.
            let by_cpu = parts.iter().find(|part| part.is_counted[index]).map(is_of_cpu);
            let is_needed = |part: &&Row| match event.is_partial() {
                true => part.rises[index].is_some(),
                false => Some(is_of_cpu(part)) == by_cpu,
            };
            let needed = Vec::from_iter(parts.iter().filter(is_needed));
            sum.rises.push(event.sum(needed.iter().map(|part| part.rises[index])));
            sum.earlier.push(event.sum(needed.iter().map(|part| part.earlier[index])));
            let buckets = needed.iter().map(|part| part.buckets_of(index).map(Vec::from));
            let buckets = buckets.reduce(|a, b| Some(zip(a?, b?).map(|(a, b)| a + b).collect()));
            sum.buckets.extend(buckets.flatten().map(|counts| (index, counts)));
            sum.is_counted.push(by_cpu.is_some() && needed.iter().all(|p| p.is_counted[index]));
        }
        let times = |group| sum_times(parts.iter().map(|part: &Row| part.times[group]));
        sum.times = (0..parts[0].times.len()).map(times).collect();
        for Row { labels, rises, .. } in parts {
            let is_alike = |own: &&mut Row| {
                own.rises.iter().map(Option::is_some).eq(rises.iter().map(Option::is_some))
            };
            match sum.parts.iter_mut().find(is_alike) {
                Some(own) => {
                    for ((total, rise), event) in own.rises.iter_mut().zip(rises).zip(events) {
                        *total = event.sum([*total, rise].into_iter());
                    }
                }
                None => sum.parts.push(Row { labels, rises, ..Row::default() }),
            }
        }
        sum.parts.shrink_to_fit();
        sum
    }
}

fn sum_times(times: impl Iterator<Item = Option<[f64; 2]>>) -> Option<[f64; 2]> {
    times.flatten().reduce(|a, b| [a[0] + b[0], a[1] + b[1]])
}

impl ScopeInterval {
    /// `name` is the one in the event's metric.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.events.iter().position(|event| event.name == name)
    }

    pub fn counts(&self, name: &str) -> bool {
        self.position(name).is_some_and(|event| self.events[event].has_counts())
    }

    /// Leaves one row for each cgroup, which `per_cpu` counts in many.
    pub fn sum_cpus(&mut self) {
        self.sum_by(|label| label != "cpu");
    }

    /// Sums the rows that differ only in labels that are not kept.
    pub fn sum_by(&mut self, is_kept: impl Fn(&str) -> bool) {
        if self.rows.iter().all(|row| row.labels.iter().all(|(name, _)| is_kept(name))) {
            return;
        }
        let (mut positions, mut sums) = (HashMap::default(), Vec::new());
        for row in std::mem::take(&mut self.rows) {
            let position = *positions.entry(row.labels.only(&is_kept)).or_insert_with_key(|key| {
                sums.push((key.clone(), Vec::new()));
                sums.len() - 1
            });
            sums[position].1.push(row);
        }
        let sum = |(labels, parts)| Row::sum(labels, parts, &self.events);
        self.rows = sums.into_iter().map(sum).collect();
    }

    /// An event's rise in a second, or a gauge's level.
    pub fn rate(&self, row: &Row, event: usize) -> Option<f64> {
        let seconds = if self.events[event].is_gauge() { 1.0 } else { self.seconds };
        row.rises[event].filter(|_| seconds > 0.0).map(|rise| rise / seconds)
    }

    /// For each of [`Self::ratios`], its value for these rows together. A share is a part of 1.
    pub fn ratio_values<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Vec<Option<f64>> {
        let parts = Vec::from_iter(rows.into_iter().flat_map(|row| match &row.parts[..] {
            [] => std::slice::from_ref(row),
            parts => parts,
        }));
        let value = |bound: &ScopeRatio| {
            // Only those with all its events, so that both sides of the line cover the same work.
            let has_all = |row: &Row| bound.events.iter().all(|&event| row.rises[event].is_some());
            let usable = parts.iter().filter(|row| has_all(row) && bound.applies_to(&row.labels));
            bound.ratio.value(|name| {
                let event = bound.events[name];
                self.events[event].sum(usable.clone().map(|row| self.rate(row, event)))
            })
        };
        self.ratios.iter().map(value).collect()
    }

    /// The enabled and the running time of these groups, in all rows together.
    pub fn times_of(&self, groups: &[usize]) -> Option<[f64; 2]> {
        let rows = || self.rows.iter().chain(&self.unattributed);
        let of_group = |&group: &usize| sum_times(rows().map(|row| row.times[group]));
        let times = Vec::from_iter(groups.iter().map(of_group));
        sum_times(times.iter().copied()).filter(|_| !times.contains(&None))
    }
}
