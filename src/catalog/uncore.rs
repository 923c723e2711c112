//! Events of a package: the portable ones of `data/uncore.txt`, and the sums of
//! `data/uncore-sums.txt`.

use super::{Catalog, CpuType, data, sysfs};
use crate::host::Pmu;
use crate::model::text::{parse_number, same_name};
use crate::model::{Encoding, Event, PmuClass, State, Target, Term, Unit};
use std::sync::LazyLock;

pub struct UncoreEvent {
    pub name: &'static str,
    pub meaning: &'static str,
    /// The bytes in one count where sysfs does not say, and the events to add up.
    alternatives: Vec<(Option<u32>, &'static str)>,
}

pub static ALL: LazyLock<Vec<UncoreEvent>> = LazyLock::new(|| {
    let mut events = Vec::<UncoreEvent>::new();
    for (_, line) in data::lines(include_str!("../../data/uncore.txt")) {
        let ([first], rest) = data::columns(line);
        match events.last_mut().filter(|_| rest.contains('/')) {
            Some(event) => event.alternatives.push((first.parse().ok(), rest)),
            None => {
                events.push(UncoreEvent { name: first, meaning: rest, alternatives: Vec::new() })
            }
        }
    }
    events
});

pub fn find(name: &str) -> Option<&'static UncoreEvent> {
    ALL.iter().find(|event| same_name(event.name, name))
}

impl UncoreEvent {
    pub fn resolve(&self, catalog: &Catalog) -> (Unit, Vec<Target>) {
        let found = self.alternatives.iter().find_map(|&(bytes, names)| {
            let Event { unit, targets, .. } = sum(names, catalog)?;
            let unit = bytes.map_or(unit, in_bytes);
            self.name.ends_with(&format!("-{}", unit.name)).then_some((unit, targets))
        });
        found.unwrap_or_else(|| {
            let alternatives: Vec<_> =
                self.alternatives.iter().filter_map(|(_, names)| names.split(' ').next()).collect();
            let reason = format!(
                "this host has none of {}; virtual machines seldom do",
                alternatives.join(", ")
            );
            let (pmu, class) = (PmuClass::Uncore.to_string(), PmuClass::Uncore);
            let encoding =
                Err(State::unsupported(catalog.pmu_fault(&alternatives).unwrap_or(reason)));
            (Unit::COUNT, vec![Target { pmu, class, cpus: None, encoding, is_misused: false }])
        })
    }
}

/// `None` unless each of the PMUs has each of the events.
fn sum(names: &str, catalog: &Catalog) -> Option<Event> {
    let mut events = names.split(' ').map(|name| catalog.resolve(name).ok());
    let mut total = events.next()??;
    for event in events {
        for (sum, target) in total.targets.iter_mut().zip(event?.targets) {
            sum.encoding.as_mut().ok()?.terms.extend(target.encoding.ok()?.terms);
        }
    }
    total.targets.iter().all(|target| target.encoding.is_ok()).then_some(total)
}

fn in_bytes(bytes_per_count: u32) -> Unit {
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
    data::lines(include_str!("../../data/uncore-sums.txt")).find_map(|(_, line)| {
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
