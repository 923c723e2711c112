//! Cgroups that come, go, and are too many.

use crate::support::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::thread::sleep;
use std::time::Duration;

const FAULTS: &str = "pmu_cgroup_page_faults_total";

#[test]
fn a_new_cgroup_is_counted_within_a_second_without_a_scrape() {
    need_root!();
    let parent = Cgroup::new();
    let exporter = Exporter::start(&parent.config("faults", ""));
    let middle = parent.child("middle");
    let new = middle.child("new");
    sleep(Duration::from_secs(1));
    spin("faults", 10_000, cpus()[0], &new);
    assert_within(1.0, 10_000.0, exporter.scrape().value(FAULTS, &new.label()), "its faults");
}

#[test]
fn a_removed_cgroup_is_let_go_at_once_and_keeps_its_final_value() {
    need_root!();
    let parent = Cgroup::new();
    let exporter = Exporter::start(&parent.config("faults, cs", ""));
    let before = exporter.open_counters();
    let child = parent.child("child");
    let path = child.path.clone();
    assert_eq!(exporter.scrape().cgroups(), [2, 0, 0]);
    assert!(exporter.open_counters() > before);
    spin("faults", 10_000, cpus()[0], &child);
    drop(child);

    wait_for("its counters to close", || (exporter.open_counters() == before).then_some(()));
    let is_freed = || parent.stat("cgroup.stat", "nr_dying_descendants") == 0.0;
    wait_for("the kernel to free it", || is_freed().then_some(()));
    let scrape = exporter.scrape();
    assert_eq!(scrape.cgroups(), [1, 1, 0]);
    assert_within(1.0, 10_000.0, scrape.value(FAULTS, &[("cgroup", &path)]), "its final value");

    let again = parent.child("child");
    let rise = exporter.measure(|| spin("faults", 5_000, cpus()[0], &again));
    assert_eq!(rise.cgroups(), [2, 0, 0]);
    assert_within(1.0, 15_000.0, exporter.scrape().value(FAULTS, &again.label()), "both lives");
}

#[test]
fn after_the_retention_time_a_series_ends_and_later_starts_anew() {
    need_root!();
    let parent = Cgroup::new();
    let child = parent.child("child");
    let exporter = Exporter::start(&parent.config("faults", "retention: 200ms"));
    spin("faults", 1000, cpus()[0], &child);
    drop(child);
    wait_for("the series to end", || {
        (exporter.scrape().select(FAULTS, &[]).len() == 1).then_some(())
    });
    let again = parent.child("child");
    assert_eq!(exporter.scrape().value(FAULTS, &again.label()), 0.0);
}

#[test]
fn cgroups_past_the_limit_are_published_and_wait_for_room() {
    need_root!();
    let parent = Cgroup::new();
    let mut children = ["a", "b", "c", "d", "skipped"].map(|name| Some(parent.child(name)));
    let exporter = Exporter::start(&parent.config("faults", "limit: 3, exclude: ['**/skipped']"));
    assert_eq!(exporter.scrape().cgroups(), [3, 0, 2]);
    children[0] = None;
    let scrape = exporter.scrape();
    assert_eq!(scrape.cgroups(), [3, 1, 1]);
    assert_eq!(scrape.value(FAULTS, &children[2].as_ref().unwrap().label()), 0.0);
    assert_eq!(exporter.log_lines("cgroups.limit, 3, is reached").len(), 1);
}

#[test]
fn the_soft_descriptor_limit_is_raised_and_the_hard_one_is_survived() {
    need_root!();
    let parent = Cgroup::new();
    let children: Vec<_> = (0..100).map(|n| parent.child(format!("{n:03}"))).collect();
    let mut limited = command("sh");
    limited.args(["-c", "ulimit -Sn 32; ulimit -Hn 128; exec \"$@\"", "sh", BINARY]);
    let config = format!("cpus: {}\n{}", cpus()[0], parent.config("faults, cs", ""));
    let exporter = Exporter::start_as(limited, &config);

    let idle: Vec<_> =
        (0..10).map(|_| std::net::TcpStream::connect(&exporter.address).unwrap()).collect();
    let rise = exporter.measure(|| spin("faults", 10_000, cpus()[0], &children[0]));
    drop(idle);
    let [tracked, _, dropped] = rise.cgroups();
    assert!(tracked > 32 && dropped > 0 && tracked + dropped == 101, "{tracked} and {dropped}");
    assert_eq!(rise.select(FAULTS, &[]).len(), tracked as usize);
    assert_within(1.0, 10_000.0, rise.value(FAULTS, &children[0].label()), "a tracked cgroup");
    assert_eq!(exporter.log_lines("descriptor limit of 128").len(), 1);
}

#[test]
fn hostile_names_stay_distinct_text() {
    need_root!();
    let parent = Cgroup::new();
    let names: [&[u8]; 5] =
        [br#"a"b\c, d="} 1"#, b"<script>\x1b[2J\r", b"\xff", b"\xfe", &[b'x'; 255]];
    let children = names.map(|name| parent.child(OsStr::from_bytes(name)));
    let scrape = Exporter::start(&parent.config("faults", "")).scrape();
    assert_eq!(scrape.select(FAULTS, &[]).len(), 6);
    for child in [&children[0], &children[1], &children[4]] {
        assert_eq!(scrape.value(FAULTS, &child.label()), 0.0);
    }
}

#[test]
fn a_configured_root_is_where_paths_start() {
    need_root!();
    let root = Cgroup::new();
    let _child = root.child("child");
    let config =
        |root: &str| format!("events: [faults]\ncgroups: {{root: {root}, include: [/, /*]}}");
    let scrape = Exporter::start(&config(root.dir.to_str().unwrap())).scrape();
    assert_eq!(scrape.label_values(FAULTS, "cgroup"), ["/", "/child"]);

    let exporter = Exporter::start(&config("/proc"));
    let scrape = exporter.scrape();
    assert_eq!(
        [scrape.status("page_faults", "host"), scrape.status("page_faults", "cgroup")],
        ["counting", "failed"]
    );
    assert_eq!(exporter.log_lines("is not in the hierarchy with perf_event").len(), 1);
}
