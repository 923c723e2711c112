//! Runs the sources: reads them into the store when asked, and replaces them when the plan changes.

mod admit;
mod collector;
mod memory;
mod planner;
mod readings;
mod source_set;
mod status_log;
#[cfg(test)]
mod tests;
mod threads;

pub use admit::{admit, admit_alone, may_count};
pub use collector::Collector;
pub use memory::MemoryEstimate;
pub use planner::{Planner, Survey};
pub use source_set::Plans;
pub use threads::{Handle, spawn};
