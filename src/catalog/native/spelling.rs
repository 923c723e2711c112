//! Names that perf and libpfm4 read in different ways.

use super::{Code, Events, Layout, Natives, perf, split_prefix};
use crate::model::text::same_name;

/// The letters that perf takes after an event's name.
const PERF_MODIFIERS: &str = "ukhpPGHSDIWebRX";

/// Letters that both take: perf's meaning, libpfm4's, and how to ask for libpfm4's.
const AMBIGUOUS_MODIFIERS: [(char, &str, &str, &str); 2] = [
    ('I', "leave out idle time", "invert the threshold", "i=1"),
    ('e', "keep other events off the PMU", "count edges", "e=1"),
];

/// Intel's codes for instructions and cycles, and those of their fixed counters.
const SAME_EVENT: [[u64; 2]; 2] = [[0xc0, 0x100], [0x3c, 0x200]];

/// The name before its modifiers, and why they have two meanings. A modifier that perf lacks, such
/// as `c=1`, shows that all of them are libpfm4's.
pub fn ambiguous_modifier(text: &str) -> Option<(&str, String)> {
    let (name, letters) = text.split_once(':')?;
    let (letter, in_perf, in_libpfm, clear) =
        AMBIGUOUS_MODIFIERS.into_iter().find(|modifier| letters.contains(modifier.0))?;
    let is_perfs = letters.chars().all(|c| c == ':' || PERF_MODIFIERS.contains(c));
    let reason = format!(
        ":{letter} means \"{in_perf}\" in perf, and \"{in_libpfm}\" in libpfm4; \
         write :{clear} for libpfm4's meaning, or leave it off, since perf's is not offered"
    );
    is_perfs.then_some((name, reason))
}

/// Whether a `:` comes before the first `.`, as in `UOPS_ISSUED:ANY` but not `UOPS_ISSUED.ANY:c=1`.
pub(super) fn is_libpfms(name: &str) -> bool {
    name.split_once(':').is_some_and(|(event, _)| !event.contains('.'))
}

impl Natives {
    /// Whether `name`, which has no modifiers, is in perf's spelling.
    pub fn is_perfs(&self, name: &str) -> bool {
        let has_name = |events: &Events| match events {
            Events::Perf(events) => events.iter().any(|event| same_name(&event.name, name)),
            Events::Libpfm(_) => false,
        };
        let mut own_tables = self.tables.iter().filter(|table| !table.is_shared);
        name.contains('.') || own_tables.any(|table| has_name(self.events(table)))
    }

    /// Says so where libpfm4 has made `code` of `text`, and Intel's own table makes another.
    pub fn differs_from_intel(&self, text: &str, code: &Code) -> Option<String> {
        if self.layout != Layout::Intel || !text.contains(':') {
            return None;
        }
        let table = self.tables.iter().find(|table| table.libpfm_pmu().is_none())?;
        let Events::Perf(events) = self.events(table) else { return None };
        let name = split_prefix(text).1;
        // Without a mask, libpfm4 picks a default, and the name promises no more than that.
        let intels =
            perf::encode(events, name, self.layout).ok().filter(|n| n.name.contains('.'))?;
        let configs = [code.config, intels.code.config];
        let is_same_event = SAME_EVENT.iter().any(|same| configs.iter().all(|c| same.contains(c)));
        (code.words() != intels.code.words() && !is_same_event).then(|| {
            let (name, theirs) = (intels.name, intels.code);
            format!(
                "has libpfm4's code {code}, where Intel's table has {theirs}; {name} counts that"
            )
        })
    }
}
