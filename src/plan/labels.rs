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
        HostBy::Package => vec![package],
        HostBy::Host => vec![],
    };
    place
        .into_iter()
        .chain(host.core_type(number).map(|name| ("core_type", name.to_owned())))
        .collect()
}
