//! Tasks that change cgroup or never leave their CPU, and cgroups that live briefly.

use crate::support::*;
use std::fs;

const FAULTS: &str = "pmu_cgroup_page_faults_total";
const CLOCK: &str = "pmu_cgroup_task_clock_seconds_total";

under_both_engines!(
    a_task_that_moves_itself_is_charged_there_from_the_move_on,
    a_running_task_is_counted_at_each_scrape_and_follows_a_move,
    a_thread_that_runs_elsewhere_follows_a_move_without_a_switch_or_a_scrape,
    children_that_come_and_go_between_scrapes_reach_their_ancestor,
    a_group_of_more_than_eight_counts_each_event,
);

fn a_task_that_moves_itself_is_charged_there_from_the_move_on(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let (from, to) = (parent.child("from"), parent.child("to"));
    let exporter = Exporter::start(&parent.config("faults", ""));
    // Short enough for one time slice, so that no switch puts a wrong charge right.
    let work =
        || (0..20).for_each(|_| drop(finish(start_spin("move", 300, cpus()[0], &[&from, &to]))));
    let rise = exporter.measure(work);
    assert_within(2.0, 6000.0, rise.value(FAULTS, &from.label()), "before the move");
    assert_within(3.0, 12_000.0, rise.value(FAULTS, &to.label()), "after the move");
}

fn a_running_task_is_counted_at_each_scrape_and_follows_a_move(engine: &'static str) {
    need_root!();
    let parent = Cgroup::counted_by(engine);
    let (from, to) = (parent.child("from"), parent.child("to"));
    let exporter = Exporter::start(&parent.config("task-clock", ""));
    let mut busy = start_spin("cpu", 30_000, *cpus().last().unwrap(), &[&from]);
    let seconds = |cgroup: &Cgroup| exporter.scrape().value(CLOCK, &cgroup.label());
    wait_for("it to run", || (seconds(&from) > 0.1).then_some(()));
    let readings = [(); 20].map(|()| seconds(&from));
    fs::write(to.dir.join("cgroup.procs"), busy.id().to_string()).unwrap();
    let left_behind = seconds(&from);
    wait_for("it to run on", || (seconds(&to) > 0.1).then_some(()));
    let scrape = exporter.scrape();
    busy.kill().unwrap();
    busy.wait().unwrap();

    assert!(readings.windows(2).filter(|pair| pair[1] > pair[0]).count() > 10, "{readings:?}");
    let seconds = |cgroup: &Cgroup| scrape.value(CLOCK, &cgroup.label());
    assert_eq!(seconds(&from), left_behind);
    assert_within(1.0, seconds(&parent), seconds(&from) + seconds(&to), "both together");
}

fn a_thread_that_runs_elsewhere_follows_a_move_without_a_switch_or_a_scrape(engine: &'static str) {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by(engine);
    let (from, to) = (parent.child("from"), parent.child("to"));
    // The test and the exporter leave the other CPU to the thread.
    let (task, mut pinned) = (Task::stopped("aside", cpus()[1], &from), command("taskset"));
    pinned.args(["-c", &cpus()[0].to_string(), BINARY]);
    let exporter = Exporter::start_as(pinned, &parent.config("task-clock", ""));
    let pause = |milliseconds| std::thread::sleep(std::time::Duration::from_millis(milliseconds));
    let rise = exporter.measure(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pin_this_thread(cpus()[0]);
                run_during(&[&task], || {
                    pause(20);
                    task.move_to(&to);
                    pause(300);
                })
            });
        })
    });
    let used = to.stat("cpu.stat", "usage_usec") / 1e6;
    assert_within(10.0, used, rise.value(CLOCK, &to.label()), "after the move");
}

fn children_that_come_and_go_between_scrapes_reach_their_ancestor(engine: &'static str) {
    need_root!();
    let top = Cgroup::counted_by(engine);
    let exporter = Exporter::start(&top.config_selecting("[PATH]", "faults", ""));
    let rise = exporter.measure(|| {
        for _ in 0..10 {
            let middle = top.child("middle");
            spin("faults", 5000, cpus()[0], &middle.child("leaf"));
        }
    });
    assert_within(1.0, 50_000.0, rise.value(FAULTS, &top.label()), "the ancestor");
}

fn a_group_of_more_than_eight_counts_each_event(engine: &'static str) {
    need_root!();
    let cgroup = Cgroup::counted_by(engine);
    let events = "cs, cs:u, cs:k, major-faults, major-faults:u, major-faults:k, dummy, faults, \
                  faults:u, minor-faults";
    let exporter = Exporter::start(&cgroup.config(events, ""));
    let rise = exporter.measure(|| spin("faults", 20_000, cpus()[0], &cgroup));
    let count = |name| rise.value(&format!("pmu_cgroup_{name}_total"), &[]);
    for name in ["page_faults", "page_faults_user", "minor_faults"] {
        assert_within(1.0, 20_000.0, count(name), name);
    }
    assert_eq!(count("dummy"), 0.0);
}
