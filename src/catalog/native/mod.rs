//! One core's native events, in Linux perf's vocabulary and in libpfm4's.

mod borrowed;
mod code;
pub mod index;
pub mod libpfm;
pub mod libpfm_table;
mod masks;
mod modifiers;
mod perf;
pub mod perf_json;
mod spelling;
#[cfg(test)]
mod tests;

pub use code::{Code, Layout};
pub use spelling::ambiguous_modifier;

use super::{CpuType, data};
use crate::model::text::{did_you_mean, same_name};
use libpfm_table::LibpfmEvent;
use perf_json::{Hex, PerfEvent, Register};
use serde::de::DeserializeOwned;
use std::cell::OnceCell;

/// Why a name has no code.
#[derive(Clone, Debug, PartialEq)]
pub enum LookupError {
    NoEvent,
    /// Another table may have the mask.
    NoMask(String),
    /// The masks exclude each other, so adding more cannot help.
    Conflict(String),
    Rejected(String),
}

impl LookupError {
    pub fn reason(&self) -> Option<&str> {
        match self {
            LookupError::NoEvent => None,
            LookupError::NoMask(reason)
            | LookupError::Conflict(reason)
            | LookupError::Rejected(reason) => Some(reason),
        }
    }

    pub fn no_mask(event: &str, word: &str, masks: &[&str]) -> LookupError {
        let hint = did_you_mean(word, masks.iter().copied());
        LookupError::NoMask(format!("{event} has no unit mask {word}{}{hint}", listed(masks)))
    }
}

/// A clause that names the valid masks.
pub fn listed(masks: &[&str]) -> String {
    const MOST: usize = 48;
    match masks.len() {
        0 => " (it has none)".to_owned(),
        1..=MOST => format!(" (it has {})", masks.join(", ")),
        all => {
            let (first, more) = (masks[..MOST].join(", "), all - MOST);
            format!(" (it has {first}, and {more} more that `events --umasks` lists)")
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Native {
    pub name: String,
    pub code: Code,
    /// From `--event-dir`.
    pub description: Option<String>,
    pub is_deprecated: bool,
}

impl Native {
    pub fn describe(&self, layout: Layout) -> String {
        let text = self.description.clone().unwrap_or_else(|| self.code.describe(layout));
        if self.is_deprecated { text + " (deprecated)" } else { text }
    }
}

#[derive(Debug)]
pub struct Natives {
    pub layout: Layout,
    pmu: &'static str,
    tables: Vec<Table>,
}

#[derive(Debug)]
struct Table {
    file: String,
    is_shared: bool,
    events: OnceCell<Events>,
}

#[derive(Debug)]
enum Events {
    Perf(Vec<PerfEvent>),
    Libpfm(Vec<LibpfmEvent>),
}

impl Table {
    fn libpfm_pmu(&self) -> Option<&str> {
        self.file.strip_prefix("libpfm4/")
    }
}

pub fn read_table<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let text = data::read(file).expect("cpus.txt names tables that exist");
    let parse = |line| serde_json::from_str(line).expect("the built-in tables are well-formed");
    text.lines().map(parse).collect()
}

/// Splits `skx::NAME`.
pub fn split_prefix(text: &str) -> (Option<&str>, &str) {
    text.split_once("::").map_or((None, text), |(pmu, name)| (Some(pmu), name))
}

impl Natives {
    /// Decodes no table until a name needs it.
    pub fn of(cpu: &CpuType) -> Natives {
        let tables = cpu.tables().into_iter().zip([false, true]).flat_map(|(files, is_shared)| {
            files.into_iter().map(move |file| Table { file, is_shared, events: OnceCell::new() })
        });
        Natives { layout: Layout::of(&cpu.example()), pmu: cpu.pmu, tables: tables.collect() }
    }

    /// Puts events ahead of the built-in ones.
    pub fn add(&mut self, events: Vec<PerfEvent>) {
        let events = Events::Perf(events).into();
        self.tables.insert(0, Table { file: String::new(), is_shared: false, events });
    }

    fn events<'a>(&self, table: &'a Table) -> &'a Events {
        table.events.get_or_init(|| match table.libpfm_pmu() {
            Some(_) => Events::Libpfm(read_table(&table.file)),
            None => {
                let mut events: Vec<PerfEvent> = read_table(&table.file);
                events.retain(|event| event.pmu.as_ref().is_none_or(|pmu| pmu == self.pmu));
                Events::Perf(events)
            }
        })
    }

    /// The tables in which `text` is looked up, in order, and the name without its prefix.
    fn search<'a, 't>(&'a self, text: &'t str) -> (impl Iterator<Item = &'a Events>, &'t str) {
        let (prefix, name) = split_prefix(text);
        let has_prefix = |table: &&Table| {
            prefix.is_none_or(|wanted| table.libpfm_pmu().is_some_and(|pmu| same_name(pmu, wanted)))
        };
        let mut tables: Vec<_> = self.tables.iter().filter(has_prefix).collect();
        let is_libpfms = spelling::is_libpfms(name);
        tables.sort_by_key(|table| (table.is_shared, table.libpfm_pmu().is_some() != is_libpfms));
        (tables.into_iter().map(|table| self.events(table)), name)
    }

    pub fn encode(&self, text: &str) -> Result<Native, LookupError> {
        let (tables, name) = self.search(text);
        let mut first_error = LookupError::NoEvent;
        for events in tables {
            let outcome = match events {
                Events::Perf(events) => perf::encode(events, name, self.layout),
                Events::Libpfm(events) => libpfm::encode(events, name),
            };
            match outcome {
                Err(error @ LookupError::NoMask(_)) if first_error == LookupError::NoEvent => {
                    first_error = error
                }
                Err(LookupError::NoEvent | LookupError::NoMask(_)) => {}
                // libpfm4's table has more modifiers.
                Err(error @ LookupError::Rejected(_)) if matches!(events, Events::Perf(_)) => {
                    first_error = error;
                }
                Err(error) => return Err(error),
                Ok(mut native) => {
                    native.code.config = self.layout.without_control_bits(native.code.config);
                    return Ok(native);
                }
            }
        }
        Err(first_error)
    }

    /// Every event with at most one mask, as each table spells it. Not all of them encode.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for table in &self.tables {
            match self.events(table) {
                Events::Perf(events) => names.extend(events.iter().map(|event| event.name.clone())),
                Events::Libpfm(events) => {
                    for LibpfmEvent { name, masks, .. } in events {
                        names.push(name.clone());
                        names.extend(masks.iter().map(|mask| format!("{name}:{}", mask.name)));
                    }
                }
            }
        }
        names
    }

    /// The counters that may count an Intel event, or 0; and the register that it uses.
    pub fn constraints(&self, config: u64) -> (u64, Option<Register>) {
        let is_same = |own: Hex, bits: u64| (own.0 ^ config) & bits == 0;
        let found = self.tables.iter().find_map(|table| match self.events(table) {
            Events::Perf(events) => {
                let find = |bits| events.iter().find(|event| is_same(event.config, bits));
                find(u64::MAX).or_else(|| find(0xffff)).map(|e| (e.counters.0, e.register))
            }
            Events::Libpfm(events) => {
                events.iter().find(|e| is_same(e.config, 0xff)).map(|e| (e.counters.0, e.register))
            }
        });
        found.unwrap_or_default()
    }

    /// The names that stand for exactly this code. One that spells its mask out goes first.
    pub fn decode(&self, config: u64, config1: u64) -> Vec<String> {
        let wanted = (config, config1);
        let mut found = Vec::new();
        for (rank, table) in self.tables.iter().enumerate() {
            let natives = match self.events(table) {
                Events::Perf(events) => perf::with_code(events, wanted),
                Events::Libpfm(events) => libpfm::with_code(events, wanted),
            };
            found.extend(natives.into_iter().map(|n| {
                (n.is_deprecated, rank, !n.name.contains([':', '.']), n.name.len(), n.name)
            }));
        }
        found.sort();
        let means_it = |name: &String| self.encode(name).is_ok_and(|n| n.code.words() == wanted);
        found.into_iter().map(|(.., name)| name).filter(means_it).collect()
    }
}
