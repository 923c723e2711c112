//! Applies the modifiers that change a core event's code, such as `:c1` and `:u0xfc`.

use super::modifiers::Field;
use crate::catalog::counters::is_metric;
use crate::catalog::native::Layout;
use crate::catalog::resolve::Found;
use crate::catalog::{Catalog, Core};
use crate::model::{Attr, PmuClass, State, TYPE_CACHE, TYPE_HARDWARE, Target};

#[derive(Debug)]
pub struct Setting {
    /// As it was written.
    pub word: String,
    pub field: Field,
    pub value: u64,
}

impl Setting {
    pub fn new(word: &str, field: Field, value: u64) -> Setting {
        Setting { word: word.to_owned(), field, value }
    }

    /// Replaces `bits` bits of `word`, from `shift` on.
    fn write(&self, word: &mut u64, shift: u32, bits: u32) -> Result<(), String> {
        let most = u64::MAX >> (64 - bits);
        if self.value > most {
            return Err(format!("the number in :{} is at most {most:#x}", self.word));
        }
        *word = *word & !(most << shift) | self.value << shift;
        Ok(())
    }

    fn apply(&self, core: &Core, attr: &mut Attr) -> Result<(), String> {
        let (layout, word, cpu) = (core.natives.layout, &self.word, core.cpu_type.name);
        let is_intel = layout == Layout::Intel;
        let is_x86 = is_intel || layout == Layout::Amd;
        let [config, config1, ..] = &mut attr.config;
        // A fixed counter's own event has the number 0.
        let is_fixed = is_intel && (is_metric(*config) || *config & 0xff == 0 && *config <= 0x700);
        if is_fixed && self.field != Field::AnyThread {
            return Err(format!("this event has a fixed counter, which cannot apply :{word}"));
        }
        let has_register = || is_intel && core.natives.has_register(*config);
        let request_bits =
            if ["nehalem", "westmere"].iter().any(|old| cpu.starts_with(old)) { 8 } else { 16 };
        match self.field {
            Field::UnitMask if is_x86 => self.write(config, 8, 8),
            Field::Edge if is_x86 => self.write(config, 18, 1),
            Field::Invert if is_x86 => self.write(config, 23, 1),
            Field::Threshold if is_x86 => self.write(config, 24, 8),
            // The cores with top-down metrics no longer have this bit.
            Field::AnyThread if is_intel && (self.value == 0 || !core.has_metrics()) => {
                self.write(config, 21, 1)
            }
            Field::InTransaction if is_intel => self.write(config, 32, 1),
            Field::NotAborted if is_intel => self.write(config, 33, 1),
            Field::Equal if is_intel && core.natives.has_later_fields() => {
                self.write(config, 36, 1)
            }
            Field::Config1 if layout == Layout::Arm || has_register() => self.write(config1, 0, 64),
            Field::Request if has_register() => self.write(config1, 0, request_bits),
            Field::Response if has_register() => {
                self.write(config1, request_bits, 64 - request_bits)
            }
            Field::Config1 | Field::Request | Field::Response => Err(format!(
                "this event has no second register on {cpu}, so :{word} would be ignored"
            )),
            _ => Err(format!("the cores of {cpu} have nothing that :{word} could set")),
        }
    }
}

impl Catalog {
    pub(in crate::catalog) fn apply_settings(
        &self,
        settings: &[Setting],
        found: &mut Found,
    ) -> Result<(), String> {
        let Some(first) = settings.first() else { return Ok(()) };
        let is_generic = |target: &Target| {
            let kinds = [TYPE_HARDWARE, TYPE_CACHE];
            target.encoding.iter().any(|encoding| kinds.contains(&encoding.terms[0].attr.kind))
        };
        if found.targets.iter().any(|target| target.class != PmuClass::Core || is_generic(target))
            || self.portable_or_generic(&found.name).is_some()
        {
            let (name, word) = (&found.name, &first.word);
            return Err(format!(":{word} is for a core's native events, and {name} is not one"));
        }
        let spelled: String = settings.iter().map(|setting| format!(":{}", setting.word)).collect();
        found.name += &spelled;
        found.description = format!("The event {}", found.name);
        for target in &mut found.targets {
            let core = self.cores.iter().find(|core| core.name == target.pmu);
            let (Some(core), Ok(mut encoding)) = (core, target.encoding.clone()) else { continue };
            let term = &mut encoding.terms[0];
            term.native += &spelled;
            *target = match settings.iter().try_for_each(|s| s.apply(core, &mut term.attr)) {
                // The new code may have bits that this host's kernel would drop.
                Ok(()) => core.target(Ok(encoding)),
                Err(why) => {
                    Target { is_misused: true, ..core.target(Err(State::unsupported(why))) }
                }
            };
        }
        Ok(())
    }
}
