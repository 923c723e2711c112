//! Applies the modifiers that change a core event's code, such as `:c1` and `:u0xfc`.

use crate::catalog::counters::is_metric;
use crate::catalog::modifiers::{self, Setting};
use crate::catalog::native::{Layout, field};
use crate::catalog::resolve::Found;
use crate::catalog::stems::stem;
use crate::catalog::{Catalog, Core};
use crate::host::Format;
use crate::model::text::fold;
use crate::model::{Attr, PmuClass, State, TYPE_CACHE, TYPE_HARDWARE, Target};

/// Fails where no CPU could count `head` with them.
pub fn check_settings(head: &str, settings: &[Setting]) -> Result<(), String> {
    let name = fold(stem(head));
    let has = |term| settings.iter().any(|setting| setting.term == term);
    let is_blank = name.starts_with("offcore_response_") && name.ends_with("_options");
    if is_blank && !has("config1") && !(has("request") && has("response")) {
        return Err(format!("{head} counts nothing without both :MATCH0= and :MATCH1="));
    }
    modifiers::check(settings)
}

fn apply(
    Setting { word, term, value }: &Setting,
    core: &Core,
    attr: &mut Attr,
) -> Result<(), String> {
    let (layout, cpu, config) = (core.natives.layout, core.cpu_type.name, attr.config[0]);
    let is_intel = layout == Layout::Intel;
    // A fixed counter's own event has the number 0.
    if is_intel && (is_metric(config) || config & 0xff == 0 && config <= 0x700) && term != "t" {
        return Err(format!("this event has a fixed counter, which cannot apply :{word}"));
    }
    let exists = match term.as_str() {
        "umask" | "e" | "i" | "c" => is_intel || layout == Layout::Amd,
        // The cores with top-down metrics no longer have this bit.
        "t" => is_intel && (*value == 0 || !core.has_metrics()),
        "intx" | "intxcp" => is_intel,
        "eq" => is_intel && core.natives.has_later_fields(),
        "config1" if layout == Layout::Arm => true,
        _ => is_intel && core.natives.has_register(config),
    };
    let has_short_request = ["nehalem", "westmere"].iter().any(|old| cpu.starts_with(old));
    let format = match term.as_str() {
        "request" if has_short_request => Format { word: 1, mask: 0xff },
        "response" if has_short_request => Format { word: 1, mask: !0xff },
        term => field(term),
    };
    match format.word {
        _ if exists => (format.write(attr, *value))
            .map_err(|most| format!("the number in :{word} is at most {most:#x}")),
        0 => Err(format!("the cores of {cpu} have nothing that :{word} could set")),
        _ => {
            Err(format!("this event has no second register on {cpu}, so :{word} would be ignored"))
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
            *target = match settings.iter().try_for_each(|s| apply(s, core, &mut term.attr)) {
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
