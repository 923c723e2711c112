//! The JSON event files of perf and Intel, entry by entry.

use crate::perf_json;
use anyhow::{Context, Error, Result};
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Each folder that perf's `mapfile.csv` names, and the CPUs that it is for.
pub fn folders(arch: &Path) -> Result<Vec<(String, Regex)>> {
    let mapfile = fs::read_to_string(arch.join("mapfile.csv"))?;
    let rows = mapfile.lines().filter(|line| line.ends_with(",core") && !line.starts_with('#'));
    let patterns: BTreeMap<_, _> =
        rows.filter_map(|line| Some((line.split(',').nth(2)?, line.split(',').next()?))).collect();
    let compile = |(folder, pattern): (&str, &str)| {
        Ok((folder.to_owned(), Regex::new(&format!("^(?:{pattern})$"))?))
    };
    patterns.into_iter().map(compile).collect()
}

/// The JSON files at any depth, sorted.
pub fn files_below(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = perf_json::json_files(dir).map_err(Error::msg)?;
    for entry in dir.read_dir()?.flatten().filter(|entry| entry.path().is_dir()) {
        files.extend(files_below(&entry.path())?);
    }
    files.sort();
    Ok(files)
}

pub struct Entry(Value);

pub fn entries(file: &Path) -> Result<Vec<Entry>> {
    let mut json: Value = serde_json::from_str(&String::from_utf8_lossy(&fs::read(file)?))
        .with_context(|| file.display().to_string())?;
    Ok(match json.get_mut("Events").map(Value::take).unwrap_or(json) {
        Value::Array(entries) => entries.into_iter().map(Entry).collect(),
        _ => Vec::new(),
    })
}

pub fn uncore_entries(files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Entry>> {
    let mut all = Vec::new();
    for file in files {
        all.extend(entries(&file)?);
    }
    all.retain(|entry| {
        let unit = entry.text("Unit");
        !entry.name().is_empty() && !unit.is_empty() && !unit.starts_with("cpu")
    });
    Ok(all)
}

impl Entry {
    pub fn name(&self) -> &str {
        self.text("EventName")
    }

    /// Empty where the key is absent.
    pub fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_default().trim()
    }

    /// 0 where the key is absent.
    pub fn number(&self, key: &str) -> Result<u64> {
        number(self.text(key)).with_context(|| format!("{}: {key}", self.name()))
    }

    /// Intel's files give no code to a counter that is fixed or runs freely.
    pub fn is_programmable(&self) -> bool {
        !self.name().ends_with("FREERUN") && !self.text("Counter").eq_ignore_ascii_case("fixed")
    }
}

pub fn number(text: &str) -> Result<u64> {
    Ok(match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16)?,
        None if text.is_empty() => 0,
        None => text.parse()?,
    })
}
