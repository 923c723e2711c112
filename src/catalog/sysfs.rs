//! `pmu/term=value,.../` names, encoded with the formats and events that a PMU lists.

use super::limits::wrong_dram_unit;
use crate::host::{Format, Pmu, SysfsEvent, intel};
use crate::model::text::{did_you_mean, fold, parse_number, same_name};
use crate::model::{Attr, CONFIG_FIELDS, Encoding, PmuClass, State, Target, Unit};
use globset::Glob;
use std::collections::BTreeMap;

/// `pmu_type_18` is the PMU to which this boot has given that number.
pub const BY_TYPE: &str = "pmu_type_";

/// Whether `wanted` names the PMU, or the family that it is a numbered member of: `uncore_imc`,
/// `imc` and `uncore_imc_*` all name `uncore_imc_3`, and `l3` names `amd_l3`, as they do in perf.
pub fn names_pmu(wanted: &str, pmu: &str) -> bool {
    let mut spellings =
        [pmu, family(pmu)].into_iter().flat_map(|name| [name, without_vendor(name)]);
    if !is_glob(wanted) {
        return spellings.any(|name| same_name(name, wanted));
    }
    let Ok(glob) = Glob::new(&wanted.to_ascii_lowercase()) else { return false };
    let glob = glob.compile_matcher();
    spellings.any(|name| glob.is_match(name.to_ascii_lowercase()))
}

/// The name without the number of the instance, which may be an address.
pub fn family(pmu: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_hexdigit());
    let numbered = pmu.rsplit_once('_').filter(|(_, n)| is_number(n) && pmu != "amd_df");
    numbered.map_or(pmu, |(family, _)| family)
}

pub fn is_glob(wanted: &str) -> bool {
    wanted.contains(['*', '?', '['])
}

fn without_vendor(pmu: &str) -> &str {
    ["uncore_", "amd_"].iter().find_map(|prefix| pmu.strip_prefix(prefix)).unwrap_or(pmu)
}

pub fn type_number(wanted: &str) -> Option<u32> {
    fold(wanted).strip_prefix(BY_TYPE)?.parse().ok()
}

/// The whole name of `wanted`, where it differs from `pmu` only in its numbers.
pub fn renumbered(pmu: &str, wanted: &str) -> Option<String> {
    let wanted = fold(wanted);
    let short = without_vendor(&wanted);
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let is_same_unit = match (without_vendor(pmu).strip_suffix("_0"), short.rsplit_once('_')) {
        (Some(family), Some((its_family, n))) => family == its_family && n.parse::<u16>().is_ok(),
        _ => pmu.starts_with("hisi_") && letters(pmu) == letters(short),
    };
    is_same_unit.then(|| pmu.replace(without_vendor(pmu), short))
}

/// The class of a PMU that this host lacks, so that its status has the same scope on every host.
pub fn class_of_absent(pmu: &str) -> PmuClass {
    const UNCORE: &str = "uncore power msr cstate_ amd_ arm_cmn arm_dsu arm_dmc hisi_ ali_drw \
        nvidia_ ampere_ imx pmu_type_ imc cha cbox upi qpi iio m2m pcu arb l3 df umc";
    let is_uncore = UNCORE.split(' ').any(|prefix| fold(pmu).starts_with(prefix));
    if is_uncore { PmuClass::Uncore } else { PmuClass::Core }
}

/// Of a PMU that is not a core's.
pub fn target(pmu: &Pmu, encoding: Result<Encoding, State>) -> Target {
    Target { cpus: pmu.cpus.clone(), ..Target::new(&pmu.name, pmu.class, encoding) }
}

/// The one event that `terms` name, unless sysfs lists it.
pub fn unlisted_event<'a>(pmu: &Pmu, terms: &'a [(String, Option<u64>)]) -> Option<&'a str> {
    let mut events =
        terms.iter().filter(|(key, value)| value.is_none() && format(pmu, key).is_none());
    let (name, _) = events.next()?;
    (events.next().is_none() && lookup(&pmu.events, name).is_none()).then_some(name)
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

pub fn format(pmu: &Pmu, term: &str) -> Option<Format> {
    let word = CONFIG_FIELDS.iter().position(|field| same_name(field, term));
    lookup(&pmu.formats, term).copied().or(word.map(|word| Format { word, mask: u64::MAX }))
}

fn set(pmu: &Pmu, attr: &mut Attr, term: &str, value: u64) -> Result<(), String> {
    let format = format(pmu, term).ok_or_else(|| lacks(pmu, "term", term))?;
    format
        .write(attr, value)
        .map_err(|most| format!("{term} is at most {most:#x} on the PMU {}", pmu.name))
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

pub fn lacks(pmu: &Pmu, what: &str, name: &str) -> String {
    let known = pmu.formats.keys().chain(pmu.events.keys()).map(String::as_str);
    format!("the PMU {} has no {what} {name}{}", pmu.name, did_you_mean(name, known))
}
