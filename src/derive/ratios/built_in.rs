//! The ratios of `data/ratios.txt`.

use super::{Ratio, RatioUnit};
use std::sync::LazyLock;

static ALL: LazyLock<Vec<Ratio>> = LazyLock::new(|| {
    let lines = include_str!("../../../data/ratios.txt").lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| parse(line).unwrap_or_else(|| panic!("data/ratios.txt: {line}"))).collect()
});

fn parse(line: &str) -> Option<Ratio> {
    let words = Vec::from_iter(line.split_whitespace());
    let ([name, unit, part_of, subjects, formula, _rule], prose) = words.split_first_chunk()?;
    let prose = prose.join(" ");
    let (title, meaning) = prose.split_once(": ")?;
    Some(Ratio {
        title: title.to_owned(),
        meaning: Some(meaning.to_owned()),
        unit: if *unit == "-" { RatioUnit::Plain } else { unit.parse().ok()? },
        part_of: (*part_of != "-").then(|| (*part_of).to_owned()),
        is_for_workloads: ["all", "workloads"].iter().position(|word| word == subjects)? == 1,
        is_topdown: formula.ends_with("/topdown_slots"),
        ..Ratio::of_user(name, formula.parse().ok()?)
    })
}

pub fn named(name: &str) -> Option<&'static Ratio> {
    ALL.iter().find(|ratio| ratio.name == name)
}

/// Those that need no other events than `metrics`, which are the `<name>` of each.
pub fn made_of(metrics: &[&str]) -> impl Iterator<Item = &'static Ratio> {
    ALL.iter().filter(|ratio| ratio.formula.names.iter().all(|name| metrics.contains(&&**name)))
}

pub fn all() -> &'static [Ratio] {
    &ALL
}
