//! What other CPUs make of a name, which tells a mixed fleet from a misspelling.

use super::{LookupError, Natives, split_prefix};
use crate::catalog::cpu_type::CPU_TYPES;
use crate::catalog::{Core, data};
use crate::model::text::same_name;
use std::cell::OnceCell;

/// An index from event names to tables, so that only tables with the event are decoded.
#[derive(Debug, Default)]
pub struct EventIndex(OnceCell<String>);

/// The event's name without prefix, masks and modifiers.
pub fn stem(text: &str) -> &str {
    split_prefix(text).1.split(['.', ':']).next().unwrap_or_default()
}

impl EventIndex {
    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let index = self.0.get_or_init(|| data::read("stems").expect("build.rs writes the index"));
        index.lines().filter_map(|line| line.split_once(' '))
    }

    pub fn stems(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(stem, _)| stem)
    }

    /// The tables of each type of core that has an event with this stem.
    pub fn natives_with(&self, stem: &str) -> impl Iterator<Item = (&'static str, Natives)> {
        let entry = self.entries().find(|(known, _)| same_name(known, stem));
        let has_stem =
            move |file: &String| entry.is_some_and(|e| e.1.split(' ').any(|f| f == file));
        let cpus = CPU_TYPES
            .iter()
            .filter(move |cpu| entry.is_some() && cpu.tables().concat().iter().any(has_stem));
        cpus.map(|cpu| (cpu.name, Natives::of(cpu)))
    }

    /// A CPU that takes the name; or else the first that has the event, and why it refuses.
    /// The cores that were `asked` already are passed over.
    pub fn find(
        &self,
        text: &str,
        asked: &[Core],
    ) -> Result<&'static str, Option<(&'static str, LookupError)>> {
        let entry = self.entries().find(|(known, _)| same_name(known, stem(text)));
        let mut untried: Vec<_> = entry.ok_or(None)?.1.split(' ').collect();
        let mut first_refusal = None;
        for cpu in CPU_TYPES.iter() {
            let files = cpu.tables().concat();
            let has_event = |file: &&str| files.iter().any(|own| own == file);
            if !untried.iter().any(has_event)
                || asked.iter().any(|core| std::ptr::eq(core.cpu_type, cpu))
            {
                continue;
            }
            // The core types of a hybrid CPU share a file, and each sees its own part.
            untried.retain(|file| !has_event(file) || cpu.pmu.starts_with("cpu_"));
            match Natives::of(cpu).encode(text) {
                Ok(_) => return Ok(cpu.name),
                Err(LookupError::NoEvent) => {}
                Err(error) => _ = first_refusal.get_or_insert((cpu.name, error)),
            }
        }
        Err(first_refusal)
    }
}
