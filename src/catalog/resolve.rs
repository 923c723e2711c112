//! The order in which a name is looked up.

use super::generic::{self, Generic};
use super::native::{Code, Layout, LookupError};
use super::portable::{self, PAPI_CODES, Portable};
use super::syntax::{self, Form};
use super::unknown::{self, Unknown};
use super::{Catalog, Core, filters, modifiers, other_tools, sysfs, tracepoints, uncore};
use crate::host::Pmu;
use crate::model::text::{same_name, snake_case};
use crate::model::*;

/// An event before `:u`, `:k`, `:G` and `:H` are applied.
pub(super) struct Found {
    pub name: String,
    pub description: String,
    unit: Unit,
    pub targets: Vec<Target>,
}

impl Found {
    pub fn count(name: &str, description: impl Into<String>, targets: Vec<Target>) -> Found {
        Found { name: name.to_owned(), description: description.into(), unit: Unit::COUNT, targets }
    }

    pub fn uncore(text: &str, targets: Vec<Target>) -> Found {
        Found::count(text, format!("The uncore event {text}"), targets)
    }
}

impl Catalog {
    /// Fails for a name that is malformed or that no CPU knows. A name that only this CPU lacks
    /// resolves to targets that say so.
    pub fn resolve(&self, input: &str) -> Result<Event, String> {
        let name = self.parse(input)?;
        let mut found = match &name.form {
            Form::Sysfs { pmu, terms } => self.sysfs_event(&name.text, pmu, terms),
            Form::Raw(Code { config, config1: 0, .. })
                if name.text.starts_with('0') && PAPI_CODES.contains(config) =>
            {
                self.portable_event(portable::by_papi_code(*config)?)
            }
            Form::Raw(code) => self.raw_event(&name.text, *code),
            Form::Word => self.named_event(&name.text)?,
        };
        let is_code = matches!(name.form, Form::Raw(_)) && found.name == name.text;
        self.apply_settings(&name.settings, &mut found)?;
        let Found { name: base, description, unit, mut targets } = found;
        for target in &mut targets {
            let core = self.cores.iter().find(|core| core.name == target.pmu);
            filters::apply_mode(target, name.mode);
            let support = core.map(|core| core.pmu.findings.guest_support);
            filters::apply_guest_filter(target, name.guest_filter, support);
        }
        let mode = if name.mode == Mode::All { "" } else { name.mode.into() };
        let (side, description) = match name.guest_filter {
            GuestFilter::All => ("", description),
            GuestFilter::Guest => ("guest", description + ", inside virtual machines"),
            GuestFilter::Host => ("host", description + ", outside virtual machines"),
        };
        let stem = snake_case(&format!("{base} {mode} {side}"));
        let unit_name = if stem.ends_with(unit.name) { "" } else { unit.name };
        Ok(Event {
            input: input.to_owned(),
            name: format!("{base}{}", name.mode.modifiers(name.guest_filter)),
            metric: snake_case(&format!("{stem} {unit_name}")),
            description,
            unit,
            mode: name.mode,
            guest_filter: name.guest_filter,
            is_code,
            sysctl: self.sysctl_of(&targets[0]),
            declared: self.find_declared(&base).map(|event| event.declared),
            targets,
            entries: Vec::new(),
        })
    }

    fn on_each_core(&self, encode: impl Fn(&Core) -> Result<Encoding, State>) -> Vec<Target> {
        self.cores.iter().map(|core| core.target(encode(core))).collect()
    }

    fn raw_event(&self, text: &str, code: Code) -> Found {
        let targets = self.on_each_core(|core| {
            let mut attr = core.raw(core.natives.layout.without_control_bits(code.config));
            attr.config[1] = code.config1;
            let mut names = core.natives.decode(attr.config[0], code.config1).into_iter();
            Ok(Encoding::single(Term::new(names.next().unwrap_or_else(|| text.to_owned()), attr)))
        });
        Found::count(text, format!("The raw event {code}"), targets)
    }

    pub(super) fn portable_or_generic(&self, text: &str) -> Option<Found> {
        let name = generic::without_libpfm_prefix(text);
        let portable = portable::find(name).map(|event| self.portable_event(event));
        let uncore = || {
            let event = uncore::find(name)?;
            let (unit, targets) = event.resolve(self);
            Some(Found { unit, ..Found::count(event.name, event.meaning, targets) })
        };
        let declared = || {
            let event = self.find_declared(name)?;
            let &DeclaredMetric { name, unit, description, .. } = event.declared.metric;
            Some(Found { unit, ..Found::count(name, description, vec![event.target()]) })
        };
        portable
            .or_else(uncore)
            .or_else(declared)
            .or_else(|| Some(self.generic_event(generic::find(name)?)))
    }

    fn portable_event(&self, event: &Portable) -> Found {
        Found::count(event.name, event.meaning, self.on_each_core(|core| core.portable(event)))
    }

    pub(super) fn named_event(&self, text: &str) -> Result<Found, String> {
        portable::refuse_rate(text)?;
        if let Some(found) = self.portable_or_generic(text).or_else(|| self.ambiguous_event(text)) {
            return Ok(found);
        }
        let outcomes: Vec<_> = self.cores.iter().map(|core| native(core, text)).collect();
        if outcomes.iter().any(Result::is_ok) {
            return Ok(self.native_event(text, outcomes, ""));
        }
        let uncore_error = match self.uncore_event(text) {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        if let Some(found) = self.likwid_event(text) {
            return found;
        }
        let advice = other_tools::advice(text);
        let also = advice.as_ref().map_or(String::new(), |it| format!("; in another sense, {it}"));
        let own_reason = outcomes.iter().find_map(|outcome| outcome.as_ref().err()?.reason());
        let of_core = self.classify(text, own_reason);
        if let Unknown::OnOtherCpu(cpu) = of_core {
            return Ok(self.native_event(text, outcomes, &format!("; it exists on {cpu}{also}")));
        }
        let of_uncore = unknown::among_uncores(text).or_here(uncore_error.reason());
        if let Unknown::OnOtherCpu(cpu) = of_uncore {
            return Ok(self.foreign_uncore(text, &uncore_error, &format!("{cpu}{also}")));
        } else if let Some(event) = generic::find_respelled(text) {
            return Ok(self.generic_event(event));
        } else if let (Unknown::Malformed(reason), _) | (_, Unknown::Malformed(reason)) =
            (of_core, of_uncore)
        {
            return Err(reason + &also);
        }
        if let Some(advice) = advice {
            return Err(advice);
        }
        if let Some((base, rest)) = text.split_once(':')
            && (self.portable_or_generic(base).is_some() || syntax::code(base).is_some())
        {
            return Err(format!("{base} takes the modifiers :u, :k, :G and :H, not {rest:?}"));
        }
        match syntax::tracepoint(text) {
            Some((subsystem, name)) => Ok(self.tracepoint(text, subsystem, name)),
            None => Err(format!("no CPU has an event named {text:?}{}", self.nearest(text))),
        }
    }

    fn uncore_event(&self, text: &str) -> Result<Found, LookupError> {
        if let Some(event) = uncore::alias(text, &self.cores[0]) {
            let Event { unit, targets, .. } = self.resolve(event).map_err(LookupError::Rejected)?;
            return Ok(Found { unit, ..Found::uncore(text, targets) });
        }
        Ok(Found::uncore(text, self.uncore_targets(&self.uncore_tables().find(text, None)?)))
    }

    /// An uncore event that `cpu` has, and of which this CPU makes `error`.
    pub(super) fn foreign_uncore(&self, text: &str, error: &LookupError, cpu: &str) -> Found {
        let (core, what) = (&self.cores[0], format!("event {text}; it exists on {cpu}"));
        let state = core.refusal(error, || match core.cpu_type {
            own if own.is_known() => format!("{} has no {what}", own.name),
            _ => core.lacks(&what),
        });
        let target = Target::of_class(PmuClass::Uncore, Err(state));
        Found::uncore(text, vec![Target { is_misused: error.is_misuse(), ..target }])
    }

    /// A name in perf's spelling with a modifier that perf and libpfm4 read differently.
    fn ambiguous_event(&self, text: &str) -> Option<Found> {
        let (name, reason) = modifiers::ambiguous(text)?;
        let is_perfs =
            |core: &Core| core.natives.layout != Layout::Arm && core.natives.is_perfs(name);
        self.cores.iter().find(|core| is_perfs(core))?;
        let mut targets = self.named_event(name).ok()?.targets;
        for target in targets.iter_mut().filter(|target| target.encoding.is_ok()) {
            target.encoding = Err(State::unsupported(reason.clone()));
        }
        Some(Found::count(text, format!("The event {text}"), targets))
    }

    /// `outcomes` has an entry for each core type.
    pub(super) fn native_event(
        &self,
        text: &str,
        outcomes: Vec<NativeOutcome>,
        hint: &str,
    ) -> Found {
        let described = outcomes.iter().flatten().next().map(|(_, text)| text.clone());
        let targets = self.cores.iter().zip(outcomes).map(|(core, outcome)| match outcome {
            Ok((encoding, _)) => core.target(Ok(encoding)),
            Err(error) => {
                let state = core.refusal(&error, || core.lacks(&format!("event {text}")) + hint);
                Target { is_misused: error.is_misuse(), ..core.target(Err(state)) }
            }
        });
        Found::count(
            text,
            described.unwrap_or_else(|| format!("The event {text}")),
            targets.collect(),
        )
    }

    fn generic_event(&self, event: &Generic) -> Found {
        let single = |attr| Ok(Encoding::single(Term::new(&event.name, attr)));
        let targets = match event.kind {
            TYPE_SOFTWARE => {
                vec![Target::of_class(
                    PmuClass::Software,
                    single(Attr::new(event.kind, event.config)),
                )]
            }
            _ => self.on_each_core(|core| single(core.generic(event.kind, event.config))),
        };
        Found { unit: event.unit(), ..Found::count(&event.name, &event.description, targets) }
    }

    fn tracepoint(&self, text: &str, subsystem: &str, name: &str) -> Found {
        let encoding = match self.tracefs.lookup(subsystem, name) {
            Ok((name, id)) => Ok(Encoding::single(Term::new(name, Attr::new(TYPE_TRACEPOINT, id)))),
            Err(state) if unknown::near_stems(text).is_empty() => Err(state),
            // A misspelt native name has the shape of a tracepoint.
            Err(state) => Err(state.reworded(state.reason() + &self.nearest(text))),
        };
        let targets = vec![Target::of_class(PmuClass::Tracepoint, encoding)];
        Found::count(text, tracepoints::describe(text), targets)
    }

    fn sysfs_event(&self, text: &str, wanted: &str, terms: &[(String, Option<u64>)]) -> Found {
        let mut unit = Unit::COUNT;
        let mut encode = |pmu: &Pmu, core: Option<&Core>| {
            if let Some((its_unit, sum)) = uncore::sum_for(self.cores[0].cpu_type, pmu, terms) {
                unit = its_unit;
                return sum.map_err(State::unsupported);
            }
            if pmu.class == PmuClass::Uncore
                && let Some(encoding) = self.uncore_between_slashes(pmu, terms)
            {
                return encoding;
            }
            let look_up = |name: &str| self.single_attr(core?, name);
            let (attr, its_unit) =
                sysfs::encode(pmu, terms, look_up).map_err(State::unsupported)?;
            unit = its_unit;
            Ok(Encoding::single(Term::new(text, attr)))
        };
        let cores = self.cores.iter().filter(|core| names_core(wanted, core));
        let mut targets: Vec<_> =
            cores.map(|core| core.target(encode(&core.pmu, Some(core)))).collect();
        if targets.is_empty() {
            let others = self.other_pmus(wanted);
            targets.extend(others.iter().map(|pmu| sysfs::target(pmu, encode(pmu, None))));
            if sysfs::is_glob(wanted) {
                keep_one_kind(&mut targets);
            }
        }
        if targets.is_empty() {
            targets.push(self.absent_pmu(wanted, sysfs::class_of_absent(wanted)));
        }
        Found { unit, ..Found::count(text, format!("The event {text}"), targets) }
    }

    /// What `name` comes to between the slashes of `cpu_core/name/`.
    fn single_attr(&self, core: &Core, name: &str) -> Option<Attr> {
        let encoding = self.resolve(name).ok()?.target_on(&core.name)?.encoding.clone().ok()?;
        (encoding.formula() == "N0").then(|| encoding.terms[0].attr)
    }
}

impl Core {
    /// `lacks` says that the event itself is not there.
    fn refusal(&self, error: &LookupError, lacks: impl FnOnce() -> String) -> State {
        let on_cpu = |reason| format!("on {}, {reason}", self.cpu_type.name);
        State::unsupported(error.reason().map_or_else(lacks, on_cpu))
    }
}

/// Where there is no PMU to read, an Arm core has each name that the kernel may give it.
fn names_core(wanted: &str, core: &Core) -> bool {
    let own = ["armv8", "armv9"].map(|version| format!("{version}_{}", core.cpu_type.name));
    let mut assumed = own.iter().map(String::as_str).chain(["armv8_pmuv3_0"]);
    same_name(wanted, &core.name)
        || sysfs::names_pmu(wanted, &core.pmu.name)
        || !core.is_present
            && core.natives.layout == Layout::Arm
            && assumed.any(|name| sysfs::names_pmu(wanted, name))
}

/// A glob such as `uncore_imc_*` also matches PMUs that the event is not meant for: those that lack
/// it, and those whose counters run freely and so take only the event 0xff.
fn keep_one_kind(targets: &mut Vec<Target>) {
    let counts = |target: &Target| {
        target.encoding.as_ref().is_ok_and(|encoding| {
            let config = encoding.terms[0].attr.config[0];
            let runs_freely = config & 0xff == 0xff && config >> 8 != 0;
            !target.pmu.starts_with("uncore_") || runs_freely == target.pmu.contains("free_running")
        })
    };
    if let Some(class) = targets.iter().find(|target| counts(target)).map(|target| target.class) {
        targets.retain(|target| counts(target) && target.class == class);
    }
}

/// An encoding and its description.
pub(super) type NativeOutcome = Result<(Encoding, String), LookupError>;

/// Marks a code of libpfm4's that Intel's own table contradicts.
fn native(core: &Core, text: &str) -> NativeOutcome {
    let Ok(native) = core.natives.encode(text) else { return core.native(text) };
    Ok(core.describe_encoding(&native, core.natives.differs_from_intel(text, native.code)))
}
