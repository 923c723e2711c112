//! Whether the kernel knows the unit of the memory's energy on Sapphire Rapids. It is 2^-14 J. Before
//! Linux 6.1, unless the fix was backported, the kernel takes it for 2^-16 J and counts a quarter.

use crate::host::perf::{GroupKind, Kernel, Reading};
use crate::host::{CpuId, Host, INTEL, intel};
use crate::model::{Attr, CpuList};
use std::time::Duration;

const SAPPHIRE_RAPIDS: u32 = 0x8f;
/// The kernel counts in 2^-32 J, so with the right unit each total is a multiple of this.
const STEP: u64 = 1 << (32 - 14);
/// With the wrong unit, one reading in four is such a multiple by chance.
const READINGS: usize = 12;
/// The register changes about once in a millisecond.
const BETWEEN_READINGS: Duration = Duration::from_micros(1500);

pub fn try_dram_unit(host: &mut Host, kernel: &dyn Kernel, listed: &CpuList) {
    let is_affected = matches!(&host.processor.id,
        Some(CpuId::X86 { vendor, family: 6, model: SAPPHIRE_RAPIDS, .. }) if vendor == INTEL);
    let Some(pmu) = host.pmus.iter_mut().find(|pmu| is_affected && pmu.name == "power") else {
        return;
    };
    let attr = Attr::new(pmu.kind, intel::RAPL_DRAM);
    let cpu = listed.within(pmu.cpus.as_ref()).iter().find(|&cpu| !host.isolated.contains(cpu));
    let Some(Ok(counter)) = cpu.map(|cpu| kernel.open(&[attr], cpu, GroupKind::AllTasks)) else {
        return;
    };
    let mut reading = Reading::default();
    pmu.findings.has_wrong_dram_unit = (0..READINGS).any(|_| {
        std::thread::sleep(BETWEEN_READINGS);
        counter.read(&mut reading).is_ok() && reading.values[0] % STEP != 0
    });
}
