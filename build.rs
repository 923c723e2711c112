//! Compresses each file under `data/` on its own, so that a host inflates only its CPU's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs, io};

const FOLDERS: [&str; 6] = ["architecture", "libpfm4", "other-tools", "papi", "perf", "portable"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let mut files = BTreeMap::new();
    for folder in FOLDERS {
        for entry in fs::read_dir(format!("data/{folder}"))? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default().display();
            files.insert(format!("{folder}/{name}"), fs::read_to_string(&path)?);
        }
    }
    files.insert("stems".to_owned(), stems(&files));

    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let mut entries = String::new();
    for (index, (name, text)) in files.iter().enumerate() {
        let packed = out.join(format!("{index}.deflate"));
        fs::write(&packed, miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 9))?;
        entries += &format!("({name:?}, include_bytes!({packed:?})),\n");
    }
    fs::write(out.join("files.rs"), format!("&[{entries}]"))
}

/// A line for each native name up to its first `.`, followed by the tables that have it.
fn stems(files: &BTreeMap<String, String>) -> String {
    let mut tables = BTreeMap::<String, BTreeSet<&str>>::new();
    for (table, text) in files {
        let names = text.lines().filter_map(|line| line.strip_prefix(r#"{"name":""#));
        for stem in names.filter_map(|rest| rest.split(['"', '.']).next()) {
            tables.entry(stem.to_ascii_uppercase()).or_default().insert(table);
        }
    }
    let line = |(stem, tables)| format!("{stem} {}\n", Vec::from_iter(tables).join(" "));
    tables.into_iter().map(line).collect()
}
