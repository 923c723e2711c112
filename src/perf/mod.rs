//! Groups of kernel counters, behind traits that tests can script.

pub mod bpf;
mod linux;
mod shared;
mod sys;

pub use linux::{Linux, Privileges, reserved_descriptors};
pub use rustix::io::Errno;
pub use shared::SharedKernel;
pub use sys::{Tasks, release_free_memory, use_built_in_name_service, use_one_heap, workloads};

use crate::model::{Attr, CpuList, GuestFilter, Mode};
use std::os::fd::BorrowedFd;

/// How often the kernel gives multiplexed groups a turn, at 250 Hz.
pub const TURN: std::time::Duration = std::time::Duration::from_millis(4);
/// Enough for a group to get its turn among many of other programs.
pub const MANY_TURNS: usize = 50;

pub trait Kernel {
    /// Opens and starts `attrs` as one group on `cpu`, for one cgroup or for the whole system.
    fn open(
        &self,
        attrs: &[Attr],
        cpu: u32,
        cgroup: Option<BorrowedFd>,
    ) -> Result<Box<dyn CounterGroup>, OpenError>;

    /// Those of `cpus` on which the group gets no counters within `turns` of multiplexing. The kernel
    /// opens a group that would fit on an empty PMU, even where pinned events leave it no room.
    fn starved_cpus(&self, attrs: &[Attr], cpus: &CpuList, turns: usize) -> CpuList {
        let open = |cpu| Some((cpu, self.open(attrs, cpu, None).ok()?));
        let mut waiting: Vec<_> = cpus.iter().filter_map(open).collect();
        let mut reading = Reading::default();
        for _ in 0..turns {
            waiting.retain(|(_, group)| group.read(&mut reading).is_ok() && reading.running == 0);
            if waiting.is_empty() {
                break;
            }
            std::thread::sleep(TURN);
        }
        waiting.iter().map(|(cpu, _)| *cpu).collect()
    }

    /// How many more counters the descriptor limit allows.
    fn spare_descriptors(&self) -> usize;
}

/// Closes its counters when dropped.
pub trait CounterGroup {
    fn read(&self, into: &mut Reading) -> Result<(), Errno>;

    /// In the order of the counters.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;
}

#[derive(Clone, Copy, Debug)]
pub struct OpenError {
    /// Which of the group's counters was refused.
    pub index: usize,
    pub errno: Errno,
}

/// A group's totals since it was opened. Times are in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub enabled: u64,
    pub running: u64,
    pub values: Vec<u64>,
    /// The kernel has broken the group up, as it does when a CPU goes offline.
    pub is_final: bool,
}

/// Any general counter takes this code and no fixed one does, on Intel, AMD and Arm. It leaves out
/// guests, which some PMUs insist on.
pub fn general_event(pmu_type: u32) -> Attr {
    Attr { mode: Mode::User, guest_filter: GuestFilter::Host, ..Attr::new(pmu_type, 0xc4) }
}
