//! The lists of `pmu-exporter events`.

use super::native::{Code, Native};
use super::{Catalog, generic, observed, portable, tracepoints, uncore};
use crate::model::text::{fold, same_name};
use crate::model::{Component, PmuClass, TYPE_SOFTWARE};
use serde::Serialize;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub name: String,
    pub aliases: Vec<String>,
    pub code: Option<String>,
    pub component: Component,
    pub description: String,
}

impl Entry {
    fn plain(name: String, component: Component, description: String) -> Entry {
        Entry { name, aliases: Vec::new(), code: None, component, description }
    }
}

impl Catalog {
    /// PAPI's presets in the order of their codes, then ours and the kernel's.
    pub fn portable_entries(&self) -> Vec<Entry> {
        let portable = portable::ALL.iter().map(|event| Entry {
            aliases: event.aliases().map(str::to_owned).collect(),
            code: event.papi_code.map(|code| format!("{code:#x}")),
            ..Entry::plain(event.name.into(), Component::Cpu, event.meaning.into())
        });
        let generic = generic::ALL.iter().map(|event| {
            let component =
                if event.kind == TYPE_SOFTWARE { Component::Software } else { Component::Cpu };
            Entry {
                aliases: event.aliases.iter().map(|alias| alias.to_string()).collect(),
                ..Entry::plain(event.name.clone(), component, event.description.clone())
            }
        });
        let observed = observed::ALL.iter().map(|event| {
            let is_of_cpu = matches!(event.origin, observed::Origin::Resctrl(_));
            let component = if is_of_cpu { Component::Uncore } else { Component::Software };
            Entry::plain(event.name.into(), component, event.meaning.into())
        });
        portable.chain(portable_uncore_entries()).chain(generic).chain(observed).collect()
    }

    /// In the order of their codes, as in a vendor's manual, and then what only sysfs lists.
    /// libpfm4's spelling of one of perf's names is an alias of it.
    pub fn native_entries(&self) -> Vec<Entry> {
        let (mut entries, mut seen) = (Vec::<(_, Entry)>::new(), HashSet::new());
        let mut in_perfs_spelling = HashMap::<_, usize>::new();
        for core in &self.cores {
            for name in core.natives.names() {
                let Ok(Native { code, .. }) = core.natives.encode(&name) else { continue };
                // Such a name is listed as the portable or generic event that it resolves to.
                let is_shadowed = portable::find(&name).is_some() || generic::find(&name).is_some();
                if is_shadowed || !seen.insert(fold(&name)) {
                    continue;
                }
                let key = (fold(&name).replace(':', "."), code.words());
                if let Some(&twin) = in_perfs_spelling.get(&key) {
                    entries[twin].1.aliases.push(name);
                } else if let Some(entry) = self.native_entry(name) {
                    in_perfs_spelling.insert(key, entries.len());
                    let number = core.natives.layout.event_number(code.config);
                    entries.push(((number, code.words()), entry));
                }
            }
        }
        entries.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        let in_sysfs = self.cores.iter().flat_map(|core| {
            let names = core.pmu.events.iter().filter(|(name, _)| !seen.contains(&fold(name)));
            let names = names.filter(|(name, _)| portable::find(name).is_none());
            names.map(|(name, event)| {
                let words =
                    core.native(name).ok().map(|(encoding, _)| encoding.terms[0].attr.config);
                let code = words.map(|[config, config1, ..]| {
                    Code { config, config1, ..Default::default() }.to_string()
                });
                Entry { code, ..sysfs_entry(&core.name, name, &event.terms, Component::Cpu) }
            })
        });
        entries.into_iter().map(|(_, entry)| entry).chain(in_sysfs).collect()
    }

    /// Has the first core type's code, and describes each type's.
    fn native_entry(&self, name: String) -> Option<Entry> {
        let found =
            self.cores.iter().filter_map(|core| Some((core, core.natives.encode(&name).ok()?)));
        let found: Vec<_> = found.collect();
        let descriptions = found.iter().map(|(core, native)| {
            let text = native.describe(core.natives.layout);
            if core.is_hybrid { format!("{}: {text}", core.name) } else { text }
        });
        let description = descriptions.collect::<Vec<_>>().join("; ");
        let code = Some(found.first()?.1.code.to_string());
        Some(Entry { code, ..Entry::plain(name, Component::Cpu, description) })
    }

    pub fn tracepoint_entries(&self) -> Result<Vec<Entry>, String> {
        let entry = |name: String| {
            let description = tracepoints::describe(&name);
            Entry::plain(name, Component::Tracepoint, description)
        };
        Ok(self.tracefs.names().map_err(|state| state.reason())?.into_iter().map(entry).collect())
    }

    pub fn uncore_entries(&self) -> Vec<Entry> {
        let pmus = self.others.iter().filter(|pmu| pmu.class == PmuClass::Uncore);
        let events = pmus.flat_map(|pmu| pmu.events.iter().map(move |event| (&pmu.name, event)));
        let entries = events
            .map(|(pmu, (name, event))| sysfs_entry(pmu, name, &event.terms, Component::Uncore));
        portable_uncore_entries().chain(entries).collect()
    }

    pub fn unit_mask_entries(&self, event: &str) -> Result<Vec<Entry>, String> {
        let lists: Vec<_> =
            self.cores.iter().filter_map(|core| core.natives.unit_masks(event)).collect();
        if lists.is_empty() {
            let targets = self.resolve(event)?.targets;
            let lacking = targets.into_iter().find_map(|target| target.encoding.err());
            let has_none = || format!("{event} is no native event, and so has no unit masks");
            return Err(lacking.map_or_else(has_none, |state| state.reason()));
        }
        let mut seen = HashSet::new();
        let names =
            lists.into_iter().flatten().filter(|name| seen.insert(fold(name).replace(':', ".")));
        Ok(names.filter_map(|name| self.native_entry(name)).collect())
    }

    /// Streams them, since an offcore event has some 2^40.
    pub fn combination_entries<'a>(
        &'a self,
        event: &'a str,
        after: Option<&str>,
    ) -> Result<impl Iterator<Item = Entry> + use<'a>, String> {
        self.unit_mask_entries(event)?;
        let (mut lists, mut after) = (Vec::new(), after);
        for (index, core) in self.cores.iter().enumerate() {
            if after.is_some_and(|name| core.natives.encode(name).is_err()) {
                continue;
            }
            let Some(names) = core.natives.combinations(event, after) else { continue };
            after = None;
            let earlier = &self.cores[..index];
            lists.push(
                names.filter(move |name| earlier.iter().all(|c| c.natives.encode(name).is_err())),
            );
        }
        if let Some(name) = after {
            return Err(format!("{name:?} is no combination of the unit masks of {event}"));
        }
        Ok(lists.into_iter().flatten().filter_map(|name| self.native_entry(name)))
    }

    /// Where in `entries` a name or code stands. Of several with one code, the last.
    pub fn position(&self, entries: &[Entry], wanted: &str) -> Result<usize, String> {
        let by_name = |name: &str| {
            let names = |entry: &Entry| {
                same_name(&entry.name, name) || entry.aliases.iter().any(|a| same_name(a, name))
            };
            entries.iter().position(names)
        };
        let by_code = || {
            let code = super::syntax::code(wanted)?.to_string();
            entries.iter().rposition(|entry| entry.code.as_ref() == Some(&code))
        };
        match by_name(wanted).or_else(by_code) {
            Some(index) => Ok(index),
            None => {
                by_name(&self.resolve(wanted)?.name).ok_or(format!("{wanted} is not in this list"))
            }
        }
    }
}

fn portable_uncore_entries() -> impl Iterator<Item = Entry> {
    uncore::ALL
        .iter()
        .map(|event| Entry::plain(event.name.into(), Component::Uncore, event.meaning.into()))
}

fn sysfs_entry(pmu: &str, name: &str, terms: &str, component: Component) -> Entry {
    Entry::plain(format!("{pmu}/{name}/"), component, format!("Listed by the kernel as {terms}"))
}
