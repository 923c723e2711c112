//! Turns the requested events into groups on each PMU.

use super::packing::{self, Needs};
use super::requested::RequestedEvents;
use super::{Group, Member, Plan};
use crate::catalog::{Catalog, Core};
use crate::model::*;
use std::collections::BTreeMap;

/// By their numbers.
type Bundles = BTreeMap<usize, Vec<Member>>;

pub fn arrange(
    requested: &RequestedEvents,
    engine: Engine,
    cpus: &CpuList,
    catalog: &Catalog,
) -> Plan {
    let mut plan = Plan { events: requested.events.clone(), groups: Vec::new() };
    let mut bundle_of: Vec<_> = (0..plan.events.len()).collect();
    for group in &requested.groups {
        group.iter().for_each(|&event| bundle_of[event] = group[0]);
    }
    let sharing: &[&[Scope]] = match engine {
        Engine::Perf => &[&[Scope::Cgroup], &[Scope::Host]],
        _ => &[&[Scope::Host, Scope::Cgroup]],
    };
    for scopes in sharing {
        let in_scope = |event: &usize| scopes.contains(&requested.events[*event].scope);
        let is_hardware = |event: &usize| !requested.events[*event].event.class().is_software();
        let is_of_perf = |event: &usize| requested.events[*event].event.class().is_of_perf();
        let events = || (0..bundle_of.len()).filter(in_scope).filter(is_of_perf);
        let hardware_bundles: Vec<_> = events().filter(is_hardware).map(|n| bundle_of[n]).collect();
        let (hardware, software): (Vec<_>, Vec<_>) =
            events().partition(|&n| hardware_bundles.contains(&bundle_of[n]));
        for core in &catalog.cores {
            let cpus = cpus.within(core.cpus());
            if !cpus.is_empty() {
                let bundles = plan.bundles(&core.name, &hardware, &bundle_of);
                plan.add_core_groups(core, cpus, bundles, &requested.ratios);
            }
        }
        // Software events need no counter, so they share one group, and one read.
        let pmu = PmuClass::Software.to_string();
        let bundles = plan.bundles(&pmu, &software, &bundle_of);
        plan.add_group(&pmu, cpus, bundles.into_values().flatten().collect());
    }
    let mut groups = std::mem::take(&mut plan.groups);
    groups.sort_by_key(|group| engine == Engine::Perf && plan.scope_of(group) == Scope::Cgroup);
    plan.groups = groups;
    plan.add_uncore_groups(cpus, &bundle_of);
    for class in [PmuClass::Scheduler, PmuClass::Resctrl] {
        plan.add_observed_group(class, engine, cpus, catalog);
    }
    plan.refuse_unplaced();
    plan
}

impl Plan {
    /// Refuses the events that `pmu` cannot count.
    fn bundles(&mut self, pmu: &str, events: &[usize], bundle_of: &[usize]) -> Bundles {
        let mut bundles = Bundles::new();
        for &event in events {
            let targets = &self.events[event].event.targets;
            let target = targets.iter().find(|t| t.pmu == pmu || t.class.is_software());
            let elsewhere = || State::unsupported(format!("the PMU {pmu} does not count it"));
            match target.map(|target| (target.class, target.encoding.clone())) {
                Some((class, Ok(encoding))) => {
                    let bundle = bundle_of[event];
                    bundles.entry(bundle).or_default().push(Member {
                        event,
                        bundle,
                        class,
                        encoding,
                    });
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
        members.sort_by_key(|member| member.event);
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
        for members in bundles.into_values() {
            let needs = Needs::of(core, &members);
            if needs.is_empty() {
                without_hardware.extend(members);
            } else if needs.fit(core) {
                parts.push((needs, members));
            } else {
                let state = State::from(needs.explain(core, members.len() > 1));
                members.iter().for_each(|member| self.refuse(member.event, state.clone()));
            }
        }
        if self.groups.iter().any(|group| group.pmu == core.name && group.is_hardware()) {
            self.add_pinned_group(core, &cpus, std::mem::take(&mut parts));
        }
        // The shortest first, so that a large set does not crowd a plain ratio out.
        let mut ratios: Vec<_> = ratios.iter().collect();
        ratios.sort_by_key(|ratio| ratio.len());
        for ratio in ratios {
            for &event in ratio.iter().skip(1) {
                join(&mut parts, [ratio[0], event], core);
            }
        }
        let (needs, mut members): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let mut packed = packing::pack(&needs, core);
        packed.sort_by_key(|parts| parts.iter().min().copied());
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

    /// An uncore PMU's counters are not known, so each bundle is a group of its own.
    fn add_uncore_groups(&mut self, cpus: &CpuList, bundle_of: &[usize]) {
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
            for members in self.bundles(&pmu, &events, bundle_of).into_values() {
                if let Some(mask) = mask.as_ref().filter(|mask| **mask != usable) {
                    let cause = Cause::UnlistedCpus { pmu: pmu.clone(), cpus: mask.clone() };
                    members.iter().for_each(|m| self.refuse(m.event, cause.clone().into()));
                }
                self.add_group(&pmu, &usable, members);
            }
        }
    }

    /// The events of a class that perf does not count. They need no counter, so they are one group.
    fn add_observed_group(
        &mut self,
        class: PmuClass,
        engine: Engine,
        cpus: &CpuList,
        catalog: &Catalog,
    ) {
        let all = Vec::from_iter(0..self.events.len());
        let of_class =
            Vec::from_iter(all.iter().copied().filter(|&n| self.events[n].event.class() == class));
        let mut members = Vec::from_iter(
            self.bundles(&class.to_string(), &of_class, &all).into_values().flatten(),
        );
        let sees_both_threads = catalog.siblings.iter().flatten().all(|(&cpu, others)| {
            !cpus.contains(cpu)
                || others.iter().count() == 1 && others.iter().all(|other| cpus.contains(other))
        });
        members.retain(|member| {
            let is_sharing = member.encoding.terms[0].attr == SchedulerTime::SmtShared.attr();
            let cause = match class {
                _ if self.events[member.event].scope != Scope::Cgroup => Cause::OnlyPerCgroup,
                PmuClass::Scheduler if engine == Engine::Perf => Cause::NeedsBpfEngine,
                _ if is_sharing && !sees_both_threads => Cause::UncountedSibling,
                _ => return true,
            };
            self.refuse(member.event, cause.into());
            false
        });
        self.add_group(&class.to_string(), cpus, members);
    }

    fn refuse_unplaced(&mut self) {
        let mut is_placed = vec![false; self.events.len()];
        self.groups.iter().flat_map(|group| &group.members).for_each(|m| is_placed[m.event] = true);
        for event in (0..is_placed.len()).filter(|&event| !is_placed[event]) {
            self.refuse(event, Cause::NoListedCpu.into());
        }
    }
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
