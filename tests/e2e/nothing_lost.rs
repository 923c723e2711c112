//! The published cgroups and the remainder add up to all that tasks did.

use crate::support::*;
use rustix::process::Signal;
use std::thread::sleep;
use std::time::Duration;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const REMAINDER: &str = "pmu_unattributed_page_faults_total";
const EVICTED: &str = "pmu_exporter_cgroups_evicted_total";
const MAP_FULL: &str = "pmu_exporter_bpf_map_full_total";

under_both_engines!(
    an_outer_cgroup_keeps_its_own_work_and_none_of_an_inner_ones,
    brief_jobs_are_in_their_own_series_or_in_the_remainder,
    a_root_that_is_made_again_is_counted_without_a_scrape,
    work_seventy_levels_down_is_counted,
    a_sum_of_ones_own_and_an_event_of_two_groups_are_whole,
);

/// Counts page faults with `root` as `/`. `more` are keys of `cgroups`.
fn start(root: &Cgroup, engine: &str, more: &str) -> Exporter {
    let cgroups = format!("engine: {engine}, root: {}, {more}", root.dir.display());
    Exporter::start(&format!("events: [faults]\nhost: {{by: host}}\ncgroups: {{{cgroups}}}"))
}

fn faults(scrape: &Scrape, cgroup: &str) -> f64 {
    scrape.value(FAULTS, &[("cgroup", cgroup)])
}

/// The host's count stands for all that tasks did. It is read a moment before the cgroups.
#[track_caller]
fn assert_adds_up(rise: &Scrape) {
    let in_cgroups: f64 = rise.select(FAULTS, &[]).iter().map(|series| series.1).sum();
    let of_host = rise.select("pmu_host_page_faults_total", &[]).into_iter().map(|series| series.1);
    assert_within(
        1.0,
        of_host.sum(),
        in_cgroups + rise.value(REMAINDER, &[]),
        "cgroups and remainder",
    );
}

fn a_sum_of_ones_own_and_an_event_of_two_groups_are_whole(engine: &'static str) {
    need_root!();
    let root = Cgroup::new();
    let (service, unselected) = (root.child("a.service"), root.child("other"));
    let events = "[{group: [faults, cs]}, '{faults,migrations}', \
                  {name: weighted, first_of: [no/such/, 3 * faults - minor-faults]}]";
    let cgroups = format!("{{engine: {engine}, root: {}}}", root.dir.display());
    let exporter = Exporter::start(&format!("events: {events}\ncgroups: {cgroups}"));
    let rise = exporter.measure(|| {
        [&service, &unselected].iter().for_each(|cgroup| spin("faults", 50_000, cpus()[0], cgroup));
    });
    assert_within(1.0, 50_000.0, faults(&rise, "/a.service"), "faults");
    assert_within(1.0, 100_000.0, rise.value("pmu_cgroup_weighted_total", &[]), "the sum");
    // The remainder has the rest of the machine's work too.
    assert!(rise.value("pmu_unattributed_weighted_total", &[]) >= 99_000.0);
}

/// As when the exporter's own CPU limit throttles it.
pub fn while_stopped<T>(exporter: &Exporter, work: impl FnOnce() -> T) -> T {
    stop_process(&exporter.process.child);
    let outcome = work();
    exporter.process.signal(Signal::CONT);
    outcome
}

#[test]
fn cgroups_that_are_made_and_made_again_while_it_is_stopped_lose_nothing() {
    need_root!();
    let root = Cgroup::new();
    let first_life = root.child("m.service");
    let exporter = start(&root, "bpf", "");
    let rise = exporter.measure(|| {
        while_stopped(&exporter, || {
            drop(first_life);
            for cgroup in ["m.service", "z.service"].map(|name| root.child(name)) {
                spin("faults", 5000, cpus()[0], &cgroup);
                std::mem::forget(cgroup);
            }
        })
    });
    for service in ["/m.service", "/z.service"] {
        assert_within(1.0, 5000.0, faults(&rise, service), service);
    }
    assert_adds_up(&rise);
}

#[test]
fn restarts_at_one_path_add_up_even_if_none_is_seen_alive() {
    need_root!();
    let root = Cgroup::new();
    let exporter = start(&root, "bpf", "");
    let restart = |_| spin("faults", 200, cpus()[0], &root.child("m.service"));
    let running = exporter.measure(|| (0..200).for_each(restart));
    let stopped = exporter.measure(|| while_stopped(&exporter, || (0..200).for_each(restart)));
    for rise in [running, stopped] {
        assert_within(2.0, 40_000.0, faults(&rise, "/m.service"), "200 lives");
    }
}

fn an_outer_cgroup_keeps_its_own_work_and_none_of_an_inner_ones(engine: &'static str) {
    need_root!();
    let root = Cgroup::new();
    let outer = root.child("a.service");
    let exporter = start(&root, engine, "");
    let rise = exporter.measure(|| {
        spin("faults", 10_000, cpus()[0], &outer);
        let inner = outer.child("x.service");
        exporter.scrape();
        spin("faults", 50_000, cpus()[0], &inner);
        spin("faults", 10_000, cpus()[0], &outer.child("not-selected"));
        assert_within(
            1.0,
            20_000.0,
            faults(&exporter.scrape(), "/a.service"),
            "beside the inner one",
        );
        drop(inner);
        spin("faults", 10_000, cpus()[0], &outer);
    });
    assert_within(1.0, 30_000.0, faults(&rise, "/a.service"), "the outer one");
    assert_within(1.0, 50_000.0, faults(&rise, "/a.service/x.service"), "the inner one");
    assert_adds_up(&rise);
}

fn brief_jobs_are_in_their_own_series_or_in_the_remainder(engine: &'static str) {
    need_root!();
    let root = Cgroup::new();
    let exporter = start(&root, engine, "");
    let job = |n| spin("faults", 1000, cpus()[0], &root.child(format!("{n}.service")));
    let rise = exporter.measure(|| {
        (0..20).for_each(job);
        while_stopped(&exporter, || (20..40).for_each(job));
    });
    assert_adds_up(&rise);
    if engine == "bpf" {
        (0..40).for_each(|n| {
            assert_within(1.0, 1000.0, faults(&rise, &format!("/{n}.service")), "a job")
        });
    } else {
        assert!(rise.value(REMAINDER, &[]) >= 20_000.0);
    }
}

#[test]
fn evicted_cgroups_are_published_and_a_service_that_restarts_meanwhile_does_not_fall() {
    need_root!();
    let root = Cgroup::new();
    let service = root.child("m.service");
    let exporter = start(&root, "bpf", "include: ['/*']");
    spin("faults", 5000, cpus()[0], &service);
    let rise = exporter.measure(|| {
        drop(service);
        spin("hop", 2500, cpus()[0], &root);
        let again = root.child("m.service");
        spin("faults", 100, cpus()[0], &again);
        std::mem::forget(again);
    });
    assert_within(5.0, 100.0, faults(&rise, "/m.service"), "its second life");
    assert_eq!((rise.value(EVICTED, &[]), rise.cgroups()), (501.0, [1, 2000, 0]));
    assert!(rise.value(REMAINDER, &[]) >= 5000.0);
    assert_adds_up(&rise);
}

#[test]
fn what_finds_no_room_in_the_bpf_map_is_in_the_remainder() {
    need_root!();
    let root = Cgroup::new();
    let exporter = start(&root, "bpf", "include: [/]");
    let rise =
        exporter.measure(|| while_stopped(&exporter, || spin("hop", 8000, cpus()[0], &root)));
    assert!(rise.value(MAP_FULL, &[]) > 0.0 && faults(&rise, "/") < 60_000.0);
    assert_adds_up(&rise);
}

fn a_root_that_is_made_again_is_counted_without_a_scrape(engine: &'static str) {
    need_root!();
    let top = Cgroup::new();
    let above = top.child("above");
    let exporter = start(&above.child("root"), engine, "");
    drop(above);
    sleep(Duration::from_millis(300));
    let above = top.child("above");
    let root = above.child("root");
    let service = root.child("a.service");
    sleep(Duration::from_secs(1));
    spin("faults", 10_000, cpus()[0], &service);
    // The scrape cannot be what finds it.
    drop(root);
    assert_within(1.0, 10_000.0, faults(&exporter.scrape(), "/a.service"), "its faults");
}

fn work_seventy_levels_down_is_counted(engine: &'static str) {
    need_root!();
    let (root, elsewhere) = (Cgroup::new(), Cgroup::new());
    let top = root.child("a.service");
    let deep = (0..70).fold(top.child("d"), |above, _| {
        let below = above.child("d");
        std::mem::forget(above);
        below
    });
    let exporters = [
        start(&root, engine, ""),
        start(&root, engine, "include: ['/*']"),
        start(&elsewhere, engine, ""),
    ];
    spin("faults", 10_000, cpus()[0], &deep);
    for exporter in &exporters[..2] {
        assert_within(1.0, 10_000.0, faults(&exporter.scrape(), "/a.service"), "the service");
    }
    for exporter in &exporters {
        assert!(exporter.scrape().select(MAP_FULL, &[]).iter().all(|series| series.1 == 0.0));
        assert_eq!(exporter.log_lines("level=warn"), [""; 0]);
    }
}

#[test]
fn idle_time_is_in_no_cgroup_and_not_in_the_remainder() {
    need_root!();
    let start = |engine, include| {
        let cgroups = format!("cgroups: {{engine: {engine}, include: [{include}]}}");
        Exporter::start(&format!("events: [task-clock]\nhost: {{by: host}}\n{cgroups}"))
    };
    let exporters = [start("bpf", "/"), start("bpf", "/absent"), start("perf", "/")];
    let metrics = ["cgroup", "unattributed", "cgroup"]
        .map(|scope| format!("pmu_{scope}_task_clock_seconds_total"));
    // Other programs may keep the machine busy, so the kernel's own figure is the measure.
    let idle_seconds = || {
        let stat = std::fs::read_to_string("/proc/stat").unwrap();
        let ticks = stat.split_whitespace().skip(4).take(2).map(|n| n.parse::<f64>().unwrap());
        ticks.sum::<f64>() / 100.0
    };
    for (exporter, metric) in exporters.iter().zip(metrics) {
        let idle_before = idle_seconds();
        let rise = exporter.measure(|| sleep(Duration::from_secs(1)));
        let idle = idle_seconds() - idle_before;
        let all = rise
            .select("pmu_host_task_clock_seconds_total", &[])
            .into_iter()
            .map(|s| s.1)
            .sum::<f64>();
        let busy = rise.value(&metric, &[]);
        println!("{metric}: {busy} busy and {idle} idle, of {all}");
        assert!((busy + idle - all).abs() < 0.2 * all);
    }
    let under_perf = exporters[2].get("/metrics").1;
    assert!(
        !under_perf.contains("pmu_unattributed_"),
        "that engine cannot tell the idle task apart"
    );
}
