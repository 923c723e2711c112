//! Plain types that every other module shares.

mod cause;
mod cpu_list;
mod event;
mod names;
mod rows;
mod service;
mod snapshot;
pub mod text;

pub use cause::{Cause, Denial, OsError, State};
pub use cpu_list::CpuList;
pub use event::*;
pub use names::*;
pub use rows::{Row, Rows, RowsSize};
pub use service::{OtlpState, ProcessUsage, Service};
pub use snapshot::*;

/// A cgroup that the kernel has made, anywhere in the hierarchy. It may be gone again.
#[derive(Clone, Debug)]
pub struct CreatedCgroup {
    pub id: u64,
    pub parent_id: u64,
    pub name: std::ffi::OsString,
}
