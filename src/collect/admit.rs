//! Tries a plan's groups on the kernel, which has the last word on what counts together.

use super::Environment;
use crate::model::{Attr, State, Status};
use crate::perf::{Errno, OpenError};
use crate::plan::{Group, Member, Plan};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// After this long, groups are no longer halved until they run, but taken apart whole.
const PATIENCE: Duration = Duration::from_secs(2);

/// Leaves out the events that the kernel refuses, and splits the groups that it will not run.
pub fn admit(mut plan: Plan, environment: &Environment) -> Plan {
    let mut queue = VecDeque::from(std::mem::take(&mut plan.groups));
    let mut waited = Duration::ZERO;
    while let Some(mut group) = queue.pop_front() {
        let mut overflow = Group { members: Vec::new(), ..group.clone() };
        while remove_first_refusal(&mut group, &mut overflow, &mut plan, environment) {}
        if !overflow.members.is_empty() {
            overflow.members.sort_by_key(|member| member.event);
            queue.push_front(overflow);
        }
        let units = group.units();
        let is_splittable = units.len() > 1 && group.is_hardware();
        let started = Instant::now();
        if is_splittable
            && (waited > PATIENCE || !environment.kernel.schedules(&group.attrs(), &group.cpus))
        {
            waited += started.elapsed();
            let later =
                group.members.extract_if(.., |m| m.unit >= units[units.len() / 2]).collect();
            queue.push_front(Group { members: later, ..group.clone() });
            queue.push_front(group);
        } else if !group.members.is_empty() {
            plan.groups.push(group);
        }
    }
    plan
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
