//! A set of labels.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The highest length that a `char` can stand for. It is many times the longest path.
const MAX_BYTES: usize = 0xD7FF;

/// Its names and values lie in one block, which the store and every snapshot share. Before each
/// stands its length, as a `char`. So a shorter value sorts first, and CPU 2 is before CPU 10.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|label| label.0 == name).map(|label| label.1)
    }

    /// Those whose name is kept.
    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Labels {
        match self.iter().all(|label| is_kept(label.0)) {
            true => self.clone(),
            false => self.iter().filter(|label| is_kept(label.0)).collect(),
        }
    }

    pub fn with_prefix(&self, prefix: &str) -> Labels {
        self.iter().map(|(name, value)| ([prefix, name].concat(), value)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || Some((take_part(&mut rest)?, take_part(&mut rest)?)))
    }
}

fn take_part<'a>(text: &mut &'a str) -> Option<&'a str> {
    let mut characters = text.chars();
    let length = characters.next()? as usize;
    let (part, rest) = characters.as_str().split_at_checked(length)?;
    *text = rest;
    Some(part)
}

impl std::fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

/// As a map, by name.
impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, into: S) -> Result<S::Ok, S::Error> {
        BTreeMap::from_iter(self.iter()).serialize(into)
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
        BTreeMap::<String, String>::deserialize(from).map(Labels::from_iter)
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Labels {
        let mut text = String::with_capacity(128);
        for (name, value) in labels {
            for part in [name.as_ref(), value.as_ref()] {
                let length = part.floor_char_boundary(MAX_BYTES);
                text.extend(char::from_u32(length as u32));
                text.push_str(&part[..length]);
            }
        }
        Labels(text.into())
    }
}

impl<V: AsRef<str>, const N: usize> From<[(&'static str, V); N]> for Labels {
    fn from(labels: [(&'static str, V); N]) -> Labels {
        Labels::from_iter(labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_users_text_cannot_end_its_label() {
        let labels = Labels::from([("event", "a\0pod\0b"), ("unit", "")]);
        assert_eq!(Vec::from_iter(labels.iter()), [("event", "a\0pod\0b"), ("unit", "")]);
        let long = Labels::from([("event", &*"é".repeat(MAX_BYTES)), ("unit", "a")]);
        assert_eq!(long.iter().last(), Some(("unit", "a")));
    }

    #[test]
    fn numbers_are_in_order() {
        let core = |package, core| Labels::from([("package", package), ("core", core)]);
        assert!([core("0", "2"), core("0", "10"), core("1", "2")].is_sorted());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_value_comes_back(a in r#"[\\"n\n=,aé]{0,8}"#, b in ".{0,200}") {
            let labels = Labels::from([("a", &a), ("b", &b)]);
            prop_assert_eq!(Vec::from_iter(labels.iter()), [("a", &*a), ("b", &*b)]);
        }
    }
}
