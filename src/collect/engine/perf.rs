//! The `perf` engine: the kernel's cgroup mode, with a counter for each event, CPU and cgroup.

use super::Meter;
use crate::collect::Environment;
use crate::collect::hotplug::CpuWatch;
use crate::collect::layout::Layout;
use crate::collect::subject::Subject;
use crate::collect::survey::GroupSurvey;
use crate::model::{CpuList, Engine, State};
use crate::perf::Errno;
use rustix::fs::{self, Mode, OFlags};
use std::os::fd::AsFd;
use std::path::Path;

pub struct PerfMeter(CpuWatch);

impl PerfMeter {
    pub fn new(layout: &Layout, environment: &Environment) -> PerfMeter {
        PerfMeter(CpuWatch::new(&layout.cpus(), &*environment.kernel))
    }
}

impl Meter for PerfMeter {
    fn engine(&self) -> Engine {
        Engine::Perf
    }

    fn counts_by_cpu(&self) -> bool {
        true
    }

    fn lack_of_room(&self, layout: &Layout, environment: &Environment) -> Option<State> {
        let is_short = environment.kernel.spare_descriptors() < layout.descriptors();
        is_short.then(|| environment.circumstances.explain_cgroup(Errno::MFILE))
    }

    fn open(
        &mut self,
        directory: &Path,
        inode: u64,
        subject: &mut Subject,
        layout: &Layout,
        environment: &Environment,
    ) -> Result<bool, Errno> {
        let is_this = |stat: fs::Stat| stat.st_ino == inode;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = fs::open(directory, flags, Mode::empty()).and_then(|fd| {
            // Opening on a cgroup that replaced this one would count it twice.
            fs::fstat(&fd).ok().filter(|stat| is_this(*stat)).ok_or(Errno::NOENT)?;
            let failures = subject.open(layout, &*environment.kernel, Some(fd.as_fd()));
            failures.first().map_or(Ok(true), |(_, errno)| Err(*errno))
        });
        match opened {
            Err(_) if !fs::stat(directory).is_ok_and(is_this) => Ok(false),
            opened => opened,
        }
    }

    fn start_reading(
        &mut self,
        _: &Layout,
        environment: &Environment,
        _: &mut [GroupSurvey],
        _: &mut u64,
    ) -> CpuList {
        self.0.disturbed(&*environment.kernel)
    }
}
