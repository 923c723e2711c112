//! What `stat`, `top` and `why` know: two readings of `/api/v1/status`, and the interval between
//! them. Counts that this process takes go through the same JSON as those of an exporter elsewhere.

mod feed;
mod interval;
mod names;
mod ratios;
mod remote;
mod rivals;
mod status;
#[cfg(test)]
pub mod tests;

pub use feed::Feed;
pub use interval::{Interval, Row, ScopeInterval, Wait};
pub use names::{LabelMap, display_name, short_labels};
pub use rivals::exporter_warning;
pub use status::{Event, Status};
