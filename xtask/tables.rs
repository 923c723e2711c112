//! Writes the generated tables under `data/`.

use crate::libpfm::Tool;
use crate::{data_dir, papi, perf_json};
use anyhow::{Error, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

pub fn write(sources: &Path) -> Result<()> {
    let tool = Tool::build(sources)?;
    for dir in ["perf", "libpfm4", "papi"].map(|name| data_dir().join(name)) {
        fs::remove_dir_all(&dir).ok();
        fs::create_dir_all(&dir)?;
    }
    write_perf(&sources.join("perf/x86"), true)?;
    write_perf(&sources.join("perf/arm64"), false)?;
    let presets = fs::read(sources.join("papi/src/papi_events.csv"))?;
    for pmu in tool.pmus()? {
        fs::write(data_dir().join(format!("libpfm4/{pmu}.jsonl")), tool.dump(&pmu)?)?;
        let definitions = papi::definitions(&String::from_utf8_lossy(&presets), &pmu, &tool)?;
        if !definitions.is_empty() {
            fs::write(data_dir().join(format!("papi/{pmu}.txt")), definitions)?;
        }
    }
    fs::copy(sources.join("SOURCES"), data_dir().join("SOURCES"))?;
    Ok(())
}

fn write_perf(arch: &Path, is_x86: bool) -> Result<()> {
    let standard = perf_json::read_dir(arch, is_x86, &[]).map_err(Error::msg)?;
    if !standard.is_empty() {
        write_perf_table("armv8", &standard)?;
        // Only for these does sysfs say whether a core implements them.
        let mut common = standard.clone();
        common.retain(|event| matches!(event.config.0, 0..0x40 | 0x4000..0x4040));
        write_perf_table("armv8-common", &common)?;
    }
    let mapfile = fs::read_to_string(arch.join("mapfile.csv"))?;
    let rows = mapfile.lines().filter(|line| line.ends_with(",core") && !line.starts_with('#'));
    for folder in rows.filter_map(|line| line.split(',').nth(2)).collect::<BTreeSet<_>>() {
        let events =
            perf_json::read_dir(&arch.join(folder), is_x86, &standard).map_err(Error::msg)?;
        write_perf_table(folder.rsplit('/').next().unwrap_or(folder), &events)?;
    }
    Ok(())
}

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
