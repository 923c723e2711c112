//! What each workload did over a time, with its ratios and its name for people. Pure.

mod figures;
mod interval;
mod listed_ratios;
mod names;
pub mod ratios;
mod status;
#[cfg(test)]
pub mod tests;

pub use figures::Figures;
pub use interval::{Interval, Row, ScopeInterval, Wait};
pub use names::{LabelMap, display_name, short_labels};
pub use status::{Event, Status};
