//! Where the terms that modifiers set are in a core event's code.

use super::{LookupError, Native};
use crate::catalog::modifiers::{self, Dialect, Setting};
use crate::host::Format;

/// Pentium 4 has its edge bit elsewhere, and a bit that turns its filters on.
const NETBURST_EDGE_SHIFT: u32 = 24;
const NETBURST_COMPARE: u64 = 1 << 18;

/// For the terms of `data/modifiers.txt`, apart from the uncore's.
pub fn field(term: &str) -> Format {
    let (word, mask) = match term {
        "umask" => (0, 0xff << 8),
        "e" => (0, 1 << 18),
        "cmpl" => (0, 1 << 19),
        "thr" => (0, 0xf << 20),
        "t" => (0, 1 << 21),
        "i" => (0, 1 << 23),
        "c" => (0, 0xff << 24),
        "intx" => (0, 1 << 32),
        "intxcp" => (0, 1 << 33),
        "eq" => (0, 1 << 36),
        "fe_thres" => (1, 0xfff << 8),
        "ldlat" | "request" => (1, 0xffff),
        "response" => (1, !0xffff),
        _ => (1, u64::MAX),
    };
    Format { word, mask }
}

/// Those of libpfm4's modifiers that a name gives one event. Both vocabularies take them.
pub struct Modifiers<'a> {
    event: &'a str,
    /// Separated by spaces.
    allowed: &'a str,
    pub given: Vec<Setting>,
}

impl<'a> Modifiers<'a> {
    pub fn new(event: &'a str, allowed: &'a str) -> Modifiers<'a> {
        Modifiers { event, allowed, given: Vec::new() }
    }

    /// False where `word` does not look like a modifier.
    pub fn take(&mut self, word: &str) -> Result<bool, LookupError> {
        let (event, key, allowed) = (self.event, modifiers::key(word), self.allowed);
        let term = match Dialect::Libpfm.term(key) {
            None if key == word => return Ok(false),
            Some(term) if allowed.split(' ').any(|own| own == term) => term,
            _ => {
                let all = Vec::from_iter(allowed.split_whitespace().chain(["u", "k", "G", "H"]));
                let reason = format!("{event} has no modifier {key} (it has {})", all.join(", "));
                return Err(LookupError::Rejected(reason));
            }
        };
        // A 0 in `config1` would turn the register off.
        let (least, most) = (u64::from(field(&term).word == 1), field(&term).max());
        let setting = Dialect::Libpfm.setting(word).filter(|s| (least..=most).contains(&s.value));
        let setting = setting.ok_or_else(|| {
            LookupError::Rejected(format!("write {term}=N, with N from {least} to {most}"))
        })?;
        self.given.extend((self.value(&term) != Some(setting.value)).then_some(setting));
        modifiers::check(&self.given).map(|()| true).map_err(LookupError::Conflict)
    }

    pub fn value(&self, term: &str) -> Option<u64> {
        self.given.iter().find(|setting| setting.term == term).map(|setting| setting.value)
    }

    /// Replaces the modifiers' fields in `config`.
    pub fn apply(&self, config: u64) -> u64 {
        let is_netburst = self.allowed.contains("cmpl");
        self.given.iter().fold(config, |config, Setting { term, value, .. }| match field(term) {
            Format { word: 1, .. } => config,
            _ if is_netburst && *value == 0 => config,
            _ if is_netburst && term == "e" => config | 1 << NETBURST_EDGE_SHIFT | NETBURST_COMPARE,
            field if is_netburst => config | field.spread(*value) | NETBURST_COMPARE,
            field => config & !field.mask | field.spread(*value),
        })
    }
}

impl Native {
    /// `refuse` gives the error for a word that does not look like a modifier.
    pub(super) fn modified(
        &self,
        allowed: &str,
        words: &[&str],
        refuse: impl Fn(&str) -> LookupError,
    ) -> Result<Native, LookupError> {
        let (mut modifiers, mut native) = (Modifiers::new(&self.name, allowed), self.clone());
        for word in words {
            modifiers.take(word)?.then_some(()).ok_or_else(|| refuse(word))?;
        }
        native.name.extend(modifiers.given.iter().map(|s| format!(":{}={}", s.term, s.value)));
        native.code.config = modifiers.apply(native.code.config);
        native.description.take_if(|_| !words.is_empty());
        Ok(native)
    }
}
