//! The PMUs that the kernel lists in sysfs.

use super::Findings;
use super::files::{entries, read_parsed, read_trimmed};
use crate::model::{Attr, CONFIG_FIELDS, CpuList, PmuClass};
use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// `perf_event_attr.type`.
    pub kind: u32,
    pub class: PmuClass,
    /// The CPUs of a core type, or those on which to open an uncore PMU.
    pub cpus: Option<CpuList>,
    pub formats: BTreeMap<String, Format>,
    pub events: BTreeMap<String, SysfsEvent>,
    pub caps: BTreeMap<String, String>,
    /// The version of the hardware, where one driver serves several.
    pub identifier: Option<String>,
    /// Why none of its events can be opened, where its list of CPUs is unusable.
    pub fault: Option<String>,
    pub findings: Findings,
}

#[derive(Clone, Debug, Default)]
pub struct SysfsEvent {
    /// Such as `event=0x04,umask=0x3`.
    pub terms: String,
    /// NaN where the file holds no number.
    pub scale: Option<f64>,
    pub unit: Option<String>,
    /// Reads as a level rather than a count.
    pub snapshot: bool,
}

/// The bits of one config word that a term fills, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub word: usize,
    pub mask: u64,
}

impl Format {
    pub fn max(self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    /// Replaces the term's bits. Fails with the most that they hold.
    pub fn write(self, attr: &mut Attr, value: u64) -> Result<(), u64> {
        let word = &mut attr.config[self.word];
        (value <= self.max())
            .then(|| *word = *word & !self.mask | self.spread(value))
            .ok_or(self.max())
    }

    /// Spreads `value`, which is at most [`Self::max`], over the bits.
    pub fn spread(self, value: u64) -> u64 {
        let bits = (0..64).filter(|bit| self.mask >> bit & 1 == 1);
        bits.enumerate().map(|(from, to)| (value >> from & 1) << to).sum()
    }
}

impl FromStr for Format {
    type Err = ();

    /// Reads `config1:1,6-10,44`.
    fn from_str(text: &str) -> Result<Self, ()> {
        let (word, bits) = text.split_once(':').ok_or(())?;
        let word = CONFIG_FIELDS.iter().position(|field| *field == word).ok_or(())?;
        let bits: CpuList = bits.parse().map_err(drop)?;
        let mask = bits.iter().map(|bit| 1u64.checked_shl(bit)).sum::<Option<u64>>();
        mask.filter(|&mask| mask != 0).map(|mask| Format { word, mask }).ok_or(())
    }
}

pub(super) fn read_all(sysfs: &Path) -> Vec<Pmu> {
    let devices = entries(&sysfs.join("bus/event_source/devices"));
    devices.into_iter().filter_map(|(name, dir)| read(name, &dir)).collect()
}

fn read(name: String, dir: &Path) -> Option<Pmu> {
    let files = |folder: &str| -> BTreeMap<String, String> {
        let files = entries(&dir.join(folder)).into_iter();
        files.filter_map(|(name, path)| Some((name, read_trimmed(&path)?))).collect()
    };
    let event_files = files("events");
    let suffixes = [".scale", ".unit", ".snapshot", ".per-pkg"];
    let events = event_files.iter().filter(|(name, _)| !suffixes.iter().any(|s| name.ends_with(s)));
    let events = events.map(|(name, terms)| {
        let property = |suffix: &str| event_files.get(&format!("{name}.{suffix}"));
        let event = SysfsEvent {
            terms: terms.clone(),
            scale: property("scale").map(|scale| scale.parse().unwrap_or(f64::NAN)),
            unit: property("unit").cloned(),
            snapshot: property("snapshot").is_some_and(|flag| flag != "0"),
        };
        (name.clone(), event)
    });
    let class = classify(&name, dir.join("cpus").exists());
    let list = dir.join(if class == PmuClass::Core { "cpus" } else { "cpumask" });
    // A type of core may have no CPU online. Without a list, a package's counter would be opened
    // on every CPU, and counted many times.
    let cpus = read_parsed(&list).filter(|l: &CpuList| class == PmuClass::Core || !l.is_empty());
    let fault = (cpus.is_none() && list.exists()).then(|| {
        format!("{} holds no list of CPUs; check --path.sysfs and the PMU's driver", list.display())
    });
    Some(Pmu {
        kind: read_parsed(&dir.join("type"))?,
        class,
        cpus,
        formats: (files("format").into_iter())
            .filter_map(|(term, bits)| Some((term, bits.parse().ok()?)))
            .collect(),
        events: events.collect(),
        caps: files("caps"),
        identifier: read_trimmed(&dir.join("identifier")),
        fault,
        findings: Findings::default(),
        name,
    })
}

fn classify(name: &str, lists_cpus: bool) -> PmuClass {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    match name {
        "software" => PmuClass::Software,
        "tracepoint" => PmuClass::Tracepoint,
        "breakpoint" | "kprobe" | "uprobe" | "intel_pt" | "intel_bts" | "cs_etm" => PmuClass::Probe,
        _ if starts(&["arm_spe", "ibs_", "hisi_ptt"]) => PmuClass::Probe,
        _ if lists_cpus || name == "cpu" || starts(&["cpu_", "armv8", "armv9"]) => PmuClass::Core,
        _ => PmuClass::Uncore,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_spreads_over_split_ranges() {
        let amd_event: Format = "config:0-7,32-35".parse().unwrap();
        assert_eq!(amd_event.max(), 0xfff);
        assert_eq!(amd_event.spread(0x18e), 0x1_0000_008e);
        let whole: Format = "config2:0-63".parse().unwrap();
        assert_eq!((whole.word, whole.spread(whole.max())), (2, u64::MAX));
    }

    #[test]
    fn malformed_formats_are_refused() {
        for text in ["config", "config:", "config:0-64", "config9:1", "config:7-0"] {
            assert!(text.parse::<Format>().is_err(), "{text}");
        }
    }
}
