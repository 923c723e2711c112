//! The program on the real kernel, in cases that cannot be brought about from outside.

use super::*;
use crate::catalog::CPU_CLOCK;
use crate::host::perf::{CounterGroup, GroupKind, Kernel, Linux};
use crate::model::{Attr, TYPE_SOFTWARE};
use crate::testing::{cgroup::Cgroup, needs};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::Duration;

fn move_to(cpu: u32) {
    let mut only = CpuSet::new();
    only.set(cpu as usize);
    sched_setaffinity(None, &only).unwrap();
}

/// A charger that times one CPU, and is told of no switch. Also returns another CPU, and that one.
fn without_switches(counts_waits: bool) -> Option<(Charger, Box<dyn CounterGroup>, [u32; 2])> {
    let allowed = sched_getaffinity(None).unwrap();
    let cpus: Vec<_> =
        (0..CpuSet::MAX_CPU as u32).filter(|&n| allowed.is_set(n as usize)).collect();
    let (true, [elsewhere, cpu, ..]) = (needs::is_root(), &cpus[..]) else {
        needs::skip("root and two CPUs");
        return None;
    };
    let sizes = Sizes { widths: vec![1], cpus: cpu + 1, cgroup_limit: 1, ..Sizes::default() };
    let sizes = Sizes { counts_waits, ..sizes };
    let counters = vec![vec![Counter::Clock]];
    let setup = Setup { counters, counts_all_cpus: true, ..Setup::default() };
    let mut charger = Charger::load(&sizes, &setup).unwrap();
    typed_program(&mut charger.programs, "on_switch").unload().unwrap();
    let clock = Linux::new()
        .open(&[Attr::new(TYPE_SOFTWARE, CPU_CLOCK)], *cpu, GroupKind::AllTasks)
        .unwrap();
    let counters = GroupCounters { group: 0, counters: clock.descriptors() };
    charger.set_counters(*cpu, [counters]).unwrap();
    Some((charger, clock, [*elsewhere, *cpu]))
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

#[test]
fn waits_before_missed_switches_are_counted_though_the_task_never_runs_again() {
    let Some((mut charger, _clock, [elsewhere, cpu])) = without_switches(true) else { return };
    let arrivals = typed_program(&mut charger.programs, "on_arrival");
    if arrivals.fd().is_err() {
        return needs::skip("Linux 6.16");
    }
    // Another test may have had it attached.
    arrivals.attach().ok();
    let cgroup = Cgroup::new();
    let script = "echo $$ >\"$0\" && i=0 && while [ $i -lt 200000 ]; do i=$((i + 1)); done
        read -r ran waited turns </proc/$$/schedstat && echo $waited";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(cgroup.dir.join("cgroup.procs")).stdout(Stdio::piped());
    move_to(cpu);
    let tasks = [(); 3].map(|()| shell.spawn().unwrap());
    move_to(elsewhere);
    let outputs = tasks.map(|task| String::from_utf8(task.wait_with_output().unwrap().stdout));
    let waited: f64 = outputs.map(|text| text.unwrap().trim().parse::<f64>().unwrap()).iter().sum();

    let first = TIME_WORDS + 1;
    let mut charges = Charges::new(first + SCHEDULER_WORDS);
    charger.drain([cpu].into_iter(), &mut charges).unwrap();
    let id = cgroup.dir.metadata().unwrap().ino();
    let own = charges.iter().filter(|charge| charge.cgroup == id);
    let charged = own.map(|charge| charge.counts[first]).sum::<u64>() as f64;
    // What they waited before they joined the cgroup is not its own.
    assert!((0.8..1.05).contains(&(charged / waited)), "{charged} against {waited}");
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
