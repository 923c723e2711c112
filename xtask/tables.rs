//! Writes the generated tables under `data/`.

use crate::libpfm::Tool;
use crate::perfmon::{self, IntelFile};
use crate::{data_dir, papi, perf_files, perf_json, topics, uncore};
use anyhow::{Error, Result};
use regex::Regex;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const FOLDERS: [&str; 5] = ["perf", "perf-uncore", "libpfm4", "libpfm4-uncore", "papi"];

pub fn write(sources: &Path) -> Result<()> {
    let tool = Tool::build(sources)?;
    for dir in FOLDERS.map(|name| data_dir().join(name)) {
        fs::remove_dir_all(&dir).ok();
        fs::create_dir_all(&dir)?;
    }
    write_perf(&sources.join("perf/x86"), true, &perfmon::core_files(&sources.join("perfmon"))?)?;
    write_perf(&sources.join("perf/arm64"), false, &[])?;
    let presets = fs::read(sources.join("papi/src/papi_events.csv"))?;
    for pmu in tool.pmus()? {
        fs::write(data_dir().join(format!("libpfm4/{pmu}.jsonl")), tool.dump(&pmu)?)?;
        let definitions = papi::definitions(&String::from_utf8_lossy(&presets), &pmu, &tool)?;
        if !definitions.is_empty() {
            fs::write(data_dir().join(format!("papi/{pmu}.txt")), definitions)?;
        }
    }
    for (table, pmu) in tool.uncore_tables()? {
        fs::write(data_dir().join(format!("libpfm4-uncore/{table}.jsonl")), tool.dump(&pmu)?)?;
    }
    uncore::write(sources)?;
    topics::write(sources)?;
    fs::copy(sources.join("SOURCES"), data_dir().join("SOURCES"))?;
    Ok(())
}

fn write_perf(arch: &Path, is_x86: bool, intel_files: &[IntelFile]) -> Result<()> {
    let standard = perf_json::read_dir(arch, is_x86, &[]).map_err(Error::msg)?;
    if !standard.is_empty() {
        write_perf_table("armv8", &standard)?;
        // Only for these does sysfs say whether a core implements them.
        let mut common = standard.clone();
        common.retain(|event| matches!(event.config.0, 0..0x40 | 0x4000..0x4040));
        write_perf_table("armv8-common", &common)?;
    }
    for (folder, cpus) in perf_files::folders(arch)? {
        // Intel's own files go first, and so win. perf's are converted from them, and the
        // conversion loses UMaskExt where UMask is 0.
        let mut events = intel_events(intel_files, &cpus)?;
        let perfs = perf_json::read_dir(&arch.join(&folder), is_x86, &standard);
        events.extend(perfs.map_err(Error::msg)?);
        write_perf_table(folder.rsplit('/').next().unwrap_or(&folder), &events)?;
    }
    Ok(())
}

fn intel_events(files: &[IntelFile], cpus: &Regex) -> Result<Vec<perf_json::PerfEvent>> {
    let files = files.iter().filter(|file| cpus.is_match(&file.cpu));
    let mut events = Vec::new();
    for (path, pmu) in files.map(|file| (&file.path, file.pmu)).collect::<BTreeMap<_, _>>() {
        for event in perf_json::read_file(path, true, &[]).map_err(Error::msg)?.events {
            events.push(perf_json::PerfEvent { pmu: pmu.map(str::to_owned), ..event });
        }
    }
    Ok(events)
}

/// Of two events with one name, the first stays.
fn write_perf_table(name: &str, events: &[perf_json::PerfEvent]) -> Result<()> {
    let mut events = events.to_vec();
    events.sort_by_key(|event| (event.pmu.clone(), event.name.to_ascii_uppercase()));
    events.dedup_by_key(|event| (event.pmu.clone(), event.name.to_ascii_uppercase()));
    let lines = events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n"));
    Ok(fs::write(
        data_dir().join(format!("perf/{name}.jsonl")),
        lines.collect::<Result<String>>()?,
    )?)
}
