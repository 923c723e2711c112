use super::{Cgroup, Task, command};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

/// A cgroup with the memory controller, under either version of cgroups.
pub struct MemoryCgroup {
    cgroup: Cgroup,
    is_v1: bool,
    /// Whoever brings a page into the cache is charged for it, and a host may evict it at any time.
    program_holder: OnceLock<Task>,
}

impl MemoryCgroup {
    /// `None` where the machine gives a new cgroup no such controller.
    pub fn new(limit_mib: usize) -> Option<MemoryCgroup> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let under_v1 = own.lines().find_map(|line| Some(line.split_once(":memory:/")?.1));
        let cgroup = match under_v1 {
            Some(own) => Cgroup::under(&Path::new("/sys/fs/cgroup/memory").join(own)),
            None => Cgroup::new(),
        };
        let limit = if under_v1.is_some() { "memory.limit_in_bytes" } else { "memory.max" };
        fs::write(cgroup.dir.join(limit), (limit_mib << 20).to_string()).ok()?;
        Some(MemoryCgroup { cgroup, is_v1: under_v1.is_some(), program_holder: OnceLock::new() })
    }

    /// The cgroup is not charged for the code of its first program.
    pub fn command(&self, program: &Path) -> Command {
        self.program_holder.get_or_init(|| Task::holding(program));
        command_in(&self.cgroup, program)
    }

    /// The most that it has been charged, kernel memory included. Cgroup v2 has that since Linux 5.19.
    pub fn peak_mib(&self) -> f64 {
        let file = if self.is_v1 { "memory.max_usage_in_bytes" } else { "memory.peak" };
        self.cgroup.stat(file, "") / f64::from(1 << 20)
    }
}

/// Limits `cgroup`, in which `task` is. Under cgroup v1 the limit is on a cgroup of that hierarchy,
/// and lasts until the result is dropped.
pub fn limit_memory(cgroup: &Cgroup, task: &Task, limit_mib: usize) -> Option<Cgroup> {
    if let Some(MemoryCgroup { cgroup, is_v1: true, .. }) = MemoryCgroup::new(limit_mib) {
        task.move_to(&cgroup);
        return Some(cgroup);
    }
    cgroup.enable("memory");
    fs::write(cgroup.dir.join("memory.max"), (limit_mib << 20).to_string()).unwrap();
    None
}

/// The program starts in `cgroup`, with as many descriptors as it may have.
pub fn command_in(cgroup: &Cgroup, program: &Path) -> Command {
    let mut shell = command("sh");
    let script = "echo $$ >\"$0/cgroup.procs\" && ulimit -n \"$(ulimit -Hn)\" && exec \"$@\"";
    shell.args(["-c", script]).arg(&cgroup.dir).arg(program);
    shell
}
