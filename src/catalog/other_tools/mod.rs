//! The spellings of toplev, Intel's metric files, likwid and `perf record`.

mod aliases;
mod likwid;
mod metrics;
mod modifiers;
mod respell;
mod settings;
mod terms;
#[cfg(test)]
mod tests;

pub use metrics::{advice, members_for};
pub use respell::Respelled;
pub use terms::name_term_hints;
