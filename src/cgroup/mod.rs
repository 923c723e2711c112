//! Finding the cgroup hierarchy, following its changes and choosing from it.

mod hierarchy;
mod names;
mod selection;
#[cfg(test)]
mod tests;
mod tree;

pub use hierarchy::{find_root, is_v2};
pub use names::Names;
pub use selection::Selection;
pub use tree::Tree;
