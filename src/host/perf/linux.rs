//! The real kernel, and the descriptor budget that keeps room for sockets.

use super::{CounterGroup, Errno, GroupKind, Kernel, OpenError, Reading, sys};
use crate::model::Attr;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The kernel refuses a group whose reading would be larger than this.
const MAX_READ_BYTES: usize = 16 * 1024;

/// What this process may do, for explaining a refusal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Privileges {
    pub perfmon: bool,
    pub bpf: bool,
    pub sys_admin: bool,
    pub descriptor_limit: u64,
}

pub struct Linux {
    shortages: AtomicU64,
    spare: Arc<AtomicUsize>,
    pub privileges: Privileges,
}

/// Those that no counter takes. Ask once [`Linux::new`] has raised the limit.
pub fn reserved_descriptors() -> usize {
    getrlimit(Resource::Nofile).current.map_or(512, |limit| (limit / 4).clamp(40, 512) as usize)
}

impl Linux {
    /// Raises the soft descriptor limit to the hard one.
    pub fn new() -> Linux {
        let hard = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }) {
            tracing::warn!(%error, "cannot raise the soft descriptor limit");
        }
        let descriptor_limit = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
        let reserve = reserved_descriptors() as u64;
        let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        Linux {
            shortages: AtomicU64::new(0),
            spare: Arc::new(AtomicUsize::new(descriptor_limit.saturating_sub(reserve) as usize)),
            privileges: Privileges {
                perfmon: held.contains(CapabilitySet::PERFMON),
                bpf: held.contains(CapabilitySet::BPF),
                sys_admin: held.contains(CapabilitySet::SYS_ADMIN),
                descriptor_limit,
            },
        }
    }
}

impl Kernel for Linux {
    fn open(
        &self,
        attrs: &[Attr],
        cpu: u32,
        kind: GroupKind,
    ) -> Result<Box<dyn CounterGroup>, OpenError> {
        // What keeps this from opening keeps the group from it too, and is reported for that.
        let _first = matches!(kind, GroupKind::Cgroup(_)).then(|| start_cgroup_clock(cpu, kind));
        let mut group =
            KernelGroup { fds: Vec::with_capacity(attrs.len()), spare: self.spare.clone() };
        for (index, attr) in attrs.iter().enumerate() {
            let fd =
                sys::open(attr, cpu, kind, group.fds.first().map(AsFd::as_fd)).and_then(|fd| {
                    let taken =
                        self.spare.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1));
                    taken.map(|_| fd).map_err(|_| Errno::MFILE)
                });
            self.shortages
                .fetch_add(matches!(fd, Err(Errno::MFILE | Errno::NFILE)).into(), Relaxed);
            group.fds.push(fd.map_err(|errno| OpenError { index, errno })?);
        }
        if !matches!(kind, GroupKind::Task(task) if task.starts_at_exec) {
            group.set_enabled(true).map_err(|errno| OpenError { index: 0, errno })?;
        }
        Ok(Box::new(group))
    }

    fn spare_descriptors(&self) -> usize {
        self.spare.load(Relaxed)
    }

    fn descriptor_shortages(&self) -> u64 {
        self.shortages.load(Relaxed)
    }
}

/// If the first cgroup counter on a CPU is enabled while its cgroup runs there, the kernel adds up to
/// the machine's uptime to its times. So the first is a dummy, which is closed once a real one runs.
fn start_cgroup_clock(cpu: u32, cgroup: GroupKind) -> Result<OwnedFd, Errno> {
    let dummy = sys::open(&Attr::dummy(), cpu, cgroup, None)?;
    sys::set_enabled(dummy.as_fd(), true).map(|()| dummy)
}

struct KernelGroup {
    /// The leader comes first.
    fds: Vec<OwnedFd>,
    spare: Arc<AtomicUsize>,
}

impl CounterGroup for KernelGroup {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        into.values.clear();
        (into.enabled, into.running) = read_counters(&self.fds[0], &mut into.values)?;
        into.is_final = into.values.len() < self.fds.len();
        if into.is_final {
            // Each counter is now a group of its own, and holds what it had counted.
            for fd in &self.fds[1..] {
                read_counters(fd, &mut into.values)?;
            }
        }
        if into.values.len() == self.fds.len() { Ok(()) } else { Err(Errno::NODATA) }
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.fds.iter().map(AsFd::as_fd).collect()
    }
}

/// Appends the values of the group that `fd` leads, and returns its enabled and running time.
fn read_counters(fd: &OwnedFd, values: &mut Vec<u64>) -> Result<(u64, u64), Errno> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); MAX_READ_BYTES];
    let (bytes, _) = rustix::io::read(fd, &mut buffer)?;
    let [_count, enabled, running, rest @ ..] = bytes.as_chunks().0 else {
        return Err(Errno::NODATA);
    };
    values.extend(rest.iter().copied().map(u64::from_ne_bytes));
    Ok((u64::from_ne_bytes(*enabled), u64::from_ne_bytes(*running)))
}

impl Drop for KernelGroup {
    fn drop(&mut self) {
        self.spare.fetch_add(self.fds.len(), Relaxed);
        // Closing the leader first would make the kernel schedule each sibling on its own.
        self.fds.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::TASK_CLOCK;
    use crate::model::TYPE_SOFTWARE;
    use std::time::Duration;
    use test_support::{Cgroup, Task, cpus, is_root, run_during, skip};

    #[test]
    fn a_group_that_is_opened_while_its_cgroup_runs_is_enabled_only_while_that_runs() {
        if !is_root() {
            return skip("root");
        }
        let (cgroup, cpu) = (Cgroup::new(), cpus()[0]);
        let (hog, directory) = (Task::hog(cpu, &cgroup), std::fs::File::open(&cgroup.dir).unwrap());
        let (attrs, kind) =
            ([Attr::new(TYPE_SOFTWARE, TASK_CLOCK)], GroupKind::Cgroup(directory.as_fd()));
        let pause = || std::thread::sleep(Duration::from_millis(50));
        let group = run_during(&[&hog], || {
            pause();
            let group = Linux::new().open(&attrs, cpu as u32, kind).unwrap();
            pause();
            group
        });
        pause();
        let mut reading = Reading::default();
        group.read(&mut reading).unwrap();
        let (ran, enabled) = (reading.values[0], reading.enabled);
        assert!(enabled.abs_diff(ran) < ran / 4, "it ran for {ran} ns of {enabled}");
        assert_eq!(reading.running, enabled);
    }
}
