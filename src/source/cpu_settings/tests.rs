//! On plain directories, which inotify reports on as it does on cgroups.

use super::*;
use crate::host::Mount;
use crate::testing::{Fixture, config};
use std::path::PathBuf;

fn with_controller() -> Fixture {
    let fixture = Fixture::new("");
    fixture.write("cgroup/cgroup.controllers", "cpuset cpu io");
    fixture
}

fn cache_of(fixture: &Fixture) -> Cache {
    let controller = Controller::find(&fixture.host().mounts, &fixture.path("cgroup"));
    Cache::new(controller.unwrap(), Watches::new(&fixture.path("proc")))
}

fn weights<const N: usize>(cache: &mut Cache, cgroups: [&str; N]) -> [Option<u64>; N] {
    cache.take_changes();
    let weights = cgroups.map(|cgroup| cache.look_up(Path::new(cgroup)).unwrap().weight);
    cache.keep_only_looked_up();
    weights
}

/// Through a link in another directory, so that no watch reports it.
fn write_unnoticed(fixture: &Fixture, file: &str, text: &str) {
    std::fs::hard_link(fixture.path(file), fixture.path("link")).unwrap();
    fixture.write("link", text);
    std::fs::remove_file(fixture.path("link")).unwrap();
}

#[test]
fn only_what_was_written_is_read_again_until_notices_are_lost() {
    let fixture = with_controller();
    ["cgroup/a/cpu.weight", "cgroup/b/cpu.weight"].iter().for_each(|file| fixture.write(file, "1"));
    let mut cache = cache_of(&fixture);
    assert_eq!(weights(&mut cache, ["/a", "/b"]), [Some(1), Some(1)]);
    fixture.write("cgroup/a/cgroup.procs", "1");
    cache.take_changes();
    assert!(cache.is_current());

    fixture.write("cgroup/a/cpu.weight", "2");
    write_unnoticed(&fixture, "cgroup/b/cpu.weight", "2");
    assert_eq!(weights(&mut cache, ["/a", "/b"]), [Some(2), Some(1)]);

    let queue = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let files =
        ["cgroup/a/x", "cgroup/a/y"].map(|f| std::fs::File::create(fixture.path(f)).unwrap());
    (0..queue.trim().parse().unwrap()).for_each(|n: usize| files[n % 2].set_len(0).unwrap());
    assert_eq!(weights(&mut cache, ["/a", "/b"]), [Some(2), Some(2)]);
    cache.take_changes();
    assert!(cache.is_current());
}

#[test]
fn a_cgroup_without_a_watch_is_read_each_time() {
    let fixture = with_controller();
    // A quarter of these is enough for the top and one cgroup.
    fixture.write("proc/sys/fs/inotify/max_user_watches", "8");
    let files = ["cgroup/a/cpu.weight", "cgroup/b/cpu.weight"];
    files.iter().for_each(|file| fixture.write(file, "1"));
    let mut cache = cache_of(&fixture);
    weights(&mut cache, ["/a", "/b"]);
    files.iter().for_each(|file| write_unnoticed(&fixture, file, "2"));
    assert_eq!(weights(&mut cache, ["/a", "/b"]), [Some(1), Some(2)]);
    assert!(!cache.is_current());

    // It gets the watch of one that is no longer counted.
    (0..2).for_each(|_| _ = weights(&mut cache, ["/b"]));
    assert!(cache.is_current());
    cache.stop_watching();
    for weight in [3, 4] {
        fixture.write(files[1], &weight.to_string());
        assert_eq!(weights(&mut cache, ["/b"]), [Some(weight)]);
    }
}

#[test]
fn no_limit_is_given_below_a_file_that_cannot_be_read() {
    let fixture = with_controller();
    fixture.write("cgroup/a/b/cpu.max", "50000 100000");
    std::fs::create_dir(fixture.path("cgroup/a/cpu.max")).unwrap();
    let mut cache = cache_of(&fixture);
    assert_eq!(cache.look_up(Path::new("/a/b")), Err(OsError(libc::EISDIR)));
    cache.keep_only_looked_up();
    std::fs::remove_dir(fixture.path("cgroup/a/cpu.max")).unwrap();
    assert_eq!(cache.look_up(Path::new("/a/b")).unwrap().limit, Some(500_000));
}

#[test]
fn under_v1_a_cgroup_is_at_the_same_path_in_the_cpu_hierarchy() {
    let mount = |point: &str, root: &str| Mount {
        point: point.into(),
        root: root.into(),
        filesystem: "cgroup".into(),
        options: point.rsplit('/').next().unwrap().split(',').map(String::from).collect(),
    };
    let mounts = [
        mount("/own/cpu", "/docker/x"),
        mount("/own/perf_event", "/docker/x"),
        mount("/host/cpuset", "/../.."),
        mount("/host/cpu,cpuacct", "/../.."),
        mount("/host/perf_event", "/../../.."),
        mount("/part", "/kubepods"),
    ];
    let directory = |mounts, root| {
        Controller::find(mounts, Path::new(root)).ok().map(|found| found.directory("/a".as_ref()))
    };
    for (root, expected) in [
        ("/own/perf_event", "/own/cpu/a"),
        ("/host/perf_event/jobs", "/host/cpu,cpuacct/jobs/a"),
        ("/part", "/host/cpu,cpuacct/kubepods/a"),
    ] {
        assert_eq!(directory(&mounts, root), Some(PathBuf::from(expected)));
    }
    assert_eq!(directory(&[mounts[0].clone(), mounts[5].clone()], "/part"), None);
}

#[test]
fn a_host_without_the_controller_does_not_support_them() {
    let fixture = with_controller();
    let refusal = || fixture.plan("events: [cpu-weight]").unwrap().events.pop().unwrap().refusal;
    assert_eq!(refusal(), None);
    fixture.write("cgroup/cgroup.controllers", "cpuset io");
    assert_eq!(refusal().unwrap().status, Status::Unsupported);
}

#[test]
fn the_cost_has_no_series_for_aggregates_or_the_remainder() {
    let fixture = with_controller();
    let yaml = "events: [cpu-limit, cpu-weight]\ncgroups: {per_cpu: true, aggregate: {by: [unit]}}";
    let (plan, cgroups) = (fixture.plan(yaml).unwrap(), vec![Labels::from([("unit", "a")]); 10]);
    let on_host = (&fixture.host(), &fixture.catalog());
    let cost = crate::source::cost(&plan, Engine::Bpf, &config(yaml), on_host, &cgroups);
    assert_eq!((cost.series, cost.fds), (20, 1));
}
