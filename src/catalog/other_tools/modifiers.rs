//! What one of another tool's modifiers means.

use crate::model::text::{fold, parse_number};

/// A part of a core event's code that a modifier sets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Threshold,
    Invert,
    Edge,
    Equal,
    UnitMask,
    AnyThread,
    InTransaction,
    NotAborted,
    Config1,
    /// The two halves of an offcore event's `config1`, as likwid divides it.
    Request,
    Response,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// For `:u`, `:k`, `:G` and `:H`. None of them where it means nothing to counting.
    Letters(String),
    Sets(Field, u64),
    Refused(&'static str),
}

const NO_RETIRE_LATENCY: &str = "asks for the time that an instruction takes to retire, which is \
    sampled and not counted; leave it off to count the event";
const NO_IDLE_FILTER: &str =
    "is perf's for leaving out idle time, which is not offered; leave it off";
const NO_SINGLE_UNIT: &str = "is likwid's for a counter of one unit; leave it off for the sum of \
    all units, or write the PMU, as in uncore_imc_0/cas_count_read/";

/// These choose how to sample, where to count or how to print, and not what is counted.
const WITHOUT_EFFECT: [&str; 6] = ["percore", "perf_metrics", "pdir", "pinned", "excl", "uboxfix"];
const WITHOUT_EFFECT_AT_ANY_VALUE: [&str; 7] =
    ["period", "freq", "sa", "sample_after", "precise", "pinned", "excl"];
/// likwid's names for the counters that do not choose one of several units, without their numbers.
const COUNTERS: [&str; 7] = ["pmc", "fixc", "tma", "pwr", "cpmc", "dfc", "upmc"];

/// likwid counts user mode alone unless `:KERNEL` adds the kernel.
const PRIVILEGES: [(&str, &str); 7] = [
    ("sup", "k"),
    ("user", "u"),
    ("kernel", "uk"),
    ("usr=yes", "u"),
    ("usr=no", "k"),
    ("os=yes", "k"),
    ("os=no", "u"),
];

const FLAGS: [(&str, Field, u64); 9] = [
    ("edgedetect", Field::Edge, 1),
    ("invert", Field::Invert, 1),
    ("anythread", Field::AnyThread, 1),
    ("anythr=yes", Field::AnyThread, 1),
    ("anythr=no", Field::AnyThread, 0),
    ("tx", Field::InTransaction, 1),
    ("in_trans", Field::InTransaction, 1),
    ("cp", Field::NotAborted, 1),
    ("in_trans_aborted", Field::NotAborted, 1),
];

/// What stands before the number.
const NUMBERED: [(&str, Field); 16] = [
    ("c", Field::Threshold),
    ("cmask=", Field::Threshold),
    ("threshold=", Field::Threshold),
    ("i", Field::Invert),
    ("inv=", Field::Invert),
    ("e", Field::Edge),
    ("edge=", Field::Edge),
    ("eq", Field::Equal),
    ("eq=", Field::Equal),
    ("u", Field::UnitMask),
    ("umask=", Field::UnitMask),
    ("amt", Field::AnyThread),
    ("config1=", Field::Config1),
    ("ocr_msr_val=", Field::Config1),
    ("match0=", Field::Request),
    ("match1=", Field::Response),
];

/// The modifiers of our own spelling that may stand beside those above.
const OWN: [(&str, Field); 3] =
    [("c=", Field::Threshold), ("i=", Field::Invert), ("e=", Field::Edge)];

/// `None` for a word that is no other tool's modifier. On a native event, a lone `I` or `e` may be
/// libpfm4's, and so is none.
pub fn meaning(word: &str, is_native: bool) -> Option<Meaning> {
    let folded = fold(word);
    let key = folded.split_once('=').map(|(key, _)| key);
    let is_counter = |kind: &&str| folded.strip_prefix(kind).and_then(parse_number).is_some();
    if WITHOUT_EFFECT.contains(&&*folded)
        || key.is_some_and(|key| WITHOUT_EFFECT_AT_ANY_VALUE.contains(&key))
        || COUNTERS.iter().any(is_counter)
    {
        return Some(Meaning::Letters(String::new()));
    }
    if folded == "retire_latency" {
        return Some(Meaning::Refused(NO_RETIRE_LATENCY));
    }
    if is_uncore_counter(&folded) {
        return Some(Meaning::Refused(NO_SINGLE_UNIT));
    }
    let privilege = PRIVILEGES.iter().find(|(name, _)| *name == folded);
    let flag = || FLAGS.iter().find(|(name, ..)| *name == folded);
    (privilege.map(|(_, letters)| Meaning::Letters((*letters).to_owned())))
        .or_else(|| flag().map(|&(_, field, value)| Meaning::Sets(field, value)))
        .or_else(|| numbered(&folded, &NUMBERED).map(|(field, value)| Meaning::Sets(field, value)))
        .or_else(|| perf_letters(word, is_native))
}

pub fn own_setting(word: &str) -> Option<(Field, u64)> {
    numbered(&fold(word), &OWN)
}

fn numbered(word: &str, spellings: &[(&str, Field)]) -> Option<(Field, u64)> {
    spellings.iter().find_map(|&(start, field)| {
        let digits = word.strip_prefix(start)?;
        // C01 and C02 are masks of CPU_CLK_UNHALTED.
        let is_padded = start == "c" && digits.len() == 2 && digits.starts_with('0');
        Some((field, parse_number(digits).filter(|_| !is_padded)?))
    })
}

/// As `mbox3c1`, `mbox3fix` and `upi0c2` are.
fn is_uncore_counter(word: &str) -> bool {
    let (unit, place) =
        word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
    let counter = place.trim_start_matches(|c: char| c.is_ascii_digit());
    (unit.ends_with("box") || ["upi", "hbm", "umc"].contains(&unit))
        && (counter == "fix" || counter.strip_prefix('c').and_then(parse_number).is_some())
}

/// A word of perf's letters, such as `upp`. As in perf, only `p` may come twice.
fn perf_letters(word: &str, is_native: bool) -> Option<Meaning> {
    let most = |letter| if letter == 'p' { 3 } else { 1 };
    let is_perfs = |c| "ukhGHpPSDWbXRIe".contains(c) && word.matches(c).count() <= most(c);
    let only_perf_has = if is_native { "pPSDWbXR" } else { "pPSDWbXRIe" };
    if !word.chars().all(is_perfs) || !word.contains(|c| only_perf_has.contains(c)) {
        return None;
    }
    Some(match (word.contains('R'), word.contains('I')) {
        (true, _) => Meaning::Refused(NO_RETIRE_LATENCY),
        (_, true) => Meaning::Refused(NO_IDLE_FILTER),
        _ => Meaning::Letters(word.chars().filter(|&c| "ukhGH".contains(c)).collect()),
    })
}
