//! Notices a CPU that has been offline. The kernel freezes its counters for good, and a frozen
//! cgroup counter looks the same as an idle one.

use super::cost::SENTINELS;
use crate::host::perf::{CounterGroup, Errno, GroupKind, Kernel, Reading};
use crate::model::{Attr, CpuList};

pub struct HotplugWatch(Vec<Sentinel>);

/// A group that counts nothing. The kernel breaks it up when its CPU goes offline. It is turned off, so that
/// reading it interrupts no CPU.
struct Sentinel {
    cpu: u32,
    group: Option<Box<dyn CounterGroup>>,
    is_offline: bool,
}

impl HotplugWatch {
    pub fn new(cpus: &CpuList, kernel: &dyn Kernel) -> HotplugWatch {
        HotplugWatch(cpus.iter().map(|cpu| Sentinel::open(cpu, kernel)).collect())
    }

    /// As of the last [`Self::changed_cpus`]. A CPU whose sentinel found no descriptor counts as online.
    pub fn is_online(&self, cpu: u32) -> bool {
        self.0.binary_search_by_key(&cpu, |s| s.cpu).is_ok_and(|index| !self.0[index].is_offline)
    }

    /// The CPUs whose counters must be opened anew: those that went offline, or came back.
    pub fn changed_cpus(&mut self, kernel: &dyn Kernel) -> CpuList {
        let mut reading = Reading::default();
        let mut has_changed = |sentinel: &mut Sentinel| {
            let was_open = sentinel.group.is_some();
            let reads = sentinel
                .group
                .as_ref()
                .is_some_and(|group| group.read(&mut reading).is_ok() && !reading.is_final);
            if reads {
                return false;
            }
            sentinel.group = None;
            *sentinel = Sentinel::open(sentinel.cpu, kernel);
            was_open || sentinel.group.is_some()
        };
        self.0
            .iter_mut()
            .filter_map(|sentinel| has_changed(sentinel).then_some(sentinel.cpu))
            .collect()
    }
}

impl Sentinel {
    fn open(cpu: u32, kernel: &dyn Kernel) -> Sentinel {
        let group = kernel.open(&[Attr::dummy(); SENTINELS], cpu, GroupKind::AllTasks);
        group.iter().for_each(|group| _ = group.set_enabled(false));
        let is_offline = group.as_ref().is_err_and(|error| error.errno == Errno::NODEV);
        Sentinel { cpu, group: group.ok(), is_offline }
    }
}
