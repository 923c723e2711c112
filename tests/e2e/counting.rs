//! Workloads of known cost, against what the exporter publishes.

use crate::support::*;
use std::process::Command;

const FAULTS: u64 = 100_000;

under_both_engines!(
    page_faults_reach_their_cpu_their_cgroup_and_its_parent,
    cpu_time_agrees_with_cpu_stat,
    each_migration_goes_to_the_task_that_arrives,
    user_and_kernel_mode_add_up,
    a_tracepoint_counts_each_hit_beside_software_events,
    nothing_is_opened_on_an_unlisted_cpu,
);

/// The exporter's main job, for a binary from anywhere.
pub fn assert_counts_page_faults(exporter: Command, engine: &'static str) {
    let parent = Cgroup::counted_by(engine);
    let (busy, sibling) = (parent.child("busy"), parent.child("sibling"));
    let exporter = Exporter::start_as(exporter, &parent.config("page-faults", ""));
    let cpu = *cpus().last().unwrap();
    spin("faults", 0, cpu, &sibling);
    let rise = exporter.measure(|| spin("faults", FAULTS, cpu, &busy));

    let on_cpu = rise.value("pmu_host_page_faults_total", &[("cpu", &cpu.to_string())]);
    let in_cgroup = |cgroup: &Cgroup| rise.value("pmu_cgroup_page_faults_total", &cgroup.label());
    assert_within(1.0, FAULTS as f64, on_cpu, "the CPU's faults");
    assert_within(1.0, FAULTS as f64, in_cgroup(&busy), "the cgroup's faults");
    assert_within(1.0, FAULTS as f64, in_cgroup(&parent), "the parent's faults");
    assert_eq!(in_cgroup(&sibling), 0.0);
}

fn page_faults_reach_their_cpu_their_cgroup_and_its_parent(engine: &'static str) {
    need_root!();
    assert_counts_page_faults(command(BINARY), engine);
}

fn cpu_time_agrees_with_cpu_stat(engine: &'static str) {
    need_root!();
    let (cgroup, cpu) = (Cgroup::counted_by(engine), cpus()[0]);
    let exporter = Exporter::start(&cgroup.config("page-faults, task-clock, cpu-clock", ""));
    // cpu.stat leaves out what a hypervisor steals; perf's clocks cannot see it.
    let stolen = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let line = stat.lines().find(|line| line.starts_with(&format!("cpu{cpu} "))).unwrap();
        line.split(' ').nth(8).unwrap().parse::<f64>().unwrap() / 100.0
    };
    let rise = wait_for("a run that the hypervisor leaves alone", || {
        let (used, stolen_before) = (cgroup.stat("cpu.stat", "usage_usec"), stolen());
        let rise = exporter.measure(|| spin("cpu", 1000, cpu, &cgroup));
        let used = (cgroup.stat("cpu.stat", "usage_usec") - used) / 1e6;
        (stolen() - stolen_before < 0.015).then_some((rise, used))
    });
    for metric in ["pmu_cgroup_task_clock_seconds_total", "pmu_cgroup_cpu_clock_seconds_total"] {
        assert_within(3.0, rise.1, rise.0.value(metric, &cgroup.label()), metric);
    }
}

fn each_migration_goes_to_the_task_that_arrives(engine: &'static str) {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let (parent, cpus) = (Cgroup::counted_by(engine), cpus());
    let [moving, staying] = ["moving", "staying"].map(|name| parent.child(name));
    let (mover, stayer) = (Task::hog(cpus[0], &moving), Task::hog(cpus[0], &staying));
    let exporter = Exporter::start(&parent.config("cpu-migrations", ""));
    let run_on = |cpu| {
        mover.pin_to(cpu);
        let turns = mover.turns();
        run_during(&[&mover, &stayer], || {
            wait_for("a turn", || (mover.turns() > turns).then_some(()))
        });
    };
    run_on(cpus[0]);
    let rise = exporter.measure(|| (1..=40).for_each(|step| run_on(cpus[step % 2])));
    let of = |cgroup: &Cgroup| rise.value("pmu_cgroup_cpu_migrations_total", &cgroup.label());
    // Where the kernel leaves a switch out, one can go to the turn before.
    assert_within(10.0, 40.0, of(&moving), "its migrations");
    assert!(of(&staying) <= 2.0);
}

fn user_and_kernel_mode_add_up(engine: &'static str) {
    need_root!();
    let cgroup = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&cgroup.config("faults, faults:u, faults:k", "per_cpu: true"));
    let cpu = cpus()[0];
    let rise = exporter.measure(|| spin("faults", 20_000, cpu, &cgroup));
    let faults = |mode| {
        rise.value(&format!("pmu_cgroup_page_faults{mode}_total"), &[("cpu", &cpu.to_string())])
    };
    assert_within(1.0, 20_000.0, faults("_user"), "faults in user mode");
    assert_eq!(faults("_user") + faults("_kernel"), faults(""));
}

fn a_tracepoint_counts_each_hit_beside_software_events(engine: &'static str) {
    need_root!();
    need!(has_program("unshare"), "unshare");
    let cgroup = Cgroup::counted_by(engine);
    let mut with_tracefs = command("unshare");
    let script = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec \"$@\"";
    with_tracefs.args(["--mount", "sh", "-c", script, "sh", BINARY]);
    let events =
        "task-clock, sched:sched_process_exit, sched:no_such_thing, sched:sched_switch, cs";
    let exporter = Exporter::start_as(with_tracefs, &cgroup.config(events, ""));
    let rise = exporter.measure(|| (0..7).for_each(|_| spin("faults", 0, cpus()[0], &cgroup)));
    assert_eq!(rise.value("pmu_cgroup_sched_sched_process_exit_total", &cgroup.label()), 7.0);
    assert_eq!(rise.status("sched_no_such_thing", "host"), "unsupported");

    let rise = exporter.measure(|| spin("pingpong", 10_000, cpus()[0], &cgroup));
    for metric in ["pmu_cgroup_sched_sched_switch_total", "pmu_cgroup_context_switches_total"] {
        // Two a round trip, and more where the scheduler preempts.
        assert!(rise.value(metric, &cgroup.label()) >= 20_000.0, "{metric}");
    }
}

#[test]
fn host_by_chooses_the_labels_and_keeps_the_sum() {
    need_root!();
    let cgroup = Cgroup::new();
    for (by, expected) in
        [("cpu", "cpu"), ("core", "core package"), ("package", "package"), ("host", "")]
    {
        let exporter = Exporter::start(&format!("events: [faults]\nhost: {{by: {by}}}"));
        let rise = exporter.measure(|| {
            cpus()[..1]
                .iter()
                .chain(cpus().last())
                .for_each(|&cpu| spin("faults", FAULTS / 2, cpu, &cgroup))
        });
        let series = rise.select("pmu_host_page_faults_total", &[]);
        let names: Vec<_> =
            series[0].0.keys().map(String::as_str).filter(|name| *name != "core_type").collect();
        assert_eq!(names.join(" "), expected);
        assert_within(3.0, FAULTS as f64, series.iter().map(|(_, value)| value).sum(), by);
    }
}

fn nothing_is_opened_on_an_unlisted_cpu(engine: &'static str) {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let (cgroup, listed, other) = (Cgroup::counted_by(engine), cpus()[0], cpus()[1]);
    let exporter = Exporter::start(&format!("cpus: [{listed}]\n{}", cgroup.config("faults", "")));
    let rise = exporter.measure(|| spin("faults", 1000, other, &cgroup));
    assert_eq!(rise.label_values("pmu_host_page_faults_total", "cpu"), [listed.to_string()]);
    assert_eq!(rise.value("pmu_cgroup_page_faults_total", &cgroup.label()), 0.0);
    // The host's and two that watch the CPU; under `perf`, the cgroup's too.
    assert_eq!(exporter.open_counters(), if engine == "perf" { 4 } else { 3 });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_system_pmu_is_counted_per_package() {
    need_root!();
    let exporter = Exporter::start(&format!("cpus: {}\nevents: [msr/tsc/, cpu-clock]", cpus()[0]));
    let rate = || {
        let rise = exporter.measure(|| std::thread::sleep(std::time::Duration::from_millis(500)));
        assert!(!rise.has_prefix("pmu_cgroup_msr") && !rise.has_prefix("pmu_host_msr"));
        rise.value("pmu_uncore_msr_tsc_total", &[("pmu", "msr")])
            / rise.value("pmu_host_cpu_clock_seconds_total", &[])
    };
    let hertz = rate();
    assert!((0.5e9..6e9).contains(&hertz), "{hertz}");
    assert_within(5.0, hertz, rate(), "the time-stamp counter's rate");
}

#[test]
fn without_a_config_it_counts_what_it_can_and_explains_the_rest() {
    need_root!();
    let parent = Cgroup::new();
    let (service, _plain) = (parent.child("db.service"), parent.child("plain"));
    let exporter = Exporter::start_verbatim(command(BINARY), None);
    let scrape = exporter.scrape();
    assert_eq!(exporter.get("/-/ready").0, 200);
    for event in ["page_faults", "context_switches", "cpu_migrations"] {
        assert!(scrape.has_prefix(&format!("pmu_host_{event}_total")), "{event}");
    }
    let mut selected = scrape.select("pmu_cgroup_task_clock_seconds_total", &[]);
    selected.retain(|(labels, _)| labels["cgroup"].starts_with(&parent.path));
    assert_eq!(selected.len(), 1);
    assert_eq!(
        (&selected[0].0["cgroup"], selected[0].0["unit"].as_str()),
        (&service.path, "db.service")
    );

    let info = run(&["info", "--json"]).json();
    let has_pmu = info["pmus"].as_array().unwrap().iter().any(|pmu| pmu["class"] == "core");
    assert_eq!(scrape.status("cycles", "host"), if has_pmu { "counting" } else { "unsupported" });
    assert_eq!(scrape.has_prefix("pmu_host_cycles"), has_pmu);
    let lines = exporter.log_lines("event=cycles ");
    assert!(lines.len() == 1 && lines[0].contains("no PMU") != has_pmu, "{lines:?}");
}
