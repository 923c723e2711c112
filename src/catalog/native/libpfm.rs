//! Names in libpfm4's spelling, such as `UOPS_ISSUED:ANY:c=1:i`. `cargo xtask verify` checks the
//! rules here against the library itself.

use super::code::{EDGE, THRESHOLD};
use super::fields::{Modifiers, field};
use super::libpfm_table::{LibpfmEvent, Mask};
use super::perf_json::Register;
use super::{Code, LookupError, Native, listed};
use crate::model::text::{parse_number, same_name};

const DEFAULT_LATENCY: u64 = 3;
const DEFAULT_BUBBLES: u64 = 1;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([':', '.'])
}

/// The event that a name stands for, and the masks and modifiers that come with it.
pub fn find<'a>(
    table: &'a [LibpfmEvent],
    name: &str,
) -> Option<(&'a LibpfmEvent, impl Iterator<Item = &'a str> + use<'a>)> {
    let named = |name: &str| table.iter().find(|event| same_name(&event.name, name));
    let event = named(name)?;
    let mut implied = words(event.alias.as_ref().unwrap_or(&event.name));
    Some((named(implied.next()?)?, implied))
}

pub fn encode(table: &[LibpfmEvent], text: &str) -> Result<Native, LookupError> {
    Ok(Native::new(text, request(table, text)?.code()?))
}

pub fn request<'a>(table: &'a [LibpfmEvent], text: &'a str) -> Result<Request<'a>, LookupError> {
    let mut given = words(text);
    let (event, implied) =
        given.next().and_then(|name| find(table, name)).ok_or(LookupError::NoEvent)?;
    let modifiers = Modifiers::new(&event.name, &event.modifiers);
    let (masks, defaults) = Default::default();
    let mut request = Request { event, masks, defaults, raw_mask: None, modifiers };
    implied.chain(given).try_for_each(|word| request.take(word))?;
    request.check_masks()?;
    Ok(Request { defaults: request.choose_defaults()?, ..request })
}

pub fn with_code(table: &[LibpfmEvent], code: (u64, u64)) -> Vec<Native> {
    let may_match = |event: &&LibpfmEvent| {
        event.config.0 as u8 == code.0 as u8 || event.masks.iter().any(|mask| mask.event.is_some())
    };
    let events = table.iter().filter(may_match);
    let names = events.flat_map(|event| event.with_each_mask().chain([event.name.clone()]));
    let natives = names.filter_map(|name| encode(table, &name).ok());
    natives.filter(|native| native.code.words() == code).collect()
}

pub struct Request<'a> {
    pub event: &'a LibpfmEvent,
    /// With aliases spelled out.
    pub masks: Vec<&'a Mask>,
    /// The default masks of the groups from which none was given.
    pub defaults: Vec<&'a Mask>,
    raw_mask: Option<u64>,
    modifiers: Modifiers<'a>,
}

impl<'a> Request<'a> {
    fn take(&mut self, word: &str) -> Result<(), LookupError> {
        let event = self.event;
        if let Some(mask) = event.masks.iter().find(|mask| same_name(&mask.name, word)) {
            match &mask.alias {
                Some(alias) => words(alias).try_for_each(|word| self.take(word))?,
                None if self.masks.iter().any(|taken| taken.name == mask.name) => {}
                None => self.masks.push(mask),
            }
        } else if let Some(bits) = parse_number(word).filter(|_| event.raw_mask_bits > 0) {
            if bits >> event.raw_mask_bits != 0 {
                let reason =
                    format!("a mask of {} has at most {} bits", event.name, event.raw_mask_bits);
                return Err(LookupError::Rejected(reason));
            }
            if self.raw_mask.replace(bits).is_some() {
                return Err(self.conflict("two numbers"));
            }
        } else if !self.modifiers.take(word)? {
            return Err(LookupError::no_mask(&event.name, word, &event.mask_names()));
        }
        Ok(())
    }

    fn conflict(&self, what: &str) -> LookupError {
        let (name, masks) = (&self.event.name, listed(&self.event.mask_names()));
        LookupError::Conflict(format!("{name} cannot combine {what} as its unit masks{masks}"))
    }

    fn check_masks(&self) -> Result<(), LookupError> {
        if self.raw_mask.is_some() && !self.masks.is_empty() {
            return Err(self.conflict("a number and a name"));
        }
        let bars = |a: &Mask, b: &Mask| {
            let is_renumbered = a.event.zip(b.event).is_some_and(|(a, b)| a != b);
            is_renumbered
                || a.group == b.group && a.alone
                || a.group != b.group && self.event.one_group_only
                || a.bars_group(b.group)
        };
        for (index, later) in self.masks.iter().enumerate() {
            if let Some(other) =
                self.masks[..index].iter().find(|m| bars(m, later) || bars(later, m))
            {
                return Err(self.conflict(&format!("{} and {}", other.name, later.name)));
            }
        }
        Ok(())
    }

    fn choose_defaults(&self) -> Result<Vec<&'a Mask>, LookupError> {
        let event = self.event;
        let mut added = Vec::<&Mask>::new();
        if self.raw_mask.is_some() || event.one_group_only && !self.masks.is_empty() {
            return Ok(added);
        }
        for group in 0..event.groups {
            let mut chosen = self.masks.iter().chain(&added);
            if chosen.any(|mask| mask.group == group || mask.bars_group(group)) {
                continue;
            }
            let members = || event.masks.iter().filter(|mask| mask.group == group);
            let defaults: Vec<_> = members().filter(|mask| mask.default).collect();
            if defaults.is_empty() && event.optional_groups.0 >> group & 1 == 0 {
                let names: Vec<_> = members().map(|mask| mask.name.as_str()).collect();
                let reason = format!("{} needs a unit mask{}", event.name, listed(&names));
                return Err(LookupError::Rejected(reason));
            }
            if event.one_group_only && !defaults.is_empty() {
                return Ok(vec![defaults[0]]);
            }
            added.extend(defaults);
        }
        Ok(added)
    }

    pub fn code(&self) -> Result<Code, LookupError> {
        let Request { event, masks, defaults, modifiers, .. } = self;
        let union = |masks: &[&Mask]| masks.iter().fold(0, |bits, mask| bits | mask.bits.0);
        for given in modifiers.given.iter().filter(|given| field(&given.term).word == 0) {
            self.check_preset(&given.term, event.config.0 & 0xff00 | union(masks))?;
        }
        let mut code = Code {
            config: modifiers.apply(event.config.0),
            config1: 0,
            register: event.register,
            counters: (masks.iter().map(|mask| mask.counters.0).find(|&counters| counters != 0))
                .unwrap_or(event.counters.0),
        };
        if let Some(number) = masks.iter().find_map(|mask| mask.event) {
            code.config = code.config & !0xff | number.0;
        }
        let (bits, raw) = (union(masks) | union(defaults), self.raw_mask.unwrap_or(0));
        match event.register {
            Some(_) => code.config1 = bits | raw,
            None => code.config |= bits | raw << 8,
        }
        if masks.iter().any(|mask| mask.takes_bubbles) {
            // The front-end event's threshold, unless its mask has one.
            let (field, given) = (field("fe_thres"), modifiers.value("fe_thres"));
            match code.config1 & field.mask {
                0 => code.config1 |= field.spread(given.unwrap_or(DEFAULT_BUBBLES)),
                _ => self.check_preset("fe_thres", code.config1)?,
            }
        }
        match (masks.iter().any(|mask| mask.takes_latency), modifiers.value("ldlat")) {
            (true, latency) => {
                code.config1 = latency.unwrap_or(DEFAULT_LATENCY);
                code.register = Some(Register::Latency);
            }
            (false, Some(_)) => {
                return Err(LookupError::Rejected("ldlat goes only with a latency mask".into()));
            }
            (false, None) => {}
        }
        if event.edge_needs_threshold && code.config & EDGE != 0 && code.config & THRESHOLD == 0 {
            return Err(LookupError::Rejected(
                "this CPU detects edges only with c=1 or more".into(),
            ));
        }
        Ok(code)
    }

    /// Fails where a modifier contradicts what a mask has put into `bits`.
    fn check_preset(&self, term: &str, bits: u64) -> Result<(), LookupError> {
        let is_preset = self.masks.iter().any(|mask| mask.presets.split(' ').any(|p| p == term));
        let preset = (bits & field(term).mask) >> field(term).mask.trailing_zeros();
        match is_preset && self.modifiers.value(term).is_some_and(|given| given != preset) {
            true => {
                Err(LookupError::Rejected(format!("its unit mask already sets {term}={preset}")))
            }
            false => Ok(()),
        }
    }
}

impl Mask {
    fn bars_group(&self, group: u32) -> bool {
        self.bars_later_groups && group > self.group
            || self.bars_other_groups && group != 0 && group != self.group
    }
}
