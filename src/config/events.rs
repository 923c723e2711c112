//! The `events` lists.

use super::values::Field;
use super::{ConfigError, Place};
use crate::model::text::snake_case;

const MAX_EVENTS: usize = 1024;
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

#[derive(Clone, Debug, PartialEq)]
pub struct EventRequest {
    pub event: String,
    /// The metric's name, where the user chose it.
    pub name: Option<String>,
    pub place: Place,
}

pub(super) fn read(list: Field) -> Result<Vec<EventEntry>, ConfigError> {
    let entries = list.list(MAX_EVENTS)?.into_iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    let size =
        |entry: &EventEntry| if let EventEntry::Events(events) = entry { events.len() } else { 1 };
    match entries.iter().map(size).sum() {
        ..=MAX_EVENTS => Ok(entries),
        count => Err(list.problem(format!("{count} events are past the limit of {MAX_EVENTS}"))),
    }
}

fn entry(item: Field) -> Result<EventEntry, ConfigError> {
    if item.is_block() {
        let block = item.block(&["event", "name", "group", "set"])?;
        let keys = ["event", "name", "group", "set"].iter().filter(|key| block.get(key).is_some());
        let is_alone = keys.count() == 1;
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
    let (event, name) = if item.is_block() {
        let block = item.block(&["event", "name"])?;
        let event = block.get("event").ok_or_else(|| item.problem("this item names no event"))?;
        (event, block.read("name", metric_name)?)
    } else {
        (item, None)
    };
    if let Ok(number) = event.text()?.parse::<u64>() {
        return Err(event.problem(format!(
            "YAML reads this as a number; write a code in quotes, as \"{number:#x}\""
        )));
    }
    Ok(EventRequest { event: event.text()?.to_owned(), name, place: event.node.place })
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
