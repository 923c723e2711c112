//! What each workload did over a time, with its ratios and its name for people. Pure.

mod account;
#[cfg(test)]
pub mod account_tests;
mod allowance;
mod between;
mod event;
mod figures;
pub mod history;
mod interval;
mod names;
mod overview;
pub mod ratios;
mod single_waits;
mod snapshots;
mod status;
#[cfg(test)]
pub mod tests;
mod watch;

pub use account::{Account, RUNNING, TimePart};
pub use allowance::{LIMIT, WEIGHT, cores};
pub use event::Event;
pub use figures::Figures;
pub use history::{History, Span};
pub use interval::{Interval, Row, ScopeInterval, Wait};
pub use names::{display_name, short_labels, workload_title};
pub use overview::{Overview, TimeBar, id_of};
pub use single_waits::{EVENT as HISTOGRAM, WaitBound};
pub use snapshots::{labels_of, unix_time};
pub use status::{Pair, Status};
pub use watch::{WATCHED_SECONDS, start_of_watch};
