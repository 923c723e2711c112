//! Reads of small kernel files, where an absent file means an absent feature.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub fn read_trimmed(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub fn read_parsed<T: FromStr>(path: &Path) -> Option<T> {
    read_trimmed(path)?.parse().ok()
}

/// The names and paths in a directory, sorted.
pub fn entries(dir: &Path) -> Vec<(String, PathBuf)> {
    let listing = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listing.filter_map(|e| Some((e.file_name().into_string().ok()?, e.path()))).collect();
    entries.sort();
    entries
}
