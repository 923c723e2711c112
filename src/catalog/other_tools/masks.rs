//! Tells another tool's modifier from a unit mask or a tracepoint that is spelt like one.

use super::aliases;
use crate::catalog::modifiers::{self, Meaning};
use crate::catalog::stems::{self, stem};
use crate::catalog::{Catalog, syntax};
use crate::model::PmuClass;
use crate::model::text::same_name;

impl Catalog {
    /// What `word` means, as the one at `position` among those after `head`.
    pub(in crate::catalog) fn other_tools_modifier(
        &self,
        head: &str,
        position: usize,
        word: &str,
    ) -> Option<Meaning> {
        let meaning = modifiers::of_other_tools(word, false)?;
        if head.contains('/') {
            return Some(meaning);
        }
        let is_portable = self.portable_or_generic(head).is_some();
        if is_portable || syntax::code(head).is_some() || aliases::alias(head).is_some() {
            // A portable name may hide a native event, which a mask reaches.
            return (!has(&masks_on_any_cpu(head, word), word)).then_some(meaning);
        }
        let may_be_tracepoint =
            position == 0 && syntax::tracepoint(&format!("{head}:{word}")).is_some();
        let class = self.named_event(head).map(|found| found.targets[0].class).ok();
        let is_taken = match class {
            Some(PmuClass::Core) => self.is_mask(head, word),
            None if !stems::CORE.files_with(stem(head)).is_empty() => self.is_mask(head, word),
            None if may_be_tracepoint => true,
            // The uncore's tables read their own masks and settings. Some masks, such as `DRS` and
            // `RSPI`, are spelt with perf's letters.
            _ => is_like_mask(word) || matches!(meaning, Meaning::Sets(_)) || is_capitals(word, 4),
        };
        let is_tracepoint =
            || may_be_tracepoint && !head.contains('.') && self.tracefs.lookup(head, word).is_ok();
        modifiers::of_other_tools(word, true).filter(|_| !is_taken && !is_tracepoint())
    }

    /// Whether `word` is a mask of the native event, or too like one to be passed over.
    fn is_mask(&self, head: &str, word: &str) -> bool {
        self.cores.iter().any(|core| has(&core.natives.masks_of(stem(head)), word)) || {
            let masks = masks_on_any_cpu(head, word);
            let is_two_capitals = word.len() == 2 && is_capitals(word, 2);
            has(&masks, word) || is_two_capitals && !head.contains('.') && !masks.is_empty()
        }
    }
}

/// None, unless `word` could be among them.
fn masks_on_any_cpu(head: &str, word: &str) -> Vec<String> {
    let cpus = is_like_mask(word).then(|| stems::natives_with(stem(head))).into_iter().flatten();
    cpus.flat_map(|(_, natives)| natives.masks_of(stem(head))).collect()
}

/// Of the built-in masks only such as `S`, `DP` and `WB` are spelt like modifiers.
fn is_like_mask(word: &str) -> bool {
    word.len() <= 2
        && word.chars().all(|c| c.is_ascii_alphabetic())
        && word.contains(|c: char| c.is_ascii_uppercase())
}

fn is_capitals(word: &str, most: usize) -> bool {
    word.len() <= most && word.chars().all(|c| c.is_ascii_uppercase())
}

fn has(masks: &[String], word: &str) -> bool {
    masks.iter().any(|mask| same_name(mask, word))
}
