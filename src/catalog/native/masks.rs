//! An event's unit masks, one by one and in every legal combination.

use super::libpfm_table::LibpfmEvent;
use super::{LookupError, Natives, libpfm, perf};
use crate::model::text::same_name;

impl Natives {
    /// Whole names, one for each mask. `None` where this core lacks the event.
    pub fn unit_masks(&self, event: &str) -> Option<Vec<String>> {
        let mut names = Vec::new();
        if let Some((table, masks)) = self.libpfm_masks(event) {
            // A mask that cannot stand alone gets the first partner with which it can.
            names.extend(masks.iter().filter_map(|mask| {
                let partners = masks.iter().map(|partner| format!("{event}:{mask}:{partner}"));
                let mut candidates = [format!("{event}:{mask}")].into_iter().chain(partners);
                candidates.find(|name| libpfm::encode(table, super::split_prefix(name).1).is_ok())
            }));
        }
        names.extend(self.perf_only_masks(event));
        (!names.is_empty() || self.encode(event) != Err(LookupError::NoEvent)).then_some(names)
    }

    /// Depth first in the table's order, so that 2^40 of them take no memory. With `after`, those
    /// that follow that combination; `None` where it is none.
    pub fn combinations<'a>(
        &'a self,
        event: &'a str,
        after: Option<&str>,
    ) -> Option<impl Iterator<Item = String> + use<'a>> {
        let (table, masks) = self.libpfm_masks(event).unwrap_or_default();
        let mut singles = self.perf_only_masks(event);
        let mut walk = Walk { chosen: Vec::new(), count: masks.len(), descends: true };
        if let Some(after) = after {
            if let Some(index) = singles.iter().position(|name| same_name(name, after)) {
                singles.drain(..=index);
                walk.count = 0;
            } else {
                let (given, rest) = after.split_at_checked(event.len())?;
                let words = rest.strip_prefix(':').filter(|_| same_name(given, event))?.split(':');
                let index = |word| masks.iter().position(|mask| same_name(mask, word));
                walk.chosen = words.map(index).collect::<Option<_>>()?;
                walk.chosen.sort();
            }
        }
        let combined = std::iter::from_fn(move || {
            loop {
                walk.advance()?;
                let name = walk.chosen.iter().fold(event.to_owned(), |n, &m| n + ":" + masks[m]);
                let outcome = libpfm::encode(table, super::split_prefix(&name).1);
                walk.descends = !matches!(outcome, Err(LookupError::Conflict(_)));
                if outcome.is_ok() {
                    return Some(name);
                }
            }
        });
        Some(combined.chain(singles))
    }

    fn libpfm_masks(&self, event: &str) -> Option<(&[LibpfmEvent], Vec<&str>)> {
        let (tables, name) = self.search(event);
        let mut tables = tables.into_iter().map(|table| table.libpfm());
        tables.find_map(|table| Some((table, libpfm::find(table, name)?.0.mask_names())))
    }

    /// perf's tables list names, and do not say which masks go together.
    fn perf_only_masks(&self, event: &str) -> Vec<String> {
        let mut seen = self.libpfm_masks(event).unwrap_or_default().1;
        let first_new = seen.len();
        for mask in self.search(event).0.iter().flat_map(|table| perf::masks(table.perf(), event)) {
            seen.extend((!seen.iter().any(|known| same_name(known, mask))).then_some(mask));
        }
        seen[first_new..].iter().map(|mask| format!("{event}.{mask}")).collect()
    }
}

/// Visits the subsets of `0..count`.
struct Walk {
    chosen: Vec<usize>,
    count: usize,
    /// Whether to visit the sets that extend this one.
    descends: bool,
}

impl Walk {
    fn advance(&mut self) -> Option<()> {
        let mut next = match self.descends {
            true => self.chosen.last().map_or(0, |last| last + 1),
            false => self.chosen.pop()? + 1,
        };
        while next >= self.count {
            next = self.chosen.pop()? + 1;
        }
        self.chosen.push(next);
        Some(())
    }
}
