//! Tries a plan's groups on the kernel, which has the last word on what counts together.

use crate::host::perf::{CounterGroup, Errno, GroupKind, MANY_TURNS, OpenError, Reading};
use crate::host::probe::switched_off;
use crate::model::{Attr, Cause, CompactSort, CpuList, Event, Scope, State, Status};
use crate::plan::{Group, Member, Plan};
use crate::proof::Prover;
use crate::source::Environment;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Once trials have waited this long, the remaining groups are taken as they are.
const MOST_WAITED: Duration = Duration::from_secs(3);

/// Counters that get no room on some CPUs. Left open, they would keep the groups behind them
/// waiting; a cgroup's can stop the kernel's rotation for good.
#[derive(Clone)]
pub struct Parked {
    pub attrs: Vec<Attr>,
    pub cpus: CpuList,
}

pub struct Admitted {
    pub plan: Plan,
    pub parked: Vec<Parked>,
}

/// Leaves out the events that the kernel refuses, and splits the groups that it will not run.
pub fn admit(plan: Plan, environment: &Environment) -> Admitted {
    admit_within(MOST_WAITED, plan, environment)
}

/// For a plan of one event, which one PMU is enough to count. It waits for no counter that others
/// hold, and opens on an `isolated` CPU only where no other will do.
pub fn admit_alone(
    plan: &Plan,
    isolated: &CpuList,
    environment: &Environment,
    prover: &Prover,
) -> Result<(), State> {
    let mut refusal = plan.events[0].refusal.clone();
    for groups in plan.groups.chunk_by(|a, b| a.pmu == b.pmu) {
        let cpus =
            CpuList::from_iter(groups[0].cpus.iter().min_by_key(|&cpu| isolated.contains(cpu)));
        let groups =
            groups.iter().map(|group| Group { cpus: cpus.clone(), ..group.clone() }).collect();
        let on_one_cpu = Plan { events: plan.events.clone(), groups, cpus };
        let mut admitted = admit_within(Duration::ZERO, on_one_cpu, environment).plan;
        if let Some(cause) = admitted.groups.iter().find_map(|group| prover.refusal(group)) {
            refusal = refusal.or(Some(cause.into()));
        } else if admitted.is_placed(0) {
            return switched_off(&plan.events[0].event).map_or(Ok(()), |cause| Err(cause.into()));
        }
        refusal = refusal.or(admitted.events.remove(0).refusal);
    }
    refusal.map_or(Ok(()), Err)
}

fn admit_within(patience: Duration, mut plan: Plan, environment: &Environment) -> Admitted {
    let (mut parked, mut pinned, mut waited) = (Vec::new(), Vec::new(), Duration::ZERO);
    // Pinned groups come last, since they must leave room for all the others.
    plan.groups.order_by_key(|group| group.is_pinned);
    let mut queue = VecDeque::from(std::mem::take(&mut plan.groups));
    while let Some(mut group) = queue.pop_front() {
        let mut overflow = Group { members: Vec::new(), ..group.clone() };
        while remove_first_refusal(&mut group, &mut overflow, &mut plan, environment) {}
        if !overflow.members.is_empty() {
            overflow.members.order_by_key(|member| member.event);
            queue.push_front(overflow);
        }
        let (bundles, attrs, started) = (group.bundles(), group.attrs(), Instant::now());
        let (starved, cause) = match (group.is_hardware(), group.is_pinned) {
            (true, true) => match try_pinned(&group, &plan, environment) {
                Ok(counters) => {
                    pinned.extend(counters);
                    (CpuList::default(), Cause::HostBesideCgroups)
                }
                Err(cause) => (group.cpus.clone(), cause),
            },
            // Where the trial cannot open its counters, the source will say why.
            (true, false) if waited < patience => {
                let starved = environment.kernel.starved_cpus(&attrs, &group.cpus, MANY_TURNS);
                (starved.unwrap_or_default(), Cause::CountersHeld)
            }
            _ => (CpuList::default(), Cause::CountersHeld),
        };
        if !starved.is_empty() {
            waited += started.elapsed();
            if bundles.len() > 1 {
                let middle = bundles[bundles.len() / 2];
                let later = group.members.extract_if(.., |m| m.bundle >= middle).collect();
                queue.push_front(Group { members: later, ..group.clone() });
                queue.push_front(group);
                continue;
            }
            group.members.iter().for_each(|m| plan.refuse(m.event, cause.clone().into()));
            group.cpus = group.cpus.without(&starved);
            parked
                .extend((cause == Cause::CountersHeld).then_some(Parked { attrs, cpus: starved }));
        }
        if !group.members.is_empty() && !group.cpus.is_empty() {
            plan.groups.push(group);
        }
    }
    plan.drop_incomplete_events();
    Admitted { plan, parked }
}

/// False where the kernel refuses the group for good, or it is dead. Counters that others hold, and
/// descriptors that are short, can be there later.
pub fn may_count(event: &Event, group: &Group, environment: &Environment, prover: &Prover) -> bool {
    let Environment { kernel, errors } = environment;
    let open = |cpu| kernel.open(&group.attrs(), cpu, GroupKind::AllTasks).err();
    let is_refused = group.cpus.iter().next().and_then(open).is_some_and(|error| {
        let status = errors.explain(error.errno, group.class()).status();
        [Status::Unsupported, Status::Denied].contains(&status)
    });
    !is_refused && switched_off(event).is_none() && prover.refusal(group).is_none()
}

/// Returns the open counters of a pinned group that runs, and lets the cgroups' groups run beside it.
fn try_pinned(
    group: &Group,
    plan: &Plan,
    Environment { kernel, .. }: &Environment,
) -> Result<Vec<Box<dyn CounterGroup>>, Cause> {
    let attrs = group.attrs();
    let open = |cpu| kernel.open(&attrs, cpu, GroupKind::Pinned).ok();
    let opened: Vec<_> = group.cpus.iter().filter_map(open).collect();
    let runs = opened.iter().all(|counters| counters.read(&mut Reading::default()).is_ok());
    let of_cgroups = plan.groups.iter().filter(|other| plan.scope_of(other) == Scope::Cgroup);
    let mut rivals =
        of_cgroups.filter(|other| other.is_hardware() && other.pmu == group.pmu).peekable();
    let cause =
        if rivals.peek().is_some() { Cause::HostBesideCgroups } else { Cause::CountersHeld };
    let is_starved = |other: &Group| {
        kernel
            .starved_cpus(&other.attrs(), &other.cpus, MANY_TURNS)
            .is_ok_and(|cpus| !cpus.is_empty())
    };
    if runs && !rivals.any(is_starved) { Ok(opened) } else { Err(cause) }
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
    let Err(OpenError { index, errno }) = environment.kernel.open(&attrs, cpu, GroupKind::AllTasks)
    else {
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
        && environment.kernel.open(&with_leader, cpu, GroupKind::AllTasks).is_ok();
    if !lacks_room {
        let cause = environment.errors.explain(errno, culprit.class);
        group
            .members
            .extract_if(.., |m| uses(m))
            .for_each(|m| plan.refuse(m.event, cause.clone().into()));
    } else if group.bundles().len() > 1 {
        overflow.members.extend(group.members.extract_if(.., |m| m.bundle == culprit.bundle));
    } else {
        let remedy =
            if group.members.len() > 1 { "split the group" } else { "count its terms one by one" };
        let shortage = format!(
            "its group needs {} counters, and the kernel has room for {index}",
            attrs.len()
        );
        let cause = Cause::TooFewCounters { shortage, remedy: remedy.into() };
        group.members.drain(..).for_each(|m| plan.refuse(m.event, cause.clone().into()));
    }
    true
}
