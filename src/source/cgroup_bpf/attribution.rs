//! Decides which series each of the BPF program's charges belongs to. Pure.

use crate::inventory::Inventory;
use crate::model::Labels;
use crate::perf::bpf::{CHUNK_WIDTH, Charge, IDLE};
use crate::source::counter::Delta;
use crate::source::estimate::Estimator;
use crate::source::health::Health;
use crate::source::layout::ScopeLayout;
use crate::source::row::RowUpdate;
use crate::store::{Subject, Writer};
use foldhash::HashMap;
use std::ops::Range;

/// Some of a group's counters, which the program keeps in one entry.
pub struct Chunk {
    pub group: usize,
    pub counters: Range<usize>,
}

/// A subject, and an index into [`Attribution::rows`]. The remainder has one row for all CPUs.
type RowKey = (Subject, Option<usize>);

/// The program records this many ancestors of a cgroup. A shorter chain ends early only in a full map.
const RECORDED_ANCESTORS: usize = 64;
const REMAINDER: RowKey = (Subject::Unattributed, None);

pub struct Attribution {
    chunks: Vec<Chunk>,
    rows: Vec<(Option<u32>, Labels)>,
    /// By row and group, for hardware groups that have run there.
    estimators: HashMap<(RowKey, usize), Estimator>,
    has_logged_depth: bool,
}

impl Attribution {
    pub fn new(layout: &ScopeLayout, per_cpu: bool) -> Attribution {
        let mut chunks = Vec::new();
        for (group, size) in layout.groups.iter().map(|group| group.attrs.len()).enumerate() {
            let chunk = |first| Chunk { group, counters: first..size.min(first + CHUNK_WIDTH) };
            chunks.extend((0..size).step_by(CHUNK_WIDTH).map(chunk));
        }
        let rows = layout.cgroup_rows(per_cpu);
        Attribution { chunks, rows, estimators: HashMap::default(), has_logged_depth: false }
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn write(
        &mut self,
        charges: &[Charge],
        layout: &ScopeLayout,
        inventory: &Inventory,
        store: &mut Writer,
        health: &mut Health,
    ) {
        let mut of_all_tasks = vec![Delta::default(); layout.groups.len()];
        for charge in charges {
            of_all_tasks[self.chunks[charge.chunk].group].add(
                [charge.enabled, charge.running],
                0,
                &[],
            );
        }
        let mut groups = layout.groups.iter().zip(&of_all_tasks);
        health.report.is_multiplexed =
            groups.any(|(g, sum)| g.is_hardware() && sum.is_multiplexed());

        let (mut update, no_labels, idle) =
            (RowUpdate::new(layout), Labels::default(), Estimator::default());
        for (key, deltas) in self.sum_by_row(charges, layout, inventory, store) {
            let (cpu, labels) =
                key.1.map_or((None, &no_labels), |n| (self.rows[n].0, &self.rows[n].1));
            for (index, (group, mut delta)) in layout.groups.iter().zip(deltas).enumerate() {
                if cpu.is_some_and(|cpu| !group.cpus.contains(cpu)) {
                    continue;
                }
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

    /// For each row that has something to write, the delta of each group.
    fn sum_by_row(
        &mut self,
        charges: &[Charge],
        layout: &ScopeLayout,
        inventory: &Inventory,
        store: &Writer,
    ) -> HashMap<RowKey, Vec<Delta>> {
        let nothing = || vec![Delta::default(); layout.groups.len()];
        // A cgroup that has not run yet truly has 0.
        let started = inventory.started().iter().map(|&series| Subject::Cgroup(series));
        let started = started.filter(|&subject| store.has(subject));
        let rows =
            started.flat_map(|subject| (0..self.rows.len()).map(move |n| (subject, Some(n))));
        let mut sums: HashMap<_, _> = rows.chain([REMAINDER]).map(|key| (key, nothing())).collect();

        let firsts = charges.iter().filter(|charge| charge.chunk == 0);
        let recorded: HashMap<_, _> = firsts.map(|charge| (charge.cgroup, charge.parent)).collect();
        let most_holders = if inventory.is_recursive() { usize::MAX } else { 1 };
        let is_work =
            |c: &&Charge| c.cgroup != IDLE && (c.enabled > 0 || c.values != [0; CHUNK_WIDTH]);
        for charge in charges.iter().filter(is_work) {
            let Chunk { group, counters } = &self.chunks[charge.chunk];
            // Every chunk has its group's times.
            let times = if counters.start == 0 { [charge.enabled, charge.running] } else { [0; 2] };
            let values = &charge.values[..counters.len()];
            let mut add = |key| {
                sums.entry(key).or_insert_with(nothing)[*group].add(times, counters.start, values)
            };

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
                    _ => match recorded.get(&id) {
                        Some(0) => break,
                        Some(&parent) => parent,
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
        sums
    }
}
