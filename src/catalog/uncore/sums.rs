//! The names of sysfs that stand for a sum, from `data/uncore-sums.txt`.

use crate::catalog::{CpuType, data, sysfs};
use crate::host::Pmu;
use crate::model::text::{parse_number, same_name};
use crate::model::{Encoding, Term, Unit};

pub(super) fn in_bytes(bytes_per_count: u32) -> Unit {
    Unit { name: "bytes", counts_per_unit: 1.0 / f64::from(bytes_per_count) }
}

/// A name that stands for several events of one PMU.
pub struct Sum {
    name: &'static str,
    pub unit: Unit,
    events: &'static str,
}

/// The sum that `terms` name on this CPU and PMU, unless they choose an event of their own.
pub fn sum_for(cpu: &CpuType, pmu: &Pmu, terms: &[(String, Option<u64>)]) -> Option<Sum> {
    let has_term = |wanted| terms.iter().any(|(key, _)| same_name(key, wanted));
    data::lines(include_str!("../../../data/uncore-sums.txt")).find_map(|(_, line)| {
        let ([cpus, family, name, bytes], events) = data::columns(line);
        let applies = data::list(cpus).any(|known| known == cpu.name)
            && sysfs::names_pmu(family, &pmu.name)
            && has_term(name)
            && !has_term("event")
            && !has_term("config");
        let unit = in_bytes(bytes.parse().ok()?);
        applies.then_some(Sum { name, unit, events })
    })
}

impl Sum {
    /// The other `terms` apply to each of its events.
    pub fn encode(&self, pmu: &Pmu, terms: &[(String, Option<u64>)]) -> Result<Encoding, String> {
        let others = terms.iter().filter(|(key, _)| !same_name(key, self.name));
        let encode = |event: &str| {
            let own = event.split(',').filter_map(|term| term.split_once('='));
            let own = own.map(|(key, value)| (key.to_owned(), parse_number(value)));
            let all: Vec<_> = own.chain(others.clone().cloned()).collect();
            let (attr, _) = sysfs::encode(pmu, &all, |_| None)?;
            Ok(Term::new(format!("{}/{event}/", pmu.name), attr))
        };
        Ok(Encoding::new(self.events.split(' ').map(encode).collect::<Result<_, String>>()?, None))
    }
}
