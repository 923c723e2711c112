//! Compares the exporter's uncore codes with libpfm4's encoder, and with the register bits that
//! Intel's and perf's files give. The exporter may refuse a name with a cause, and these are
//! tallied. It may never give another code.

use crate::libpfm::Tool;
use crate::perf_files::{self, Entry, files_below, uncore_entries};
use crate::{data_dir, perfmon};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;

/// The threshold goes first, since libpfm4 lets it overwrite the power unit's bit for edges.
const MODIFIERS: [&str; 12] =
    ["t=1", "c=1", "t=2:i", "t=1:e", "nf=1", "ff=20", "tf=1", "cf=3", "nc", "isoc", "loc", "occ_i"];

/// `config` and `config1`, or why the exporter gives none.
type Answer = Result<[u64; 2], String>;

#[derive(Default)]
struct Tally {
    agreeing: usize,
    differing: usize,
    refusals: BTreeMap<String, usize>,
}

pub fn run(sources: &Path, exporter: &Path) -> Result<()> {
    let tallies = [
        ("libpfm4", against_libpfm(sources, exporter)?),
        ("Intel's and perf's files", against_files(sources, exporter)?),
    ];
    for (source, Tally { agreeing, differing, refusals }) in &tallies {
        let refused: usize = refusals.values().sum();
        println!("{source}: {agreeing} agree, {differing} differ, {refused} are refused");
        refusals.iter().for_each(|(cause, count)| println!("  {count:6}  {cause}"));
    }
    ensure!(tallies.iter().all(|(_, tally)| tally.differing == 0), "some codes differ");
    Ok(())
}

impl Tally {
    fn add(&mut self, cpu: &str, name: &str, ours: &Answer, expected: [u64; 2], numbers: &Regex) {
        match ours {
            Ok(words) if *words == expected => self.agreeing += 1,
            Ok(words) => {
                self.differing += 1;
                println!("{cpu} {name}: ours {words:x?}, expected {expected:x?}");
            }
            Err(reason) => {
                let cause = reason.split(['(', ';']).next().unwrap_or(reason);
                *self.refusals.entry(numbers.replace_all(cause, "_").into()).or_default() += 1;
            }
        }
    }
}

/// Matches what varies between refusals of one kind.
fn particulars() -> Result<Regex> {
    Ok(Regex::new(r"0x[0-9a-f]+|[^ ]*[A-Z]{2}[^ ]*_[^ ]*|[A-Z0-9_]+ and [A-Z0-9_]+")?)
}

fn ask(exporter: &Path, cpu: &str, names: &[String]) -> Result<HashMap<String, Answer>> {
    let mut by_name = HashMap::new();
    for names in names.chunks(5000) {
        let args = ["resolve", "--json", "--cpu", cpu];
        let output = Command::new(exporter).args(args).args(names).output()?;
        let answers: Vec<Value> = serde_json::from_slice(&output.stdout).context(cpu.to_owned())?;
        for answer in answers {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let word = |field| perf_files::number(&text(&answer["terms"][0][field]));
            let ours = match answer["status"] == "ok" {
                true => Ok([word("config")?, word("config1")?]),
                false => Err(text(&answer["reason"])),
            };
            by_name.insert(text(&answer["input"]), ours);
        }
    }
    Ok(by_name)
}

fn against_libpfm(sources: &Path, exporter: &Path) -> Result<Tally> {
    let (tool, particulars) = (Tool::build(sources)?, particulars()?);
    let known = std::fs::read_to_string(data_dir().join("uncore-pmus.txt"))?;
    let mut tally = Tally::default();
    for (table, pmu) in tool.uncore_tables()? {
        let cpu = known.lines().find_map(|line| {
            let (family, cpus) = line.strip_prefix("libpfm4 ")?.split_once(' ')?;
            table.starts_with(&format!("{family}_")).then_some(cpus.trim().split(',').next()?)
        });
        let cpu = cpu.with_context(|| format!("uncore-pmus.txt gives {table} to no CPU"))?;
        let mut names = questions(&pmu, &tool.dump(&pmu)?)?;
        let theirs = tool.encode(&pmu, &names)?;
        let mut expected = Vec::new();
        for (name, words) in std::mem::take(&mut names).into_iter().zip(theirs) {
            if let Some((config, config1)) = words.as_ref().and_then(|words| words.split_once(' '))
            {
                expected.push([perf_files::number(config)?, perf_files::number(config1)?]);
                names.push(name);
            }
        }
        let ours = ask(exporter, cpu, &names)?;
        for (name, expected) in names.iter().zip(expected) {
            tally.add(cpu, name, &ours[name], expected, &particulars);
        }
    }
    Ok(tally)
}

/// Every event, mask and pair of masks, and each modifier on every event and mask.
fn questions(pmu: &str, dump: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for line in dump.lines() {
        let event: Value = serde_json::from_str(line)?;
        let base = format!("{pmu}::{}", event["name"].as_str().context("an event has no name")?);
        let masks = event["masks"].as_array().into_iter().flatten();
        let masks: Vec<_> = masks.filter_map(|mask| mask["name"].as_str()).collect();
        for single in masks.iter().map(|mask| format!("{base}:{mask}")).chain([base.clone()]) {
            names.extend(MODIFIERS.map(|modifier| format!("{single}:{modifier}")));
            names.push(single);
        }
        for (index, first) in masks.iter().enumerate() {
            for second in &masks[index + 1..] {
                names.extend(["", ":nf=1"].map(|node| format!("{base}:{first}:{second}{node}")));
            }
        }
    }
    Ok(names)
}

fn against_files(sources: &Path, exporter: &Path) -> Result<Tally> {
    let intel_files = perfmon::uncore_files(&sources.join("perfmon"))?;
    let (mut tally, particulars) = (Tally::default(), particulars()?);
    let mut folders = Vec::new();
    for arch in ["perf/x86", "perf/arm64"].map(|arch| sources.join(arch)) {
        for (folder, cpus) in perf_files::folders(&arch)? {
            let name = folder.rsplit('/').next().unwrap_or(&folder).to_owned();
            folders.push((name, arch.join(&folder), cpus));
        }
    }
    folders.push(("neoverse-n1".into(), sources.join("perf/arm64/arm/cmn"), Regex::new("^$")?));
    for (cpu, folder, cpus) in folders {
        let files = intel_files.iter().filter(|file| cpus.is_match(&file.cpu));
        let mut entries = uncore_entries(BTreeSet::from_iter(files.map(|file| file.path.clone())))?;
        entries.retain(Entry::is_programmable);
        let intels: BTreeSet<_> = entries.iter().map(|e| e.name().to_lowercase()).collect();
        let perfs = uncore_entries(files_below(&folder)?)?;
        entries.extend(perfs.into_iter().filter(|e| !intels.contains(&e.name().to_lowercase())));
        // A cache agent's event may need an opcode and a node, which go to `config1` alone.
        let question = |entry: &Entry| {
            let needs = |bits: [&str; 2]| bits.iter().any(|b| entry.text("Filter").contains(b));
            let opcode = if needs(["[28:20]", "[31:23]"]) { ":opc=0x182" } else { "" };
            let node = if needs(["CBoFilter1[15:0]", "[17:10]"]) { ":nid=1" } else { "" };
            format!("{}{opcode}{node}", entry.name())
        };
        let names: Vec<_> = entries.iter().map(question).collect();
        let ours = ask(exporter, &cpu, &names)?;
        for (entry, name) in entries.iter().zip(&names) {
            let ours = &ours[name];
            let config1 = expected_config1(entry)?.or(ours.as_ref().ok().map(|words| words[1]));
            let expected = [expected_config(&cpu, entry)?, config1.unwrap_or(0)];
            tally.add(&cpu, name, ours, expected, &particulars);
        }
    }
    Ok(tally)
}

/// By the layout of the registers, and not by the kernel's terms as the exporter goes.
fn expected_config(cpu: &str, entry: &Entry) -> Result<u64> {
    let field = |key| entry.number(key);
    let (event, mask) = (field("EventCode")?, field("UMask")?);
    let mut config = field("ConfigCode")? | field("NodeType")? | field("EventidCode")? << 16;
    config |= match entry.text("Unit").ends_with("PMC") {
        true => event & 0xff | event >> 8 << 32 | (mask & 0xff) << 8 | mask >> 8 << 24,
        false => event | (mask & 0xff) << 8 | mask >> 8 << 32,
    };
    let function_shift = if ["skylakex", "cascadelakex"].contains(&cpu) { 44 } else { 48 };
    for (key, shift) in [
        ("RdWrMask", 8),
        ("EdgeDetect", 18),
        ("ExtSel", 21),
        ("Invert", 23),
        ("CounterMask", 24),
        ("UMaskExt", 32),
        ("PortMask", 36),
        ("FCMask", function_shift),
        ("EnAllSlices", 46),
        ("EnAllCores", 47),
        ("SliceId", 48),
        ("ThreadMask", 56),
    ] {
        config |= field(key)? << shift;
    }
    let filter = entry.text("Filter");
    let ports = filter.strip_prefix("ch_mask=").map_or(Ok(0), perf_files::number)?;
    Ok(config | ports << 36 | u64::from(filter.contains("filter_tid")) << 19)
}

/// `None` where the file names a filter and gives it no value.
fn expected_config1(entry: &Entry) -> Result<Option<u64>> {
    let is_tor = entry.name().contains("_TOR_");
    let mut config1 = entry.number("FILTER_VALUE")? << 32;
    for filter in entry.text("Filter").split(',') {
        let Some((term, value)) = filter.split_once('=') else {
            let has_value = config1 != 0 || ["", "na", "null"].contains(&filter) && !is_tor;
            return Ok(has_value.then_some(config1));
        };
        let shifts = [("config1", 32), ("filter_tid", 0), ("filter_opc", 52), ("filter_nc", 62)];
        if let Some((_, shift)) = shifts.iter().find(|(known, _)| *known == term) {
            config1 |= perf_files::number(value)? << shift;
        }
    }
    Ok(Some(config1))
}
