//! Known counts under the kernel's Intel and AMD drivers. `tests/rigs/x86-tests` runs these on
//! emulated machines, where each event happens at a fixed rate.

use crate::support::*;

/// Long enough for a workload's start and end to be lost in it.
pub const LOOP: u64 = 50_000_000;

/// An exporter that counts `instructions` and more events, and the cgroup that it watches.
pub struct Counting {
    pub exporter: Exporter,
    pub cgroup: Cgroup,
}

impl Counting {
    /// Under `perf` the scopes would compete for the counters, so there the host is left out.
    pub fn start(engine: &'static str, events: &str) -> Counting {
        let cgroup = Cgroup::counted_by(engine);
        let exporter = Exporter::start(&Counting::config(&cgroup, engine != "perf", events));
        Counting { exporter, cgroup }
    }

    pub fn config(cgroup: &Cgroup, counts_host: bool, events: &str) -> String {
        // The two types of core have different codes, and so different rates.
        let per_cpu = format!("per_cpu: {}", X86Model::of_guest().cpu == "alderlake");
        let counted = cgroup.config(&format!("instructions, {events}"), &per_cpu);
        format!("host: {{enabled: {counts_host}}}\n{counted}")
    }

    /// What the counters gain from a loop on each CPU.
    pub fn run_loops(&self, instructions: u64) -> Scrape {
        let work = |cpu| spin("instructions", instructions, cpu, &self.cgroup);
        let rise = self.exporter.measure(|| cpus().into_iter().for_each(work));
        let counted = rise.select("pmu_cgroup_instructions_total", &[]);
        let extra = counted.iter().map(|series| series.1).sum::<f64>() / cpus().len() as f64
            - instructions as f64;
        // A process ends in the kernel, and the timer interrupts it.
        let is_plausible = (0.0..2e6 + 0.03 * instructions as f64).contains(&extra);
        assert!(is_plausible || is_multiplexed(&rise), "{extra} more than the loop: {counted:?}");
        rise
    }
}

pub fn is_multiplexed(rise: &Scrape) -> bool {
    rise.samples().iter().any(|((name, labels), enabled)| {
        let running = (name.replace("_enabled_", "_running_"), labels.clone());
        name.starts_with("pmu_coverage_") && rise.samples()[&running] < enabled * 0.999
    })
}

/// Holds each series of a core event against the instructions with the same labels, since the model
/// has a fixed rate for each code. An event that is not counted must have no series.
pub fn assert_right_or_absent(rise: &Scrape, percent: f64) {
    let model = X86Model::of_guest();
    for (of_status, _) in rise.select("pmu_event_status", &[]) {
        let [event, scope, status] = ["event", "scope", "status"].map(|l| of_status[l].as_str());
        let end = match event {
            // A cgroup need not have these.
            "cpu_limit_cores" | "cpu_weight" => continue,
            "run_queue_latency_seconds" => "count",
            _ => "total",
        };
        let series = rise.select(&format!("pmu_{scope}_{event}_{end}"), &[]);
        let has_counts = ["counting", "partial"].contains(&status);
        assert_eq!(!series.is_empty(), has_counts, "{event} of the {scope} is {status}");
        let infos = rise.select("pmu_event_info", &[("event", event), ("scope", scope)]);
        for (labels, count) in series {
            let core_type = labels
                .get("cpu")
                .map(|cpu| rise.select("pmu_cpu_info", &[("cpu", cpu)])[0].0["core_type"].as_str());
            let pmu = core_type.filter(|name| !name.is_empty()).unwrap_or("cpu");
            let Some((info, _)) = infos.iter().find(|info| info.0["pmu"] == pmu) else {
                assert!(infos.iter().all(|info| !info.0["pmu"].starts_with("cpu")), "{labels:?}");
                continue;
            };
            let instructions = (format!("pmu_{scope}_instructions_total"), labels.clone());
            let instructions = rise.samples()[&instructions] as u64;
            let expected = model.count_of_formula(&info["config"], instructions).max(0.0);
            // A difference is no more exact than the terms that it comes from.
            let size = model.count_of_formula(&info["config"].replace('-', "+"), instructions);
            assert!(
                (count - expected).abs() <= size * percent / 100.0,
                "{event} ({}) of the {scope} {labels:?}: {count}, where the model has {expected}",
                info["config"]
            );
        }
    }
}

/// The native codes behind an event that is counted per cgroup.
#[track_caller]
pub fn codes<'a>(scrape: &'a Scrape, event: &str) -> &'a str {
    assert_eq!(scrape.status(event, "cgroup"), "counting", "{event}");
    &scrape.select("pmu_event_info", &[("event", event), ("scope", "cgroup")])[0].0["config"]
}

mod any_cpu {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        a_known_loop_is_counted_on_its_cpu_and_in_its_cgroup,
        #[ignore = "needs the x86 guest"]
        the_default_events_count_without_multiplexing,
    );

    fn a_known_loop_is_counted_on_its_cpu_and_in_its_cgroup(engine: &'static str) {
        let (model, parent) = (X86Model::of_guest(), Cgroup::counted_by(engine));
        let (busy, sibling) = (parent.child("busy"), parent.child("sibling"));
        let config = parent.config_selecting("['PATH/*']", "instructions:u, branches:u", "");
        let exporter = Exporter::start(&config);
        let branches = if model.is_amd() { 0xc2 } else { 0xc4 };
        // On Alder Lake these are a core of each type.
        for cpu in cpus() {
            let rise = exporter.measure(|| spin("instructions", 2 * LOOP, cpu, &busy));
            for (name, code) in [("instructions", 0xc0), ("branches", branches)] {
                let count = |scope: &str, labels: &[(&str, &str)]| {
                    rise.value(&format!("pmu_{scope}_{name}_user_total"), labels)
                };
                let expected = model.count(code, 2 * LOOP);
                assert_within(3.0, expected, count("host", &[("cpu", &cpu.to_string())]), name);
                assert_within(0.01, expected, count("cgroup", &busy.label()), name);
                assert_eq!(count("cgroup", &sibling.label()), 0.0);
            }
        }
    }

    fn the_default_events_count_without_multiplexing(engine: &'static str) {
        let parent = Cgroup::counted_by(engine);
        let exporter = Exporter::start(&format!("cgroups: {{engine: {engine}, per_cpu: true}}"));
        let rise = Counting { exporter, cgroup: parent.child("a.service") }.run_loops(LOOP / 5);
        assert!(!is_multiplexed(&rise));
        assert_eq!(["host", "cgroup"].map(|scope| rise.status("cycles", scope)), ["counting"; 2]);
        assert_right_or_absent(&rise, 0.5);
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_trials_find_no_fault_in_a_sound_pmu_whose_counters_are_pinned_or_not() {
        let model = X86Model::of_guest();
        for pinned in [0, 10] {
            let _pinned = Pinned::counters(pinned);
            let info = run(&["info", "--json"]).succeeded().json();
            assert_eq!(info["notes"], serde_json::json!([]), "{model:?}");
        }
    }

    /// An emulator that fails this makes the kernel panic now and then, in any test.
    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_emulator_keeps_the_flags_across_a_wide_exchange() {
        assert_eq!(flags_after_wide_exchanges(), "246\n246\n");
    }
}

/// Alder Lake, where the even CPUs are P-cores.
mod hybrid {
    use super::*;
    use crate::stat_tasks::{count, totals};

    const OF_P_CORES: &str = "cpu_core/event=0x90,umask=0x10/";
    const P_CORE: usize = 0;
    const E_CORE: usize = 1;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        work_on_a_core_that_lacks_an_event_is_no_count_of_zero,
    );

    fn work_on_a_core_that_lacks_an_event_is_no_count_of_zero(engine: &'static str) {
        let (model, root) = (X86Model::of_guest(), Cgroup::new());
        let [on_e, job, _idle] = ["on_e/a", "on_p/a", "on_p/b"].map(|path| root.descendant(path));
        let exporter = Exporter::start(&format!(
            "events: [instructions, {{event: '{OF_P_CORES}', name: some}}]\n\
             host: {{enabled: false}}\n\
             cgroups: {{engine: {engine}, labels: ['^{}/(?<team>[^/]+)/[ab]$'], \
                        also_include: ['/'], aggregate: {{by: [team]}}}}",
            root.path
        ));
        let values = |scrape: &Scrape, team| {
            ["cgroup", "aggregate"].map(|scope| {
                let series = scrape.select(&format!("pmu_{scope}_some_total"), &[("team", team)]);
                series.into_iter().map(|(_, value)| value).reduce(|a, b| a + b)
            })
        };
        spin("instructions", LOOP / 5, E_CORE, &on_e);
        spin("instructions", LOOP, P_CORE, &job);
        let first = exporter.scrape();
        assert_eq!(first.status("some", "cgroup"), "partial");
        assert!(first.value("pmu_cgroup_instructions_total", &[("team", "on_e")]) > 0.0);
        assert_eq!(values(&first, "on_e"), [None; 2]);
        // With a series for `/`, the remainder has not run on a P-core either.
        assert_eq!(first.has_prefix("pmu_unattributed_instructions"), engine == "bpf");
        assert!(!first.has_prefix("pmu_unattributed_some"));
        for value in values(&first, "on_p") {
            assert_within(5.0, model.count(0x1090, LOOP), value.unwrap(), "on a P-core");
        }

        // What was counted stays, also once the only running member of the sum has no count.
        spin("instructions", LOOP / 5, E_CORE, &job);
        drop(job);
        let second = exporter.scrape();
        assert_eq!(values(&second, "on_p"), values(&first, "on_p"));
        assert_eq!(values(&second, "on_e"), [None; 2]);
    }

    #[test]
    #[ignore = "needs the x86 guest"]
    fn a_command_has_a_figure_only_if_it_has_run_where_the_event_is() {
        let (model, events) = (X86Model::of_guest(), format!("instructions,{OF_P_CORES}"));
        let [on_p, on_e] = [P_CORE, E_CORE].map(|cpu| {
            let mut stat = command("taskset");
            stat.args(["-c", &cpu.to_string(), BINARY]);
            totals(stat, &events, &["spin", "instructions", &LOOP.to_string()])
        });
        let name = "cpu_core_event_0x90_umask_0x10";
        assert_within(5.0, model.count(0x1090, LOOP), count(&on_p, name), "on a P-core");
        assert_within(5.0, LOOP as f64, count(&on_e, "instructions"), "on an E-core");
        assert!(on_e["counts"][name].is_null(), "{on_e}");
        assert!(!on_e["notes"].to_string().contains("too little of the time"), "{on_e}");
    }
}
