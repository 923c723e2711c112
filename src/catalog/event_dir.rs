//! `--event-dir`: events and definitions for a CPU that is newer than the release.

use super::native::perf_json::{self, PerfEvent};
use super::native::read_table;
use super::portable;
use super::{Core, data};
use crate::host::CpuId;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

const DEFINITIONS: &str = "portable.txt";
const MAX_TEXT_BYTES: u64 = 256 << 10;
/// The variant and revision, which perf's map leaves zero.
const MIDR_REVISION: u64 = 0x00f0_000f;

/// Adds what `dir` has for `core`. A map that lacks the CPU is no error, since one directory may
/// serve a mixed fleet.
pub fn load(dir: &Path, core: &mut Core) -> Result<(), String> {
    let is_x86 = matches!(core.id, CpuId::X86 { .. });
    let arch = dir.join(if is_x86 { "x86" } else { "arm64" });
    let root = if arch.is_dir() { &arch } else { dir };
    let mut standard: Vec<PerfEvent> = if is_x86 { Vec::new() } else { read_table("perf/armv8") };
    let folder = match read_text(&root.join("mapfile.csv"))? {
        None => root.to_owned(),
        Some(map) => {
            let Some(folder) = mapped_folder(&map, root, &core.id)? else {
                tracing::warn!(cpu = %core.id, "the mapfile.csv of --event-dir lacks this CPU");
                return Ok(());
            };
            standard.splice(..0, perf_json::read_dir(root, is_x86, &[])?);
            folder
        }
    };
    let mut events = perf_json::read_dir(&folder, is_x86, &standard)?;
    let file = folder.join(DEFINITIONS);
    let rules =
        portable::read_rules(&file.display().to_string(), &read_text(&file)?.unwrap_or_default())?;
    if events.is_empty() && rules.is_empty() {
        let folder = folder.display();
        return Err(format!("{folder} holds no core events in perf's JSON, and no {DEFINITIONS}"));
    }
    // Where the kernel shows one PMU of a hybrid CPU, it is the fast cores'.
    let pmu = if core.name.starts_with("cpu_") { &core.name } else { "cpu_core" };
    events.retain(|event| event.pmu.as_ref().is_none_or(|own| own == pmu));
    core.natives.add(events);
    rules.iter().try_for_each(|rule| rule.check(core))?;
    core.rules.extend(rules);
    Ok(())
}

fn read_text(file: &Path) -> Result<Option<String>, String> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|f| f.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("{}: {error}", file.display())),
        Ok(length) if length as u64 > MAX_TEXT_BYTES => {
            Err(format!("{} is past the limit of {} KiB", file.display(), MAX_TEXT_BYTES >> 10))
        }
        Ok(_) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
    }
}

fn mapped_folder(map: &str, root: &Path, id: &CpuId) -> Result<Option<PathBuf>, String> {
    let spellings = match id.clone() {
        CpuId::Arm { midr } => [midr, midr & !MIDR_REVISION].map(|midr| CpuId::Arm { midr }),
        CpuId::X86 { vendor, family, model, stepping } => [Some(stepping.unwrap_or(0)), None]
            .map(|stepping| CpuId::X86 { vendor: vendor.clone(), family, model, stepping }),
    };
    for (number, line) in data::lines(map) {
        let [pattern, _, folder, "core"] = line.split(',').collect::<Vec<_>>()[..] else {
            continue;
        };
        let pattern = regex::bytes::RegexBuilder::new(&format!("^(?:{pattern})$"))
            .unicode(false)
            .case_insensitive(true)
            .build()
            .map_err(|_| {
                format!("{}/mapfile.csv, line {number}: malformed pattern", root.display())
            })?;
        if spellings.iter().any(|id| pattern.is_match(id.to_string().as_bytes())) {
            return Ok(Some(root.join(folder)));
        }
    }
    Ok(None)
}
