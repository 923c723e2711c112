//! Known counts under the kernel's Intel and AMD drivers. `tests/rigs/x86-tests` runs these on
//! emulated machines, where each event happens at a fixed rate.

use crate::support::*;

/// Long enough for a workload's start and end to be lost in it.
pub const LOOP: u64 = 50_000_000;

mod any_cpu {
    use super::*;

    under_both_engines!(
        #[ignore = "needs the x86 guest"]
        a_known_loop_is_counted_on_its_cpu_and_in_its_cgroup,
    );

    fn a_known_loop_is_counted_on_its_cpu_and_in_its_cgroup(engine: &'static str) {
        let (model, parent) = (X86Model::of_guest(), Cgroup::counted_by(engine));
        let (busy, sibling) = (parent.child("busy"), parent.child("sibling"));
        let config = parent.config_selecting("['PATH/*']", "instructions:u, branches:u", "");
        let exporter = Exporter::start(&config);
        let branches = if model.is_amd() { 0xc2 } else { 0xc4 };
        // On Alder Lake these are a core of each type.
        for cpu in cpus() {
            let rise = exporter.measure(|| spin("instructions", 4 * LOOP, cpu, &busy));
            for (name, code) in [("instructions", 0xc0), ("branches", branches)] {
                let count = |scope: &str, labels: &[(&str, &str)]| {
                    rise.value(&format!("pmu_{scope}_{name}_user_total"), labels)
                };
                let expected = model.count(code, 4 * LOOP);
                assert_within(2.0, expected, count("host", &[("cpu", &cpu.to_string())]), name);
                assert_within(0.1, expected, count("cgroup", &busy.label()), name);
                assert_eq!(count("cgroup", &sibling.label()), 0.0);
            }
        }
    }
}
