//! Other tools' names for events that we have under another: `data/other-tools/events.txt`.

use super::likwid::without_prefix;
use crate::catalog::data;
use crate::model::text::same_name;

const TEXT: &str = include_str!("../../../data/other-tools/events.txt");

/// Our name for the event, or why `name` is none.
pub fn alias(name: &str) -> Option<Result<&'static str, String>> {
    let bare = without_prefix(name).unwrap_or(name);
    let is_it = |known: &str| match known.strip_prefix('=') {
        Some(exact) => exact == bare,
        None => same_name(known, bare),
    };
    let (_, ours) = data::rows(TEXT).find(|([names], _)| data::list(names).any(is_it))?;
    Some(ours.strip_prefix("! ").map_or(Ok(ours), |why| Err(format!("{name} {why}"))))
}
