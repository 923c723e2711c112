//! The user's own labels, and the labels by which cgroups are summed.

use super::ConfigError;
use super::values::Field;
use crate::model::Labels;
use crate::model::text::{did_you_mean, same_name};
use crate::model::workload::{LABEL_NAMES, PathRules};

const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_AGGREGATE_LABELS: usize = 32;
/// A cgroup's series has these from elsewhere, and a label cannot stand twice.
const RESERVED_NAMES: [&str; 3] = ["cgroup", "cpu", "group"];
const RESERVED_PREFIXES: [&str; 2] = ["__", "behind_"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AggregateConfig {
    /// Without any, there are no aggregates.
    pub by: Vec<String>,
    pub only: bool,
}

impl AggregateConfig {
    /// The labels of the aggregate to which a cgroup with these belongs.
    pub fn labels_for(&self, of_cgroup: &Labels) -> Option<Labels> {
        // To Prometheus an empty label is the same as none, so the two must be one aggregate.
        let with_value = of_cgroup.iter().filter(|(_, value)| !value.is_empty());
        let shared = with_value.filter(|(name, _)| self.by.iter().any(|own| own == name));
        (!self.by.is_empty()).then(|| shared.collect())
    }
}

/// Also returns the names of the labels.
pub(super) fn read_patterns(list: Field) -> Result<(PathRules, Vec<String>), ConfigError> {
    let items = list.list(MAX_PATTERNS)?;
    let names = items.iter().map(|&item| label_names(item)).collect::<Result<Vec<_>, _>>()?;
    let patterns = Vec::from_iter(items.iter().flat_map(|item| item.text()));
    Ok((PathRules::new(&patterns).map_err(|error| list.problem(error))?, names.concat()))
}

fn label_names(item: Field) -> Result<Vec<String>, ConfigError> {
    let text = item.text()?;
    if text.len() > MAX_PATTERN_BYTES {
        return Err(
            item.problem(format!("this pattern is past the limit of {MAX_PATTERN_BYTES} bytes"))
        );
    }
    let regex = PathRules::compile(text).map_err(|error| {
        // The lines before the last only draw the pattern.
        let message = error.to_string();
        let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        item.problem(format!("{text:?} is not a regular expression: {cause}"))
    })?;
    let names = Vec::from_iter(regex.capture_names().flatten().map(String::from));
    if names.is_empty() {
        let remedy = "name one as in (?<tenant>[^/]+), or use also_include";
        return Err(item.problem(format!("{text:?} has no named capture; {remedy}")));
    }
    for name in &names {
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(
                item.problem(format!("the label {name:?} may hold only A-Z, a-z, 0-9 and _"))
            );
        }
        if RESERVED_NAMES.contains(&&**name)
            || RESERVED_PREFIXES.iter().any(|p| name.starts_with(p))
        {
            return Err(
                item.problem(format!("the label {name:?} is reserved; choose another name"))
            );
        }
    }
    Ok(names)
}

/// `custom` are the labels of `cgroups.labels`.
pub(super) fn read_aggregate(
    field: Field,
    custom: &[String],
) -> Result<AggregateConfig, ConfigError> {
    let block = field.block(&["by", "only"])?;
    let known = || custom.iter().map(String::as_str).chain(LABEL_NAMES);
    let label = |item: Field| {
        let name = item.text()?;
        let found = known().find(|own| *own == name).or(known().find(|own| same_name(own, name)));
        found.map(String::from).ok_or_else(|| {
            let (all, hint) = (Vec::from_iter(known()).join(", "), did_you_mean(name, known()));
            item.problem(format!("{name:?} is not one of the labels {all}{hint}"))
        })
    };
    let by = block.read("by", |list| {
        list.list(MAX_AGGREGATE_LABELS)?.into_iter().map(label).collect::<Result<Vec<_>, _>>()
    })?;
    let only = block.read("only", Field::flag)?.unwrap_or(false);
    if only && by.is_none() {
        return Err(
            field.problem("`only` needs labels to sum by, such as `by: [namespace, workload]`")
        );
    }
    Ok(AggregateConfig { by: by.unwrap_or_default(), only })
}
