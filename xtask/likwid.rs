//! Reads likwid's event files and groups.

use anyhow::{Context, Result};
use regex::Regex;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

/// likwid's event file, its folder of groups, and the CPU types that it uses them for.
pub const ARCHITECTURES: [(&str, &str, &str); 41] = [
    ("graniterapids", "GNR", "graniterapids"),
    ("emeraldrapids", "EMR", "emeraldrapids"),
    ("sapphirerapids", "SPR", "sapphirerapids"),
    ("icelakeX", "ICX", "icelakex"),
    ("cascadelakeX", "CLX", "cascadelakex"),
    ("skylakeX", "skylakeX", "skylakex"),
    ("broadwellEP", "broadwellEP", "broadwellx"),
    ("broadwelld", "broadwellD", "broadwellde"),
    ("haswellEP", "haswellEP", "haswellx"),
    ("ivybridgeEP", "ivybridgeEP", "ivytown"),
    ("sandybridgeEP", "sandybridgeEP", "jaketown"),
    ("westmereEX", "westmereEX", "westmereex"),
    ("westmere", "westmere", "westmereep westmere"),
    ("nehalemEX", "nehalemEX", "nehalemex"),
    ("nehalem", "nehalem", "nehalemep"),
    ("tigerlake", "TGL", "tigerlake"),
    ("icelake", "RKL", "rocketlake"),
    ("icelake", "ICL", "icelake"),
    ("skylake", "skylake", "skylake"),
    ("broadwell", "broadwell", "broadwell"),
    ("haswell", "haswell", "haswell"),
    ("ivybridge", "ivybridge", "ivybridge"),
    ("sandybridge", "sandybridge", "sandybridge"),
    ("core2", "core2", "core2"),
    ("pm", "pentiumm", "pentium-m"),
    ("sierraforrest", "SRF", "sierraforest"),
    ("goldmont", "goldmont", "goldmont goldmontplus"),
    ("silvermont", "silvermont", "silvermont"),
    ("atom", "atom", "bonnell"),
    ("knl", "knl", "knightslanding knightsmill"),
    ("phi", "phi", "knightscorner"),
    ("zen5", "zen5", "zen5"),
    ("zen4", "zen4", "zen4"),
    ("zen4c", "zen4c", "zen4"),
    ("zen3", "zen3", "zen3"),
    ("zen2", "zen2", "zen2"),
    ("zen", "zen", "zen1"),
    ("kabini", "kabini", "jaguar"),
    ("interlagos", "interlagos", "bulldozer"),
    ("k10", "k10", "barcelona shanghai istanbul"),
    ("k8", "k8", "k8-g k8-f k8-e k8-d k8-c k8-b"),
];

/// AMD's number for the second counter of a pair, which is no event.
const MERGE: u64 = 0xfff;
/// User, kernel, interrupt and enable: the kernel sets these itself.
const CONTROL_BITS: u64 = 0x53 << 16;

#[derive(Clone, Default)]
pub struct Event {
    pub name: String,
    /// The counters that can count it, such as `PMC` or `MBOX0C0|MBOX1C0`.
    pub counters: String,
    pub number: u64,
    pub mask: u64,
    /// The two numbers that may follow the mask. Their meaning depends on the event.
    extra: Option<(u64, u64)>,
    /// Such as `THRESHOLD`, with their values.
    pub options: Vec<(String, u64)>,
}

fn read(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| file.display().to_string())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn number(text: &str) -> Result<u64> {
    Ok(text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16))?)
}

/// Of two events with one name, likwid takes the first.
pub fn events(likwid: &Path, architecture: &str) -> Result<Vec<Event>> {
    let hex = "(0x[0-9A-Fa-f]+)";
    let event_line = Regex::new(&format!("^ *EVENT_[A-Z0-9_]* +{hex} +([A-Z0-9|]+)"))?;
    let mask_line = Regex::new(&format!("^ *UMASK_([A-Z0-9_]+) +{hex}(?: +{hex} +{hex})?"))?;
    let options_line = Regex::new("^ *DEFAULT_OPTIONS_([A-Z0-9_]+) +([xA-Z0-9_=,]*)")?;
    let text = read(&likwid.join(format!("src/includes/perfmon_{architecture}_events.txt")))?;
    let (mut events, mut event, mut defaults) = (Vec::new(), Event::default(), None);
    for line in text.lines() {
        if let Some(found) = event_line.captures(line) {
            event = Event { number: number(&found[1])?, counters: found[2].into(), ..event };
        } else if let Some(found) = options_line.captures(line) {
            let options = found[2].split(',').filter_map(|option| option.split_once('='));
            let options = options.map(|(key, value)| {
                Ok((key.trim_start_matches("EVENT_OPTION_").to_owned(), number(value)?))
            });
            let options = options.collect::<Result<Vec<_>>>().context(line.to_owned())?;
            defaults = Some((found[1].to_owned(), options));
        } else if let Some(found) = mask_line.captures(line) {
            // The latest options hold for every name that contains the one they were given for.
            let options = defaults.iter().find(|(name, _)| found[1].contains(name));
            events.push(Event {
                name: found[1].into(),
                mask: number(&found[2])?,
                extra: match (found.get(3), found.get(4)) {
                    (Some(a), Some(b)) => Some((number(a.as_str())?, number(b.as_str())?)),
                    _ => None,
                },
                options: options.map(|(_, options)| options.clone()).unwrap_or_default(),
                ..event.clone()
            });
        }
    }
    let mut seen = HashSet::new();
    events.retain(|event| seen.insert(event.name.clone()));
    Ok(events)
}

impl Event {
    /// `config` and `config1`, for an event of a core's general counters or top-down metrics.
    pub fn core_code(&self, architecture: &str) -> Option<(u64, u64)> {
        let is_top_down = self.counters.starts_with("TMA") && self.mask != 0;
        if !self.counters.starts_with("PMC") && !is_top_down || self.number == MERGE {
            return None;
        }
        let mut config = self.number & 0xff | self.number >> 8 << 32 | self.mask << 8;
        let mut config1 = 0;
        let is_old = architecture.starts_with("nehalem") || architecture.starts_with("westmere");
        for (option, value) in &self.options {
            match option.as_str() {
                "EDGE" => config |= 1 << 18,
                "ANYTHREAD" => config |= 1 << 21,
                "INVERT" => config |= 1 << 23,
                "THRESHOLD" => config |= (value & 0xff) << 24,
                "MATCH0" => config1 |= value,
                "MATCH1" => config1 |= value << if is_old { 8 } else { 16 },
                _ => {}
            }
        }
        match (self.number, self.extra) {
            (_, None | Some((0xff, 0xff))) => {}
            (0xb7 | 0xbb, Some((request, response))) => config1 = 1 << request | 1 << response,
            (0xc6 | 0xcd, Some((0, register))) => config1 = register,
            (_, Some((0, _))) => {}
            (_, Some((flags, threshold))) => config |= flags << 16 | threshold << 24,
        }
        Some((config & !CONTROL_BITS, config1))
    }

    /// In the form `pmu/terms/`, for an event of AMD's northbridge or of Nehalem's uncore. The
    /// vendors have no tables of these.
    pub fn northbridge_event(&self, architecture: &str) -> Option<String> {
        let pmu = match architecture {
            "interlagos" | "kabini" => "amd_nb",
            // The kernel cannot set the register that this event matches addresses with.
            "nehalem" | "westmere" if self.number != 0x35 => "uncore",
            _ => return None,
        };
        let is_plain = self.extra.is_none() && self.options.is_empty();
        (is_plain && self.counters.starts_with("UPMC") && !self.counters.contains("FIX"))
            .then(|| format!("{pmu}/event={:#x},umask={:#x}/", self.number, self.mask))
    }
}

/// The names of all files in a folder of groups.
pub fn group_names(folder: &Path) -> Result<Vec<String>> {
    let files = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let names = files
        .flatten()
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".txt")?.to_owned()));
    Ok(names.collect())
}

/// The events of a folder's groups, each with the options that follow its counter.
pub fn group_events(likwid: &Path, folder: &str) -> Result<BTreeSet<String>> {
    let folder = likwid.join("groups").join(folder);
    let mut names = BTreeSet::new();
    for group in group_names(&folder)? {
        let text = read(&folder.join(group + ".txt"))?;
        let lines = text.lines().map(str::trim).skip_while(|line| *line != "EVENTSET").skip(1);
        for line in lines.take_while(|line| !["METRICS", "LONG"].contains(line)) {
            if let [counter, event, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                && !counter.starts_with('#')
            {
                let options = counter.find(':').map_or("", |at| &counter[at..]);
                names.insert(format!("{event}{options}"));
            }
        }
    }
    Ok(names)
}
