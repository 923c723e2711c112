//! Pods of gVisor and Kata, on real cgroups that are laid out as those runtimes do it.

use crate::support::*;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
/// They take well over the time from which a sandbox is said to work.
const WORK: u64 = 50_000;

under_both_engines!(
    a_pods_work_is_under_its_name_wherever_its_runtime_does_it,
    a_pause_container_has_no_series_although_its_start_was_work,
    a_pause_container_has_none_when_its_pod_starts_again,
    a_container_without_a_series_gets_one_if_it_runs_after_all,
    a_sandbox_works_although_a_container_once_ran_in_its_own_cgroup,
    a_sandbox_works_although_it_does_little_between_two_readings,
);

/// Makes a pod's other cgroups, and returns first the one in which it works.
type Layout = fn(&Kubelet, &Pod) -> Vec<Cgroup>;

const LAYOUTS: [(&str, Layout); 6] = [
    ("gvisor-cgroupfs", |node, pod| vec![pod.cgroup.child(node.id()), node.container(pod)]),
    ("gvisor-v1", |node, pod| {
        vec![pod.cgroup.descendant(""), pod.cgroup.child(node.id()), node.container(pod)]
    }),
    ("sandbox-alone", |node, pod| alone(node, pod, format!("cri-containerd-{}.scope", node.id()))),
    ("kata", |node, pod| alone(node, pod, format!("kata_{}", node.id()))),
    ("kata-threads", |node, pod| alone(node, pod, format!("kata_{}/vcpus", node.id()))),
    ("kata-overhead", |node, pod| {
        let id = node.id();
        let overhead = node.root.descendant(&format!("kata_overhead/{id}"));
        [overhead].into_iter().chain(alone(node, pod, format!("kata_{id}"))).collect()
    }),
];

fn alone(node: &Kubelet, pod: &Pod, sandbox: String) -> Vec<Cgroup> {
    let sandbox = pod.cgroup.descendant(&sandbox);
    // Under a kubelet, the exporter has seen the sandbox long before the first link comes.
    std::thread::sleep(std::time::Duration::from_millis(50));
    node.link(pod, &node.id());
    vec![sandbox]
}

#[track_caller]
fn assert_has_work(scrape: &Scrape, pod: &str, expected: u64) {
    let series = scrape.select(FAULTS, &[("namespace", "shop"), ("pod", pod)]);
    let [(labels, count)] = series[..] else { panic!("{pod}: {series:?}") };
    assert!(!labels.contains_key("container"), "{labels:?}");
    assert_within(1.0, expected as f64, count, pod);
}

fn a_pods_work_is_under_its_name_wherever_its_runtime_does_it(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let start = |when: &str| {
        LAYOUTS.map(|(layout, make)| {
            let name = format!("{layout}-{when}");
            let pod = node.pod(&name);
            (name, make(&node, &pod), pod)
        })
    };
    let old = start("older");
    let exporter = node.start("faults", "");
    let new = start("newer");
    exporter.scrape();
    let all = || old.iter().chain(&new);
    all().for_each(|(_, cgroups, _)| spin("faults", WORK, cpus()[0], &cgroups[0]));
    let scrape = exporter.scrape();
    all().for_each(|(name, ..)| assert_has_work(&scrape, name, WORK));
    assert_eq!(scrape.value("pmu_exporter_cgroups", &[("state", "waiting")]), 0.0);

    exporter.reload(&node.config("faults, cs", ""));
    all().for_each(|(_, cgroups, _)| spin("faults", 1000, cpus()[0], &cgroups[0]));
    let names = Vec::from_iter(all().map(|(name, ..)| name.clone()));
    drop((old, new));
    node.remove_links();
    let scrape = exporter.scrape();
    names.iter().for_each(|name| assert_has_work(&scrape, name, WORK + 1000));
}

#[test]
fn a_pod_that_lives_between_two_scrapes_shows() {
    need_root!();
    let node = Kubelet::new("bpf");
    let exporter = node.start("faults", "");
    for (name, make) in LAYOUTS {
        let pod = node.pod(name);
        let cgroups = make(&node, &pod);
        exporter.catch_up();
        spin("faults", WORK, cpus()[0], &cgroups[0]);
    }
    let pod = node.pod("ordinary");
    let pause = pod.cgroup.child(node.id());
    spin("faults", WORK, cpus()[0], &pause);
    let app = node.container(&pod);
    exporter.catch_up();
    spin("faults", WORK, cpus()[0], &app);
    drop((pause, app, pod));
    let scrape = exporter.scrape();
    assert_eq!(scrape.select(FAULTS, &[("pod", "ordinary")]).len(), 1, "its pause has none");
    LAYOUTS.iter().for_each(|(name, _)| assert_has_work(&scrape, name, WORK));
}

fn a_pause_container_has_no_series_although_its_start_was_work(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let exporter = node.start("faults", "");
    let (idle, started) = (node.pod_with_container("idle"), node.pod("started"));
    let sandbox = started.cgroup.child(node.id());
    exporter.scrape();
    spin("faults", WORK, cpus()[0], &sandbox);
    let app = node.container(&started);
    exporter.catch_up();
    let hog = Task::hog(cpus()[0], &app);
    run_for(20, &[&hog]);
    for _ in 0..2 {
        assert_eq!(exporter.scrape().label_values(FAULTS, "container"), ["app", "app"]);
    }
    drop(idle);
}

/// After a reboot, the links of the pod's old containers are still there.
fn a_pause_container_has_none_when_its_pod_starts_again(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let pod = node.pod("web");
    node.link(&pod, &node.id());
    // The first counter of a cgroup on a CPU is slow to open, and its first times are inexact.
    let _service = node.root.child("a.service");
    let exporter = node.start("faults", "");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let sandbox = pod.cgroup.child(node.id());
    spin("cpu", 30, cpus()[0], &sandbox);
    assert_eq!(exporter.scrape().select(FAULTS, &[("pod", "web")]), []);
    // That is more than any start.
    spin("cpu", 250, cpus()[0], &sandbox);
    assert_has_work(&exporter.measure(|| spin("faults", WORK, cpus()[0], &sandbox)), "web", WORK);
}

fn a_container_without_a_series_gets_one_if_it_runs_after_all(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let pod = node.pod("web");
    let (sandbox, app) = (pod.cgroup.child(node.id()), node.container(&pod));
    let exporter = node.start("faults", "");
    assert_has_work(&exporter.measure(|| spin("faults", WORK, cpus()[0], &sandbox)), "web", WORK);
    let rise = exporter.measure(|| spin("faults", 5000, cpus()[0], &app));
    assert_within(1.0, 5000.0, rise.value(FAULTS, &[("container", "app")]), "its own work");
}

fn a_sandbox_works_although_a_container_once_ran_in_its_own_cgroup(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let pod = node.pod("web");
    let (sandbox, app) = (pod.cgroup.child(node.id()), node.container(&pod));
    let exporter = node.start("faults", "");
    exporter.measure(|| spin("faults", WORK, cpus()[0], &app));
    let rise = exporter.measure(|| spin("faults", WORK, cpus()[0], &sandbox));
    let of_pod = rise.select(FAULTS, &[("pod", "web")]).iter().map(|series| series.1).sum();
    assert_within(1.0, WORK as f64, of_pod, "the pod");
}

fn a_sandbox_works_although_it_does_little_between_two_readings(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let pod = node.pod("web");
    let (sandbox, _app) = (pod.cgroup.child(node.id()), node.container(&pod));
    let exporter = node.start("faults", "");
    let little = || exporter.measure(|| spin("faults", 200, cpus()[0], &sandbox));
    while sandbox.stat("cpu.stat", "usage_usec") < 10_000.0 {
        little();
    }
    let rise = little();
    let [(labels, count)] = rise.select(FAULTS, &[("pod", "web")])[..] else { panic!("{rise:#?}") };
    assert!(!labels.contains_key("container") && count >= 200.0, "{labels:?}: {count}");
}
