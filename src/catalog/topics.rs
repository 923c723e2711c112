//! The topics by which `events PATTERN` finds an event: its sets, perf's topics, and our own.

use super::listing::flat;
use super::stems::stem;
use super::{Entry, data, set_members, set_names};
use crate::model::text::{fold, same_name};
use std::collections::HashSet;

/// The events of the topics that a pattern matches.
pub struct Topics {
    members_of_sets: Vec<&'static str>,
    /// Names up to their first `.`, as perf files them.
    stems: HashSet<String>,
    /// Parts of names.
    words: Vec<String>,
}

impl Topics {
    pub fn matching(is_wanted: impl Fn(&str) -> bool) -> Topics {
        let (perfs, own) = (data::packed("topics/perf"), data::packed("topics/own"));
        let stems = data::rows(&perfs).filter(|(_, all)| all.split(' ').any(&is_wanted));
        let words = data::rows(&own).filter(|([topic], _)| is_wanted(topic));
        let sets = set_names().into_iter().filter(|set| is_wanted(set));
        Topics {
            members_of_sets: sets.flat_map(set_members).flatten().collect(),
            stems: stems.map(|([stem], _)| fold(stem)).collect(),
            words: words.flat_map(|(_, words)| words.split(' ').map(str::to_owned)).collect(),
        }
    }

    pub fn has(&self, entry: &Entry) -> bool {
        let name = flat(&entry.name);
        self.members_of_sets.iter().any(|member| same_name(member, &entry.name))
            || self.stems.contains(&fold(stem(&entry.name)))
            || self.words.iter().any(|word| name.contains(word))
    }
}
