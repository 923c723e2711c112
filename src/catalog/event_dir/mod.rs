//! `--event-dir`: events and definitions for a CPU that is newer than the release.

mod mapfile;
#[cfg(test)]
mod tests;

use super::Core;
use super::native::perf_json::{self, PerfEvent};
use super::native::read_table;
use super::portable;
use crate::config::read_at_most;
use crate::host::CpuId;
use crate::model::text::fold;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const DEFINITIONS: &str = "portable.txt";
const MAX_TEXT_BYTES: usize = 256 << 10;
/// The PMUs of a hybrid Intel CPU.
const P_CORE: &str = "cpu_core";
const E_CORE: &str = "cpu_atom";
const LOW_POWER_CORE: &str = "cpu_lowpower";
const UMASK: u64 = 0xff << 8;
const UMASK_EXT: u64 = 0xff << 40;

/// Adds what `dir` has for `core`. A map that lacks the CPU is no error, since one directory may
/// serve a mixed fleet.
pub fn load(dir: &Path, core: &mut Core) -> Result<(), String> {
    let is_x86 = matches!(core.id, CpuId::X86 { .. });
    let arch = dir.join(if is_x86 { "x86" } else { "arm64" });
    let root = if arch.is_dir() { &arch } else { dir };
    let mut standard: Vec<PerfEvent> = if is_x86 { Vec::new() } else { read_table("perf/armv8") };
    let path = match read_text(&root.join("mapfile.csv"))? {
        None => with_events(root)?,
        Some(map) => {
            let Some(path) = mapfile::find(&map, root, &core.id, core_type(core))? else {
                tracing::warn!(cpu = %core.id, "the mapfile.csv of --event-dir lacks this CPU");
                return Ok(());
            };
            standard.splice(..0, perf_json::read_dir(root, is_x86, &[])?);
            path
        }
    };
    let (folder, mut events) = match path.parent() {
        Some(folder) if perf_json::is_json(&path) && !path.is_dir() => {
            (folder, perf_json::read_file(&path, is_x86, &standard)?.events)
        }
        _ => (&*path, read_folder(&path, core, &standard)?),
    };
    let file = folder.join(DEFINITIONS);
    let rules =
        portable::read_rules(&file.display().to_string(), &read_text(&file)?.unwrap_or_default())?;
    if events.is_empty() && rules.is_empty() {
        let path = path.display();
        return Err(format!("{path} holds no core events in perf's JSON, and no {DEFINITIONS}"));
    }
    keep_own_core_type(&mut events, core);
    events.iter_mut().for_each(|event| restore_umask_ext(event, core));
    core.natives.add(events);
    let all = [&core.rules[..], &rules].concat();
    (core.rules.len()..all.len()).try_for_each(|index| all[index].check(&all[..index], core))?;
    core.rules.extend(rules);
    Ok(())
}

fn read_text(file: &Path) -> Result<Option<String>, String> {
    if matches!(file.try_exists(), Ok(false)) {
        return Ok(None);
    }
    Ok(Some(encoding_rs::UTF_8.decode(&read_at_most(file, MAX_TEXT_BYTES)?).0.into_owned()))
}

/// Intel's folder for a CPU keeps its files one level down.
fn with_events(folder: &Path) -> Result<PathBuf, String> {
    let below = folder.join("events");
    let is_empty = perf_json::json_files(folder)?.is_empty() && !folder.join(DEFINITIONS).exists();
    Ok(if is_empty && below.is_dir() { below } else { folder.to_owned() })
}

/// Which part of a hybrid CPU's events `core` takes.
fn core_type(core: &Core) -> &str {
    match core.cpu_type.portable_files().any(|file| file == "portable/intel-atom") {
        _ if core.name.starts_with("cpu_") => &core.name,
        // Alder Lake-N has the E-cores of Alder Lake, and no others.
        true => E_CORE,
        // Where the kernel shows one PMU of a hybrid CPU, it is the P-cores'.
        false => P_CORE,
    }
}

/// The core type of a file that is named like Intel's `alderlake_gracemont_core.json`.
fn core_type_of_file(file: &Path) -> Option<&'static str> {
    let name = fold(file.file_stem()?.to_str()?);
    match name.split('_').collect::<Vec<_>>()[..] {
        ["arrowlake", "crestmont", "core", ..] => Some(LOW_POWER_CORE),
        [_, design, "core", ..] if design.ends_with("cove") => Some(P_CORE),
        [_, design, "core", ..] if design.ends_with("mont") || design.ends_with("wolf") => {
            Some(E_CORE)
        }
        _ => None,
    }
}

/// Fails where one core type of a hybrid CPU could get the codes of another.
fn read_folder(
    folder: &Path,
    core: &Core,
    standard: &[PerfEvent],
) -> Result<Vec<PerfEvent>, String> {
    const REMEDY: &str = "keep the names that Intel gave its files, or use its mapfile.csv";
    let is_x86 = matches!(core.id, CpuId::X86 { .. });
    let (mut events, mut first_seen) = (Vec::new(), HashMap::new());
    for path in perf_json::json_files(folder)? {
        let file = perf_json::read_file(&path, is_x86, standard)?;
        for mut event in file.events {
            event.pmu = event.pmu.or_else(|| core_type_of_file(&path).map(str::to_owned));
            if is_x86 && core.is_hybrid && event.pmu.as_ref().is_none_or(|pmu| *pmu == core.name) {
                let (name, here) = (&event.name, path.display());
                if file.is_intels && event.pmu.is_none() {
                    return Err(format!("{here} does not say which core type it is for; {REMEDY}"));
                }
                let code = (event.config, event.config1);
                let (first_code, first) =
                    first_seen.entry(fold(name)).or_insert_with(|| (code, path.clone()));
                if *first_code != code && *first != path {
                    return Err(format!(
                        "{} and {here} give {name} different codes on {}; give each event a Unit, \
                         {REMEDY}",
                        first.display(),
                        core.name
                    ));
                }
            }
            events.push(event);
        }
    }
    Ok(events)
}

fn keep_own_core_type(events: &mut Vec<PerfEvent>, core: &Core) {
    let has = |pmu: &str| events.iter().any(|event| event.pmu.as_deref() == Some(pmu));
    // A new CPU with one PMU, for which there are only an E-core's events, has those cores.
    let is_new = !core.cpu_type.is_known() && !core.name.starts_with("cpu_");
    let own = if is_new && !has(P_CORE) { E_CORE } else { core_type(core) };
    events.retain(|event| event.pmu.as_ref().is_none_or(|pmu| pmu == own));
}

/// perf's files lack `UMaskExt` where `UMask` is 0. The built-in tables have it from Intel's.
fn restore_umask_ext(event: &mut PerfEvent, core: &Core) {
    if event.config.0 & (UMASK | UMASK_EXT) == 0
        && let Ok(built_in) = core.natives.encode(&event.name)
        && built_in.code.config & !UMASK_EXT == event.config.0
    {
        event.config.0 = built_in.code.config;
    }
}
