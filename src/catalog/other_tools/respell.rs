//! Takes other tools' modifiers and aliases out of a name, before it is looked up.

use super::aliases;
use super::modifiers::{self, Field, Meaning};
use super::settings::Setting;
use super::terms::without_printing_terms;
use crate::catalog::native::index;
use crate::catalog::{Catalog, syntax};
use crate::model::PmuClass;
use crate::model::text::{fold, same_name};

pub struct Respelled {
    /// In our own spelling.
    pub name: String,
    /// To be applied to what `name` resolves to.
    pub settings: Vec<Setting>,
}

impl Catalog {
    /// A name in our own spelling comes back as it is.
    pub(in crate::catalog) fn respell(&self, input: &str) -> Result<Respelled, String> {
        let input = syntax::checked(input)?;
        // Intel's older files spell an offcore event's masks as modifiers.
        let dotted = input.replace(":request=", ".").replace(":response=", ".");
        let (head, words) = split(&dotted);
        let (mut kept, mut settings, mut is_changed) = (Vec::new(), Vec::new(), dotted != input);
        for (position, word) in words.into_iter().enumerate() {
            let meaning = self.modifier(head, position, word);
            is_changed |= meaning.is_some();
            match meaning {
                None => kept.push(word.to_owned()),
                Some(Meaning::Letters(letters)) => {
                    kept.extend(Some(letters).filter(|l| !l.is_empty()))
                }
                Some(Meaning::Sets(field, value)) => {
                    settings.push(Setting::new(word, field, value))
                }
                Some(Meaning::Refused(why)) => return Err(format!("the modifier :{word} {why}")),
            }
        }
        if !settings.is_empty() {
            kept.retain(|word| {
                let own = modifiers::own_setting(word);
                settings.extend(own.map(|(field, value)| Setting::new(word, field, value)));
                own.is_none()
            });
        }
        check(head, &settings)?;
        let has_mask = kept.iter().any(|word| !syntax::is_filter(word) && !word.contains('='));
        let alias = if has_mask { None } else { aliases::find(head).transpose()? };
        let name = match alias.map(str::to_owned).or_else(|| without_printing_terms(head)) {
            None if !is_changed => input.to_owned(),
            own => kept.iter().fold(own.unwrap_or(head.to_owned()), |name, word| name + ":" + word),
        };
        Ok(Respelled { name, settings })
    }

    /// What `word` means after `head`, unless it is a unit mask or the name of a tracepoint.
    fn modifier(&self, head: &str, position: usize, word: &str) -> Option<Meaning> {
        let meaning = modifiers::meaning(word, false)?;
        if head.contains('/') {
            return Some(meaning);
        }
        let may_be_tracepoint =
            position == 0 && syntax::tracepoint(&format!("{head}:{word}")).is_some();
        match self.kind_of(head) {
            // A portable name may hide a native event, which a mask reaches.
            Kind::WithoutMasks => {
                let is_mask = is_like_mask(word) && has(&self.masks_on_any_cpu(head), word);
                (!is_mask).then_some(meaning)
            }
            _ if may_be_tracepoint
                && !head.contains('.')
                && self.tracefs.lookup(head, word).is_ok() =>
            {
                None
            }
            Kind::Core if self.is_mask(head, word) => None,
            Kind::Core => modifiers::meaning(word, true),
            Kind::Unknown if may_be_tracepoint => None,
            // The uncore's tables read their own masks and settings.
            _ if is_like_mask(word) || matches!(meaning, Meaning::Sets(..)) => None,
            // Such as `DRS` and `RSPI`, which are spelt with perf's letters.
            _ if word.len() <= 4 && word.chars().all(|c| c.is_ascii_uppercase()) => None,
            _ => modifiers::meaning(word, true),
        }
    }

    fn kind_of(&self, head: &str) -> Kind {
        let is_portable = self.portable_or_generic(head).is_some();
        if is_portable || syntax::code(head).is_some() || aliases::find(head).is_some() {
            return Kind::WithoutMasks;
        }
        match self.named_event(head).map(|found| found.targets[0].class) {
            Ok(PmuClass::Core) => Kind::Core,
            Ok(_) => Kind::Uncore,
            Err(_) if self.index.stems().any(|stem| same_name(stem, index::stem(head))) => {
                Kind::Core
            }
            Err(_) => Kind::Unknown,
        }
    }

    fn masks_on_any_cpu(&self, head: &str) -> Vec<String> {
        let event = index::stem(head);
        self.index.natives_with(event).flat_map(|(_, natives)| natives.masks_of(event)).collect()
    }

    /// Whether `word` is a mask of the native event, or too like one to be passed over.
    fn is_mask(&self, head: &str, word: &str) -> bool {
        if self.cores.iter().any(|core| has(&core.natives.masks_of(index::stem(head)), word)) {
            return true;
        }
        let masks = if is_like_mask(word) { self.masks_on_any_cpu(head) } else { Vec::new() };
        let is_two_capitals = word.len() == 2 && word.chars().all(|c| c.is_ascii_uppercase());
        has(&masks, word) || is_two_capitals && !head.contains('.') && !masks.is_empty()
    }
}

/// What stands before a name's first modifier.
enum Kind {
    /// A portable or generic event, a code or an alias.
    WithoutMasks,
    Core,
    Uncore,
    Unknown,
}

/// Of the built-in masks only such as `S`, `DP` and `WB` are spelt like modifiers.
fn is_like_mask(word: &str) -> bool {
    word.len() <= 2
        && word.chars().all(|c| c.is_ascii_alphabetic())
        && word.contains(|c: char| c.is_ascii_uppercase())
}

fn has(masks: &[String], word: &str) -> bool {
    masks.iter().any(|mask| same_name(mask, word))
}

/// The event, with its prefix or its slashes, and the words that follow it.
fn split(name: &str) -> (&str, Vec<&str>) {
    if name.contains('/') {
        let end = name.match_indices('/').nth(1).map_or(name.len(), |(at, _)| at + 1);
        return (&name[..end], name[end..].split(':').filter(|word| !word.is_empty()).collect());
    }
    let start = name.find("::").map_or(0, |at| at + 2);
    match name[start..].find(':') {
        Some(at) => (&name[..start + at], name[start + at + 1..].split(':').collect()),
        None => (name, Vec::new()),
    }
}

fn check(head: &str, settings: &[Setting]) -> Result<(), String> {
    for (index, later) in settings.iter().enumerate() {
        let contradicts = |s: &&Setting| s.field == later.field && s.value != later.value;
        if let Some(earlier) = settings[..index].iter().find(contradicts) {
            return Err(format!(":{} contradicts :{}", later.word, earlier.word));
        }
    }
    let name = fold(index::stem(head));
    let has = |field| settings.iter().any(|setting| setting.field == field);
    let is_blank = name.starts_with("offcore_response_") && name.ends_with("_options");
    if is_blank && !has(Field::Config1) && !(has(Field::Request) && has(Field::Response)) {
        return Err(format!("{head} counts nothing without both :MATCH0= and :MATCH1="));
    }
    Ok(())
}
