//! Compresses each file under `data/` on its own, so that a host inflates only its CPU's, and
//! the BPF object.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs, io};

const FOLDERS: [&str; 7] =
    ["architecture", "libpfm4", "other-tools", "papi", "perf", "portable", "topics"];
const UNCORE_FOLDERS: [&str; 2] = ["libpfm4-uncore", "perf-uncore"];
const BPF_OBJECT: &str = "src/host/perf/bpf/charge.bpf.o";
const JSON_START: &str = r#"{"name":""#;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    println!("cargo::rerun-if-changed={BPF_OBJECT}");
    let (mut files, uncore) = (read(&FOLDERS)?, read(&UNCORE_FOLDERS)?);
    let core_stems = stems(&files, |line| line.strip_prefix(JSON_START));
    let uncore_stems = stems(&uncore, |line| Some(line.trim_start_matches(JSON_START)));
    files.extend([("stems".into(), core_stems), ("uncore-stems".into(), uncore_stems)]);
    files.extend(uncore);

    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let mut entries = String::new();
    for (index, (name, text)) in files.iter().enumerate() {
        let packed = out.join(format!("{index}.deflate"));
        fs::write(&packed, miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 9))?;
        entries += &format!("({name:?}, include_bytes!({packed:?})),\n");
    }
    let object = miniz_oxide::deflate::compress_to_vec(&fs::read(BPF_OBJECT)?, 9);
    fs::write(out.join("charge.bpf.o.deflate"), object)?;
    fs::write(out.join("files.rs"), format!("&[{entries}]"))
}

fn read(folders: &[&str]) -> io::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for folder in folders {
        for entry in fs::read_dir(format!("data/{folder}"))? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default().display();
            files.insert(format!("{folder}/{name}"), fs::read_to_string(&path)?);
        }
    }
    Ok(files)
}

/// A line for each native name up to its first `.`, folded, followed by the tables that have it.
/// `from_name` gives an event's line from its name on.
fn stems(files: &BTreeMap<String, String>, from_name: fn(&str) -> Option<&str>) -> String {
    let mut tables = BTreeMap::<String, BTreeSet<&str>>::new();
    for (table, text) in files {
        for line in text.lines().filter_map(from_name) {
            let stem = line.split(['"', '.', ' ']).next().unwrap_or_default();
            tables.entry(stem.to_lowercase().replace('-', "_")).or_default().insert(table);
        }
    }
    let line = |(stem, tables)| format!("{stem} {}\n", Vec::from_iter(tables).join(" "));
    tables.into_iter().map(line).collect()
}
