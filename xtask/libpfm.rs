//! Builds and runs `libpfm_tool.c`.

use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

pub struct Tool(TempDir);

impl Tool {
    pub fn build(sources: &Path) -> Result<Tool> {
        let (dir, lib) = (TempDir::new()?, sources.join("libpfm4/lib"));
        let files =
            lib.read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let is_needed = |file: &String| {
            let families = ["pfmlib_intel", "pfmlib_amd64", "pfmlib_arm", "pfmlib_perf"];
            // The last is left over from an older layout, and does not compile.
            families.iter().any(|f| file.starts_with(f))
                && file.ends_with(".c")
                && file != "pfmlib_arm_armv8_unc.c"
        };
        let platforms = ["ARCH_I386", "ARCH_X86", "ARCH_ARM", "ARCH_ARM64", "OS_LINUX"];
        let mut cc = Command::new("cc");
        cc.current_dir(&lib).args(["-w", "-I.", "-I../include", "-o"]).arg(dir.path().join("tool"));
        cc.args(platforms.map(|platform| format!("-DCONFIG_PFMLIB_{platform}")));
        cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/xtask/libpfm_tool.c"))
            .args(files.filter(is_needed));
        ensure!(cc.status()?.success(), "libpfm_tool.c does not compile");
        Ok(Tool(dir))
    }

    fn run(&self, args: &[&str], input: &str) -> Result<String> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
        let output = Command::new(self.0.path().join("tool")).args(args).stdin(stdin).output()?;
        ensure!(
            output.status.success(),
            "libpfm_tool {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn pmus(&self) -> Result<Vec<String>> {
        // Superseded by one PMU for each CPU of the family.
        let superseded = ["amd64_fam17h"];
        let mut pmus: Vec<_> = self.run(&["list"], "")?.lines().map(str::to_owned).collect();
        pmus.retain(|pmu| !superseded.contains(&pmu.as_str()));
        pmus.sort();
        pmus.dedup();
        Ok(pmus)
    }

    /// The name of each uncore table, and the first of the PMUs that share it.
    pub fn uncore_tables(&self) -> Result<BTreeMap<String, String>> {
        let mut tables = BTreeMap::new();
        let listing = self.run(&["uncore"], "")?;
        for (pmu, kernels_name) in listing.lines().filter_map(|line| line.split_once(' ')) {
            let unnumbered = pmu.trim_end_matches(|c: char| c.is_ascii_digit());
            let table = match pmu.rsplit_once('_') {
                // data/uncore-aliases.txt has these, since the kernel gives them a unit.
                _ if kernels_name == "power" => continue,
                Some((_, unit)) if pmu.starts_with("hisi_") => {
                    format!("hisi_{}", unit.trim_end_matches(|c: char| c.is_ascii_digit()))
                }
                _ if kernels_name.starts_with("amd_") => pmu.to_owned(),
                _ => unnumbered.to_owned(),
            };
            tables.entry(table).or_insert(pmu.to_owned());
        }
        Ok(tables)
    }

    pub fn dump(&self, pmu: &str) -> Result<String> {
        self.run(&["dump", pmu], "")
    }

    /// `config config1` for each name that the library accepts.
    pub fn encode(&self, pmu: &str, names: &[String]) -> Result<Vec<Option<String>>> {
        let answers = self.run(&["encode", pmu], &names.join("\n"))?;
        ensure!(answers.lines().count() == names.len(), "a name for {pmu} holds a space");
        Ok(answers.lines().map(|line| (line != "rejected").then(|| line.to_owned())).collect())
    }
}
