//! YAML text as a tree whose nodes can be traced back to their lines.

use crate::model::text::fold;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

const MAX_DEPTH: usize = 16;
const TOO_DEEP: &str = "nesting is deeper than the limit";
const MAX_BRACKETS: usize = 2048;
const BRACKETS_PER_TRY: usize = 256;
/// These two limits apply with aliases expanded.
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

/// A node's number in reading order. serde_yaml gives positions only with errors, so its line is
/// found by reading again and failing there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place(usize);

#[derive(Clone, Debug, Default)]
pub struct YamlNode {
    pub place: Place,
    pub value: YamlValue,
}

#[derive(Clone, Debug, Default)]
pub enum YamlValue {
    #[default]
    Null,
    Scalar(String),
    List(Vec<YamlNode>),
    Map(Vec<YamlEntry>),
}

#[derive(Clone, Debug)]
pub struct YamlEntry {
    pub key: String,
    pub key_place: Place,
    pub node: YamlNode,
}

/// The YAML scanner's time grows with the number of open brackets times the length of the text, and
/// it scans everything before our limits apply. So growing prefixes of the text are parsed first,
/// to refuse deep nesting early.
pub fn parse(text: &str) -> Result<YamlNode, serde_yaml::Error> {
    let openers = text.match_indices(['[', '{']).map(|(at, _)| at).enumerate();
    for (count, end) in openers.step_by(BRACKETS_PER_TRY).skip(1) {
        match read(&text[..end], None) {
            Err(error) if error.to_string().contains(TOO_DEEP) => return Err(error),
            _ if count >= MAX_BRACKETS => {
                return Err(de::Error::custom(format!(
                    "opening brackets are past the limit of {MAX_BRACKETS}"
                )));
            }
            _ => {}
        }
    }
    read(text, None)
}

pub fn line_of(text: &str, place: Place) -> Option<usize> {
    Some(read(text, Some(place)).err()?.location()?.line())
}

fn read(text: &str, fail_at: Option<Place>) -> Result<YamlNode, serde_yaml::Error> {
    let progress = ReadProgress { nodes: Cell::new(0), bytes: Cell::new(0), fail_at };
    let mut root = YamlNode::default();
    for document in serde_yaml::Deserializer::from_str(text) {
        let is_second_document = !matches!(root.value, YamlValue::Null);
        let reader =
            NodeReader { progress: &progress, depth: 0, is_second_document, earlier_keys: None };
        let node = reader.deserialize(document)?;
        if !is_second_document {
            root = node;
        }
    }
    Ok(root)
}

struct ReadProgress {
    nodes: Cell<usize>,
    bytes: Cell<usize>,
    fail_at: Option<Place>,
}

#[derive(Clone, Copy)]
struct NodeReader<'a> {
    progress: &'a ReadProgress,
    depth: usize,
    /// Reads a document after the one that holds the config.
    is_second_document: bool,
    /// While a key is read: the earlier keys of its mapping, to find duplicates.
    earlier_keys: Option<&'a HashSet<String>>,
}

impl<'a> NodeReader<'a> {
    fn enter<E: de::Error>(&self, bytes: usize) -> Result<Place, E> {
        let ReadProgress { nodes, bytes: total, fail_at } = self.progress;
        let place = Place(nodes.get());
        nodes.set(place.0 + 1);
        total.set(total.get() + bytes);
        if *fail_at == Some(place) {
            Err(E::custom("here"))
        } else if self.is_second_document {
            Err(E::custom("a second YAML document starts; keep one, without the `---` between"))
        } else if self.depth > MAX_DEPTH {
            Err(E::custom(format!("{TOO_DEEP} of {MAX_DEPTH}")))
        } else if place.0 > MAX_NODES || total.get() > MAX_TEXT_BYTES {
            let mib = MAX_TEXT_BYTES >> 20;
            Err(E::custom(format!("the config expands past {MAX_NODES} values or {mib} MiB")))
        } else {
            Ok(place)
        }
    }

    fn child(&self) -> NodeReader<'a> {
        NodeReader { depth: self.depth + 1, earlier_keys: None, ..*self }
    }
}

impl<'de> DeserializeSeed<'de> for NodeReader<'_> {
    type Value = YamlNode;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<YamlNode, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Scalars are kept as text, so a quoted number is the same as a bare one.
macro_rules! visit_as_text {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<YamlNode, E> {
            self.visit_str(&value.to_string())
        }
    )+};
}

impl<'de> Visitor<'de> for NodeReader<'_> {
    type Value = YamlNode;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value without a `!` tag")
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    visit_as_text!(visit_i128: i128, visit_u128: u128);

    fn visit_none<E: de::Error>(self) -> Result<YamlNode, E> {
        self.visit_unit()
    }

    fn visit_unit<E: de::Error>(self) -> Result<YamlNode, E> {
        Ok(YamlNode {
            place: NodeReader { is_second_document: false, ..self }.enter(0)?,
            value: YamlValue::Null,
        })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<YamlNode, E> {
        let place = self.enter(text.len())?;
        if self.earlier_keys.is_some_and(|keys| keys.contains(&fold(text))) {
            return Err(E::custom(format!("duplicate key {text:?}")));
        }
        Ok(YamlNode { place, value: YamlValue::Scalar(text.to_owned()) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<YamlNode, A::Error> {
        let place = self.enter(0)?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(YamlNode { place, value: YamlValue::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<YamlNode, A::Error> {
        let place = self.enter(0)?;
        let (mut entries, mut merged, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(key) =
            access.next_key_seed(NodeReader { earlier_keys: Some(&keys), ..self.child() })?
        {
            let YamlNode { place: key_place, value: YamlValue::Scalar(key) } = key else {
                return Err(de::Error::custom("a key must be a word"));
            };
            keys.insert(fold(&key));
            let node = access.next_value_seed(self.child())?;
            match node.value {
                YamlValue::List(sources) if key == "<<" => merged.extend(sources),
                _ if key == "<<" => merged.push(node),
                _ => entries.push(YamlEntry { key, key_place, node }),
            }
        }
        for source in merged {
            let YamlValue::Map(inherited) = source.value else {
                return Err(de::Error::custom("`<<` merges blocks of keys only"));
            };
            entries.extend(inherited.into_iter().filter(|entry| keys.insert(fold(&entry.key))));
        }
        Ok(YamlNode { place, value: YamlValue::Map(entries) })
    }
}
