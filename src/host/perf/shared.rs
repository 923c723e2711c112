//! Lets the host scope and the cgroup scope count with the same counters.

use super::{CounterGroup, Errno, GroupKind, Kernel, OpenError, Reading};
use crate::model::{Attr, CompactSort, CpuList};
use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// Opens a group once on each CPU, and hands out any subset of its counters.
pub struct SharedKernel {
    kernel: Arc<dyn Kernel>,
    /// The largest first.
    groups: Vec<(Vec<Attr>, CpuList)>,
    /// By index into `groups`, and CPU.
    opened: Mutex<HashMap<(usize, u32), Weak<dyn CounterGroup>>>,
}

/// Some counters of a shared group, which read as a group of their own.
struct Subset {
    group: Arc<dyn CounterGroup>,
    indexes: Vec<usize>,
    /// The whole group's reading when this subset was opened.
    start: Reading,
}

impl SharedKernel {
    pub fn new(kernel: Arc<dyn Kernel>, mut groups: Vec<(Vec<Attr>, CpuList)>) -> SharedKernel {
        groups.order_by_key(|(attrs, _)| std::cmp::Reverse(attrs.len()));
        SharedKernel { kernel, groups, opened: Mutex::default() }
    }
}

/// The group's reading, unless the kernel has broken it up or frozen it.
fn if_alive(group: &dyn CounterGroup) -> Option<Reading> {
    let [mut first, mut second] = <[Reading; 2]>::default();
    group.read(&mut first).and_then(|()| group.read(&mut second)).ok()?;
    (second.enabled != first.enabled && !second.is_final).then_some(second)
}

impl Kernel for SharedKernel {
    fn open(
        &self,
        attrs: &[Attr],
        cpu: u32,
        kind: GroupKind,
    ) -> Result<Box<dyn CounterGroup>, OpenError> {
        let mut on_cpu = self.groups.iter().enumerate().filter(|(_, (_, cpus))| cpus.contains(cpu));
        let holder = on_cpu.find_map(|(index, (whole, _))| {
            let positions = attrs.iter().map(|attr| whole.iter().position(|own| own == attr));
            Some((index, whole, positions.collect::<Option<Vec<_>>>()?))
        });
        let Some((index, whole, indexes)) = holder.filter(|_| matches!(kind, GroupKind::AllTasks))
        else {
            return self.kernel.open(attrs, cpu, kind);
        };
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let existing = opened.get(&(index, cpu)).and_then(Weak::upgrade);
        let (group, start) = match existing.and_then(|group| Some((if_alive(&*group)?, group))) {
            Some((start, group)) => (group, start),
            None => {
                let group =
                    self.kernel.open(whole, cpu, kind).map_err(|e| OpenError { index: 0, ..e })?;
                (Arc::from(group), Reading { values: vec![0; whole.len()], ..Default::default() })
            }
        };
        opened.insert((index, cpu), Arc::downgrade(&group));
        Ok(Box::new(Subset { group, indexes, start }))
    }

    fn spare_descriptors(&self) -> usize {
        self.kernel.spare_descriptors()
    }

    fn descriptor_shortages(&self) -> u64 {
        self.kernel.descriptor_shortages()
    }
}

impl CounterGroup for Subset {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        self.group.read(into)?;
        into.enabled = into.enabled.wrapping_sub(self.start.enabled);
        into.running = into.running.wrapping_sub(self.start.running);
        let whole = into.values.len();
        for &index in &self.indexes {
            into.values.push(into.values[index].wrapping_sub(self.start.values[index]));
        }
        into.values.drain(..whole);
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let all = self.group.descriptors();
        self.indexes.iter().map(|&index| all[index]).collect()
    }
}
