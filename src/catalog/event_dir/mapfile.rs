//! `mapfile.csv`, in which perf names each CPU's folder, and Intel each core type's file.

use super::{E_CORE, LOW_POWER_CORE, P_CORE};
use crate::catalog::data;
use crate::catalog::native::perf_json::is_json;
use crate::host::CpuId;
use crate::model::text::same_name;
use std::path::{Path, PathBuf};

/// These two bound the time that compiling a map takes.
const MAX_PATTERNS: usize = 1024;
const MAX_COMPILED_BYTES: usize = 32 << 10;
/// The variant and revision, which perf's map leaves zero.
const MIDR_REVISION: u64 = 0x00f0_000f;
/// Intel's name for each core type, in its seventh column.
const ROLES: [(&str, &str); 3] =
    [("Core", P_CORE), ("Atom", E_CORE), ("LowPower_Atom", LOW_POWER_CORE)];

/// The folder or file of the first row that is for this CPU and core type.
pub fn find(map: &str, root: &Path, id: &CpuId, pmu: &str) -> Result<Option<PathBuf>, String> {
    let spellings = match id.clone() {
        CpuId::Arm { midr } => [midr, midr & !MIDR_REVISION].map(|midr| CpuId::Arm { midr }),
        CpuId::X86 { vendor, family, model, stepping } => [Some(stepping.unwrap_or(0)), None]
            .map(|stepping| CpuId::X86 { vendor: vendor.clone(), family, model, stepping }),
    };
    let mut patterns = 0;
    for (number, line) in data::lines(map) {
        let columns: Vec<_> = line.split(',').map(|c| c.trim().trim_matches('"')).collect();
        let [pattern, _, path, kind, ..] = columns[..] else { continue };
        let is_own_role = |role: &&str| ROLES.iter().any(|r| same_name(r.0, role) && r.1 == pmu);
        let is_own_type = same_name(kind, "hybridcore") && columns.get(6).is_some_and(is_own_role);
        if !same_name(kind, "core") && !is_own_type {
            continue;
        }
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
            // Intel starts the paths of its files with a `/`, for the top of its repository.
            let path = if is_json(Path::new(path)) { path.trim_start_matches('/') } else { path };
            return Ok(Some(root.join(path)));
        }
    }
    Ok(None)
}
