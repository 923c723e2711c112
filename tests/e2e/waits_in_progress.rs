//! A wait shows while it lasts, and is not counted again when it ends.

use crate::contention::{assert_share, behind, sleep};
use crate::support::*;
use crate::time::{all_parts, seconds, start, waits_above};
use std::time::Instant;

/// Holds each of some readings against the clock. `rates` has the seconds in a second of each figure.
fn assert_rises<const N: usize>(
    exporter: &Exporter,
    figures: impl Fn(&Scrape) -> [f64; N],
    rates: [f64; N],
) {
    let read = || (Instant::now(), exporter.scrape(), Instant::now());
    let mut last = read();
    for _ in 0..4 {
        sleep(150)();
        let now = read();
        // The readings were taken somewhere within the scrapes, by clocks that may be a tick old.
        let least = (now.0 - last.2).as_secs_f64() - 0.02;
        let most = (now.2 - last.0).as_secs_f64() + 0.02;
        for (rise, rate) in figures(&now.1.since(&last.1)).into_iter().zip(rates) {
            println!("{rise:.3} at {rate} in {least:.3} to {most:.3} s");
            assert!((rate * least..=rate * most).contains(&rise));
        }
        last = now;
    }
}

/// A fair task gets 50 ms in each second from the kernel, and a real-time one nothing.
#[test]
fn a_starving_task_waits_a_second_in_each_second_behind_its_hog() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::new();
    let [victim, hog, fair] = ["victim", "hog", "fair"].map(|name| parent.child(name));
    let cpu = cpus()[1];
    pin_this_thread(cpus()[0]);
    let exporter = start(&parent);
    let (before, started) = (exporter.scrape(), Instant::now());
    let fair_task = Task::running("cpu", 20_000, cpu, &fair, None);
    let starving = Task::running("realtime", 1, cpu, &victim, None);
    let has_run = |c| (seconds(&exporter.scrape(), c, "task_clock") > 0.05).then_some(());
    wait_for("the victim to run", || has_run(&victim));
    starving.stop();
    let hog_task = Task::running("realtime", 2, cpu, &hog, None);
    wait_for("the hog to run", || has_run(&hog));
    starving.resume();
    let (turns, earlier) = (starving.turns(), exporter.scrape());
    let figures = |rise: &Scrape| {
        let wanted = seconds(rise, &fair, "run_queue_wait") + seconds(rise, &fair, "task_clock");
        [seconds(rise, &victim, "run_queue_wait"), wanted]
    };
    assert_rises(&exporter, figures, [1.0; 2]);
    let rise = exporter.scrape().since(&earlier);
    assert_eq!(starving.turns(), turns, "it has had a CPU");
    for waiter in [&victim, &fair] {
        let share = behind(&rise, waiter, &hog) / seconds(&rise, waiter, "run_queue_wait");
        assert_share(1.0, 0.12, share, "behind the hog");
    }

    drop(hog_task);
    [&starving, &fair_task].into_iter().for_each(Task::stop);
    let rise = exporter.scrape().since(&before);
    for (cgroup, task) in [(&victim, &starving), (&fair, &fair_task)] {
        let wait = seconds(&rise, cgroup, "run_queue_wait");
        assert_within(3.0, task.run_delay(), wait, "the whole wait, once it has ended");
        assert!(all_parts(&rise, cgroup) < started.elapsed().as_secs_f64());
    }
    assert_eq!(waits_above(&rise, &victim, "0.1"), 1.0);
}

/// More than a CPU goes through at once.
const HANGERS: u64 = 600;

#[test]
fn a_hang_shows_at_once_even_if_it_began_before_the_exporter() {
    need_root!();
    let parent = Cgroup::new();
    let [early, late] = ["early", "late"].map(|name| parent.child(name));
    let first = Task::threads("hangers", HANGERS, cpus()[0], &early);
    let started = Instant::now();
    let exporter = start(&parent);
    let second = Task::threads("hangers", 1, cpus()[cpus().len() - 1], &late);
    let figures = |rise: &Scrape| [&early, &late].map(|c| seconds(rise, c, "kernel_wait"));
    assert_rises(&exporter, figures, [HANGERS as f64, 1.0]);
    exporter.reload(&parent.config_selecting("['PATH/*']", "kernel-wait", "per_cpu: false"));
    assert_rises(&exporter, figures, [HANGERS as f64, 1.0]);

    drop((first, second));
    let [of_early, of_late] = figures(&exporter.scrape());
    let clock = started.elapsed().as_secs_f64();
    assert!(
        of_early < HANGERS as f64 * clock && of_late < clock,
        "{of_early} and {of_late} in {clock}"
    );
    assert_rises(&exporter, figures, [0.0; 2]);
}

#[test]
fn a_long_throttling_shows_while_it_lasts_and_blames_nobody() {
    need_root!();
    let parent = Cgroup::new();
    let [victim, neighbour] = ["victim", "neighbour"].map(|name| parent.child(name));
    let (cpu, exporter) = (cpus()[cpus().len() - 1], start(&parent));
    let [task, other] = [&victim, &neighbour].map(|cgroup| Task::hog(cpu, cgroup));
    let _limit = limit_cpu_to(&victim, &[&task], [5000, 1_000_000]);
    let before = task.run_delay();
    let figures = |rise: &Scrape| {
        let of = |event| seconds(rise, &victim, event);
        [of("run_queue_wait") + of("task_clock")]
    };
    let rise = exporter.measure(|| {
        // On an idle CPU, whose clock stands still, and then on a busy one.
        run_during(&[&task], || {
            assert_rises(&exporter, figures, [1.0]);
            run_during(&[&other], || assert_rises(&exporter, figures, [1.0]));
        })
    });
    let wait = seconds(&rise, &victim, "run_queue_wait");
    assert_within(2.0, task.run_delay() - before, wait, "the wait");
    assert_share(
        1.0,
        0.05,
        seconds(&rise, &victim, "run_queue_wait_throttled") / wait,
        "throttled",
    );
}

/// They come back with turns that the program has not seen, as on a kernel that leaves switches out.
#[test]
fn tasks_that_were_on_an_uncounted_cpu_keep_their_later_waits() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::new();
    let (crowd, [counted, other]) = (parent.child("crowd"), [0, 1].map(|n| cpus()[n]));
    let tasks = Vec::from_iter((0..4).map(|_| Task::hog(counted, &crowd)));
    let config = parent.config_selecting("['PATH/*']", "{set: time}", "");
    pin_this_thread(other);
    let exporter = Exporter::start(&format!("cpus: {counted}\n{config}"));
    let all = Vec::from_iter(&tasks);
    run_during(&all, || {
        for cpu in [counted, other].repeat(10).into_iter().chain([counted]) {
            tasks.iter().for_each(|task| task.pin_to(cpu));
            drop((exporter.scrape(), sleep(20)()));
        }
    });
    let delay = || tasks.iter().map(Task::run_delay).sum::<f64>();
    let (before, rise) = (delay(), exporter.measure(|| run_for(300, &all)));
    assert_within(2.0, delay() - before, seconds(&rise, &crowd, "run_queue_wait"), "the wait");
}

/// Hogs that are bounced between two CPUs, under readings without a pause.
#[test]
fn readings_that_race_with_moves_count_nothing_twice() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::new();
    let (crowd, exporter, cpus) = (parent.child("crowd"), start(&parent), cpus());
    let tasks = Vec::from_iter((0..8).map(|n| Task::hog(cpus[n % 2], &crowd)));
    let delay = || tasks.iter().map(Task::run_delay).sum::<f64>();
    let before = delay();
    let rise = exporter.measure(|| {
        run_during(&Vec::from_iter(&tasks), || {
            std::thread::scope(|scope| {
                let mover = scope.spawn(|| {
                    for turn in 0..300 {
                        tasks[turn % 8].pin_to(cpus[(turn / 8 + turn + 1) % 2]);
                        sleep(1)();
                    }
                });
                while !mover.is_finished() {
                    exporter.scrape();
                }
            })
        })
    });
    let wait = seconds(&rise, &crowd, "run_queue_wait");
    assert_within(2.0, delay() - before, wait, "the wait");
    let sum = rise.value("pmu_cgroup_run_queue_latency_seconds_sum", &crowd.label());
    assert_within(1.0, wait, sum, "the histogram's sum");
}
