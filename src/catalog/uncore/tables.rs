//! One CPU's uncore tables, each of which is decoded when a name first needs it.

use super::known_pmus::{KnownPmu, known_pmus};
use super::perf_table::{self, is_flat_name, without_unit};
use super::{Native, libpfm};
use crate::catalog::modifiers::{self, Dialect};
use crate::catalog::native::libpfm_table::LibpfmEvent;
use crate::catalog::native::{LookupError, read_table, split_prefix};
use crate::catalog::stems::{self, stem};
use crate::catalog::{CpuType, data, sysfs};
use crate::host::{CpuId, Pmu};
use crate::model::text::fold;
use std::cell::OnceCell;

/// Their events have the names of those of the controllers for DRAM.
const HBM_PMUS: [&str; 2] = ["uncore_hbm", "uncore_m2hbm"];

#[derive(Debug)]
pub struct Tables {
    perf: Vec<(String, OnceCell<Vec<Native>>)>,
    known: Vec<(KnownPmu, OnceCell<Vec<LibpfmEvent>>)>,
}

fn libpfm_file(pmu: &KnownPmu) -> Option<String> {
    Some(format!("libpfm4-uncore/{}", pmu.libpfm.as_ref()?)).filter(|file| data::exists(file))
}

/// The tables that may have `stem` in any spelling. In likwid's, the mask is a part of it, and the
/// unit seldom is.
pub fn files_for(stem: &str) -> Vec<&'static str> {
    let wanted = fold(stem);
    let starts_it = |known: &str| {
        wanted.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    let is_part = |known: &&str| starts_it(known) || without_unit(known).is_some_and(starts_it);
    stems::UNCORE.stems().filter(is_part).flat_map(|own| stems::UNCORE.files_with(own)).collect()
}

/// The first that succeeds, or else the first error that is about more than the event's name.
fn first_found(
    outcomes: impl Iterator<Item = Result<Native, LookupError>>,
) -> Result<Native, LookupError> {
    let mut first_error = LookupError::NoEvent;
    for outcome in outcomes {
        match outcome {
            Err(error) if first_error == LookupError::NoEvent => first_error = error,
            Err(_) => {}
            found => return found,
        }
    }
    Err(first_error)
}

impl Tables {
    pub fn of(id: &CpuId) -> Tables {
        let systems = matches!(id, CpuId::Arm { .. }).then(|| "perf-uncore/arm-systems".to_owned());
        let files = CpuType::of(id).uncore_table().into_iter().chain(systems);
        let files = files.filter(|file| data::exists(file));
        Tables {
            perf: files.map(|file| (file, OnceCell::new())).collect(),
            known: known_pmus(id).into_iter().map(|pmu| (pmu, OnceCell::new())).collect(),
        }
    }

    pub fn files(&self) -> Vec<String> {
        let libpfms = self.known.iter().filter_map(|(pmu, _)| libpfm_file(pmu));
        self.perf.iter().map(|(file, _)| file.clone()).chain(libpfms).collect()
    }

    #[cfg(test)]
    pub fn decoded(&self) -> usize {
        let perfs = self.perf.iter().filter(|(_, table)| table.get().is_some());
        perfs.count() + self.known.iter().filter(|(_, table)| table.get().is_some()).count()
    }

    pub(super) fn known(&self, pmu: &Pmu) -> Option<&KnownPmu> {
        self.known.iter().map(|(known, _)| known).find(|known| known.is(pmu))
    }

    fn perf_tables(&self, files: &[impl AsRef<str>]) -> impl Iterator<Item = &[Native]> {
        let wanted = self.perf.iter().filter(|(file, _)| files.iter().any(|f| f.as_ref() == file));
        wanted.map(|(file, table)| &table.get_or_init(|| perf_table::read(file))[..])
    }

    fn libpfm_tables(
        &self,
        files: &[impl AsRef<str>],
    ) -> impl Iterator<Item = (&KnownPmu, &[LibpfmEvent])> {
        self.known.iter().filter_map(|(pmu, table)| {
            let file = libpfm_file(pmu).filter(|file| files.iter().any(|f| f.as_ref() == file))?;
            Some((pmu, &table.get_or_init(|| read_table(&file))[..]))
        })
    }

    /// Every event with at most one mask, perf's first. Not all of libpfm4's encode.
    pub fn names(&self) -> Vec<String> {
        let files = self.files();
        let perfs = self.perf_tables(&files).flatten().map(|event| event.name.clone());
        let events = self.libpfm_tables(&files).flat_map(|(_, table)| table);
        perfs
            .chain(events.flat_map(|event| event.with_each_mask().chain([event.name.clone()])))
            .collect()
    }

    /// `on` is the PMU, where the name stands between slashes.
    pub fn find(&self, text: &str, on: Option<&str>) -> Result<Native, LookupError> {
        let (prefix, text) = split_prefix(text);
        let search = Search { tables: self, files: stems::UNCORE.files_with(stem(text)), on };
        let (valued, mut words): (Vec<_>, Vec<_>) = text.split(':').partition(|w| w.contains('='));
        let mut modifiers = Vec::new();
        // A word such as `LOC` is a mask wherever it can be one.
        let native = loop {
            let outcome = match prefix {
                Some(prefix) => search.with_prefix(prefix, &words.join(":")),
                None => search.in_any_spelling(&words.join(":")),
            };
            let mut candidates = words.iter().enumerate().skip(1).rev();
            match candidates.find_map(|(at, word)| Some((at, Dialect::Uncore.setting(word)?))) {
                Some((at, modifier)) if outcome.is_err() => {
                    words.remove(at);
                    modifiers.push(modifier);
                }
                _ => break outcome?,
            }
        };
        for word in valued {
            let malformed = format!("write {}=N, with a number for N", modifiers::key(word));
            modifiers.push(Dialect::Uncore.setting(word).ok_or(LookupError::Rejected(malformed))?);
        }
        modifiers::check(&modifiers).map_err(LookupError::Conflict)?;
        Ok(Native { modifiers, ..native })
    }
}

struct Search<'a> {
    tables: &'a Tables,
    /// Those that have the name in their own spelling.
    files: Vec<&'a str>,
    on: Option<&'a str>,
}

impl Search<'_> {
    fn counts(&self, family: &str) -> bool {
        self.on.is_none_or(|pmu| sysfs::names_pmu(family, pmu))
    }

    fn in_any_spelling(&self, name: &str) -> Result<Native, LookupError> {
        let mut order = [Search::in_perfs, Search::in_libpfms, Search::in_likwids];
        if name.contains(':') {
            order.swap(0, 1);
        }
        first_found(order.into_iter().map(|find| find(self, name)))
    }

    fn on_any_pmu(&self, name: &str) -> Result<Native, LookupError> {
        first_found(self.tables.perf_tables(&self.files).map(|table| perf_table::find(table, name)))
    }

    fn in_perfs(&self, name: &str) -> Result<Native, LookupError> {
        let found = self.on_any_pmu(name)?;
        if self.counts(&found.pmu) { Ok(found) } else { Err(LookupError::NoEvent) }
    }

    fn in_libpfms(&self, name: &str) -> Result<Native, LookupError> {
        self.among_libpfms(name, |pmu| Some(pmu.family()))
    }

    /// `skx_unc_imc3` is one PMU, and `skx_unc_imc` all of them. The kernel's names work too.
    fn with_prefix(&self, prefix: &str, name: &str) -> Result<Native, LookupError> {
        let prefix = fold(prefix);
        self.among_libpfms(name, |pmu| match prefix.strip_prefix(pmu.libpfm.as_deref()?) {
            Some("") => Some(pmu.family()),
            Some(number) => number.parse::<u16>().ok().map(|n| format!("{}_{n}", pmu.family())),
            None => sysfs::names_pmu(&pmu.family(), &prefix).then(|| prefix.clone()),
        })
    }

    /// `choose` says which PMUs of a kind are meant, if any.
    fn among_libpfms(
        &self,
        name: &str,
        choose: impl Fn(&KnownPmu) -> Option<String>,
    ) -> Result<Native, LookupError> {
        let tables =
            self.tables.libpfm_tables(&self.files).filter(|(pmu, _)| self.counts(&pmu.family()));
        let outcomes =
            tables.filter_map(|(pmu, table)| Some(libpfm::find(table, name, choose(pmu)?)));
        let native = first_found(outcomes)?;
        let Ok(twin) = self.on_any_pmu(name) else { return Ok(native) };
        // libpfm4 has a programmable counter's code 0 for these.
        let runs_freely = twin.pmu.contains("free_running");
        let misplaced = || format!("libpfm4 has no code for {name}; write {}", twin.name);
        let refusal = twin.refusal.clone().filter(|_| twin.name.ends_with("FREERUN"));
        let refusal = refusal.or_else(|| runs_freely.then(misplaced));
        Ok(Native { refusal, twin: Some(Box::new(twin)), ..native })
    }

    fn in_likwids(&self, name: &str) -> Result<Native, LookupError> {
        let files = files_for(name);
        let perfs = self.tables.perf_tables(&files).flatten();
        let mut found = Vec::from_iter(perfs.filter(|own| is_flat_name(name, &own.name)).cloned());
        if found.is_empty() {
            for (pmu, table) in self.tables.libpfm_tables(&files) {
                found.extend(libpfm::flat_matches(table, name, &pmu.family()));
            }
        }
        found.retain(|native| self.counts(&native.pmu));
        let rank =
            |native: &Native| (HBM_PMUS.contains(&native.pmu.as_str()), native.is_deprecated);
        let best = found.iter().map(rank).min().ok_or(LookupError::NoEvent)?;
        found.retain(|native| rank(native) == best);
        if found.iter().all(|other| (&other.pmu, &other.terms) == (&found[0].pmu, &found[0].terms))
        {
            return Ok(found.swap_remove(0));
        }
        let names = Vec::from_iter(found.iter().map(|native| native.name.as_str())).join(", ");
        Err(LookupError::Rejected(format!("{name} could be any of {names}; write one of those")))
    }
}
