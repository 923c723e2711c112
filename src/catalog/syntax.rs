//! The parts of an event's name, before it is looked up.

use super::modifiers::{self, Dialect, Meaning, Setting};
use super::native::Code;
use super::{Catalog, other_tools};
use crate::model::text::{fold, parse_hex, parse_number, same_name, snake_case};
use crate::model::{Event, GuestFilter, Mode};
use std::collections::{BTreeSet, HashMap};

const MAX_NAME_BYTES: usize = 2048;

pub struct Name {
    /// The event, with the masks and modifiers that its table reads.
    pub text: String,
    pub form: Form,
    pub mode: Mode,
    pub guest_filter: GuestFilter,
    /// Other tools' modifiers, to be applied to what `text` resolves to.
    pub settings: Vec<Setting>,
}

pub enum Form {
    /// `pmu/event/` or `pmu/term=1,.../`.
    Sysfs { pmu: String, terms: Vec<(String, Option<u64>)> },
    /// `r1c2`, `0x1c2`, or `0x1b7:0x10001` with `config1`.
    Raw(Code),
    /// A name to look up.
    Word,
}

impl Catalog {
    /// The tables are asked only whether a word that is spelt like a modifier is a mask.
    pub(super) fn parse(&self, input: &str) -> Result<Name, String> {
        let input = input.trim();
        if input.len() > MAX_NAME_BYTES {
            return Err(format!("an event's name is past the limit of {MAX_NAME_BYTES} bytes"));
        } else if let Some(stray) = input.chars().find(|&c| !c.is_ascii_graphic() && c != ' ') {
            return Err(format!("{input:?} holds {stray:?}, which is in no event's name"));
        }
        let unspaced = Vec::from_iter(input.split(':').map(str::trim)).join(":");
        // Intel's older files spell an offcore event's masks as modifiers.
        let dotted = unspaced.replace(":request=", ".").replace(":response=", ".");
        let (head, words) = split(&dotted);
        let (mut kept, mut settings, mut switches) = (Vec::new(), Vec::new(), HashMap::new());
        for (position, word) in words.into_iter().enumerate() {
            match self.other_tools_modifier(head, position, word).or(modifiers::filter(word)) {
                None => kept.push(word),
                Some(Meaning::Filters(letters, on)) => {
                    switches.extend(fold(&letters).chars().map(|letter| (letter, on)))
                }
                Some(Meaning::Sets(setting)) => settings.push(setting),
                Some(Meaning::Refused(why)) => return Err(format!("the modifier :{word} {why}")),
            }
        }
        if !settings.is_empty() {
            kept.retain(|word| {
                Dialect::Mixed.setting(word).map(|own| settings.push(own)).is_none()
            });
        }
        other_tools::check_settings(head, &settings)?;
        let has_mask = kept.iter().any(|word| !word.contains('='));
        let head = other_tools::alias(head).filter(|_| !has_mask).unwrap_or(Ok(head))?;
        let (text, form) =
            text_and_form(head, &kept).map_err(|what| format!("{input:?} {what}"))?;
        let mode = choose(&switches, [('u', Mode::User), ('k', Mode::Kernel)], Mode::All)
            .ok_or_else(|| format!("{input:?} turns no privilege level on; write :u or :k"))?;
        let sides = [('g', GuestFilter::Guest), ('h', GuestFilter::Host)];
        let guest_filter = choose(&switches, sides, GuestFilter::All).ok_or_else(|| {
            format!("{input:?} turns neither guests nor the host on; write :G or :H")
        })?;
        Ok(Name { text, form, mode, guest_filter, settings })
    }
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

/// What a pair of letters selects. `None` where one is turned off and none on.
fn choose<T: Copy>(switches: &HashMap<char, bool>, each: [(char, T); 2], both: T) -> Option<T> {
    match each.map(|(letter, _)| switches.get(&letter)) {
        [None, None] | [Some(true), Some(true)] => Some(both),
        [Some(true), _] => Some(each[0].1),
        [_, Some(true)] => Some(each[1].1),
        _ => None,
    }
}

/// An error is a predicate about the name.
fn text_and_form(head: &str, words: &[&str]) -> Result<(String, Form), String> {
    let (text, form) = match (head.split_once('/'), words) {
        (Some((pmu, rest)), []) => sysfs(pmu, rest)?,
        (Some(_), [word, ..]) => {
            let hint = "only modifiers, such as u, k, G and H, may follow the `/`";
            return Err(format!("ends in {word:?}; {hint}"));
        }
        (None, _) if !starts_word(head) => return Err("does not start with an event's name".into()),
        (None, _) => {
            let text = [&[head], words].concat().join(":");
            let form = code(&text).map_or(Form::Word, Form::Raw);
            (text, form)
        }
    };
    // Its metric is named after these.
    match snake_case(&text).is_empty() {
        true => Err("has no letter or digit in its name".into()),
        false => Ok((text, form)),
    }
}

fn sysfs(pmu: &str, rest: &str) -> Result<(String, Form), &'static str> {
    const MALFORMED: &str = "is not of the form pmu/event/ or pmu/term=number,.../";
    let body = (rest.strip_suffix('/'))
        .ok_or("lacks its closing `/`; inside a YAML [list], a name with commas needs quotes")?;
    // These say how perf prints a count, and are no part of the metric's name.
    let kept = body.split(',').filter(|term| !has_key(term, &["percore", "metric-id"]));
    let mut terms = Vec::new();
    // perf's own label and sampling period do not change what is counted.
    for term in kept.clone().filter(|term| !has_key(term, &["name", "period"])) {
        // A name in libpfm4's spelling keeps its masks and modifiers.
        let setting = term.split_once('=').filter(|(key, _)| !key.contains(':'));
        let value = setting.map(|(_, value)| parse_number(value.trim()).ok_or(MALFORMED));
        terms.push((setting.map_or(term, |(key, _)| key).trim().to_owned(), value.transpose()?));
    }
    let has_names = terms.iter().all(|(key, _)| is_word(&key.replace([':', '='], ".")));
    if terms.is_empty() || !has_names || !is_word(&pmu.replace(['*', '?', '[', ']'], "_")) {
        return Err(MALFORMED);
    }
    let text = format!("{pmu}/{}/", Vec::from_iter(kept).join(","));
    Ok((text, Form::Sysfs { pmu: pmu.to_owned(), terms }))
}

fn has_key(term: &str, keys: &[&str]) -> bool {
    keys.iter().any(|key| same_name(key, modifiers::key(term).trim()))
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

fn starts_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
}

fn is_word(text: &str) -> bool {
    starts_word(text) && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// What to tell someone who expects perf's `name=` to name a metric, once for each such event that
/// `name:` has not renamed.
pub fn name_term_hints<'a>(events: impl IntoIterator<Item = &'a Event>) -> BTreeSet<String> {
    let hint = |Event { input, name, metric, .. }: &Event| {
        let term = name.split('/').nth(1)?.split(',').find(|term| has_key(term, &["name"]))?;
        let wanted = snake_case(term.split_once('=')?.1);
        metric.starts_with(&snake_case(name.rsplit_once('/')?.0)).then(|| {
            format!(
                "{input} is published as {metric}, because name= does not name a metric; \
                 write {{event: {input:?}, name: {wanted}}}"
            )
        })
    };
    events.into_iter().filter_map(hint).collect()
}
