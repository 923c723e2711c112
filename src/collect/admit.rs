//! Tries a plan's groups on the kernel, which has the last word on what counts together.

use super::Environment;
use super::survey::starvation;
use crate::model::{Attr, CpuList, State, Status};
use crate::perf::{Errno, MANY_TURNS, OpenError};
use crate::plan::{Group, Member, Plan};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Once trials have waited this long, the remaining groups are taken as they are.
const PATIENCE: Duration = Duration::from_secs(3);

/// Counters that get no room on some CPUs. Left open, they would keep the groups behind them
/// waiting; a cgroup's can stop the kernel's rotation for good.
pub struct Parked {
    pub attrs: Vec<Attr>,
    pub cpus: CpuList,
}

/// Leaves out the events that the kernel refuses, and splits the groups that it will not run.
pub fn admit(mut plan: Plan, environment: &Environment) -> (Plan, Vec<Parked>) {
    let mut parked = Vec::new();
    let mut queue = VecDeque::from(std::mem::take(&mut plan.groups));
    let mut waited = Duration::ZERO;
    while let Some(mut group) = queue.pop_front() {
        let mut overflow = Group { members: Vec::new(), ..group.clone() };
        while remove_first_refusal(&mut group, &mut overflow, &mut plan, environment) {}
        if !overflow.members.is_empty() {
            overflow.members.sort_by_key(|member| member.event);
            queue.push_front(overflow);
        }
        let (units, attrs, started) = (group.units(), group.attrs(), Instant::now());
        let starved = match group.is_hardware() && waited < PATIENCE {
            true => environment.kernel.starved_cpus(&attrs, &group.cpus, MANY_TURNS),
            false => CpuList::default(),
        };
        if !starved.is_empty() {
            waited += started.elapsed();
            if units.len() > 1 {
                let later =
                    group.members.extract_if(.., |m| m.unit >= units[units.len() / 2]).collect();
                queue.push_front(Group { members: later, ..group.clone() });
                queue.push_front(group);
                continue;
            }
            group.members.iter().for_each(|member| plan.refuse(member.event, starvation()));
            group.cpus = group.cpus.iter().filter(|&cpu| !starved.contains(cpu)).collect();
            parked.push(Parked { attrs, cpus: starved });
        }
        if !group.members.is_empty() && !group.cpus.is_empty() {
            plan.groups.push(group);
        }
    }
    (plan, parked)
}

/// Takes the first counter that does not open out of `group`. Returns whether there was one.
fn remove_first_refusal(
    group: &mut Group,
    overflow: &mut Group,
    plan: &mut Plan,
    environment: &Environment,
) -> bool {
    let attrs = group.attrs();
    let Some(cpu) = group.cpus.iter().next().filter(|_| !attrs.is_empty()) else { return false };
    let Err(OpenError { index, errno }) = environment.kernel.open(&attrs, cpu, None) else {
        return false;
    };
    let uses = |member: &Member| member.encoding.attrs().any(|attr| attr == attrs[index]);
    let Some(culprit) = group.members.iter().find(|member| uses(member)).cloned() else {
        return false;
    };
    let with_leader: Vec<Attr> = culprit
        .encoding
        .leader
        .into_iter()
        .filter(|l| *l != attrs[index])
        .chain([attrs[index]])
        .collect();
    let lacks_room = index > 0
        && errno == Errno::INVAL
        && environment.kernel.open(&with_leader, cpu, None).is_ok();
    if !lacks_room {
        let state = environment.circumstances.explain(errno, culprit.class);
        group.members.extract_if(.., |m| uses(m)).for_each(|m| plan.refuse(m.event, state.clone()));
    } else if group.units().len() > 1 {
        overflow.members.extend(group.members.extract_if(.., |m| m.unit == culprit.unit));
    } else {
        let remedy =
            if group.members.len() > 1 { "split the group" } else { "count its terms one by one" };
        let reason = format!(
            "its group needs {} counters, and the kernel has room for {index}; {remedy}",
            attrs.len()
        );
        group
            .members
            .drain(..)
            .for_each(|m| plan.refuse(m.event, State::new(Status::Starved, &reason)));
    }
    true
}
