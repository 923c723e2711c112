//! One core's native events, in Linux perf's vocabulary and in libpfm4's.

mod code;
mod errata;
mod fields;
pub mod libpfm;
pub mod libpfm_table;
mod masks;
mod perf;
pub mod perf_json;
mod spelling;
#[cfg(test)]
mod tests;

pub use code::{Code, Layout};
pub use fields::field;
pub use spelling::disagreement;

use super::{CpuType, data};
use crate::model::CompactSort;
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

    /// Whether the event is there, and refuses these masks or modifiers.
    pub fn is_misuse(&self) -> bool {
        matches!(self, LookupError::Conflict(_) | LookupError::Rejected(_))
    }

    pub fn no_mask(event: &str, word: &str, masks: &[&str]) -> LookupError {
        let hint = did_you_mean(word, masks.iter().copied());
        LookupError::NoMask(format!("{event} has no unit mask {word}{}{hint}", listed(masks)))
    }

    /// For a name that a table of perf's lacks, though it has the event's `masks`.
    pub fn not_listed(name: &str, masks: &[&str]) -> LookupError {
        match name.split_once(['.', ':']) {
            Some((event, mask)) => LookupError::no_mask(event, mask, masks),
            None => LookupError::NoMask(format!("{name} needs a unit mask{}", listed(masks))),
        }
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
    pub fn new(name: &str, code: Code) -> Native {
        Native { name: name.to_owned(), code, description: None, is_deprecated: false }
    }

    pub fn describe(&self, layout: Layout) -> String {
        let text = self.description.clone().unwrap_or_else(|| self.code.describe(layout));
        if self.is_deprecated { text + " (deprecated)" } else { text }
    }
}

#[derive(Debug)]
pub struct Natives {
    pub layout: Layout,
    tables: Vec<Table>,
}

/// A file in one of the two vocabularies, which has no events in the other.
#[derive(Debug, Default)]
struct Table {
    file: String,
    is_shared: bool,
    /// The core types of a hybrid CPU share a file, and each sees its own part.
    pmu: &'static str,
    perf: OnceCell<Vec<PerfEvent>>,
    libpfm: OnceCell<Vec<LibpfmEvent>>,
}

impl Table {
    fn libpfm_pmu(&self) -> Option<&str> {
        self.file.strip_prefix("libpfm4/")
    }

    fn is_perfs(&self) -> bool {
        self.libpfm_pmu().is_none()
    }

    fn perf(&self) -> &[PerfEvent] {
        let is_own = |event: &PerfEvent| event.pmu.as_ref().is_none_or(|pmu| pmu == self.pmu);
        let read = || read_table(&self.file).into_iter().filter(is_own).collect();
        if self.is_perfs() { self.perf.get_or_init(read) } else { &[] }
    }

    fn libpfm(&self) -> &[LibpfmEvent] {
        if self.is_perfs() { &[] } else { self.libpfm.get_or_init(|| read_table(&self.file)) }
    }
}

pub fn read_table<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let parse =
        |line: &str| serde_json::from_str(line).expect("the built-in tables are well-formed");
    data::packed(file).lines().map(parse).collect()
}

/// Splits `skx::NAME`.
pub fn split_prefix(text: &str) -> (Option<&str>, &str) {
    text.split_once("::").map_or((None, text), |(pmu, name)| (Some(pmu), name))
}

impl Natives {
    /// Decodes no table until a name needs it.
    pub fn of(cpu: &CpuType) -> Natives {
        let tables = cpu.tables().into_iter().zip([false, true]).flat_map(|(files, is_shared)| {
            let table = move |file| Table { file, is_shared, pmu: cpu.pmu, ..Table::default() };
            files.into_iter().map(table)
        });
        Natives { layout: Layout::of(&cpu.example()), tables: tables.collect() }
    }

    /// Puts events ahead of the built-in ones.
    pub fn add(&mut self, events: Vec<PerfEvent>) {
        self.tables.insert(0, Table { perf: events.into(), ..Table::default() });
    }

    /// The tables in which `text` is looked up, in order, and the name without its prefix.
    fn search<'t>(&self, text: &'t str) -> (Vec<&Table>, &'t str) {
        let (prefix, name) = split_prefix(text);
        let has_prefix = |table: &&Table| {
            prefix.is_none_or(|wanted| table.libpfm_pmu().is_some_and(|pmu| same_name(pmu, wanted)))
        };
        let mut tables: Vec<_> = self.tables.iter().filter(has_prefix).collect();
        // As `UOPS_ISSUED:ANY` is, and `UOPS_ISSUED.ANY:c=1` is not.
        let is_libpfms = name.split_once(':').is_some_and(|(event, _)| !event.contains('.'));
        tables.order_by_key(|table| (table.is_shared, table.is_perfs() == is_libpfms));
        (tables, name)
    }

    pub fn encode(&self, text: &str) -> Result<Native, LookupError> {
        let (tables, name) = self.search(text);
        let mut first_error = LookupError::NoEvent;
        for table in tables {
            let outcome = match table.is_perfs() {
                true => perf::encode(table.perf(), name, self.layout),
                false => libpfm::encode(table.libpfm(), name),
            };
            match outcome {
                Err(error @ LookupError::NoMask(_)) if first_error == LookupError::NoEvent => {
                    first_error = error
                }
                Err(LookupError::NoEvent | LookupError::NoMask(_)) => {}
                // libpfm4's table has more modifiers.
                Err(error @ LookupError::Rejected(_)) if table.is_perfs() => first_error = error,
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
            names.extend(table.perf().iter().map(|event| event.name.clone()));
            for event in table.libpfm() {
                names.extend([event.name.clone()].into_iter().chain(event.with_each_mask()));
            }
        }
        names
    }

    /// The counters that may count an Intel event, or 0; and the register that it uses.
    pub fn constraints(&self, config: u64) -> (u64, Option<Register>) {
        let is_same = |own: Hex, bits: u64| (own.0 ^ config) & bits == 0;
        let found = self.tables.iter().find_map(|table| {
            let find = |bits| table.perf().iter().find(|event| is_same(event.config, bits));
            let perfs = find(u64::MAX).or_else(|| find(0xffff)).map(|e| (e.counters.0, e.register));
            let libpfms = table.libpfm().iter().find(|event| is_same(event.config, 0xff));
            perfs.or(libpfms.map(|event| (event.counters.0, event.register)))
        });
        found.unwrap_or_default()
    }

    /// The names that stand for exactly this code. One that spells its mask out goes first.
    pub fn decode(&self, config: u64, config1: u64) -> Vec<String> {
        let wanted = (config, config1);
        let mut found = Vec::new();
        for (rank, table) in self.tables.iter().enumerate() {
            let perfs = table.perf().iter().filter(|e| (e.config.0, e.config1.0) == wanted);
            let natives = perfs.map(perf::native).chain(libpfm::with_code(table.libpfm(), wanted));
            found.extend(natives.map(|n| {
                (n.is_deprecated, rank, !n.name.contains([':', '.']), n.name.len(), n.name)
            }));
        }
        found.sort();
        let means_it = |name: &String| self.encode(name).is_ok_and(|n| n.code.words() == wanted);
        found.into_iter().map(|(.., name)| name).filter(means_it).collect()
    }
}
