//! A workload makes as many cgroups inside its own as it likes, and the exporter has the chart's memory.

use crate::support::*;
use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, open, openat, unlinkat};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const WORK: u64 = 10_000;
const LIMIT_MIB: usize = 128;

under_both_engines!(
    a_workload_takes_no_other_workloads_place,
    two_workloads_share_what_is_left_of_the_limit,
    a_workload_gets_series_again_once_its_flood_is_gone,
    a_workloads_ended_cgroups_do_not_push_out_the_others,
);

/// Cgroups inside each other, whose path may be longer than a system call takes.
struct Chain {
    bottom: OwnedFd,
    name: String,
    depth: usize,
}

impl Chain {
    /// Each name has 250 bytes, and ends with `suffix`.
    fn new(top: &Cgroup, suffix: &str, depth: usize) -> Chain {
        let name = format!("{suffix:x>250}");
        let mut bottom = open(&top.dir, OFlags::CLOEXEC, Mode::empty()).unwrap();
        for _ in 0..depth {
            mkdirat(&bottom, &name, Mode::RWXU).unwrap();
            bottom = openat(&bottom, &name, OFlags::CLOEXEC, Mode::empty()).unwrap();
        }
        Chain { bottom, name, depth }
    }

    fn leaf(&self) -> Cgroup {
        let (process, descriptor) = (std::process::id(), self.bottom.as_raw_fd());
        Cgroup::under(&PathBuf::from(format!("/proc/{process}/fd/{descriptor}")))
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        for _ in 0..self.depth {
            self.bottom = openat(&self.bottom, "..", OFlags::CLOEXEC, Mode::empty()).unwrap();
            unlinkat(&self.bottom, &self.name, AtFlags::REMOVEDIR).ok();
        }
    }
}

/// Two services, of which one floods.
struct Node {
    flooder: Cgroup,
    neighbour: Cgroup,
    root: Cgroup,
}

impl Node {
    fn new() -> Node {
        let root = Cgroup::new();
        Node { flooder: root.child("a.service"), neighbour: root.child("b.service"), root }
    }

    /// `more` are keys of `cgroups`.
    fn config(&self, engine: &str, more: &str) -> String {
        let root = self.root.dir.display();
        format!("events: [faults]\ncgroups: {{engine: {engine}, root: {root}, {more}}}")
    }

    fn start_limited(&self, engine: &str) -> Option<(Exporter, MemoryCgroup)> {
        let memory = MemoryCgroup::new(LIMIT_MIB)?;
        let command = memory.command(BINARY.as_ref());
        Some((Exporter::start_as(command, &self.config(engine, "")), memory))
    }
}

fn faults_under(scrape: &Scrape, top: &str) -> Vec<f64> {
    let all = scrape.select(FAULTS, &[]).into_iter();
    all.filter(|(labels, _)| labels["cgroup"].starts_with(top)).map(|(_, count)| count).collect()
}

fn work_in(cgroup: &Cgroup) {
    spin("faults", WORK, cpus()[0], cgroup);
}

fn services(parent: &Cgroup, count: usize) -> Vec<Cgroup> {
    (0..count).map(|number| parent.child(format!("{number}.service"))).collect()
}

/// Under each engine, one exporter sees the flood come and one starts in it. `flood` returns a cgroup
/// to work in, and what keeps the rest.
fn assert_outlives<T>(flood: impl FnOnce(&Cgroup) -> (Cgroup, T)) {
    need_root!();
    let node = Node::new();
    let start = || ["bpf", "perf"].map(|engine| node.start_limited(engine));
    let early = start();
    need!(early.iter().all(Option::is_some), "the memory controller");
    let flood = flood(&node.flooder);
    let exporters = Vec::from_iter(early.into_iter().chain(start()).flatten());
    let newcomer = node.root.child("c.service");
    let before = Vec::from_iter(exporters.iter().map(|(exporter, _)| exporter.scrape()));
    [&flood.0, &node.neighbour, &newcomer].into_iter().for_each(work_in);

    for ((exporter, memory), before) in exporters.iter().zip(before) {
        let rise = exporter.scrape().since(&before);
        for service in ["/a.service", "/b.service", "/c.service"] {
            assert_within(1.0, WORK as f64, faults_under(&rise, service).iter().sum(), service);
        }
        println!("{:?} cgroups, and a peak of {} MiB", rise.cgroups(), memory.peak_mib());
        assert!(memory.peak_mib() < LIMIT_MIB as f64 / 2.0);
    }
}

fn chain_with_leaf(top: &Cgroup, suffix: &str) -> (Cgroup, Chain) {
    let chain = Chain::new(top, suffix, 1200);
    (chain.leaf(), chain)
}

#[test]
fn deep_cgroups_with_long_names_count_for_their_workload() {
    assert_outlives(|top| chain_with_leaf(top, ""));
}

#[test]
fn deep_cgroups_that_are_named_as_services_count_for_their_workload() {
    assert_outlives(|top| chain_with_leaf(top, ".service"));
}

#[test]
fn many_leaves_under_a_long_path_count_for_their_workload() {
    assert_outlives(|top| {
        let chain = Chain::new(top, "", 14);
        let parent = chain.leaf();
        (0..24_000).for_each(|n| std::fs::create_dir(parent.dir.join(n.to_string())).unwrap());
        (parent.child("last"), (parent, chain))
    });
}

/// Their paths are nearly the longest that are followed.
#[test]
fn many_leaves_of_each_kind_count_for_their_workload() {
    assert_outlives(|top| {
        let chain = Chain::new(top, "", 3);
        let parent = chain.leaf();
        for n in 0..2500 {
            for name in [format!("{n:0200}"), format!("{n:0200}.service"), format!("{n:064x}")] {
                std::fs::create_dir(parent.dir.join(name)).unwrap();
            }
        }
        (parent.child("last.service"), (parent, chain))
    });
}

fn a_workload_takes_no_other_workloads_place(engine: &'static str) {
    need_root!();
    let node = Node::new();
    let exporter = Exporter::start(&node.config(engine, "limit: 10"));
    let inner = services(&node.flooder, 20);
    assert_eq!(exporter.scrape().cgroups(), [10, 0, 12]);
    let newcomer = node.root.child("c.service");
    let rise = exporter.measure(|| {
        inner.iter().for_each(|cgroup| spin("faults", WORK / 2, cpus()[0], cgroup));
        work_in(&newcomer);
    });
    assert_eq!(rise.cgroups(), [10, 0, 13]);
    assert_within(1.0, WORK as f64, rise.value(FAULTS, &[("unit", "c.service")]), "the newcomer");
    let of_flooder = faults_under(&rise, "/a.service").iter().sum();
    assert_within(1.0, 10.0 * WORK as f64, of_flooder, "with those that have no series");
}

fn two_workloads_share_what_is_left_of_the_limit(engine: &'static str) {
    need_root!();
    let node = Node::new();
    let _first = services(&node.flooder, 20);
    let exporter = Exporter::start(&node.config(engine, "limit: 10"));
    let _second = services(&node.neighbour, 20);
    let scrape = exporter.scrape();
    assert_eq!(["/a.service/", "/b.service/"].map(|top| faults_under(&scrape, top).len()), [4, 4]);
}

fn a_workload_gets_series_again_once_its_flood_is_gone(engine: &'static str) {
    need_root!();
    let node = Node::new();
    let exporter = Exporter::start(&node.config(engine, ""));
    let flood = Vec::from_iter((0..1000).map(|n| node.flooder.child(n.to_string())));
    exporter.catch_up();
    let _late = node.flooder.descendant("late/inner.service");
    let has_series = || !exporter.scrape().select(FAULTS, &[("unit", "inner.service")]).is_empty();
    assert!(!has_series());
    drop(flood);
    wait_for("its series", || has_series().then_some(()));
}

fn a_workloads_ended_cgroups_do_not_push_out_the_others(engine: &'static str) {
    need_root!();
    let node = Node::new();
    let exporter = Exporter::start(&node.config(engine, ""));
    let job = node.root.child("job.service");
    exporter.scrape();
    work_in(&job);
    drop(job);
    for batch in 0..7 {
        let names = (0..300).map(|n| format!("{batch}-{n}.service"));
        let _inner = Vec::from_iter(names.map(|name| node.flooder.child(name)));
        exporter.catch_up();
    }
    let scrape = exporter.scrape();
    assert_within(1.0, WORK as f64, scrape.value(FAULTS, &[("unit", "job.service")]), "the job");
    assert_eq!(scrape.value("pmu_exporter_cgroups_evicted_total", &[]), 0.0);
}
