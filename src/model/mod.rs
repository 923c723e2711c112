//! Plain types that every other module shares.

mod cpu_list;
mod event;
mod names;
mod rows;
mod service;
mod snapshot;
pub mod text;

pub use cpu_list::CpuList;
pub use event::*;
pub use names::*;
pub use rows::{Row, Rows, RowsSize};
pub use service::{OtlpState, ProcessUsage, Service};
pub use snapshot::*;
