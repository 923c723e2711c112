//! The names of `data/uncore-aliases.txt`.

use crate::catalog::{Core, data};
use crate::model::text::same_name;

/// Each name, its CPUs, and the event that it stands for.
pub(super) fn all() -> impl Iterator<Item = [&'static str; 3]> {
    data::lines(include_str!("../../../data/uncore-aliases.txt"))
        .map(|(_, line)| data::columns(line).0)
}

pub fn alias(text: &str, core: &Core) -> Option<&'static str> {
    // libpfm4 has its names for energy under these two.
    let text = ["rapl::", "amd64_rapl::"].iter().find_map(|p| text.strip_prefix(p)).unwrap_or(text);
    all()
        .find(|[name, cpus, _]| same_name(name, text) && core.cpu_type.is_among(cpus, &core.id))
        .map(|[.., event]| event)
}
