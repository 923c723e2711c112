//! `cpu-limit` and `cpu-weight`, under whichever version of cgroups has the cpu controller.

use crate::support::receiver::{Receiver, translated};
use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};

const EVENTS: &str = "task-clock, cpu-limit, cpu-weight";
const METRICS: [&str; 2] = ["pmu_cgroup_cpu_limit_cores", "pmu_cgroup_cpu_weight"];
const V1: &str = "/sys/fs/cgroup/cpu";

under_both_engines!(the_gauges_follow_every_change, settings_are_not_summed);

/// The cpu controller of a test's cgroup and of those below it.
pub struct CpuController {
    top: PathBuf,
    /// Under cgroup v1, the cgroup at the same path in the controller's hierarchy.
    twin: Option<Cgroup>,
}

impl CpuController {
    pub fn of(top: &Cgroup) -> CpuController {
        if !Path::new(V1).join("cpu.shares").exists() {
            fs::write(top.dir.with_file_name("cgroup.subtree_control"), "+cpu").unwrap();
            return CpuController { top: top.dir.clone(), twin: None };
        }
        let (mut twin, dir) = (Cgroup::under(V1.as_ref()), Path::new(V1).join(&top.path[1..]));
        fs::rename(&twin.dir, &dir).unwrap();
        twin.dir = dir;
        CpuController { top: twin.dir.clone(), twin: Some(twin) }
    }

    /// `cgroup` is a path below the top, as in the other methods.
    fn switch(&self, cgroup: &str, is_on: bool) {
        let dir = self.top.join(cgroup);
        let control = dir.with_file_name("cgroup.subtree_control");
        match (&self.twin, is_on) {
            (Some(_), true) => fs::create_dir(dir),
            (Some(_), false) => fs::remove_dir(dir),
            (None, _) => fs::write(control, if is_on { "+cpu" } else { "-cpu" }),
        }
        .unwrap();
    }

    /// In microseconds.
    pub fn limit(&self, cgroup: &str, quota: Option<u32>, period: u32) {
        let write = |file, text| fs::write(self.top.join(cgroup).join(file), text).unwrap();
        let quota = |none: &str| quota.map_or(none.into(), |quota| quota.to_string());
        if self.twin.is_none() {
            return write("cpu.max", format!("{} {period}", quota("max")));
        }
        write("cpu.cfs_period_us", period.to_string());
        write("cpu.cfs_quota_us", quota("-1"));
    }

    /// Under cgroup v1, a task has to join the controller's cgroup too.
    pub fn adopt(&self, task: &Task) {
        self.twin.iter().for_each(|twin| task.move_to(twin));
    }

    pub fn weigh(&self, cgroup: &str, weight: u32) {
        let (file, value) = match self.twin {
            Some(_) => ("cpu.shares", weight * 1024 / 100),
            None => ("cpu.weight", weight),
        };
        fs::write(self.top.join(cgroup).join(file), value.to_string()).unwrap();
    }
}

fn gauges(exporter: &Exporter, path: &str) -> [Option<f64>; 2] {
    let scrape = exporter.scrape();
    METRICS.map(|metric| scrape.select(metric, &[("cgroup", path)]).first().map(|series| series.1))
}

fn watches(exporter: &Exporter) -> usize {
    let pid = exporter.process.child.id();
    let info = |(fd, _)| fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok();
    let infos = exporter.descriptors().into_iter().filter_map(info);
    infos.map(|info| info.matches("inotify wd:").count()).sum()
}

fn the_gauges_follow_every_change(engine: &'static str) {
    need_root!();
    let top = Cgroup::new();
    let (cpu, pod) = (CpuController::of(&top), top.child("pod"));
    let (app, root) = (pod.child("app"), pod.dir.display());
    let config = |more| {
        format!(
            "events: [{EVENTS}]\ncgroups: {{engine: {engine}, root: {root}, include: [/app], {more}}}"
        )
    };
    let exporter = Exporter::start(&config(""));
    let now = || gauges(&exporter, "/app");
    assert_eq!(now(), [None, None]);
    assert_eq!(exporter.scrape().status("cpu_limit_cores", "cgroup"), "counting");

    ["pod", "pod/app"].into_iter().for_each(|cgroup| cpu.switch(cgroup, true));
    assert_eq!(now(), [None, Some(100.0)]);
    cpu.weigh("pod/app", 39);
    assert_eq!(now(), [None, Some(39.0)]);
    cpu.limit("", Some(150_000), 100_000);
    assert_eq!(now(), [Some(1.5), Some(39.0)], "a limit above cgroups.root");
    cpu.limit("pod/app", Some(25_000), 50_000);
    assert_eq!(now(), [Some(0.5), Some(39.0)]);
    // Cgroup v1 refuses a quota below a child's.
    if cpu.twin.is_none() {
        cpu.limit("pod", Some(10_000), 100_000);
        assert_eq!(now(), [Some(0.1), Some(39.0)]);
        cpu.limit("pod", None, 100_000);
    }

    exporter.reload(&config("per_cpu: true"));
    assert_eq!(now(), [Some(0.5), Some(39.0)]);
    [false, true].into_iter().for_each(|is_on| cpu.switch("pod/app", is_on));
    assert_eq!(now(), [Some(1.5), Some(100.0)], "the controller has been off");
    cpu.weigh("pod/app", 200);
    assert_eq!(now(), [Some(1.5), Some(200.0)]);

    drop(app);
    let app = pod.child("app");
    [false, true]
        .into_iter()
        .filter(|_| cpu.twin.is_some())
        .for_each(|on| cpu.switch("pod/app", on));
    assert_eq!(now(), [Some(1.5), Some(100.0)], "another cgroup at the same path");
    cpu.weigh("pod/app", 300);
    cpu.limit("", None, 100_000);
    assert_eq!(now(), [None, Some(300.0)]);

    cpu.limit("pod", Some(200_000), 100_000);
    cpu.switch("pod/app", false);
    assert_eq!(now(), [cpu.twin.is_none().then_some(2.0), None]);
    cpu.switch("pod/app", true);
    assert_eq!(now(), [Some(2.0), Some(100.0)]);
    drop(app);
    assert_eq!(now(), [None, None]);
}

fn settings_are_not_summed(engine: &'static str) {
    need_root!();
    let top = Cgroup::counted_by(engine);
    let (cpu, children) = (CpuController::of(&top), ["a", "b"].map(|name| top.child(name)));
    ["a", "b"].into_iter().for_each(|cgroup| cpu.switch(cgroup, true));
    cpu.limit("", Some(50_000), 100_000);
    let more = "labels: ['^/(?<team>pmu-test)-'], aggregate: {by: [team]}";
    let exporter = Exporter::start(&top.config_selecting("['PATH/*']", EVENTS, more));
    assert_eq!(gauges(&exporter, &children[1].path), [Some(0.5), Some(100.0)]);
    let scrape = exporter.scrape();
    assert!(scrape.has_prefix("pmu_aggregate_task_clock"));
    assert!(!scrape.has_prefix("pmu_aggregate_cpu") && !scrape.has_prefix("pmu_unattributed_cpu"));
}

#[test]
fn they_keep_their_names_through_otlp() {
    need_root!();
    let (top, receiver) = (Cgroup::new(), Receiver::start(None));
    let cpu = CpuController::of(&top);
    cpu.limit("", Some(50_000), 100_000);
    let otlp = crate::otlp::block(&receiver.url, "http/protobuf", "");
    let _exporter = Exporter::start(&(top.config(EVENTS, "") + &otlp));
    let pushed = translated(&receiver.next_reading());
    assert_eq!(METRICS.map(|metric| pushed.value(metric, &top.label())), [0.5, 100.0]);
}

#[test]
fn without_privilege_they_read_no_file_while_nothing_changes() {
    need_root!();
    let (top, nobody) = (Cgroup::new(), Nobody::new());
    let (cpu, names) = (CpuController::of(&top), Vec::from_iter((0..100).map(|n| n.to_string())));
    let config = top.config_selecting("['PATH/*']", "cpu-limit, cpu-weight", "");
    let exporter = Exporter::start_as(nobody.command(), &config);
    let watches_at_first = watches(&exporter);
    let children = Vec::from_iter(names.iter().map(|name| top.child(name)));
    names.iter().for_each(|name| cpu.switch(name, true));
    assert_eq!(gauges(&exporter, &children[0].path), [None, Some(100.0)]);
    assert!(watches(&exporter) >= watches_at_first + names.len());

    let io = format!("/proc/{}/io", exporter.process.child.id());
    let reads = || {
        let text = fs::read_to_string(&io).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix("syscr: "))
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let before = reads();
    cpu.limit("", Some(50_000), 100_000);
    assert_eq!(gauges(&exporter, &children[0].path), [Some(0.5), Some(100.0)]);
    assert!(reads() - before < names.len(), "{} reads", reads() - before);

    drop(children);
    exporter.scrape();
    assert!(watches(&exporter) <= watches_at_first);
}
