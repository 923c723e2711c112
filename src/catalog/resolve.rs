//! The order in which a name is looked up.

use super::generic::{self, Generic};
use super::syntax::{self, Form};
use super::{Catalog, Core, sysfs};
use crate::host::Pmu;
use crate::model::text::{did_you_mean, same_name, snake_case};
use crate::model::*;

/// An event before its mode is applied.
struct Found {
    name: String,
    description: String,
    unit: Unit,
    targets: Vec<Target>,
}

impl Found {
    fn count(name: &str, description: impl Into<String>, targets: Vec<Target>) -> Found {
        Found { name: name.to_owned(), description: description.into(), unit: Unit::COUNT, targets }
    }
}

impl Catalog {
    /// Fails for a name that is malformed or that no CPU knows. A name that only this CPU lacks
    /// resolves to targets that say so.
    pub fn resolve(&self, input: &str) -> Result<Event, String> {
        let name = syntax::parse(input)?;
        let found = match &name.form {
            Form::Sysfs { pmu, terms } => self.sysfs_event(&name.text, pmu, terms),
            Form::Raw(config) => self.raw_event(&name.text, *config),
            Form::Word => self.named_event(&name.text)?,
        };
        let Found { name: base, description, unit, mut targets } = found;
        targets.iter_mut().for_each(|target| restrict(target, name.mode));
        let mode = if name.mode == Mode::All { "" } else { name.mode.into() };
        let stem = snake_case(&format!("{base} {mode}"));
        let unit_name = if stem.ends_with(unit.name) { "" } else { unit.name };
        Ok(Event {
            input: input.to_owned(),
            name: format!("{base}{}", name.mode.modifier()),
            metric: snake_case(&format!("{stem} {unit_name}")),
            description,
            unit,
            mode: name.mode,
            targets,
        })
    }

    fn on_each_core(&self, encode: impl Fn(&Core) -> Result<Encoding, State>) -> Vec<Target> {
        self.cores.iter().map(|core| core.target(encode(core))).collect()
    }

    fn raw_event(&self, text: &str, config: u64) -> Found {
        let targets =
            self.on_each_core(|core| Ok(Encoding::single(Term::new(text, core.raw(config)))));
        Found::count(text, format!("The raw event {config:#x}"), targets)
    }

    fn named_event(&self, text: &str) -> Result<Found, String> {
        if let Some(event) = generic::find(text) {
            return Ok(self.generic_event(event));
        }
        if let Some((base, rest)) = text.split_once(':')
            && (generic::find(base).is_some() || syntax::raw_code(base).is_some())
        {
            return Err(format!("{base} takes the modifiers :u and :k, not {rest:?}"));
        }
        if let Some((subsystem, name)) = syntax::tracepoint(text) {
            return Ok(self.tracepoint(text, subsystem, name));
        }
        let hint = did_you_mean(text, generic::ALL.iter().map(|event| event.name.as_str()));
        Err(format!("no CPU has an event named {text:?}{hint}"))
    }

    fn generic_event(&self, event: &Generic) -> Found {
        let single = |attr| Ok(Encoding::single(Term::new(&event.name, attr)));
        let targets = match event.kind {
            TYPE_SOFTWARE => {
                vec![everywhere(PmuClass::Software, single(Attr::new(event.kind, event.config)))]
            }
            _ => self.on_each_core(|core| single(core.generic(event.kind, event.config))),
        };
        Found { unit: event.unit(), ..Found::count(&event.name, &event.description, targets) }
    }

    fn tracepoint(&self, text: &str, subsystem: &str, name: &str) -> Found {
        let encoding = (self.tracefs.lookup(subsystem, name))
            .map(|(name, id)| Encoding::single(Term::new(name, Attr::new(TYPE_TRACEPOINT, id))));
        let targets = vec![everywhere(PmuClass::Tracepoint, encoding)];
        Found::count(text, format!("Hits of the tracepoint {text}"), targets)
    }

    fn sysfs_event(&self, text: &str, wanted: &str, terms: &[(String, Option<u64>)]) -> Found {
        let mut unit = Unit::COUNT;
        let mut encode = |pmu: &Pmu, core: Option<&Core>| {
            let elsewhere = |name: &str| self.single_attr(core?, name);
            let (attr, its_unit) =
                sysfs::encode(pmu, terms, elsewhere).map_err(State::unsupported)?;
            unit = its_unit;
            Ok(Encoding::single(Term::new(text, attr)))
        };
        let is_wanted = |core: &&Core| {
            same_name(wanted, &core.name) || sysfs::names_pmu(wanted, &core.pmu.name)
        };
        let cores = self.cores.iter().filter(is_wanted);
        let mut targets: Vec<_> =
            cores.map(|core| core.target(encode(&core.pmu, Some(core)))).collect();
        if targets.is_empty() {
            let others = self.others.iter().filter(|pmu| sysfs::names_pmu(wanted, &pmu.name));
            targets.extend(others.map(|pmu| Target {
                pmu: pmu.name.clone(),
                class: pmu.class,
                cpus: pmu.cpus.clone(),
                encoding: encode(pmu, None),
            }));
        }
        if targets.is_empty() {
            let pmus = self.cores.iter().map(|core| &core.pmu).chain(&self.others);
            let hint = did_you_mean(wanted, pmus.map(|pmu| pmu.name.as_str()));
            let absent = Err(State::unsupported(format!("this host has no PMU {wanted}{hint}")));
            let class = sysfs::class_of_absent(wanted);
            targets.push(Target { pmu: wanted.to_owned(), ..everywhere(class, absent) });
        }
        Found { unit, ..Found::count(text, format!("The event {text}"), targets) }
    }

    /// What `name` comes to between the slashes of `cpu_core/name/`.
    fn single_attr(&self, core: &Core, name: &str) -> Option<Attr> {
        let targets = self.resolve(name).ok()?.targets;
        let encoding = targets.into_iter().find(|target| target.pmu == core.name)?.encoding.ok()?;
        (encoding.formula() == "N0").then(|| encoding.terms[0].attr)
    }
}

fn everywhere(class: PmuClass, encoding: Result<Encoding, State>) -> Target {
    Target { pmu: class.to_string(), class, cpus: None, encoding }
}

/// Applies `:u` or `:k`, unless the kernel would refuse it or silently count both.
fn restrict(target: &mut Target, mode: Mode) {
    let Ok(encoding) = &mut target.encoding else { return };
    encoding.terms.iter_mut().for_each(|term| term.attr.mode = mode);
    let attr = encoding.terms[0].attr;
    let is_clock = generic::by_code(attr.kind, attr.config[0]).is_some_and(Generic::is_clock);
    if mode != Mode::All && (is_clock || target.class == PmuClass::Uncore) {
        let reason = "this event cannot tell user from kernel mode; leave :u and :k off";
        target.encoding = Err(State::unsupported(reason));
    }
}
