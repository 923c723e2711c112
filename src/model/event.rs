//! An event once its name has been resolved for a CPU.

use super::{CpuList, Declared, Fidelity, GuestFilter, MetricKind, Mode, Node, PmuClass, State};
use serde::{Serialize, Serializer};
use std::path::PathBuf;

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;

/// The fields of `perf_event_attr` that say what to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attr {
    pub kind: u32,
    /// `config`, and `config1` to `config4`.
    pub config: [u64; 5],
    pub mode: Mode,
    pub guest_filter: GuestFilter,
}

impl Attr {
    pub fn new(kind: u32, config: u64) -> Attr {
        Attr { kind, config: [config, 0, 0, 0, 0], mode: Mode::All, guest_filter: GuestFilter::All }
    }

    /// The software event that counts nothing, and only keeps time.
    pub fn dummy() -> Attr {
        Attr::new(TYPE_SOFTWARE, perf_event_open_sys::bindings::PERF_COUNT_SW_DUMMY.into())
    }
}

/// One counter's share of an event.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub native: String,
    pub attr: Attr,
    /// What the kernel programs for a generic event, where that is known.
    pub native_config: Option<u64>,
    pub weight: i64,
}

impl Term {
    pub fn new(native: impl Into<String>, attr: Attr) -> Term {
        Term { native: native.into(), attr, native_config: None, weight: 1 }
    }
}

impl Serialize for Term {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("native", &self.native)?;
        map.serialize_entry("type", &self.attr.kind)?;
        for (index, value) in self.attr.config.into_iter().enumerate() {
            if index < 2 || value != 0 {
                map.serialize_entry(CONFIG_FIELDS[index], &format!("{value:#x}"))?;
            }
        }
        if let Some(config) = self.native_config {
            map.serialize_entry("native_config", &format!("{config:#x}"))?;
        }
        match self.attr.guest_filter {
            GuestFilter::All => {}
            GuestFilter::Guest => map.serialize_entry("exclude_host", &true)?,
            GuestFilter::Host => map.serialize_entry("exclude_guest", &true)?,
        }
        map.end()
    }
}

/// The names of the words of [`Attr::config`].
pub const CONFIG_FIELDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// How one PMU counts an event: a weighted sum of its counters, or another formula of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub terms: Vec<Term>,
    /// In place of the sum. Its names are indexes into `terms`.
    pub expression: Option<Node>,
    /// How the sum departs from the event's meaning.
    pub departure: Option<String>,
    /// A counter that must lead the group, as `slots` must for Intel's top-down metrics.
    pub leader: Option<Attr>,
}

impl Encoding {
    pub fn single(term: Term) -> Encoding {
        Encoding::new(vec![term], None)
    }

    pub fn new(terms: Vec<Term>, departure: Option<String>) -> Encoding {
        Encoding { terms, expression: None, departure, leader: None }
    }

    /// Adds a way in which it departs from the event's meaning.
    pub fn depart(&mut self, reason: &str) {
        match &mut self.departure {
            Some(known) if known.contains(reason) => {}
            Some(known) => *known += &format!("; {reason}"),
            None => self.departure = Some(reason.to_owned()),
        }
    }

    /// The count of one interval, from that of each term. Where a divisor is 0, nothing happened
    /// that the quotient could share out, and so the count is 0.
    pub fn evaluate(&self, count: impl Fn(usize) -> f64) -> f64 {
        let Some(expression) = &self.expression else {
            return self.terms.iter().enumerate().map(|(n, t)| t.weight as f64 * count(n)).sum();
        };
        // A cgroup's count less those inside it can be slightly negative.
        let value = expression.evaluate(&|term| count(term).max(0.0), f64::NAN);
        if value.is_finite() { value } else { 0.0 }
    }

    /// What to open, in order. A counter may come twice.
    pub fn attrs(&self) -> impl Iterator<Item = Attr> {
        self.leader.into_iter().chain(self.terms.iter().map(|term| term.attr))
    }

    pub fn fidelity(&self) -> Fidelity {
        if self.departure.is_some() { Fidelity::Approximate } else { Fidelity::Exact }
    }

    /// In terms of `N0`, `N1` and so on.
    pub fn formula(&self) -> String {
        self.sum(|index, _| format!("N{index}"))
    }

    pub fn natives(&self) -> String {
        self.sum(|_, term| term.native.clone())
    }

    pub fn codes(&self) -> String {
        self.sum(|_, term| format!("{:#x}", term.attr.config[0]))
    }

    /// Writes the formula with each term spelled by `spell`.
    pub fn sum(&self, spell: impl Fn(usize, &Term) -> String) -> String {
        if let Some(expression) = &self.expression {
            return expression.spell(&|index| spell(index, &self.terms[index]), 0);
        }
        let mut text = String::new();
        for (index, term) in self.terms.iter().enumerate() {
            text += match (index, term.weight < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            };
            if term.weight.abs() != 1 {
                text += &format!("{} * ", term.weight.abs());
            }
            text += &spell(index, term);
        }
        text
    }
}

/// What an event comes to on one PMU.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub pmu: String,
    pub class: PmuClass,
    /// Where to open it; `None` is every CPU.
    pub cpus: Option<CpuList>,
    pub encoding: Result<Encoding, State>,
    /// The PMU has the event, but refuses these masks or modifiers, which another CPU takes.
    pub is_misused: bool,
}

impl Target {
    pub fn new(pmu: impl ToString, class: PmuClass, encoding: Result<Encoding, State>) -> Target {
        Target { pmu: pmu.to_string(), class, cpus: None, encoding, is_misused: false }
    }

    /// On every CPU, by the one PMU of its class.
    pub fn of_class(class: PmuClass, encoding: Result<Encoding, State>) -> Target {
        Target::new(class, class, encoding)
    }
}

/// The base unit in which an event is published.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    /// The end of the metric's name; empty for a plain count.
    pub name: &'static str,
    pub counts_per_unit: f64,
}

impl Unit {
    pub const COUNT: Unit = Unit { name: "", counts_per_unit: 1.0 };
    pub const NANOSECONDS: Unit = Unit { name: "seconds", counts_per_unit: 1e9 };
    pub const BYTES: Unit = Unit { name: "bytes", counts_per_unit: 1.0 };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub input: String,
    /// The portable name, or else the text as written.
    pub name: String,
    /// The `<name>` in metrics and labels.
    pub metric: String,
    pub description: String,
    pub unit: Unit,
    pub mode: Mode,
    pub guest_filter: GuestFilter,
    /// Written as a raw code, whose name each target's term has.
    pub is_code: bool,
    /// Never empty. Several on a hybrid CPU, or for uncore PMUs that share a prefix.
    pub targets: Vec<Target>,
    /// Of a `first_of`: each PMU that has taken an entry, and that entry as it is written.
    pub entries: Vec<(String, String)>,
    /// A sysctl's file. While that holds 0, the counters open and nothing reaches them.
    pub sysctl: Option<PathBuf>,
    /// Absent for perf's events.
    pub declared: Option<Declared>,
}

impl Event {
    /// The entry of a `first_of` that `pmu` has taken.
    pub fn entry_on(&self, pmu: &str) -> Option<&str> {
        self.entries.iter().find(|(own, _)| own == pmu).map(|(_, entry)| entry.as_str())
    }

    pub fn target_on(&self, pmu: &str) -> Option<&Target> {
        self.targets.iter().find(|target| target.pmu == pmu)
    }

    pub fn class(&self) -> PmuClass {
        self.targets[0].class
    }

    pub fn kind(&self) -> MetricKind {
        self.declared.map_or(MetricKind::Counter, |declared| declared.metric.kind)
    }

    pub fn is_setting(&self) -> bool {
        self.declared.is_some_and(|declared| declared.is_setting)
    }
}
