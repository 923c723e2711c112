//! What other tools' spellings need to know of the native tables.

use super::modifiers::Modifiers;
use super::perf_json::PerfEvent;
use super::{Code, Events, Layout, LookupError, Native, Natives, libpfm, perf};
use crate::model::text::same_name;

/// The bits of `config` for `Equal` and the second unit mask, which came with the same cores.
const LATER_FIELDS: u64 = 1 << 36 | 0xff << 40;

impl Natives {
    fn perf_events(&self) -> impl Iterator<Item = &PerfEvent> {
        let tables = self.tables.iter().filter(|table| table.libpfm_pmu().is_none());
        tables.flat_map(|table| match self.events(table) {
            Events::Perf(events) => &events[..],
            Events::Libpfm(_) => &[],
        })
    }

    /// The vendor's `EVENT.MASK` for `EVENT_MASK`, or its `EVENT` without a mask.
    pub fn with_underscore(&self, name: &str) -> Option<Native> {
        let is_it = |event: &&PerfEvent| {
            event.name.len() == name.len() && same_name(&event.name.replacen('.', "_", 1), name)
        };
        self.perf_events().find(is_it).map(perf::native)
    }

    /// The masks that any of the tables has for `event`.
    pub fn masks_of(&self, event: &str) -> Vec<String> {
        let masks = self.tables.iter().flat_map(|table| match self.events(table) {
            Events::Perf(events) => perf::masks(events, event),
            Events::Libpfm(events) => {
                libpfm::find(events, event).map(|(event, _)| event.mask_names()).unwrap_or_default()
            }
        });
        masks.map(str::to_owned).collect()
    }

    /// `modifiers` are separated by `:`.
    pub fn modified(&self, mut native: Native, modifiers: &str) -> Result<Native, LookupError> {
        let allowed = match self.layout {
            Layout::Intel => "c i e t",
            Layout::Amd => "c i e",
            Layout::Netburst | Layout::Arm => "",
        };
        let name = native.name.clone();
        let mut given = Modifiers::new(&name, allowed);
        for word in modifiers.split(':').filter(|word| !word.is_empty()) {
            if !given.take(word)? {
                return Err(LookupError::no_mask(&name, word, &[]));
            }
        }
        native.name += &given.spelled();
        native.code.config = given.apply(native.code.config);
        native.description.take_if(|_| !modifiers.is_empty());
        Ok(native)
    }

    /// Adds to a bare code the register that its `config1` goes to.
    pub fn with_constraints(&self, code: Code) -> Code {
        Code { register: self.constraints(code.config).1.filter(|_| code.config1 != 0), ..code }
    }

    /// Whether the kernel passes `config1` on for an Intel event.
    pub fn has_register(&self, config: u64) -> bool {
        // The tables list an offcore event under the first of its two codes.
        let first = match config & 0xffff {
            0x1bb | 0x2b7 => 0x1b7,
            0x12b => 0x12a,
            other => other,
        };
        self.constraints(config).1.is_some()
            || self.perf_events().any(|e| e.config.0 & 0xffff == first && e.register.is_some())
    }

    pub fn has_later_fields(&self) -> bool {
        self.perf_events().any(|event| event.config.0 & LATER_FIELDS != 0)
    }
}
