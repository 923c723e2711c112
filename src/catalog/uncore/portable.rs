//! The portable events of `data/uncore.txt`.

use super::sums::in_bytes;
use crate::catalog::formula::Formula;
use crate::catalog::{Catalog, data};
use crate::model::text::same_name;
use crate::model::{PmuClass, State, Target, Unit};
use std::sync::LazyLock;

pub struct UncoreEvent {
    pub name: &'static str,
    pub meaning: &'static str,
    ways: Vec<Way>,
}

/// One way to count a portable event.
struct Way {
    /// In one count, where sysfs does not say.
    bytes: Option<u32>,
    cpus: &'static str,
    /// A sum, channels with `|` between them, or `!` and why there is no way.
    events: &'static str,
    departure: Option<&'static str>,
}

pub static ALL: LazyLock<Vec<UncoreEvent>> = LazyLock::new(|| {
    let mut events = Vec::<UncoreEvent>::new();
    for ([first], rest) in data::rows(include_str!("../../../data/uncore.txt")) {
        match events.last_mut().filter(|_| !first.starts_with(char::is_alphabetic)) {
            Some(event) => {
                let ([cpus], rest) = data::columns(rest);
                let (events, departure) =
                    rest.split_once(" ~ ").map_or((rest, None), |(sum, why)| (sum, Some(why)));
                event.ways.push(Way { bytes: first.parse().ok(), cpus, events, departure });
            }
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
        let has_unit = |(unit, _): &(Unit, _)| self.name.ends_with(&format!("-{}", unit.name));
        let found = self.ways_on(catalog).find_map(|way| way.resolve(catalog).filter(has_unit));
        found.unwrap_or_else(|| {
            let encoding = Err(State::unsupported(self.why_absent(catalog)));
            (Unit::COUNT, vec![Target::of_class(PmuClass::Uncore, encoding)])
        })
    }

    fn ways_on(&self, catalog: &Catalog) -> impl Iterator<Item = &Way> {
        let core = &catalog.cores[0];
        self.ways.iter().filter(|way| core.cpu_type.is_among(way.cpus, &core.id))
    }

    /// The first event of each way, and of the ways of a portable event that one names.
    fn first_events(&self, catalog: &Catalog) -> Vec<&'static str> {
        let firsts = self.ways_on(catalog).filter_map(|way| way.events.split(' ').next());
        let spell_out = |name| find(name).map_or(vec![name], |event| event.first_events(catalog));
        firsts.filter(|name| *name != "!").flat_map(spell_out).collect()
    }

    fn why_absent(&self, catalog: &Catalog) -> String {
        let given = self.ways_on(catalog).find_map(|way| way.events.strip_prefix("! "));
        let tried = self.first_events(catalog);
        given.map(str::to_owned).or_else(|| catalog.pmu_fault(&tried)).unwrap_or_else(|| {
            let hint = if catalog.is_assumed { "" } else { "; virtual machines seldom do" };
            format!("{} has none of {}{hint}", catalog.machine(), tried.join(", "))
        })
    }
}

impl Way {
    fn resolve(&self, catalog: &Catalog) -> Option<(Unit, Vec<Target>)> {
        if self.events.starts_with('!') {
            return None;
        }
        let (mut unit, mut targets) = (Unit::COUNT, Vec::new());
        for (channel, names) in self.events.split(" | ").enumerate() {
            let mut own;
            (unit, own) = sum(names, catalog)?;
            // A series and a group for each, so that they can take turns on too few counters.
            for target in own.iter_mut().filter(|_| names != self.events) {
                target.pmu += &format!("_channel_{channel}");
            }
            targets.extend(own);
        }
        if let Some(reason) = self.departure {
            let encodings = targets.iter_mut().flat_map(|target| &mut target.encoding);
            encodings.for_each(|encoding| encoding.departure = Some(reason.to_owned()));
        }
        Some((self.bytes.map_or(unit, in_bytes), targets))
    }
}

/// `None` unless the same PMUs have each of the events. It is in the finest of their units.
fn sum(text: &str, catalog: &Catalog) -> Option<(Unit, Vec<Target>)> {
    let Ok(Formula::Sum(mut terms)) = Formula::read_sum(text) else { return None };
    let events = terms.iter().map(|(_, name)| catalog.resolve(name).ok());
    let events = events.collect::<Option<Vec<_>>>()?;
    let finest = events.iter().map(|event| event.unit.counts_per_unit).fold(0.0, f64::max);
    for ((weight, _), event) in terms.iter_mut().zip(&events) {
        *weight *= (finest / event.unit.counts_per_unit).round() as i64;
    }
    let mut targets = Formula::Sum(terms).add_up(&events);
    // The halves of a sum depart in the same way, so the first speaks for both.
    for (sum, first) in targets.iter_mut().zip(&events[0].targets) {
        sum.encoding.as_mut().ok()?.departure = first.encoding.as_ref().ok()?.departure.clone();
    }
    let unit = Unit { counts_per_unit: finest, ..events[0].unit };
    events.iter().all(|event| event.targets.len() == targets.len()).then_some((unit, targets))
}
