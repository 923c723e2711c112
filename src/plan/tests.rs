use super::*;
use crate::testing::{Fixture, catalog_of, config, seeded};
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Each group as `pmu cpus: type:config[:config1] ...`, in the order in which it is opened.
fn opened(plan: &Plan) -> Vec<String> {
    let attr = |attr: Attr| match attr.config {
        [config, 0, ..] => format!("{}:{config:x}", attr.kind),
        [config, config1, ..] => format!("{}:{config:x}:{config1:x}", attr.kind),
    };
    let describe = |group: &Group| {
        format!(
            "{} {}: {}",
            group.pmu,
            group.cpus,
            Vec::from_iter(group.attrs().into_iter().map(attr)).join(" ")
        )
    };
    plan.groups.iter().map(describe).collect()
}

fn opened_for(fixture: &Fixture, events: &str) -> Vec<String> {
    opened(&fixture.plan(&format!("events: [{events}]")).unwrap())
}

fn refusal<'a>(plan: &'a Plan, metric: &str) -> &'a State {
    plan.events.iter().find(|e| e.event.metric == metric).unwrap().refusal.as_ref().unwrap()
}

#[test]
fn two_socket_sapphire_rapids() {
    let fixture = Fixture::sapphire_rapids().with_watchdog();
    assert_eq!(
        opened_for(&fixture, "{set: ipc}, {set: topdown}, {set: energy}, memory-read-bytes"),
        [
            "cpu 0-3: 4:400 4:3c 4:c0 4:8000 4:8100 4:10ad 4:8200 4:8300",
            "power 0,2: 30:2",
            "uncore_imc_0 0,2: 20:304",
            "uncore_imc_1 0,2: 21:304",
        ]
    );
    assert_eq!(opened_for(&fixture, "topdown-retiring"), ["cpu 0-3: 4:400 4:8000"], "slots leads");
    // These five can use only the first four of the eight counters.
    let choosy = "L1D.REPLACEMENT, L2_RQSTS.MISS, MEM_LOAD_RETIRED.L1_HIT, MEM_LOAD_RETIRED.L2_HIT, MEM_LOAD_RETIRED.L3_HIT";
    assert_eq!(opened_for(&fixture, choosy).len(), 2);
    assert_eq!(
        opened_for(&fixture, "'0x12a:0x10001', '0x12a:0x10002', '0x12a:0x10004'"),
        ["cpu 0-3: 4:12a:10001 4:12a:10002", "cpu 0-3: 4:12a:10004"],
        "there are two offcore registers"
    );
    let unit = fixture.catalog().resolve("energy-package-joules").unwrap().unit;
    assert_eq!(unit.counts_per_unit, 2f64.powi(32));
}

#[test]
fn alder_lake() {
    let plan = Fixture::alder_lake().plan("events: [cycles, PAPI_BR_CN, PAPI_L2_ICM, cs]").unwrap();
    assert_eq!(
        opened(&plan),
        ["cpu_atom 2-3: 10:3c 10:7ec4", "cpu_core 0-1: 4:3c 4:11c4 4:2424", "software 0-3: 1:3"]
    );
    assert!(refusal(&plan, "l2i_cache_misses").reason().contains("alderlake (cpu_atom) has no"));
}

#[test]
fn big_little_arm() {
    let files = |cpus| [("cpus", cpus), ("format/event", "config:0-15")];
    let fixture = Fixture::new("").pmu("armv8_cortex_a55", 8, &files("0-1")).pmu(
        "armv8_cortex_a76",
        9,
        &files("2-3"),
    );
    for (cpu, midr) in ["0x412fd050", "0x412fd050", "0x414fd0b0", "0x414fd0b0"].iter().enumerate() {
        fixture
            .write(&format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), midr);
    }
    let plan = fixture.plan("events: [cycles, PAPI_SYC_INS]").unwrap();
    assert_eq!(
        opened(&plan),
        ["armv8_cortex_a55 0-1: 8:11", "armv8_cortex_a76 2-3: 9:11 9:7c 9:7d 9:7e"]
    );
    assert!(refusal(&plan, "barrier_instructions").reason().contains("cortex-a55"));
}

#[test]
fn zen_4() {
    let fixture = Fixture::zen4().with_watchdog();
    assert_eq!(
        opened_for(&fixture, "{set: topdown}, {set: memory-bandwidth}, 'amd_l3/event=4,umask=1/'"),
        [
            "cpu 0-3: 4:76 4:c1 4:7aa 4:1000001a0 4:100001ea0",
            "amd_l3 0-3: 11:104",
            "amd_umc_0 0: 12:10a 12:20a",
            "amd_umc_1 2: 13:10a 13:20a",
        ]
    );
    assert_eq!(
        fixture.catalog().resolve("memory-read-bytes").unwrap().unit.counts_per_unit,
        1.0 / 64.0
    );
    assert_eq!(opened_for(&fixture, "PAPI_FP_OPS, r1, r2, r4").len(), 1);
    assert_eq!(
        opened_for(&fixture, "PAPI_FP_OPS, r1, r2, r4, r5").len(),
        2,
        "FLOPs take two counters"
    );
    let plan = fixture.plan("cpus: 0-2\nevents: [amd_l3/event=4/]").unwrap();
    assert!(
        refusal(&plan, "amd_l3_event_4").reason().contains("`cpus` leaves out some of CPUs 0-3")
    );
    for mask in ["0,64", "64"] {
        fixture.write("sys/bus/event_source/devices/amd_l3/cpumask", mask);
        let plan = fixture.plan("events: [amd_l3/event=4/]").unwrap();
        let reason = refusal(&plan, "amd_l3_event_4").reason();
        assert!(reason.contains("this host lacks") && !reason.contains("`cpus`"), "{reason}");
    }
}

#[test]
fn graviton_3() {
    let fixture = Fixture::graviton3();
    assert_eq!(
        opened(&fixture.plan("").unwrap()),
        ["armv8 0-3: 8:11 8:8 8:22 8:37", "software 0-3: 1:2 1:3 1:4 1:1"]
    );
    assert_eq!(
        opened_for(&fixture, "{set: topdown}, {set: ipc}"),
        ["armv8 0-3: 8:11 8:3f 8:3a 8:3b 8:10 8:3e 8:3d", "armv8 0-3: 8:11 8:8"]
    );
}

#[test]
fn a_virtual_machine_with_two_counters() {
    let fixture = Fixture::virtual_machine(2);
    assert_eq!(opened(&fixture.plan("").unwrap())[0], "cpu 0-3: 4:3c 4:c0");
    assert_eq!(opened(&fixture.plan("cgroups: {engine: perf}").unwrap())[0], "cpu 0-3: 4:3c");
    let plan = fixture.plan("events: [cycles, branches, {set: branches}, {set: ipc}]").unwrap();
    assert_eq!(opened(&plan), ["cpu 0-3: 4:3c 4:c0", "cpu 0-3: 4:c4 4:c5"]);
    assert_eq!(expected_coverage(&plan, &fixture.catalog()), [0.5, 0.5]);

    let plan = fixture.plan("events: [{group: [cycles, instructions, branches]}]").unwrap();
    let (status, reason) = (&refusal(&plan, "cycles").status, refusal(&plan, "cycles").reason());
    assert!(plan.groups.is_empty() && *status == Status::Starved);
    assert!(reason.contains("needs 3 counters, and cpu has 2 general and 0 fixed"), "{reason}");
    assert_eq!(
        opened_for(&Fixture::virtual_machine(8), "{set: topdown}"),
        ["cpu 0-3: 4:1a4 4:2c2 4:19c 4:2a4 4:10ad"],
        "a guest has no top-down metrics"
    );
}

#[test]
fn smt_changes_skylakes_counters_and_formula() {
    let mut fixture = Fixture::skylake();
    assert_eq!(
        opened_for(&fixture, "PAPI_L1_DCM, PAPI_L1_ICM, PAPI_L2_LDM, PAPI_L2_STM, PAPI_L2_ICM")
            .len(),
        2
    );
    assert_eq!(opened_for(&fixture, "topdown-slots"), ["cpu 0-3: 4:3c"]);
    fixture.processor.general_counters = Some(8);
    assert_eq!(
        opened_for(&fixture, "PAPI_L1_DCM, PAPI_L1_ICM, PAPI_L2_LDM, PAPI_L2_STM, PAPI_L2_ICM")
            .len(),
        1
    );
    fixture.write("sys/devices/system/cpu/smt/active", "1");
    fixture.write("sys/bus/event_source/devices/cpu/format/any", "config:21");
    assert_eq!(
        opened_for(&fixture, "topdown-slots"),
        ["cpu 0-3: 4:3c 4:23c 4:13c 4:2c2 4:10e 4:20010d 4:19c"]
    );
}

#[test]
fn level_2_takes_no_more_counters_than_level_1_on_sapphire_rapids() {
    let metrics = "4:8000 4:8100 4:10ad 4:8200 4:8300 4:8600 4:8500 4:8700 4:8400";
    let plan = plan(
        &config("events: [{set: topdown-l2}]"),
        Engine::Bpf,
        &"0".parse().unwrap(),
        &catalog_of("spr"),
    );
    assert_eq!(opened(&plan.unwrap()), [format!("cpu 0: 4:400 {metrics}")]);
}

#[test]
fn only_a_formula_that_fits_in_no_group_is_spread_over_several() {
    for (cpu, groups, spread) in
        [("zen4", 4, 0), ("icelakex", 3, 0), ("neoverse-v3", 2, 0), ("skx", 4, 6)]
    {
        let config = config("events: [{set: topdown-l2}]\ncgroups: {enabled: false}");
        let plan = plan(&config, Engine::Bpf, &"0".parse().unwrap(), &catalog_of(cpu)).unwrap();
        let spans = |event: &usize| plan.groups_of(*event, &plan.groups[0].pmu).count() > 1;
        let found = (plan.groups.len(), (0..plan.events.len()).filter(spans).count());
        assert_eq!(found, (groups, spread), "{cpu}: {:#?}", opened(&plan));
        let names = std::collections::HashSet::<_>::from_iter(plan.group_names());
        assert_eq!(names.len(), groups, "each has coverage series of its own");
    }
    let listed = "events: [{group: [topdown-memory-bound-slots, cycles]}]";
    let plan = Fixture::skylake().plan(listed).unwrap();
    assert!(refusal(&plan, "cycles").reason().contains("split the group"));
}

#[test]
fn an_event_may_stand_in_two_groups() {
    let events = "{group: [instructions, llc-misses]}, {group: [instructions, branch-misses]}";
    let on = |counters| opened_for(&Fixture::virtual_machine(counters), events);
    assert_eq!(on(3), ["cpu 0-3: 4:c0 4:412e 4:c5"]);
    assert_eq!(on(2), ["cpu 0-3: 4:c0 4:412e", "cpu 0-3: 4:c0 4:c5"]);
    let fixture = Fixture::sapphire_rapids();
    assert_eq!(opened_for(&fixture, "r1, '{r1,r2}', r2"), ["cpu 0-3: 4:1 4:2"]);
    let mixed = opened_for(&fixture, "{group: [r1, energy-package-joules]}");
    assert_eq!(mixed, ["cpu 0-3: 4:1", "power 0,2: 30:2"]);
    assert!(fixture.plan("events: [{group: [r1, r1]}]").unwrap_err().contains("both be published"));
}

#[test]
fn the_scopes_share_counters_under_bpf_and_the_host_has_what_is_left_under_perf() {
    let (fixture, events) =
        (Fixture::skylake(), "host: {events: [r1, r2, r3]}\ncgroups: {events: [r3, r4]");
    let coverage = |plan| expected_coverage(plan, &fixture.catalog());
    let shared = fixture.plan(&format!("{events}}}")).unwrap();
    assert_eq!(
        (opened(&shared), coverage(&shared)),
        (vec!["cpu 0-3: 4:1 4:2 4:3 4:4".into()], vec![1.0])
    );
    assert_eq!(opened(&shared.of_scope(Scope::Cgroup)), ["cpu 0-3: 4:3 4:4"]);

    let apart = fixture.plan(&format!("{events}, engine: perf}}")).unwrap();
    assert_eq!(opened(&apart), ["cpu 0-3: 4:1 4:2", "cpu 0-3: 4:3 4:4"]);
    assert_eq!((apart.groups[0].is_pinned, coverage(&apart)), (true, vec![1.0, 1.0]));
    assert_eq!(apart.events[2].refusal, Some(Cause::HostBesideCgroups.into()));
}

#[test]
fn first_fit_is_improved_on() {
    // Taken largest first, 3 + 3 + 2 + 2 + 2 + 2 would need three groups of seven.
    let mut next = 0..;
    let mut group = |size| {
        format!(
            "{{group: [{}]}}",
            Vec::from_iter(next.by_ref().take(size).map(|n| format!("r{n:x}c4"))).join(", ")
        )
    };
    let events = [3, 3, 2, 2, 2, 2].map(&mut group).join(", ");
    assert_eq!(opened_for(&Fixture::virtual_machine(7), &events).len(), 2);
}

#[test]
fn software_events_share_a_group_unless_a_listed_group_holds_them() {
    let plan = Fixture::skylake()
        .plan("cpus: 1-2,9\nevents: [cs, {group: [task-clock, branches]}, faults]")
        .unwrap();
    assert_eq!(opened(&plan), ["cpu 1-2: 4:c4 1:1", "software 1-2: 1:3 1:2"]);
}

#[test]
fn the_default_set_never_multiplexes() {
    let hardware = |fixture: &Fixture, yaml| opened(&fixture.plan(yaml).unwrap()).remove(0);
    let (fixture, perf) = (Fixture::skylake(), "cgroups: {engine: perf}");
    assert_eq!(hardware(&fixture, ""), "cpu 0-3: 4:3c 4:c0 4:c5 4:412e");
    assert_eq!(hardware(&fixture, perf), "cpu 0-3: 4:3c 4:c0 4:c5");
    assert_eq!(
        hardware(&fixture, "cgroups: {events: [r1, r2, r3]}"),
        "cpu 0-3: 4:3c 4:c0 4:c5 4:1 4:2 4:3"
    );
    assert_eq!(hardware(&fixture.with_watchdog(), perf), "cpu 0-3: 4:3c 4:c0");
    for cpu in [
        "core2",
        "nehalem",
        "graniterapids",
        "alderlake",
        "k8",
        "zen2",
        "zen6",
        "graviton2",
        "ampereone",
    ] {
        for engine in [Engine::Bpf, Engine::Perf] {
            let catalog = catalog_of(cpu);
            let plan = plan(&config(""), engine, &"0".parse().unwrap(), &catalog).unwrap();
            assert!(expected_coverage(&plan, &catalog).iter().all(|&share| share == 1.0), "{cpu}");
        }
    }
}

#[test]
fn uncore_events_are_never_counted_per_cgroup() {
    let plan = Fixture::sapphire_rapids().plan("cgroups: {events: [cs, {set: energy}]}").unwrap();
    assert_eq!([Scope::Cgroup, Scope::Uncore].map(|s| plan.of_scope(s).events.len()), [1, 2]);
    assert!(refusal(&plan, "energy_dram_joules").reason().contains("power/energy-ram/"));
}

#[test]
fn two_events_with_one_metric_name_are_an_error() {
    let fixture = Fixture::skylake().with_memory_controllers();
    let across_scopes = "host: {events: [{event: imc/event=1/, name: x}]}\n\
                         cgroups: {events: [{event: imc/event=2/, name: x}]}";
    for yaml in [
        "events: [cs, context-switches]",
        "events: [{set: ipc}, {event: cs, name: cycles}]",
        "events: [{set: time}, {event: cs, name: run_queue_latency_seconds_count}]",
        "events: [{event: cpu-weight, name: run_queue_latency_seconds_sum}, run-queue-latency]",
        across_scopes,
    ] {
        assert!(fixture.plan(yaml).unwrap_err().contains("would both be published as"), "{yaml}");
    }
    assert!(fixture.plan("events: [{set: top}]").unwrap_err().contains("the sets are ipc, "));
}

#[test]
fn a_cpu_list_without_an_online_cpu_is_a_status() {
    let plan = Fixture::skylake().plan("cpus: 64\nevents: [cs]").unwrap();
    assert!(plan.groups.is_empty() && refusal(&plan, "context_switches").status == Status::Failed);
}

/// Tries every assignment of `masks` to distinct counters, apart from how the planner does it.
fn can_be_seated(masks: &[u64], taken: u64) -> bool {
    let Some((first, rest)) = masks.split_first() else { return true };
    (0..64).map(|n| 1 << n).any(|bit| first & bit & !taken != 0 && can_be_seated(rest, taken | bit))
}

#[test]
fn no_plan_exceeds_its_counters_or_parts_what_belongs_together() {
    let catalogs = ["skx", "spr", "zen4", "alderlake", "neoverse-v2", "k8"].map(catalog_of);
    let names = [
        "cycles",
        "instructions",
        "ref-cycles",
        "branches",
        "PAPI_L1_TCM",
        "PAPI_L2_DCM",
        "PAPI_TLB_TL",
        "PAPI_FP_OPS",
        "PAPI_BR_PRC",
        "llc-misses",
        "offcore-demand-reads",
        "topdown-retiring-slots",
        "topdown-memory-bound-slots",
        "faults",
    ];
    let entries = prop::collection::vec(prop::collection::vec(select(names.to_vec()), 1..4), 1..7);
    let sets = prop::sample::subsequence(crate::catalog::set_names(), 0..3);
    let host = Fixture::new("").host();
    let cases = ProptestConfig { cases: 96, ..seeded() };
    proptest!(cases, |(cpu: Index, entries in entries, sets in sets, engine in select(vec![Engine::Bpf, Engine::Perf]))| {
        let groups = entries.iter().enumerate().map(|(entry, events)| {
            let members = events.iter().enumerate().map(|(n, e)| format!("{{event: {e}, name: g{entry}_{n}}}"));
            format!("{{group: [{}]}}", Vec::from_iter(members).join(", "))
        });
        let items = Vec::from_iter(groups.chain(sets.iter().map(|set| format!("{{set: {set}}}"))));
        let catalog = cpu.get(&catalogs);
        let config = config(&format!("cpus: 0\nevents: [{}]", items.join(", ")));
        let plan = crate::source::plan(&config, engine, &host, catalog).unwrap();

        for group in &plan.groups {
            for member in &group.members {
                let opened = Vec::from_iter(plan.groups_of(member.event, &group.pmu).flat_map(Group::attrs));
                prop_assert!(member.whole().terms.iter().all(|term| opened.contains(&term.attr)));
            }
        }
        for core in &catalog.cores {
            let mut group_of = std::collections::HashMap::new();
            for (index, group) in plan.groups.iter().enumerate().filter(|(_, g)| g.pmu == core.name) {
                let hardware = group.attrs().into_iter().filter(|attr| attr.kind != TYPE_SOFTWARE);
                let demands = hardware.map(|attr| core.demand(&attr));
                let masks = Vec::from_iter(demands.flat_map(|d| vec![d.counters; 1 + usize::from(d.is_pair)]));
                let bit = |c: &crate::catalog::Counter| 1 << (c.index + 32 * u32::from(c.kind == CounterKind::Fixed));
                let free: u64 = core.counters.all.iter().filter(|c| c.disposition == Disposition::Free).map(bit).sum();
                prop_assert!(can_be_seated(&masks, !free & ((1 << 48) - 1)));
                let whole = group.members.iter().filter(|member| member.term_of.is_none());
                for Planned { scope, event, .. } in whole.map(|m| &plan.events[m.event]) {
                    let entry = event.metric.strip_prefix('g').and_then(|rest| rest.split_once('_'));
                    let key = (*scope, entry.map_or(event.metric.as_str(), |(entry, _)| entry));
                    prop_assert_eq!(*group_of.entry(key).or_insert(index), index);
                }
            }
        }
        for (index, planned) in plan.events.iter().enumerate() {
            prop_assert!(plan.is_placed(index) || planned.refusal.is_some());
        }
    });
}
