//! A workload that runs only while a test lets it, and what the kernel has counted of it.

use super::{Cgroup, cpus, start_spin, start_spin_on, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

/// It is killed when dropped.
pub struct Task(Child);

/// Returns once it has stopped, which can be well after the signal.
pub fn stop_process(process: &Child) {
    kill_process(Pid::from_child(process), Signal::STOP).unwrap();
    let stat = || fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    wait_for("the process to stop", || stat().contains(") T ").then_some(()));
}

impl Task {
    /// Always runnable, once it is resumed.
    pub fn hog(cpu: usize, cgroup: &Cgroup) -> Task {
        Task::stopped("cpu", cpu, cgroup)
    }

    /// `work` is one of `spin`'s, of which it gets a minute or two.
    pub fn stopped(work: &str, cpu: usize, cgroup: &Cgroup) -> Task {
        let amount = if work == "instructions" { 100_000_000_000 } else { 100_000 };
        let task = Task(start_spin(work, amount, cpu, &[]));
        task.stop();
        task.move_to(cgroup);
        task
    }

    /// It runs at once, with `file` as its input.
    pub fn running(
        work: &str,
        amount: u64,
        cpu: usize,
        cgroup: &Cgroup,
        file: Option<File>,
    ) -> Task {
        let stdin = file.map_or(Stdio::null(), Stdio::from);
        Task(start_spin_on(stdin, work, amount, cpu, &[cgroup]))
    }

    /// It has all of `file` in memory, where it stays.
    pub fn holding(file: &Path) -> Task {
        let file = File::open(file).unwrap();
        let bytes = file.metadata().unwrap().len();
        let mut task = Task(start_spin_on(file.into(), "hold", bytes, cpus()[0], &[]));
        task.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        task
    }

    /// `spin`'s `sleepers` or `hangers`, once they all sleep or block.
    pub fn threads(work: &str, count: u64, cpu: usize, cgroup: &Cgroup) -> Task {
        let mut task = Task::running(work, count, cpu, cgroup, None);
        task.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let runs = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("stat")).unwrap().contains(") R ")
        };
        let threads = || fs::read_dir(format!("/proc/{}/task", task.id())).unwrap().flatten();
        wait_for("the threads to rest", || (!threads().any(runs)).then_some(()));
        task
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn move_to(&self, cgroup: &Cgroup) {
        fs::write(cgroup.dir.join("cgroup.procs"), self.id().to_string()).unwrap();
    }

    pub fn pin_to(&self, cpu: usize) {
        pin(&self.0, cpu);
    }

    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }

    pub fn stop(&self) {
        stop_process(&self.0);
    }

    /// The seconds that it has waited for a CPU.
    pub fn run_delay(&self) -> f64 {
        self.file("schedstat").split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 1e9
    }

    /// How often it has got a CPU.
    pub fn turns(&self) -> f64 {
        self.file("schedstat").split_whitespace().nth(2).unwrap().parse().unwrap()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.id())).unwrap()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub fn pin(process: &Child, cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(Some(Pid::from_child(process)), &only).unwrap();
}

pub fn run_during<T>(tasks: &[&Task], meanwhile: impl FnOnce() -> T) -> T {
    tasks.iter().for_each(|task| task.resume());
    let outcome = meanwhile();
    tasks.iter().for_each(|task| task.stop());
    outcome
}

pub fn run_for(milliseconds: u64, tasks: &[&Task]) {
    run_during(tasks, || std::thread::sleep(Duration::from_millis(milliseconds)));
}

/// Gives `limited` a fifth of a CPU, in which `tasks` are, or below which. Under cgroup v1 the limit
/// is on a cgroup of that hierarchy, and lasts until the result is dropped.
pub fn limit_cpu(limited: &Cgroup, tasks: &[&Task]) -> Option<Cgroup> {
    limit_cpu_to(limited, tasks, [10_000, 50_000])
}

/// The same with a quota and a period, in microseconds.
pub fn limit_cpu_to(limited: &Cgroup, tasks: &[&Task], limit: [u32; 2]) -> Option<Cgroup> {
    let [quota, period] = limit.map(|time| time.to_string());
    let in_v1 = [("cpu.cfs_period_us", &*period), ("cpu.cfs_quota_us", &*quota)];
    control_cpu(limited, tasks, ("cpu.max", &format!("{quota} {period}")), &in_v1)
}

/// The same with the highest weight, so that the machine's other programs hardly delay `tasks`.
pub fn favour(top: &Cgroup, tasks: &[&Task]) -> Option<Cgroup> {
    control_cpu(top, tasks, ("cpu.weight", "10000"), &[("cpu.shares", "262144")])
}

/// Each setting is a file and its text.
fn control_cpu(
    cgroup: &Cgroup,
    tasks: &[&Task],
    in_v2: (&str, &str),
    in_v1: &[(&str, &str)],
) -> Option<Cgroup> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    let is_of_cpu =
        |line: &&str| line.contains(" cgroup ") && line.split([' ', ',']).any(|word| word == "cpu");
    let Some(mount) = mounts.lines().find(is_of_cpu) else {
        cgroup.enable("cpu");
        fs::write(cgroup.dir.join(in_v2.0), in_v2.1).unwrap();
        return None;
    };
    let of_v1 = Cgroup::under(Path::new(mount.split(' ').nth(1).unwrap()));
    in_v1.iter().for_each(|(file, text)| fs::write(of_v1.dir.join(file), text).unwrap());
    tasks.iter().for_each(|task| task.move_to(&of_v1));
    Some(of_v1)
}
