//! Which tables have an uncore name, and so which other CPUs take it.

use super::perf_table::without_unit;
use super::{Tables, aliases};
use crate::catalog::cpu_type::CPU_TYPES;
use crate::catalog::data;
use crate::catalog::native::{LookupError, index};
use crate::model::text::{fold, same_name};
use std::cell::OnceCell;
use std::ops::Range;

/// A line for each name up to its first `.`, in lower case, followed by the tables that have it.
#[derive(Debug, Default)]
pub struct UncoreIndex(OnceCell<(String, Vec<Range<usize>>)>);

impl UncoreIndex {
    /// The text, which is sorted, and where each line is in it.
    fn lines(&self) -> &(String, Vec<Range<usize>>) {
        self.0.get_or_init(|| {
            let text = data::read("uncore-stems").expect("build.rs writes the index");
            let lines = text.lines().scan(0, |next, line| {
                let start = std::mem::replace(next, *next + line.len() + 1);
                Some(start..start + line.len())
            });
            let lines = lines.collect();
            (text, lines)
        })
    }

    fn entry(&self, line: &Range<usize>) -> (&str, &str) {
        self.lines().0[line.clone()].split_once(' ').unwrap_or_default()
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines().1.iter().map(|line| self.entry(line))
    }

    pub fn stems(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(stem, _)| stem)
    }

    pub(super) fn files_with(&self, stem: &str) -> Vec<&str> {
        let (wanted, lines) = (fold(stem), &self.lines().1);
        let found = lines.binary_search_by(|line| self.entry(line).0.cmp(&wanted)).ok();
        found.into_iter().flat_map(|at| self.entry(&lines[at]).1.split(' ')).collect()
    }

    /// Also in likwid's spelling, where the mask is part of `stem`, and the unit seldom is.
    pub(super) fn files_for(&self, stem: &str) -> Vec<&str> {
        let wanted = fold(stem);
        let starts_it = |known: &str| {
            wanted.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        let entries = (self.entries())
            .filter(|(known, _)| starts_it(known) || without_unit(known).is_some_and(starts_it));
        entries.flat_map(|(_, files)| files.split(' ')).collect()
    }

    /// A CPU that takes the name; or else the first that has the event, and why it refuses.
    pub fn find(&self, text: &str) -> Result<&'static str, Option<(&'static str, LookupError)>> {
        if let Some([_, cpus, _]) = aliases::all().find(|[name, ..]| same_name(name, text))
            && let Some(cpu) = CPU_TYPES.iter().find(|cpu| cpu.is_among(cpus, &cpu.example()))
        {
            return Ok(cpu.name);
        }
        let (mut untried, mut first_refusal) = (self.files_for(index::stem(text)), None);
        for cpu in CPU_TYPES.iter() {
            if untried.is_empty() {
                break;
            }
            let tables = Tables::of(&cpu.example());
            let (files, before) = (tables.files(), untried.len());
            untried.retain(|file| files.iter().all(|own| own != file));
            if untried.len() == before {
                continue;
            }
            match tables.find(text, None, self) {
                Ok(native) if native.identifier.is_some() => return Ok("some Arm systems"),
                Ok(_) => return Ok(cpu.name),
                Err(LookupError::NoEvent) => {}
                Err(error) => _ = first_refusal.get_or_insert((cpu.name, error)),
            }
        }
        Err(first_refusal)
    }
}
