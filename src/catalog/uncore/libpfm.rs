//! Uncore names in libpfm4's spelling. Their masks combine as a core event's do, and some set the
//! filter registers. `cargo xtask verify-uncore` checks this against the library itself.

use super::Native;
use super::perf_table::is_flat_name;
use crate::catalog::native::libpfm::{self, Request};
use crate::catalog::native::libpfm_table::LibpfmEvent;
use crate::catalog::native::{LookupError, listed};

pub fn find(table: &[LibpfmEvent], name: &str, pmu: String) -> Result<Native, LookupError> {
    let request = libpfm::request(table, name)?;
    let (config, Request { event, masks: given, defaults, .. }) = (request.code()?.config, request);
    for (mask, group) in given.iter().filter_map(|mask| Some((mask, mask.needs_group?))) {
        if given.iter().all(|other| other.group != group) {
            let partners = event.masks.iter().filter(|other| other.group == group);
            let partners = listed(&Vec::from_iter(partners.map(|other| other.name.as_str())));
            let reason = format!("{}:{} needs a second unit mask{partners}", event.name, mask.name);
            return Err(LookupError::Rejected(reason));
        }
    }
    let masks = || given.iter().chain(&defaults);
    let filter = masks().fold(0, |bits, mask| (bits | mask.filter.0) & !mask.clears.0);
    let mut terms = format!("config={config:#x},config1={filter:#x}");
    for term in given.iter().flat_map(|mask| &mask.needs).chain(&event.needs) {
        terms += &format!(",{term}=?");
    }
    Ok(Native { name: name.to_owned(), pmu, terms, ..Native::default() })
}

/// The events with one mask that likwid's `name` may stand for.
pub fn flat_matches(table: &[LibpfmEvent], name: &str, pmu: &str) -> Vec<Native> {
    let names = table.iter().flat_map(LibpfmEvent::with_each_mask);
    let matching = names.filter(|own| is_flat_name(name, own));
    matching.filter_map(|own| find(table, &own, pmu.to_owned()).ok()).collect()
}
