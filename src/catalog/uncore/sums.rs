//! The names of sysfs that stand for a sum, from `data/uncore-sums.txt`.

use crate::catalog::{CpuType, data, sysfs};
use crate::host::Pmu;
use crate::model::text::{parse_number, same_name};
use crate::model::{Encoding, Term, Unit};

pub(super) fn in_bytes(bytes_per_count: u32) -> Unit {
    Unit { name: "bytes", counts_per_unit: 1.0 / f64::from(bytes_per_count) }
}

/// The sum that `terms` name on this CPU and PMU, unless they choose an event of their own. The
/// other terms apply to each of its events.
pub fn sum_for(
    cpu: &CpuType,
    pmu: &Pmu,
    terms: &[(String, Option<u64>)],
) -> Option<(Unit, Result<Encoding, String>)> {
    let has_term = |wanted| terms.iter().any(|(key, _)| same_name(key, wanted));
    let mut rows = data::rows(include_str!("../../../data/uncore-sums.txt"));
    let ([.., name, bytes], events) = rows.find(|([cpus, family, name, _], _)| {
        data::list(cpus).any(|known| known == cpu.name)
            && sysfs::names_pmu(family, &pmu.name)
            && has_term(name)
            && !has_term("event")
            && !has_term("config")
    })?;
    let others = terms.iter().filter(|(key, _)| !same_name(key, name));
    let encode = |event: &str| {
        let own = event.split(',').filter_map(|term| term.split_once('='));
        let own = own.map(|(key, value)| (key.to_owned(), parse_number(value)));
        let all: Vec<_> = own.chain(others.clone().cloned()).collect();
        Ok(Term::new(format!("{}/{event}/", pmu.name), sysfs::encode(pmu, &all, |_| None)?.0))
    };
    let terms = events.split(' ').map(encode).collect::<Result<_, String>>();
    Some((in_bytes(bytes.parse().ok()?), terms.map(|terms| Encoding::new(terms, None))))
}
