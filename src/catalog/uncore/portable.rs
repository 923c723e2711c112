//! The portable events of `data/uncore.txt`.

use super::sums::in_bytes;
use crate::catalog::{Catalog, data};
use crate::model::text::same_name;
use crate::model::{Event, PmuClass, State, Target, Unit};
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
    for (_, line) in data::lines(include_str!("../../../data/uncore.txt")) {
        let ([first], rest) = data::columns(line);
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
            let (pmu, class) = (PmuClass::Uncore.to_string(), PmuClass::Uncore);
            let encoding = Err(State::unsupported(self.why_absent(catalog)));
            (Unit::COUNT, vec![Target { pmu, class, cpus: None, encoding, is_misused: false }])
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
            let mut event = sum(names, catalog)?;
            // A series and a group for each, so that they can take turns on too few counters.
            for target in event.targets.iter_mut().filter(|_| names != self.events) {
                target.pmu += &format!("_channel_{channel}");
            }
            unit = event.unit;
            targets.extend(event.targets);
        }
        if let Some(reason) = self.departure {
            let encodings = targets.iter_mut().flat_map(|target| &mut target.encoding);
            encodings.for_each(|encoding| encoding.departure = Some(reason.to_owned()));
        }
        Some((self.bytes.map_or(unit, in_bytes), targets))
    }
}

/// `None` unless the same PMUs have each of the events. It is in the finest of their units.
fn sum(names: &str, catalog: &Catalog) -> Option<Event> {
    let words: Vec<_> = ["+"].into_iter().chain(names.split(' ')).collect();
    let parts = words.chunks(2).map(|pair| Some((pair[0], catalog.resolve(pair.get(1)?).ok()?)));
    let mut parts = parts.collect::<Option<Vec<_>>>()?;
    let finest = parts.iter().map(|(_, event)| event.unit.counts_per_unit).fold(0.0, f64::max);
    for (sign, event) in &mut parts {
        let size = (finest / event.unit.counts_per_unit).round() as i64;
        for target in &mut event.targets {
            for term in &mut target.encoding.as_mut().ok()?.terms {
                term.weight *= if *sign == "-" { -size } else { size };
            }
        }
    }
    let mut events = parts.into_iter().map(|(_, event)| event);
    let mut total = events.next()?;
    total.unit.counts_per_unit = finest;
    for event in events {
        if !total.targets.iter().map(|t| &t.pmu).eq(event.targets.iter().map(|t| &t.pmu)) {
            return None;
        }
        for (sum, target) in total.targets.iter_mut().zip(event.targets) {
            sum.encoding.as_mut().ok()?.terms.extend(target.encoding.ok()?.terms);
        }
    }
    Some(total)
}
