//! The counters of one thing that is counted, the host or a cgroup, on every CPU.

use super::layout::{GroupLayout, Layout};
use super::scale::{Activity, Scaler};
use super::survey::GroupSurvey;
use super::tally::Tally;
use crate::model::{Labels, Rows, Scope};
use crate::perf::{CounterGroup, Errno, Kernel, Reading};
use std::collections::HashMap;
use std::os::fd::BorrowedFd;

pub struct Subject {
    tallies: Vec<Tally>,
    slots: Vec<Slot>,
}

/// One group on one CPU.
struct Slot {
    group: usize,
    cpu: u32,
    tally: usize,
    open: Option<(Box<dyn CounterGroup>, Scaler)>,
}

impl Subject {
    /// Counters that get the same labels are summed. Nothing is open yet. Unless `by_cpu`, one
    /// counter stands for all of a group's CPUs.
    pub fn new(
        layout: &Layout,
        by_cpu: bool,
        labels_of: impl Fn(&GroupLayout, u32) -> Labels,
    ) -> Subject {
        let (mut tallies, mut slots, mut indexes) = (Vec::new(), Vec::new(), HashMap::new());
        for (index, group) in layout.groups.iter().enumerate() {
            for cpu in group.cpus.iter().take(if by_cpu { usize::MAX } else { 1 }) {
                let tally = *indexes.entry(labels_of(group, cpu)).or_insert_with_key(|labels| {
                    tallies.push(Tally::new(labels.clone(), layout));
                    tallies.len() - 1
                });
                slots.push(Slot { group: index, cpu, tally, open: None });
            }
        }
        tallies.shrink_to_fit();
        slots.shrink_to_fit();
        Subject { tallies, slots }
    }

    /// The group and CPU of each slot that is not open.
    pub fn closed(&self) -> impl Iterator<Item = (usize, u32)> {
        self.slots.iter().filter(|slot| slot.open.is_none()).map(|slot| (slot.group, slot.cpu))
    }

    /// Opens what is closed, and returns the groups that failed. An offline CPU is no failure.
    pub fn open(
        &mut self,
        layout: &Layout,
        kernel: &dyn Kernel,
        cgroup: Option<BorrowedFd>,
    ) -> Vec<(usize, Errno)> {
        self.open_with(|group, cpu| {
            kernel.open(&layout.groups[group].attrs, cpu, cgroup).map_err(|error| error.errno)
        })
    }

    /// `open` gets the index of a group, and a CPU.
    pub fn open_with(
        &mut self,
        open: impl Fn(usize, u32) -> Result<Box<dyn CounterGroup>, Errno>,
    ) -> Vec<(usize, Errno)> {
        let mut failures = Vec::new();
        for slot in self.slots.iter_mut().filter(|slot| slot.open.is_none()) {
            match open(slot.group, slot.cpu) {
                Ok(counters) => slot.open = Some((counters, Scaler::default())),
                Err(Errno::NODEV) => {}
                Err(errno) => failures.push((slot.group, errno)),
            }
        }
        failures
    }

    pub fn close(&mut self, is_affected: impl Fn(u32) -> bool) {
        self.slots
            .iter_mut()
            .filter(|slot| is_affected(slot.cpu))
            .for_each(|slot| slot.open = None);
    }

    /// Adds what was counted since the last reading, and closes the groups that the kernel has
    /// stopped. Returns how many those were. `reading` is scratch space.
    pub fn read(
        &mut self,
        layout: &Layout,
        survey: &mut [GroupSurvey],
        reading: &mut Reading,
    ) -> u64 {
        self.tallies.iter_mut().for_each(Tally::start_reading);
        let mut stopped = 0;
        for slot in &mut self.slots {
            let Some((counters, scaler)) = &mut slot.open else { continue };
            let group = &layout.groups[slot.group];
            let interval = (counters.read(reading).ok())
                .map(|()| scaler.advance(reading, group.coverage.is_some()))
                .filter(|interval| {
                    layout.scope == Scope::Cgroup || interval.activity != Activity::Idle
                });
            let Some(interval) = interval else {
                slot.open = None;
                stopped += 1;
                continue;
            };
            self.tallies[slot.tally].add(group, interval, &reading.values, &mut survey[slot.group]);
            if reading.is_final {
                slot.open = None;
                stopped += 1;
            }
        }
        stopped
    }

    /// Keeps a series that has no counter now too, since its CPU may come back.
    pub fn inherit(&mut self, old: Subject, layouts: [&Layout; 2]) {
        let indexes: HashMap<_, _> =
            self.tallies.iter().map(|t| t.labels.clone()).zip(0..).collect();
        for old in &old.tallies {
            let index = indexes.get(&old.labels).copied().unwrap_or_else(|| {
                self.tallies.push(Tally::new(old.labels.clone(), layouts[1]));
                self.tallies.len() - 1
            });
            self.tallies[index].inherit(old, layouts);
        }
    }

    /// Each row gets `labels` before its own.
    pub fn publish(&mut self, labels: &[(&'static str, String)], rows: &mut Rows) {
        self.tallies.iter_mut().for_each(|tally| tally.publish(labels, rows));
    }
}
