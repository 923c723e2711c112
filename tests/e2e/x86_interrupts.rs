//! How often a scrape interrupts another CPU, on `tests/rigs/x86-tests`' machines. CPU 1 must be
//! isolated, or the scheduler would call on it too.

use crate::support::*;
use std::time::Duration;

const SCRAPES: u32 = 20;

/// The calls that other CPUs have made on CPU 1.
fn calls() -> f64 {
    let all = std::fs::read_to_string("/proc/interrupts").unwrap();
    let line = all.lines().find(|line| line.trim_start().starts_with("CAL:")).unwrap();
    line.split_whitespace().nth(2).unwrap().parse().unwrap()
}

/// With the default events. It and this thread stay on CPU 0.
fn start(cgroup: &Cgroup) -> Exporter {
    pin_this_thread(0);
    Exporter::start(&format!("cgroups: {{engine: bpf, include: ['{}']}}", cgroup.path))
}

fn calls_in_a_scrape(exporter: &Exporter, path: &str) -> f64 {
    let scrape = || {
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(exporter.get(path).0, 200);
    };
    scrape();
    let before = calls();
    (0..SCRAPES).for_each(|_| scrape());
    let each = (calls() - before) / f64::from(SCRAPES);
    println!("{path}: {each} calls");
    each
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_scrape_interrupts_a_busy_cpu_once() {
    let cgroup = Cgroup::new();
    let hog = Task::hog(1, &cgroup);
    let exporter = start(&cgroup);
    for path in ["/metrics", "/metrics?collect[]=host"] {
        let calls = run_during(&[&hog], || calls_in_a_scrape(&exporter, path));
        assert!((1.0..1.3).contains(&calls));
    }
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_sleeping_cpu_is_not_woken_and_loses_nothing() {
    let cgroup = Cgroup::new();
    let exporter = start(&cgroup);
    let of_cpu = [("cpu", "1")];
    let rise = exporter.measure(|| {
        // The kernel's own threads wake it now and then.
        assert!(calls_in_a_scrape(&exporter, "/metrics") < 0.5);
        assert!(exporter.scrape().value("pmu_host_instructions_total", &of_cpu) > 0.0);
        spin("faults", 10_000, 1, &cgroup);
    });
    assert_within(1.0, 10_000.0, rise.value("pmu_cgroup_page_faults_total", &[]), "the cgroup");
    assert_within(2.0, 10_000.0, rise.value("pmu_host_page_faults_total", &of_cpu), "the CPU");
}

#[test]
#[ignore = "needs the x86 guest"]
fn the_clock_of_a_sleeping_cpu_goes_on_and_so_do_the_waits_that_began_there() {
    let cgroup = Cgroup::counted_by("bpf");
    pin_this_thread(0);
    let exporter = Exporter::start(&cgroup.config("cpu-clock, kernel-wait", ""));
    let over_a_while = |series: &str, labels: &[(&str, &str)]| {
        let rise = exporter.measure(|| std::thread::sleep(Duration::from_millis(200)));
        rise.value(series, labels) / rise.value("pmu_host_cpu_clock_seconds_total", &[("cpu", "0")])
    };
    assert!(calls_in_a_scrape(&exporter, "/metrics") < 0.5);
    for _ in 0..3 {
        assert_within(
            1.0,
            1.0,
            over_a_while("pmu_host_cpu_clock_seconds_total", &[("cpu", "1")]),
            "the clock",
        );
    }
    let _blocked = Task::threads("hangers", 1, 1, &cgroup);
    for _ in 0..3 {
        assert_within(
            1.0,
            1.0,
            over_a_while("pmu_cgroup_kernel_wait_seconds_total", &[]),
            "the wait",
        );
    }
}
