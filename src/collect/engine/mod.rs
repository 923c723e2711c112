//! The two ways to tell what each cgroup has used. Both give a cgroup's subject the same readings.

mod bpf;
mod ledger;
mod perf;

pub use bpf::BpfMeter;
pub use perf::PerfMeter;

use super::Environment;
use super::layout::Layout;
use super::subject::Subject;
use super::survey::GroupSurvey;
use crate::model::{Attr, CpuList, Engine, Mishaps, State};
use crate::perf::Errno;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub trait Meter {
    fn engine(&self) -> Engine;

    /// Whether a cgroup has a counter of its own on each CPU, rather than one for all.
    fn counts_by_cpu(&self) -> bool;

    /// What to open for a group of either scope, where the scopes share counters.
    fn shared_form(&self, _attrs: &[Attr], _is_hardware: bool) -> Option<Vec<Attr>> {
        None
    }

    /// Why no further cgroup can be opened.
    fn lack_of_room(&self, _: &Layout, _: &Environment) -> Option<State> {
        None
    }

    /// Opens what `subject` has closed. Returns false for a cgroup that has just gone.
    fn open(
        &mut self,
        directory: &Path,
        inode: u64,
        subject: &mut Subject,
        layout: &Layout,
        environment: &Environment,
    ) -> Result<bool, Errno>;

    /// Whether readings lag behind until [`Self::settle`], which interrupts every CPU.
    fn lags(&self) -> bool {
        false
    }

    fn settle(&mut self) {}

    /// Settles, and returns the CPUs on which the cgroups' counters must be opened anew.
    fn start_reading(
        &mut self,
        layout: &Layout,
        environment: &Environment,
        survey: &mut [GroupSurvey],
        errors: &mut u64,
    ) -> CpuList;

    /// False where a cgroup has certainly not run since the last reading.
    fn may_have_run(&self, _inode: u64) -> bool {
        true
    }

    /// Readable when [`Self::attend`] has work.
    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn attend(&mut self) {}

    fn mishaps(&self) -> Option<Mishaps> {
        None
    }
}
