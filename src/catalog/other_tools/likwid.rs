//! likwid's names. Most are the vendor's with `_` for the dot, and `data/other-tools/likwid.txt` has
//! the others.

use crate::catalog::native::{LookupError, Native};
use crate::catalog::resolve::Found;
use crate::catalog::{Catalog, Core, data, generic, syntax};
use crate::model::text::same_name;
use crate::model::{Encoding, Term};
use std::sync::LazyLock;

static TABLE: LazyLock<String> =
    LazyLock::new(|| data::read("other-tools/likwid").expect("build.rs packs the table"));

/// `likwid::NAME` reaches likwid's event where the name alone is another's.
pub fn without_prefix(text: &str) -> Option<&str> {
    text.split_once("::").filter(|(prefix, _)| same_name(prefix, "likwid")).map(|(_, name)| name)
}

/// Each code that the table has for `name`, and the CPUs on which it has it.
fn rows(name: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = data::lines(&TABLE).map(|(_, line)| data::columns(line));
    rows.filter(move |([known, _], _)| same_name(known, name)).map(|([_, code], cpus)| (code, cpus))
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
        let is_on_other_cpu = || self.index.find(text, &self.cores).is_ok();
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
        let cpu = listed.or_else(|| self.cpu_with_vendor_name(name))?;
        if is_on_other_cpu() {
            return None;
        }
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
            "" => Ok(Found::count(
                text,
                format!("The uncore event {text}"),
                self.resolve(own)?.targets,
            )),
            _ => Err(format!("{name} takes no modifiers; add their terms to {own}")),
        })
    }

    fn cpu_with_vendor_name(&self, name: &str) -> Option<&'static str> {
        name.match_indices(['_', '-']).find_map(|(at, _)| {
            let mut others = self.index.natives_with(&name[..at]);
            others.find(|(_, natives)| natives.with_underscore(name).is_some()).map(|(cpu, _)| cpu)
        })
    }
}

fn encode(core: &Core, name: &str, modifiers: &str) -> Result<(Encoding, String), LookupError> {
    let vendors = core.natives.with_underscore(name);
    let own = code_on(core, name).and_then(syntax::code).map(|code| Native {
        name: name.to_owned(),
        code: core.natives.with_constraints(code),
        description: None,
        is_deprecated: false,
    });
    let difference = own.as_ref().zip(vendors.as_ref()).and_then(|(own, vendors)| {
        let (code, theirs, name) = (own.code, vendors.code, &vendors.name);
        (code.words() != theirs.words()).then(|| {
            format!("has likwid's code {code}, where the vendor's table has {theirs}; {name} counts that")
        })
    });
    let native = core.natives.modified(own.or(vendors).ok_or(LookupError::NoEvent)?, modifiers)?;
    let mut attr = core.raw(native.code.config);
    attr.config[1] = native.code.config1;
    let departure = difference.or(native.code.departure());
    let encoding = Encoding::new(vec![Term::new(&native.name, attr)], departure);
    Ok((encoding, native.describe(core.natives.layout)))
}
