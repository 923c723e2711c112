//! The portable events of `data/uncore.txt`, which belong to a package.

use super::{Catalog, data};
use crate::model::text::same_name;
use crate::model::{Event, PmuClass, State, Target, Unit};
use std::sync::LazyLock;

pub struct UncoreEvent {
    pub name: &'static str,
    pub meaning: &'static str,
    /// The bytes in one count where sysfs does not say, and the events to add up.
    ways: Vec<(Option<u32>, &'static str)>,
}

pub static ALL: LazyLock<Vec<UncoreEvent>> = LazyLock::new(|| {
    let mut events = Vec::<UncoreEvent>::new();
    for (_, line) in data::lines(include_str!("../../data/uncore.txt")) {
        let ([first], rest) = data::columns(line);
        match events.last_mut().filter(|_| rest.contains('/')) {
            Some(event) => event.ways.push((first.parse().ok(), rest)),
            None => events.push(UncoreEvent { name: first, meaning: rest, ways: Vec::new() }),
        }
    }
    events
});

pub fn find(name: &str) -> Option<&'static UncoreEvent> {
    ALL.iter().find(|event| same_name(event.name, name))
}

impl UncoreEvent {
    pub fn resolve(&self, catalog: &Catalog) -> (Unit, Vec<Target>) {
        let found = self.ways.iter().find_map(|&(bytes, names)| {
            let Event { unit, targets, .. } = sum(names, catalog)?;
            let unit =
                bytes.map_or(unit, |n| Unit { name: "bytes", counts_per_unit: 1.0 / f64::from(n) });
            self.name.ends_with(&format!("-{}", unit.name)).then_some((unit, targets))
        });
        found.unwrap_or_else(|| {
            let ways: Vec<_> = self.ways.iter().filter_map(|way| way.1.split(' ').next()).collect();
            let reason =
                format!("this host has none of {}; virtual machines seldom do", ways.join(", "));
            let (pmu, class) = (PmuClass::Uncore.to_string(), PmuClass::Uncore);
            let encoding = Err(State::unsupported(catalog.pmu_fault(&ways).unwrap_or(reason)));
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
