//! Where `stat`, `top` and `why` get their readings: from this process, or from an exporter.

mod feed;
mod remote;
mod rivals;

pub use feed::Feed;
pub use rivals::exporter_warning;
