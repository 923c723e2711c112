//! Reads typed values from YAML nodes. An error says where in the file the value is.

use super::ConfigError;
use super::document::{YamlEntry, YamlNode, YamlValue};
use crate::model::text::{nearest, same_name};
use std::str::FromStr;
use std::time::Duration;
use strum::VariantNames;

/// A value together with its key, which error messages name.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    pub node: &'a YamlNode,
}

/// A mapping whose keys are all known.
pub struct Block<'a>(&'a [YamlEntry]);

impl<'a> Block<'a> {
    const EMPTY: Block<'static> = Block(&[]);

    /// A key with an empty value is the same as none.
    pub fn get(&self, key: &'a str) -> Option<Field<'a>> {
        let entry = self.0.iter().find(|entry| same_name(&entry.key, key))?;
        Some(Field { key, node: &entry.node }).filter(|field| !field.is_empty())
    }

    /// The block under `key`, which may be left out.
    pub fn section(&self, key: &'a str, valid_keys: &[&str]) -> Result<Block<'a>, ConfigError> {
        self.get(key).map_or(Ok(Block::EMPTY), |field| field.block(valid_keys))
    }

    pub fn read<T>(
        &self,
        key: &'a str,
        read: impl FnOnce(Field<'a>) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.get(key).map(read).transpose()
    }
}

impl<'a> Field<'a> {
    pub fn problem(self, cause: impl std::fmt::Display) -> ConfigError {
        ConfigError { place: self.node.place, cause: format!("{}: {cause}", self.key) }
    }

    pub fn is_empty(self) -> bool {
        match &self.node.value {
            YamlValue::Null => true,
            YamlValue::Scalar(text) => text.trim().is_empty(),
            YamlValue::List(items) => {
                items.iter().all(|item| matches!(item.value, YamlValue::Null))
            }
            YamlValue::Map(entries) => entries.is_empty(),
        }
    }

    pub fn is_block(self) -> bool {
        matches!(self.node.value, YamlValue::Map(_))
    }

    /// As in `{a, b}`: several keys, and no value.
    pub fn is_list_in_braces(self) -> bool {
        matches!(&self.node.value, YamlValue::Map(entries) if entries.len() > 1
            && entries.iter().all(|entry| matches!(entry.node.value, YamlValue::Null)))
    }

    pub fn block(self, valid_keys: &[&str]) -> Result<Block<'a>, ConfigError> {
        let entries = match &self.node.value {
            YamlValue::Map(entries) => entries,
            _ if self.is_empty() => return Ok(Block::EMPTY),
            _ => return Err(self.problem(format!("expected the keys {}", valid_keys.join(", ")))),
        };
        let is_known = |entry: &&YamlEntry| valid_keys.iter().any(|key| same_name(key, &entry.key));
        let Some(YamlEntry { key, key_place, .. }) = entries.iter().find(|entry| !is_known(entry))
        else {
            return Ok(Block(entries));
        };
        let key: String = key.chars().take(100).collect();
        let nearest = nearest(&key, 0.0, valid_keys.iter().copied())[0];
        let valid = valid_keys.join(", ");
        let cause =
            format!("unknown key {key:?}; the nearest is {nearest:?} (valid here: {valid})");
        Err(ConfigError { place: *key_place, cause })
    }

    /// The items of a list. A lone value is a list of one.
    pub fn list(self, limit: usize) -> Result<Vec<Field<'a>>, ConfigError> {
        let items = match &self.node.value {
            YamlValue::List(items) => items.as_slice(),
            _ => std::slice::from_ref(self.node),
        };
        self.at_most(items.len(), limit)?;
        let items = items.iter().filter(|item| !matches!(item.value, YamlValue::Null));
        Ok(items.map(|node| Field { node, ..self }).collect())
    }

    /// The values of a block whose keys are the user's own.
    pub fn pairs(self, limit: usize) -> Result<Vec<Field<'a>>, ConfigError> {
        let YamlValue::Map(entries) = &self.node.value else {
            return Err(self.problem("expected lines of the form `name: value`"));
        };
        self.at_most(entries.len(), limit)?;
        Ok(entries.iter().map(|entry| Field { key: &entry.key, node: &entry.node }).collect())
    }

    fn at_most(self, count: usize, limit: usize) -> Result<(), ConfigError> {
        let past = || self.problem(format!("{count} items are past the limit of {limit}"));
        (count <= limit).then_some(()).ok_or_else(past)
    }

    pub fn text(self) -> Result<&'a str, ConfigError> {
        match &self.node.value {
            YamlValue::Scalar(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.problem("this value is not UTF-8; save the file as UTF-8"))
            }
            YamlValue::Scalar(text) => Ok(text.trim()),
            _ => Err(self.problem("expected one value, not a list or a block")),
        }
    }

    /// Reads the text in lower case; `expected` completes "is not ...".
    fn parsed<T>(
        self,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, ConfigError> {
        let text = self.text()?;
        parse(&text.to_lowercase())
            .ok_or_else(|| self.problem(format!("{text:?} is not {expected}")))
    }

    pub fn flag(self) -> Result<bool, ConfigError> {
        self.parsed("true or false", |text| match text {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
    }

    pub fn positive(self) -> Result<usize, ConfigError> {
        self.parsed("a whole number above 0", |text| text.parse().ok().filter(|&n| n > 0))
    }

    pub fn count(self) -> Result<usize, ConfigError> {
        self.parsed("a whole number", |text| text.parse().ok())
    }

    pub fn duration(self) -> Result<Duration, ConfigError> {
        let expected = "a duration with a unit, such as 100ms or 5m";
        self.parsed(expected, |text| humantime::parse_duration(text).ok())
    }

    /// A bare number could be meant as a percentage or as a part of 1. Helm turns `off` into `false`.
    pub fn budget(self) -> Result<Option<f64>, ConfigError> {
        if matches!(self.flag(), Ok(false)) {
            return Ok(None);
        }
        self.parsed("a percentage from 0.01% to 100%, with its sign, or off", |text| {
            let percent = text.strip_suffix('%')?.trim_end().parse::<f64>().ok();
            Some(Some(percent.filter(|percent| (0.01..=100.0).contains(percent))? / 100.0))
        })
    }

    pub fn one_of<T: Copy>(self, choices: &[(impl AsRef<str>, T)]) -> Result<T, ConfigError> {
        let names = Vec::from_iter(choices.iter().map(|choice| choice.0.as_ref()));
        self.parsed(&format!("one of {}", names.join(", ")), |text| {
            Some(choices[names.iter().position(|name| name.eq_ignore_ascii_case(text))?].1)
        })
    }

    pub fn choice<T: FromStr + VariantNames>(self) -> Result<T, ConfigError> {
        self.parsed(&format!("one of {}", T::VARIANTS.join(", ")), |text| text.parse().ok())
    }
}
