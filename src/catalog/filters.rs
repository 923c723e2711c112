//! Applies `:u`, `:k`, `:G` and `:H` to an event, unless the kernel would refuse or ignore them.

use super::generic::{self, Generic};
use crate::host::GuestSupport;
use crate::model::{Attr, Encoding, GuestFilter, Mode, PmuClass, State, Target};

pub fn apply_mode(target: &mut Target, mode: Mode) {
    let Ok(encoding) = &mut target.encoding else { return };
    attrs_mut(encoding).for_each(|attr| attr.mode = mode);
    let attr = encoding.terms[0].attr;
    let is_clock = generic::by_code(attr.kind, attr.config[0]).is_some_and(Generic::is_clock);
    if mode != Mode::All
        && (is_clock || target.class == PmuClass::Uncore || !target.class.is_of_perf())
    {
        let reason = "this event cannot tell user from kernel mode; leave :u and :k off";
        target.encoding = Err(State::unsupported(reason));
    }
}

/// `support` is that of the target's core PMU. No other PMU can tell guests from the host: the
/// kernel refuses the filter on an uncore PMU, and ignores it for software events and tracepoints.
pub fn apply_guest_filter(target: &mut Target, wanted: GuestFilter, support: Option<GuestSupport>) {
    let Ok(encoding) = &mut target.encoding else { return };
    let why_host_only = match support {
        Some(GuestSupport::MediatedPmu) => Some("KVM's mediated PMU gives them the counters"),
        Some(GuestSupport::HostOnly) => Some("the kernel refuses to count it on this PMU"),
        _ => None,
    };
    let refusal = match (wanted, support, why_host_only) {
        (GuestFilter::All, _, None) => return,
        (GuestFilter::All, _, Some(why)) => {
            let reason = format!("leaves out the work of virtual machines, because {why}");
            encoding.depart(&reason);
            return attrs_mut(encoding).for_each(|attr| attr.guest_filter = GuestFilter::Host);
        }
        (_, None, _) => {
            "this event cannot tell virtual machines from their host; leave :G and :H off".into()
        }
        (_, Some(GuestSupport::FilterIgnored), _) => {
            "this PMU counts the host's work under :G too, so it cannot tell virtual machines \
             from their host; leave :G and :H off"
                .into()
        }
        (GuestFilter::Guest, _, Some(why)) => {
            format!("the work of virtual machines cannot be counted, because {why}")
        }
        _ => return attrs_mut(encoding).for_each(|attr| attr.guest_filter = wanted),
    };
    target.encoding = Err(State::unsupported(refusal));
}

fn attrs_mut(encoding: &mut Encoding) -> impl Iterator<Item = &mut Attr> {
    encoding.terms.iter_mut().map(|term| &mut term.attr).chain(&mut encoding.leader)
}

#[cfg(test)]
mod tests {
    use crate::catalog::Catalog;
    use crate::catalog::tests::encoding;
    use crate::host::GuestSupport;
    use crate::model::{GuestFilter, Mode};
    use crate::testing::Fixture;

    /// The one filter that all of the event's counters have, and why it is approximate.
    fn filter(catalog: &Catalog, name: &str) -> (GuestFilter, Option<String>) {
        let encoding = encoding(catalog, name).unwrap();
        let filter = encoding.terms[0].attr.guest_filter;
        assert!(encoding.attrs().all(|attr| attr.guest_filter == filter), "{name}");
        (filter, encoding.departure)
    }

    #[test]
    fn guest_and_host_combine_with_user_and_kernel() {
        use {GuestFilter::*, Mode::Kernel, Mode::User};
        let catalog = Fixture::sapphire_rapids().catalog();
        for (input, name, metric, mode, side) in [
            ("cycles", "cycles", "cycles", Mode::All, All),
            ("cycles:G", "cycles:G", "cycles_guest", Mode::All, Guest),
            ("cycles:H", "cycles:H", "cycles_host", Mode::All, Host),
            ("cycles:GH", "cycles", "cycles", Mode::All, All),
            ("cycles:Gu", "cycles:uG", "cycles_user_guest", User, Guest),
            ("CYCLES:H:K", "cycles:kH", "cycles_kernel_host", Kernel, Host),
            ("cycles:g", "cycles:G", "cycles_guest", Mode::All, Guest),
            ("cycles:mh=1:mg=0", "cycles:H", "cycles_host", Mode::All, Host),
            ("cpu/event=0x3c/uH", "cpu/event=0x3c/:uH", "cpu_event_0x3c_user_host", User, Host),
            ("r3c:G", "r3c:G", "r3c_guest", Mode::All, Guest),
            (
                "topdown-retiring:G",
                "topdown-retiring:G",
                "topdown_retiring_guest",
                Mode::All,
                Guest,
            ),
        ] {
            let event = catalog.resolve(input).unwrap();
            assert_eq!((&*event.name, &*event.metric, event.mode), (name, metric, mode));
            assert_eq!(filter(&catalog, input), (side, None), "{input}");
        }
        let description = catalog.resolve("instructions:G").unwrap().description;
        assert_eq!(description, "Instructions retired, inside virtual machines");
        for (input, cause) in [("cycles:h", "write :H"), ("cycles:G=0", "neither guests nor")] {
            assert!(catalog.resolve(input).unwrap_err().contains(cause), "{input}");
        }
    }

    #[test]
    fn an_event_that_cannot_tell_guests_apart_says_so() {
        let fixture = Fixture::sapphire_rapids();
        fixture.write("sys/kernel/tracing/events/sched/sched_switch/id", "317");
        let mut catalog = fixture.catalog();
        catalog.cores[0].pmu.findings.guest_support = GuestSupport::FilterIgnored;
        for event in
            ["page-faults", "task-clock", "sched:sched_switch", "power/energy-pkg/", "cycles"]
        {
            assert_eq!(filter(&catalog, event), (GuestFilter::All, None));
            for modifier in [":G", ":H"] {
                let reason = encoding(&catalog, &format!("{event}{modifier}")).unwrap_err();
                assert!(reason.contains("cannot tell virtual machines"), "{event}: {reason}");
            }
        }
    }

    #[test]
    fn under_the_mediated_pmu_no_core_event_would_keep_a_virtual_machine_from_starting() {
        for (file, text) in [
            ("sys/module/kvm_intel/parameters/enable_mediated_pmu", "Y"),
            ("sys/module/kvm_amd/parameters/enable_mediated_pmu", "Y"),
            ("proc/cmdline", "ro kvm-intel.enable_mediated_pmu=1 quiet"),
        ] {
            let fixture = Fixture::sapphire_rapids();
            fixture.write(file, text);
            let catalog = fixture.catalog();
            for name in ["cycles:u", "topdown-retiring", "LLC-loads", "r3c", "cpu/event=0x3c/"] {
                let (side, reason) = filter(&catalog, name);
                assert!(
                    side == GuestFilter::Host && reason.unwrap().contains("mediated"),
                    "{name}"
                );
            }
            assert_eq!(filter(&catalog, "cycles:H"), (GuestFilter::Host, None));
            assert!(encoding(&catalog, "cycles:G").unwrap_err().contains("mediated"));
            for name in ["page-faults", "power/energy-pkg/"] {
                assert_eq!(filter(&catalog, name), (GuestFilter::All, None));
            }
        }
    }

    #[test]
    fn the_loaded_module_has_the_last_word_on_the_mediated_pmu() {
        let fixture = Fixture::sapphire_rapids();
        fixture.write("proc/cmdline", "kvm_intel.enable_mediated_pmu=Y");
        fixture.write("sys/module/kvm_intel/parameters/enable_mediated_pmu", "N");
        assert_eq!(filter(&fixture.catalog(), "cycles"), (GuestFilter::All, None));
    }
}
