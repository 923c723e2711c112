//! A file of `data/perf-uncore`. Each line is `NAME PMU TERMS [deprecated] [identifier=PATTERN]
//! [! REFUSAL]`, and the lines are sorted by the folded name.

use super::Native;
use crate::catalog::data;
use crate::catalog::listing::flat;
use crate::catalog::native::{LookupError, listed};
use crate::model::text::{fold, same_name};

/// Keeps the text, which is a quarter of the size of the parsed events.
#[derive(Debug)]
pub struct PerfTable {
    text: String,
    line_starts: Vec<u32>,
}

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

impl PerfTable {
    pub fn read(file: &str) -> PerfTable {
        let text = data::read(file).unwrap_or_default();
        let line_starts = text
            .lines()
            .scan(0, |start, line| Some(std::mem::replace(start, *start + line.len() as u32 + 1)));
        PerfTable { line_starts: line_starts.collect(), text }
    }

    fn name_at(&self, start: u32) -> &str {
        self.text[start as usize..].split(' ').next().unwrap_or_default()
    }

    fn event_at(&self, start: u32) -> Native {
        let line = self.text[start as usize..].lines().next().unwrap_or_default();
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
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.line_starts.iter().map(|&start| self.name_at(start))
    }

    /// The lines whose names start with `prefix`, which is folded.
    fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = u32> {
        let first = self.line_starts.partition_point(|&start| *fold(self.name_at(start)) < *prefix);
        let following = self.line_starts[first..].iter().copied();
        following.take_while(move |&start| fold(self.name_at(start)).starts_with(prefix))
    }

    /// Reads `:` as `.`, so that libpfm4's spelling works on the CPUs that only perf knows.
    pub fn find(&self, name: &str) -> Result<Native, LookupError> {
        let dotted = fold(name).replace(':', ".");
        let first = self.starting_with(&dotted).next();
        if let Some(start) = first.filter(|&start| self.name_at(start).len() == dotted.len()) {
            return Ok(self.event_at(start));
        }
        let (event, mask) = name.split_once(['.', ':']).unwrap_or((name, ""));
        let prefix = fold(event) + ".";
        let masks = self.starting_with(&prefix).map(|start| &self.name_at(start)[prefix.len()..]);
        let masks: Vec<_> = masks.collect();
        Err(match mask {
            _ if masks.is_empty() && (mask.is_empty() || self.find(event).is_err()) => {
                LookupError::NoEvent
            }
            "" => LookupError::NoMask(format!("{event} needs a unit mask{}", listed(&masks))),
            _ => LookupError::no_mask(event, mask, &masks),
        })
    }

    /// The events that likwid's `name` may stand for.
    pub fn flat_matches(&self, name: &str) -> Vec<Native> {
        let starts = self.line_starts.iter().filter(|&&at| is_flat_name(name, self.name_at(at)));
        starts.map(|&start| self.event_at(start)).collect()
    }
}
