//! Writes PromQL, in which a user's text stays text.

use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// A condition on one label.
#[derive(Clone, Debug, PartialEq)]
pub struct Matcher {
    pub label: String,
    operator: &'static str,
    /// In its quotes.
    value: String,
}

const OPERATORS: [&str; 4] = ["=~", "!~", "!=", "="];

impl Matcher {
    fn new(label: &str, operator: &'static str, value: &str) -> Matcher {
        Matcher { label: label.into(), operator, value: quoted(value) }
    }

    pub fn is(label: &str, value: &str) -> Matcher {
        Matcher::new(label, "=", value)
    }

    pub fn is_not(label: &str, value: &str) -> Matcher {
        Matcher::new(label, "!=", value)
    }

    pub fn fits(label: &str, pattern: &str) -> Matcher {
        Matcher::new(label, "=~", pattern)
    }

    /// A server looks these up, where it would try a pattern on every value.
    pub fn is_one_of<'a>(label: &str, values: impl IntoIterator<Item = &'a str>) -> Matcher {
        match Vec::from_iter(BTreeSet::from_iter(values))[..] {
            [only] => Matcher::is(label, only),
            ref all => {
                Matcher::fits(label, &Vec::from_iter(all.iter().map(|v| escaped(v))).join("|"))
            }
        }
    }

    /// Such as `{cluster="eu", env=~"prod.*"}`. The braces and, as a shell leaves it, the quotes
    /// may be missing.
    pub fn parse_list(text: &str) -> Result<Vec<Matcher>, String> {
        static MATCHER: LazyLock<Regex> = LazyLock::new(|| {
            let value = r#""(?:[^"\\\n]|\\.)*"|'[^']*'|[^,"'{}]*?"#;
            let pattern =
                format!(r"^ *([a-zA-Z_][a-zA-Z0-9_.]*) *(=~|!~|!=|=) *({value}) *(?:,|$)");
            Regex::new(&pattern).expect("it is valid")
        });
        let wrong = || r#"write labels such as cluster="eu",env=~"prod.*""#.to_owned();
        let text = text.trim();
        let mut rest = text.strip_prefix('{').and_then(|t| t.strip_suffix('}')).unwrap_or(text);
        let mut matchers = Vec::new();
        while matchers.is_empty() || !rest.trim().is_empty() {
            let (whole, [label, operator, value]) =
                MATCHER.captures(rest).ok_or_else(wrong)?.extract();
            let operator =
                OPERATORS.into_iter().find(|known| *known == operator).ok_or_else(wrong)?;
            matchers.push(match value.starts_with('"') {
                true => Matcher { label: label.into(), operator, value: value.into() },
                false => Matcher::new(label, operator, value.trim_matches('\'')),
            });
            rest = &rest[whole.len()..];
        }
        Ok(matchers)
    }
}

/// JSON's escapes are PromQL's too, but that takes the replacement character for a fault.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{fffd}', r"\ufffd")
}

/// With more escapes than these, Prometheus 2 would no longer see a list of values.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

/// Only a server that has names with dots takes them in quotes.
fn label_name(name: &str) -> String {
    if name.contains('.') { quoted(name) } else { name.to_owned() }
}

pub fn selector<'a>(matchers: impl IntoIterator<Item = &'a Matcher>) -> String {
    let spell = |m: &Matcher| format!("{}{}{}", label_name(&m.label), m.operator, m.value);
    format!("{{{}}}", Vec::from_iter(matchers.into_iter().map(spell)).join(","))
}

pub fn label_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("({})", Vec::from_iter(names.into_iter().map(label_name)).join(","))
}

pub fn duration(seconds: f64) -> String {
    match (seconds * 1000.0).ceil().max(1.0) as u64 {
        milliseconds if milliseconds % 1000 == 0 => format!("{}s", milliseconds / 1000),
        milliseconds => format!("{milliseconds}ms"),
    }
}

/// Of those that have the same labels, the first.
pub fn either(expressions: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(expressions).join(" or "))
}

/// All of them, even where they have the same labels.
pub fn side_by_side(expressions: impl IntoIterator<Item = String>) -> String {
    let numbered =
        |(n, expression)| format!(r#"label_replace({expression},"pmu_term","{n}","","")"#);
    either(expressions.into_iter().enumerate().map(numbered))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_read_with_or_without_quotes_and_nothing_else_is() {
        let spelled = |text| Matcher::parse_list(text).map(|all| selector(&all)).ok();
        for text in [r#"{a="x,y", b!~"\\d"}"#, r#" a = 'x,y',b!~\d, "#] {
            assert_eq!(spelled(text).as_deref(), Some(r#"{a="x,y",b!~"\\d"}"#), "{text}");
        }
        assert_eq!(spelled("k8s.node.name=a b").unwrap(), r#"{"k8s.node.name"="a b"}"#);
        for text in
            ["", "{}", "eu", "up{a=\"b\"}", r#"a="b"} or up{a="b""#, r#"a="b\""#, "a=b}[1m]"]
        {
            assert_eq!(spelled(text), None, "{text}");
        }
    }

    #[test]
    fn a_name_is_neither_a_pattern_nor_the_end_of_its_quotes() {
        let names = Matcher::is_one_of("pod", ["a.b-c", "\"} or \\\n\u{fffd}"]);
        assert_eq!(selector([&names]), r#"{pod=~"\"\\} or \\\\\n\ufffd|a\\.b-c"}"#);
    }
}
