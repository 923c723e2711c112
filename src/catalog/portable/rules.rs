//! The lines that define portable events for a CPU. `docs/catalogue.md` has their format.

use super::Portable;
use crate::catalog::formula::Formula;
use crate::catalog::{Core, CpuType, data, generic};
use crate::model::text::did_you_mean;
use crate::model::{Encoding, TYPE_HARDWARE, Term};
use std::collections::HashMap;

/// How deep definitions may name each other.
const MAX_DEPTH: usize = 4;
/// With those that are included.
const MAX_RULES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Rule {
    /// `file, line N`.
    pub place: String,
    /// Empty for all.
    pub events: Vec<&'static Portable>,
    pub action: Action,
    /// The rule applies only to a core that has this.
    pub feature: Option<Feature>,
    /// Why PAPI's definition is not kept.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the generated docs page shows it"))]
    pub correction: Option<String>,
}

#[derive(Clone, Copy, Debug, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Feature {
    Smt,
    /// SMT is on, and an event can count for both threads.
    AnyThread,
    /// Intel's top-down metrics, which virtual machines lack.
    Metrics,
    #[strum(serialize = "before-r0p3")]
    BeforeR0p3,
}

#[derive(Clone, Debug)]
pub enum Action {
    Define {
        source: Definition,
        departure: Option<String>,
        only_if_missing: bool,
    },
    /// Applies where some native's name does, or none does, contain a text.
    MarkApproximate {
        condition: Option<(bool, String)>,
        reason: String,
    },
    Remove(String),
}

#[derive(Clone, Debug)]
pub enum Definition {
    /// Of native events, and of portable ones as the earlier rules define them.
    Formula(Formula),
    /// The kernel's generic event, and the native that it programs.
    Kernel(Option<String>),
}

/// PAPI's definitions, then ours.
pub fn rules_of(cpu: &CpuType) -> Vec<Rule> {
    let papi = cpu.papi_file().and_then(|file| Some(read_rules(&file, &data::read(&file)?)));
    let files = papi.into_iter().chain(cpu.portable_files().map(|file| built_in(&file)));
    files.flat_map(|rules| rules.expect("the built-in definitions are well-formed")).collect()
}

fn built_in(file: &str) -> Result<Vec<Rule>, String> {
    read_rules(file, &data::read(file).ok_or_else(|| format!("{file} is not built in"))?)
}

pub fn read_rules(file: &str, text: &str) -> Result<Vec<Rule>, String> {
    let mut rules = Vec::new();
    for (number, line) in data::lines(text) {
        let place = format!("{file}, line {number}");
        let read = match line.strip_prefix("include ") {
            Some(name) => built_in(&format!("portable/{}", name.trim())),
            None => read_rule(place.clone(), line).map(|rule| vec![rule]),
        };
        rules.extend(read.map_err(|cause| format!("{place}: {cause}"))?);
        if rules.len() > MAX_RULES {
            return Err(format!("{place}: the definitions are past the limit of {MAX_RULES}"));
        }
    }
    Ok(rules)
}

fn read_rule(place: String, line: &str) -> Result<Rule, String> {
    let (feature, line) = match line.strip_prefix("when ").and_then(|rest| rest.split_once(':')) {
        Some((name, rest)) => {
            (Some(name.parse().map_err(|_| format!("{name:?} is no condition"))?), rest)
        }
        None => (None, line),
    };
    let (line, correction) = split_off(line, " ; ");
    if line.trim_end().ends_with(['~', '!']) {
        return Err("a reason must follow ~ and !".to_owned());
    }
    let at =
        line.find(['=', '?', '~', '!']).ok_or("write EVENT = SUM, with ~ or ! for a reason")?;
    let (mut names, rest) = line.split_at(at);
    let action = if let Some(reason) = rest.strip_prefix('!') {
        Action::Remove(reason.trim().to_owned())
    } else if let Some(reason) = rest.strip_prefix('~') {
        let condition =
            [(true, " if "), (false, " unless ")].into_iter().find_map(|(wanted, word)| {
                let text;
                (names, text) = split_off(names, word);
                Some((wanted, text?))
            });
        Action::MarkApproximate { condition, reason: reason.trim().to_owned() }
    } else {
        let (sum, departure) = split_off(rest.trim_start_matches(['?', '=']), "~");
        Action::Define {
            source: read_definition(sum)?,
            departure,
            only_if_missing: rest.starts_with('?'),
        }
    };
    let event = |name: &str| {
        super::find(name).ok_or_else(|| {
            let hint = did_you_mean(name, super::ALL.iter().flat_map(Portable::names));
            format!("{name:?} is no portable event{hint}")
        })
    };
    let events = match (names.trim(), &action) {
        ("*", Action::MarkApproximate { .. }) => Vec::new(),
        (names, _) => names.split(',').map(str::trim).map(event).collect::<Result<_, _>>()?,
    };
    Ok(Rule { place, events, action, feature, correction })
}

fn split_off<'a>(text: &'a str, mark: &str) -> (&'a str, Option<String>) {
    text.split_once(mark)
        .map_or((text, None), |(before, after)| (before, Some(after.trim().into())))
}

fn read_definition(text: &str) -> Result<Definition, String> {
    match Vec::from_iter(text.split_whitespace())[..] {
        ["kernel"] => Ok(Definition::Kernel(None)),
        ["kernel", native] => Ok(Definition::Kernel(Some(native.to_owned()))),
        _ if text.contains(['/', '(']) => Formula::read_expression(text).map(Definition::Formula),
        _ => Formula::read_sum(text).map(Definition::Formula),
    }
}

impl Rule {
    /// Whether the rules before it no longer matter.
    pub fn replaces(&self) -> bool {
        matches!(self.action, Action::Define { only_if_missing: false, .. } | Action::Remove(_))
    }

    fn holds_for(&self, core: &Core) -> bool {
        self.feature.is_none_or(|feature| core.has(feature))
    }

    /// Fails where the rule insists on a native that `core` lacks.
    pub fn check(&self, earlier: &[Rule], core: &Core) -> Result<(), String> {
        let Action::Define { source, only_if_missing: false, .. } = &self.action else {
            return Ok(());
        };
        // A formula is the same for each of its events.
        let distinct = if matches!(source, Definition::Kernel(_)) { self.events.len() } else { 1 };
        let checked = (self.events.iter().take(distinct).filter(|_| self.holds_for(core)))
            .try_for_each(|event| Reader::new(core).define(source, earlier, event, 0).map(drop));
        checked.map_err(|cause| format!("{}: {cause}", self.place))
    }
}

/// What `rules`, in their order, make of `event`. Fails with why the core cannot count it.
pub fn apply(rules: &[Rule], event: &Portable, core: &Core) -> Result<Encoding, String> {
    Reader::new(core).apply(rules, event, 0)
}

struct Reader<'a> {
    core: &'a Core,
    /// What so many rules make of an event, at some depth. Formulas name the same ones many times.
    known: HashMap<(usize, &'static str, usize), Result<Encoding, String>>,
}

impl Reader<'_> {
    fn new(core: &Core) -> Reader<'_> {
        Reader { core, known: HashMap::new() }
    }

    fn apply(
        &mut self,
        rules: &[Rule],
        event: &Portable,
        depth: usize,
    ) -> Result<Encoding, String> {
        let core = self.core;
        let applies = |rule: &Rule| {
            (rule.events.is_empty() || rule.events.iter().any(|e| e.name == event.name))
                && rule.holds_for(core)
        };
        let first = rules.iter().rposition(|rule| rule.replaces() && applies(rule)).unwrap_or(0);
        let mut found = Err(core.lacks(&format!("definition of {}", event.name)));
        for (index, rule) in rules.iter().enumerate().skip(first).filter(|(_, rule)| applies(rule))
        {
            match (&rule.action, &mut found) {
                (Action::Define { only_if_missing: true, .. }, Ok(_)) => {}
                (Action::Define { source, departure, only_if_missing }, _) => {
                    let mut defined = self.define(source, &rules[..index], event, depth);
                    if let (Ok(encoding), Some(reason)) = (&mut defined, departure) {
                        encoding.depart(reason);
                    }
                    if defined.is_ok() || !only_if_missing {
                        found = defined;
                    }
                }
                (Action::MarkApproximate { condition, reason }, Ok(encoding)) => {
                    let holds = |(wanted, text): &(bool, String)| {
                        *wanted == encoding.terms.iter().any(|term| term.native.contains(text))
                    };
                    if condition.as_ref().is_none_or(holds) {
                        encoding.depart(reason);
                    }
                }
                (Action::MarkApproximate { .. }, Err(_)) => {}
                (Action::Remove(reason), _) => found = Err(reason.clone()),
            }
        }
        found
    }

    fn define(
        &mut self,
        source: &Definition,
        earlier: &[Rule],
        event: &Portable,
        depth: usize,
    ) -> Result<Encoding, String> {
        match source {
            Definition::Formula(formula) => {
                let operands = formula.names().into_iter().map(|n| self.operand(n, earlier, depth));
                formula.encode(&operands.collect::<Result<Vec<_>, _>>()?)
            }
            Definition::Kernel(native) => {
                let number = generic::hardware_number(event.name)
                    .ok_or_else(|| format!("the kernel has no generic event {}", event.name))?;
                let native = native.as_deref().map(|name| self.native(name)).transpose()?;
                let mut generic = Term::new(event.name, self.core.generic(TYPE_HARDWARE, number));
                if let Some(native) = native {
                    (generic.native, generic.native_config) =
                        (native.native, Some(native.attr.config[0]));
                }
                Ok(Encoding::single(generic))
            }
        }
    }

    /// A portable event must have its own name here, since some aliases are native names too.
    fn operand(&mut self, name: &str, earlier: &[Rule], depth: usize) -> Result<Encoding, String> {
        let native = self.native(name).map(Encoding::single);
        let portable = super::ALL.iter().find(|event| event.name.eq_ignore_ascii_case(name));
        let Some(event) = portable.filter(|_| native.is_err()) else { return native };
        if depth == MAX_DEPTH {
            return Err(format!("definitions name each other more than {MAX_DEPTH} deep"));
        }
        let key = (earlier.len(), event.name, depth);
        if !self.known.contains_key(&key) {
            let found = self.apply(earlier, event, depth + 1);
            self.known.insert(key, found);
        }
        self.known[&key].clone()
    }

    fn native(&self, name: &str) -> Result<Term, String> {
        self.core.native(name).map(|(mut encoding, _)| encoding.terms.remove(0)).map_err(|error| {
            error.reason().map_or_else(|| self.core.lacks(&format!("event {name}")), str::to_owned)
        })
    }
}
