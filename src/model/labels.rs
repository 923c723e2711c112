//! A set of labels.

use std::cmp::Ordering;
use std::sync::Arc;

/// Ends each name and each value. No path has it.
const END: u8 = 0;

/// Its names and values lie in one block, which the store and every snapshot share.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn with_prefix(&self, prefix: &str) -> Labels {
        self.iter().map(|(name, value)| ([prefix, name].concat(), value)).collect()
    }

    /// Whether one is a clone of the other. That is told without reading the text.
    pub fn is_shared_with(&self, other: &Labels) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let (mut ends, mut start) = (memchr::memchr_iter(END, self.0.as_bytes()), 0);
        std::iter::from_fn(move || {
            let (name_end, value_end) = (ends.next()?, ends.next()?);
            let name_start = std::mem::replace(&mut start, value_end + 1);
            Some((&self.0[name_start..name_end], &self.0[name_end + 1..value_end]))
        })
    }
}

impl std::fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Labels {
        let mut text = String::with_capacity(128);
        for (name, value) in labels {
            for part in [name.as_ref(), value.as_ref()] {
                text.extend(part.split(char::from(END)));
                text.push(END.into());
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

/// A shorter value comes first, so that CPU 2 is before CPU 10.
impl Ord for Labels {
    fn cmp(&self, other: &Labels) -> Ordering {
        if self.is_shared_with(other) {
            return Ordering::Equal;
        }
        let [own, other] = [self, other].map(|labels| {
            labels.0.as_bytes().split(|&byte| byte == END).map(|part| (part.len(), part))
        });
        own.cmp(other)
    }
}

impl PartialOrd for Labels {
    fn partial_cmp(&self, other: &Labels) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_users_text_cannot_end_its_label() {
        let labels = Labels::from([("event", "a\0pod\0b"), ("unit", "")]);
        assert_eq!(Vec::from_iter(labels.iter()), [("event", "apodb"), ("unit", "")]);
    }

    #[test]
    fn numbers_are_in_order() {
        let core = |package, core| Labels::from([("package", package), ("core", core)]);
        assert!([core("0", "2"), core("0", "10"), core("1", "2")].is_sorted());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_value_comes_back(a in r#"[\\"n\n=,aé]{0,8}"#, b in "[^\0]{0,8}") {
            let labels = Labels::from([("a", &a), ("b", &b)]);
            prop_assert_eq!(Vec::from_iter(labels.iter()), [("a", &*a), ("b", &*b)]);
        }
    }
}
