//! The lines of `data/uncore-pmus.txt`: what is known of a CPU's uncore PMUs without its sysfs.

use crate::catalog::{CpuType, data, sysfs};
use crate::host::{CpuId, Format, Pmu, SysfsEvent};
use crate::model::text::{parse_hex, parse_number};
use crate::model::{CpuList, PmuClass};

const TEXT: &str = include_str!("../../../data/uncore-pmus.txt");
/// The kernel numbers these PMUs at boot, from here on.
const FIRST_DYNAMIC_TYPE: u32 = 6;

#[derive(Debug)]
pub struct KnownPmu {
    /// Of the first, where there are several.
    pub name: &'static str,
    /// The name of libpfm4's table, which need not exist.
    pub libpfm: Option<String>,
    fields: &'static str,
    /// The indented lines.
    facts: Vec<&'static str>,
}

/// The second word and the rest of each line that starts with `keyword`.
fn starting_with<'a>(
    keyword: &str,
    lines: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let rows = lines.map(data::columns);
    rows.filter_map(move |([first, second], rest)| (first == keyword).then_some((second, rest)))
}

pub fn known_pmus(id: &CpuId) -> Vec<KnownPmu> {
    let cpu = CpuType::of(id);
    let is_among = |cpus| cpu.is_among(cpus, id);
    let family = starting_with("libpfm4", TEXT.lines())
        .find(|(_, cpus)| is_among(cpus))
        .map(|(name, _)| name);
    let (mut pmus, mut applies) = (Vec::<KnownPmu>::new(), false);
    for (_, line) in data::lines(TEXT) {
        match data::columns(line) {
            (["cpus", cpus], _) => applies = is_among(cpus),
            _ if !applies => {}
            (["event" | "drops" | "filter", _], _) => {
                pmus.last_mut().expect("a fact follows its PMU").facts.push(line)
            }
            ([name, table], fields) => {
                let libpfm = family.filter(|_| table != "-").map(|f| format!("{f}_{table}"));
                pmus.push(KnownPmu { name, libpfm, fields, facts: Vec::new() });
            }
        }
    }
    pmus
}

/// One of each kind, on CPU 0.
pub fn assumed_pmus(id: &CpuId) -> Vec<Pmu> {
    known_pmus(id).iter().zip(FIRST_DYNAMIC_TYPE..).map(|(pmu, kind)| pmu.assumed(kind)).collect()
}

/// A PMU on CPU 0, with `fields` as the file writes them, and no events.
pub fn described_pmu(name: &str, kind: u32, fields: &str) -> Pmu {
    let (name, class, cpus) = (name.to_owned(), PmuClass::Uncore, Some(CpuList::from_iter([0])));
    let (events, caps, identifier, fault, findings) = Default::default();
    let formats = formats(fields).into_iter().collect();
    Pmu { name, kind, class, cpus, formats, events, caps, identifier, fault, findings }
}

/// A later field replaces an earlier one.
fn formats(fields: &str) -> Vec<(String, Format)> {
    let read = |field: &str| {
        let Some((term, place)) = field.split_once('=') else {
            let group = starting_with("fields", TEXT.lines()).find(|(name, _)| *name == field);
            return formats(group.expect("uncore-pmus.txt defines its fields").1);
        };
        let (word, bits) = place.split_once(':').unwrap_or(("", place));
        let format = format!("config{word}:{bits}").parse();
        vec![(term.to_owned(), format.expect("uncore-pmus.txt is well-formed"))]
    };
    fields.split_whitespace().flat_map(read).collect()
}

impl KnownPmu {
    /// The name of them all, as `names_pmu` takes it.
    pub fn family(&self) -> String {
        match self.name.strip_prefix("hisi_sccl1_") {
            Some(unit) => format!("hisi_sccl*_{}*", unit.trim_end_matches('0')),
            None => self.name.trim_end_matches("_0").to_owned(),
        }
    }

    pub fn is(&self, pmu: &Pmu) -> bool {
        sysfs::names_pmu(&self.family(), &pmu.name)
    }

    fn facts(&self, keyword: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
        starting_with(keyword, self.facts.iter().copied())
    }

    /// The bits of `config` and `config1` that the driver clears for the event `config`, though
    /// sysfs has terms for them.
    pub fn dropped_bits(&self, config: u64) -> [u64; 2] {
        let is_event = |code: &str| {
            let whole = if code.len() == 2 { "ff" } else { "ffff" };
            let (code, mask) = code.split_once('/').unwrap_or((code, whole));
            parse_hex(mask).map(|mask| config & mask) == parse_hex(code)
        };
        let bits = |(mask, _): (&str, &str)| parse_number(mask).unwrap_or(0);
        let filters = self.facts("filter").filter(|(_, codes)| codes.split(' ').any(is_event));
        let kept = filters.map(bits).fold(0, |all, bits| all | bits);
        let has_list = self.facts("filter").next().is_some();
        [self.facts("drops").map(bits).sum(), if has_list { !kept } else { 0 }]
    }

    fn assumed(&self, kind: u32) -> Pmu {
        let events = self.facts("event").map(|(name, rest)| {
            let ([size], terms) = data::columns(rest);
            let (scale, unit) = match size.parse() {
                Ok(bytes) => (Some(bytes), Some("bytes")),
                Err(_) if size == "joules" => (Some(0.5f64.powi(32)), Some(size)),
                Err(_) => (None, None),
            };
            let (terms, unit) = (terms.to_owned(), unit.map(str::to_owned));
            (name.to_owned(), SysfsEvent { terms, scale, unit, snapshot: false })
        });
        Pmu { events: events.collect(), ..described_pmu(self.name, kind, self.fields) }
    }
}
