//! Decides how the program gets at each counter of a plan. Pure.

use crate::catalog::{
    CONTEXT_SWITCHES, CPU_CLOCK, CPU_MIGRATIONS, TASK_CLOCK, is_fault, is_metric,
};
use crate::host::perf::bpf::Counter;
use crate::model::{Attr, Mode, Scope, TYPE_SOFTWARE, TYPE_TRACEPOINT};
use crate::plan::{Group, Plan};

/// For each counter of each of the cgroups' groups.
pub fn kinds(plan: &Plan) -> Vec<Vec<Counter>> {
    let of_cgroups = plan.of_scope(Scope::Cgroup);
    let of_group = |group: &Group| {
        let attrs = group.attrs();
        // Else the host would open the event anyway, or the CPUs without the group would count it.
        let is_alone = |whole: &Group| !whole.is_hardware() && whole.attrs().len() == attrs.len();
        let may_replace = group.cpus == plan.cpus
            && plan.groups.iter().filter(|whole| whole.pmu == group.pmu).all(is_alone);
        attrs.iter().map(|attr| kind(attr, group, may_replace)).collect()
    };
    of_cgroups.groups.iter().map(of_group).collect()
}

fn kind(attr: &Attr, group: &Group, may_replace: bool) -> Counter {
    let has_it = |member: &&crate::plan::Member| member.encoding.attrs().any(|own| own == *attr);
    // Only `slots` is no event's term.
    let Some(member) = group.members.iter().find(has_it) else { return Counter::Hardware };
    match (attr.kind, attr.config[0]) {
        // Reading `slots` updates all top-down metrics.
        (_, code) if is_metric(code) && member.encoding.leader == Some(group.attrs()[0]) => {
            Counter::Follower
        }
        _ if member.is_hardware() => Counter::Hardware,
        // Beside hardware events, it runs only while they do.
        (TYPE_SOFTWARE, CPU_CLOCK | TASK_CLOCK) if group.is_hardware() => Counter::Asked,
        (TYPE_SOFTWARE, CPU_CLOCK | TASK_CLOCK) => Counter::Clock,
        (TYPE_SOFTWARE, CONTEXT_SWITCHES) if may_replace && attr.mode == Mode::All => {
            Counter::Switches
        }
        (TYPE_SOFTWARE, CPU_MIGRATIONS) => Counter::Migrations,
        (TYPE_SOFTWARE, code) if is_fault(code) => Counter::KeptOfTasks,
        (TYPE_SOFTWARE | TYPE_TRACEPOINT, _) => Counter::Kept,
        _ => Counter::Asked,
    }
}

/// A tracepoint may fire in a timer's handler, which leaves no other trace.
pub fn is_still_in_sleep(plan: &Plan) -> bool {
    let groups = plan.of_scope(Scope::Cgroup).groups;
    let mut software = groups.iter().flat_map(|g| &g.members).filter(|m| !m.is_hardware());
    software.all(|member| member.encoding.attrs().all(|attr| attr.kind == TYPE_SOFTWARE))
}

/// What is opened for a group. The kernel's own event for switches would add a third to the hook's cost,
/// so a dummy keeps its place.
pub fn to_open(attrs: &[Attr], kinds: &[Counter], has_run_queue: bool) -> Vec<Attr> {
    let is_replaced = |kind| has_run_queue && kind == Counter::Switches;
    let each = attrs.iter().zip(kinds);
    each.map(|(attr, &kind)| if is_replaced(kind) { Attr::dummy() } else { *attr }).collect()
}
