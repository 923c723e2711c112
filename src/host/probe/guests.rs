//! Whether a core PMU can count the work of virtual machines, and tell it from the host's.

use super::Trial;
use crate::host::perf::{Errno, GroupKind, OpenError, Reading, general_event};
use crate::host::{CpuId, GuestSupport, intel};
use crate::model::{Attr, GuestFilter};

const ARM_INSTRUCTIONS: u64 = 0x08;
/// Far more than run between the reads of two counters of a group.
const ENOUGH_INSTRUCTIONS: u64 = 20_000;
/// Each reading makes the CPU run about a thousand instructions.
const MAX_READINGS: usize = 100;

/// The groups are too large, and so never count.
pub fn needs_exclude_guest(trial: &Trial) -> bool {
    let open =
        |guest_filter| trial.open(&[Attr { guest_filter, ..general_event(trial.pmu_type) }; 33]);
    matches!(open(GuestFilter::All), Err(OpenError { index: 0, errno: Errno::OPNOTSUPP }))
        && !matches!(open(GuestFilter::Host), Err(OpenError { index: 0, .. }))
}

/// Where the filter works, the guests' and the host's instructions add up to all, whether or not a
/// guest runs meanwhile. KVM drops AMD's bits for it in a virtual machine, so there each is all.
pub fn try_filter(trial: &Trial, id: &CpuId) -> GuestSupport {
    // AMD's code is the same as Intel's.
    let code = if matches!(id, CpuId::Arm { .. }) { ARM_INSTRUCTIONS } else { intel::INSTRUCTIONS };
    let attrs = [GuestFilter::All, GuestFilter::Guest, GuestFilter::Host]
        .map(|guest_filter| Attr { guest_filter, ..trial.raw(code) });
    let Ok(group) = trial.kernel.open(&attrs, trial.cpu, GroupKind::AllTasks) else {
        return GuestSupport::Full;
    };
    let mut reading = Reading::default();
    for _ in 0..MAX_READINGS {
        if group.read(&mut reading).is_ok()
            && let [all, guest, host] = reading.values[..]
            && all >= ENOUGH_INSTRUCTIONS
        {
            let is_ignored = guest + host > all + all / 2;
            return if is_ignored { GuestSupport::FilterIgnored } else { GuestSupport::Full };
        }
    }
    GuestSupport::Full
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalog;
    use crate::host::perf::{CounterGroup, Kernel};
    use crate::host::probe::probe;
    use crate::testing::Fixture;
    use std::os::fd::BorrowedFd;
    use std::sync::Mutex;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    /// A PMU with six counters.
    #[derive(Default)]
    struct Hypervisor {
        needs_exclude_guest: bool,
        /// The instructions between two readings under `:G` and `:H`, of 1,000.
        rates: [u64; 2],
        asked: Mutex<Vec<GuestFilter>>,
    }

    struct Group(Vec<u64>, AtomicU64);

    impl Kernel for Hypervisor {
        fn open(
            &self,
            attrs: &[Attr],
            _: u32,
            _: GroupKind,
        ) -> Result<Box<dyn CounterGroup>, OpenError> {
            let of_core = attrs.iter().filter(|attr| attr.kind == crate::model::TYPE_RAW);
            self.asked.lock().unwrap().extend(of_core.map(|attr| attr.guest_filter));
            let with_guests = attrs.iter().position(|attr| attr.guest_filter != GuestFilter::Host);
            if let Some(index) = with_guests.filter(|_| self.needs_exclude_guest) {
                return Err(OpenError { index, errno: Errno::OPNOTSUPP });
            } else if attrs.len() > 6 {
                return Err(OpenError { index: 6, errno: Errno::INVAL });
            }
            let rate = |attr: &Attr| match attr.guest_filter {
                GuestFilter::All => 1000,
                GuestFilter::Guest => self.rates[0],
                GuestFilter::Host => self.rates[1],
            };
            Ok(Box::new(Group(attrs.iter().map(rate).collect(), 0.into())))
        }

        fn spare_descriptors(&self) -> usize {
            usize::MAX
        }

        fn descriptor_shortages(&self) -> u64 {
            0
        }
    }

    impl CounterGroup for Group {
        fn read(&self, into: &mut Reading) -> Result<(), Errno> {
            let readings = self.1.fetch_add(1, Relaxed);
            (into.enabled, into.running) = (readings, readings);
            into.values = self.0.iter().map(|rate| rate * readings).collect();
            Ok(())
        }

        fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
            Vec::new()
        }
    }

    fn probed(fixture: &Fixture, kernel: &Hypervisor) -> (GuestSupport, Catalog) {
        let catalog = Catalog::of_host(&probe(fixture.host(), kernel, None));
        let findings = &catalog.cores[0].pmu.findings;
        assert_eq!(findings.general_counters, Some(6));
        (findings.guest_support, catalog)
    }

    #[test]
    fn a_busy_guest_is_not_taken_for_a_filter_without_effect() {
        for (rates, expected) in [
            ([0, 1000], GuestSupport::Full),
            ([500, 500], GuestSupport::Full),
            ([990, 10], GuestSupport::Full),
            ([1000, 1000], GuestSupport::FilterIgnored),
        ] {
            let kernel = Hypervisor { rates, ..Default::default() };
            assert_eq!(probed(&Fixture::zen4(), &kernel).0, expected, "{rates:?}");
        }
    }

    #[test]
    fn where_the_kernel_insists_on_exclude_guest_an_event_has_it_and_is_approximate() {
        let kernel =
            Hypervisor { needs_exclude_guest: true, rates: [0, 1000], ..Default::default() };
        let (_, catalog) = probed(&Fixture::neoverse_n1(), &kernel);
        let encoding = |name| catalog.resolve(name).unwrap().targets.remove(0).encoding;
        let cycles = encoding("cycles").unwrap();
        assert!(kernel.open(&[cycles.terms[0].attr], 0, GroupKind::AllTasks).is_ok());
        assert!(cycles.departure.unwrap().contains("leaves out the work of virtual machines"));
        assert_eq!(encoding("cycles:H").unwrap().departure, None);
        assert!(encoding("cycles:G").is_err());
    }

    #[test]
    fn under_the_mediated_pmu_no_trial_could_keep_a_virtual_machine_from_starting() {
        let fixture = Fixture::sapphire_rapids();
        fixture.write("sys/module/kvm_intel/parameters/enable_mediated_pmu", "Y");
        let kernel = Hypervisor { rates: [0, 1000], ..Default::default() };
        assert_eq!(probed(&fixture, &kernel).0, GuestSupport::MediatedPmu);
        let asked = kernel.asked.into_inner().unwrap();
        assert!(asked.len() > 33 && asked.iter().all(|&filter| filter == GuestFilter::Host));
    }
}
