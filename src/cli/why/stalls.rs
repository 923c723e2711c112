//! Top-down in sentences: the largest kind of stall, and its cause at level 2. Pure.

use super::findings::percent;
use crate::derive::ratios::built_in;

/// The least share of the slots that holds a workload back. docs/cli.md has it too.
const NOTABLE_STALL: f64 = 0.4;

/// Ratios, and what their slots were.
const STALLS: [(&str, &str); 4] = [
    ("backend_bound", "backend bound: waiting for memory or for execution units"),
    ("frontend_bound", "frontend bound: waiting for instructions to be fetched"),
    ("bad_speculation", "lost to bad speculation, mostly on mispredicted branches"),
    ("smt_contention", "taken by the core's other thread"),
];
const CAUSES: [(&str, &str); 6] = [
    ("memory_bound", "memory bound: waiting for a cache or for memory"),
    ("core_bound", "core bound: waiting for execution units, or for other instructions' results"),
    ("fetch_latency", "fetch latency: the front end stood still, as after a cache or TLB miss"),
    ("fetch_bandwidth", "fetch bandwidth: the front end decoded too little in each cycle"),
    ("branch_mispredict", "lost to mispredicted branches"),
    ("machine_clears", "lost to machine clears, as after a conflict in memory ordering"),
];

#[derive(Default)]
pub struct Stalls {
    pub sentences: Vec<String>,
    pub is_notable: bool,
    pub could_be_memory: bool,
    /// If level 2 would have told more: an event that it takes.
    pub lacking_event: Option<&'static str>,
}

/// `share` gives the value of a built-in ratio.
pub fn explain(share: impl Fn(&str) -> Option<f64>) -> Stalls {
    let largest = |kinds: &[(&'static str, &'static str)]| {
        let known = kinds.iter().filter_map(|&(name, text)| Some((share(name)?, name, text)));
        known.max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let Some((whole, stall, text)) = largest(&STALLS) else { return Stalls::default() };
    if whole < NOTABLE_STALL {
        let sentence =
            format!("No kind of stall takes more than {} of its pipeline slots.", percent(whole));
        return Stalls { sentences: vec![sentence], ..Stalls::default() };
    }
    let splits_it = |name| built_in::named(name).filter(|r| r.part_of.as_deref() == Some(stall));
    let causes = Vec::from_iter(CAUSES.into_iter().filter(|(name, _)| splits_it(name).is_some()));
    let uncounted = causes.iter().find(|(name, _)| share(name).is_none());
    let counted = largest(&causes);
    // The part that is not counted may be the larger one.
    let main = counted.filter(|&(part, ..)| uncounted.is_none() || part > whole / 2.0);
    // What level 1 only supposes gives way to what level 2 has counted.
    let text = if counted.is_some() { text.split([':', ',']).next().unwrap_or(text) } else { text };
    let mut sentences = vec![format!("{} of its pipeline slots were {text}.", percent(whole))];
    sentences.extend(counted.map(|(part, _, text)| {
        let amount = if main.is_some() { "The larger part" } else { "The smaller part" };
        format!("{amount} of that, {} of its slots, was {text}.", percent(part))
    }));
    let is_other_than_memory = counted.is_some_and(|(_, cause, _)| {
        // Memory is the larger part, or else the rest beside a smaller one.
        (cause == "memory_bound") != main.is_some()
    });
    let lacking = uncounted.filter(|_| main.is_none()).and_then(|(name, _)| splits_it(name));
    Stalls {
        sentences,
        is_notable: true,
        could_be_memory: stall == "backend_bound" && !is_other_than_memory,
        lacking_event: lacking.map(|ratio| ratio.formula.names[0].as_str()),
    }
}
