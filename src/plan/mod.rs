//! Which counters to open together, and where. Pure: nothing here touches the kernel.

mod defaults;
#[cfg(test)]
mod tests;

use crate::catalog::Catalog;
use crate::config::{Config, EventEntry, Problem};
use crate::model::*;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct ScopePlan {
    pub scope: Scope,
    pub events: Vec<Arc<Event>>,
    /// For each event, why some or all CPUs cannot count it.
    pub refusals: Vec<Option<State>>,
    pub groups: Vec<Group>,
}

/// Counters that the kernel runs together, on each of some CPUs.
#[derive(Clone, Debug)]
pub struct Group {
    pub pmu: String,
    pub cpus: CpuList,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// An index into [`ScopePlan::events`].
    pub event: usize,
    pub class: PmuClass,
    pub encoding: Encoding,
}

impl Member {
    pub fn is_hardware(&self) -> bool {
        !is_software(self.class)
    }
}

impl Group {
    /// Each counter once, hardware first, since a group lives on its leader's PMU.
    pub fn attrs(&self) -> Vec<Attr> {
        let (hardware, software): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|m| m.is_hardware());
        let mut attrs = Vec::new();
        for term in hardware.iter().chain(&software).flat_map(|member| &member.encoding.terms) {
            if !attrs.contains(&term.attr) {
                attrs.push(term.attr);
            }
        }
        attrs
    }
}

/// Resolved events that are counted over the same time.
type Entry = Vec<Arc<Event>>;

/// A plan for each scope that has events.
pub fn plan(
    config: &Config,
    engine: Engine,
    online: &CpuList,
    catalog: &Catalog,
) -> Result<Vec<ScopePlan>, Problem> {
    let cpus = online.within(config.cpus.as_ref());
    let lists = [
        (Scope::Host, config.host.enabled, &config.host.events),
        (Scope::Cgroup, config.cgroups.enabled, &config.cgroups.events),
    ];
    // Under the BPF engine the scopes share their counters.
    let copies =
        if engine == Engine::Perf && lists.iter().all(|(_, enabled, _)| *enabled) { 2 } else { 1 };
    let (mut plans, mut uncore) = (Vec::new(), Vec::<Entry>::new());
    for (scope, enabled, listed) in lists {
        let mut entries = match listed {
            Some(listed) => resolve(listed, catalog, &uncore)?,
            None => defaults::entries(scope, catalog, copies),
        };
        if !enabled {
            continue;
        }
        for entry in &mut entries {
            let is_new =
                |event: &Arc<Event>| uncore.iter().flatten().all(|e| e.metric != event.metric);
            let moved = entry.extract_if(.., |event| event.class() == PmuClass::Uncore);
            uncore.push(moved.filter(is_new).collect());
        }
        plans.push(arrange(scope, &entries, &cpus, catalog));
    }
    plans.push(arrange(Scope::Uncore, &uncore, &cpus, catalog));
    plans.retain(|plan| !plan.events.is_empty());
    Ok(plans)
}

/// Both scopes' lists feed the uncore scope, so names must not clash with `uncore` either.
fn resolve(
    listed: &[EventEntry],
    catalog: &Catalog,
    uncore: &[Entry],
) -> Result<Vec<Entry>, Problem> {
    let mut inputs = HashMap::new();
    let mut one = |request: &crate::config::EventRequest| {
        let problem = |cause| Problem { place: request.place, cause };
        let mut event = catalog.resolve(&request.event).map_err(problem)?;
        event.metric = request.name.clone().unwrap_or(event.metric);
        let clashes = |other: &&Arc<Event>| {
            event.class() == PmuClass::Uncore
                && other.metric == event.metric
                && !text::same_name(&other.name, &event.name)
        };
        let earlier = (inputs.insert(event.metric.clone(), event.input.clone()))
            .or_else(|| uncore.iter().flatten().find(clashes).map(|other| other.input.clone()));
        match earlier {
            None => Ok(Arc::new(event)),
            Some(earlier) => Err(problem(format!(
                "{:?} and {earlier:?} would both be published as {}; \
                 remove one, or rename it with {{event: ..., name: ...}}",
                event.input, event.metric
            ))),
        }
    };
    listed.iter().map(|entry| entry.iter().map(&mut one).collect()).collect()
}

fn is_software(class: PmuClass) -> bool {
    matches!(class, PmuClass::Software | PmuClass::Tracepoint)
}

/// Each entry with hardware events is a group on each PMU. Software events need no counter, so
/// the rest share one group, and one read.
fn arrange(scope: Scope, entries: &[Entry], cpus: &CpuList, catalog: &Catalog) -> ScopePlan {
    let events: Vec<_> = entries.iter().flatten().cloned().collect();
    let mut plan =
        ScopePlan { scope, refusals: vec![None; events.len()], events, groups: Vec::new() };
    let mut software = Vec::new();
    let mut next = 0;
    for entry in entries {
        let indexes: Vec<_> = (next..next + entry.len()).collect();
        next += entry.len();
        if entry.iter().all(|event| is_software(event.class())) {
            software.extend(indexes);
        } else if scope == Scope::Uncore {
            let mut seen = Vec::new();
            for target in entry.iter().flat_map(|event| &event.targets) {
                if !seen.contains(&&target.pmu) {
                    seen.push(&target.pmu);
                    plan.add_group(&target.pmu, cpus.within(target.cpus.as_ref()), &indexes);
                }
            }
        } else {
            for core in &catalog.cores {
                plan.add_group(&core.name, cpus.within(core.cpus()), &indexes);
            }
        }
    }
    plan.add_group(&PmuClass::Software.to_string(), cpus.clone(), &software);
    plan.refuse_unplaced();
    plan
}

impl ScopePlan {
    fn add_group(&mut self, pmu: &str, cpus: CpuList, events: &[usize]) {
        let mut members = Vec::new();
        for &index in events.iter().filter(|_| !cpus.is_empty()) {
            let targets = &self.events[index].targets;
            let target =
                targets.iter().find(|target| target.pmu == pmu || is_software(target.class));
            match target.map(|target| (target.class, target.encoding.clone())) {
                Some((class, Ok(encoding))) => {
                    members.push(Member { event: index, class, encoding })
                }
                Some((_, Err(state))) => self.refuse(index, state),
                None if self.scope == Scope::Uncore => {}
                None => {
                    let elsewhere = State::unsupported(format!("the PMU {pmu} does not count it"));
                    self.refuse(index, targets[0].encoding.clone().err().unwrap_or(elsewhere));
                }
            }
        }
        if !members.is_empty() {
            self.groups.push(Group { pmu: pmu.to_owned(), cpus, members });
        }
    }

    /// Keeps the first cause.
    pub fn refuse(&mut self, event: usize, state: State) {
        self.refusals[event].get_or_insert(state);
    }

    fn refuse_unplaced(&mut self) {
        for index in 0..self.events.len() {
            if self.groups.iter().flat_map(|group| &group.members).all(|m| m.event != index) {
                let reason = "`cpus` lists no online CPU on which it can be opened";
                self.refuse(index, State::new(Status::Failed, reason));
            }
        }
    }
}
