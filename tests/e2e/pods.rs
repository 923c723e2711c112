//! Pod labels, on real cgroups laid out as a kubelet does. `tests/deploy` has the real kubelet.

use crate::support::*;
use inotify::{Inotify, WatchMask};
use std::process::Command;
use tempfile::TempDir;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
pub const UID: &str = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9";
const APP: [(&str, &str); 3] = [("namespace", "shop"), ("pod", "web-0"), ("container", "app")];

under_both_engines!(
    a_late_name_leaves_no_twin_and_the_sandbox_has_no_series,
    a_restarted_container_adds_to_its_pod_and_keeps_its_names,
    the_hosts_cgroups_are_found_from_inside_a_cgroup_namespace,
);

pub struct Node {
    pod: Cgroup,
    pub top: Cgroup,
    pub links: TempDir,
}

impl Node {
    pub fn new(engine: &'static str) -> Node {
        let top = Cgroup::counted_by(engine);
        Node { pod: top.child(format!("pod{UID}")), top, links: TempDir::new().unwrap() }
    }

    pub fn container(&self, digit: &str) -> Cgroup {
        self.pod.child(digit.repeat(64))
    }

    /// Its target does not exist, as in the exporter's pod.
    pub fn link(&self, digit: &str) {
        let link = self.links.path().join(format!("web-0_shop_app-{}.log", digit.repeat(64)));
        std::os::unix::fs::symlink(format!("/absent/shop_web-0_{UID}/app/{digit}.log"), link)
            .unwrap();
    }

    /// With the default selection.
    fn start(&self, mut command: Command) -> Exporter {
        command.arg("--path.container-logs").arg(self.links.path());
        Exporter::start_as(command, &self.top.config_selecting("null", "faults", ""))
    }

    fn series(&self, scrape: &Scrape) -> usize {
        let paths = scrape.label_values(FAULTS, "cgroup");
        paths.iter().filter(|path| path.starts_with(&self.top.path)).count()
    }
}

fn a_late_name_leaves_no_twin_and_the_sandbox_has_no_series(engine: &'static str) {
    need_root!();
    let node = Node::new(engine);
    let exporter = node.start(command(BINARY));
    let without_pod = exporter.open_counters();
    let _sandbox = node.container("5");
    assert_eq!(node.series(&exporter.scrape()), 0);
    let with_one = exporter.open_counters();
    assert_eq!(with_one > without_pod, engine == "perf");
    let app = node.container("a");
    assert_eq!(node.series(&exporter.scrape()), 0);
    spin("faults", 10_000, cpus()[0], &app);
    assert_eq!(node.series(&exporter.scrape()), 0);
    assert!(exporter.scrape().value("pmu_exporter_cgroups", &[("state", "waiting")]) >= 2.0);

    node.link("a");
    let scrape = exporter.scrape();
    assert_eq!(node.series(&scrape), 1);
    assert_within(1.0, 10_000.0, scrape.value(FAULTS, &APP), "the faults from before its name");
    let _process = Task::hog(cpus()[0], &app);
    exporter.scrape();
    assert_eq!(exporter.open_counters(), with_one, "the sandbox holds no counter");
}

#[test]
fn a_first_container_that_starts_while_it_is_stopped_loses_nothing() {
    need_root!();
    let node = Node::new("bpf");
    let exporter = node.start(command(BINARY));
    let sandbox = node.container("5");
    spin("faults", 20_000, cpus()[0], &sandbox);
    let before = exporter.scrape();
    let _app = crate::nothing_lost::while_stopped(&exporter, || {
        let app = node.container("a");
        node.link("a");
        spin("faults", 5000, cpus()[0], &app);
        app
    });
    let rise = exporter.scrape().since(&before);
    assert_within(1.0, 5000.0, rise.value(FAULTS, &APP), "its faults");
    let remainder = rise.value("pmu_unattributed_page_faults_total", &[]);
    assert!(remainder >= 20_000.0, "the sandbox's work goes to the remainder: {remainder}");
}

fn a_restarted_container_adds_to_its_pod_and_keeps_its_names(engine: &'static str) {
    need_root!();
    let node = Node::new(engine);
    let exporter = node.start(command(BINARY));
    let sandbox = node.container("5");
    for digit in ["a", "b"] {
        let app = node.container(digit);
        exporter.scrape();
        spin("faults", 10_000, cpus()[0], &app);
        drop(app);
        // The kubelet may link a brief container only after its end.
        node.link(digit);
    }
    drop(sandbox);
    exporter.scrape();
    node.links
        .path()
        .read_dir()
        .unwrap()
        .for_each(|link| std::fs::remove_file(link.unwrap().path()).unwrap());
    let scrape = exporter.scrape();
    assert_eq!(node.series(&scrape), 2);
    let total: f64 = scrape.select(FAULTS, &APP).iter().map(|(_, value)| value).sum();
    assert_within(1.0, 20_000.0, total, "both runs");
}

fn the_hosts_cgroups_are_found_from_inside_a_cgroup_namespace(engine: &'static str) {
    need_root!();
    let node = Node::new(engine);
    let (own, app, mounts) = (node.top.child("own"), node.container("a"), TempDir::new().unwrap());
    node.link("a");
    // As a runtime does it: the host's tree is bound in, and /sys/fs/cgroup shows the container's.
    let script = "echo $$ >\"$0/cgroup.procs\"; mount --rbind /sys/fs/cgroup \"$1\"; shift
        exec unshare --cgroup sh -ec 'umount -l /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
            test ! -d /sys/fs/cgroup/own; exec \"$@\"' sh \"$@\"";
    let mut unshare = command("unshare");
    unshare.args(["--mount", "sh", "-ec", script]).args([&own.dir, mounts.path()]).arg(BINARY);
    let exporter = node.start(unshare);
    let rise = exporter.measure(|| spin("faults", 10_000, cpus()[0], &app));
    assert_within(1.0, 10_000.0, rise.value(FAULTS, &[&APP[..], &app.label()].concat()), "the pod");
}

#[test]
fn a_new_pod_is_named_without_a_look_at_the_others() {
    need_root!();
    let node = Kubelet::new("auto");
    let _old = node.pod_with_container("old");
    let exporter = node.start("faults", "");
    let mut listings = Inotify::init().unwrap();
    listings.watches().add(node.links.path(), WatchMask::OPEN).unwrap();
    for name in ["first", "second"] {
        let _new = node.pod_with_container(name);
        assert_eq!(exporter.scrape().select(FAULTS, &[("pod", name)]).len(), 1);
    }
    assert!(listings.read_events(&mut [0; 1024]).is_err(), "the links were listed again");
}
