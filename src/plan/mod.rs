//! Which counters to open together, and where. Pure: nothing here touches the kernel.

mod advice;
mod arrange;
mod choices;
mod coverage;
mod labels;
mod packing;
mod requested;
mod spanning;
#[cfg(test)]
mod tests;

pub use advice::{Advice, Change, advise};
pub use choices::{CountedEntries, choose_entries};
pub use coverage::{coverage_is_upper_bound, expected_coverage};
pub use labels::series_labels;

use crate::catalog::Catalog;
use crate::config::{Config, ConfigError};
use crate::model::*;
use arrange::Cpus;
use requested::RequestedEvents;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// All that the config lists, in its order. Those that a source declares are in no group, and
    /// [`crate::source::plan`] judges them.
    pub events: Vec<Planned>,
    /// Under the BPF engine a group may serve both the host and the cgroups.
    pub groups: Vec<Group>,
    /// The online CPUs that the config allows.
    pub cpus: CpuList,
}

/// An event in one scope.
#[derive(Clone, Debug)]
pub struct Planned {
    pub scope: Scope,
    pub event: Arc<Event>,
    pub origin: Origin,
    /// Why some or all CPUs cannot count it.
    pub refusal: Option<State>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Listed,
    Set(String),
    Default,
}

/// Counters that the kernel runs together, on each of some CPUs.
#[derive(Clone, Debug)]
pub struct Group {
    pub pmu: String,
    pub cpus: CpuList,
    pub members: Vec<Member>,
    /// It never gives its counters up. See [`Cause::HostBesideCgroups`].
    pub is_pinned: bool,
}

/// An event in a group.
#[derive(Clone, Debug)]
pub struct Member {
    /// An index into [`Plan::events`].
    pub event: usize,
    /// Members with the same number are a bundle, which is never split.
    pub bundle: usize,
    pub class: PmuClass,
    /// What is counted here.
    pub encoding: Encoding,
    /// The event's formula, if it is too large for a group, and this is one term of it.
    pub term_of: Option<Arc<Encoding>>,
}

impl Planned {
    /// Present for an event that a source declares, unless it is refused.
    pub fn of_source(&self) -> Option<Declared> {
        self.event.declared.filter(|_| self.refusal.is_none())
    }
}

impl Member {
    pub fn whole(&self) -> &Encoding {
        self.term_of.as_deref().unwrap_or(&self.encoding)
    }

    pub fn is_hardware(&self) -> bool {
        !self.class.is_software()
    }
}

/// Each counter once. A group lives on its leader's PMU, so hardware comes before software.
pub fn attrs_of<'a>(members: impl Iterator<Item = &'a Member> + Clone) -> Vec<Attr> {
    let leaders = members.clone().filter_map(|member| member.encoding.leader);
    let (hardware, software): (Vec<_>, Vec<_>) = members.partition(|member| member.is_hardware());
    let terms = hardware.into_iter().chain(software).flat_map(|member| &member.encoding.terms);
    let mut attrs = Vec::new();
    for attr in leaders.chain(terms.map(|term| term.attr)) {
        if !attrs.contains(&attr) {
            attrs.push(attr);
        }
    }
    attrs
}

impl Group {
    pub fn attrs(&self) -> Vec<Attr> {
        attrs_of(self.members.iter())
    }

    /// That of its first event.
    pub fn class(&self) -> PmuClass {
        self.members.first().map_or(PmuClass::Software, |member| member.class)
    }

    pub fn is_hardware(&self) -> bool {
        self.members.iter().any(Member::is_hardware)
    }

    /// Each once, in order.
    pub fn events(&self) -> Vec<usize> {
        let mut seen = std::collections::HashSet::new();
        self.members.iter().map(|member| member.event).filter(|&event| seen.insert(event)).collect()
    }

    /// The numbers of its bundles, each once.
    pub fn bundles(&self) -> Vec<usize> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(self.members.iter().map(|m| m.bundle)))
    }
}

impl Plan {
    /// Keeps the first cause.
    pub fn refuse(&mut self, event: usize, state: State) {
        self.events[event].refusal.get_or_insert(state);
    }

    /// A default keeps its status, since nobody should be alerted for what nobody has asked for.
    pub fn replace_cause(&mut self, old: &Cause, new: &Cause) {
        for Planned { refusal, origin, .. } in &mut self.events {
            if let Some(state) = refusal.as_mut().filter(|s| s.cause.as_ref() == Some(old)) {
                let status = if *origin == Origin::Default { state.status } else { new.status() };
                *state = State { status, cause: Some(new.clone()) };
            }
        }
    }

    /// The default events that are not perf's.
    pub fn declared_defaults(&mut self) -> impl Iterator<Item = &mut Planned> {
        self.events.iter_mut().filter(|e| e.origin == Origin::Default && e.event.declared.is_some())
    }

    pub fn refuse_declared_defaults(&mut self, cause: &Cause) {
        for planned in self.declared_defaults() {
            planned.refusal.get_or_insert(cause.clone().into());
        }
    }

    /// The part that one scope publishes.
    pub fn of_scope(&self, scope: Scope) -> Plan {
        self.keeping(|event| event.scope == scope)
    }

    pub fn keeping(&self, is_kept: impl Fn(&Planned) -> bool) -> Plan {
        let kept: Vec<_> = (0..self.events.len()).filter(|&n| is_kept(&self.events[n])).collect();
        let renumbered =
            |m: &Member| Some(Member { event: kept.binary_search(&m.event).ok()?, ..m.clone() });
        let groups = self.groups.iter().map(|group| Group {
            pmu: group.pmu.clone(),
            cpus: group.cpus.clone(),
            is_pinned: group.is_pinned,
            members: group.members.iter().filter_map(renumbered).collect(),
        });
        Plan {
            events: kept.iter().map(|&index| self.events[index].clone()).collect(),
            groups: groups.filter(|group| !group.members.is_empty()).collect(),
            cpus: self.cpus.clone(),
        }
    }

    /// Whether it is counted on some CPU.
    pub fn is_placed(&self, event: usize) -> bool {
        let mut members = self.groups.iter().flat_map(|group| &group.members);
        self.events[event].of_source().is_some() || members.any(|member| member.event == event)
    }

    pub fn scope_of(&self, group: &Group) -> Scope {
        self.events[group.members[0].event].scope
    }

    /// The groups of one PMU that count an event. There is more than one only for a formula that is
    /// too large for a group, or for an event that stands in several `group:`s.
    pub fn groups_of(&self, event: usize, pmu: &str) -> impl Iterator<Item = &Group> {
        let has_it = move |group: &&Group| group.members.iter().any(|m| m.event == event);
        self.groups.iter().filter(move |group| group.pmu == pmu).filter(has_it)
    }

    /// For each group, the `<name>` of its first event that no earlier group of its PMU is named
    /// after.
    pub fn group_names(&self) -> Vec<String> {
        let mut taken = std::collections::HashSet::new();
        let name = |group: &Group| {
            let names = group.members.iter().map(|m| self.events[m.event].event.metric.clone());
            let first = &self.events[group.members[0].event].event.metric;
            let mut candidates = names.chain((2..).map(|number| format!("{first}_{number}")));
            let place = (group.pmu.clone(), self.scope_of(group));
            candidates.find(|name| taken.insert((place.clone(), name.clone()))).unwrap_or_default()
        };
        self.groups.iter().map(name).collect()
    }
}

/// `engine` is `bpf` or `perf`.
pub fn plan(
    config: &Config,
    engine: Engine,
    online: &CpuList,
    catalog: &Catalog,
) -> Result<Plan, ConfigError> {
    let cpus = Cpus::new(online, config.cpus.as_ref());
    Ok(plan_requested(&RequestedEvents::of(config, catalog)?, engine, &cpus, catalog))
}

fn plan_requested(
    requested: &RequestedEvents,
    engine: Engine,
    cpus: &Cpus,
    catalog: &Catalog,
) -> Plan {
    let arranged = |requested: &RequestedEvents| arrange::arrange(requested, engine, cpus, catalog);
    if requested.events.iter().all(|event| event.origin != Origin::Default) {
        return arranged(requested);
    }
    // The defaults make way for the other scope's list too, unless that multiplexes anyway.
    let defaults = requested.keeping(|event| event.origin == Origin::Default);
    let most_that_fit = |requested: &RequestedEvents| {
        (1..=requested::DEFAULT_HARDWARE.len()).rev().find(|&count| {
            let plan = arranged(&requested.with_default_hardware(count));
            let is_left_out =
                |event: &Planned| event.refusal == Some(Cause::HostBesideCgroups.into());
            expected_coverage(&plan, catalog).iter().all(|&share| share == 1.0)
                && !plan.events.iter().any(is_left_out)
        })
    };
    let count = most_that_fit(requested).or_else(|| most_that_fit(&defaults)).unwrap_or(1);
    arranged(&requested.with_default_hardware(count))
}
