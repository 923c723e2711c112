//! The config's events, resolved, and which of them belong together.

use super::{Origin, Planned};
use crate::catalog::{Catalog, set_members};
use crate::config::{Config, ConfigError, EventEntry, EventRequest};
use crate::model::{Event, PmuClass, Scope, text};
use std::sync::Arc;

/// Most useful first: where counters are short, the end is dropped.
pub const DEFAULT_HARDWARE: [&str; 4] = ["cycles", "instructions", "branch-misses", "llc-misses"];
const DEFAULT_SOFTWARE: [&str; 3] = ["page-faults", "context-switches", "cpu-migrations"];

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

    fn push(&mut self, scope: Scope, event: Event, origin: Origin) -> usize {
        self.events.push(Planned { scope, event: Arc::new(event), origin, refusal: None });
        self.events.len() - 1
    }

    fn add_defaults(&mut self, scope: Scope, catalog: &Catalog) {
        let mut add = |name| self.push(scope, built_in(name, catalog), Origin::Default);
        let hardware = DEFAULT_HARDWARE.map(&mut add);
        let clock = (scope == Scope::Cgroup).then_some("task-clock");
        DEFAULT_SOFTWARE.into_iter().chain(clock).for_each(|name| _ = add(name));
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
                    let add = |EventRequest { event, name, place }: &EventRequest| {
                        let added = catalog.resolve(event).and_then(|mut event| {
                            event.metric = name.clone().unwrap_or(event.metric);
                            self.add(scope, event, Origin::Listed)
                        });
                        added.map_err(|cause| ConfigError { place: *place, cause })
                    };
                    let group = requests.iter().map(add).collect::<Result<_, _>>()?;
                    self.groups.push(group);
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

    /// An event may come again through a set; an uncore event also through the other scope's list.
    fn add(&mut self, scope: Scope, event: Event, origin: Origin) -> Result<usize, String> {
        let scope = if event.class() == PmuClass::Uncore { Scope::Uncore } else { scope };
        let has_name = |other: &Planned| {
            other.scope == scope && words(&other.event.metric).eq(words(&event.metric))
        };
        let Some(index) = self.events.iter().position(has_name) else {
            return Ok(self.push(scope, event, origin));
        };
        let earlier = &mut self.events[index];
        let is_listed_twice =
            scope != Scope::Uncore && [&origin, &earlier.origin] == [&Origin::Listed; 2];
        let is_same = earlier.event.metric == event.metric
            && text::same_name(&earlier.event.name, &event.name);
        if is_listed_twice || !is_same {
            return Err(format!(
                "{:?} and {:?} would both be published as {}; remove one, or rename it with {{event: ..., name: ...}}",
                event.input, earlier.event.input, event.metric
            ));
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

/// What tells metrics apart in every format. OpenMetrics keeps `_created` for a counter's start, and
/// the translation from OTLP drops the word `total`.
fn words(metric: &str) -> impl Iterator<Item = &str> {
    metric.trim_end_matches("_created").split('_').filter(|word| *word != "total")
}

fn built_in(name: &str, catalog: &Catalog) -> Event {
    catalog.resolve(name).expect("default events and sets have built-in names")
}
