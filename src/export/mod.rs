//! Output formats.

pub mod prometheus;
