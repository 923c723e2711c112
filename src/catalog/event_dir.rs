//! `--event-dir`: events and definitions for a CPU that is newer than the release.

use super::native::perf_json::{self, PerfEvent};
use super::native::read_table;
use super::portable;
use super::{Core, data};
use crate::config::read_at_most;
use crate::host::CpuId;
use std::path::{Path, PathBuf};

const DEFINITIONS: &str = "portable.txt";
const MAX_TEXT_BYTES: usize = 256 << 10;
/// These two bound the time that compiling a map takes.
const MAX_PATTERNS: usize = 1024;
const MAX_COMPILED_BYTES: usize = 32 << 10;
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
    if matches!(file.try_exists(), Ok(false)) {
        return Ok(None);
    }
    Ok(Some(encoding_rs::UTF_8.decode(&read_at_most(file, MAX_TEXT_BYTES)?).0.into_owned()))
}

fn mapped_folder(map: &str, root: &Path, id: &CpuId) -> Result<Option<PathBuf>, String> {
    let spellings = match id.clone() {
        CpuId::Arm { midr } => [midr, midr & !MIDR_REVISION].map(|midr| CpuId::Arm { midr }),
        CpuId::X86 { vendor, family, model, stepping } => [Some(stepping.unwrap_or(0)), None]
            .map(|stepping| CpuId::X86 { vendor: vendor.clone(), family, model, stepping }),
    };
    let mut patterns = 0;
    for (number, line) in data::lines(map) {
        let [pattern, _, folder, "core"] = line.split(',').collect::<Vec<_>>()[..] else {
            continue;
        };
        let at_line =
            |cause: &str| format!("{}/mapfile.csv, line {number}: {cause}", root.display());
        patterns += 1;
        if patterns > MAX_PATTERNS {
            return Err(at_line(&format!("the patterns are past the limit of {MAX_PATTERNS}")));
        }
        let pattern = regex::bytes::RegexBuilder::new(&format!("^(?:{pattern})$"))
            .unicode(false)
            .case_insensitive(true)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(|error| match error {
                regex::Error::CompiledTooBig(_) => at_line("the pattern is too large"),
                _ => at_line("malformed pattern"),
            })?;
        if spellings.iter().any(|id| pattern.is_match(id.to_string().as_bytes())) {
            return Ok(Some(root.join(folder)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use crate::catalog::Catalog;
    use crate::testing::{Fixture, catalog_of, codes};

    fn loaded(cpu: &str, file: &str, text: &str) -> Result<Catalog, String> {
        let (fixture, mut catalog) = (Fixture::new(""), catalog_of(cpu));
        fixture.write(&format!("events/{file}"), text);
        catalog.load_event_dir(&fixture.path("events")).map(|()| catalog)
    }

    #[test]
    fn what_is_malformed_or_would_take_long_is_refused() {
        let named =
            |name: &str| format!(r#"[{{"ArchStdEvent":"CPU_CYCLES","EventName":"{name}"}}]"#);
        for (file, text, cause) in [
            ("portable.txt", "cycles !  ; x".into(), "a reason must follow"),
            ("portable.txt", "cycles = CPU_CYCLES ~  ; x".into(), "a reason must follow"),
            ("portable.txt", "include arm\n".repeat(13_000), "past the limit of 1024"),
            ("portable.txt", format!("cycles = A{}", ".A".repeat(120_000)), "has no event A.A."),
            ("a.json", named("A B"), "printable ASCII"),
            ("a.json", named(&"A".repeat(257)), "past the limit of 256 bytes"),
            ("a.json", format!("[{}0]", "{},".repeat(1 << 15)), "brackets are past the limit"),
            ("a.json", format!("[{}0,0]", "0,".repeat(1 << 19)), "commas are past the limit"),
            ("mapfile.csv", "(.{99}){999},v1,a,core".into(), "line 1: the pattern is too large"),
            ("mapfile.csv", "a,v1,a,core\n".repeat(1025), "line 1025: the patterns are past"),
        ] {
            let error = loaded("neoverse-n1", file, &text).map(drop).unwrap_err();
            assert!(error.contains(cause), "{cause}: {error:.200}");
        }
    }

    #[test]
    fn a_sum_may_define_any_number_of_events() {
        let sum = ["UOPS_RETIRED.SLOTS"; 32].join(" + ");
        let line = format!("{}cycles = {sum}", "cycles,".repeat(30_000));
        let catalog = loaded("sapphirerapids", "portable.txt", &line).unwrap();
        assert_eq!(codes(&catalog, "cycles"), Ok(["0x2c2"; 32].join(" + ")));
    }

    #[test]
    fn a_long_description_is_cut_between_characters() {
        let long = "€".repeat(1000);
        let json = format!(r#"[{{"EventName":"A","EventCode":1,"BriefDescription":"{long}"}}]"#);
        let event = loaded("neoverse-n1", "a.json", &json).unwrap().resolve("A").unwrap();
        assert_eq!(event.description, "€".repeat(682));
    }
}
