//! The top-level modules form layers: none imports another that leads back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// For each top-level module, the others that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first segment of each path at the start of `text`: `a::b` gives `a`, and `{a::{b, c}, d}`
/// gives `a` and `d`.
fn first_segments(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![first_word(text)];
    }
    let (mut segments, mut depth) = (Vec::new(), 0);
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (character, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => segments.push(first_word(&text[at + 1..])),
            _ => {}
        }
    }
    segments
}

/// What a file names directly under the crate's root. Its module is `depth` levels below the root.
fn names_under_root(source: &str, depth: usize) -> BTreeSet<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| code.split(root).skip(1));
    paths.flat_map(first_segments).map(str::to_owned).collect()
}

/// Tests and their fixtures may import anything.
fn is_product_code(path: &Path) -> bool {
    let name = path.file_stem().unwrap().to_str().unwrap();
    let is_rust = path.is_dir() || path.extension().is_some_and(|extension| extension == "rs");
    is_rust && !name.ends_with("tests") && !["testing", "lib", "main"].contains(&name)
}

fn names_in(path: &Path, depth: usize) -> BTreeSet<String> {
    if path.is_file() {
        let depth = depth - usize::from(path.ends_with("mod.rs"));
        return names_under_root(&fs::read_to_string(path).unwrap(), depth);
    }
    let children = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    children.filter(|path| is_product_code(path)).flat_map(|c| names_in(&c, depth + 1)).collect()
}

fn read_imports(src: &Path) -> Imports {
    let mut imports = Imports::new();
    let paths = fs::read_dir(src).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| is_product_code(path)) {
        let module = path.file_stem().unwrap().to_str().unwrap();
        let others = names_in(&path, 1).into_iter().filter(|name| name != module);
        imports.entry(module.to_owned()).or_default().extend(others);
    }
    imports
}

/// Removes modules that import nothing or that nothing imports, until only cycles are left.
fn modules_in_cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|names| names.retain(|name| before.contains_key(name)));
        let is_imported = |module: &String| before.values().any(|names| names.contains(module));
        imports.retain(|module, names| !names.is_empty() && is_imported(module));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn the_modules_have_no_cycle() {
    let imports = read_imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(imports["cli"].contains("app"), "the sources were not understood: {imports:?}");
    let cycles = modules_in_cycles(imports);
    assert!(cycles.is_empty(), "these modules import each other: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_however_it_is_spelt() {
    let src = tempfile::TempDir::new().unwrap();
    for (file, code) in [
        ("a.rs", "use crate::{\n    leaf::{x, top},\n    b::Y,\n};"),
        ("b/mod.rs", "fn f() { super::c::g() }"),
        ("c/deep/file.rs", "use super::super::super::a;"),
        ("leaf/mod.rs", "// Called by crate::a.\n#[cfg(test)]\nmod tests { use crate::a; }"),
        ("leaf/tests.rs", "use crate::a;"),
        ("top.rs", "use crate::a::Z;"),
    ] {
        let file = src.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, code).unwrap();
    }
    let cycles = modules_in_cycles(read_imports(src.path()));
    assert_eq!(Vec::from_iter(cycles.keys()), ["a", "b", "c"]);
}
