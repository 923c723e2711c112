//! The lists of `pmu-exporter events`.

use super::native::{Code, Native};
use super::stems::stem;
use super::{Catalog, generic, portable, sysfs, tracepoints, uncore};
use crate::model::text::{fold, same_name};
use crate::model::{CompactSort, Component, Encoding, PmuClass, TYPE_SOFTWARE};
use serde::Serialize;
use std::collections::{HashMap, HashSet};

/// The starts of the names of those whose events are all in sysfs.
const PMUS_WITHOUT_TABLE: [&str; 3] = ["msr", "power", "cstate_"];

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub name: String,
    pub aliases: Vec<String>,
    pub code: Option<String>,
    pub component: Component,
    pub description: String,
}

impl Entry {
    /// Such tracepoints can all be counted, or none can.
    pub fn is_plain_tracepoint(&self) -> bool {
        self.component == Component::Tracepoint && !tracepoints::needs_sysctl(&self.name)
    }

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
        let declared = self.declared.iter().map(|event| {
            let metric = event.declared.metric;
            Entry::plain(metric.name.into(), event.component, metric.description.into())
        });
        portable.chain(portable_uncore_entries()).chain(generic).chain(declared).collect()
    }

    /// In the order of their codes, as in a vendor's manual, and then what only sysfs lists.
    /// libpfm4's names for a code are aliases of the first name that has it.
    pub fn native_entries(&self) -> Vec<Entry> {
        let (mut entries, mut seen) = (Vec::<(_, Entry)>::new(), HashSet::new());
        for core in &self.cores {
            let mut twins = Twins::default();
            for name in core.natives.names() {
                let Ok(Native { code, .. }) = core.natives.encode(&name) else { continue };
                // Such a name is listed as the portable or generic event that it resolves to.
                let is_shadowed = portable::find(&name).is_some() || generic::find(&name).is_some();
                if is_shadowed || !seen.insert(fold(&name)) {
                    continue;
                }
                let twin =
                    twins.of(&name, &code.to_string()).filter(|_| !core.natives.is_perfs(&name));
                if let Some(twin) = twin {
                    entries[twin].1.aliases.push(name);
                } else if let Some(entry) = self.native_entry(name) {
                    twins.add(&entry.name, &code.to_string(), entries.len());
                    let number = core.natives.layout.event_number(code.config);
                    entries.push(((number, code.words()), entry));
                }
            }
        }
        entries.order_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
        let in_sysfs = self.cores.iter().flat_map(|core| {
            let names = core.pmu.events.iter().filter(|(name, _)| !seen.contains(&fold(name)));
            let names = names.filter(|(name, _)| portable::find(name).is_none());
            names.map(|(name, event)| {
                let code = core.native(name).ok().map(|(encoding, _)| code_of(&encoding));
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

    /// The portable events, those of sysfs once for each kind of PMU, and then those of the tables.
    pub fn uncore_entries(&self) -> Vec<Entry> {
        [self.uncore_entries_before_tables(), self.uncore_table_entries(None)].concat()
    }

    /// The same, but without the tables' thousands where no PMU could count one, as in a virtual machine.
    pub fn uncore_entries_of_host(&self) -> Vec<Entry> {
        let has_table = |name: &str| !PMUS_WITHOUT_TABLE.iter().any(|own| name.starts_with(own));
        match self.others.iter().any(|pmu| pmu.class == PmuClass::Uncore && has_table(&pmu.name)) {
            true => self.uncore_entries(),
            false => self.uncore_entries_before_tables(),
        }
    }

    fn uncore_entries_before_tables(&self) -> Vec<Entry> {
        let pmus = self.others.iter().filter(|pmu| pmu.class == PmuClass::Uncore);
        let events = pmus.flat_map(|pmu| {
            let (family, events) = (sysfs::family(&pmu.name), pmu.events.iter());
            events.map(|(name, event)| sysfs_entry(family, name, &event.terms, Component::Uncore))
        });
        let mut seen = HashSet::new();
        let in_sysfs = events.filter(|entry| seen.insert(entry.name.clone()));
        portable_uncore_entries().chain(in_sysfs).collect()
    }

    /// With `event`, only the names of its unit masks.
    fn uncore_table_entries(&self, event: Option<&str>) -> Vec<Entry> {
        let (mut entries, mut seen) = (Vec::<Entry>::new(), HashSet::new());
        let mut twins = Twins::default();
        for name in self.uncore_tables().names() {
            let stem = stem(&name);
            let is_wanted = event.is_none_or(|event| stem != name && same_name(event, stem));
            if !is_wanted || !seen.insert(fold(&name)) {
                continue;
            }
            let Ok(native) = self.uncore_tables().find(&name, None) else { continue };
            let code = self.uncore_targets(&native)[0].encoding.as_ref().ok().map(code_of);
            let is_noise = match self.other_pmus(&native.pmu).is_empty() {
                // The events of a system on a chip are in the tables of every Arm CPU.
                true => native.identifier.is_some(),
                // Many of libpfm4's masks count nothing without a second one.
                false => event.is_none() && native.is_libpfms() && code.is_none(),
            };
            let key = format!("{} {}", native.pmu, code.clone().unwrap_or_else(|| flat(&name)));
            match twins.of(&name, &key).filter(|_| native.is_libpfms()) {
                _ if is_noise => {}
                Some(twin) => entries[twin].aliases.push(name),
                None => {
                    twins.add(&name, &key, entries.len());
                    let entry = Entry::plain(name, Component::Uncore, native.describe());
                    entries.push(Entry { code, ..entry });
                }
            }
        }
        entries
    }

    pub fn unit_mask_entries(&self, event: &str) -> Result<Vec<Entry>, String> {
        let lists: Vec<_> =
            self.cores.iter().filter_map(|core| core.natives.unit_masks(event)).collect();
        if lists.is_empty() {
            let of_uncore = self.uncore_table_entries(Some(event));
            if !of_uncore.is_empty() || self.uncore_tables().find(event, None).is_ok() {
                return Ok(of_uncore);
            }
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
        if self.unit_mask_entries(event)?.iter().any(|e| e.component == Component::Uncore) {
            return Err(format!("{event} is an uncore event; --umasks lists its unit masks"));
        }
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
        by_name(wanted).or_else(by_code).map(Ok).unwrap_or_else(|| {
            by_name(&self.resolve(wanted)?.name).ok_or(format!("{wanted} is not in this list"))
        })
    }
}

/// Where in a list each code first stands, and where it stands with each spelling.
#[derive(Default)]
struct Twins(HashMap<(String, Option<String>), usize>);

impl Twins {
    fn add(&mut self, name: &str, code: &str, index: usize) {
        self.0.entry((code.to_owned(), None)).or_insert(index);
        self.0.insert((code.to_owned(), Some(flat(name))), index);
    }

    /// The entry with this code, and of several the one that is spelt alike.
    fn of(&self, name: &str, code: &str) -> Option<usize> {
        let at = |spelling| self.0.get(&(code.to_owned(), spelling)).copied();
        at(Some(flat(name))).or_else(|| at(None))
    }
}

/// The form in which perf's and libpfm4's spellings of a name are equal.
pub(super) fn flat(name: &str) -> String {
    fold(name).replace([':', '.'], "_")
}

fn code_of(encoding: &Encoding) -> String {
    Code::of(&encoding.terms[0].attr).to_string()
}

fn portable_uncore_entries() -> impl Iterator<Item = Entry> {
    uncore::ALL
        .iter()
        .map(|event| Entry::plain(event.name.into(), Component::Uncore, event.meaning.into()))
}

fn sysfs_entry(pmu: &str, name: &str, terms: &str, component: Component) -> Entry {
    Entry::plain(format!("{pmu}/{name}/"), component, format!("Listed by the kernel as {terms}"))
}
