//! The `bpf` engine: one counter for each event and CPU, whose rises a program charges to cgroups.

use super::Meter;
use super::ledger::Ledger;
use crate::catalog::CPU_CLOCK;
use crate::collect::Environment;
use crate::collect::hotplug::CpuWatch;
use crate::collect::layout::Layout;
use crate::collect::subject::Subject;
use crate::collect::survey::GroupSurvey;
use crate::config::CgroupConfig;
use crate::model::{Attr, CpuList, Engine, Mishaps, State, Status, TYPE_SOFTWARE};
use crate::perf::bpf::{Charger, ChunkCounters, LoadError, MAX_CHUNKS, Shape};
use crate::perf::{CounterGroup, Errno};
use std::os::fd::BorrowedFd;
use std::path::Path;

/// The map has room for twice `cgroups.limit`, since ancestors and unselected cgroups need some.
const MIN_CGROUPS: usize = 4096;
/// About 20 MiB of kernel memory for each of the two maps.
const MAX_ENTRIES: usize = 1 << 17;

pub struct BpfMeter {
    charger: Charger,
    ledger: Ledger,
    by_cpu: bool,
    cpus: Vec<CpuCounters>,
    cpu_watch: CpuWatch,
    /// The cgroups that ran between the last two readings.
    ran: foldhash::HashSet<u64>,
    /// Since the last reading.
    failure: Option<Errno>,
    has_logged_loss: bool,
}

struct CpuCounters {
    cpu: u32,
    /// For each group of the layout; `None` where it is not open.
    groups: Vec<Option<Box<dyn CounterGroup>>>,
}

impl BpfMeter {
    /// Counts nothing until the first reading.
    pub fn load(
        layout: &Layout,
        root: &Path,
        config: &CgroupConfig,
        environment: &Environment,
    ) -> Result<BpfMeter, State> {
        if !crate::cgroup::is_v2(root) {
            let reason = format!(
                "BPF sees only cgroup v2, and {} is not that; mount cgroup2",
                root.display()
            );
            return Err(State::unsupported(reason));
        }
        let cpus = layout.cpus();
        let apart = if config.per_cpu { cpus.iter().collect() } else { vec![0] };
        let entries = config.limit.saturating_mul(2).max(MIN_CGROUPS).saturating_mul(apart.len());
        let ledger = Ledger::new(layout.groups.iter().map(|group| group.attrs.len()), apart);
        let chunks = ledger.chunks.len();
        if chunks > MAX_CHUNKS {
            let reason = format!(
                "BPF takes {MAX_CHUNKS} groups of up to 8 counters, and the config has {chunks}; count fewer"
            );
            return Err(State::new(Status::Failed, reason));
        }
        let shape = Shape {
            widths: ledger.chunks.iter().map(|chunk| chunk.counters.len() as u8).collect(),
            cpus: cpus.iter().last().unwrap_or(0) + 1,
            by_cpu: config.per_cpu,
            capacity: entries.saturating_mul(chunks).min(MAX_ENTRIES) as u32,
        };
        let closed =
            |cpu| CpuCounters { cpu, groups: layout.groups.iter().map(|_| None).collect() };
        Ok(BpfMeter {
            charger: Charger::load(&shape).map_err(explain)?,
            ledger,
            by_cpu: config.per_cpu,
            cpus: cpus.iter().map(closed).collect(),
            cpu_watch: CpuWatch::new(&cpus, &*environment.kernel),
            ran: Default::default(),
            failure: None,
            has_logged_loss: false,
        })
    }

    /// Opens what is closed on one CPU, and returns the groups that failed.
    fn open_counters(
        &mut self,
        index: usize,
        layout: &Layout,
        environment: &Environment,
    ) -> Vec<(usize, Errno)> {
        let CpuCounters { cpu, groups } = &mut self.cpus[index];
        let (mut opened, mut failures) = (Vec::new(), Vec::new());
        for (index, group) in layout.groups.iter().enumerate() {
            if groups[index].is_none() && group.cpus.contains(*cpu) {
                let attrs =
                    with_clock(&group.attrs, self.charger.uses_clocks && group.coverage.is_some());
                match environment.kernel.open(&attrs, *cpu, None) {
                    Ok(counters) => opened.push((index, counters)),
                    Err(error) => failures.push((index, error.errno)),
                }
            }
        }
        if !opened.is_empty() {
            let descriptors: Vec<_> =
                opened.iter().map(|(group, open)| (*group, open.descriptors())).collect();
            let chunks = self.ledger.chunks.iter().enumerate().filter_map(|(index, chunk)| {
                let (_, all) = descriptors.iter().find(|(group, _)| *group == chunk.group)?;
                let clock = all.get(layout.groups[chunk.group].attrs.len()).copied();
                Some(ChunkCounters { chunk: index, counters: &all[chunk.counters.clone()], clock })
            });
            match self.charger.set_counters(*cpu, chunks) {
                Ok(()) => opened.into_iter().for_each(|(group, open)| groups[group] = Some(open)),
                Err(errno) => failures.extend(opened.iter().map(|(group, _)| (*group, errno))),
            }
        }
        // An offline CPU is no failure.
        failures.retain(|(_, errno)| ![Errno::NODEV, Errno::NXIO].contains(errno));
        failures
    }
}

/// A software group always runs, and needs no clock.
fn with_clock(attrs: &[Attr], needs_clock: bool) -> Vec<Attr> {
    attrs.iter().copied().chain(needs_clock.then(|| Attr::new(TYPE_SOFTWARE, CPU_CLOCK))).collect()
}

fn explain(LoadError { errno, cause }: LoadError) -> State {
    let (status, remedy) = match errno {
        Some(Errno::PERM) => {
            (Status::Denied, "grant CAP_BPF and CAP_PERFMON, and allow bpf in any seccomp profile")
        }
        Some(Errno::NOMEM | Errno::MFILE) => {
            (Status::Failed, "raise the limits on memory and descriptors")
        }
        _ => (Status::Unsupported, "it needs Linux 5.11 or later, with /sys/kernel/btf/vmlinux"),
    };
    State::new(status, format!("the BPF program does not load ({cause}); {remedy}"))
}

impl Meter for BpfMeter {
    fn engine(&self) -> Engine {
        Engine::Bpf
    }

    fn counts_by_cpu(&self) -> bool {
        self.by_cpu
    }

    fn shared_form(&self, attrs: &[Attr], is_hardware: bool) -> Option<Vec<Attr>> {
        Some(with_clock(attrs, self.charger.uses_clocks && is_hardware))
    }

    /// A cgroup's id is its inode.
    fn open(
        &mut self,
        _: &Path,
        inode: u64,
        subject: &mut Subject,
        _: &Layout,
        _: &Environment,
    ) -> Result<bool, Errno> {
        let open = self.ledger.open(inode);
        subject.open_with(|group, cpu| Ok(open(group, cpu)));
        Ok(true)
    }

    fn lags(&self) -> bool {
        true
    }

    fn settle(&mut self) {
        let counting = self.cpus.iter().filter(|cpu| cpu.groups.iter().any(Option::is_some));
        let mut charges = Vec::new();
        self.failure =
            self.charger.drain(counting.map(|c| c.cpu), &mut charges).err().or(self.failure);
        self.ledger.post(&charges);
        if !self.has_logged_loss && self.charger.mishaps().map_full > 0 {
            self.has_logged_loss = true;
            let remedy = "raise cgroups.limit, which sizes it, and give the exporter CPU time";
            tracing::warn!(remedy, "the BPF map was full, so some cgroups' counts are too low");
        }
    }

    fn start_reading(
        &mut self,
        layout: &Layout,
        environment: &Environment,
        survey: &mut [GroupSurvey],
        errors: &mut u64,
    ) -> CpuList {
        self.settle();
        std::mem::swap(&mut self.ran, &mut self.ledger.changed);
        self.ledger.changed.clear();
        if let Some(errno) = self.failure.take() {
            *errors += 1;
            let state = State::new(Status::Failed, format!("the BPF map cannot be read ({errno})"));
            survey.iter_mut().for_each(|group| group.failure = Some(state.clone()));
        }
        let disturbed = self.cpu_watch.disturbed(&*environment.kernel);
        for index in 0..self.cpus.len() {
            if disturbed.contains(self.cpus[index].cpu) {
                self.cpus[index].groups.fill_with(|| None);
            }
            for (group, errno) in self.open_counters(index, layout, environment) {
                survey[group].note_failure(layout.explain(group, errno, environment));
            }
        }
        for (group, survey) in survey.iter_mut().enumerate() {
            if self.cpus.iter().all(|cpu| cpu.groups[group].is_none()) {
                survey.note_closed();
            }
        }
        CpuList::default()
    }

    fn may_have_run(&self, inode: u64) -> bool {
        self.ran.contains(&inode)
    }

    fn wait_on(&self) -> Option<BorrowedFd<'_>> {
        Some(self.charger.wakeups())
    }

    fn attend(&mut self) {
        if self.charger.is_half_full() {
            self.settle();
        }
    }

    fn mishaps(&self) -> Option<Mishaps> {
        Some(self.charger.mishaps())
    }
}
