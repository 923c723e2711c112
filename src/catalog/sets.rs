//! The named sets of `data/sets.txt`.

use super::data;
use crate::model::text::same_name;

fn all() -> impl Iterator<Item = ([&'static str; 1], &'static str)> {
    data::lines(include_str!("../../data/sets.txt")).map(|(_, line)| data::columns(line))
}

pub fn set_names() -> Vec<&'static str> {
    all().map(|([name], _)| name).collect()
}

/// The first is what the others are divided by.
pub fn set_members(name: &str) -> Result<impl Iterator<Item = &'static str> + use<>, String> {
    let found = all().find(|([known], _)| same_name(known, name));
    let unknown = || format!("there is no set {name:?}; the sets are {}", set_names().join(", "));
    Ok(found.ok_or_else(unknown)?.1.split(' '))
}
