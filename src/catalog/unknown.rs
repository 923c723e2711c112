//! A name that this CPU's tables do not take: another CPU's, a tracepoint, or a mistake.

use super::native::{LookupError, index};
use super::{Catalog, generic, portable, uncore};
use crate::model::text::{did_you_mean, nearest, same_name};

/// Names that x86 kernels list in sysfs on some CPUs, and that no table has.
const SYSFS_NAMES: &str = "slots mem-loads mem-loads-aux mem-stores cycles-t cycles-ct \
    topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound topdown-heavy-ops \
    topdown-br-mispredict topdown-fetch-lat topdown-mem-bound topdown-total-slots \
    topdown-slots-issued topdown-slots-retired topdown-fetch-bubbles topdown-recovery-bubbles \
    tx-start tx-commit tx-abort tx-capacity tx-conflict";

/// Tracepoint subsystems that share their name with some CPU's event.
const AMBIGUOUS_SUBSYSTEMS: [&str; 2] = ["dev", "probe"];

pub enum Unknown {
    /// A CPU of this type takes it.
    OnOtherCpu(&'static str),
    /// Some CPU has the event, and this is what is wrong with the rest.
    Malformed(String),
    OnNoCpu,
}

impl Catalog {
    /// `errors` has what each core type made of `text`.
    pub(super) fn classify(&self, text: &str, errors: &[LookupError]) -> Unknown {
        let is_subsystem = |name: &&str| same_name(name, index::stem(text));
        let local = errors.iter().find_map(LookupError::reason);
        match (self.index.find(text, &self.cores), local) {
            (Ok(cpu), _) => Unknown::OnOtherCpu(cpu),
            _ if AMBIGUOUS_SUBSYSTEMS.iter().any(is_subsystem) => Unknown::OnNoCpu,
            (_, Some(reason)) => Unknown::Malformed(reason.to_owned()),
            (Err(Some((cpu, error))), None) => malformed_on(cpu, text, &error),
            (Err(None), None) if is_listed_in_sysfs(text) => Unknown::OnOtherCpu("some Intel CPUs"),
            (Err(None), None) => Unknown::OnNoCpu,
        }
    }

    /// `error` is what this CPU's uncore tables made of `text`.
    pub(super) fn classify_uncore(&self, text: &str, error: &LookupError) -> Unknown {
        match (self.uncore_index.find(text), error.reason()) {
            (Ok(cpu), _) => Unknown::OnOtherCpu(cpu),
            (_, Some(reason)) => Unknown::Malformed(reason.to_owned()),
            (Err(Some((cpu, error))), None) => malformed_on(cpu, text, &error),
            (Err(None), None) => Unknown::OnNoCpu,
        }
    }

    /// The native events of any CPU for which the start of `text` may be a slip.
    pub(super) fn near_stems(&self, text: &str) -> Vec<&str> {
        nearest(index::stem(text), 0.8, self.index.stems().chain(self.uncore_index.stems()))
    }

    /// A clause with the nearest names of any kind.
    pub(super) fn nearest(&self, text: &str) -> String {
        let rest = text.find(['.', ':']).map_or("", |at| &text[at..]);
        let on_other_cpus =
            self.near_stems(text).into_iter().take(3).map(|stem| stem.to_uppercase() + rest);
        let mut names: Vec<_> = self.cores.iter().flat_map(|core| core.natives.names()).collect();
        let exists = |name: &String| {
            self.index.find(name, &[]).is_ok() || self.uncore_index.find(name).is_ok()
        };
        names.extend(on_other_cpus.filter(exists));
        names.extend(portable::ALL.iter().flat_map(portable::Portable::names).map(str::to_owned));
        names.extend(uncore::ALL.iter().map(|event| event.name.to_owned()));
        names.extend(generic::ALL.iter().map(|event| event.name.clone()));
        did_you_mean(text, names.iter().map(String::as_str))
    }
}

fn malformed_on(cpu: &str, text: &str, error: &LookupError) -> Unknown {
    let reason = error.reason().unwrap_or_default();
    Unknown::Malformed(format!("no CPU has an event named {text:?}; on {cpu}, {reason}"))
}

fn is_listed_in_sysfs(text: &str) -> bool {
    SYSFS_NAMES.split(' ').any(|name| same_name(name, text))
}
