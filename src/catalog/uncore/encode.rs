//! Puts a table's event into the fields that a PMU lists in sysfs. It fails where the kernel would
//! drop a bit, since the counter would then count another event without a word.

use super::known_pmus::KnownPmu;
use super::{Native, ONE_UNIT};
use crate::catalog::sysfs;
use crate::host::{Format, Pmu};
use crate::model::text::parse_number;
use crate::model::{Attr, CONFIG_FIELDS};

/// The second of a cache agent's two filter registers.
const FILTER1: Format = Format { word: 1, mask: 0xffff_ffff << 32 };
/// Skylake's filter for any request, to any memory. Without a filter its queue counts nothing.
const ANY_REQUEST: u64 = 0x3b;
const QUEUE_EVENTS: [u64; 2] = [0x35, 0x36];
/// The power unit's events that count cores have their own bits for edges and inversion.
const OCCUPANCY_EVENT: u64 = 0x80;
const OCCUPANCY_EDGE: Format = Format { word: 0, mask: 1 << 31 };
/// Some of these units list a wider threshold, which runs into those bits.
const POWER_THRESHOLD: Format = Format { word: 0, mask: 0x1f << 24 };
const FIRST_BAND_EVENT: u64 = 0xb;

pub fn encode(native: &Native, pmu: &Pmu, known: Option<&KnownPmu>) -> Result<Attr, String> {
    if let Some(reason) = pmu.fault.as_ref().or(native.refusal.as_ref()) {
        return Err(reason.clone());
    }
    check_identifier(native, pmu)?;
    let mut encoder = Encoder { pmu, attr: Attr::new(pmu.kind, 0), filters_thread: false };
    let mut needed = Vec::new();
    for (term, value) in native.terms.split(',').filter_map(|term| term.split_once('=')) {
        match parse_number(value) {
            Some(value) => encoder.set(term, value)?,
            None if value == "*" => encoder.set(term, encoder.format(term)?.max())?,
            None => needed.push(term),
        }
    }
    for setting in native.modifiers.iter().filter(|setting| setting.term != ONE_UNIT) {
        encoder.set(&setting.term, setting.value)?;
    }
    if let Some(term) = needed.iter().find(|term| !encoder.is_set(term)) {
        return Err(format!("{} counts only what a filter matches; add :{term}=N", native.name));
    }
    encoder.complete_filters()?;
    encoder.check_bits(known).map_err(|cause| format!("{} {cause}", native.name))?;
    Ok(encoder.attr)
}

fn check_identifier(native: &Native, pmu: &Pmu) -> Result<(), String> {
    let (Some(pattern), Some(own)) = (&native.identifier, &pmu.identifier) else { return Ok(()) };
    // perf's patterns use `.` only for any character at the end, or for itself.
    let pattern = pattern.replace(".*", "[!-~]*").replace('.', "[.]");
    match regex::Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(own)) {
        true => Ok(()),
        false => {
            Err(format!("{} is not an event of the version {own} of {}", native.name, pmu.name))
        }
    }
}

struct Encoder<'a> {
    pmu: &'a Pmu,
    attr: Attr,
    filters_thread: bool,
}

impl Encoder<'_> {
    fn has(&self, term: &str) -> bool {
        self.pmu.formats.contains_key(term)
    }

    fn event(&self) -> u64 {
        self.attr.config[0] & 0xff
    }

    fn is_set(&self, term: &str) -> bool {
        self.format(term).is_ok_and(|format| self.attr.config[format.word] & format.mask != 0)
    }

    fn format(&self, term: &str) -> Result<Format, String> {
        let is_occupancy = self.has("occ_invert") && self.event() & OCCUPANCY_EVENT != 0;
        let named = |term: &str| sysfs::format(self.pmu, term);
        let found = match term {
            "thresh" if self.has("occ_invert") => Some(POWER_THRESHOLD),
            "thresh" => ["thresh", "cmask", "threshold"].into_iter().find_map(named),
            "inv" if is_occupancy => named("occ_invert"),
            "edge" if is_occupancy => Some(OCCUPANCY_EDGE),
            "occ_edge" => self.has(term).then_some(OCCUPANCY_EDGE),
            // The older power units have a mask of two bits.
            "umask" if self.has("occ_sel") => Some(Format { word: 0, mask: 0xff00 }),
            "filter1" => Some(FILTER1),
            "filter_band" => {
                named(&format!("{term}{}", self.event().wrapping_sub(FIRST_BAND_EVENT)))
            }
            "tf" | "cf" => named("filter_tid").map(|whole| {
                let thread = if self.has("filter_opc0") { 0b111 } else { 0b1 };
                Format { mask: whole.mask & if term == "tf" { thread } else { !thread }, ..whole }
            }),
            _ => named(term),
        };
        found.ok_or_else(|| sysfs::lacks(self.pmu, "term", term))
    }

    fn set(&mut self, term: &str, value: u64) -> Result<(), String> {
        self.filters_thread |= ["tf", "cf", "filter_tid"].contains(&term);
        self.format(term)?.write(&mut self.attr, value).map_err(|most| {
            format!("{term} is {value:#x}, and at most {most:#x} on the PMU {}", self.pmu.name)
        })
    }

    /// Sets what the hardware needs beside a filter, as libpfm4 does.
    fn complete_filters(&mut self) -> Result<(), String> {
        if self.filters_thread && self.has("tid_en") {
            self.set("tid_en", 1)?;
        }
        if self.has("filter_all_op") && QUEUE_EVENTS.contains(&self.event()) {
            if ["filter_opc", "filter_opc0", "filter_opc1"].iter().any(|term| self.is_set(term)) {
                self.set("filter_all_op", 0)?;
            } else if self.has("filter_opc0") && !self.is_set("filter1") {
                self.set("filter1", ANY_REQUEST)?;
            }
        }
        Ok(())
    }

    fn check_bits(&self, known: Option<&KnownPmu>) -> Result<(), String> {
        let mut lost = self.attr.config;
        for (term, format) in &self.pmu.formats {
            // The kernel lists this single bit as 14-51.
            let format = if term == "occ_edge" { OCCUPANCY_EDGE } else { *format };
            lost[format.word] &= !format.mask;
        }
        let [config, mut config1] = known.map_or([0; 2], |k| k.dropped_bits(self.attr.config[0]));
        if self.is_set("tid_en") {
            config1 &= !self.format("filter_tid").map_or(0, |format| format.mask);
        }
        lost[0] |= self.attr.config[0] & config;
        lost[1] |= self.attr.config[1] & config1;
        match CONFIG_FIELDS.iter().zip(lost).find(|(_, bits)| *bits != 0) {
            Some((field, bits)) => Err(format!(
                "needs the bits {bits:#x} of {field}, which the kernel's driver of {} would drop",
                self.pmu.name
            )),
            None => Ok(()),
        }
    }
}
