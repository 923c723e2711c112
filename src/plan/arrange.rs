//! Turns the requested events into groups on each PMU.

use super::packing::{self, Needs};
use super::requested::RequestedEvents;
use super::{Group, Member, Plan, attrs_of};
use crate::catalog::{Catalog, Core};
use crate::model::*;
use std::collections::BTreeMap;

/// By their numbers.
type Bundles = BTreeMap<usize, Vec<Member>>;

pub struct Cpus {
    online: CpuList,
    /// Those of them that the config allows.
    listed: CpuList,
}

impl Cpus {
    pub fn new(online: &CpuList, listed: Option<&CpuList>) -> Cpus {
        Cpus { online: online.clone(), listed: online.within(listed) }
    }
}

pub fn arrange(
    requested: &RequestedEvents,
    engine: Engine,
    Cpus { online, listed: cpus }: &Cpus,
    catalog: &Catalog,
) -> Plan {
    let mut plan =
        Plan { events: requested.events.clone(), groups: Vec::new(), cpus: cpus.clone() };
    let bundles_of = bundles_of_each_event(requested);
    let sharing: &[&[Scope]] = match engine {
        Engine::Perf => &[&[Scope::Cgroup], &[Scope::Host]],
        _ => &[&[Scope::Host, Scope::Cgroup]],
    };
    for scopes in sharing {
        let in_scope = |event: &usize| scopes.contains(&requested.events[*event].scope);
        let is_hardware = |event: &usize| !requested.events[*event].event.class().is_software();
        let is_of_perf = |event: &usize| requested.events[*event].event.class().is_of_perf();
        let events = || (0..bundles_of.len()).filter(in_scope).filter(is_of_perf);
        let hardware_bundles: Vec<_> =
            events().filter(is_hardware).flat_map(|n| &bundles_of[n]).collect();
        let (hardware, software): (Vec<_>, Vec<_>) =
            events().partition(|&n| bundles_of[n].iter().any(|b| hardware_bundles.contains(&b)));
        for core in &catalog.cores {
            let cpus = cpus.within(core.cpus());
            if !cpus.is_empty() {
                let bundles = plan.bundles(&core.name, &hardware, &bundles_of);
                plan.add_core_groups(core, cpus, bundles, &requested.ratios);
            }
        }
        // Software events need no counter, so they share one group, and one read.
        let pmu = PmuClass::Software.to_string();
        let bundles = plan.bundles(&pmu, &software, &bundles_of);
        plan.add_group(&pmu, cpus, bundles.into_values().flatten().collect());
    }
    let mut groups = std::mem::take(&mut plan.groups);
    groups.order_by_key(|group| engine == Engine::Perf && plan.scope_of(group) == Scope::Cgroup);
    plan.groups = groups;
    plan.add_uncore_groups(online, cpus, &bundles_of);
    plan.drop_incomplete_events();
    plan.refuse_unplaced();
    plan
}

/// A `group:` is a bundle, and so is each event that is in none. A bundle has the number of its
/// first event, unless an earlier bundle has that.
fn bundles_of_each_event(requested: &RequestedEvents) -> Vec<Vec<usize>> {
    let mut bundles_of = vec![Vec::new(); requested.events.len()];
    let groups = requested.groups.iter().filter(|group| group.len() > 1);
    for (group, spare) in groups.zip(requested.events.len()..) {
        let bundle = if bundles_of[group[0]].is_empty() { group[0] } else { spare };
        group.iter().for_each(|&event| bundles_of[event].push(bundle));
    }
    for (event, bundles) in bundles_of.iter_mut().enumerate().filter(|(_, own)| own.is_empty()) {
        bundles.push(event);
    }
    bundles_of
}

impl Plan {
    /// Refuses the events that `pmu` cannot count.
    fn bundles(&mut self, pmu: &str, events: &[usize], bundles_of: &[Vec<usize>]) -> Bundles {
        let mut bundles = Bundles::new();
        for &event in events {
            let targets = &self.events[event].event.targets;
            let target = targets.iter().find(|t| t.pmu == pmu || t.class.is_software());
            let elsewhere = || State::unsupported(format!("the PMU {pmu} does not count it"));
            match target.map(|target| (target.class, target.encoding.clone())) {
                Some((class, Ok(encoding))) => {
                    for &bundle in &bundles_of[event] {
                        let encoding = encoding.clone();
                        let member = Member { event, bundle, class, encoding, term_of: None };
                        bundles.entry(bundle).or_default().push(member);
                    }
                }
                Some((_, Err(state))) => self.refuse(event, state),
                None => {
                    self.refuse(event, targets[0].encoding.clone().err().unwrap_or_else(elsewhere))
                }
            }
        }
        bundles
    }

    fn add_group(&mut self, pmu: &str, cpus: &CpuList, mut members: Vec<Member>) {
        members.order_by_key(|member| member.event);
        if !members.is_empty() && !cpus.is_empty() {
            self.groups.push(Group {
                pmu: pmu.to_owned(),
                cpus: cpus.clone(),
                members,
                is_pinned: false,
            });
        }
    }

    fn add_core_groups(
        &mut self,
        core: &Core,
        cpus: CpuList,
        bundles: Bundles,
        ratios: &[Vec<usize>],
    ) {
        let (mut parts, mut without_hardware) = (Vec::new(), Vec::new());
        let (mut terms, first_spare) =
            (Vec::new(), bundles.keys().max().map_or(0, |last| last + 1));
        for members in bundles.into_values() {
            let needs = Needs::of(core, &members);
            let split = || match &members[..] {
                [formula] if formula.encoding.expression.is_some() => {
                    let split = formula.clone().into_terms(first_spare + terms.len()).into_iter();
                    let split = Vec::from_iter(
                        split.map(|term| [term]).map(|t| (Needs::of(core, &t), t.into())),
                    );
                    split.iter().all(|(needs, _)| needs.fit(core)).then_some(split)
                }
                _ => None,
            };
            if needs.is_empty() {
                without_hardware.extend(members);
            } else if needs.fit(core) {
                parts.push((needs, members));
            } else if let Some(split) = split() {
                terms.extend(split);
            } else {
                let state = State::from(needs.explain(core, members.len() > 1));
                members.iter().for_each(|member| self.refuse(member.event, state.clone()));
            }
        }
        if self.groups.iter().any(|group| group.pmu == core.name && group.is_hardware()) {
            self.add_pinned_group(core, &cpus, parts.drain(..).chain(terms.drain(..)).collect());
        }
        // The shortest first, so that a large set does not crowd a plain ratio out.
        let mut ratios: Vec<_> = ratios.iter().collect();
        ratios.order_by_key(|ratio| ratio.len());
        for ratio in ratios {
            for &event in ratio.iter().skip(1) {
                join(&mut parts, [ratio[0], event], core);
            }
        }
        let (needs, mut members): (Vec<_>, Vec<_>) = parts.into_iter().chain(terms).unzip();
        let mut packed = packing::pack(&needs, core);
        packed.order_by_key(|parts| parts.iter().min().copied());
        for parts in packed {
            let members = parts.into_iter().flat_map(|n| std::mem::take(&mut members[n]));
            self.add_group(&core.name, &cpus, members.collect());
        }
        self.add_group(&core.name, &cpus, without_hardware);
    }

    /// The host's events under the `perf` engine, once the cgroups have their groups. Those run only
    /// with their cgroup, so a host's group that took turns with them would lose only busy time, and
    /// no scaling by time could be right. So it is pinned, and has only what leaves room for each.
    fn add_pinned_group(&mut self, core: &Core, cpus: &CpuList, parts: Vec<(Needs, Vec<Member>)>) {
        let of_cgroups = self.groups.iter().filter(|group| group.pmu == core.name);
        let rivals: Vec<_> = of_cgroups.map(|group| Needs::of(core, &group.members)).collect();
        let (mut pinned, mut members) = (Needs::default(), Vec::new());
        for (needs, more) in parts {
            let both = pinned.with(&needs);
            if rivals
                .iter()
                .all(|rival| core.counters.fit(&[both.demands(), rival.demands()].concat()))
            {
                pinned = both;
                members.extend(more);
            } else {
                more.iter().for_each(|m| self.refuse(m.event, Cause::HostBesideCgroups.into()));
            }
        }
        let first = self.groups.len();
        self.add_group(&core.name, cpus, members);
        self.groups[first..].iter_mut().for_each(|group| group.is_pinned = true);
    }

    /// An uncore PMU's counters are not known, so each bundle is a group of its own, unless another
    /// has all its counters.
    fn add_uncore_groups(&mut self, online: &CpuList, cpus: &CpuList, bundles_of: &[Vec<usize>]) {
        let mut by_pmu = BTreeMap::<_, (Option<CpuList>, Vec<usize>)>::new();
        for (index, planned) in
            self.events.iter().enumerate().filter(|e| e.1.scope == Scope::Uncore)
        {
            for target in &planned.event.targets {
                by_pmu
                    .entry(target.pmu.clone())
                    .or_insert((target.cpus.clone(), Vec::new()))
                    .1
                    .push(index);
            }
        }
        for (pmu, (mask, events)) in by_pmu {
            let usable = cpus.within(mask.as_ref());
            // This also joins a `group:` with a core's events, which comes once for each scope.
            for members in sharing_counters(self.bundles(&pmu, &events, bundles_of)) {
                if let Some(mask) = mask.as_ref().filter(|mask| **mask != usable) {
                    let (pmu, cpus) = (pmu.clone(), mask.clone());
                    let cause = match mask.iter().all(|cpu| online.contains(cpu)) {
                        true => Cause::UnlistedCpus { pmu, cpus },
                        false => Cause::CpumaskHasUnknownCpus { pmu, cpus },
                    };
                    members.iter().for_each(|m| self.refuse(m.event, cause.clone().into()));
                }
                self.add_group(&pmu, &usable, members);
            }
        }
    }

    fn refuse_unplaced(&mut self) {
        let mut is_placed = Vec::from_iter(self.events.iter().map(|e| e.event.declared.is_some()));
        self.groups.iter().flat_map(|group| &group.members).for_each(|m| is_placed[m.event] = true);
        for event in (0..is_placed.len()).filter(|&event| !is_placed[event]) {
            self.refuse(event, Cause::NoListedCpu.into());
        }
    }
}

/// A bundle takes in the earlier ones whose counters it has too, which costs it none.
fn sharing_counters(bundles: Bundles) -> Vec<Vec<Member>> {
    let mut groups: Vec<Vec<Member>> = Vec::new();
    for mut members in bundles.into_values() {
        let own = attrs_of(members.iter());
        let is_part =
            |group: &mut Vec<Member>| attrs_of(group.iter()).iter().all(|a| own.contains(a));
        let parts: Vec<_> = groups.extract_if(.., is_part).flatten().collect();
        let is_new = |part: &Member| members.iter().all(|member| member.event != part.event);
        members.extend(Vec::from_iter(parts.into_iter().filter(is_new)));
        groups.push(members);
    }
    groups
}

/// Makes one part of the two that hold these events, if that fits.
fn join(parts: &mut Vec<(Needs, Vec<Member>)>, events: [usize; 2], core: &Core) {
    let holder = |event| parts.iter().position(|(_, all)| all.iter().any(|m| m.event == event));
    let [Some(a), Some(b)] = events.map(holder) else { return };
    let joined = parts[a].0.with(&parts[b].0);
    if a != b && joined.fit(core) {
        let (_, members) = parts.remove(a.max(b));
        parts[a.min(b)].0 = joined;
        parts[a.min(b)].1.extend(members);
    }
}
