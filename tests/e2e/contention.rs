//! `set: contention`: who waited, and behind whom. The kernel's `schedstat` has the true wait, and
//! its trace has the true shares.

use crate::support::*;

pub const PAIRS: &str = "pmu_contention_wait_seconds_total";

fn start(parent: &Cgroup, more: &str) -> Exporter {
    Exporter::start(&parent.config_selecting("['PATH/*']", "{set: contention}", more))
}

/// The whole wait, and the shares of it: behind itself, behind others, and throttled.
fn waits(rise: &Scrape, cgroup: &Cgroup) -> (f64, [f64; 3]) {
    let of = |part| {
        let series =
            rise.select(&format!("pmu_cgroup_run_queue_wait{part}_seconds_total"), &cgroup.label());
        series.iter().map(|series| series.1).sum::<f64>()
    };
    let found = (of(""), ["_self", "_others", "_throttled"].map(|part| of(part) / of("")));
    println!("{}: {found:.3?}", cgroup.path);
    assert!(found.1.iter().sum::<f64>() < 1.001, "the parts exceed the whole");
    found
}

pub fn behind(rise: &Scrape, waiter: &Cgroup, runner: &Cgroup) -> f64 {
    let series = rise.select(PAIRS, &[("cgroup", &waiter.path), ("behind_cgroup", &runner.path)]);
    series.first().map_or(0.0, |series| series.1)
}

#[track_caller]
pub fn assert_share(expected: f64, tolerance: f64, measured: f64, what: &str) {
    println!("{what}: {measured:.4} against {expected}");
    assert!((measured - expected).abs() <= tolerance, "{what}: {measured} against {expected}");
}

/// The rises while the tasks run, once the first one's wait has been compared with the kernel's.
fn measure(exporter: &Exporter, victim: &Cgroup, tasks: &[&Task], work: impl FnOnce()) -> Scrape {
    let before = tasks[0].run_delay();
    let rise = exporter.measure(|| run_during(tasks, work));
    assert_within(5.0, tasks[0].run_delay() - before, waits(&rise, victim).0, "the wait");
    rise
}

pub fn sleep(milliseconds: u64) -> impl FnOnce() {
    move || std::thread::sleep(std::time::Duration::from_millis(milliseconds))
}

#[test]
fn a_wait_is_divided_among_those_that_had_the_cpu() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by("bpf");
    let [victim, three, one, elsewhere] =
        ["victim", "three", "one", "elsewhere"].map(|name| parent.child(name));
    let (here, there) = (cpus()[1], cpus()[0]);
    let hogs = [(here, &three), (here, &three), (here, &three), (here, &one), (there, &elsewhere)];
    let hogs = hogs.map(|(cpu, cgroup)| Task::hog(cpu, cgroup));
    for (work, more) in [("cpu", ""), ("naps", "per_cpu: true")] {
        let (exporter, task) = (start(&parent, more), Task::stopped(work, here, &victim));
        let tasks = Vec::from_iter([&task].into_iter().chain(&hogs));
        let trace = SchedulerTrace::start();
        let rise = measure(&exporter, &victim, &tasks, sleep(1500));
        let traced = trace.shares(&task, [&hogs[..3], &hogs[3..4]]);
        let (wait, [own, others, throttled]) = waits(&rise, &victim);
        assert_eq!([own, throttled], [0.0; 2]);
        assert_share(1.0, 0.05, others, "behind others");
        assert_share(traced[0], 0.02, behind(&rise, &victim, &three) / wait, "behind three");
        assert_share(traced[1], 0.02, behind(&rise, &victim, &one) / wait, "behind one");
        assert_share(0.0, 0.02, behind(&rise, &victim, &elsewhere) / wait, "behind another CPU's");
        let pairs = rise.select(PAIRS, &victim.label()).iter().map(|series| series.1).sum();
        assert_within(0.1, wait * others, pairs, "the pairs' sum");
        // A task that naps falls into step with some of the hogs, so only hogs share evenly.
        if work == "cpu" {
            assert_share(0.75, 0.1, behind(&rise, &victim, &three) / wait, "behind three of four");
            assert_share(0.5, 0.1, waits(&rise, &three).1[0], "behind itself");
        }
    }
}

#[test]
fn cgroups_inside_one_series_are_not_each_others_neighbours() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let (pod, unselected) = (parent.child("pod"), Cgroup::new());
    let inner = ["a", "b"].map(|name| pod.child(name));
    let hogs = [&inner[0], &inner[1], &unselected].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = start(&parent, "");
    let rise = exporter.measure(|| run_for(600, &hogs.each_ref()));
    let (wait, [own, others, _]) = waits(&rise, &pod);
    assert_share(0.5, 0.1, own, "behind itself");
    assert_share(0.5, 0.1, others, "behind others");
    assert_eq!(behind(&rise, &pod, &pod), 0.0);
    assert_share(
        0.5,
        0.1,
        behind(&rise, &pod, &unselected) / wait,
        "behind a cgroup with no series",
    );
}

#[test]
fn a_wait_follows_a_task_that_is_moved_between_cpus() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by("bpf");
    let [victim, left, right] = ["victim", "left", "right"].map(|name| parent.child(name));
    let places = [(0, &victim), (0, &left), (0, &left), (1, &right), (1, &right)];
    let tasks = places.map(|(cpu, cgroup)| Task::hog(cpus()[cpu], cgroup));
    let (exporter, trace) = (start(&parent, ""), SchedulerTrace::start());
    let rise = measure(&exporter, &victim, &tasks.each_ref(), || {
        for turn in 0..100 {
            tasks[0].pin_to(cpus()[turn % 2]);
            sleep(7)();
        }
    });
    let wait = waits(&rise, &victim).0;
    let traced = trace.shares(&tasks[0], [&tasks[1..3], &tasks[3..]]);
    for (hog, share) in [&left, &right].into_iter().zip(traced) {
        assert!(share > 0.1, "it has hardly waited behind {}", hog.path);
        assert_share(share, 0.05, behind(&rise, &victim, hog) / wait, &hog.path);
    }
}

#[test]
fn a_wait_follows_a_task_that_sets_its_own_affinity() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by("bpf");
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let task = Task::stopped("roam", cpus()[0], &victim);
    let hogs = [0, 1].map(|cpu| Task::hog(cpus()[cpu], &hog));
    let rise = measure(&start(&parent, ""), &victim, &[&task, &hogs[0], &hogs[1]], sleep(600));
    assert_share(1.0, 0.1, waits(&rise, &victim).1[1], "behind others");
}

/// Here `schedstat` can be wrong, so the task says for how long it has neither run nor slept.
#[test]
fn a_sleeper_that_is_moved_shows_its_wait_and_not_its_sleep() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by("bpf");
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let hogs = [0, 0, 1, 1].map(|cpu| Task::hog(cpus()[cpu], &hog));
    let (exporter, mut waited) = (start(&parent, ""), 0.0);
    let rise = exporter.measure(|| {
        run_during(&hogs.each_ref(), || {
            let mut sleeper = start_spin("doze", 40, cpus()[0], &[&victim]);
            for cpu in cpus()[..2].iter().cycle() {
                sleep(1)();
                if sleeper.try_wait().unwrap().is_some() {
                    break;
                }
                pin(&sleeper, *cpu);
            }
            waited = finish(sleeper).trim().parse().unwrap();
        })
    });
    assert_within(10.0, waited, waits(&rise, &victim).0, "the wait");
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_wait_is_kept_apart_from_that_of_a_task_whose_pid_ends_alike() {
    let parent = Cgroup::counted_by("bpf");
    let [victim, other] = ["victim", "other"].map(|name| parent.child(name));
    let tasks = [(10_000, &victim), (10_000 + (1 << 14), &other)].map(|(pid, cgroup)| {
        std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
        let task = Task::hog(0, cgroup);
        assert_eq!(task.id(), pid);
        task
    });
    let hogs = [0, 1].map(|cpu| Task::hog(cpu, &other));
    let all = Vec::from_iter(tasks.iter().chain(&hogs));
    measure(&start(&parent, ""), &victim, &all, || {
        for turn in 0..40 {
            tasks.iter().for_each(|task| task.pin_to(turn % 2));
            sleep(7)();
        }
    });
}

#[test]
fn nobody_is_blamed_for_throttling() {
    need_root!();
    for is_ancestors in [false, true] {
        let parent = Cgroup::counted_by("bpf");
        let [victim, neighbour] = [parent.child("victim"), Cgroup::new()];
        let tasks = [&victim, &neighbour].map(|cgroup| Task::hog(cpus()[cpus().len() - 1], cgroup));
        let limit = limit_cpu(if is_ancestors { &parent } else { &victim }, &[&tasks[0]]);
        let weigh = |weight: u32| match &limit {
            Some(v1) => {
                std::fs::write(v1.dir.join("cpu.shares"), (weight * 1024 / 100).to_string())
            }
            None => std::fs::write(parent.dir.join("cpu.weight"), weight.to_string()),
        };
        let exporter = start(&parent, "");

        // The machine's other programs would else truly hold it back.
        weigh(10_000).unwrap();
        let rise = measure(&exporter, &victim, &[&tasks[0]], sleep(1000));
        let (wait, [_, others, throttled]) = waits(&rise, &victim);
        assert_share(0.8, 0.1, wait, "the wait, alone");
        assert_share(1.0, 0.03, throttled, "throttled, alone");
        assert_share(0.0, 0.02, others, "behind others, alone");

        // The neighbour has the CPU during all of the wait. But the victim could run for 10 ms of
        // each 50, and waits at most about as long for that.
        weigh(100).unwrap();
        let rise = measure(&exporter, &victim, &tasks.each_ref(), sleep(1000));
        let (_, [_, others, throttled]) = waits(&rise, &victim);
        assert_share(0.8, 0.15, throttled, "throttled, beside a hog");
        assert_share(1.0, 0.05, throttled + others, "both, beside a hog");
    }
}

/// Before Linux 6.18, such a scrape finds threads whose wait began before the throttling did.
#[test]
fn a_scrape_while_several_threads_are_throttled_divides_only_their_wait() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [victim, neighbour] = ["victim", "neighbour"].map(|name| parent.child(name));
    let cpu = cpus()[cpus().len() - 1];
    let threads = [(); 3].map(|()| Task::hog(cpu, &victim));
    let (threads, napping) = (threads.each_ref(), Task::stopped("naps", cpu, &neighbour));
    let _limit = limit_cpu_to(&victim, &threads, [20_000, 100_000]);
    let events = "task-clock, {set: contention}";
    let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", events, ""));
    let run_delay = || threads.map(Task::run_delay).iter().sum::<f64>();
    let before = run_delay();
    let rise = exporter.measure(|| {
        run_during(&[&threads[..], &[&napping]].concat(), || {
            for _ in 0..10 {
                sleep(130)();
                exporter.scrape();
            }
        })
    });

    let (wait, [own, others, throttled]) = waits(&rise, &victim);
    assert_within(5.0, run_delay() - before, wait, "the wait");
    assert_share(1.0, 0.05, own + others + throttled, "all parts");
    let ran = |cgroup: &Cgroup| rise.value("pmu_cgroup_task_clock_seconds_total", &cgroup.label());
    assert_within(15.0, 2.0 * ran(&victim), own * wait, "two wait while one runs");
    assert!(behind(&rise, &victim, &neighbour) <= 3.0 * ran(&neighbour));
}

#[test]
fn two_thousand_cgroups_stay_within_the_bound_and_their_parts_complete() {
    need_root!();
    need!(cpus().len() > 1, "two CPUs");
    let parent = Cgroup::counted_by("bpf");
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let crowd = Vec::from_iter((0..2000).map(|n| parent.child(n.to_string())));
    let tasks = [&victim, &hog].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = start(&parent, "limit: 3000");
    let mut last_seen = 0.0;
    let rise = measure(&exporter, &victim, &tasks.each_ref(), || {
        for (index, batch) in crowd.chunks(50).enumerate() {
            let batch = Vec::from_iter(
                batch.iter().map(|cgroup| start_spin("cpu", 2, cpus()[1], &[cgroup])),
            );
            batch.into_iter().for_each(|spin| drop(finish(spin)));
            if index % 10 == 9 {
                let scrape = exporter.scrape();
                assert_eq!(scrape.select(PAIRS, &[]).len(), 200);
                let heaviest = behind(&scrape, &victim, &hog);
                assert!(heaviest > std::mem::replace(&mut last_seen, heaviest));
            }
        }
    });
    let sum = |part| {
        let series = rise.select(&format!("pmu_cgroup_run_queue_wait{part}_seconds_total"), &[]);
        assert_eq!(series.len(), 2002);
        series.iter().map(|series| series.1).sum()
    };
    assert_within(5.0, sum(""), sum("_others"), "the wait behind others");
}

#[test]
fn why_names_a_hog_that_follows_a_crowd() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let crowd = Vec::from_iter((0..18).map(|n| parent.child(n.to_string())));
    let cpu = cpus()[cpus().len() - 1];
    let crowd = Vec::from_iter(crowd.iter().flat_map(|c| [c; 3]).map(|c| Task::hog(cpu, c)));
    let tasks = [&victim, &hog].map(|cgroup| Task::hog(cpu, cgroup));
    let exporter = start(&parent, "");
    // The two meet before, so their pair is an old one that has no series.
    run_for(20, &tasks.each_ref());
    run_for(3000, &Vec::from_iter(&crowd));
    assert_eq!(exporter.scrape().select(PAIRS, &[]).len(), 200);
    let why = ["why", &victim.path, "--url", &exporter.address, "--duration", "1s", "--json"];
    let answer = run_during(&tasks.each_ref(), || run(&why).succeeded().json());
    assert_eq!(answer["causes"][0]["culprit"]["cgroup"], hog.path.as_str(), "{answer}");
}

#[test]
fn prometheus_ranks_the_neighbours() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let parent = Cgroup::counted_by("bpf");
    let [victim, three, one] = ["victim", "three", "o\"ne"].map(|name| parent.child(name));
    let tasks = [&victim, &three, &three, &three, &one].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = start(&parent, "start_at_zero: false");
    let prometheus = Prometheus::scraping("prometheus", &exporter.address, "");
    wait_for("the first scrape", || prometheus.query("up"));
    let own = format!("cgroup='{}'", victim.path);
    let wait = format!("rate(pmu_cgroup_run_queue_wait_seconds_total{{{own}}}[4s])");
    let share = |runner: &Cgroup| {
        let pair = format!("rate({PAIRS}{{{own}, behind_cgroup='{}'}}[4s])", runner.path);
        prometheus.query(&format!("{pair} / on (cgroup) {wait}")).unwrap()
    };
    run_during(&tasks.each_ref(), || {
        sleep(1500)();
        let before = (std::time::Instant::now(), tasks[0].run_delay());
        sleep(4000)();
        let rate = (tasks[0].run_delay() - before.1) / before.0.elapsed().as_secs_f64();
        assert_within(5.0, rate, prometheus.query(&wait).unwrap(), "seconds of wait a second");
        assert_share(0.75, 0.1, share(&three), "behind three");
        assert_share(0.25, 0.1, share(&one), "behind one");
    });
}

#[test]
fn a_pair_goes_on_from_its_total_after_a_reload_has_dropped_the_set() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [victim, hog] = ["victim", "hog"].map(|name| parent.child(name));
    let tasks = [&victim, &hog].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = start(&parent, "");
    run_for(600, &tasks.each_ref());
    let before = behind(&exporter.scrape(), &victim, &hog);
    exporter.reload(&parent.config_selecting("['PATH/*']", "faults", ""));
    assert!(!exporter.scrape().has_prefix(PAIRS));
    exporter.reload(&parent.config_selecting("['PATH/*']", "{set: contention}", ""));
    run_for(100, &tasks.each_ref());
    let after = behind(&exporter.scrape(), &victim, &hog);
    assert!(before > 0.0 && after > before, "from {before} to {after}");
}

#[test]
fn it_is_a_status_under_the_perf_engine_and_pairs_can_be_turned_off() {
    need_root!();
    let parent = Cgroup::counted_by("perf");
    let cgroups = ["a", "b"].map(|name| parent.child(name));
    let tasks = cgroups.each_ref().map(|cgroup| Task::hog(cpus()[0], cgroup));
    let config = |more| parent.config("{set: contention}", more);
    let exporter = Exporter::start(&config(""));
    let rise = exporter.measure(|| run_for(50, &tasks.each_ref()));
    assert_eq!(
        ["run_queue_wait", "task_clock"].map(|e| rise.status(&format!("{e}_seconds"), "cgroup")),
        ["unsupported", "counting"]
    );
    assert!(!rise.has_prefix("pmu_cgroup_run_queue") && !rise.has_prefix(PAIRS));

    for (more, has_pairs) in [("", true), ("contention_pairs: 0", false)] {
        exporter.reload(&config(more).replace("engine: perf", "engine: bpf"));
        let rise = exporter.measure(|| run_for(200, &tasks.each_ref()));
        assert!(waits(&rise, &cgroups[0]).1[1] > 0.9);
        assert_eq!(rise.has_prefix(PAIRS), has_pairs);
    }
}

#[test]
fn the_wait_is_counted_with_no_other_event() {
    need_root!();
    let cgroup = Cgroup::counted_by("bpf");
    let tasks = [&cgroup, &cgroup].map(|cgroup| Task::hog(cpus()[0], cgroup));
    let exporter = Exporter::start(&cgroup.config("run-queue-wait", ""));
    let delay = || tasks.iter().map(Task::run_delay).sum::<f64>();
    let (before, rise) = (delay(), exporter.measure(|| run_for(300, &tasks.each_ref())));
    assert_within(5.0, delay() - before, waits(&rise, &cgroup).0, "the wait");
    assert!(!rise.has_prefix(PAIRS));
}

#[test]
fn a_core_is_shared_only_while_another_cgroup_has_its_other_thread() {
    need_root!();
    let parent = Cgroup::counted_by("bpf");
    let [victim, neighbour] = ["victim", "neighbour"].map(|name| parent.child(name));
    let exporter = start(&parent, "");
    let list =
        std::fs::read_to_string("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list")
            .unwrap();
    let Some(sibling) = list.trim().split([',', '-']).nth(1).map(|cpu| cpu.parse().unwrap()) else {
        let scrape = exporter.scrape();
        assert_eq!(scrape.status("smt_shared_time_seconds", "cgroup"), "unsupported");
        return assert!(!scrape.has_prefix("pmu_cgroup_smt"));
    };
    let [task, own, other] =
        [(0, &victim), (sibling, &victim), (sibling, &neighbour)].map(|(cpu, c)| Task::hog(cpu, c));
    let napping = Task::stopped("naps", sibling, &neighbour);
    let times = |tasks: &[&Task]| {
        let rise = exporter.measure(|| run_for(500, tasks));
        ["smt_shared_time", "task_clock"].map(|event| {
            [&victim, &neighbour]
                .map(|c| rise.value(&format!("pmu_cgroup_{event}_seconds_total"), &c.label()))
        })
    };
    for (beside, expected, what) in
        [(&[][..], 0.0, "alone"), (&[&own], 0.0, "beside itself"), (&[&other], 1.0, "beside a hog")]
    {
        let [[shared, _], [ran, _]] = times(&[&[&task], beside].concat());
        assert_share(expected, 0.05, shared / ran, what);
    }
    let [shared, [_, neighbour_ran]] = times(&[&task, &napping]);
    shared
        .into_iter()
        .for_each(|shared| assert_within(10.0, neighbour_ran, shared, "beside a task that naps"));
}

#[test]
#[ignore = "needs the x86 guest"]
fn a_core_is_not_shared_with_a_thread_that_is_offline() {
    let set_online = |is_online: bool| {
        let file = "/sys/devices/system/cpu/cpu1/online";
        std::fs::write(file, u8::from(is_online).to_string()).unwrap()
    };
    let parent = Cgroup::counted_by("bpf");
    let [victim, neighbour] = ["victim", "neighbour"].map(|name| parent.child(name));
    let shared = |exporter: &Exporter, cpus: &[usize]| {
        let tasks = cpus.iter().zip([&victim, &neighbour]).map(|(&cpu, c)| Task::hog(cpu, c));
        let tasks = Vec::from_iter(tasks);
        let rise = exporter.measure(|| run_for(150, &Vec::from_iter(&tasks)));
        let of = |event| rise.value(&format!("pmu_cgroup_{event}_seconds_total"), &victim.label());
        of("smt_shared_time") / of("task_clock")
    };
    let status = |exporter: &Exporter| {
        exporter.scrape().status("smt_shared_time_seconds", "cgroup").to_owned()
    };

    let early = start(&parent, "");
    assert_share(1.0, 0.05, shared(&early, &[0, 1]), "before");
    set_online(false);
    let while_offline = shared(&early, &[0]);
    let late = start(&parent, "");
    let late_status = status(&late);
    set_online(true);
    assert_share(0.0, 0.01, while_offline, "while it is offline");
    assert_eq!(late_status, "unsupported");
    for exporter in [&early, &late] {
        wait_for("it to count", || (status(exporter) == "counting").then_some(()));
        assert_share(0.0, 0.1, shared(exporter, &[0]), "back, and idle");
        assert_share(1.0, 0.1, shared(exporter, &[0, 1]), "back, and busy");
        assert_eq!(exporter.scrape().value("pmu_exporter_bpf_missed_switches_total", &[]), 0.0);
    }
}
