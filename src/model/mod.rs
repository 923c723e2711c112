//! Plain types that every other module shares.

mod cause;
mod cpu_list;
mod declared;
mod event;
mod expression;
mod labels;
mod lock;
mod names;
mod pair;
mod perf_list;
mod rows;
mod secrets;
mod service;
mod snapshot;
mod sort;
mod sums;
pub mod text;
pub mod workload;

pub use cause::{Cause, Denial, FULL_PMU, OsError, State};
pub use cpu_list::CpuList;
pub use declared::*;
pub use event::*;
pub use expression::{Expression, Node, Operator};
pub use labels::Labels;
pub use lock::lock;
pub use names::*;
pub use pair::PairTotals;
pub use perf_list::{perf_group, split_perf_list};
pub use rows::{Row, RowHead, RowShape, RowStart, Rows};
pub use secrets::Secrets;
pub use service::{OtlpState, ProcessUsage, Service};
pub use snapshot::*;
pub use sort::CompactSort;
pub use sums::Sums;

/// For so long at most, Prometheus gets a new series at 0. It is two of its default intervals.
pub const LONGEST_HOLD: std::time::Duration = std::time::Duration::from_mins(2);

/// A cgroup that the kernel has made, anywhere in the hierarchy. It may be gone again.
#[derive(Clone, Debug)]
pub struct CreatedCgroup {
    pub id: u64,
    pub parent_id: u64,
    pub name: std::ffi::OsString,
}
