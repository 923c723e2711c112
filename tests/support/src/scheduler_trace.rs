//! Who had the CPU while a task waited for it, by the kernel's own trace.

use super::{Outcome, Task, command};
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use tempfile::TempDir;

/// Records from its start, in a buffer of its own.
pub struct SchedulerTrace {
    instance: PathBuf,
    tracefs: TempDir,
}

impl SchedulerTrace {
    pub fn start() -> SchedulerTrace {
        let tracefs = TempDir::new().unwrap();
        let mount = ["-t", "tracefs", "none"];
        Outcome::of(command("mount").args(mount).arg(tracefs.path())).succeeded();
        let instance = tracefs.path().join(format!("instances/pmu-test-{}", std::process::id()));
        let trace = SchedulerTrace { instance, tracefs };
        fs::create_dir(&trace.instance).unwrap();
        trace.set("trace_clock", "mono");
        trace.set("buffer_size_kb", "8192");
        for event in ["sched_switch", "sched_wakeup", "sched_migrate_task"] {
            trace.set(&format!("events/sched/{event}/enable"), "1");
        }
        trace
    }

    /// For each group of runners, the share of the waiter's wait in which one of them had its CPU.
    pub fn shares<const N: usize>(self, waiter: &Task, groups: [&[Task]; N]) -> [f64; N] {
        self.set("tracing_on", "0");
        let behind = waits(&fs::read_to_string(self.instance.join("trace")).unwrap(), waiter.id());
        let whole: f64 = behind.values().sum();
        groups.map(|runners| {
            runners.iter().filter_map(|runner| behind.get(&runner.id())).sum::<f64>() / whole
        })
    }

    fn set(&self, file: &str, value: &str) {
        fs::write(self.instance.join(file), value).unwrap();
    }
}

impl Drop for SchedulerTrace {
    fn drop(&mut self) {
        fs::remove_dir(&self.instance).ok();
        command("umount").arg(self.tracefs.path()).status().ok();
    }
}

/// Seconds by the runner's id. A line is like `spin-7 [001] d..2. 12.345678: sched_switch: prev_pid=7 ...`.
fn waits(trace: &str, waiter: u32) -> HashMap<u32, f64> {
    let (mut behind, mut runners) = (HashMap::new(), HashMap::new());
    let (mut queued_on, mut earlier) = (None, 0.0);
    for (head, event) in trace.lines().filter_map(|line| line.split_once(": sched_")) {
        let field = |name: &str| event.split(' ').find_map(|word| word.strip_prefix(name));
        let number = |name| field(name).map(|text| text.parse::<u32>().unwrap());
        let cpu: u32 = head.rsplit(['[', ']']).nth(1).unwrap().parse().unwrap();
        let now: f64 = head.rsplit(' ').next().unwrap().parse().unwrap();
        if let Some(cpu) = queued_on {
            *behind.entry(runners.get(&cpu).copied().unwrap_or(0)).or_default() += now - earlier;
        }
        earlier = now;
        if let Some(next) = number("next_pid=") {
            runners.insert(cpu, next);
            if next == waiter {
                queued_on = None;
            } else if number("prev_pid=") == Some(waiter) {
                queued_on = field("prev_state=R").map(|_| cpu);
            }
        } else if number("pid=") == Some(waiter) {
            let is_off = |cpu: &u32| runners.get(cpu) != Some(&waiter);
            queued_on = number("target_cpu=").filter(is_off).or(queued_on.and(number("dest_cpu=")));
        }
    }
    behind
}
