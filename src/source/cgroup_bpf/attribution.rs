//! Decides which series each of the BPF program's charges belongs to. Pure.

use crate::inventory::Inventory;
use crate::model::{Labels, Sums};
use crate::perf::bpf::{Charges, IDLE, TIME_WORDS, group_ranges};
use crate::source::counter::Delta;
use crate::source::estimate::Estimator;
use crate::source::health::Health;
use crate::source::layout::ScopeLayout;
use crate::source::row::RowUpdate;
use crate::store::{Subject, Writer};
use foldhash::HashMap;
use std::ops::Range;

/// A subject, and an index into [`Attribution::rows`]. The remainder has one row for all CPUs.
type RowKey = (Subject, Option<usize>);

/// The program records this many ancestors of a cgroup. A shorter chain ends early only in a full map.
const RECORDED_ANCESTORS: usize = 64;
const REMAINDER: RowKey = (Subject::Unattributed, None);

pub struct Attribution {
    /// Where each group lies in a charge's counts.
    groups: Vec<Range<usize>>,
    rows: Vec<(Option<u32>, Labels)>,
    /// By row and group, for hardware groups that have run there.
    estimators: HashMap<(RowKey, usize), Estimator>,
    /// The counts of each row that has something to write.
    sums: Sums<RowKey>,
    has_logged_depth: bool,
}

impl Attribution {
    pub fn new(layout: &ScopeLayout, per_cpu: bool) -> Attribution {
        let groups = group_ranges(layout.groups.iter().map(|group| group.attrs.len()));
        Attribution {
            sums: Sums::new(groups.last().map_or(0, |last| last.end)),
            groups,
            rows: layout.cgroup_rows(per_cpu),
            estimators: HashMap::default(),
            has_logged_depth: false,
        }
    }

    pub fn no_charges(&self) -> Charges {
        Charges::new(self.groups.last().map_or(0, |last| last.end))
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

        let (mut update, no_labels, idle) =
            (RowUpdate::new(layout), Labels::default(), Estimator::default());
        let mut delta = Delta::default();
        self.sum_by_row(charges, inventory, store);
        for (key, counts) in self.sums.iter() {
            let (cpu, labels) =
                key.1.map_or((None, &no_labels), |n| (self.rows[n].0, &self.rows[n].1));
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
                }
                let estimator = group.is_hardware().then(|| self.estimators.get(&(key, index)));
                let estimator = estimator.flatten().unwrap_or(&idle);
                health.note(group, estimator, has_run);
                let times = [delta.enabled, delta.running].map(i128::from);
                update.add(group, times, |n| delta.value(n), |event| estimator.is_complete(event));
            }
            update.write(store.row(key.0, labels));
        }
        // A series that is absent keeps its status while its cgroup is idle.
        self.estimators.retain(|((subject, _), _), _| store.has(*subject));
        for ((_, group), estimator) in &self.estimators {
            health.note(&layout.groups[*group], estimator, false);
        }
    }

    fn sum_by_row(&mut self, charges: &Charges, inventory: &Inventory, store: &Writer) {
        self.sums.clear();
        // A cgroup that has not run yet truly has 0.
        let started = inventory.started().iter().map(|&series| Subject::Cgroup(series));
        let started = started.filter(|&subject| store.has(subject));
        let rows =
            started.flat_map(|subject| (0..self.rows.len()).map(move |n| (subject, Some(n))));
        rows.chain([REMAINDER]).for_each(|key| self.sums.add(key, 0, &[]));

        let most_holders = if inventory.is_recursive() { usize::MAX } else { 1 };
        for charge in charges.iter().filter(|charge| charge.cgroup != IDLE) {
            let mut add = |key| self.sums.add(key, 0, charge.counts);
            let row = self.rows.binary_search_by_key(&Some(charge.cpu), |row| row.0).unwrap_or(0);
            let (mut holders, mut id, mut levels) = (0, charge.cgroup, 0);
            while holders < most_holders {
                let known = inventory.get(id);
                let subject = known.and_then(|known| known.series).map(Subject::Cgroup);
                if let Some(subject) = subject.filter(|&subject| store.has(subject)) {
                    add((subject, Some(row)));
                    holders += 1;
                }
                id = match known.map(|known| known.cgroup.parent_id) {
                    // The configured root: nothing above it has a series.
                    Some(None) => break,
                    Some(Some(parent)) if inventory.get(parent).is_some() => parent,
                    _ => match charges.parent_of(id) {
                        Some(0) => break,
                        Some(parent) => parent,
                        None => {
                            let is_too_deep = levels > RECORDED_ANCESTORS;
                            if is_too_deep && !std::mem::replace(&mut self.has_logged_depth, true) {
                                tracing::warn!("work more than 1,088 cgroups deep is unattributed");
                            }
                            break;
                        }
                    },
                };
                levels += 1;
            }
            if holders == 0 {
                add(REMAINDER);
            }
        }
    }
}

fn times_and_values<'a>(counts: &'a [u64], group: &Range<usize>) -> ([u64; 2], &'a [u64]) {
    let (times, values) = counts[group.clone()].split_at(TIME_WORDS);
    ([times[0], times[1]], values)
}
