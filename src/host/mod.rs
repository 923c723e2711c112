//! The machine as plain data, read under settable roots.

mod caches;
mod calls;
mod codes;
mod excerpt;
mod files;
mod findings;
mod hotplug;
mod identity;
mod kvm;
mod memory;
mod mounts;
pub mod perf;
mod pmu;
pub mod probe;
pub mod process;
mod tracefs;
pub mod work;

pub use caches::Caches;
pub use calls::SystemCalls;
pub use codes::{amd, intel};
pub use excerpt::sysfs_excerpt;
pub use findings::Findings;
pub use hotplug::CpuEvents;
pub use identity::*;
pub use kvm::GuestSupport;
pub use mounts::Mount;
pub use pmu::{Format, Pmu, SysfsEvent};
pub use tracefs::Tracefs;

use crate::model::{CpuList, PmuClass};
use files::{entries, read_parsed, read_trimmed};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Host {
    pub processor: Processor,
    /// The online CPUs, in order. Never empty.
    pub cpus: Vec<Cpu>,
    pub pmus: Vec<Pmu>,
    pub mounts: Vec<Mount>,
    pub procfs: PathBuf,
    pub tracefs: Tracefs,
    pub resctrl: PathBuf,
    pub calls: SystemCalls,
    pub paranoid: Option<i32>,
    /// The NMI watchdog holds a counter on every CPU.
    pub watchdog: bool,
    pub has_smt: bool,
    /// Kept free of other work: by `isolcpus`, by `nohz_full`, or by a cpuset partition.
    pub isolated: CpuList,
    /// Those in `nohz_full`.
    pub tickless: CpuList,
    /// On the exporter's own cgroup, in bytes.
    pub memory_limit: Option<usize>,
    /// The size of the kernel's type information, which the BPF engine needs.
    pub btf_bytes: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Cpu {
    pub number: u32,
    pub id: CpuId,
    pub core: i32,
    pub package: i32,
    pub numa_node: Option<u32>,
    /// The id of its level 3 cache.
    pub l3: Option<u32>,
    /// The other online threads of its core.
    pub siblings: CpuList,
}

impl Host {
    pub fn read(sysfs: &Path, procfs: &Path, processor: Processor) -> Result<Host, String> {
        let cpu_dir = sysfs.join("devices/system/cpu");
        let online = cpu_dir.join("online");
        let online =
            read_parsed(&online).filter(|cpus: &CpuList| !cpus.is_empty()).ok_or_else(|| {
                format!(
                    "{} holds no list of CPUs; mount sysfs, or set --path.sysfs",
                    online.display()
                )
            })?;
        let cpus = online.iter().map(|n| read_cpu(n, &cpu_dir.join(format!("cpu{n}")), &processor));
        let mounts = mounts::read(procfs);
        let mut pmus = pmu::read_all(sysfs);
        if kvm::has_mediated_pmu(sysfs, procfs) {
            let cores = pmus.iter_mut().filter(|pmu| pmu.class == PmuClass::Core);
            cores.for_each(|pmu| pmu.findings.guest_support = GuestSupport::MediatedPmu);
        }
        // On some kernels an empty `nohz_full` reads "(null)".
        let tickless = read_parsed(&cpu_dir.join("nohz_full")).unwrap_or_default();
        Ok(Host {
            cpus: cpus.collect(),
            processor,
            pmus,
            procfs: procfs.to_owned(),
            tracefs: Tracefs::find(sysfs, &mounts),
            memory_limit: memory::own_limit(procfs, &mounts),
            btf_bytes: sysfs.join("kernel/btf/vmlinux").metadata().ok().map(|m| m.len() as usize),
            isolated: read_isolated(&cpu_dir, &mounts, &tickless),
            tickless,
            mounts,
            resctrl: sysfs.join("fs/resctrl"),
            calls: SystemCalls::read(sysfs, procfs),
            paranoid: read_parsed(&procfs.join("sys/kernel/perf_event_paranoid")),
            watchdog: read_parsed(&procfs.join("sys/kernel/nmi_watchdog")) == Some(1),
            has_smt: read_parsed(&cpu_dir.join("smt/active")) == Some(1),
        })
    }

    pub fn online(&self) -> CpuList {
        self.cpus.iter().map(|cpu| cpu.number).collect()
    }

    /// `number` is one of [`Self::online`].
    pub fn cpu(&self, number: u32) -> &Cpu {
        &self.cpus[self.cpus.partition_point(|cpu| cpu.number < number)]
    }

    pub fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.class == PmuClass::Core)
    }

    /// The name of a CPU's core PMU, where the host has more than one.
    pub fn core_type(&self, cpu: u32) -> Option<&str> {
        self.core_pmus().nth(1)?;
        let owns = |pmu: &&Pmu| pmu.cpus.as_ref().is_some_and(|cpus| cpus.contains(cpu));
        self.core_pmus().find(owns).map(|pmu| pmu.name.as_str())
    }
}

fn read_isolated(cpu_dir: &Path, mounts: &[Mount], tickless: &CpuList) -> CpuList {
    let of_v2 = mounts.iter().filter(|mount| mount.filesystem == "cgroup2");
    let partitions = of_v2.map(|mount| mount.point.join("cpuset.cpus.isolated"));
    let files = partitions.chain([cpu_dir.join("isolated")]);
    let lists: Vec<CpuList> = files.filter_map(|file| read_parsed(&file)).collect();
    lists.iter().chain([tickless]).flat_map(CpuList::iter).collect()
}

fn read_cpu(number: u32, dir: &Path, processor: &Processor) -> Cpu {
    let midr =
        read_trimmed(&dir.join("regs/identification/midr_el1")).and_then(|id| id.parse().ok());
    let threads: CpuList =
        read_parsed(&dir.join("topology/thread_siblings_list")).unwrap_or_default();
    let node = |(name, _): (String, _)| name.strip_prefix("node")?.parse().ok();
    Cpu {
        number,
        id: midr.or_else(|| processor.id.clone()).unwrap_or(CpuId::Arm { midr: 0 }),
        core: read_parsed(&dir.join("topology/core_id")).unwrap_or(number as i32),
        package: read_parsed(&dir.join("topology/physical_package_id")).unwrap_or(0),
        numa_node: entries(dir).into_iter().find_map(node),
        l3: read_l3(dir),
        siblings: threads.iter().filter(|&thread| thread != number).collect(),
    }
}

fn read_l3(cpu_dir: &Path) -> Option<u32> {
    let mut caches = entries(&cpu_dir.join("cache")).into_iter().map(|(_, path)| path);
    let cache = caches.find(|cache| read_parsed(&cache.join("level")) == Some(3))?;
    // Some Arm firmware gives caches no id. The first CPU that shares it is as distinct.
    let first_cpu = || read_parsed::<CpuList>(&cache.join("shared_cpu_list"))?.iter().next();
    read_parsed(&cache.join("id")).or_else(first_cpu)
}
