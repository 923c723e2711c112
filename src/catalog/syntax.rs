//! The shape of an event name, before any table is asked.

use super::native::Code;
use crate::model::Mode;
use crate::model::text::{parse_hex, parse_number, snake_case};

const MAX_NAME_BYTES: usize = 2048;

#[derive(Debug, PartialEq)]
pub struct Name {
    /// The name without `:u` and `:k`.
    pub text: String,
    pub mode: Mode,
    pub form: Form,
}

#[derive(Debug, PartialEq)]
pub enum Form {
    /// `pmu/event/` or `pmu/term=1,.../`.
    Sysfs { pmu: String, terms: Vec<(String, Option<u64>)> },
    /// `r1c2`, `0x1c2`, or `0x1b7:0x10001` with `config1`.
    Raw(Code),
    /// A name to look up.
    Word,
}

pub fn parse(input: &str) -> Result<Name, String> {
    let input = input.trim();
    if input.len() > MAX_NAME_BYTES {
        return Err(format!("an event's name is past the limit of {MAX_NAME_BYTES} bytes"));
    }
    if let Some(stray) = input.chars().find(|&c| !c.is_ascii_graphic() && c != ' ') {
        return Err(format!("{input:?} holds {stray:?}, which is in no event's name"));
    }
    let name = match input.split_once('/') {
        Some((pmu, rest)) => sysfs(input, pmu, rest)?,
        None => word_or_code(input)?,
    };
    // Its metric is named after these.
    if snake_case(&name.text).is_empty() {
        return Err(format!("{input:?} has no letter or digit in its name"));
    }
    Ok(name)
}

fn word_or_code(input: &str) -> Result<Name, String> {
    let mut parts = input.split(':');
    let mut kept = vec![parts.next().unwrap_or_default()];
    let mut levels = Levels::default();
    kept.extend(parts.filter(|part| !levels.take(part)));
    let text = kept.join(":");
    if !text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("{input:?} does not start with an event's name"));
    }
    let form = code(&text).map_or(Form::Word, Form::Raw);
    Ok(Name { text, mode: levels.mode(input)?, form })
}

pub fn code(text: &str) -> Option<Code> {
    let hex = |text: &str| parse_hex(text.strip_prefix("0x").or(text.strip_prefix("0X"))?);
    let (config, config1) = text.split_once(':').unwrap_or((text, "0x0"));
    let config = match config.strip_prefix(['r', 'R']) {
        Some(digits) => parse_hex(digits).or_else(|| hex(digits)),
        None => hex(config),
    };
    Some(Code { config: config?, config1: hex(config1)?, ..Default::default() })
}

/// The two halves of a well-formed `subsystem:name`.
pub fn tracepoint(text: &str) -> Option<(&str, &str)> {
    text.split_once(':').filter(|(subsystem, name)| is_word(subsystem) && is_word(name))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn sysfs(input: &str, pmu: &str, rest: &str) -> Result<Name, String> {
    let Some((body, modifiers)) = rest.split_once('/') else {
        let hint = "inside a YAML [list], a name with commas needs quotes";
        return Err(format!("{input:?} lacks its closing `/`; {hint}"));
    };
    let mut levels = Levels::default();
    if let Some(other) = modifiers.split(':').find(|part| !part.is_empty() && !levels.take(part)) {
        return Err(format!("{input:?} ends in {other:?}; only u and k may follow the `/`"));
    }
    let malformed = || format!("{input:?} is not of the form pmu/event/ or pmu/term=number,.../");
    let mut terms = Vec::new();
    for term in body.split(',') {
        let (key, value) = term.split_once('=').map_or((term, None), |(k, v)| (k, Some(v.trim())));
        let key = Some(key.trim()).filter(|key| is_word(key)).ok_or_else(malformed)?;
        // perf's own label and sampling period do not change what is counted.
        if !["name", "period"].iter().any(|ignored| ignored.eq_ignore_ascii_case(key)) {
            let value = value.map(|value| parse_number(value).ok_or_else(malformed)).transpose()?;
            terms.push((key.to_owned(), value));
        }
    }
    if !is_word(pmu) || terms.is_empty() {
        return Err(malformed());
    }
    let form = Form::Sysfs { pmu: pmu.to_owned(), terms };
    Ok(Name { text: format!("{pmu}/{body}/"), mode: levels.mode(input)?, form })
}

/// The privilege levels that a name turns on or off.
#[derive(Default)]
struct Levels {
    user: Option<bool>,
    kernel: Option<bool>,
}

impl Levels {
    /// Takes `u`, `k`, `uk`, or libpfm4's `u=1` and `k=0`; leaves anything else.
    fn take(&mut self, part: &str) -> bool {
        let part = part.to_ascii_lowercase();
        let (letters, on) = match part.split_once('=') {
            None => (part.as_str(), true),
            Some((letters, "1" | "y" | "t")) => (letters, true),
            Some((letters, "0" | "n" | "f")) => (letters, false),
            Some(_) => return false,
        };
        match letters {
            "u" => self.user = Some(on),
            "k" => self.kernel = Some(on),
            "uk" | "ku" => (self.user, self.kernel) = (Some(on), Some(on)),
            _ => return false,
        }
        true
    }

    fn mode(&self, input: &str) -> Result<Mode, String> {
        match (self.user, self.kernel) {
            (None, None) | (Some(true), Some(true)) => Ok(Mode::All),
            (Some(true), _) => Ok(Mode::User),
            (_, Some(true)) => Ok(Mode::Kernel),
            _ => Err(format!("{input:?} turns no privilege level on; write :u or :k")),
        }
    }
}
