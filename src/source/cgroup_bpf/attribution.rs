//! Decides which series each of the BPF program's charges belongs to. Pure.

use super::lineage::Lineage;
use super::windows::WindowLayout;
use crate::host::perf::bpf::{Charge, Charges, IDLE, SCHEDULER_WORDS, TIME_WORDS, group_ranges};
use crate::model::{Labels, Sums};
use crate::source::counter::Delta;
use crate::source::estimate::{Estimator, Progress};
use crate::source::health::Health;
use crate::source::inventory::Inventory;
use crate::source::layout::ScopeLayout;
use crate::source::row::RowUpdate;
use crate::source::{Flushed, waits};
use crate::store::{Subject, Writer};
use foldhash::HashMap;
use std::ops::Range;

/// A subject, and an index into [`Attribution::rows`]. The remainder has one row for all CPUs.
type RowKey = (Subject, Option<usize>);

const REMAINDER: RowKey = (Subject::Unattributed, None);
/// A series is absent from a reading in which more of its time had no estimate.
const MOST_UNSEEN: f64 = 0.02;

pub struct Attribution {
    /// Where each group lies in a charge's counts, and then the scheduler's words, if any.
    groups: Vec<Range<usize>>,
    of_scheduler: Range<usize>,
    windows: WindowLayout,
    rows: Vec<(Option<u32>, Labels)>,
    /// By row and group, for hardware groups that have run there.
    estimators: HashMap<(RowKey, usize), Estimator>,
    /// The counts of each row that has something to write.
    sums: Sums<RowKey>,
    /// The same of [`Charges::unmeasured`].
    unmeasured: Sums<RowKey>,
    /// Of a row's wait behind other cgroups, the part behind those that belong to the row too.
    waits_within: HashMap<RowKey, u64>,
    update: RowUpdate,
}

impl Attribution {
    pub fn new(layout: &ScopeLayout, per_cpu: bool) -> Attribution {
        let groups = group_ranges(super::widths(layout));
        let hardware = layout.groups.iter().zip(&groups).filter(|(group, _)| group.is_hardware());
        let end = groups.last().map_or(0, |last| last.end);
        let of_scheduler = end..end + if layout.declared.is_empty() { 0 } else { SCHEDULER_WORDS };
        Attribution {
            windows: WindowLayout {
                groups: hardware.map(|(_, words)| words.clone()).collect(),
                width: of_scheduler.end,
            },
            unmeasured: Sums::new(of_scheduler.end),
            sums: Sums::new(of_scheduler.end),
            of_scheduler,
            groups,
            rows: layout.cgroup_rows(per_cpu),
            estimators: HashMap::default(),
            waits_within: HashMap::default(),
            update: RowUpdate::new(layout),
        }
    }

    pub fn no_charges(&self) -> Charges {
        let mut charges = Charges::new(self.of_scheduler.end);
        charges.time_words = self.windows.groups.iter().map(|words| words.start).collect();
        charges
    }

    pub fn settle_windows(&self, charges: &mut Charges) {
        charges.settle_windows(|rows, charges| self.windows.settle(rows, charges));
    }

    pub fn run_times(&self, charges: &Charges, note: &mut dyn FnMut(u64, u64)) {
        for charge in charges.iter() {
            // A group is enabled whenever the cgroup runs on its CPUs.
            let enabled = self.groups.iter().map(|words| charge.counts[words.start]);
            note(charge.cgroup, enabled.max().unwrap_or(0));
        }
    }

    pub fn flushed<'a>(
        &self,
        charges: &Charges,
        layout: &'a mut ScopeLayout,
    ) -> Option<Flushed<'a>> {
        let mut all = Flushed::new(layout)?;
        for charge in charges.iter() {
            for (group, words) in self.groups.iter().enumerate() {
                let ([_, running], values) = times_and_values(charge.counts, words);
                all.add(group, running, values);
            }
        }
        Some(all)
    }

    pub fn write(
        &mut self,
        charges: &Charges,
        layout: &ScopeLayout,
        inventory: &Inventory,
        store: &mut Writer,
        health: &mut Health,
    ) {
        let mut hardware = layout.groups.iter().zip(&self.groups).filter(|(g, _)| g.is_hardware());
        health.report.is_multiplexed = hardware.any(|(_, words)| {
            let mut of_all_tasks = Delta::default();
            for charge in charges.iter() {
                of_all_tasks.add(times_and_values(charge.counts, words).0, &[]);
            }
            of_all_tasks.is_multiplexed()
        });

        let (no_labels, idle, mut delta) = <(Labels, Estimator, Delta)>::default();
        let lineage = Lineage { inventory, charges };
        self.sum_by_row(lineage, store);
        self.write_pairs(lineage, store);
        for (key, counts) in self.sums.iter() {
            let (cpu, labels) =
                key.1.map_or((None, &no_labels), |n| (self.rows[n].0, &self.rows[n].1));
            let unmeasured = self.unmeasured.get(&key);
            for (index, (group, words)) in layout.groups.iter().zip(&self.groups).enumerate() {
                if cpu.is_some_and(|cpu| !group.cpus.contains(cpu)) {
                    continue;
                }
                let (times, values) = times_and_values(counts, words);
                delta.clear();
                delta.add(times, values);
                let has_run = delta.enabled > 0;
                if has_run && group.is_hardware() {
                    self.estimators.entry((key, index)).or_default().estimate(&mut delta, group);
                } else {
                    delta.estimated = delta.enabled;
                }
                let [unseen, unread] =
                    unmeasured.map_or([0; 2], |all| times_and_values(all, words).0);
                if unseen as f64 > MOST_UNSEEN * delta.enabled as f64 {
                    let progress = &mut self.estimators.entry((key, index)).or_default().progress;
                    *progress = Progress::Waiting.max(*progress);
                }
                let estimator = group.is_hardware().then(|| self.estimators.get(&(key, index)));
                let estimator = estimator.flatten().unwrap_or(&idle);
                health.note(group, estimator, has_run);
                let mut times = estimator.times(&delta);
                times.enabled += i128::from(unseen);
                times.running -= times.running.min(unread.into());
                self.update.add(group, times, |n| delta.value(n), |e| estimator.is_complete(e));
            }
            let mut row = self.update.write(layout, store, key.0, labels);
            let within = self.waits_within.get(&key).copied().unwrap_or(0);
            waits::write(&layout.declared, &counts[self.of_scheduler.clone()], within, &mut row);
        }
        self.update.forget_ended(store);
        // A series that is absent keeps its status while its cgroup is idle.
        self.estimators.retain(|((subject, _), _), _| store.has(*subject));
        for ((_, group), estimator) in &self.estimators {
            health.note(&layout.groups[*group], estimator, false);
        }
    }

    fn sum_by_row(&mut self, lineage: Lineage, store: &Writer) {
        self.sums.clear();
        // A cgroup that has not run yet truly has 0.
        let started = lineage.inventory.started().iter().map(|&series| Subject::Cgroup(series));
        let started = started.filter(|&subject| store.has(subject));
        let rows =
            started.flat_map(|subject| (0..self.rows.len()).map(move |n| (subject, Some(n))));
        rows.chain([REMAINDER]).for_each(|key| self.sums.add(key, 0, &[]));

        let add = |sums: &mut Sums<RowKey>, charge: Charge| {
            let (row, mut is_held) = (row_of(&self.rows, charge.cpu), false);
            for (series, _) in lineage.holders(charge.cgroup, store) {
                sums.add((Subject::Cgroup(series), row), 0, charge.counts);
                is_held = true;
            }
            if !is_held {
                sums.add(REMAINDER, 0, charge.counts);
            }
        };
        let is_of_task = |charge: &Charge| charge.cgroup != IDLE;
        lineage.charges.iter().filter(is_of_task).for_each(|charge| add(&mut self.sums, charge));
        self.unmeasured.clear();
        let unmeasured = lineage.charges.unmeasured().filter(is_of_task);
        unmeasured.for_each(|charge| add(&mut self.unmeasured, charge));
    }

    /// The program tells cgroups apart by their ids, but a series may hold several.
    fn write_pairs(&mut self, lineage: Lineage, store: &mut Writer) {
        self.waits_within.clear();
        let (mut waiters, mut runners) = (Vec::new(), Vec::new());
        for pair in lineage.charges.pairs() {
            waiters.extend(lineage.holders(pair.waiter, store).map(|(series, _)| series));
            runners.splice(.., lineage.holders(pair.runner, store));
            let neighbour = runners
                .first()
                .map(|(_, known)| *known)
                .or_else(|| lineage.known(pair.runner).next());
            for waiter in waiters.drain(..) {
                if runners.iter().any(|(series, _)| *series == waiter) {
                    let key = (Subject::Cgroup(waiter), row_of(&self.rows, pair.cpu));
                    self.sums.add(key, 0, &[]);
                    *self.waits_within.entry(key).or_default() += pair.nanoseconds;
                } else {
                    store.add_wait(
                        waiter,
                        neighbour.map(|known| known.cgroup.path.clone()),
                        pair.nanoseconds,
                    );
                }
            }
        }
    }
}

fn row_of(rows: &[(Option<u32>, Labels)], cpu: u32) -> Option<usize> {
    Some(rows.binary_search_by_key(&Some(cpu), |row| row.0).unwrap_or(0))
}

fn times_and_values<'a>(counts: &'a [u64], group: &Range<usize>) -> ([u64; 2], &'a [u64]) {
    let (times, values) = counts[group.clone()].split_at(TIME_WORDS);
    ([times[0], times[1]], values)
}
