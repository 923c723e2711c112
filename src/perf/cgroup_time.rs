//! Corrects the times of a cgroup's group. If it is the first on its CPU, and is opened while the
//! cgroup runs there, the kernel adds the machine's uptime to both times at the next switch.

use super::{CounterGroup, Errno, Reading};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub struct BoundedTimes<G> {
    group: G,
    /// From before the group was opened.
    opened: Instant,
    excess_ns: AtomicU64,
}

impl<G> BoundedTimes<G> {
    pub fn new(group: G, opened: Instant) -> BoundedTimes<G> {
        BoundedTimes { group, opened, excess_ns: AtomicU64::new(0) }
    }
}

impl<G: CounterGroup> CounterGroup for BoundedTimes<G> {
    fn read(&self, into: &mut Reading) -> Result<(), Errno> {
        self.group.read(into)?;
        let (age, mut excess) =
            (self.opened.elapsed().as_nanos() as u64, self.excess_ns.load(Relaxed));
        // The kernel's clock for counters is not ours, and may run a little faster.
        if into.enabled.saturating_sub(excess) > age + age / 100 {
            excess = into.enabled - age;
            self.excess_ns.store(excess, Relaxed);
        }
        into.enabled = into.enabled.saturating_sub(excess);
        into.running = into.running.saturating_sub(excess);
        Ok(())
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.group.descriptors()
    }
}

#[cfg(test)]
mod tests {
    use crate::catalog::TASK_CLOCK;
    use crate::model::{Attr, TYPE_SOFTWARE};
    use crate::perf::{GroupKind, Kernel, Linux, Reading};
    use std::os::fd::AsFd;
    use std::time::{Duration, Instant};
    use test_support::{Cgroup, Task, cpus, is_root, run_during, skip};

    #[test]
    fn a_group_that_is_opened_while_its_cgroup_runs_is_no_older_than_its_age() {
        if !is_root() {
            return skip("root");
        }
        let (cgroup, cpu) = (Cgroup::new(), cpus()[0]);
        let (hog, directory) = (Task::hog(cpu, &cgroup), std::fs::File::open(&cgroup.dir).unwrap());
        let (attrs, kind) =
            ([Attr::new(TYPE_SOFTWARE, TASK_CLOCK)], GroupKind::Cgroup(directory.as_fd()));
        let (opened, group) = run_during(&[&hog], || {
            std::thread::sleep(Duration::from_millis(20));
            let opened = (Instant::now(), Linux::new().open(&attrs, cpu as u32, kind).unwrap());
            std::thread::sleep(Duration::from_millis(100));
            opened
        });
        let mut reading = Reading::default();
        group.read(&mut reading).unwrap();
        let (ran, age) = (reading.values[0], opened.elapsed().as_nanos() as u64);
        assert!(
            (ran / 2..age + age / 100).contains(&reading.enabled),
            "{ran} {} {age}",
            reading.enabled
        );
        assert_eq!(reading.running, reading.enabled);
    }
}
