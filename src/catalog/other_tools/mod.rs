//! The spellings of toplev, Intel's metric files, likwid and `perf record`.

mod aliases;
mod likwid;
mod masks;
mod metrics;
mod settings;
#[cfg(test)]
mod tests;

pub use aliases::alias;
pub use metrics::{advice, members_for};
pub use settings::check_settings;
