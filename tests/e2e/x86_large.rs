//! The default events in 1,000 cgroups, on a machine of `tests/rigs/x86-tests` with two packages and many CPUs.
//! All CPUs share one clock, on which an instruction takes a nanosecond, so each time is the work of them all.

use crate::support::*;
use std::time::{Duration, Instant};

const CGROUPS: usize = 1000;
/// What `spin hop` makes in each.
const FAULTS: f64 = 10.0;
const MEBIBYTE: f64 = (1 << 20) as f64;

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let (started, outcome) = (Instant::now(), work());
    println!("{what}: {:.1} ms", 1e3 * started.elapsed().as_secs_f64());
    outcome
}

fn sum(scrape: &Scrape, metric: &str) -> f64 {
    scrape.select(metric, &[]).iter().map(|series| series.1).sum()
}

#[test]
#[ignore = "needs the x86 guest"]
fn every_cgroup_is_counted_on_every_cpu() {
    let parent = Cgroup::new();
    parent.enable("memory");
    let memory = MemoryCgroup::new(1024).unwrap();
    let children = Vec::from_iter((0..CGROUPS).map(|number| parent.child(number.to_string())));
    let config = format!("cgroups: {{include: ['{}/*']}}", parent.path);
    let exporter = timed("start", || Exporter::start_as(memory.command(BINARY.as_ref()), &config));
    let read = |what| timed(what, || exporter.get("/metrics").1);
    let before = exporter.scrape();
    read("a scrape after none ran");

    cpus().into_iter().for_each(|cpu| spin("hop", CGROUPS as u64, cpu, &parent));
    let text = read("a scrape after all ran on each CPU");
    let rise = Scrape::parse(&text).since(&before);
    println!("{} series, {} descriptors", rise.samples().len(), exporter.descriptors().len());
    let least = FAULTS * cpus().len() as f64;
    for (labels, faults) in rise.select("pmu_cgroup_page_faults_total", &[]) {
        assert!((least..2.0 * least).contains(&faults), "{faults} in {labels:?}");
    }
    // Each has had one brief turn on a CPU, and those came faster than the budget allows.
    let seen = rise.select("pmu_cgroup_instructions_total", &[]).len();
    println!("{seen} cgroups have hardware counts");
    assert!(seen >= CGROUPS * 95 / 100 || cpus().len() < 64);
    let of_tasks =
        |event| ["cgroup", "unattributed"].map(|s| sum(&rise, &format!("pmu_{s}_{event}_total")));
    assert_eq!(
        of_tasks("page_faults").iter().sum::<f64>(),
        sum(&rise, "pmu_host_page_faults_total")
    );
    assert_within(0.1, 2.0 * of_tasks("instructions")[0], of_tasks("cycles")[0], "cycles");
    assert_eq!(rise.value("pmu_exporter_bpf_map_full_total", &[]), 0.0);

    let last = cpus().pop().unwrap();
    let pair = [&children[0], &children[CGROUPS - 1]];
    let switch = || finish(start_spin("pingpong", 3000, last, &pair));
    let (in_table, ()) = (switch(), drop(exporter.scrape()));
    let before = exporter.scrape();
    spin("hop", CGROUPS as u64, last, &parent);
    let pair = [&children[CGROUPS - 2], pair[1]];
    let in_shared_map = finish(start_spin("pingpong", 3000, last, &pair));
    println!("a switch: {} ns, and in the shared map {} ns", in_table.trim(), in_shared_map.trim());
    let rise = exporter.scrape().since(&before);
    for cgroup in pair {
        let of = |event| rise.value(&format!("pmu_cgroup_{event}_total"), &cgroup.label());
        assert_within(
            5.0,
            1e9 * of("task_clock_seconds"),
            of("instructions"),
            "a cgroup in the shared map",
        );
    }

    timed("reload", || exporter.reload(&format!("host: {{by: package}}\n{config}")));
    let packages = exporter.measure(|| spin("faults", 10_000, last, &children[0]));
    // The exporter has faults of its own, on either package.
    let faults = |package| packages.value("pmu_host_page_faults_total", &[("package", package)]);
    assert!(faults("0") < 10_000.0 && (10_000.0..15_000.0).contains(&faults("1")));
    let estimate =
        run_with(&config, &["check", "--json", "--no-measure"]).json()["cost"]["memory_bytes"]
            .as_f64();
    let (charged, estimate) = (memory.peak_mib(), estimate.unwrap() / MEBIBYTE);
    println!("{charged:.1} MiB charged, {estimate:.1} MiB estimated");
    assert!(charged <= estimate);
}

/// The model's second package takes half as much again as the first.
#[test]
#[ignore = "needs the x86 guest"]
fn each_package_has_its_own_energy() {
    let exporter = Exporter::start("events: [energy-package-joules]\ncgroups: {enabled: false}");
    let started = Instant::now();
    let rise = exporter.measure(|| std::thread::sleep(Duration::from_secs(2)));
    let seconds = started.elapsed().as_secs_f64();
    let series = rise.select("pmu_uncore_energy_package_joules_total", &[]);
    assert_eq!(series.len(), 2);
    for ((labels, joules), (package, watts)) in series.into_iter().zip([("0", 100.0), ("1", 150.0)])
    {
        assert_eq!(labels["package"], package);
        assert_within(3.0, watts, joules / seconds, "watts");
    }
}
