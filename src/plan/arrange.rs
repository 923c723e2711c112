//! Turns wishes into groups on each PMU.

use super::packing::{self, Needs};
use super::wishes::Wishes;
use super::{Group, Member, Plan};
use crate::catalog::{Catalog, Core};
use crate::model::*;
use std::collections::BTreeMap;

/// Members that are never parted, by the number that they share.
type Units = BTreeMap<usize, Vec<Member>>;

pub fn arrange(wishes: &Wishes, engine: Engine, cpus: &CpuList, catalog: &Catalog) -> Plan {
    let mut plan = Plan { events: wishes.events.clone(), groups: Vec::new() };
    let mut unit_of: Vec<_> = (0..plan.events.len()).collect();
    for group in &wishes.groups {
        group.iter().for_each(|&event| unit_of[event] = group[0]);
    }
    let sharing: &[&[Scope]] = match engine {
        Engine::Perf => &[&[Scope::Host], &[Scope::Cgroup]],
        _ => &[&[Scope::Host, Scope::Cgroup]],
    };
    for scopes in sharing {
        let in_scope = |event: &usize| scopes.contains(&wishes.events[*event].scope);
        let is_hardware = |event: &usize| !wishes.events[*event].event.class().is_software();
        let events = || (0..unit_of.len()).filter(in_scope);
        let hardware_units: Vec<_> = events().filter(is_hardware).map(|n| unit_of[n]).collect();
        let (hardware, software): (Vec<_>, Vec<_>) =
            events().partition(|&n| hardware_units.contains(&unit_of[n]));
        for core in &catalog.cores {
            let cpus = cpus.within(core.cpus());
            if !cpus.is_empty() {
                let units = plan.units(&core.name, &hardware, &unit_of);
                plan.add_core_groups(core, cpus, units, &wishes.ratios);
            }
        }
        // Software events need no counter, so they share one group, and one read.
        let pmu = PmuClass::Software.to_string();
        let units = plan.units(&pmu, &software, &unit_of);
        plan.add_group(&pmu, cpus, units.into_values().flatten().collect());
    }
    plan.add_uncore_groups(cpus, &unit_of);
    plan.refuse_unplaced();
    plan
}

impl Plan {
    /// Refuses the events that `pmu` cannot count.
    fn units(&mut self, pmu: &str, events: &[usize], unit_of: &[usize]) -> Units {
        let mut units = Units::new();
        for &event in events {
            let targets = &self.events[event].event.targets;
            let target = targets.iter().find(|t| t.pmu == pmu || t.class.is_software());
            let elsewhere = || State::unsupported(format!("the PMU {pmu} does not count it"));
            match target.map(|target| (target.class, target.encoding.clone())) {
                Some((class, Ok(encoding))) => {
                    let unit = unit_of[event];
                    units.entry(unit).or_default().push(Member { event, unit, class, encoding });
                }
                Some((_, Err(state))) => self.refuse(event, state),
                None => {
                    self.refuse(event, targets[0].encoding.clone().err().unwrap_or_else(elsewhere))
                }
            }
        }
        units
    }

    fn add_group(&mut self, pmu: &str, cpus: &CpuList, mut members: Vec<Member>) {
        members.sort_by_key(|member| member.event);
        if !members.is_empty() && !cpus.is_empty() {
            self.groups.push(Group { pmu: pmu.to_owned(), cpus: cpus.clone(), members });
        }
    }

    fn add_core_groups(&mut self, core: &Core, cpus: CpuList, units: Units, ratios: &[Vec<usize>]) {
        let (mut bundles, mut without_hardware) = (Vec::new(), Vec::new());
        for members in units.into_values() {
            let needs = Needs::of(core, &members);
            if needs.is_empty() {
                without_hardware.extend(members);
            } else if needs.fit(core) {
                bundles.push((needs, members));
            } else {
                let state = State::new(Status::Starved, needs.explain(core, members.len() > 1));
                members.iter().for_each(|member| self.refuse(member.event, state.clone()));
            }
        }
        // The shortest first, so that a large set does not crowd a plain ratio out.
        let mut ratios: Vec<_> = ratios.iter().collect();
        ratios.sort_by_key(|ratio| ratio.len());
        for ratio in ratios {
            for &event in ratio.iter().skip(1) {
                join(&mut bundles, [ratio[0], event], core);
            }
        }
        let (needs, mut members): (Vec<_>, Vec<_>) = bundles.into_iter().unzip();
        let mut packed = packing::pack(&needs, core);
        packed.sort_by_key(|bundles| bundles.iter().min().copied());
        for bundles in packed {
            let members = bundles.into_iter().flat_map(|n| std::mem::take(&mut members[n]));
            self.add_group(&core.name, &cpus, members.collect());
        }
        self.add_group(&core.name, &cpus, without_hardware);
    }

    /// An uncore PMU's counters are not known, so each unit is a group of its own.
    fn add_uncore_groups(&mut self, cpus: &CpuList, unit_of: &[usize]) {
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
            for members in self.units(&pmu, &events, unit_of).into_values() {
                if let Some(mask) = mask.as_ref().filter(|mask| **mask != usable) {
                    let reason =
                        format!("`cpus` leaves out some of CPUs {mask}, on which {pmu} counts");
                    members
                        .iter()
                        .for_each(|m| self.refuse(m.event, State::new(Status::Failed, &reason)));
                }
                self.add_group(&pmu, &usable, members);
            }
        }
    }

    fn refuse_unplaced(&mut self) {
        let mut is_placed = vec![false; self.events.len()];
        self.groups.iter().flat_map(|group| &group.members).for_each(|m| is_placed[m.event] = true);
        for event in (0..is_placed.len()).filter(|&event| !is_placed[event]) {
            let reason = "`cpus` lists no online CPU on which it can be opened";
            self.refuse(event, State::new(Status::Failed, reason));
        }
    }
}

/// Makes one bundle of those that hold two events, if that fits.
fn join(bundles: &mut Vec<(Needs, Vec<Member>)>, events: [usize; 2], core: &Core) {
    let holder = |event| bundles.iter().position(|(_, all)| all.iter().any(|m| m.event == event));
    let [Some(a), Some(b)] = events.map(holder) else { return };
    let joined = bundles[a].0.with(&bundles[b].0);
    if a != b && joined.fit(core) {
        let (_, members) = bundles.remove(a.max(b));
        bundles[a.min(b)].0 = joined;
        bundles[a.min(b)].1.extend(members);
    }
}
