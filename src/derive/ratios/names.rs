//! Which event a name in a formula stands for.

use super::{Ratio, built_in};
use crate::model::text::{did_you_mean, fold, same_name, snake_case};
use crate::model::{Event, Scope};
use std::collections::BTreeSet;

/// `name` is the `<name>` of a metric, or else the event as the config may spell it.
pub fn find_event<'a>(
    name: &str,
    mut events: impl Iterator<Item = &'a Event> + Clone,
) -> Option<usize> {
    let is_spelled = |event: &Event| same_name(name, &event.name) || same_name(name, &event.input);
    let of_metric = events.clone().position(|event| same_name(name, &event.metric));
    of_metric.or_else(|| events.position(is_spelled))
}

fn is_lacking(event: &Event) -> bool {
    event.targets.iter().all(|target| target.encoding.is_err())
}

/// Sysfs gives the unit that ends a metric's name, so a host that lacks the event cannot know it.
fn could_be_with_unit(name: &str, event: &Event) -> bool {
    let name = snake_case(name);
    let stem = ["_bytes", "_joules", "_seconds"].iter().find_map(|unit| name.strip_suffix(unit));
    is_lacking(event) && stem == Some(&event.metric)
}

/// Whether a ratio of the user's fits the config's `events`, counted on this CPU or not.
pub fn check_names(ratio: &Ratio, events: &[(Scope, &Event)]) -> Result<(), String> {
    if events.iter().any(|(_, event)| event.metric == ratio.name) {
        return Err("an event has this name too; give the ratio another".into());
    }
    let scopes = BTreeSet::from_iter(events.iter().map(|(scope, _)| *scope));
    let (mut shared, mut whereabouts) = (scopes.clone(), Vec::new());
    for name in &ratio.formula.names {
        let in_scope = |scope: &Scope| {
            let of_scope = events.iter().filter(|(own, _)| own == scope).map(|(_, event)| *event);
            let index = find_event(name, of_scope.clone())?;
            Some((*scope, of_scope.clone().nth(index)?))
        };
        let found = Vec::from_iter(scopes.iter().filter_map(in_scope));
        if found.is_empty() && !events.iter().any(|(_, event)| could_be_with_unit(name, event)) {
            return Err(not_counted(name, events));
        }
        // Nor can such a host know the event's scope.
        if found.iter().any(|(_, event)| !is_lacking(event)) {
            shared.retain(|scope| found.iter().any(|(own, _)| own == scope));
            let scopes = Vec::from_iter(found.iter().map(|(scope, _)| scope.to_string()));
            whereabouts.push(format!("{name} for {}", scopes.join(" and ")));
        }
    }
    match shared.is_empty() {
        true => Err(format!(
            "no scope has all of its events: the config counts {}",
            whereabouts.join(", ")
        )),
        false => Ok(()),
    }
}

fn not_counted(name: &str, events: &[(Scope, &Event)]) -> String {
    let events = || events.iter().map(|(_, event)| *event);
    let is_known = |part: &str| part.parse::<f64>().is_ok() || find_event(part, events()).is_some();
    let is_difference =
        name.match_indices('-').any(|(at, _)| is_known(&name[..at]) && is_known(&name[at + 1..]));
    let hint = match built_in::named(&fold(name)) {
        Some(ratio) => format!("; it is a ratio, so write ({})", ratio.formula_text),
        None if is_difference => "; to subtract, put spaces around the `-`".to_owned(),
        None => did_you_mean(name, events().map(|event| event.metric.as_str())),
    };
    let remedy = if hint.is_empty() { "; add it to `events`" } else { &hint };
    format!("the config counts no event named {name:?}{remedy}")
}
