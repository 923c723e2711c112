//! Notices a CPU that has been offline. The kernel freezes its counters for good, and a frozen
//! cgroup counter looks the same as an idle one.

use crate::catalog::DUMMY;
use crate::model::{Attr, CpuList, TYPE_SOFTWARE};
use crate::perf::{CounterGroup, Kernel, Reading};
use crate::plan::SENTINELS;

pub struct CpuWatch(Vec<Sentinel>);

struct Sentinel {
    cpu: u32,
    group: Option<Box<dyn CounterGroup>>,
    enabled: u64,
}

impl CpuWatch {
    pub fn new(cpus: &CpuList, kernel: &dyn Kernel) -> CpuWatch {
        CpuWatch(cpus.iter().map(|cpu| Sentinel::open(cpu, kernel)).collect())
    }

    /// The CPUs whose counters must be opened anew: those that went offline, or came back.
    pub fn disturbed(&mut self, kernel: &dyn Kernel) -> CpuList {
        let mut reading = Reading::default();
        let mut is_disturbed = |sentinel: &mut Sentinel| {
            let was_open = sentinel.group.is_some();
            let reads = sentinel
                .group
                .as_ref()
                .is_some_and(|group| group.read(&mut reading).is_ok() && !reading.is_final);
            if reads && std::mem::replace(&mut sentinel.enabled, reading.enabled) != reading.enabled
            {
                return false;
            }
            sentinel.group = None;
            *sentinel = Sentinel::open(sentinel.cpu, kernel);
            was_open || sentinel.group.is_some()
        };
        self.0
            .iter_mut()
            .filter_map(|sentinel| is_disturbed(sentinel).then_some(sentinel.cpu))
            .collect()
    }
}

impl Sentinel {
    fn open(cpu: u32, kernel: &dyn Kernel) -> Sentinel {
        // Going offline breaks a group up, which shows at once; a lone counter shows only a
        // reading later, when its time has stood still.
        let group = kernel.open(&[Attr::new(TYPE_SOFTWARE, DUMMY); SENTINELS], cpu, None).ok();
        Sentinel { cpu, group, enabled: 0 }
    }
}
