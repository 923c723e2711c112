//! The `events` lists.

use super::values::Field;
use super::{ConfigError, Place};
use crate::model::perf_group;
use crate::model::text::snake_case;

const MAX_EVENTS: usize = 1024;
const MAX_CHOICES: usize = 32;
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum EventEntry {
    /// One event, or the events of a `group`, which are always counted at the same time.
    Events(Vec<EventRequest>),
    Set {
        name: String,
        place: Place,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventRequest {
    /// With `first_of`, this only names the entry in messages.
    pub event: String,
    /// Events or sums, of which the first that the CPU has is counted. It comes with a `name`.
    pub first_of: Vec<String>,
    /// The metric's name, where the user chose it.
    pub name: Option<String>,
    pub place: Place,
}

pub(super) fn read(list: Field) -> Result<Vec<EventEntry>, ConfigError> {
    let entries = list.list(MAX_EVENTS)?.into_iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    let size = |entry: &EventEntry| match entry {
        EventEntry::Events(events) => events.iter().map(|e| e.first_of.len().max(1)).sum(),
        EventEntry::Set { .. } => 1,
    };
    match entries.iter().map(size).sum() {
        ..=MAX_EVENTS => Ok(entries),
        count => Err(list.problem(format!("{count} events are past the limit of {MAX_EVENTS}"))),
    }
}

fn entry(item: Field) -> Result<EventEntry, ConfigError> {
    const KEYS: [&str; 5] = ["event", "name", "first_of", "group", "set"];
    if let Some(members) = item.text().ok().and_then(perf_group) {
        let members = members.map_err(|cause| item.problem(cause))?;
        let place = item.node.place;
        let request = |event| EventRequest { event, first_of: Vec::new(), name: None, place };
        return Ok(EventEntry::Events(members.into_iter().map(request).collect()));
    } else if item.is_list_in_braces() {
        return Err(item.problem(
            "YAML reads {a, b} as a block; put perf's group in quotes, or write {group: [a, b]}",
        ));
    } else if item.is_block() {
        let block = item.block(&KEYS)?;
        let is_alone = KEYS.iter().filter(|key| block.get(key).is_some()).count() == 1;
        match (block.get("group"), block.get("set")) {
            (Some(members), _) if is_alone => {
                let requests = members.list(MAX_EVENTS)?.into_iter().map(request);
                return requests.collect::<Result<_, _>>().map(EventEntry::Events);
            }
            (_, Some(set)) if is_alone => {
                return Ok(EventEntry::Set { name: set.text()?.to_owned(), place: set.node.place });
            }
            (Some(_), _) => {
                return Err(
                    item.problem("`group` stands alone; put `event` and `name` in its list")
                );
            }
            (_, Some(_)) => return Err(item.problem("`set` stands alone")),
            (None, None) => {}
        }
    }
    Ok(EventEntry::Events(vec![request(item)?]))
}

fn request(item: Field) -> Result<EventRequest, ConfigError> {
    let (event, choices, name) = if item.is_block() {
        let block = item.block(&["event", "name", "first_of"])?;
        (block.get("event"), block.get("first_of"), block.read("name", metric_name)?)
    } else {
        (Some(item), None, None)
    };
    match (event, choices) {
        (Some(event), None) => {
            let place = event.node.place;
            Ok(EventRequest { event: event_text(event)?, first_of: Vec::new(), name, place })
        }
        (None, Some(choices)) if name.is_some() => {
            let first_of = choices.list(MAX_CHOICES)?.into_iter().map(event_text);
            let first_of = first_of.collect::<Result<Vec<_>, _>>()?;
            Ok(EventRequest {
                event: first_of.join(" or "),
                first_of,
                name,
                place: choices.node.place,
            })
        }
        (None, Some(choices)) => {
            Err(choices.problem("it needs a `name` beside it, for its metric"))
        }
        (Some(_), Some(choices)) => {
            Err(choices.problem("it takes the place of `event`; leave one out"))
        }
        (None, None) => Err(item.problem("this item names no event")),
    }
}

fn event_text(event: Field) -> Result<String, ConfigError> {
    match event.text()?.parse::<u64>() {
        Ok(number) => Err(event.problem(format!(
            "YAML reads this as a number; write a code in quotes, as \"{number:#x}\""
        ))),
        Err(_) => Ok(event.text()?.to_owned()),
    }
}

fn metric_name(field: Field) -> Result<String, ConfigError> {
    let text = field.text()?;
    let name = snake_case(text);
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || name.is_empty() || name.len() > MAX_NAME_BYTES {
        Err(field
            .problem(format!("{text:?} must be 1 to {MAX_NAME_BYTES} letters, digits and `_`")))
    } else if name.ends_with("_total") {
        Err(field.problem(format!("leave `_total` off {text:?}; the exporter adds it")))
    } else {
        Ok(name)
    }
}
