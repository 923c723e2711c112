//! The event files of intel/perfmon, as its `mapfile.csv` lists them.

use anyhow::{Result, bail};
use std::path::{Path, PathBuf};

pub struct IntelFile {
    /// One CPU that the file is for, such as `GenuineIntel-6-55-0`.
    pub cpu: String,
    /// The core type, on a hybrid CPU.
    pub pmu: Option<&'static str>,
    pub path: PathBuf,
}

pub fn core_files(perfmon: &Path) -> Result<Vec<IntelFile>> {
    files(perfmon, ["core", "hybridcore"])
}

pub fn uncore_files(perfmon: &Path) -> Result<Vec<IntelFile>> {
    files(perfmon, ["uncore", "uncore experimental"])
}

fn files(perfmon: &Path, kinds: [&str; 2]) -> Result<Vec<IntelFile>> {
    let mut files = Vec::new();
    for line in std::fs::read_to_string(perfmon.join("mapfile.csv"))?.lines() {
        let [pattern, _, path, kind, .., role] = line.split(',').collect::<Vec<_>>()[..] else {
            continue;
        };
        if !kinds.contains(&kind) {
            continue;
        }
        let pmu = match role {
            "" => None,
            "Core" => Some("cpu_core"),
            "Atom" => Some("cpu_atom"),
            "LowPower_Atom" => Some("cpu_lowpower"),
            _ => bail!("mapfile.csv has the unknown core role {role}"),
        };
        // Of a list of steppings, the first.
        let cpu = match pattern.split_once('[') {
            Some((model, steppings)) => format!("{model}{steppings:.1}"),
            None => pattern.to_owned(),
        };
        files.push(IntelFile { cpu, pmu, path: perfmon.join(path.trim_start_matches('/')) });
    }
    Ok(files)
}
