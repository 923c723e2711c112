//! The program on the real kernel, in cases that cannot be brought about from outside.

use super::*;
use crate::catalog::CPU_CLOCK;
use crate::host::perf::{CounterGroup, GroupKind, Kernel, Linux};
use crate::model::{Attr, TYPE_SOFTWARE};
use crate::testing::{cgroup::Cgroup, needs};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use test_support::command;

fn move_to(cpu: u32) {
    let mut only = CpuSet::new();
    only.set(cpu as usize);
    sched_setaffinity(None, &only).unwrap();
}

fn two_cpus() -> Option<[u32; 2]> {
    let allowed = sched_getaffinity(None).unwrap();
    let cpus: Vec<_> =
        (0..CpuSet::MAX_CPU as u32).filter(|&n| allowed.is_set(n as usize)).collect();
    let (true, &[first, second, ..]) = (needs::is_root(), &cpus[..]) else {
        needs::skip("root and two CPUs");
        return None;
    };
    Some([first, second])
}

fn sizes_for(cpu: u32, counts_waits: bool) -> Sizes {
    Sizes { widths: vec![1], cpus: cpu + 1, cgroup_limit: 1, counts_waits, ..Sizes::default() }
}

/// A charger that times one CPU, and is told of no switch. Also returns another CPU, and that one.
fn without_switches(counts_waits: bool) -> Option<(Charger, Box<dyn CounterGroup>, [u32; 2])> {
    let [elsewhere, cpu] = two_cpus()?;
    let counters = vec![vec![Counter::Clock]];
    let setup = Setup { counters, counts_all_cpus: true, ..Setup::default() };
    let mut charger = Charger::load(&sizes_for(cpu, counts_waits), &setup).unwrap();
    typed_program(&mut charger.programs, "on_switch").unload().unwrap();
    let clock = Linux::new()
        .open(&[Attr::new(TYPE_SOFTWARE, CPU_CLOCK)], cpu, GroupKind::AllTasks)
        .unwrap();
    let counters = GroupCounters { group: 0, counters: clock.descriptors() };
    charger.set_counters(cpu, [counters]).unwrap();
    Some((charger, clock, [elsewhere, cpu]))
}

#[test]
fn a_task_that_came_in_unseen_is_charged_to_its_own_cgroup() {
    let Some((mut charger, _clock, [elsewhere, cpu])) = without_switches(false) else { return };
    // Another test may have found that this kernel needs it.
    typed_program(&mut charger.programs, "on_arrival").unload().ok();
    let cgroup = Cgroup::new();
    move_to(cpu);
    let mut task = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
    std::fs::write(cgroup.dir.join("cgroup.procs"), task.id().to_string()).unwrap();
    let (id, turn) = (cgroup.dir.metadata().unwrap().ino(), Duration::from_millis(20));
    // Tried again where the second drain finds another program on the CPU.
    let outcome = (0..500).find_map(|_| {
        move_to(cpu);
        charger.drain([cpu].into_iter(), &mut Charges::new(3)).ok()?;
        let (missed, mut charges) = (charger.tallies()[1], Charges::new(3));
        move_to(elsewhere);
        std::thread::sleep(turn);
        charger.drain([cpu].into_iter(), &mut charges).ok()?;
        let charge =
            charges.iter().find(|charge| charge.cgroup == id && charge.counts[TIME_WORDS] > 0)?;
        Some((Duration::from_nanos(charge.counts[TIME_WORDS]), charger.tallies()[1] - missed))
    });
    task.kill().and_then(|()| task.wait()).unwrap();
    let (charged, missed) = outcome.expect("the task's cgroup is charged");
    assert!(charged >= turn, "{charged:?}");
    assert!(missed > 0);
}

#[test]
fn after_one_missed_switch_each_turn_goes_to_the_task_that_had_it() {
    let Some((mut charger, _clock, [elsewhere, cpu])) = without_switches(false) else { return };
    if typed_program(&mut charger.programs, "on_arrival").fd().is_err() {
        return needs::skip("Linux 6.16");
    }
    let drain = |charger: &mut Charger| {
        let mut charges = Charges::new(3);
        charger.drain([cpu].into_iter(), &mut charges).unwrap();
        charger.take_created();
        charges
    };
    for place in [cpu, elsewhere, cpu, elsewhere] {
        move_to(place);
        drain(&mut charger);
    }

    // The task has gone before the next drain, so that cannot be what finds it.
    let cgroup = Cgroup::new();
    let script = "echo $$ >\"$0\" && i=0 && while [ $i -lt 50000 ]; do i=$((i + 1)); done";
    move_to(cpu);
    let task = Command::new("sh").args(["-c", script]).arg(cgroup.dir.join("cgroup.procs")).spawn();
    assert!(task.unwrap().wait().unwrap().success());
    std::thread::sleep(Duration::from_millis(200));
    let (charges, id) = (drain(&mut charger), cgroup.dir.metadata().unwrap().ino());
    let own = charges.iter().filter(|charge| charge.cgroup == id);
    let charged = own.map(|charge| charge.counts[TIME_WORDS]).sum::<u64>() as f64 / 1e3;
    let used = cgroup.stat("cpu.stat", "usage_usec");
    assert!((0.8..1.5).contains(&(charged / used)), "{charged} against {used}");
}

/// Like [`without_switches`], but it counts waits, and sees each task once that has come in.
fn with_arrivals_only() -> Option<(Charger, Box<dyn CounterGroup>, [u32; 2])> {
    let (mut charger, clock, cpus) = without_switches(true)?;
    let arrivals = typed_program(&mut charger.programs, "on_arrival");
    if arrivals.fd().is_err() {
        needs::skip("Linux 6.16");
        return None;
    }
    // Another test may have had it attached.
    arrivals.attach().ok();
    Some((charger, clock, cpus))
}

/// Runs `script` so many times at once in one cgroup, under chrt's `policy`. Each run prints
/// nanoseconds that were waited. Returns the cgroup's charged wait as a share of their sum.
fn charged_share_of_waits(policy: [&str; 2], script: &str, runs: usize) -> Option<f64> {
    let (mut charger, _clock, [elsewhere, cpu]) = with_arrivals_only()?;
    let (cgroup, mut shell) = (Cgroup::new(), Command::new("chrt"));
    shell.args(policy).args(["sh", "-c", &format!("echo $$ >\"$0\" || exit; {script}")]);
    shell.arg(cgroup.dir.join("cgroup.procs")).stdout(Stdio::piped());
    move_to(cpu);
    let tasks = Vec::from_iter((0..runs).map(|_| shell.spawn().unwrap()));
    move_to(elsewhere);
    let outputs = tasks.into_iter().map(|task| task.wait_with_output().unwrap().stdout);
    let number = |output| String::from_utf8(output).unwrap().trim().parse::<f64>().unwrap();
    let waited: f64 = outputs.map(number).sum();
    Some(drained_wait(&mut charger, cpu, &cgroup) / waited)
}

fn drained_wait(charger: &mut Charger, cpu: u32, cgroup: &Cgroup) -> f64 {
    let first = TIME_WORDS + 1;
    let mut charges = Charges::new(first + SCHEDULER_WORDS);
    charger.drain([cpu].into_iter(), &mut charges).unwrap();
    let id = cgroup.dir.metadata().unwrap().ino();
    let own = charges.iter().filter(|charge| charge.cgroup == id);
    own.map(|charge| charge.counts[first]).sum::<u64>() as f64
}

#[test]
fn waits_before_missed_switches_are_counted_though_the_task_never_runs_again() {
    let script = "i=0 && while [ $i -lt 200000 ]; do i=$((i + 1)); done
        read -r ran waited turns </proc/$$/schedstat && echo $waited";
    let Some(share) = charged_share_of_waits(["--other", "0"], script, 3) else { return };
    // What they waited before they joined the cgroup is not its own.
    assert!((0.8..1.05).contains(&share), "{share}");
}

#[test]
fn the_first_wait_of_a_new_task_is_counted_though_it_came_in_unseen() {
    // At the same real-time priority, the child waits for all of its parent's loop.
    let script = "(read -r ran waited turns </proc/self/schedstat && echo $waited) &
        i=0 && while [ $i -lt 50000 ]; do i=$((i + 1)); done; wait";
    let Some(share) = charged_share_of_waits(["--fifo", "1"], script, 1) else { return };
    // The parent waits a little too.
    assert!((0.99..1.2).contains(&share), "{share}");
}

#[test]
fn a_cgroup_beyond_the_table_keeps_its_wait_when_the_next_switch_is_missed() {
    let Some((mut charger, _clock, [elsewhere, cpu])) = with_arrivals_only() else { return };
    let (fillers, cgroup) = (Cgroup::new(), Cgroup::new());
    let rows = sizes_for(cpu, true).table_rows();
    let children = Vec::from_iter((0..rows).map(|number| fillers.child(number.to_string())));
    // The child waits for its parent's loop, and then has the CPU until the fillers have gone.
    let script = "for dir in \"$0\"/*/ \"$1\"; do echo $$ >\"$dir/cgroup.procs\" || exit; done
        (read -r ran waited turns </proc/self/schedstat && echo $waited
            while [ -d \"$0/0\" ]; do :; done) &
        i=0 && while [ $i -lt 50000 ]; do i=$((i + 1)); done; wait";
    let mut shell = Command::new("chrt");
    shell.args(["--fifo", "1", "sh", "-c", script]).args([&fillers.dir, &cgroup.dir]);
    move_to(cpu);
    let mut task = shell.stdout(Stdio::piped()).spawn().unwrap();
    move_to(elsewhere);
    let line = BufReader::new(task.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    typed_program(&mut charger.programs, "on_arrival").unload().unwrap();
    drop(children);
    assert!(task.wait().unwrap().success());
    let share = drained_wait(&mut charger, cpu, &cgroup) / line.parse::<f64>().unwrap();
    assert!((0.99..1.2).contains(&share), "{share}");
}

#[test]
fn an_older_task_that_is_first_met_after_a_missed_switch_counts_as_a_lost_wait() {
    const TASKS: usize = 50;
    let is_asleep = |task: &Child| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", task.id())).unwrap();
        status.contains("(sleeping)")
    };
    let Some([elsewhere, cpu]) = two_cpus() else { return };
    let allowed = sched_getaffinity(None).unwrap();
    move_to(cpu);
    let tasks = [(); TASKS].map(|()| command("cat").stdin(Stdio::piped()).spawn().unwrap());
    while !tasks.iter().all(is_asleep) {
        std::thread::sleep(Duration::from_millis(1));
    }
    sched_setaffinity(None, &allowed).unwrap();
    let Some((charger, _clock, _)) = with_arrivals_only() else { return };
    move_to(elsewhere);
    let lost_waits = || charger.tallies()[2];
    let before = lost_waits();
    // Waiting for one closes its input, which wakes it.
    tasks.into_iter().for_each(|mut task| assert!(task.wait().unwrap().success()));
    assert!(lost_waits() - before >= TASKS as u64, "{}", lost_waits() - before);
}

#[test]
fn the_verifier_takes_the_largest_plans() {
    if !needs::is_root() {
        return needs::skip("root");
    }
    use Counter::*;
    let group =
        |kinds: &[Counter], width| Vec::from_iter(kinds.iter().copied().cycle().take(width));
    for counters in [
        vec![group(&[Hardware, Follower, Asked], MAX_COUNTERS / MAX_GROUPS); MAX_GROUPS],
        vec![group(&[Hardware, Follower], MAX_COUNTERS)],
        vec![
            group(&[Hardware], 1),
            group(&[Clock, Asked, Kept, KeptOfTasks, Migrations], MAX_COUNTERS - 1),
        ],
    ] {
        let sizes = Sizes {
            widths: counters.iter().map(Vec::len).collect(),
            cpus: 1024,
            by_cpu: true,
            cgroup_limit: usize::MAX,
            counts_waits: true,
            has_windows: true,
        };
        assert!(sizes.fits_the_program());
        let setup = Setup {
            may_time_handlers: counters.len() == 1,
            counters,
            budget: Some(0.01),
            words: Vec::from_iter(0..=word::LATENCY),
            has_ticks: true,
            may_pass_over: true,
            ..Setup::default()
        };
        Charger::load(&sizes, &setup).unwrap();
    }
}
