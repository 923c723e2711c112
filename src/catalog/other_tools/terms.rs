//! perf's terms between the slashes that say how to print a count, and not what to count.

use crate::model::Event;
use crate::model::text::{same_name, snake_case};
use std::collections::BTreeSet;

const PRINTING_TERMS: [&str; 2] = ["percore", "metric-id"];

/// The key and the text of each term of `pmu/term=value,.../`.
fn terms(head: &str) -> impl Iterator<Item = (&str, &str)> {
    let body = head.split('/').nth(1).unwrap_or_default();
    body.split(',').map(|term| (term.split('=').next().unwrap_or_default().trim(), term))
}

pub fn without_printing_terms(head: &str) -> Option<String> {
    let is_printing = |key| PRINTING_TERMS.iter().any(|term| same_name(term, key));
    let (pmu, _) = head.strip_suffix('/')?.split_once('/')?;
    terms(head).find(|(key, _)| is_printing(key))?;
    let kept: Vec<_> =
        terms(head).filter(|(key, _)| !is_printing(key)).map(|term| term.1).collect();
    Some(format!("{pmu}/{}/", kept.join(",")))
}

/// What to tell someone who expects perf's `name=` to name a metric, once for each such event.
pub fn name_term_hints<'a>(events: impl IntoIterator<Item = &'a Event>) -> BTreeSet<String> {
    events.into_iter().filter_map(name_term_hint).collect()
}

/// `None` for an event that `name:` has renamed.
fn name_term_hint(event: &Event) -> Option<String> {
    let (_, term) = terms(&event.name).find(|(key, _)| same_name(key, "name"))?;
    let wanted = snake_case(term.split_once('=')?.1);
    event.metric.starts_with(&snake_case(event.name.rsplit_once('/')?.0)).then(|| {
        let (input, metric) = (&event.input, &event.metric);
        format!(
            "{input} is published as {metric}, because name= does not name a metric; \
             write {{event: {input:?}, name: {wanted}}}"
        )
    })
}
