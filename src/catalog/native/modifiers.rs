//! `:c=2`, `:i` and the like, which both vocabularies take.

use super::LookupError;
use crate::model::text::{parse_number, same_name};
use std::ops::RangeInclusive;

#[derive(Debug, PartialEq)]
pub struct Modifier {
    pub name: &'static str,
    values: RangeInclusive<u64>,
    /// Its lowest bit in `config`; `None` where it goes to `config1`.
    shift: Option<u32>,
}

const fn modifier(name: &'static str, values: RangeInclusive<u64>, shift: Option<u32>) -> Modifier {
    Modifier { name, values, shift }
}

static MODIFIERS: [Modifier; 10] = [
    modifier("e", 0..=1, Some(18)),
    modifier("t", 0..=1, Some(21)),
    modifier("i", 0..=1, Some(23)),
    modifier("c", 0..=255, Some(24)),
    modifier("intx", 0..=1, Some(32)),
    modifier("intxcp", 0..=1, Some(33)),
    modifier("ldlat", 1..=65535, None),
    modifier("fe_thres", 1..=4095, None),
    modifier("cmpl", 0..=1, Some(19)),
    modifier("thr", 0..=15, Some(20)),
];

/// Pentium 4 has its edge bit elsewhere, and a bit that turns its filters on.
const NETBURST_EDGE_SHIFT: u32 = 24;
const NETBURST_COMPARE: u64 = 1 << 18;

#[derive(Debug)]
pub struct Modifiers<'a> {
    event: &'a str,
    /// Separated by spaces.
    allowed: &'a str,
    pub given: Vec<(&'static Modifier, u64)>,
}

impl<'a> Modifiers<'a> {
    pub fn new(event: &'a str, allowed: &'a str) -> Modifiers<'a> {
        Modifiers { event, allowed, given: Vec::new() }
    }

    /// False where `word` does not look like a modifier.
    pub fn take(&mut self, word: &str) -> Result<bool, LookupError> {
        let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
        let known = MODIFIERS.iter().find(|modifier| same_name(modifier.name, name));
        if known.is_none() && value.is_none() {
            return Ok(false);
        }
        let allowed = || self.allowed.split_whitespace();
        let Some(modifier) = known.filter(|known| allowed().any(|name| name == known.name)) else {
            let takes = allowed().chain(["u", "k", "G", "H"]).collect::<Vec<_>>().join(", ");
            let event = self.event;
            return Err(LookupError::Rejected(format!(
                "{event} has no modifier {name} (it has {takes})"
            )));
        };
        let value = modifier.read(value)?;
        match self.value(modifier.name) {
            None => self.given.push((modifier, value)),
            Some(earlier) if earlier == value => {}
            Some(earlier) => {
                return Err(LookupError::Conflict(format!(
                    "{name} is set to both {earlier} and {value}"
                )));
            }
        }
        Ok(true)
    }

    pub fn value(&self, name: &str) -> Option<u64> {
        self.given.iter().find(|(modifier, _)| modifier.name == name).map(|(_, value)| *value)
    }

    /// Replaces the modifiers' fields in `config`.
    pub fn apply(&self, config: u64) -> u64 {
        let is_netburst = self.allowed.contains("cmpl");
        self.given.iter().fold(config, |config, &(modifier, value)| match modifier.shift {
            None => config,
            Some(_) if is_netburst && value == 0 => config,
            Some(shift) if is_netburst => {
                let shift = if modifier.name == "e" { NETBURST_EDGE_SHIFT } else { shift };
                config | value << shift | NETBURST_COMPARE
            }
            Some(shift) => config & !(modifier.values.end() << shift) | value << shift,
        })
    }

    pub fn spelled(&self) -> String {
        self.given.iter().map(|(modifier, value)| format!(":{}={value}", modifier.name)).collect()
    }
}

impl Modifier {
    fn read(&self, text: Option<&str>) -> Result<u64, LookupError> {
        let is_flag = self.values == (0..=1);
        let value = match text.map(str::to_ascii_lowercase).as_deref() {
            None | Some("y" | "t") if is_flag => Some(1),
            Some("n" | "f") if is_flag => Some(0),
            text => text.and_then(parse_number),
        };
        value.filter(|value| self.values.contains(value)).ok_or_else(|| {
            let (name, least, most) = (self.name, self.values.start(), self.values.end());
            LookupError::Rejected(format!("write {name}=N, with N from {least} to {most}"))
        })
    }

    /// Its value in `config`.
    pub fn field(&self, config: u64) -> Option<u64> {
        self.shift.map(|shift| config >> shift & self.values.end())
    }
}
