//! The config's events, resolved, and which of them belong together.

use super::{Origin, Planned};
use crate::catalog::{Catalog, set_members};
use crate::config::{Config, ConfigError, EventEntry, EventRequest};
use crate::model::{Event, PmuClass, Scope, text};
use std::sync::Arc;

/// Most useful first: where counters are short, the end is dropped.
pub const DEFAULT_HARDWARE: [&str; 4] = ["cycles", "instructions", "branch-misses", "llc-misses"];
const DEFAULT_SOFTWARE: [&str; 3] = ["page-faults", "context-switches", "cpu-migrations"];
const DEFAULT_SET: &str = "time";

#[derive(Clone, Default)]
pub struct RequestedEvents {
    pub events: Vec<Planned>,
    /// Events that a `group:` holds together, or counts not at all.
    pub groups: Vec<Vec<usize>>,
    /// Events that share a group with the first, where they fit.
    pub ratios: Vec<Vec<usize>>,
}

impl RequestedEvents {
    /// A scope that is off must be well-formed too.
    pub fn of(config: &Config, catalog: &Catalog) -> Result<RequestedEvents, ConfigError> {
        let (mut requested, mut unused) = <(RequestedEvents, RequestedEvents)>::default();
        for (scope, enabled, listed) in [
            (Scope::Host, config.host.enabled, &config.host.events),
            (Scope::Cgroup, config.cgroups.enabled, &config.cgroups.events),
        ] {
            let requested = if enabled { &mut requested } else { &mut unused };
            match listed {
                Some(entries) => requested.add_listed(scope, entries, catalog)?,
                None => requested.add_defaults(scope, catalog),
            }
        }
        let all = requested.events.iter().chain(&unused.events);
        config
            .ratios
            .check(&Vec::from_iter(all.map(|planned| (planned.scope, &*planned.event))))?;
        // One list can serve both scopes, though some of its events are only for the cgroups.
        let is_for_cgroups = |of_host: &Planned| {
            let is_same = |other: &Planned| other.event.metric == of_host.event.metric;
            !of_host.event.class().is_of_perf()
                && requested
                    .events
                    .iter()
                    .any(|other| other.scope == Scope::Cgroup && is_same(other))
        };
        Ok(requested.keeping(|event| event.scope != Scope::Host || !is_for_cgroups(event)))
    }

    pub fn push(&mut self, scope: Scope, event: Event, origin: Origin) -> usize {
        self.events.push(Planned { scope, event: Arc::new(event), origin, refusal: None });
        self.events.len() - 1
    }

    fn add_defaults(&mut self, scope: Scope, catalog: &Catalog) {
        let mut add = |name| self.push(scope, built_in(name, catalog), Origin::Default);
        let hardware = DEFAULT_HARDWARE.map(&mut add);
        let of_cgroups = set_members(DEFAULT_SET).expect("it is in data/sets.txt");
        let of_cgroups = of_cgroups.filter(|_| scope == Scope::Cgroup);
        DEFAULT_SOFTWARE.into_iter().chain(of_cgroups).for_each(|name| _ = add(name));
        self.ratios.push(hardware[..2].to_vec());
    }

    fn add_listed(
        &mut self,
        scope: Scope,
        entries: &[EventEntry],
        catalog: &Catalog,
    ) -> Result<(), ConfigError> {
        for entry in entries {
            match entry {
                EventEntry::Events(requests) => {
                    let mut group = Vec::new();
                    for request in requests {
                        let added = resolve(request, catalog).and_then(|event| {
                            let index = self.add(scope, event, Origin::Listed)?;
                            let is_alone =
                                |other: &Vec<usize>| requests.len() == 1 && *other == [index];
                            let is_twice =
                                group.contains(&index) || self.groups.iter().any(is_alone);
                            // An uncore event may come again through the other scope's list.
                            match is_twice && self.events[index].scope != Scope::Uncore {
                                true => Err(clash(&request.event, &self.events[index].event)),
                                false => Ok(index),
                            }
                        });
                        let index =
                            added.map_err(|cause| ConfigError { place: request.place, cause })?;
                        group.extend((!group.contains(&index)).then_some(index));
                    }
                    self.groups.extend((!self.groups.contains(&group)).then_some(group));
                }
                EventEntry::Set { name, place } => {
                    let add = |member| {
                        self.add(scope, built_in(member, catalog), Origin::Set(text::fold(name)))
                    };
                    let ratio = set_members(name).and_then(|members| members.map(add).collect());
                    self.ratios.push(ratio.map_err(|cause| ConfigError { place: *place, cause })?);
                }
            }
        }
        Ok(())
    }

    /// An event that comes again, through a set or a group, is still counted once.
    fn add(&mut self, scope: Scope, event: Event, origin: Origin) -> Result<usize, String> {
        let scope = scope_for(&event, scope);
        let has_name = |other: &Planned| {
            other.scope == scope
                && (words(&other.event.metric).eq(words(&event.metric))
                    || is_series_of(&other.event, &event)
                    || is_series_of(&event, &other.event))
        };
        let Some(index) = self.events.iter().position(has_name) else {
            return Ok(self.push(scope, event, origin));
        };
        let earlier = &mut self.events[index];
        if earlier.event.metric != event.metric
            || !text::same_name(&earlier.event.name, &event.name)
        {
            return Err(clash(&event.input, &earlier.event));
        }
        if origin == Origin::Listed {
            earlier.origin = origin;
        }
        Ok(index)
    }

    pub fn keeping(&self, is_kept: impl Fn(&Planned) -> bool) -> RequestedEvents {
        let kept: Vec<_> = (0..self.events.len()).filter(|&n| is_kept(&self.events[n])).collect();
        let renumber = |lists: &[Vec<usize>]| {
            let list = |list: &Vec<usize>| {
                list.iter().filter_map(|n| kept.binary_search(n).ok()).collect()
            };
            lists.iter().map(list).collect()
        };
        RequestedEvents {
            events: kept.iter().map(|&index| self.events[index].clone()).collect(),
            groups: renumber(&self.groups),
            ratios: renumber(&self.ratios),
        }
    }

    pub fn with_default_hardware(&self, count: usize) -> RequestedEvents {
        self.keeping(|e| {
            e.origin != Origin::Default || !DEFAULT_HARDWARE[count..].contains(&&*e.event.name)
        })
    }
}

/// An uncore event has a scope of its own, wherever it is listed.
pub fn scope_for(event: &Event, listed_in: Scope) -> Scope {
    if event.class() == PmuClass::Uncore { Scope::Uncore } else { listed_in }
}

fn resolve(request: &EventRequest, catalog: &Catalog) -> Result<Event, String> {
    match &request.name {
        Some(name) if !request.first_of.is_empty() => {
            catalog.resolve_first_of(name, &request.first_of)
        }
        Some(name) => Ok(Event { metric: name.clone(), ..catalog.resolve(&request.event)? }),
        None => catalog.resolve(&request.event),
    }
}

fn clash(input: &str, earlier: &Event) -> String {
    format!(
        "{input:?} and {:?} would both be published as {}; remove one, or rename it with {{event: ..., name: ...}}. \
         For one name on different CPUs, write {{name: ..., first_of: [...]}}",
        earlier.input, earlier.metric
    )
}

/// What tells metrics apart in every format. OpenMetrics keeps `_created` for a counter's start, and
/// the translation from OTLP drops the word `total`.
fn words(metric: &str) -> impl Iterator<Item = &str> {
    metric.trim_end_matches("_created").split('_').filter(|word| *word != "total")
}

/// A histogram has series under further names.
fn is_series_of(histogram: &Event, other: &Event) -> bool {
    let end = other.metric.strip_prefix(&histogram.metric);
    histogram.kind().buckets() > 0 && matches!(end, Some("_sum" | "_count" | "_bucket"))
}

fn built_in(name: &str, catalog: &Catalog) -> Event {
    catalog.resolve(name).expect("default events and sets have built-in names")
}
