//! The ratios that a plan gives, for `check`.

use crate::derive::ratios::{self, Ratio};
use crate::model::{Scope, Status};
use crate::plan::Plan;
use serde::Serialize;

#[derive(Serialize)]
pub struct ListedRatio {
    /// As `stat` has it.
    name: String,
    formula: String,
    /// Empty for a ratio of the user's whose events this CPU does not count.
    scopes: Vec<Scope>,
}

pub fn list(plan: &Plan, own: &[Ratio]) -> Vec<ListedRatio> {
    let mut found = Vec::<(Ratio, Vec<Scope>)>::new();
    for scope in [Scope::Host, Scope::Cgroup, Scope::Uncore] {
        let plan = plan.of_scope(scope);
        let status =
            |index| if plan.is_placed(index) { Status::Counting } else { Status::Unsupported };
        let statuses = (0..plan.events.len()).map(status);
        let events = Vec::from_iter(plan.events.iter().map(|e| &*e.event).zip(statuses));
        for given in ratios::of_events(own, scope, &events) {
            match found.iter_mut().find(|(ratio, _)| ratio.name == given.ratio.name) {
                Some((_, scopes)) => scopes.push(scope),
                None => found.push((given.ratio, vec![scope])),
            }
        }
    }
    let is_absent = |ratio: &&Ratio| !found.iter().any(|(given, _)| given.name == ratio.name);
    let absent =
        Vec::from_iter(own.iter().filter(is_absent).map(|ratio| (ratio.clone(), Vec::new())));
    let listed = |(ratio, scopes): (Ratio, _)| ListedRatio {
        name: ratio.column(),
        formula: ratio.formula_text,
        scopes,
    };
    found.into_iter().chain(absent).map(listed).collect()
}

/// A row for the ratios of each combination of scopes.
pub fn rows(ratios: &[ListedRatio]) -> Vec<[String; 2]> {
    let mut rows = Vec::<[String; 2]>::new();
    for ListedRatio { name, scopes, .. } in ratios {
        let title = match Vec::from_iter(scopes.iter().map(Scope::to_string)).join(" and ") {
            scopes if scopes.is_empty() => "Ratios that lack an event".to_owned(),
            scopes => format!("Ratios for {scopes}"),
        };
        match rows.iter_mut().find(|row| row[0] == title) {
            Some([_, names]) => *names += &format!(", {name}"),
            None => rows.push([title, name.clone()]),
        }
    }
    rows
}
