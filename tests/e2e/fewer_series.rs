//! Aggregates, `host.by` and `collect[]`, and what `check` says that they save.

use crate::check::counted_series;
use crate::support::*;
use std::collections::BTreeSet;
use std::time::Duration;

const SUM: &str = "pmu_aggregate_page_faults_total";
const ONLY: &str = "aggregate: {by: [namespace, workload], only: true}";

under_both_engines!(a_rollout_adds_to_the_same_tenth_of_the_series, nested_members_count_once,);

fn a_rollout_adds_to_the_same_tenth_of_the_series(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let roll_out = |hash: &str| {
        let name = |n: usize| format!("app{}-{hash}-x2k9{}", n % 10, &"bcdfghjklm"[n / 10..][..1]);
        Vec::from_iter((0..100).map(|n| node.pod_with_container(&name(n))))
    };
    let (old, exporter) = (roll_out("7d9f8b6c54"), node.start("faults", "retention: 1s"));
    let work = |pods: &[(Pod, Cgroup)]| {
        exporter.scrape();
        pods.iter().step_by(10).for_each(|(_, app)| spin("faults", 2000, cpus()[0], app));
    };
    assert_eq!(exporter.scrape().select("pmu_cgroup_page_faults_total", &[]).len(), 100);
    exporter.reload(&node.config("faults", &format!("retention: 1s, {ONLY}")));
    work(&old);
    let before = exporter.scrape();
    assert!(!before.has_prefix("pmu_cgroup_") && before.select(SUM, &[]).len() == 10);

    let new = roll_out("f45cb9d86c");
    // These end unseen, and lose their series before the next scrape.
    work(&old);
    drop(old);
    exporter.catch_up();
    std::thread::sleep(Duration::from_millis(1200));
    work(&new);
    let after = exporter.scrape();
    assert_eq!(after.cgroups(), [100, 0, 0]);
    assert!(before.samples().keys().eq(after.samples().keys()), "no series comes or goes");
    let rise = after.since(&before);
    assert_within(1.0, 40_000.0, rise.value(SUM, &[("workload", "app0")]), "both generations");
    assert_eq!(rise.value(SUM, &[("workload", "app1")]), 0.0);

    drop(new);
    wait_for("the sums to go", || (!exporter.scrape().has_prefix("pmu_aggregate_")).then_some(()));
}

fn nested_members_count_once(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let ((_pod, app), service) = (node.pod_with_container("db-0"), node.root.child("a.service"));
    let exporter = node.start("faults", "include: ['/kubepods/**', /a.service], exclude: [/kubepods], per_cpu: true, aggregate: {by: Workload}");
    let rise = exporter.measure(|| {
        cpus().into_iter().take(2).for_each(|cpu| spin("faults", 5000, cpu, &app));
        spin("faults", 3000, cpus()[0], &service);
    });
    let sums = rise.select(SUM, &[]);
    let [(without_labels, of_service), (of_workload, of_pod)] = sums[..] else {
        panic!("{sums:?}")
    };
    assert!(without_labels.is_empty() && of_workload.keys().eq(["workload"]));
    assert_within(1.0, 5000.0 * cpus().len().min(2) as f64, of_pod, "the pod");
    assert_within(1.0, 3000.0, of_service, "the service");
}

#[test]
fn with_only_aggregates_the_waits_are_between_them() {
    need_root!();
    let node = Kubelet::new("bpf");
    let pods = ["api-0", "api-1", "hog-0"].map(|name| node.pod_with_container(name));
    let exporter = node.start("{set: contention}", ONLY);
    let tasks = pods.each_ref().map(|(_, app)| Task::hog(cpus()[0], app));
    let rise = exporter.measure(|| run_for(900, &tasks.each_ref()));
    let behind = |workload| {
        let pair = [("workload", "api"), ("behind_workload", workload)];
        rise.value("pmu_contention_wait_seconds_total", &pair)
    };
    // Both of its pods wait for as long as the hog runs, and one for as long as the other does.
    let ran = |name| rise.value("pmu_aggregate_task_clock_seconds_total", &[("workload", name)]);
    assert_within(10.0, 2.0 * ran("hog"), behind("hog"), "behind the hog");
    assert_within(10.0, ran("api"), behind("api"), "behind each other");
    assert!(rise.samples().keys().all(|(_, labels)| !labels.contains_key("pod")));
}

#[test]
fn no_two_pairs_differ_only_in_an_empty_label() {
    need_root!();
    let (node, outside) = (Kubelet::new("bpf"), Cgroup::new());
    let ((_pod, app), service) = (node.pod_with_container("api-0"), node.root.child("a.service"));
    let exporter = node.start("{set: contention}", ONLY);
    let tasks = [&app, &service, &outside].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let rise = exporter.measure(|| run_for(600, &tasks.each_ref()));
    let pairs = |scrape: &Scrape| scrape.select("pmu_contention_wait_seconds_total", &[]).len();
    assert_eq!(pairs(&rise), pairs(&exporter.scrape().without_empty_labels()));
    let of_api = |metric| rise.select(metric, &[("workload", "api")]).iter().map(|s| s.1).sum();
    let behind_others = of_api("pmu_aggregate_run_queue_wait_others_seconds_total");
    assert_within(
        5.0,
        behind_others,
        of_api("pmu_contention_wait_seconds_total"),
        "both are in it",
    );
}

#[test]
fn collect_gives_parts_that_make_up_the_whole() {
    need_root!();
    let node = Kubelet::new("bpf");
    let services = ["a.service", "b.service"].map(|name| node.root.child(name));
    let exporter = node.start("faults, {set: contention}", "aggregate: {by: unit}");
    run_for(50, &services.each_ref().map(|cgroup| Task::hog(cpus()[0], cgroup)).each_ref());
    let names = |query: &str| {
        let scrape = Scrape::parse(&exporter.get(&format!("/metrics?{query}")).1);
        BTreeSet::from_iter(scrape.samples().keys().map(|(name, _)| name.clone()))
    };
    let mut all = BTreeSet::new();
    for (group, prefixes) in [
        ("host", &["pmu_host_", "pmu_cpu_info"][..]),
        ("cgroup", &["pmu_cgroup_", "pmu_unattributed_"]),
        ("aggregate", &["pmu_aggregate_"]),
        ("contention", &["pmu_contention_"]),
        ("exporter", &["pmu_exporter_", "process_", "pmu_cpu_info"]),
    ] {
        let found = names(&format!("collect[]={group}"));
        let prefixes = [prefixes, &["pmu_event_"]].concat();
        assert!(prefixes.iter().all(|p| found.iter().any(|name| name.starts_with(p))), "{found:?}");
        assert!(found.iter().all(|name| prefixes.iter().any(|p| name.starts_with(p))), "{found:?}");
        all.extend(found);
    }
    assert_eq!(all, names(""));
    let two = names("collect%5B%5D=host&collect%5B%5D=cgroup&other=1");
    assert_eq!(two, &names("collect[]=host") | &names("collect[]=cgroup"));
    let refusal =
        "collect[]: \"cpu\" is not one of host, cgroup, uncore, aggregate, contention, exporter\n";
    assert_eq!(exporter.get("/metrics?collect[]=host&collect[]=cpu"), (400, refusal.into()));
}

#[test]
fn a_scrape_of_the_host_reads_no_cgroup_and_takes_nothing_from_one() {
    need_root!();
    let node = Kubelet::new("perf");
    let services = Vec::from_iter((0..200).map(|n| node.root.child(format!("{n}.service"))));
    let exporter = node.start("faults", "");
    let reads = |path: &str| {
        let count = || {
            let io = std::fs::read_to_string(format!("/proc/{}/io", exporter.process.child.id()));
            io.unwrap()
                .lines()
                .find_map(|l| l.strip_prefix("syscr: ")?.parse::<usize>().ok())
                .unwrap()
        };
        let before = count();
        exporter.get(path);
        count() - before
    };
    let rise = exporter.measure(|| {
        assert!(reads("/metrics") > 200 * cpus().len());
        spin("faults", 5000, cpus()[0], &services[0]);
        assert!(reads("/metrics?collect[]=host&collect[]=exporter") < 100 + cpus().len());
    });
    let faults = rise.value("pmu_cgroup_page_faults_total", &[("unit", "0.service")]);
    assert_within(1.0, 5000.0, faults, "its work");
}

#[test]
fn check_says_how_many_series_each_setting_leaves() {
    need_root!();
    let node = Kubelet::new("bpf");
    let _pods = ["api-0", "api-1", "api-2", "db-0"].map(|name| node.pod_with_container(name));
    let (config, exporter) = (node.config("faults, cs", ""), node.start("faults, cs", ""));
    let logs = ["--path.container-logs", node.links.path().to_str().unwrap()];
    let plan = run_with(&config, &[&["check", "--json"], &logs[..]].concat()).succeeded().json();
    let mut settings = Vec::new();
    for saving in plan["savings"].as_array().unwrap() {
        let (setting, mut path) = (saving["setting"].as_str().unwrap(), "/metrics".to_owned());
        exporter.reload(&match setting.split_once('.') {
            Some(("host", key)) => format!("{config}\nhost: {{{key}}}"),
            Some((_, key)) => node.config("faults, cs", key),
            None => {
                path += &format!("?{setting}");
                format!("{config} # {setting}")
            }
        });
        assert_eq!(saving["series"], counted_series(&exporter, &path), "{setting}");
        settings.push(setting);
    }
    let of_host = ["l3", "numa_node", "package", "host"].map(|by| format!("host.by: {by}"));
    let others = [&format!("cgroups.{ONLY}"), "collect[]=host", "collect[]=cgroup"];
    assert_eq!(settings, [&of_host.each_ref().map(String::as_str)[..], &others].concat());
}
