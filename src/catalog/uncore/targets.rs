//! Which of the machine's PMUs count an uncore event, and with which code.

use super::encode::encode;
use super::{Native, ONE_UNIT, Tables};
use crate::catalog::modifiers::Dialect;
use crate::catalog::native::{Code, disagreement};
use crate::catalog::{Catalog, sysfs};
use crate::host::Pmu;
use crate::model::text::did_you_mean;
use crate::model::{Encoding, PmuClass, State, Target, Term};
use std::borrow::Cow;

impl Catalog {
    pub(in crate::catalog) fn uncore_tables(&self) -> &Tables {
        self.uncore.get_or_init(|| Tables::of(&self.cores[0].id))
    }

    /// Of another CPU only the first PMU of each kind is assumed, and it stands for any number.
    pub(in crate::catalog) fn other_pmus(&self, wanted: &str) -> Vec<Cow<'_, Pmu>> {
        let kind = sysfs::type_number(wanted);
        let is_named = |pmu: &&Pmu| match kind {
            Some(kind) => !self.is_assumed && pmu.kind == kind,
            None => sysfs::names_pmu(wanted, &pmu.name),
        };
        let named: Vec<_> = self.others.iter().filter(is_named).map(Cow::Borrowed).collect();
        if !named.is_empty() || !self.is_assumed {
            return named;
        }
        let renumbered = self.others.iter().filter_map(|pmu| {
            let name = sysfs::renumbered(&pmu.name, wanted)?;
            Some(Cow::Owned(Pmu { name, ..pmu.clone() }))
        });
        renumbered.collect()
    }

    pub(in crate::catalog) fn absent_pmu(&self, wanted: &str, class: PmuClass) -> Target {
        let pmus = self.cores.iter().map(|core| &core.pmu).chain(&self.others);
        let hint = did_you_mean(wanted, pmus.map(|pmu| pmu.name.as_str()));
        let reason = match sysfs::type_number(wanted) {
            Some(kind) if self.is_assumed => format!("only a host knows which PMU has type {kind}"),
            _ => format!("{} has no PMU {wanted}{hint}", self.machine()),
        };
        Target::new(wanted, class, Err(State::unsupported(reason)))
    }

    pub(in crate::catalog) fn uncore_targets(&self, native: &Native) -> Vec<Target> {
        let mut pmus = self.other_pmus(&native.pmu);
        if native.modifiers.iter().any(|setting| setting.term == ONE_UNIT && setting.value != 0) {
            pmus.truncate(1);
        }
        if pmus.is_empty() {
            return vec![self.absent_pmu(&native.pmu, PmuClass::Uncore)];
        }
        pmus.iter().map(|pmu| sysfs::target(pmu, self.encode_uncore(native, pmu))).collect()
    }

    /// `pmu/NAME,term=1/`. `None` where the tables have no such event for this PMU.
    pub(in crate::catalog) fn uncore_between_slashes(
        &self,
        pmu: &Pmu,
        terms: &[(String, Option<u64>)],
    ) -> Option<Result<Encoding, State>> {
        let name = sysfs::unlisted_event(pmu, terms)?;
        let mut native = match self.uncore_tables().find(name, Some(&pmu.name)) {
            Ok(native) => native,
            Err(error) => return error.reason().map(|reason| Err(State::unsupported(reason))),
        };
        let others = terms.iter().filter(|(key, _)| key != name);
        let words = others.map(|(key, value)| format!("{key}={}", value.unwrap_or(1)));
        native.modifiers.extend(words.filter_map(|word| Dialect::Uncore.setting(&word)));
        Some(self.encode_uncore(&native, pmu))
    }

    fn encode_uncore(&self, native: &Native, pmu: &Pmu) -> Result<Encoding, State> {
        let known = self.uncore_tables().known(pmu);
        let attr = encode(native, pmu, known).map_err(State::unsupported)?;
        let departure = native.twin.as_deref().and_then(|twin| {
            let twin = Native { modifiers: native.modifiers.clone(), ..twin.clone() };
            let codes = [attr, encode(&twin, pmu, known).ok()?].map(|attr| Code::of(&attr));
            disagreement(["libpfm4", "the vendor"], codes, &twin.name)
        });
        Ok(Encoding::new(vec![Term::new(&native.name, attr)], departure))
    }
}
