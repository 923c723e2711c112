//! `set: time`, as the defaults have it: why a thread was not at its work. The kernel's PSI and
//! `schedstat` have the truth.

use crate::contention::{assert_share, sleep};
use crate::support::*;
use rustix::fs::{Advice, fadvise};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

pub const BLOCKED: [&str; 3] = ["io_wait", "memory_wait", "kernel_wait"];

/// It counts the default events, for the children of `parent`.
pub fn start(parent: &Cgroup) -> Exporter {
    Exporter::start(&format!("cgroups: {{include: ['{}/*']}}", parent.path))
}

pub fn seconds(rise: &Scrape, cgroup: &Cgroup, event: &str) -> f64 {
    rise.value(&format!("pmu_cgroup_{event}_seconds_total"), &cgroup.label())
}

/// The time in which its threads did not sleep of their own will.
pub fn all_parts(rise: &Scrape, cgroup: &Cgroup) -> f64 {
    let of = |event| seconds(rise, cgroup, event);
    let parts = ["task_clock", "run_queue_wait"].into_iter().chain(BLOCKED);
    println!("{:.3?}", Vec::from_iter(parts.clone().chain(["reclaim_time"]).map(|e| (e, of(e)))));
    parts.map(of).sum::<f64>() - of("reclaim_time")
}

/// How many single waits were longer than the bound.
pub fn waits_above(rise: &Scrape, cgroup: &Cgroup, bound: &str) -> f64 {
    let up_to = |le| {
        let labels = [("cgroup", cgroup.path.as_str()), ("le", le)];
        rise.value("pmu_cgroup_run_queue_latency_seconds_bucket", &labels)
    };
    up_to("+Inf") - up_to(bound)
}

/// So many MiB that are on a disk and not in memory. The emulated guest has a disk and no file system.
pub fn on_disk(mib: usize) -> File {
    if let Ok(disk) = File::options().read(true).write(true).open("/dev/nullb0") {
        return disk;
    }
    let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    (0..mib).for_each(|_| file.write_all(&[1; 1 << 20]).unwrap());
    file.sync_all().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    file
}

macro_rules! need_pressure {
    () => {
        need_root!();
        need!(fs::read("/proc/pressure/io").is_ok(), "PSI");
    };
}

/// The rises, that of the cgroup's pressure, and the seconds on the clock. Readings come in between,
/// and so cut many waits in two.
fn watch(exporter: &Exporter, cgroup: &Cgroup, task: &Task, resource: &str) -> (Scrape, f64, f64) {
    task.stop();
    let (before, mut clock) = (cgroup.pressure(resource), 0.0);
    let rise = exporter.measure(|| {
        let started = Instant::now();
        run_during(&[task], || (0..10).for_each(|_| drop((sleep(100)(), exporter.scrape()))));
        clock = started.elapsed().as_secs_f64();
    });
    (rise, cgroup.pressure(resource) - before, clock)
}

#[test]
fn a_thread_that_writes_and_syncs_waits_for_the_disk() {
    need_pressure!();
    let parent = Cgroup::new();
    let (writer, exporter) = (parent.child("writer"), start(&parent));
    let task = Task::running("sync", 10_000_000, cpus()[0], &writer, Some(on_disk(1)));
    sleep(100)();
    let (rise, pressure, clock) = watch(&exporter, &writer, &task, "io");
    assert_share(0.99, 0.03, all_parts(&rise, &writer) / clock, "its parts of the clock");
    assert_within(10.0, pressure, seconds(&rise, &writer, "io_wait"), "io-wait");
    assert_eq!(seconds(&rise, &writer, "memory_wait"), 0.0);
}

#[test]
fn waiting_for_a_journal_is_waiting_for_the_disk() {
    need_root!();
    need!(has_program("mkfs.ext4") && Path::new("/dev/loop-control").exists(), "a loop device");
    let (parent, home) =
        (Cgroup::new(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let (writer, exporter) = (parent.child("writer"), start(&parent));
    // The mount ends with its namespace, and the loop device with the mount.
    let script = "truncate -s 64M image && mkfs.ext4 -q -O has_journal image && mkdir on \
        && mount -o loop image on && echo $$ >\"$0/cgroup.procs\" \
        && for _ in $(seq 300); do echo >>on/log && sync on/log; done";
    let mut commits = command("unshare");
    commits.args(["--mount", "sh", "-c", script]).arg(&writer.dir).current_dir(&home);
    let rise = exporter.measure(|| drop(Outcome::of(&mut commits).succeeded()));
    let [io, _, kernel] = BLOCKED.map(|event| seconds(&rise, &writer, event));
    assert!(io > 2.0 * kernel, "{io} s for the disk, and {kernel} s in the kernel");
}

#[test]
fn a_thread_that_thrashes_waits_for_memory() {
    need_pressure!();
    let parent = Cgroup::new();
    let (thrasher, exporter) = (parent.child("thrasher"), start(&parent));
    let file = on_disk(64);
    let task = Task::running("thrash", 64, cpus()[0], &thrasher, file.try_clone().ok());
    task.stop();
    task.move_to(&thrasher);
    let _limit = limit_memory(&thrasher, &task, 48);
    // What it has read so far is not under the limit.
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    run_for(1000, &[&task]);
    let (rise, pressure, clock) = watch(&exporter, &thrasher, &task, "memory");
    assert_share(0.99, 0.03, all_parts(&rise, &thrasher) / clock, "its parts of the clock");
    let info = rise.select("pmu_event_info", &[("event", "memory_wait_seconds")]);
    let percent = if info[0].0["fidelity"] == "exact" { 10.0 } else { 30.0 };
    assert!(pressure > 0.02 * clock, "it has hardly thrashed: {pressure}");
    assert_within(percent, pressure, seconds(&rise, &thrasher, "memory_wait"), "memory-wait");
    let reclaim = seconds(&rise, &thrasher, "reclaim_time");
    assert!(0.0 < reclaim && reclaim < seconds(&rise, &thrasher, "task_clock"));
}

#[test]
fn a_task_that_sleeps_is_stopped_or_is_frozen_waits_for_nothing() {
    need_pressure!();
    let parent = Cgroup::new();
    let all = ["napping", "asleep", "stopped", "frozen"].map(|name| parent.child(name));
    let (cpu, exporter) = (cpus()[0], start(&parent));
    let napping = Task::stopped("naps", cpu, &all[0]);
    let _asleep = Task::threads("sleepers", 3, cpu, &all[1]);
    let (_stopped, frozen) = (Task::hog(cpu, &all[2]), Task::hog(cpu, &all[3]));
    frozen.resume();
    fs::write(all[3].dir.join("cgroup.freeze"), "1").unwrap();
    wait_for("the freezer", || (all[3].stat("cgroup.events", "frozen") == 1.0).then_some(()));
    run_for(50, &[&napping]);
    let rise = exporter.measure(|| run_for(500, &[&napping]));
    assert!(seconds(&rise, &all[0], "task_clock") > 0.01);
    assert_eq!(BLOCKED.map(|event| seconds(&rise, &all[0], event)), [0.0; 3]);
    all[1..].iter().for_each(|cgroup| assert_eq!(all_parts(&rise, cgroup), 0.0, "{}", cgroup.path));
    // Dozens of the kernel's own threads are idle, and would each add half a second.
    assert!(rise.value("pmu_unattributed_kernel_wait_seconds_total", &[]) < 1.5);
}

#[test]
fn six_stalls_of_50_ms_are_six_counts_above_25_ms() {
    need_root!();
    let parent = Cgroup::new();
    let [victim, staller] = ["victim", "staller"].map(|name| parent.child(name));
    let cpu = cpus()[cpus().len() - 1];
    let (exporter, task) = (start(&parent), Task::hog(cpu, &victim));
    let _weight = favour(&victim, &[&task]);
    let turns = task.turns();
    let rise = exporter.measure(|| {
        run_during(&[&task], || {
            let mut stalls = start_spin("stalls", 6, cpu, &[]);
            fs::write(staller.dir.join("cgroup.procs"), stalls.id().to_string()).ok();
            // A wait that a reading has cut in two is still one.
            while stalls.try_wait().unwrap().is_none() {
                drop((sleep(30)(), exporter.scrape()));
            }
        })
    });
    assert_eq!(["0.025", "0.1"].map(|bound| waits_above(&rise, &victim, bound)), [6.0, 0.0]);
    let of =
        |end| rise.value(&format!("pmu_cgroup_run_queue_latency_seconds_{end}"), &victim.label());
    assert_eq!(of("count"), task.turns() - turns);
    assert_within(0.1, seconds(&rise, &victim, "run_queue_wait"), of("sum"), "the waits' sum");
}

/// The sum of some fields of a line of `/proc/stat`, in seconds.
fn of_proc_stat(line: &str, fields: Range<usize>) -> f64 {
    let text = fs::read_to_string("/proc/stat").unwrap();
    let words = Vec::from_iter(text.split_whitespace().skip_while(|word| *word != line));
    words[fields].iter().map(|word| word.parse::<f64>().unwrap() / 100.0).sum()
}

/// The napper's short turns cut into the flooder's, and must get none of its samples.
#[test]
fn a_flood_of_packets_is_interrupt_time_of_the_turns_that_it_took() {
    need_root!();
    let (parent, cpu) = (Cgroup::new(), cpus()[0]);
    let cgroups @ [flooder, calm, napper] = &["flooder", "calm", "napper"].map(|n| parent.child(n));
    let tasks = [("flood", flooder), ("cpu", calm), ("naps", napper)]
        .map(|(work, cgroup)| Task::running(work, 100_000_000, cpu, cgroup, None));
    tasks.iter().for_each(Task::stop);
    tasks.iter().zip(cgroups).for_each(|(task, cgroup)| task.move_to(cgroup));
    let by_name = parent.config_selecting("['PATH/*']", "task-clock, interrupt-time", "");
    for is_named in [false, true] {
        let exporter = if is_named { Exporter::start(&by_name) } else { start(&parent) };
        let of_kernel = || of_proc_stat(&format!("cpu{cpu}"), 6..8);
        let before = of_kernel();
        let rise = exporter.measure(|| run_for(1500, &tasks.each_ref()));
        let (of_kernel, ours) = (of_kernel() - before, |c| seconds(&rise, c, "interrupt_time"));
        let share = |c| ours(c) / seconds(&rise, c, "task_clock");
        assert_share(0.35, 0.3, share(flooder), "of the flooder's turns");
        assert_share(0.0, 0.05, share(calm), "of its neighbour's");
        assert_share(0.0, 0.1, share(napper), "of the short ones");
        let info = rise.select("pmu_event_info", &[("event", "interrupt_time_seconds")]);
        if info[0].0["fidelity"] == "approximate" {
            assert!(!is_named);
            // The file has hundredths, and also what came in the turns of other programs.
            let sum = cgroups.iter().map(ours).sum();
            assert_share(of_kernel, 0.025 + 0.1 * of_kernel, sum, "seconds in all");
        }
    }
}

#[test]
#[ignore = "needs the x86 guest, booted with nohz_full=1"]
fn without_ticks_interrupt_time_has_no_series_by_default() {
    let exporter = Exporter::start("");
    let scrape = exporter.scrape();
    assert_eq!(scrape.status("interrupt_time_seconds", "cgroup"), "unsupported");
    assert_eq!(scrape.status("run_queue_wait_seconds", "cgroup"), "counting");
    assert!(!scrape.has_prefix("pmu_unattributed_interrupt"));
    exporter.wait_for_log("list interrupt-time by name");
    exporter.reload("cpus: '0'");
    let info = exporter.scrape();
    let info = info.select("pmu_event_info", &[("event", "interrupt_time_seconds")]);
    assert_eq!(info[0].0["fidelity"], "approximate");
}

/// Nothing here can make a hypervisor steal, so the kernel's own total only bounds it.
#[test]
fn steal_time_is_no_more_than_the_kernel_has_or_has_no_series() {
    need_root!();
    let of_host = || of_proc_stat("cpu", 8..9);
    let parent = Cgroup::new();
    let (busy, exporter) = (parent.child("busy"), start(&parent));
    let tasks = Vec::from_iter(cpus().into_iter().map(|cpu| Task::hog(cpu, &busy)));
    let before = of_host();
    let rise = exporter.measure(|| run_for(300, &Vec::from_iter(&tasks)));
    if rise.status("steal_time_seconds", "cgroup") == "unsupported" {
        return assert!(!rise.has_prefix("pmu_cgroup_steal"));
    }
    let (stolen, of_host) = (seconds(&rise, &busy, "steal_time"), of_host() - before);
    println!("{stolen} of the host's {of_host}");
    assert!(stolen <= of_host + 0.02);
}

#[test]
#[ignore = "needs the x86 guest, booted with psi=0"]
fn without_psi_memory_has_no_series_and_the_disk_is_approximate() {
    let parent = Cgroup::new();
    let (writer, exporter) = (parent.child("writer"), start(&parent));
    let _task = Task::running("sync", 10_000_000, 0, &writer, Some(on_disk(1)));
    let rise = exporter.measure(sleep(200));
    assert!(seconds(&rise, &writer, "io_wait") > 0.1);
    assert_eq!(rise.status("memory_wait_seconds", "cgroup"), "unsupported");
    assert!(!rise.has_prefix("pmu_cgroup_memory") && !rise.has_prefix("pmu_cgroup_reclaim"));
    let info = rise.select("pmu_event_info", &[("event", "io_wait_seconds")]);
    assert_eq!(info[0].0["fidelity"], "approximate");
    exporter.wait_for_log("boot with psi=1");
}
