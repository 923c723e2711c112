//! What follows an uncore event's name, as Intel's metric files, toplev, libpfm4 and likwid write it.

use super::Native;
use crate::catalog::native::LookupError;
use crate::model::text::{fold, parse_number};

/// Counts on the first of the PMUs alone.
pub const ONE_UNIT: &str = "one_unit";

/// Other names of sysfs's terms. Any term of the PMU is a modifier under its own name too.
const TERMS: [(&str, &str); 14] = [
    ("c t cmask threshold", "thresh"),
    ("e edgedetect", "edge"),
    ("i invert", "inv"),
    ("opc opcode match", "filter_opc"),
    ("tid", "filter_tid"),
    ("nf nid", "filter_nid"),
    ("state", "filter_state"),
    ("ff", "filter_band"),
    ("nc", "filter_nc"),
    ("isoc", "filter_isoc"),
    ("loc", "filter_loc"),
    ("rem", "filter_rem"),
    ("occ_i", "occ_invert"),
    ("occ_e", "occ_edge_det"),
];

/// These may go without `=1`.
const FLAGS: &str = "e i edge inv edgedetect invert nc isoc loc rem occ_i occ_e one_unit";

pub fn term_of(modifier: &str) -> String {
    let name = fold(modifier);
    let known = TERMS.iter().find(|(others, _)| others.split(' ').any(|other| other == name));
    known.map_or(name, |(_, term)| term.to_string())
}

/// `one_unit`, or Intel's `c1`, `e1` and `i1`.
fn without_sign(word: &str) -> Option<(String, u64)> {
    let word = fold(word);
    if FLAGS.split(' ').any(|flag| flag == word) {
        return Some((term_of(&word), 1));
    }
    let (letter, number) = word.split_at_checked(1).filter(|(l, _)| "cei".contains(l))?;
    Some((term_of(letter), parse_number(number)?))
}

fn with_sign(word: &str) -> Option<Result<(String, u64), LookupError>> {
    let (name, value) = word.split_once('=')?;
    let value = match fold(value).as_str() {
        "y" | "t" => Some(1),
        "n" | "f" => Some(0),
        number => parse_number(number),
    };
    let malformed = || LookupError::Rejected(format!("write {name}=N, with a number for N"));
    Some(value.map(|value| (term_of(name), value)).ok_or_else(malformed))
}

/// Looks `text` up without its modifiers. A word such as `LOC` is a mask wherever it can be one.
pub fn look_up(
    text: &str,
    find: impl Fn(&str) -> Result<Native, LookupError>,
) -> Result<Native, LookupError> {
    let (signed, mut words): (Vec<_>, Vec<_>) = text.split(':').partition(|w| w.contains('='));
    let mut modifiers = Vec::new();
    let native = loop {
        let outcome = find(&words.join(":"));
        let mut candidates = words.iter().enumerate().skip(1).rev();
        match candidates.find_map(|(at, word)| Some((at, without_sign(word)?))) {
            Some((at, modifier)) if outcome.is_err() => {
                words.remove(at);
                modifiers.push(modifier);
            }
            _ => break outcome?,
        }
    };
    for modifier in signed.into_iter().filter_map(with_sign) {
        modifiers.push(modifier?);
    }
    for (at, (term, value)) in modifiers.iter().enumerate() {
        if let Some((_, other)) = modifiers[..at].iter().find(|m| m.0 == *term && m.1 != *value) {
            let reason = format!("{term} is set to both {other} and {value}");
            return Err(LookupError::Conflict(reason));
        }
    }
    Ok(Native { modifiers, ..native })
}
