//! `:G` and `:H` under the kernel's Intel and AMD drivers. The emulated machines run no virtual
//! machine of their own, so all of their work is the host's.

use crate::support::*;
use crate::x86::LOOP;

under_both_engines!(
    #[ignore = "needs the x86 guest"]
    all_work_is_the_hosts_and_none_a_guests,
);

fn all_work_is_the_hosts_and_none_a_guests(engine: &'static str) {
    let (model, parent) = (X86Model::of_guest(), Cgroup::counted_by(engine));
    let busy = parent.child("busy");
    // Two for each scope fit beside the watchdog on AMD, so nothing is multiplexed.
    let events = "instructions:uG, instructions:uH, page-faults:G";
    let exporter = Exporter::start(&parent.config_selecting("['PATH/*']", events, ""));
    let cpu = cpus()[0];
    let rise = exporter.measure(|| spin("instructions", 4 * LOOP, cpu, &busy));
    let (expected, cpu) = (model.count(0xc0, 4 * LOOP), cpu.to_string());
    for (scope, labels, percent) in [("host", [("cpu", &*cpu)], 2.0), ("cgroup", busy.label(), 0.1)]
    {
        let count =
            |side| rise.value(&format!("pmu_{scope}_instructions_user{side}_total"), &labels);
        assert_within(percent, expected, count("_host"), scope);
        assert_eq!(count("_guest"), 0.0, "{scope}");
        assert_eq!(exporter.scrape().status("page_faults_guest", scope), "unsupported");
    }
}
