//! What a word after an event's name means. `data/modifiers.txt` has each tool's spellings.

use super::data;
use crate::model::text::{fold, parse_number};
use std::sync::LazyLock;

const PERF_LETTERS: &str = "ukhGHpPSDWbXRIe";
/// Letters that perf and libpfm4 both take: perf's meaning, libpfm4's, and how to ask for libpfm4's.
const AMBIGUOUS_LETTERS: [(char, &str, &str, &str); 2] = [
    ('I', "leave out idle time", "invert the threshold", "i=1"),
    ('e', "keep other events off the PMU", "count edges", "e=1"),
];
const NO_IDLE_FILTER: &str =
    "is perf's for leaving out idle time, which is not offered; leave it off";
const NO_HYPERVISOR_LEVEL: &str = "is perf's for the hypervisor's privilege level, which is not \
    offered; for the host's work without that of its virtual machines, write :H";

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Dialect {
    Libpfm,
    Mixed,
    Perf,
    Toplev,
    Likwid,
    Uncore,
}

pub enum Meaning {
    /// Turns some of `u`, `k`, `G` and `H` on or off. None, where it means nothing to counting.
    Filters(String, bool),
    Sets(Setting),
    Refused(&'static str),
}

#[derive(Clone, Debug)]
pub struct Setting {
    /// As it was written.
    pub word: String,
    pub term: String,
    pub value: u64,
}

/// A dialect, a spelling and its meaning.
static SPELLINGS: LazyLock<Vec<(Dialect, &str, &str)>> = LazyLock::new(|| {
    let rows = data::rows(include_str!("../../data/modifiers.txt"));
    let each = rows.flat_map(|([dialect, spellings], meaning)| {
        let dialect = dialect.parse().expect("modifiers.txt names known dialects");
        data::list(spellings).map(move |spelling| (dialect, spelling, meaning))
    });
    each.collect()
});

fn read(word: &str, dialects: &[Dialect]) -> Option<Meaning> {
    let folded = fold(word);
    let mut spellings = SPELLINGS.iter().filter(|(dialect, ..)| dialects.contains(dialect));
    let (value, meaning) =
        spellings.find_map(|(_, spelling, meaning)| Some((fit(spelling, &folded)?, *meaning)))?;
    let (term, value) = match meaning.split_at(1) {
        _ if meaning == "mask" => return None,
        ("!", reason) => return Some(Meaning::Refused(reason.trim_start())),
        (":", letters) => return Some(Meaning::Filters(letters.to_owned(), true)),
        ("%", _) => (key(&folded), value),
        _ => (key(meaning), meaning.split_once('=').map_or(Some(value), |(_, n)| parse_number(n))?),
    };
    Some(Meaning::Sets(Setting { word: word.to_owned(), term: term.to_owned(), value }))
}

/// The number in `word`, or 1 where it has none. `None` unless it is spelt like this.
fn fit(spelling: &str, word: &str) -> Option<u64> {
    let Some(at) = spelling.find(['#', '?', '%', '*']) else {
        return (spelling == word).then_some(1);
    };
    let (word, after) = (word.strip_prefix(&spelling[..at])?, &spelling[at + 1..]);
    (0..=word.len()).find_map(|end| {
        let (text, rest) = word.split_at_checked(end)?;
        let later = fit(after, rest)?;
        match &spelling[at..=at] {
            "#" => parse_number(text),
            "?" => switch(text),
            "%" if text.contains('=') => None,
            _ => Some(later),
        }
    })
}

fn switch(folded: &str) -> Option<u64> {
    match folded {
        "y" | "t" => Some(1),
        "n" | "f" => Some(0),
        number => parse_number(number),
    }
}

/// What stands before the `=`, if there is one.
pub fn key(word: &str) -> &str {
    word.split('=').next().unwrap_or_default()
}

impl Dialect {
    pub fn setting(self, word: &str) -> Option<Setting> {
        let Meaning::Sets(setting) = read(word, &[self])? else { return None };
        Some(setting)
    }

    /// The term that `key=N` sets.
    pub fn term(self, key: &str) -> Option<String> {
        Some(self.setting(&format!("{key}=1"))?.term)
    }
}

/// Fails where two of them give one term different values.
pub fn check(settings: &[Setting]) -> Result<(), String> {
    for (index, Setting { word, term, value }) in settings.iter().enumerate() {
        if let Some(other) = settings[..index].iter().find(|s| s.term == *term && s.value != *value)
        {
            let Setting { word: earlier, value: own, .. } = other;
            return Err(format!(
                ":{word} contradicts :{earlier}; one field cannot be both {own} and {value}"
            ));
        }
    }
    Ok(())
}

/// perf's letters for what to count, such as `u` and `kG`, or libpfm4's `k=0` and `mg`.
pub fn filter(word: &str) -> Option<Meaning> {
    let (letters, value) = word.split_once('=').unwrap_or((word, "1"));
    let on = switch(&fold(value)).filter(|on| *on < 2 && value.len() == 1)? == 1;
    let letters = match fold(letters).as_str() {
        "mg" => "G",
        "mh" => "H",
        _ => letters,
    };
    let is_run =
        (1..=4).contains(&letters.len()) && letters.chars().all(|c| "ukghUKGH".contains(c));
    is_run.then(|| filters(letters, on))
}

/// `h` is the one letter whose case cannot be passed over.
fn filters(letters: &str, on: bool) -> Meaning {
    match letters.contains('h') {
        true => Meaning::Refused(NO_HYPERVISOR_LEVEL),
        false => Meaning::Filters(letters.to_owned(), on),
    }
}

/// The modifiers of perf, toplev and likwid, which no table of events reads. On a native event, a
/// lone `I` or `e` may be libpfm4's, and so is none.
pub fn of_other_tools(word: &str, is_native: bool) -> Option<Meaning> {
    let in_table = |word| read(word, &[Dialect::Perf, Dialect::Toplev, Dialect::Likwid]);
    // A run of perf's letters, such as `upp`. As in perf, only `p` may come twice.
    let most = |letter| if letter == 'p' { 3 } else { 1 };
    let is_perfs = |c| PERF_LETTERS.contains(c) && word.matches(c).count() <= most(c);
    let is_shared = |c| "ukhGH".contains(c) || is_native && "Ie".contains(c);
    match word {
        _ if !word.chars().all(is_perfs) || word.chars().all(is_shared) => in_table(word),
        _ if word.contains('R') => in_table("retire_latency"),
        _ if word.contains('I') => Some(Meaning::Refused(NO_IDLE_FILTER)),
        _ => Some(filters(&word.replace(|c| !"ukhGH".contains(c), ""), true)),
    }
}

/// The name before its modifiers, and why they have two meanings. A modifier that perf lacks, such
/// as `c=1`, shows that all of them are libpfm4's.
pub fn ambiguous(text: &str) -> Option<(&str, String)> {
    let (name, letters) = text.split_once(':')?;
    let (letter, in_perf, in_libpfm, clear) =
        AMBIGUOUS_LETTERS.into_iter().find(|modifier| letters.contains(modifier.0))?;
    let reason = format!(
        ":{letter} means \"{in_perf}\" in perf, and \"{in_libpfm}\" in libpfm4; \
         write :{clear} for libpfm4's meaning, or leave it off, since perf's is not offered"
    );
    letters.chars().all(|c| c == ':' || PERF_LETTERS.contains(c)).then_some((name, reason))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::native::field;

    #[test]
    fn each_spelling_reaches_its_own_line_and_each_core_term_has_a_field() {
        for &(dialect, spelling, meaning) in SPELLINGS.iter() {
            let word = spelling.replace(['#', '?', '*'], "1").replace('%', "x");
            let fits =
                |row: &&(Dialect, &str, &str)| row.0 == dialect && fit(row.1, &word).is_some();
            assert_eq!(SPELLINGS.iter().find(fits).map(|row| row.2), Some(meaning), "{word}");
            if let Some(Setting { term, .. }) = dialect.setting(&word) {
                let has_field = term == "config1" || field(&term).mask != u64::MAX;
                assert!(has_field || dialect == Dialect::Uncore, "{word}");
            }
        }
    }
}
