//! Writes `data/topics/perf.txt`. perf files each event under a topic, which is its file's name.

use crate::{data_dir, perf_files};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// These say nothing about their events.
const NO_TOPICS: [&str; 8] = [
    "common-and-microarch",
    "core",
    "core-imp-def",
    "general",
    "misc",
    "other",
    "recommended",
    "uncore-other",
];

pub fn write(sources: &Path) -> Result<()> {
    let mut topics = BTreeMap::<String, BTreeSet<String>>::new();
    for arch in ["perf/x86", "perf/arm64"] {
        for file in perf_files::files_below(&sources.join(arch))? {
            let topic = file.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
            if NO_TOPICS.contains(&topic.as_str()) || topic.contains("metric") {
                continue;
            }
            for entry in perf_files::entries(&file)? {
                let names = [entry.name(), entry.text("ArchStdEvent")];
                let Some(name) = names.into_iter().find(|name| !name.is_empty()) else { continue };
                let stem = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
                topics.entry(stem).or_default().insert(topic.clone());
            }
        }
    }
    let line = |(stem, topics)| format!("{stem} {}\n", Vec::from_iter(topics).join(" "));
    let text: String = topics.into_iter().map(line).collect();
    Ok(std::fs::write(data_dir().join("topics/perf.txt"), text)?)
}
