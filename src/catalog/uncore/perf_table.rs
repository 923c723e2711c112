//! A file of `data/perf-uncore`. Each line is `NAME PMU TERMS [deprecated] [identifier=PATTERN]
//! [! REFUSAL]`, and the lines are sorted by the folded name.

use super::Native;
use crate::catalog::data;
use crate::catalog::listing::flat;
use crate::catalog::native::LookupError;
use crate::model::text::{fold, same_name};

/// A name without the unit that it starts with, as likwid has it.
pub fn without_unit(name: &str) -> Option<&str> {
    let (first, rest) = name.split_once('_')?;
    match first {
        "unc" => rest.split_once('_').map(|(_unit, rest)| rest),
        "umc" => Some(rest),
        _ => None,
    }
}

/// Whether `name` is likwid's for `own`: with `_` before each mask, and perhaps without the unit.
pub fn is_flat_name(name: &str, own: &str) -> bool {
    let own = flat(own);
    same_name(name, &own) || without_unit(&own).is_some_and(|rest| same_name(name, rest))
}

pub fn read(file: &str) -> Vec<Native> {
    let event = |line: &str| {
        let (line, refusal) = line.split_once(" ! ").map_or((line, None), |(l, r)| (l, Some(r)));
        let ([name, pmu, terms], marks) = data::columns(line);
        Native {
            name: name.to_owned(),
            pmu: pmu.to_owned(),
            terms: terms.to_owned(),
            is_deprecated: marks.starts_with("deprecated"),
            identifier: marks.split_once("identifier=").map(|(_, pattern)| pattern.to_owned()),
            refusal: refusal.map(|reason| format!("{name} {reason}")),
            ..Native::default()
        }
    };
    data::packed(file).lines().map(event).collect()
}

/// The events whose names start with `prefix`, which is folded.
fn starting_with<'a>(table: &'a [Native], prefix: &str) -> &'a [Native] {
    let from = &table[table.partition_point(|event| *fold(&event.name) < *prefix)..];
    &from[..from.partition_point(|event| fold(&event.name).starts_with(prefix))]
}

/// Reads `:` as `.`, so that libpfm4's spelling works on the CPUs that only perf knows.
pub fn find(table: &[Native], name: &str) -> Result<Native, LookupError> {
    let first = starting_with(table, &fold(name).replace(':', ".")).first();
    if let Some(event) = first.filter(|event| event.name.len() == name.len()) {
        return Ok(event.clone());
    }
    let (event, mask) = name.split_once(['.', ':']).unwrap_or((name, ""));
    let with_masks = starting_with(table, &(fold(event) + ".")).iter();
    let masks = Vec::from_iter(with_masks.map(|own| &own.name[event.len() + 1..]));
    match masks.is_empty() && (mask.is_empty() || find(table, event).is_err()) {
        true => Err(LookupError::NoEvent),
        false => Err(LookupError::not_listed(name, &masks)),
    }
}
