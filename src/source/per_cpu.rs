//! The host and uncore scopes: counters that see everything on their CPU.

use super::counter::{Delta, OpenGroup};
use super::estimate::{Estimator, Progress};
use super::health::Health;
use super::layout::ScopeLayout;
use super::lent::{LentCounts, Loan};
use super::row::RowUpdate;
use super::{DrainReport, Environment, Flushed, Source};
use crate::host::Host;
use crate::host::perf::{Errno, GroupKind, Reading};
use crate::model::{HostBy, Labels, Scope};
use crate::plan::series_labels;
use crate::source::inventory::Inventory;
use crate::store::{Subject, Writer};
use std::collections::BTreeMap;
use std::sync::Arc;

/// AMD's memory-controller counters stop at 2^48, where others wrap, and older kernels do not reset
/// them. Opening one anew does. This is five days at 10 GB/s.
const AMD_UMC_REOPENED_AT: u64 = 1 << 46;

pub struct PerCpuSource {
    layout: ScopeLayout,
    environment: Environment,
    /// Counters that get the same labels are summed.
    rows: BTreeMap<Labels, Vec<CpuSlot>>,
    lent: Arc<LentCounts>,
    /// For each group. One that has a loan opens nothing.
    loans: Vec<Option<Loan>>,
    update: RowUpdate,
    health: Health,
}

/// One group on one CPU.
#[derive(Default)]
struct CpuSlot {
    group: usize,
    cpu: u32,
    counter: Option<OpenGroup>,
    /// The engine has its counters. They gain no time while the CPU sleeps, and is not read.
    is_lent: bool,
    flushed: Delta,
    estimator: Estimator,
}

impl PerCpuSource {
    pub fn open(
        layout: ScopeLayout,
        by: HostBy,
        host: &Host,
        environment: Environment,
        lent: Arc<LentCounts>,
    ) -> PerCpuSource {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (index, group) in layout.groups.iter().enumerate() {
            for cpu in group.cpus.iter() {
                let labels = series_labels(layout.metrics.scope, by, host, &group.pmu, cpu);
                rows.entry(labels).or_default().push(CpuSlot {
                    group: index,
                    cpu,
                    ..CpuSlot::default()
                });
            }
        }
        let (update, health) = (RowUpdate::new(&layout), Health::new(&layout));
        let loans = lent.loans(&layout.groups);
        let mut source = PerCpuSource { layout, environment, rows, lent, loans, update, health };
        source.open_closed();
        source
    }

    fn open_closed(&mut self) {
        for slot in self.rows.values_mut().flatten() {
            let group = &self.layout.groups[slot.group];
            if slot.counter.is_none() && self.loans[slot.group].is_none() {
                let kind = if group.is_pinned { GroupKind::Pinned } else { GroupKind::AllTasks };
                match self.environment.kernel.open(&group.attrs, slot.cpu, kind) {
                    Ok(opened) => slot.counter = Some(OpenGroup::new(opened)),
                    Err(error) => {
                        let cause = group.explain(error.errno, &self.environment.errors);
                        cause.inspect(|cause| self.health.note_problem(group.events(), cause));
                    }
                }
            }
            if slot.counter.is_some() || slot.is_lent {
                self.health.note_open(group.events());
            }
        }
    }
}

impl Source for PerCpuSource {
    fn flush(&mut self) {
        let mut scratch = Reading::default();
        for slot in self.rows.values_mut().flatten() {
            let group = &self.layout.groups[slot.group];
            if let Some(loan) = &self.loans[slot.group] {
                let failure = self.lent.take(loan, slot.cpu, &mut slot.flushed).err();
                let cause =
                    failure.and_then(|errno| group.explain(errno, &self.environment.errors));
                cause.inspect(|cause| self.health.note_problem(group.events(), cause));
                slot.is_lent = failure.is_none();
            }
            let Some(counter) = &mut slot.counter else { continue };
            match counter.read(&mut slot.flushed, &mut scratch) {
                Err(Errno::NODATA) if group.is_pinned => {
                    slot.estimator.progress = Progress::Starved
                }
                // When a CPU goes offline, a lone counter's time stops without an error.
                Err(_) | Ok(0) => self.health.report.read_errors += 1,
                Ok(_)
                    if group.pmu.starts_with("amd_umc")
                        && counter.highest_total() >= AMD_UMC_REOPENED_AT => {}
                Ok(_) => continue,
            }
            slot.counter = None;
        }
    }

    fn flushed(&mut self) -> Option<Flushed<'_>> {
        let mut all = Flushed::new(&mut self.layout)?;
        for CpuSlot { group, flushed, .. } in self.rows.values().flatten() {
            all.add(*group, flushed.running, &flushed.values);
        }
        Some(all)
    }

    fn drain(&mut self, _: &Inventory, store: &mut Writer) -> DrainReport {
        let is_host = self.layout.metrics.scope == Scope::Host;
        for (labels, slots) in &mut self.rows {
            for CpuSlot { group, cpu, counter, is_lent, flushed, estimator } in slots {
                let group = &self.layout.groups[*group];
                let has_no_room = group.is_pinned && counter.is_none();
                let is_starved = has_no_room && estimator.progress == Progress::Starved;
                let has_run = flushed.enabled > 0 || is_starved;
                if !has_run && !*is_lent {
                    continue;
                }
                self.health.report.is_multiplexed |= is_host && flushed.is_multiplexed();
                let running = flushed.running.min(flushed.enabled);
                self.lent.missed.fill_in(flushed, group, *cpu);
                estimator.estimate(flushed, group);
                flushed.running = running;
                self.health.note(group, estimator, has_run);
                self.update.add(
                    group,
                    estimator.times(flushed),
                    |n| flushed.value(n),
                    |event| estimator.is_complete(event),
                );
                flushed.clear();
            }
            self.update.write(&self.layout, store, Subject::Machine, labels);
        }
        self.open_closed();
        self.health.finish(&self.layout)
    }

    fn discard(&mut self) {
        self.flush();
        self.rows.values_mut().flatten().for_each(|slot| slot.flushed.clear());
        self.open_closed();
    }
}
