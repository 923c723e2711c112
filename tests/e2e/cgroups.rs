//! Cgroups that come, go, and are too many.

use crate::support::*;
use std::thread::sleep;
use std::time::Duration;

const FAULTS: &str = "pmu_cgroup_page_faults_total";

under_both_engines!(
    a_new_cgroup_is_counted_within_a_second_without_a_scrape,
    a_removed_cgroup_is_let_go_at_once_and_keeps_its_final_value,
    after_the_retention_time_a_series_ends_and_later_starts_anew,
    cgroups_past_the_limit_are_published_and_wait_for_room,
    the_series_of_ended_cgroups_are_bounded_and_the_oldest_go_first,
    a_cgroup_that_is_back_before_the_next_scrape_has_both_lives,
);

fn a_new_cgroup_is_counted_within_a_second_without_a_scrape(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&parent.config("faults", ""));
    let middle = parent.child("middle");
    let new = middle.child("new");
    sleep(Duration::from_secs(1));
    spin("faults", 10_000, cpus()[0], &new);
    assert_within(1.0, 10_000.0, exporter.scrape().value(FAULTS, &new.label()), "its faults");
}

fn a_removed_cgroup_is_let_go_at_once_and_keeps_its_final_value(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&parent.config("faults, cs", ""));
    let before = exporter.open_counters();
    let child = parent.child("child");
    let path = child.path.clone();
    assert_eq!(exporter.scrape().cgroups(), [2, 0, 0]);
    assert_eq!(exporter.open_counters() > before, engine == "perf");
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

fn after_the_retention_time_a_series_ends_and_later_starts_anew(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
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

fn cgroups_past_the_limit_are_published_and_wait_for_room(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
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
    let parent = Cgroup::counted_by("perf");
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

fn the_series_of_ended_cgroups_are_bounded_and_the_oldest_go_first(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&parent.config("faults", "limit: 101, retention: 1h"));
    for batch in 0..12 {
        let _children: Vec<_> = (0..100).map(|n| parent.child(format!("{batch}-{n}"))).collect();
        assert_eq!(exporter.scrape().cgroups()[0], 101);
    }
    let scrape = exporter.scrape();
    let is_kept =
        |name| !scrape.select(FAULTS, &[("cgroup", &format!("{}/{name}", parent.path))]).is_empty();
    assert_eq!((scrape.cgroups(), is_kept("1-99"), is_kept("2-0")), ([1, 1000, 0], false, true));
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
    assert_eq!(exporter.log_lines("is not in the hierarchy that").len(), 1);
}

#[test]
fn a_root_is_found_when_it_comes_late_and_when_it_comes_again() {
    need_root!();
    let parent = Cgroup::new();
    let config = format!(
        "events: [faults]\ncgroups: {{root: {}/late, include: [/*]}}",
        parent.dir.display()
    );
    let exporter = Exporter::start(&config);
    assert_eq!(exporter.scrape().status("page_faults", "cgroup"), "failed");
    for name in ["/first", "/second"] {
        let root = parent.child("late");
        let child = root.child(&name[1..]);
        let rise = exporter.measure(|| spin("faults", 10_000, cpus()[0], &child));
        assert_within(1.0, 10_000.0, rise.value(FAULTS, &[("cgroup", name)]), name);
    }
}

#[test]
fn after_descriptors_ran_out_it_finds_the_cgroups_and_sleeps_again() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    need_root!();
    let root = Cgroup::new();
    let exporter =
        Exporter::start(&format!("cgroups: {{root: {}, include: ['/**']}}", root.dir.display()));
    let pid = Some(Pid::from_child(&exporter.process.child));
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let usual = prlimit(pid, Resource::Nofile, Rlimit { current: Some(8), maximum }).unwrap();
    // Only a cgroup that has a child when it is found takes a descriptor to list.
    let _inner = crate::nothing_lost::while_stopped(&exporter, || root.descendant("outer/inner"));
    exporter.wait_for_log("cannot watch every cgroup");
    prlimit(pid, Resource::Nofile, usual).unwrap();
    wait_for("both", || (exporter.scrape().cgroups() == [2, 0, 0]).then_some(()));
    wait_for("a second without a wake-up", || {
        let before = exporter.thread_status("voluntary_ctxt_switches:");
        sleep(Duration::from_secs(1));
        (exporter.thread_status("voluntary_ctxt_switches:") == before).then_some(())
    });
}

/// Lets the exporter see a change, without the reading that a scrape would bring.
fn catch_up() {
    sleep(Duration::from_millis(300));
}

fn a_cgroup_that_is_back_before_the_next_scrape_has_both_lives(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&parent.config("faults", ""));
    for _ in 0..3 {
        let child = parent.child("child");
        catch_up();
        spin("faults", 10_000, cpus()[0], &child);
    }
    let count = exporter.scrape().value(FAULTS, &[("cgroup", &format!("{}/child", parent.path))]);
    assert_within(1.0, 30_000.0, count, "three lives");
}
