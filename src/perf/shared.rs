//! Lets the host scope and the BPF engine count with the same counters.

use super::{CounterGroup, Errno, Kernel, OpenError, Reading};
use crate::model::{Attr, CpuList};
use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};

/// Opens a group once on each CPU, and hands out views of it for any of its counters.
pub struct SharedKernel {
    kernel: Rc<dyn Kernel>,
    /// The largest first.
    groups: Vec<(Vec<Attr>, CpuList)>,
    /// By index into `groups`, and CPU.
    opened: RefCell<HashMap<(usize, u32), Weak<dyn CounterGroup>>>,
}

struct View {
    group: Rc<dyn CounterGroup>,
    indexes: Vec<usize>,
    /// The whole group's reading when this view began.
    start: Reading,
    scratch: RefCell<Reading>,
}

impl SharedKernel {
    pub fn new(kernel: Rc<dyn Kernel>, mut groups: Vec<(Vec<Attr>, CpuList)>) -> SharedKernel {
        groups.sort_by_key(|(attrs, _)| std::cmp::Reverse(attrs.len()));
        SharedKernel { kernel, groups, opened: RefCell::default() }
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
        cgroup: Option<BorrowedFd>,
    ) -> Result<Box<dyn CounterGroup>, OpenError> {
        let mut on_cpu = self.groups.iter().enumerate().filter(|(_, (_, cpus))| cpus.contains(cpu));
        let holder = on_cpu.find_map(|(index, (whole, _))| {
            let positions = attrs.iter().map(|attr| whole.iter().position(|own| own == attr));
            Some((index, whole, positions.collect::<Option<Vec<_>>>()?))
        });
        let Some((index, whole, indexes)) = holder.filter(|_| cgroup.is_none()) else {
            return self.kernel.open(attrs, cpu, cgroup);
        };
        let mut opened = self.opened.borrow_mut();
        let existing = opened.get(&(index, cpu)).and_then(Weak::upgrade);
        let (group, start) = match existing.and_then(|group| Some((if_alive(&*group)?, group))) {
            Some((start, group)) => (group, start),
            None => {
                let group =
                    self.kernel.open(whole, cpu, None).map_err(|e| OpenError { index: 0, ..e })?;
                (Rc::from(group), Reading { values: vec![0; whole.len()], ..Default::default() })
            }
        };
        opened.insert((index, cpu), Rc::downgrade(&group));
        Ok(Box::new(View { group, indexes, start, scratch: RefCell::default() }))
    }

    fn spare_descriptors(&self) -> usize {
        self.kernel.spare_descriptors()
    }
}

impl CounterGroup for View {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        let (mut now, start) = (self.scratch.borrow_mut(), &self.start);
        self.group.read(&mut now)?;
        into.enabled = now.enabled.wrapping_sub(start.enabled);
        into.running = now.running.wrapping_sub(start.running);
        into.is_final = now.is_final;
        into.values.clear();
        into.values
            .extend(self.indexes.iter().map(|&n| now.values[n].wrapping_sub(start.values[n])));
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let all = self.group.descriptors();
        self.indexes.iter().map(|&index| all[index]).collect()
    }
}
