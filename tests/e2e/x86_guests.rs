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

mod hypervisor {
    use super::*;

    #[test]
    #[ignore = "needs the x86 guest"]
    fn the_sums_of_vms_and_of_caches_have_their_counts_and_their_coverage() {
        let (model, node) = (X86Model::of_guest(), Kubelet::new("bpf"));
        let vms = ["lxc/101/ns", "lxc/101/a.service", "qemu.slice/104.scope"];
        let vms = vms.map(|path| node.root.descendant(path));
        // More than there are counters, so the groups take turns.
        let events = "{group: [instructions:uH, r11, r12, r13]}, {group: [r14, r15, r16, r17]}";
        let config = node.config(events, "aggregate: {by: vm}") + "\nhost: {by: l3}";
        let exporter = Exporter::start(&config);
        let rise = exporter
            .measure(|| vms.iter().for_each(|vm| spin("instructions", 8 * LOOP, cpus()[0], vm)));
        let sum = |metric: &str, labels: &[(&str, &str)]| {
            rise.select(metric, labels).iter().map(|series| series.1).sum::<f64>()
        };
        for (vm, members) in [("101", 2), ("104", 1)] {
            let count = sum("pmu_aggregate_instructions_user_host_total", &[("vm", vm)]);
            assert_within(5.0, model.count(0xc0, members * 8 * LOOP), count, vm);
            let time = |scope: &str, which: &str| {
                let labels = [("vm", vm), ("group", "instructions_user_host")];
                sum(&format!("pmu_coverage_{scope}_{which}_seconds_total"), &labels)
            };
            assert_within(0.001, time("cgroup", "running"), time("aggregate", "running"), vm);
            assert_within(
                25.0,
                0.5,
                time("aggregate", "running") / time("aggregate", "enabled"),
                vm,
            );
        }
        let of_host = rise.value("pmu_host_instructions_user_host_total", &[("package", "0")]);
        assert_within(10.0, model.count(0xc0, 24 * LOOP), of_host, "the host");
    }
}
