//! Writes the generated tables of `data/other-tools`.

use crate::{data_dir, likwid, perf_json};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn write(sources: &Path) -> Result<()> {
    let likwid = sources.join("likwid");
    let commit = Command::new("git").arg("-C").arg(&likwid).args(["rev-parse", "HEAD"]).output()?;
    ensure!(commit.status.success(), "{} is not a git checkout", likwid.display());
    let origin = format!(
        "# Written by `cargo xtask other-tools`, with likwid at {}#\n",
        String::from_utf8(commit.stdout)?
    );
    let folder = data_dir().join("other-tools");
    fs::write(folder.join("likwid.txt"), origin.clone() + &likwid_table(&likwid)?)?;
    Ok(fs::write(folder.join("metric-names.txt"), origin + &metric_names(sources)?)?)
}

/// The events that are not the vendor's event of the same name, and have no alias.
fn likwid_table(likwid: &Path) -> Result<String> {
    let mut rows = BTreeMap::<(String, String), Vec<&str>>::new();
    let mut seen = HashSet::new();
    let aliases = fs::read_to_string(data_dir().join("other-tools/events.txt"))?;
    let aliases = aliases.lines().filter_map(|line| line.split(' ').next());
    let aliases: HashSet<_> = aliases.flat_map(|names| names.split([',', '='])).collect();
    for (architecture, _, cpus) in likwid::ARCHITECTURES {
        let events = likwid::events(likwid, architecture)?;
        for cpu in cpus.split(' ') {
            let vendors = vendor_codes(cpu)?;
            for event in events.iter().filter(|event| !aliases.contains(&*event.name)) {
                let code = event.core_code(architecture);
                let own = code.filter(|code| vendors.get(&event.name) != Some(code)).map(spell);
                if seen.insert((cpu, event.name.clone()))
                    && let Some(own) = own.or_else(|| event.northbridge_event(architecture))
                {
                    rows.entry((event.name.clone(), own)).or_default().push(cpu);
                }
            }
        }
    }
    let lines =
        rows.iter().map(|((name, code), cpus)| format!("{name} {code} {}\n", cpus.join(",")));
    Ok("# name | code | CPUs\n".to_owned() + &String::from_iter(lines))
}

pub fn spell((config, config1): (u64, u64)) -> String {
    if config1 == 0 { format!("{config:#x}") } else { format!("{config:#x}:{config1:#x}") }
}

/// The CPU's table in `data/perf`, with `_` for the first dot of each name.
fn vendor_codes(cpu: &str) -> Result<HashMap<String, (u64, u64)>> {
    let cpus = fs::read_to_string(data_dir().join("cpus.txt"))?;
    let row = cpus.lines().find(|line| line.split(' ').next() == Some(cpu));
    let table = row.and_then(|row| row.split_whitespace().nth(5));
    let mut codes = HashMap::new();
    if let table = table.with_context(|| format!("cpus.txt has no {cpu}"))?
        && table != "-"
    {
        for line in fs::read_to_string(data_dir().join(format!("perf/{table}.jsonl")))?.lines() {
            let event: perf_json::PerfEvent = serde_json::from_str(line)?;
            let name = event.name.to_ascii_uppercase().replacen('.', "_", 1);
            codes.entry(name).or_insert((event.config.0, event.config1.0));
        }
    }
    Ok(codes)
}

fn json_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        match entry?.path() {
            // These have the metrics of a vendor's own buses and memory controllers.
            path if path.ends_with("sys") => {}
            path if path.is_dir() => json_files(&path, files)?,
            path => files.extend(Some(path).filter(|path| perf_json::is_json(path))),
        }
    }
    Ok(())
}

fn metric_names(sources: &Path) -> Result<String> {
    let mut files = Vec::new();
    for architecture in ["x86", "arm64", "common"] {
        json_files(&sources.join("perf").join(architecture), &mut files)?;
    }
    files.sort();
    let mut metrics = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files {
        let json: Value = serde_json::from_slice(&fs::read(file)?)?;
        for entry in json.as_array().into_iter().flatten() {
            if let Some(name) = entry["MetricName"].as_str() {
                let groups = entry["MetricGroup"].as_str().unwrap_or_default().split(';');
                let groups = groups.map(str::trim).filter(|group| !group.is_empty());
                metrics.entry(name.to_owned()).or_default().extend(groups.map(str::to_owned));
            }
        }
    }
    let mut lines = BTreeSet::new();
    for (name, groups) in &metrics {
        // The parts of a metric are in a group that is named after it.
        let wholes = groups.iter().filter_map(|group| group.strip_suffix("_group"));
        let wholes: Vec<_> = wholes.filter(|whole| metrics.contains_key(*whole)).collect();
        lines.insert(match wholes[..] {
            [whole] => format!("{name} metric {whole}\n"),
            _ => format!("{name} metric\n"),
        });
        lines.extend(groups.iter().map(|group| format!("{group} group\n")));
    }
    for (_, folder, _) in likwid::ARCHITECTURES {
        let groups = likwid::group_names(&sources.join("likwid/groups").join(folder))?;
        lines.extend(groups.iter().map(|group| format!("{group} likwid\n")));
    }
    lines.retain(|line| !line.contains(';'));
    Ok("# name | kind | the metric that it is a part of\n".to_owned() + &String::from_iter(lines))
}
