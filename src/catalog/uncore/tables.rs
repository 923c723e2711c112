//! One CPU's uncore tables, each of which is decoded when a name first needs it.

use super::known_pmus::{KnownPmu, known_pmus};
use super::perf_table::PerfTable;
use super::{Native, UncoreIndex, libpfm, modifiers};
use crate::catalog::native::libpfm_table::LibpfmEvent;
use crate::catalog::native::{LookupError, index, read_table, split_prefix};
use crate::catalog::{CpuType, data, sysfs};
use crate::host::{CpuId, Pmu};
use crate::model::text::fold;
use std::cell::OnceCell;

/// Their events have the names of those of the controllers for DRAM.
const HBM_PMUS: [&str; 2] = ["uncore_hbm", "uncore_m2hbm"];

#[derive(Debug)]
pub struct Tables {
    perf: Vec<(String, OnceCell<PerfTable>)>,
    known: Vec<(KnownPmu, OnceCell<Vec<LibpfmEvent>>)>,
}

fn libpfm_file(pmu: &KnownPmu) -> Option<String> {
    Some(format!("libpfm4-uncore/{}", pmu.libpfm.as_ref()?)).filter(|file| data::exists(file))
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

    fn perf_tables(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &PerfTable> {
        let wanted = self.perf.iter().filter(move |(file, _)| is_wanted(file));
        wanted.map(|(file, table)| table.get_or_init(|| PerfTable::read(file)))
    }

    fn libpfm_tables(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (&KnownPmu, &[LibpfmEvent])> {
        self.known.iter().filter_map(move |(pmu, table)| {
            let file = libpfm_file(pmu).filter(|file| is_wanted(file))?;
            Some((pmu, &table.get_or_init(|| read_table(&file))[..]))
        })
    }

    /// Every event with at most one mask, perf's first. Not all of libpfm4's encode.
    pub fn names(&self) -> Vec<String> {
        let perfs = self.perf_tables(|_| true).flat_map(PerfTable::names);
        let mut names: Vec<_> = perfs.map(str::to_owned).collect();
        for LibpfmEvent { name, masks, .. } in self.libpfm_tables(|_| true).flat_map(|t| t.1) {
            names.extend(masks.iter().map(|mask| format!("{name}:{}", mask.name)));
            names.push(name.clone());
        }
        names
    }

    /// `on` is the PMU, where the name stands between slashes.
    pub fn find(
        &self,
        text: &str,
        on: Option<&str>,
        index: &UncoreIndex,
    ) -> Result<Native, LookupError> {
        let (prefix, text) = split_prefix(text);
        let search = Search { tables: self, index, files: index.files_with(index::stem(text)), on };
        modifiers::look_up(text, |name| match prefix {
            Some(prefix) => search.with_prefix(prefix, name),
            None => search.in_any_spelling(name),
        })
    }
}

struct Search<'a> {
    tables: &'a Tables,
    index: &'a UncoreIndex,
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

    fn perf_tables(&self) -> impl Iterator<Item = &PerfTable> {
        self.tables.perf_tables(|file| self.files.contains(&file))
    }

    fn in_perfs(&self, name: &str) -> Result<Native, LookupError> {
        let found = first_found(self.perf_tables().map(|table| table.find(name)))?;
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
        let tables = self.tables.libpfm_tables(|file| self.files.contains(&file));
        let tables = tables.filter(|(pmu, _)| self.counts(&pmu.family()));
        let outcomes =
            tables.filter_map(|(pmu, table)| Some(libpfm::find(table, name, choose(pmu)?)));
        let native = first_found(outcomes)?;
        let Ok(twin) = first_found(self.perf_tables().map(|table| table.find(name))) else {
            return Ok(native);
        };
        // libpfm4 has a programmable counter's code 0 for these.
        let runs_freely = twin.pmu.contains("free_running");
        let misplaced = || format!("libpfm4 has no code for {name}; write {}", twin.name);
        let refusal = twin.refusal.clone().filter(|_| twin.name.ends_with("FREERUN"));
        let refusal = refusal.or_else(|| runs_freely.then(misplaced));
        Ok(Native { refusal, twin: Some(Box::new(twin)), ..native })
    }

    fn in_likwids(&self, name: &str) -> Result<Native, LookupError> {
        let files = self.index.files_for(name);
        let tables = self.tables.perf_tables(|file| files.contains(&file));
        let mut found: Vec<_> = tables.flat_map(|table| table.flat_matches(name)).collect();
        if found.is_empty() {
            for (pmu, table) in self.tables.libpfm_tables(|file| files.contains(&file)) {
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
