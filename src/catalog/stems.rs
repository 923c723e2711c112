//! Which tables have an event, so that only those are decoded. `build.rs` writes the two indexes.

use super::cpu_type::CPU_TYPES;
use super::data;
use super::native::{Natives, split_prefix};
use crate::model::text::fold;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// For each folded [`stem`], the tables that have it, separated by spaces.
pub struct Index(LazyLock<BTreeMap<&'static str, &'static str>>);

pub static CORE: Index = Index(LazyLock::new(|| read("stems")));
pub static UNCORE: Index = Index(LazyLock::new(|| read("uncore-stems")));

fn read(file: &str) -> BTreeMap<&'static str, &'static str> {
    data::packed(file).leak().lines().filter_map(|line| line.split_once(' ')).collect()
}

/// The event's name without prefix, masks and modifiers.
pub fn stem(text: &str) -> &str {
    split_prefix(text).1.split(['.', ':']).next().unwrap_or_default()
}

impl Index {
    pub fn stems(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }

    pub fn files_with(&self, stem: &str) -> Vec<&'static str> {
        self.0.get(&*fold(stem)).into_iter().flat_map(|files| files.split(' ')).collect()
    }
}

/// The name and the tables of each type of core that has an event with this stem.
pub fn natives_with(stem: &str) -> impl Iterator<Item = (&'static str, Natives)> {
    let files = CORE.files_with(stem);
    let has_one = move |own: &[String]| own.iter().any(|file| files.contains(&&**file));
    let cpus = CPU_TYPES.iter().filter(move |cpu| has_one(&cpu.tables().concat()));
    cpus.map(|cpu| (cpu.name, Natives::of(cpu)))
}
