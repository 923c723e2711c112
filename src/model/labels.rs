//! A set of labels.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

/// It is kept as Prometheus writes it, `a="x",b="y"`, and shared by the store and every snapshot.
/// So a scrape copies the text of a cgroup's labels, and does not build it again for each series.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

impl Labels {
    pub fn text(&self) -> &str {
        &self.0
    }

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

    pub fn iter(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let mut rest = self.text();
        std::iter::from_fn(move || {
            let (name, quoted) = rest.split_once("=\"")?;
            let (value, after) = unescape_to_quote(quoted)?;
            rest = after.trim_start_matches(',');
            Some((name, value))
        })
    }
}

/// The value, and what follows its closing quote.
fn unescape_to_quote(mut text: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut value = Cow::Borrowed("");
    loop {
        let (plain, rest) = text.split_at(text.bytes().position(|b| b == b'"' || b == b'\\')?);
        value += plain;
        let Some(escaped) = rest.strip_prefix('\\') else { return Some((value, &rest[1..])) };
        value += if escaped.starts_with('n') { "\n" } else { &escaped[..1] };
        text = &escaped[1..];
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(labels: I) -> Labels {
        let mut text = String::with_capacity(128);
        for (name, value) in labels {
            text.extend([if text.is_empty() { "" } else { "," }, name.as_ref(), "=\""]);
            for character in value.as_ref().chars() {
                if matches!(character, '\\' | '"' | '\n') {
                    text.push('\\');
                }
                text.push(if character == '\n' { 'n' } else { character });
            }
            text.push('"');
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
            labels.0.as_bytes().split(|&byte| byte == b'"').map(|part| (part.len(), part))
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
        let labels = Labels::from([("cgroup", "a\\x2d\",pod=\"b\n"), ("unit", "")]);
        assert_eq!(labels.text(), r#"cgroup="a\\x2d\",pod=\"b\n",unit="""#);
    }

    #[test]
    fn numbers_are_in_order() {
        let core = |package, core| Labels::from([("package", package), ("core", core)]);
        assert!([core("0", "2"), core("0", "10"), core("1", "2")].is_sorted());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_value_comes_back(a in r#"[\\"n\n=,aé]{0,8}"#, b in ".{0,8}") {
            let labels = Labels::from([("a", &a), ("b", &b)]);
            prop_assert_eq!(Vec::from_iter(labels.iter()), [("a", a.into()), ("b", b.into())]);
        }
    }
}
