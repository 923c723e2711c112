//! Says in sentences what could not be seen, and why.

use super::finding::{Evidence, Stall, Trend};
use super::suspect::{OCCUPANCY, TRAFFIC};
use super::time::{INTERRUPTS, IO, KERNEL, MEMORY, STEAL};
use super::waiting::PARTS;
use super::{CPU_TIME, Case, WAIT};
use crate::derive::ratios::{built_in, is_uneven};
use crate::model::Cause;

const TOP_DOWN: [&str; 4] = [
    "topdown_slots",
    "topdown_backend_bound_slots",
    "topdown_frontend_bound_slots",
    "topdown_bad_speculation_slots",
];

/// What is looked at, the events that it takes, and the set that has them.
const SUBJECTS: [(&str, &[&str], &str); 11] = [
    ("waiting and throttling", &[WAIT, PARTS[0], PARTS[1], PARTS[2], CPU_TIME], "time"),
    ("blocked time", &[IO, KERNEL, CPU_TIME], "time"),
    ("a lack of memory", &[MEMORY, CPU_TIME], "time"),
    ("interrupts", &[INTERRUPTS, CPU_TIME], "time"),
    ("stolen time", &[STEAL, CPU_TIME], "time"),
    ("a shared core", &["smt_shared_time_seconds", CPU_TIME], "time"),
    ("IPC", &["cycles", "instructions"], "ipc"),
    ("cache misses", &["llc_misses", "instructions"], "cache"),
    ("top-down", &TOP_DOWN, "topdown"),
    ("memory traffic", &[TRAFFIC], "resctrl"),
    ("cache occupancy", &[OCCUPANCY], "resctrl"),
];

/// Each cause is given once, with all that it hides.
pub fn sentences(case: &Case, evidence: &[&Evidence]) -> Vec<String> {
    let rises = &case.target.rises;
    let mut causes = Vec::<(String, String)>::new();
    for (subject, events, set) in SUBJECTS {
        let is_uneven = is_uneven(events.iter().map(|event| rises.is_partial(event)));
        let partial = events.iter().find(|event| is_uneven && rises.is_partial(event));
        let missing = events.iter().find(|event| rises.get(event).is_none());
        let cause = missing.or(partial).map(|event| cause(case, event, set));
        let Some(cause) = cause.filter(|cause| !cause.ends_with(Cause::NO_LOSS)) else {
            continue;
        };
        match causes.iter_mut().find(|known| known.1 == cause) {
            Some((subjects, _)) => *subjects += &format!(", {subject}"),
            None => causes.push((subject[..1].to_uppercase() + &subject[1..], cause)),
        }
    }
    let gaps = evidence.iter().filter_map(|evidence| gap(case, evidence));
    let gaps = gaps.map(|(subject, cause)| (subject.to_owned(), cause));
    gaps.chain(causes).map(|(subjects, cause)| format!("{subjects}: {cause}.")).collect()
}

/// What would have let this evidence tell more.
fn gap(case: &Case, evidence: &Evidence) -> Option<(&'static str, String)> {
    match evidence {
        Evidence::Ipc(Trend { before: None, .. }) if case.has_past => {
            Some(("A change in IPC", "too few cycles were counted, now or before".into()))
        }
        Evidence::Ipc(Trend { before: None, .. }) => {
            Some(("A change in IPC", "with --url it is compared with earlier counts".into()))
        }
        Evidence::Stall(Stall { lacking: Some(ratio), .. }) => {
            let event = &built_in::named(ratio)?.formula.names[0];
            Some(("The cause of its stalls", cause(case, event, "topdown-l2")))
        }
        Evidence::BehindUnknown(_) => {
            Some(("Who was in front", "raise `cgroups.contention_pairs`".into()))
        }
        _ => None,
    }
}

fn cause(case: &Case, event: &str, set: &str) -> String {
    match case.target.cgroups.events.iter().find(|known| known.name == event) {
        Some(event) => event.reason.clone().unwrap_or("it was not counted all that time".into()),
        None => format!("`set: {set}` is not in the config; add it to `events`"),
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnose::tests::{interval, plain, why};

    #[test]
    fn what_one_cause_hides_is_told_together() {
        let told = "Memory traffic, cache occupancy: `set: resctrl` is not in the config; add it to `events`.";
        assert_eq!(
            why("db", &interval(&[(plain("/db"), &[("cycles", 0.0, 1.0)])], &[], false))
                .not_seen
                .last()
                .unwrap(),
            told
        );
    }
}
