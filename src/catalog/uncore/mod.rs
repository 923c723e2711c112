//! Events of a package: the portable ones, and the native ones of perf's and libpfm4's tables.

mod encode;
mod known_pmus;
mod libpfm;
mod perf_table;
mod portable;
mod sums;
mod tables;
mod targets;
#[cfg(test)]
mod tests;

pub use known_pmus::{assumed_pmus, described_pmu};
pub use portable::{ALL, find};
pub use sums::sum_for;
pub use tables::{Tables, files_for};

use super::modifiers::Setting;
use super::{Core, data};
use crate::model::text::same_name;

/// The modifier that counts on the first of the PMUs alone.
const ONE_UNIT: &str = "one_unit";

/// Each name that no table has, its CPUs, and the event that it stands for.
pub fn aliases() -> impl Iterator<Item = ([&'static str; 2], &'static str)> {
    data::rows(include_str!("../../../data/uncore-aliases.txt"))
}

pub fn alias(text: &str, core: &Core) -> Option<&'static str> {
    // libpfm4 has its names for energy under these two.
    let text = ["rapl::", "amd64_rapl::"].iter().find_map(|p| text.strip_prefix(p)).unwrap_or(text);
    let mut named = aliases().filter(|([name, _], _)| same_name(name, text));
    named.find(|([_, cpus], _)| core.cpu_type.is_among(cpus, &core.id)).map(|(_, event)| event)
}

/// An uncore event as a table has it, before any PMU is asked.
#[derive(Clone, Debug, Default)]
pub struct Native {
    pub name: String,
    /// The PMUs that count it, as `names_pmu` takes them.
    pub pmu: String,
    /// Such as `event=0x4,umask=0x3`. A value of `?` must come from a modifier, and `*` is all ones.
    pub terms: String,
    /// These replace terms.
    pub modifiers: Vec<Setting>,
    pub is_deprecated: bool,
    /// A pattern for the PMU's `identifier`.
    pub identifier: Option<String>,
    /// Why no PMU can count it.
    pub refusal: Option<String>,
    /// The same name in perf's spelling, where this one is libpfm4's.
    pub twin: Option<Box<Native>>,
}

impl Native {
    pub fn is_libpfms(&self) -> bool {
        self.terms.contains("config1=")
    }

    /// In the form in which it could be written by hand.
    pub fn describe(&self) -> String {
        let text = match &self.refusal {
            Some(reason) => reason.clone(),
            None => format!("{}/{}/", self.pmu, self.terms.replace(",config1=0x0", "")),
        };
        if self.is_deprecated { text + " (deprecated)" } else { text }
    }
}
