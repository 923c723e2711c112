//! Machines on which sysfs or the tables claim more than can be counted. Each module is for the
//! line of `tests/rigs/x86-tests` that names it.

use crate::support::*;
use crate::x86::{Counting, LOOP, assert_right_or_absent, codes, is_multiplexed};

/// Counts the events in one group, and holds what is published against the model.
/// Most tests use `perf`, since the emulator takes long to load the BPF program.
fn counted(engine: &'static str, events: &str) -> (Scrape, Exporter) {
    let counting = Counting::start(engine, events);
    let rise = counting.run_loops(LOOP / 5);
    assert!(!is_multiplexed(&rise));
    assert_right_or_absent(&rise, 0.5);
    (rise, counting.exporter)
}

#[track_caller]
fn assert_unsupported(scrape: &Scrape, exporter: &Exporter, events: &str, cause: &str) {
    for event in events.split(' ') {
        assert_eq!(scrape.status(event, "cgroup"), "unsupported", "{event}");
        let lines = exporter.log_lines(&format!("event={event} "));
        assert!(lines.iter().any(|line| line.contains(cause)), "{event}: {lines:?}");
    }
}

fn notes() -> String {
    run(&["info", "--json"]).succeeded().json()["notes"].to_string()
}

fn is_available(event: &str) -> bool {
    let listed = run(&["events", event, "--available", "--json"]).json();
    listed.as_array().unwrap().iter().any(|entry| entry["name"] == event)
}

/// A virtual machine whose CPUID marks the cache's two events as missing.
mod partial_pmu {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn without_a_config_llc_misses_has_no_series() {
        let parent = Cgroup::new();
        let (cgroup, exporter) = (parent.child("a.service"), Exporter::start(""));
        let rise = Counting { exporter, cgroup }.run_loops(LOOP / 5);
        assert_right_or_absent(&rise, 0.5);
        let statuses = ["llc_misses", "branch_misses"].map(|event| rise.status(event, "host"));
        assert_eq!(statuses, ["unsupported", "counting"]);
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn no_spelling_of_a_missing_event_is_counted() {
        let events = "r412e, 'cpu/event=0x2e,umask=0x4f,cmask=1/', LONGEST_LAT_CACHE.MISS, \
                      cache-misses, LLC-loads, PAPI_L2_TCM, PAPI_L1_DCM";
        let (rise, exporter) = counted("perf", events);
        let missing = "r412e cpu_event_0x2e_umask_0x4f_cmask_1 longest_lat_cache_miss \
                       cache_misses llc_loads l2_cache_misses";
        assert_unsupported(&rise, &exporter, missing, "CPUID says");
        assert_eq!(codes(&rise, "l1d_cache_misses"), "0x151");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_commands_agree_with_the_server() {
        let resolved = run(&["resolve", "llc-misses", "--json"]);
        assert_eq!((resolved.status, &resolved.json()[0]["status"]), (1, &"unsupported".into()));
        let plan = run(&["check", "--json"]).json();
        assert_eq!(plan["problems"][0]["event"], "llc_misses", "{plan}");
        assert!(!is_available("llc-misses") && is_available("branch-misses"));
        assert!(notes().contains("LONGEST_LAT_CACHE.MISS"));
        let report = run(&["doctor", "--json"]).succeeded().json();
        let verdict = |name| crate::doctor::check(&report, name)["result"].clone();
        assert_eq!(["pmu", "instructions"].map(verdict), ["warn", "ok"], "{report}");
    }
}

/// A virtual machine whose CPUID is complete, and whose hypervisor lets only some events through.
mod filtered_pmu {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn events_that_would_read_zero_are_left_out() {
        let (rise, exporter) = counted("perf", "{set: cache}, {set: branches}");
        assert_unsupported(&rise, &exporter, "l1d_cache_misses", "only architectural");
        assert_unsupported(&rise, &exporter, "branches", "stays at 0");
        assert_eq!(["llc_misses", "branch_misses"].map(|e| codes(&rise, e)), ["0x412e", "0xc5"]);
        assert!(!is_available("l1d-cache-misses") && notes().contains("hypervisor answers 0"));
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn first_of_passes_over_what_can_never_count_and_waits_for_held_counters() {
        let too_large = Vec::from_iter((1..=12).map(|n| format!("cpu/event=0xc5,cmask={n}/")));
        let too_large = too_large.join(" + ");
        let entries = format!("branches, '{too_large}', branch-misses, page-faults");
        let config = |more| {
            format!(
                "events: [{{name: x, first_of: [{entries}]}}, {more}]\n\
                     cpus: 0\ncgroups: {{enabled: false}}"
            )
        };
        let exporter = Exporter::start(&config("cs"));
        let assert_taken = |status| {
            let scrape = exporter.scrape();
            assert_eq!(scrape.status("x", "host"), status);
            let infos = scrape.select("pmu_event_info", &[("event", "x")]);
            assert!(infos.iter().all(|(labels, _)| labels["config"] == "0xc5"), "{infos:?}");
        };
        assert_taken("counting");
        // The trials now find nothing, so `branches` seems sound.
        let pinned = Pinned::counters(10);
        exporter.reload(&config("faults"));
        assert_taken("starved");
        drop(pinned);
        exporter.reload(&config("cs"));
        assert_taken("counting");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_schedulers_statistics_have_a_series_only_while_the_kernel_keeps_them() {
        const METRIC: &str = "pmu_host_sched_sched_stat_sleep_total";
        X86Model::of_guest();
        let set = |value| std::fs::write("/proc/sys/kernel/sched_schedstats", value).unwrap();
        if !std::path::Path::new("/sys/kernel/tracing/events").exists() {
            let mount = ["-t", "tracefs", "none", "/sys/kernel/tracing"];
            Outcome::of(command("mount").args(mount)).succeeded();
        }
        let config = "events: [sched:sched_stat_sleep, sched:sched_stat_runtime]\n\
                      host: {by: host}\ncgroups: {enabled: false}";
        let exporter = Exporter::start(config);
        let assert_off = || {
            let scrape = exporter.scrape();
            let status = |name| scrape.status(&format!("sched_sched_stat_{name}"), "host");
            assert_eq!(["sleep", "runtime"].map(status), ["unsupported", "counting"]);
            assert!(!scrape.has_prefix(METRIC));
        };
        let is_listed = |name: &str| {
            let list = run(&["events", "sched_stat", "--component", "tracepoint", "--json"]);
            let list = list.succeeded().json();
            let entry = list.as_array().unwrap().iter().find(|entry| entry["name"] == name);
            entry.expect(name)["available"] == true
        };
        assert_off();
        assert!(is_listed("sched:sched_stat_runtime") && !is_listed("sched:sched_stat_sleep"));
        let plan = run_with(config, &["check"]);
        assert!(plan.status == 1 && plan.stdout.contains("sched_schedstats"), "{}", plan.stdout);
        set("1");
        assert!(is_listed("sched:sched_stat_sleep"));
        let rise = exporter.measure(|| std::thread::sleep(std::time::Duration::from_millis(200)));
        set("0");
        assert!(rise.value(METRIC, &[]) >= 2e8);
        assert_off();
    }
}

/// Granite Rapids under a kernel that is older than it.
mod generic_driver {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        only_what_any_counter_can_take_is_counted,
    );

    fn only_what_any_counter_can_take_is_counted(engine: &'static str) {
        let sets = "{set: ipc}, {set: cache}, {set: tlb}";
        let (rise, exporter) =
            counted(engine, &format!("{sets}, FRONTEND_RETIRED.DSB_MISS, PAPI_BR_CN, ref-cycles"));
        let restricted = "l1d_cache_misses l1i_cache_misses tlb_data_misses tlb_instruction_misses";
        assert_unsupported(&rise, &exporter, restricted, "does not know this CPU");
        assert_unsupported(&rise, &exporter, "frontend_retired_dsb_miss", "without its config1");
        let free = ["cycles", "llc_misses", "l2_cache_misses", "conditional_branches"];
        assert_eq!(free.map(|event| codes(&rise, event)), ["0x3c", "0x412e", "0x4f2e", "0x11c4"]);
        assert_eq!(codes(&rise, "ref_cycles"), "0x300");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn top_down_comes_from_general_counters() {
        assert_eq!(codes(&counted("perf", "{set: topdown}").0, "topdown_slots"), "0x1a4");
        assert!(notes().contains("generic_arch_v5+"));
    }
}

/// Alder Lake under a kernel that has one PMU for both types of core.
mod mixed_cores {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn one_types_codes_are_not_used_on_the_other() {
        let (rise, exporter) = counted("perf", "{set: branches}, PAPI_BR_CN");
        assert_unsupported(&rise, &exporter, "conditional_branches", "two types of core");
        assert_eq!(codes(&rise, "branch_misses"), "0xc5");
    }
}

/// Ice Lake as a virtual machine, under Linux 5.10.
mod old_kernel {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn metrics_that_sysfs_lists_and_the_guest_lacks_give_way_to_general_counters() {
        assert!(std::fs::exists("/sys/bus/event_source/devices/cpu/events/slots").unwrap());
        let (rise, exporter) = counted("perf", "{set: topdown}, slots, topdown-retiring");
        assert_eq!(codes(&rise, "topdown_slots"), "0x1a4");
        assert_eq!(codes(&rise, "topdown_backend_bound_slots"), "0x2a4 + 5 * 0x104010d");
        assert_unsupported(&rise, &exporter, "slots", "fixed counter 3");
        assert_unsupported(&rise, &exporter, "topdown_retiring", "top-down metric");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn auto_falls_back_to_perf_and_counts_right() {
        let (rise, exporter) = counted("auto", "cycles, run-queue-wait");
        assert_eq!(rise.label_values("pmu_exporter_engine_info", "engine"), ["perf"]);
        assert_eq!(codes(&rise, "cycles"), "0x3c");
        assert_unsupported(&rise, &exporter, "run_queue_wait_seconds", "Linux 5.11 or later");
    }
}

/// Skylake with SMT, on bare metal and as a virtual machine.
mod skylake_smt {
    use super::*;

    /// The machine's rates make the thread retire three operations in each cycle. That is more
    /// than Intel's half of the core's slots, as a thread can while its sibling is stalled.
    #[test]
    #[ignore = "needs the x86 guest"]
    fn top_down_is_counted_and_retiring_stays_below_the_slots() {
        let rise = Counting::start("perf", "{set: topdown}").run_loops(3 * LOOP);
        assert_right_or_absent(&rise, 5.0);
        let count = |name| rise.value(&format!("pmu_cgroup_topdown_{name}_total"), &[]);
        // 6,000 retire, 500 more are issued, and recovery and the front end lose about 300.
        assert_within(3.0, 6000.0 / 6800.0, count("retiring_slots") / count("slots"), "retiring");
        let recovery = if X86Model::of_guest().is_vm { "4 * 0x10d" } else { "2 * 0x20010d" };
        let expected = format!("0x10e - 0x2c2 + {recovery}");
        assert_eq!(codes(&rise, "topdown_bad_speculation_slots"), expected);
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn a_formula_that_needs_several_groups_is_listed_as_available() {
        const EVENT: &str = "topdown-memory-bound-slots";
        let exporter = Exporter::start(&format!("events: [{EVENT}]\ncgroups: {{enabled: false}}"));
        assert_eq!(exporter.scrape().status("topdown_memory_bound_slots", "host"), "counting");
        let found = exporter.get(&format!("/api/v1/search?q={EVENT}")).1;
        let found: serde_json::Value = serde_json::from_str(&found).unwrap();
        assert!(found["events"][0]["available"] == true && is_available(EVENT), "{found}");
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn any_thread_is_offered_only_where_it_opens() {
        let is_vm = X86Model::of_guest().is_vm;
        let info = run(&["info", "--json"]).json();
        assert_eq!(info["pmus"][0]["capabilities"].to_string().contains("any"), !is_vm, "{info}");
        assert_eq!(run(&["resolve", "CPU_CLK_UNHALTED.THREAD_P_ANY"]).status, i32::from(is_vm));
    }

    /// The machine's rates are those of 1, 10, 20, 30 and 40 instructions of the five widths.
    #[test]
    #[ignore = "needs the x86 guest"]
    fn floating_point_operations_fit_on_four_counters() {
        let (rise, _) = counted("perf", "fp-operations");
        let count = |name| rise.value(&format!("pmu_cgroup_{name}_total"), &[]);
        let in_a_thousand = 1000.0 * count("fp_operations") / count("instructions");
        assert_within(
            0.1,
            f64::from(1 + 2 * 10 + 4 * 20 + 8 * 30 + 16 * 40),
            in_a_thousand,
            "FLOPs",
        );
    }
}

mod old_energy_unit {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_memorys_energy_is_absent_under_every_name_and_the_packages_is_counted() {
        let names = "{set: energy}, {name: by_name, event: power/energy-ram/}, {name: by_code, event: power/event=3/}";
        let exporter = Exporter::start(&format!("events: [{names}]"));
        let scrape = exporter.scrape();
        for (labels, _) in scrape.select("pmu_event_status", &[]) {
            let is_of_package = labels["event"].starts_with("energy_package");
            assert_eq!(labels["status"] == "counting", is_of_package, "{labels:?}");
        }
        assert_eq!(exporter.log_lines("would count a quarter of it").len(), 3);
    }
}
