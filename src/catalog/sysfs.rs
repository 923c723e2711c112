//! `pmu/term=value,.../` names, encoded with the formats and events that a PMU lists.

use super::limits::wrong_dram_unit;
use crate::host::{Format, Pmu, SysfsEvent, intel};
use crate::model::text::{did_you_mean, fold, parse_number, same_name};
use crate::model::{Attr, CONFIG_FIELDS, PmuClass, Unit};
use std::collections::BTreeMap;

/// Whether `wanted` names the PMU, or the family that it is a numbered member of:
/// `uncore_imc` and `imc` both name `uncore_imc_3`, as they do in perf.
pub fn names_pmu(wanted: &str, pmu: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_hexdigit());
    let family =
        pmu.rsplit_once('_').filter(|(_, n)| is_number(n)).map_or(pmu, |(family, _)| family);
    let spellings = [pmu, family].map(|name| [name, name.trim_start_matches("uncore_")]);
    spellings.as_flattened().iter().any(|name| same_name(name, wanted))
}

/// The class of a PMU that this host lacks, so that its status has the same scope on every host.
pub fn class_of_absent(pmu: &str) -> PmuClass {
    let uncore = ["uncore", "power", "msr", "cstate_", "amd_", "arm_cmn", "arm_dsu", "hisi_"];
    let is_uncore = uncore.iter().any(|prefix| fold(pmu).starts_with(prefix));
    if is_uncore { PmuClass::Uncore } else { PmuClass::Core }
}

/// Fails with what this PMU lacks. `elsewhere` looks up an event that sysfs does not list.
pub fn encode(
    pmu: &Pmu,
    terms: &[(String, Option<u64>)],
    elsewhere: impl Fn(&str) -> Option<Attr>,
) -> Result<(Attr, Unit), String> {
    if pmu.class == PmuClass::Probe {
        return Err(format!("{} samples or traces, and has no events to count", pmu.name));
    }
    if let Some(fault) = &pmu.fault {
        return Err(fault.clone());
    }
    let (mut attr, mut unit) = (Attr::new(pmu.kind, 0), Unit::COUNT);
    // Events go first, so that a term overrides them wherever it stands.
    let is_term =
        |(key, value): &&(String, Option<u64>)| value.is_some() || format(pmu, key).is_some();
    let (settings, events): (Vec<_>, Vec<_>) = terms.iter().partition(is_term);
    match events[..] {
        [] => {}
        [(name, _)] => match lookup(&pmu.events, name) {
            Some(event) => {
                set_event(pmu, &mut attr, event, &settings).map_err(|e| format!("{name} {e}"))?;
                unit = unit_of(event).ok_or_else(|| {
                    format!("events/{name}.scale of the PMU {} is no usable number", pmu.name)
                })?;
            }
            None => attr = elsewhere(name).ok_or_else(|| lacks(pmu, "event or term", name))?,
        },
        [_, (name, _), ..] => return Err(lacks(pmu, "term", name)),
    }
    for (key, value) in settings {
        set(pmu, &mut attr, key, value.unwrap_or(1))?;
    }
    let miscounted = wrong_dram_unit(pmu).filter(|_| attr.config[0] == intel::RAPL_DRAM);
    miscounted.map_or(Ok((attr, unit)), Err)
}

fn lookup<'a, T>(named: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    named.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value)
}

fn format(pmu: &Pmu, term: &str) -> Option<Format> {
    let word = CONFIG_FIELDS.iter().position(|field| same_name(field, term));
    lookup(&pmu.formats, term).copied().or(word.map(|word| Format { word, mask: u64::MAX }))
}

fn set(pmu: &Pmu, attr: &mut Attr, term: &str, value: u64) -> Result<(), String> {
    let format = format(pmu, term).ok_or_else(|| lacks(pmu, "term", term))?;
    if value > format.max() {
        return Err(format!("{term} is at most {:#x} on the PMU {}", format.max(), pmu.name));
    }
    attr.config[format.word] = attr.config[format.word] & !format.mask | format.spread(value);
    Ok(())
}

fn set_event(
    pmu: &Pmu,
    attr: &mut Attr,
    event: &SysfsEvent,
    settings: &[&(String, Option<u64>)],
) -> Result<(), String> {
    if event.snapshot {
        return Err("is a level, not a count".to_owned());
    }
    for term in event.terms.split(',').map(str::trim) {
        match term.split_once('=').unwrap_or((term, "1")) {
            (key, "?") if settings.iter().any(|(given, _)| same_name(given, key)) => {}
            (key, "?") => return Err(format!("needs a value for its term {key}")),
            (key, value) => {
                let value =
                    parse_number(value).ok_or(format!("has the malformed term {term:?}"))?;
                set(pmu, attr, key, value).map_err(|cause| format!("is unusable: {cause}"))?;
            }
        }
    }
    Ok(())
}

fn unit_of(event: &SysfsEvent) -> Option<Unit> {
    let (name, factor) = match event.unit.as_deref().map(fold).as_deref() {
        Some("joules") => ("joules", 1.0),
        Some("bytes" | "byte" | "b") => ("bytes", 1.0),
        Some("kib") => ("bytes", 1024.0),
        Some("mib") => ("bytes", 1024.0 * 1024.0),
        Some("ns") => ("seconds", 1e-9),
        _ => ("", 1.0),
    };
    let counts_per_unit = 1.0 / (event.scale.unwrap_or(1.0) * factor);
    (counts_per_unit.is_normal() && counts_per_unit > 0.0).then_some(Unit { name, counts_per_unit })
}

fn lacks(pmu: &Pmu, what: &str, name: &str) -> String {
    let known = pmu.formats.keys().chain(pmu.events.keys()).map(String::as_str);
    format!("the PMU {} has no {what} {name}{}", pmu.name, did_you_mean(name, known))
}
