use super::{Cgroup, Outcome, command};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

/// The emulated guest has no compiler, and brings the program.
pub static SPIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rigs/spin.c");
    if !source.exists() {
        return "spin".into();
    }
    let program = std::env::current_exe().unwrap().with_file_name("spin");
    // Without a turn: the test that has it may be waiting for this program.
    Outcome::of(Command::new("cc").args(["-O2", "-o"]).arg(&program).arg(source)).succeeded();
    program
});

/// The CPUs that the tests may run on.
pub fn cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

pub fn pin_this_thread(cpu: usize) {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).unwrap();
}

/// Starts `amount` of `work` (see `tests/rigs/spin.c`) on one CPU.
pub fn start_spin(work: &str, amount: u64, cpu: usize, cgroups: &[&Cgroup]) -> Child {
    start_spin_on(Stdio::inherit(), work, amount, cpu, cgroups)
}

pub fn start_spin_on(
    stdin: Stdio,
    work: &str,
    amount: u64,
    cpu: usize,
    cgroups: &[&Cgroup],
) -> Child {
    let mut spin = command(&*SPIN);
    spin.arg(work).arg(format!("{amount:012}")).args(cgroups.iter().map(|cgroup| &cgroup.dir));
    let allowed = sched_getaffinity(None).unwrap();
    pin_this_thread(cpu);
    let child = spin.stdin(stdin).stdout(Stdio::piped()).spawn().unwrap();
    sched_setaffinity(None, &allowed).unwrap();
    child
}

/// Waits for the workload, and returns what it printed.
pub fn finish(spin: Child) -> String {
    let output = spin.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// Another program's pinned events on CPU 0, until it is dropped.
pub struct Pinned(Child);

impl Pinned {
    pub fn counters(count: u64) -> Pinned {
        let mut child = start_spin("pin", count, 0, &[]);
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Pinned(child)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub fn spin(work: &str, amount: u64, cpu: usize, cgroup: &Cgroup) {
    finish(start_spin(work, amount, cpu, &[cgroup]));
}

/// On x86-64: the flags, in hexadecimal, after a `cmpxchg8b` and a `cmpxchg16b` that succeed.
pub fn flags_after_wide_exchanges() -> String {
    Outcome::of(command(&*SPIN).arg("flags")).succeeded().stdout
}

/// On `tests/rigs/x86-guest`: moves the guest to its second host, or back to host 0.
pub fn migrate(host: u8) {
    Outcome::of(command(&*SPIN).args(["migrate", &host.to_string()])).succeeded();
}

/// On `tests/rigs/x86-guest`: how often a counter's register has been written to.
pub fn register_writes() -> f64 {
    let printed = Outcome::of(command(&*SPIN).arg("registers")).succeeded().stdout;
    printed.split_whitespace().last().unwrap().parse().unwrap()
}
