//! Counters that others hold, and CPUs that come and go, in the emulated guest.

use crate::guest::{LOOP, assert_in_guest};
use crate::nothing_lost::while_stopped;
use crate::support::*;
use std::thread::sleep;
use std::time::Duration;

mod one_cpu {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the emulated guest"]
        groups_are_split_around_pinned_counters,
        #[ignore = "needs the emulated guest"]
        counters_that_are_pinned_later_leave_the_totals_whole,
        #[ignore = "needs the emulated guest"]
        check_predicts_the_coverage_and_the_cost,
    );

    /// The PMU ignores config2, which keeps these from sharing one counter.
    fn instructions(numbers: std::ops::Range<u32>) -> String {
        let event = |n| format!("{{event: 'armv8/event=8,config2={n}/u', name: i{n}}}");
        numbers.map(event).collect::<Vec<_>>().join(", ")
    }

    fn groups_are_split_around_pinned_counters(engine: &'static str) {
        assert_in_guest();
        let (cgroup, pinned) = (Cgroup::counted_by(engine), Pinned::counters(4));
        let events = format!("{}, {{group: [{}]}}", instructions(0..3), instructions(3..6));
        let exporter = Exporter::start(&cgroup.config(&events, ""));
        let rise = exporter.measure(|| spin("instructions", 4 * LOOP, 0, &cgroup));
        // Under `perf` the cgroup's groups leave the host no counter.
        assert_eq!(
            rise.status("i0", "host"),
            if engine == "perf" { "starved" } else { "counting" }
        );
        for scope in ["cgroup", "host"].into_iter().take(if engine == "perf" { 1 } else { 2 }) {
            for name in ["i0", "i1", "i2"] {
                assert_within(
                    2.0,
                    4.0 * LOOP as f64,
                    rise.value(&format!("pmu_{scope}_{name}_total"), &[]),
                    name,
                );
            }
            assert_eq!(rise.status("i3", scope), "starved");
            assert!(!rise.has_prefix(&format!("pmu_{scope}_i3")));
        }

        drop(pinned);
        wait_for("the starved group to be taken up", || {
            sleep(Duration::from_secs(5));
            (exporter.scrape().status("i3", "cgroup") == "counting").then_some(())
        });
        spin("instructions", 4 * LOOP, 0, &cgroup);
        let count = |name| exporter.scrape().value(&format!("pmu_cgroup_{name}_total"), &[]);
        assert_within(2.0, 4.0 * LOOP as f64, count("i3"), "once the counters are free");
        assert_within(2.0, 8.0 * LOOP as f64, count("i0"), "over both plans");
    }

    fn counters_that_are_pinned_later_leave_the_totals_whole(engine: &'static str) {
        assert_in_guest();
        let cgroup = Cgroup::counted_by(engine);
        // Under `perf` the host's own pinned group would keep the other program out.
        let host = format!("host: {{enabled: {}}}", engine != "perf");
        let exporter =
            Exporter::start(&format!("{host}\n{}", cgroup.config(&instructions(0..3), "")));
        spin("instructions", LOOP, 0, &cgroup);
        let _pinned = Pinned::counters(5);
        exporter.scrape();
        spin("instructions", 3 * LOOP, 0, &cgroup);
        let starved = exporter.scrape();
        assert_eq!(starved.status("i0", "cgroup"), "starved");
        assert!(!starved.has_prefix("pmu_cgroup_i0") && !starved.has_prefix("pmu_host_i0"));
        exporter.wait_for_log("the counters were planned anew");
        spin("instructions", 4 * LOOP, 0, &cgroup);
        let scrape = exporter.scrape();
        assert_eq!(scrape.status("i2", "cgroup"), "counting");
        assert_within(
            2.0,
            5.0 * LOOP as f64,
            scrape.value("pmu_cgroup_i2_total", &[]),
            "before and after",
        );
    }

    fn check_predicts_the_coverage_and_the_cost(engine: &'static str) {
        assert_in_guest();
        let cgroup = Cgroup::counted_by(engine);
        let config = cgroup.config(&format!("{}, cs", instructions(0..8)), "");
        let (checked, exporter) =
            (run_with(&config, &["check", "--json"]), Exporter::start(&config));
        // Under `perf` the cgroup's groups leave the host no counter.
        assert_eq!(checked.status, i32::from(engine == "perf"));
        let plan = checked.json();
        let rise = exporter.measure(|| spin("instructions", 4 * LOOP, 0, &cgroup));
        // On some kernels the BPF engine adds a clock to each of the two hardware groups.
        let unplanned = exporter.open_counters() as u64 - plan["cost"]["fds"].as_u64().unwrap();
        assert!(unplanned == 0 || (engine, unplanned) == ("bpf", 2), "{unplanned}");
        // The remainder has a series only once each group has had a turn during its work.
        spin("instructions", LOOP, 0, &Cgroup::new());
        assert_eq!(plan["cost"]["series"], crate::check::counted_series(&exporter, "/metrics"));
        let groups =
            plan["groups"].as_array().unwrap().iter().filter(|group| group["pmu"] == "armv8");
        for group in groups {
            let (scope, name) =
                (group["scopes"][0].as_str().unwrap(), group["name"].as_str().unwrap());
            let time = |which| {
                rise.value(
                    &format!("pmu_coverage_{scope}_{which}_seconds_total"),
                    &[("group", name)],
                )
            };
            assert_within(
                15.0,
                group["expected_coverage"].as_f64().unwrap(),
                time("running") / time("enabled"),
                name,
            );
        }
    }

    #[test]
    #[ignore = "needs the emulated guest"]
    fn doctor_passes_and_notices_pinned_counters() {
        assert_in_guest();
        let config = "events: [{set: ipc}]";
        let report = run_with(config, &["doctor", "--json"]).succeeded().json();
        println!("{report}");
        for name in ["pmu", "counters", "bpf", "events", "instructions", "cycles"] {
            assert_eq!(crate::doctor::check(&report, name)["result"], "ok", "{name}");
        }
        let _pinned = Pinned::counters(4);
        let report = run(&["doctor", "--json"]).succeeded().json();
        assert_eq!(
            crate::doctor::check(&report, "counters")["detail"],
            "armv8: 2 of 6 general counters are usable"
        );
    }

    #[test]
    #[ignore = "needs the emulated guest"]
    fn a_pmu_that_opens_and_counts_nonsense_is_caught() {
        assert_in_guest();
        // The stall events open here, and read 0.
        let dir = tempfile::TempDir::new().unwrap();
        std::fs::write(
            dir.path().join("portable.txt"),
            "cycles = STALL_FRONTEND\ninstructions = STALL_BACKEND",
        )
        .unwrap();
        let with_dir = || {
            let mut command = command(BINARY);
            command.arg("--event-dir").arg(dir.path());
            command
        };
        let outcome = Outcome::of(with_dir().args(["doctor", "--json"]));
        let verdict = |name| crate::doctor::check(&outcome.json(), name)["result"].clone();
        assert_eq!(["instructions", "cycles", "page-faults"].map(verdict), ["fail", "fail", "ok"]);

        let cgroup = Cgroup::new();
        let exporter = Exporter::start_as(with_dir(), &cgroup.config("cycles, STALL_BACKEND", ""));
        spin("instructions", LOOP, 0, &cgroup);
        let scrape = exporter.scrape();
        for scope in ["host", "cgroup"] {
            assert_eq!(
                ["cycles", "stall_backend"].map(|e| scrape.status(e, scope)),
                ["unsupported", "unsupported"]
            );
            assert!(!scrape.has_prefix(&format!("pmu_{scope}_")));
        }
    }

    #[test]
    #[ignore = "needs the emulated guest"]
    fn stat_shows_ipc_and_coverage() {
        assert_in_guest();
        let output = run(&["stat", "--count=1", "--by=cpu"]).succeeded().stdout;
        assert_within(1.0, 100.0, crate::stat::figure(&output, "coverage_%"), "coverage");
        // The emulated cycle counter runs on while the CPU is idle.
        let ipc =
            crate::stat::figure(&output, "instructions") / crate::stat::figure(&output, "cycles");
        assert!((crate::stat::figure(&output, "ipc") - ipc).abs() < 0.001, "{output}");
    }
}

mod two_cpus {
    use super::*;

    const HOST: &str = "pmu_host_page_faults_total";
    const CGROUP: &str = "pmu_cgroup_page_faults_total";

    under_both_engines!(
        #[ignore = "needs the emulated guest"]
        an_offline_cpu_has_no_series_and_continues_it_later,
        #[ignore = "needs the emulated guest"]
        a_cpu_that_goes_and_comes_between_two_scrapes_loses_nothing,
        #[ignore = "needs the emulated guest"]
        a_cpu_that_was_offline_at_the_start_is_counted_within_two_seconds,
    );

    fn set_online(is_online: bool) {
        std::fs::write("/sys/devices/system/cpu/cpu1/online", if is_online { "1" } else { "0" })
            .unwrap();
        sleep(Duration::from_secs(2));
    }

    fn start(engine: &'static str) -> (Cgroup, Exporter) {
        assert_in_guest();
        let cgroup = Cgroup::counted_by(engine);
        let exporter = Exporter::start(&cgroup.config("cs, faults, instructions:u", ""));
        (cgroup, exporter)
    }

    fn an_offline_cpu_has_no_series_and_continues_it_later(engine: &'static str) {
        let (cgroup, exporter) = start(engine);
        let rise = exporter.measure(|| {
            spin("faults", 10_000, 1, &cgroup);
            set_online(false);
            let offline = exporter.scrape();
            assert_eq!(offline.label_values(HOST, "cpu"), ["0"]);
            assert_within(1.0, 10_000.0, offline.value(CGROUP, &[]), "what it did before");
            set_online(true);
            spin("faults", 10_000, 1, &cgroup);
        });
        assert_within(1.0, 20_000.0, rise.value(CGROUP, &[]), "the cgroup");
        assert_within(5.0, 20_000.0, rise.value(HOST, &[("cpu", "1")]), "the CPU");
    }

    fn a_cpu_that_goes_and_comes_between_two_scrapes_loses_nothing(engine: &'static str) {
        let (cgroup, exporter) = start(engine);
        let work = || {
            spin("faults", 10_000, 1, &cgroup);
            spin("instructions", LOOP, 1, &cgroup);
        };
        let rise = exporter.measure(|| {
            work();
            // Stopped, it sees neither change until both have happened.
            while_stopped(&exporter, || [false, true].into_iter().for_each(set_online));
            sleep(Duration::from_secs(2));
            work();
        });
        assert_within(1.0, 20_000.0, rise.value(CGROUP, &[]), "the cgroup's faults");
        assert_within(5.0, 20_000.0, rise.value(HOST, &[("cpu", "1")]), "the CPU's faults");
        for (metric, labels) in [("cgroup", &[][..]), ("host", &[("cpu", "1")])] {
            let count = rise.value(&format!("pmu_{metric}_instructions_user_total"), labels);
            assert_within(2.0, 2.0 * LOOP as f64, count, metric);
        }
    }

    fn a_cpu_that_was_offline_at_the_start_is_counted_within_two_seconds(engine: &'static str) {
        assert_in_guest();
        set_online(false);
        let (cgroup, exporter) = start(engine);
        spin("faults", 10_000, 0, &cgroup);
        let before = exporter.scrape();
        set_online(true);
        spin("faults", 10_000, 1, &cgroup);
        let after = exporter.scrape();
        assert_eq!(after.label_values("pmu_cpu_info", "cpu"), ["0", "1"]);
        assert_within(1.0, 20_000.0, after.value(CGROUP, &[]), "the cgroup");
        assert_within(5.0, 10_000.0, after.value(HOST, &[("cpu", "1")]), "the new CPU");
        assert!(after.value(HOST, &[("cpu", "0")]) >= before.value(HOST, &[("cpu", "0")]));
    }
}
