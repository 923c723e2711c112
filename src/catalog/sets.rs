//! The named sets of `data/sets.txt`.

use super::{data, other_tools};
use crate::model::text::same_name;

fn all() -> impl Iterator<Item = ([&'static str; 1], &'static str)> {
    data::rows(include_str!("../../data/sets.txt"))
}

pub fn set_names() -> Vec<&'static str> {
    all().map(|([name], _)| name).collect()
}

/// The first is what the others are divided by. Other tools' names for their groups work too.
pub fn set_members(name: &str) -> Result<impl Iterator<Item = &'static str> + use<>, String> {
    let found = all().find(|([known], _)| same_name(known, name));
    let own = found.map(|(_, members)| members.split(' ').collect());
    let members = own.or_else(|| other_tools::members_for(name)).ok_or_else(|| {
        let advice =
            other_tools::advice(name).map(|advice| format!("; {advice}")).unwrap_or_default();
        format!("there is no set {name:?}; the sets are {}{advice}", set_names().join(", "))
    })?;
    Ok(members.into_iter())
}
