//! Which series a host or uncore counter adds to.

use crate::host::Host;
use crate::model::{HostBy, Labels, Scope};

pub fn series_labels(scope: Scope, by: HostBy, host: &Host, pmu: &str, number: u32) -> Labels {
    let cpu = host.cpu(number);
    let package = ("package", cpu.package.to_string());
    if scope == Scope::Uncore {
        return [("pmu", pmu.to_owned()), package].into();
    }
    let place = match by {
        HostBy::Cpu => vec![("cpu", number.to_string())],
        HostBy::Core => vec![package, ("core", cpu.core.to_string())],
        HostBy::L3 => {
            [package].into_iter().chain(cpu.l3.map(|id| ("l3", id.to_string()))).collect()
        }
        HostBy::NumaNode => Vec::from_iter(cpu.numa_node.map(|id| ("numa_node", id.to_string()))),
        HostBy::Package => vec![package],
        HostBy::Host => vec![],
    };
    place
        .into_iter()
        .chain(host.core_type(number).map(|name| ("core_type", name.to_owned())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Fixture;

    #[test]
    fn cpus_are_summed_by_their_numa_node_or_their_l3_cache() {
        let fixture = Fixture::skylake();
        let labels = |by| {
            let host = fixture.host();
            (0..4).map(move |cpu| {
                let labels = series_labels(Scope::Host, by, &host, "cpu", cpu);
                labels
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect::<Vec<_>>()
                    .join(",")
            })
        };
        assert!(labels(HostBy::NumaNode).eq([""; 4]));
        assert!(labels(HostBy::L3).eq(["package=0", "package=0", "package=1", "package=1"]));
        for (cpu, file, text) in [
            (0, "id", "0"),
            (1, "id", "8"),
            (2, "shared_cpu_list", "2-3"),
            (3, "shared_cpu_list", "2-3"),
        ] {
            let write = |file: &str, text| {
                fixture.write(&format!("sys/devices/system/cpu/cpu{cpu}/{file}"), text)
            };
            write(&format!("node{}/cpulist", cpu.min(2)), "");
            [
                ("index2/level", "2"),
                ("index2/id", "7"),
                ("index3/level", "3"),
                (&format!("index3/{file}"), text),
            ]
            .into_iter()
            .for_each(|(file, text)| write(&format!("cache/{file}"), text));
        }
        assert!(labels(HostBy::NumaNode).eq([0, 1, 2, 2].map(|id| format!("numa_node={id}"))));
        let caches = [(0, 0), (0, 8), (1, 2), (1, 2)];
        assert!(
            labels(HostBy::L3).eq(caches.map(|(package, id)| format!("package={package},l3={id}")))
        );
    }
}
