//! The shape of an event name, before any table is asked.

use super::native::Code;
use crate::model::text::{parse_hex, parse_number, snake_case};
use crate::model::{GuestFilter, Mode};

const MAX_NAME_BYTES: usize = 2048;
/// The one letter whose case cannot be passed over.
const LOWER_CASE_H: &str = "the modifier :h is perf's for the hypervisor's privilege level, which \
    is not offered; for the host's work without that of its virtual machines, write :H";

#[derive(Debug, PartialEq)]
pub struct Name {
    /// The name without `:u`, `:k`, `:G` and `:H`.
    pub text: String,
    pub mode: Mode,
    pub guest_filter: GuestFilter,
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

/// The input without the spaces around it, unless it is too long or has a stray character.
pub fn checked(input: &str) -> Result<&str, String> {
    let input = input.trim();
    if input.len() > MAX_NAME_BYTES {
        return Err(format!("an event's name is past the limit of {MAX_NAME_BYTES} bytes"));
    }
    if let Some(stray) = input.chars().find(|&c| !c.is_ascii_graphic() && c != ' ') {
        return Err(format!("{input:?} holds {stray:?}, which is in no event's name"));
    }
    Ok(input)
}

pub fn parse(input: &str) -> Result<Name, String> {
    let input = checked(input)?;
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
    let mut filters = Filters::default();
    for part in parts {
        if !filters.take(part)? {
            kept.push(part);
        }
    }
    let text = kept.join(":");
    if !text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
        return Err(format!("{input:?} does not start with an event's name"));
    }
    let form = code(&text).map_or(Form::Word, Form::Raw);
    filters.name(input, text, form)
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

/// Whether `word` is such as `u`, `kG` or `k=0`.
pub fn is_filter(word: &str) -> bool {
    Filters::default().take(word) != Ok(false)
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
    let mut filters = Filters::default();
    for part in modifiers.split(':').filter(|part| !part.is_empty()) {
        if !filters.take(part)? {
            return Err(format!(
                "{input:?} ends in {part:?}; only modifiers, such as u, k, G and H, may follow the `/`"
            ));
        }
    }
    let malformed = || format!("{input:?} is not of the form pmu/event/ or pmu/term=number,.../");
    let mut terms = Vec::new();
    for term in body.split(',') {
        // A name in libpfm4's spelling keeps its masks and modifiers.
        let setting = term.split_once('=').filter(|(key, _)| !key.contains(':'));
        let (key, value) = setting.map_or((term, None), |(k, v)| (k, Some(v.trim())));
        let is_name = |key: &&str| is_word(&key.replace([':', '='], "."));
        let key = Some(key.trim()).filter(is_name).ok_or_else(malformed)?;
        // perf's own label and sampling period do not change what is counted.
        if !["name", "period"].iter().any(|ignored| ignored.eq_ignore_ascii_case(key)) {
            let value = value.map(|value| parse_number(value).ok_or_else(malformed)).transpose()?;
            terms.push((key.to_owned(), value));
        }
    }
    if !is_word(&pmu.replace(['*', '?', '[', ']'], "_")) || terms.is_empty() {
        return Err(malformed());
    }
    let form = Form::Sysfs { pmu: pmu.to_owned(), terms };
    filters.name(input, format!("{pmu}/{body}/"), form)
}

/// The privilege levels, and the sides of a hypervisor, that a name turns on or off.
#[derive(Default)]
struct Filters {
    user: Option<bool>,
    kernel: Option<bool>,
    guest: Option<bool>,
    host: Option<bool>,
}

impl Filters {
    /// Takes perf's letters, such as `u` and `kG`, or libpfm4's `k=0` and `mg`. False for anything
    /// else.
    fn take(&mut self, part: &str) -> Result<bool, String> {
        let (letters, value) = part.split_once('=').unwrap_or((part, "1"));
        let on = match value.to_ascii_lowercase().as_str() {
            "1" | "y" | "t" => true,
            "0" | "n" | "f" => false,
            _ => return Ok(false),
        };
        let letters = match letters.to_ascii_lowercase().as_str() {
            "mg" => "G",
            "mh" => "H",
            _ => letters,
        };
        if !(1..=4).contains(&letters.len()) || !letters.chars().all(|c| "ukghUKGH".contains(c)) {
            return Ok(false);
        }
        for letter in letters.chars() {
            *match letter {
                'u' | 'U' => &mut self.user,
                'k' | 'K' => &mut self.kernel,
                'g' | 'G' => &mut self.guest,
                'H' => &mut self.host,
                _ => return Err(LOWER_CASE_H.to_owned()),
            } = Some(on);
        }
        Ok(true)
    }

    fn name(&self, input: &str, text: String, form: Form) -> Result<Name, String> {
        let mode = choose([self.user, self.kernel], [Mode::User, Mode::Kernel], Mode::All)
            .ok_or_else(|| format!("{input:?} turns no privilege level on; write :u or :k"))?;
        let sides = [GuestFilter::Guest, GuestFilter::Host];
        let guest_filter =
            choose([self.guest, self.host], sides, GuestFilter::All).ok_or_else(|| {
                format!("{input:?} turns neither guests nor the host on; write :G or :H")
            })?;
        Ok(Name { text, mode, guest_filter, form })
    }
}

/// What a pair of switches selects. `None` where one is turned off and none on.
fn choose<T: Copy>(switches: [Option<bool>; 2], each: [T; 2], both: T) -> Option<T> {
    match switches {
        [None, None] | [Some(true), Some(true)] => Some(both),
        [Some(true), _] => Some(each[0]),
        [_, Some(true)] => Some(each[1]),
        _ => None,
    }
}
