//! Groups of kernel counters, behind traits that tests can script.

pub mod bpf;
mod linux;
mod shared;
mod sys;

pub use linux::{Linux, Privileges};
pub use rustix::io::Errno;
pub use shared::SharedKernel;
pub use sys::use_one_heap;

use crate::model::{Attr, Mode};
use std::os::fd::BorrowedFd;

pub trait Kernel {
    /// Opens and starts `attrs` as one group on `cpu`, for one cgroup or for the whole system.
    fn open(
        &self,
        attrs: &[Attr],
        cpu: u32,
        cgroup: Option<BorrowedFd>,
    ) -> Result<Box<dyn CounterGroup>, OpenError>;

    /// How many more counters the descriptor limit allows.
    fn spare_descriptors(&self) -> usize;
}

/// Closes its counters when dropped.
pub trait CounterGroup {
    /// Fails where the kernel has broken the group up, as it does when a CPU goes offline.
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
}

/// Finds how many general counters a core PMU has, by asking for a group that is too large.
pub fn count_general_counters(kernel: &dyn Kernel, pmu_type: u32, cpu: u32) -> Option<u32> {
    // Any general counter takes this code and no fixed one does, on Intel, AMD and Arm.
    let attr = Attr { mode: Mode::User, ..Attr::new(pmu_type, 0xc4) };
    match kernel.open(&[attr; 33], cpu, None) {
        Err(OpenError { index: index @ 1.., errno: Errno::INVAL }) => Some(index as u32),
        _ => None,
    }
}
