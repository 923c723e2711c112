//! What `info` and `events` know, as the server gives it over HTTP.

use super::args::parse_pattern;
use super::availability::Availability;
use super::{Error, Flags, events, info};
use crate::catalog::{Catalog, Entry};
use crate::config::Config;
use crate::host::perf::Linux;
use crate::host::{Host, Pmu};
use crate::http::{Lookup, Search};
use crate::model::CpuList;
use crate::model::text::{fold, same_name};
use serde::Serialize;
use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

/// A client that stalls keeps its answer in memory.
const EVENTS_PER_ANSWER: usize = 100;
/// Each word has its own tables of topics.
const MOST_WORDS: usize = 8;

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    entry: Entry,
    available: bool,
    reason: Option<String>,
}

#[derive(Default, Serialize)]
struct Found {
    total: usize,
    available: usize,
    events: Vec<Listed>,
    /// What is known about a text that matches no listed event.
    hint: Option<String>,
}

pub fn as_json(flags: &Flags, lookup: Lookup) -> Result<Vec<u8>, Error> {
    let Lookup::Events { search, no_waits } = lookup else { return info::as_json(flags) };
    let config = last_good_config(flags)?;
    let host = tried_host(flags, config.cpus.as_ref())?;
    let catalog = flags.catalog(None, &host)?;
    let mut availability = Availability::new(&catalog, &host, Some(config));
    // The server has tried its engine, and has logged any denial.
    (availability.engine_refusal, availability.denial) = (no_waits.into(), ().into());
    let list = |entry| {
        let reason = availability.verdict(&entry).err();
        Listed { entry, available: reason.is_none(), reason }
    };
    let json = match search {
        Some(search) => serde_json::to_vec(&find(&catalog, &search, list)),
        None => serde_json::to_vec(&Vec::from_iter(all_entries(&catalog).map(list))),
    };
    Ok(json.map_err(std::io::Error::from)?)
}

/// Nothing may be opened outside its `cpus`. A file with a mistake changes nothing.
fn last_good_config(flags: &Flags) -> Result<Config, Error> {
    static LAST_READ: Mutex<Option<Config>> = Mutex::new(None);
    let mut last = LAST_READ.lock().expect("nothing panics while it is held");
    match flags.config() {
        Ok((_, config)) => Ok(last.insert(config).clone()),
        Err(error) => last.clone().ok_or(error),
    }
}

/// The host as it is now. The trials take counters from the running groups, so they are made once.
fn tried_host(flags: &Flags, listed: Option<&CpuList>) -> Result<Host, Error> {
    static TRIED: OnceLock<Vec<Pmu>> = OnceLock::new();
    if TRIED.get().is_none() {
        TRIED.set(flags.probed_host(&Linux::new(), listed)?.pmus).ok();
    }
    let mut host = flags.host()?;
    for tried in TRIED.get().into_iter().flatten() {
        let pmu = host.pmus.iter_mut().find(|pmu| pmu.name == tried.name);
        pmu.into_iter().for_each(|pmu| pmu.findings = tried.findings.clone());
    }
    Ok(host)
}

/// Each list is made only when the one before it has been used up.
fn all_entries(catalog: &Catalog) -> impl Iterator<Item = Entry> {
    let lists =
        [Catalog::portable_entries, Catalog::native_entries, Catalog::uncore_entries_of_host];
    let mut seen = HashSet::new();
    let entries = lists.into_iter().flat_map(move |list| list(catalog));
    entries.filter(move |entry| seen.insert(entry.name.clone()))
}

/// The very name comes first, then what this host counts, and of those the names that match.
///
/// Only listed events are opened. A client could otherwise make the kernel set a probe.
fn find(
    catalog: &Catalog,
    Search { text, offset }: &Search,
    list: impl Fn(Entry) -> Listed,
) -> Found {
    let text = text.trim();
    let words = Vec::from_iter(text.split_whitespace().take(MOST_WORDS));
    let globs = match words.iter().copied().map(parse_pattern).collect::<Result<Vec<_>, _>>() {
        Ok(globs) => globs,
        Err(error) => return Found { hint: Some(error.to_string()), ..Found::default() },
    };
    let matchers = Vec::from_iter(globs.iter().cloned().map(events::matcher));
    let resolved = catalog.resolve(text);
    let is_named = |entry: &Entry| {
        let mut names = [&entry.name].into_iter().chain(&entry.aliases);
        names.any(|name| same_name(name, text))
            || entry.code.as_ref().is_some_and(|code| same_name(code, text))
            || resolved.as_ref().is_ok_and(|event| same_name(&event.name, &entry.name))
    };
    let is_match = |entry: &Entry| is_named(entry) || matchers.iter().all(|matches| matches(entry));
    let mut found = Vec::from_iter(all_entries(catalog).filter(is_match).map(list));
    let is_listed = found.iter().any(|listed| is_named(&listed.entry));
    found.sort_by_cached_key(|Listed { entry, available, .. }| {
        let is_in_name = globs.iter().all(|glob| glob.is_match(fold(&entry.name)));
        (!is_named(entry), !available, !is_in_name)
    });

    let hint = match &resolved {
        _ if is_listed => None,
        Ok(event) => {
            let refusals = event.targets.iter().map(|target| target.encoding.as_ref().err());
            Some(match refusals.collect::<Option<Vec<_>>>() {
                Some(all) => format!("this host cannot count {text}: {}", all[0].reason()),
                None => format!("{text} is a valid name that no list has, so it was not tried"),
            })
        }
        Err(problem) => (found.is_empty() && words.len() == 1).then(|| problem.clone()),
    };
    Found {
        total: found.len(),
        available: found.iter().filter(|listed| listed.available).count(),
        events: found.into_iter().skip(*offset).take(EVENTS_PER_ANSWER).collect(),
        hint,
    }
}
