//! How each event of a config would fare on one CPU, and a table of that for several.

use crate::model::{Fidelity, Scope, Status};
use crate::plan::{Advice, Change, Plan, coverage_is_upper_bound};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Outlook {
    pub event: String,
    pub scope: Scope,
    pub status: Status,
    /// The lowest on any PMU. This and `fidelity` are absent where it is not counted.
    pub expected_coverage: Option<f64>,
    pub coverage_is_upper_bound: bool,
    pub fidelity: Option<Fidelity>,
    /// Why it is approximate.
    pub departure: Option<String>,
}

/// `shares` has the expected coverage of each group.
pub fn outlooks(plan: &Plan, shares: &[f64]) -> Vec<Outlook> {
    let outlook = |index: usize| {
        let (planned, mut by_pmu, mut departure) = (&plan.events[index], BTreeMap::new(), None);
        let mut is_upper_bound = false;
        for (group, &share) in plan.groups.iter().zip(shares) {
            let Some(member) = group.members.iter().find(|m| m.event == index) else { continue };
            // An event of two groups is counted in the turns of both.
            let join = |other: &mut f64| {
                *other = if member.term_of.is_some() { other.min(share) } else { *other + share }
            };
            by_pmu.entry(&group.pmu).and_modify(join).or_insert(share);
            is_upper_bound = is_upper_bound || coverage_is_upper_bound(plan, group);
            departure = departure.or(member.whole().departure.clone());
        }
        let is_placed = plan.is_placed(index);
        let fidelity = if departure.is_some() { Fidelity::Approximate } else { Fidelity::Exact };
        Outlook {
            event: planned.event.metric.clone(),
            scope: planned.scope,
            status: match &planned.refusal {
                None => Status::Counting,
                Some(_) if is_placed => Status::Partial,
                Some(state) => state.status,
            },
            expected_coverage: is_placed.then(|| by_pmu.into_values().fold(1.0, f64::min)),
            coverage_is_upper_bound: is_upper_bound,
            fidelity: is_placed.then_some(fidelity),
            departure,
        }
    };
    (0..plan.events.len()).map(outlook).collect()
}

impl Outlook {
    fn cell(&self) -> String {
        let Some(share) = self.expected_coverage else { return self.status.to_string() };
        let approximate = if self.departure.is_some() { " approximate" } else { "" };
        let partial = if self.status == Status::Partial { " partial" } else { "" };
        let bound = if self.coverage_is_upper_bound { "up to " } else { "" };
        format!("{bound}{:.0}%{approximate}{partial}", 100.0 * share)
    }
}

/// A row for each event and a column for each CPU. Scopes that fare alike share a row.
pub fn comparison(cpus: &[(&str, &[Outlook])]) -> Vec<Vec<String>> {
    let mut keys = Vec::new();
    for outlook in cpus.iter().flat_map(|(_, outlooks)| *outlooks) {
        let key = (&outlook.event, outlook.scope);
        keys.extend((!keys.contains(&key)).then_some(key));
    }
    let cells = |key| {
        let found = cpus.iter().map(|(_, all)| all.iter().find(|o| (&o.event, o.scope) == key));
        Vec::from_iter(found.map(|outlook| outlook.map_or("left out".into(), Outlook::cell)))
    };
    let header = ["EVENT"].into_iter().chain(cpus.iter().map(|(name, _)| *name));
    let mut rows = vec![Vec::from_iter(header.map(str::to_owned))];
    for &(event, scope) in &keys {
        let own = cells((event, scope));
        let is_alike = keys.iter().filter(|key| key.0 == event).all(|&key| cells(key) == own);
        let name = if is_alike { event.clone() } else { format!("{event} ({scope})") };
        let row = [vec![name], own].concat();
        rows.extend((!rows.contains(&row)).then_some(row));
    }
    rows
}

/// Each reason once, after the events that it holds for.
pub fn departures(outlooks: &[Outlook]) -> Vec<String> {
    let mut events = BTreeMap::<&str, Vec<&str>>::new();
    for Outlook { event, departure, .. } in outlooks {
        let Some(names) = departure.as_deref().map(|why| events.entry(why).or_default()) else {
            continue;
        };
        names.extend((!names.contains(&&**event)).then_some(&**event));
    }
    events.into_iter().map(|(why, names)| format!("{}: {why}", names.join(", "))).collect()
}

/// A sentence for the events to remove, and one for the watchdog.
pub fn advice_sentences(all: &[Advice]) -> Vec<String> {
    let outcome = |advice: &Advice| match advice.expected_coverage {
        1.0 => "nothing is multiplexed".to_owned(),
        share => format!("each group counts at least {:.0}% of the time", 100.0 * share),
    };
    let events = Vec::from_iter(all.iter().filter_map(|advice| match &advice.change {
        Change::RemoveEvent { event } => Some(event.as_str()),
        Change::TurnWatchdogOff => None,
    }));
    let any = if events.len() > 1 { "any one of " } else { "" };
    let removal = (!events.is_empty())
        .then(|| format!("without {any}{}, {}", events.join(", "), outcome(&all[0])));
    let watchdog = all.iter().find(|advice| advice.change == Change::TurnWatchdogOff);
    let watchdog =
        watchdog.map(|advice| format!("with kernel.nmi_watchdog=0, {}", outcome(advice)));
    removal.into_iter().chain(watchdog).collect()
}
