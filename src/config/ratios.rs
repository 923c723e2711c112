//! The user's own ratios.

use super::values::Field;
use super::{ConfigError, Place};
use crate::derive::ratios::{self, Ratio};
use crate::model::text::fold;
use crate::model::{Event, Expression, Scope};
use std::sync::Arc;

const MAX_RATIOS: usize = 64;
const MAX_NAME_BYTES: usize = 64;
/// A line of `stat` has these keys beside its figures.
const RESERVED_NAMES: [&str; 10] =
    ["time", "scope", "cgroup", "cpu", "core", "core_type", "l3", "numa_node", "package", "pmu"];

#[derive(Clone, Debug, Default)]
pub struct OwnRatios {
    pub list: Arc<[Ratio]>,
    places: Vec<Place>,
}

impl OwnRatios {
    /// Only the catalogue knows what the `events` of the config are called, so this comes later.
    pub fn check(&self, events: &[(Scope, &Event)]) -> Result<(), ConfigError> {
        self.list.iter().zip(&self.places).try_for_each(|(ratio, &place)| {
            ratios::check_names(ratio, events).map_err(|cause| ConfigError {
                place,
                cause: format!("ratios: {}: {cause}", ratio.name),
            })
        })
    }
}

pub(super) fn read(block: Field) -> Result<OwnRatios, ConfigError> {
    let fields = block.pairs(MAX_RATIOS)?;
    Ok(OwnRatios {
        list: fields.iter().map(|&field| ratio(field)).collect::<Result<_, _>>()?,
        places: fields.iter().map(|field| field.node.place).collect(),
    })
}

fn ratio(field: Field) -> Result<Ratio, ConfigError> {
    let (name, unnamed) = (fold(field.key), Field { key: "ratios", ..field });
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        || name.len() > MAX_NAME_BYTES
    {
        let shown: String = field.key.chars().take(100).collect();
        return Err(unnamed.problem(format!(
            "the name {shown:?} must start with a letter, and have at most {MAX_NAME_BYTES} \
             letters, digits and `_`"
        )));
    }
    if RESERVED_NAMES.contains(&name.as_str()) {
        return Err(unnamed.problem(format!("the name {name:?} is reserved; choose another")));
    }
    let key = format!("ratios: {name}");
    let field = Field { key: &key, ..field };
    if field.is_empty() {
        return Err(field.problem("it has no formula; write one such as `instructions / cycles`"));
    }
    let formula: Expression = field.text()?.parse().map_err(|cause| field.problem(cause))?;
    if formula.names.is_empty() {
        return Err(field.problem("the formula names no event"));
    }
    Ok(Ratio::of_user(&name, formula))
}
