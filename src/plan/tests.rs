use super::*;
use crate::testing::Fixture;

/// Each group as `pmu cpus: events`.
fn groups(plan: &ScopePlan) -> Vec<String> {
    let describe = |group: &Group| {
        let names: Vec<_> =
            group.members.iter().map(|m| plan.events[m.event].metric.as_str()).collect();
        format!("{} {}: {}", group.pmu, group.cpus, names.join(" "))
    };
    plan.groups.iter().map(describe).collect()
}

#[test]
fn software_events_share_a_group_and_a_listed_group_stays_whole() {
    let yaml = "cpus: 1-2,9\nevents: [cs, cycles, {group: [task-clock, branches, r1]}, faults]";
    let plans = Fixture::skylake().plan(yaml).unwrap();
    let expected = [
        "cpu 1-2: cycles",
        "cpu 1-2: task_clock_seconds branches r1",
        "software 1-2: context_switches page_faults",
    ];
    assert_eq!(groups(&plans[0]), expected);
    assert_ne!(plans[0].groups[1].attrs()[0].kind, TYPE_SOFTWARE, "hardware leads");
}

#[test]
fn default_events_are_dropped_from_the_end_where_they_would_multiplex() {
    let hardware = |fixture: &Fixture, yaml| groups(&fixture.plan(yaml).unwrap()[0])[0].clone();
    let fixture = Fixture::skylake();
    assert_eq!(hardware(&fixture, ""), "cpu 0-3: cycles instructions branch_misses llc_misses");
    assert_eq!(
        hardware(&fixture, "cgroups: {engine: perf}"),
        "cpu 0-3: cycles instructions branch_misses"
    );
    fixture.write("proc/sys/kernel/nmi_watchdog", "1");
    assert_eq!(hardware(&fixture, "cgroups: {engine: perf}"), "cpu 0-3: cycles instructions");
}

#[test]
fn an_event_of_one_core_type_is_refused_on_the_other() {
    let plans = Fixture::alder_lake().plan("events: [cycles, cpu_core/event=1/]").unwrap();
    assert_eq!(
        groups(&plans[0]),
        ["cpu_atom 2-3: cycles", "cpu_core 0-1: cycles", "cpu_core 0-1: cpu_core_event_1"]
    );
    assert_eq!(plans[0].refusals.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn uncore_events_open_once_per_package_and_never_per_cgroup() {
    let fixture = Fixture::skylake().with_memory_controllers();
    let plans = fixture.plan("events: [cs, {event: imc/cas_count_read/, name: read}]").unwrap();
    assert_eq!(plans.iter().map(|plan| plan.events.len()).collect::<Vec<_>>(), [1, 1, 1]);
    assert_eq!(groups(&plans[2]), ["uncore_imc_0 0,2: read", "uncore_imc_1 0,2: read"]);
}

#[test]
fn two_events_with_one_metric_name_are_an_error() {
    let fixture = Fixture::skylake().with_memory_controllers();
    let across_scopes = "host: {events: [{event: imc/event=1/, name: x}]}\n\
                         cgroups: {events: [{event: imc/event=2/, name: x}]}";
    for yaml in [
        "events: [cs, context-switches]",
        "events: [cycles, {event: cs, name: cycles}]",
        across_scopes,
    ] {
        assert!(fixture.plan(yaml).unwrap_err().contains("would both be published as"), "{yaml}");
    }
}

#[test]
fn a_cpu_list_without_an_online_cpu_is_a_status() {
    let plans = Fixture::skylake().plan("cpus: 64\nevents: [cs]").unwrap();
    assert!(plans[0].groups.is_empty());
    assert_eq!(plans[0].refusals[0].as_ref().unwrap().status, Status::Failed);
}
