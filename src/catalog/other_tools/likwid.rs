//! likwid's names. Most are the vendor's with `_` for the dot, and `data/other-tools/likwid.txt` has
//! the others.

use crate::catalog::native::{LookupError, Native, disagreement};
use crate::catalog::resolve::{Found, NativeOutcome};
use crate::catalog::unknown::Unknown;
use crate::catalog::{Catalog, Core, data, generic, stems, syntax, unknown};
use crate::model::text::same_name;
use std::sync::LazyLock;

static TABLE: LazyLock<String> = LazyLock::new(|| data::packed("other-tools/likwid"));

/// `likwid::NAME` reaches likwid's event where the name alone is another's.
pub fn without_prefix(text: &str) -> Option<&str> {
    text.split_once("::").filter(|(prefix, _)| same_name(prefix, "likwid")).map(|(_, name)| name)
}

/// Each code that the table has for `name`, and the CPUs on which it has it.
fn rows(name: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = data::rows(&TABLE).filter(move |([known, _], _)| same_name(known, name));
    rows.map(|([_, code], cpus)| (code, cpus))
}

fn code_on(core: &Core, name: &str) -> Option<&'static str> {
    let is_here = |cpus| data::list(cpus).any(|cpu| cpu == core.cpu_type.name);
    rows(name).find(|(_, cpus)| is_here(cpus)).map(|(code, _)| code)
}

impl Catalog {
    /// For a name that this CPU's own tables lack. `None` where likwid has it on no CPU.
    pub(in crate::catalog) fn likwid_event(&self, text: &str) -> Option<Result<Found, String>> {
        let bare = without_prefix(text).unwrap_or(text);
        let (name, modifiers) = bare.split_once(':').unwrap_or((bare, ""));
        // Anything else is a mask or a tracepoint, for which the table need not be unpacked.
        let is_modifier = |word: &str| ["i", "e", "t"].contains(&word) || word.contains('=');
        if name.contains('.') || bare != name && !modifiers.split(':').all(is_modifier) {
            return None;
        }
        let is_on_other_cpu =
            || matches!(unknown::among_cores(text, &self.cores), Unknown::OnOtherCpu(_));
        if generic::find_respelled(text).is_some() && !is_on_other_cpu() {
            return None;
        }
        let is_native = |core: &Core| core.natives.encode(name).is_ok();
        if bare == text && self.cores.iter().any(is_native) {
            return None;
        }
        if let Some(found) = self.likwid_uncore_event(text, name, modifiers) {
            return Some(found);
        }
        let outcomes: Vec<_> =
            self.cores.iter().map(|core| encode(core, name, modifiers)).collect();
        if outcomes.iter().any(Result::is_ok) {
            return Some(Ok(self.native_event(text, outcomes, "")));
        }
        if let Some(reason) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()?.reason()) {
            return (!is_on_other_cpu()).then(|| Err(reason.to_owned()));
        }
        let listed = rows(name).find_map(|(_, cpus)| data::list(cpus).next());
        let cpu = listed.or_else(|| cpu_with_vendor_name(name)).filter(|_| !is_on_other_cpu())?;
        // Where the name is also a native event's, that says more about what is wrong with it.
        let own_outcomes = self.cores.iter().map(|core| core.native(text)).collect();
        Some(Ok(self.native_event(text, own_outcomes, &format!("; it exists on {cpu}"))))
    }

    /// The table has these in the form `pmu/terms/`.
    fn likwid_uncore_event(
        &self,
        text: &str,
        name: &str,
        modifiers: &str,
    ) -> Option<Result<Found, String>> {
        let Some(own) = code_on(&self.cores[0], name) else {
            let (_, cpus) = rows(name).find(|(code, _)| code.contains('/'))?;
            let is_only_uncore = rows(name).all(|(code, _)| code.contains('/'));
            let cpu = data::list(cpus).next().filter(|_| is_only_uncore)?;
            return Some(Ok(self.foreign_uncore(text, &LookupError::NoEvent, cpu)));
        };
        own.contains('/').then(|| match modifiers {
            "" => Ok(Found::uncore(text, self.resolve(own)?.targets)),
            _ => Err(format!("{name} takes no modifiers; add their terms to {own}")),
        })
    }
}

fn cpu_with_vendor_name(name: &str) -> Option<&'static str> {
    let mut cpus =
        name.match_indices(['_', '-']).flat_map(|(at, _)| stems::natives_with(&name[..at]));
    cpus.find(|(_, natives)| natives.with_underscore(name).is_some()).map(|(cpu, _)| cpu)
}

fn encode(core: &Core, name: &str, modifiers: &str) -> NativeOutcome {
    let vendors = core.natives.with_underscore(name);
    let own =
        code_on(core, name).and_then(syntax::code).map(|code| core.natives.with_constraints(code));
    let difference = own.zip(vendors.as_ref()).and_then(|(own, vendors)| {
        disagreement(["likwid", "the vendor"], [own, vendors.code], &vendors.name)
    });
    let native = own.map(|code| Native::new(name, code)).or(vendors).ok_or(LookupError::NoEvent)?;
    Ok(core.describe_encoding(&core.natives.modified(native, modifiers)?, difference))
}
