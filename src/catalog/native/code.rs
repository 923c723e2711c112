//! A native event's facts, and a description composed from them.

use super::perf_json::{FIRST_FIXED, Register};
use crate::host::{AMD, CpuId, HYGON};
use crate::model::{Attr, CpuList};
use std::fmt;

pub const EDGE: u64 = 1 << 18;
pub const THRESHOLD: u64 = 0xff << 24;
/// User, kernel, interrupt and enable: the kernel sets these itself.
const CONTROL_BITS: u64 = 0x53 << 16;

/// How the bits of `config` are laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Intel,
    Netburst,
    Amd,
    Arm,
}

impl Layout {
    pub fn of(id: &CpuId) -> Layout {
        match id {
            CpuId::Arm { .. } => Layout::Arm,
            CpuId::X86 { vendor, .. } if vendor == AMD || vendor == HYGON => Layout::Amd,
            CpuId::X86 { family: 15, .. } => Layout::Netburst,
            CpuId::X86 { .. } => Layout::Intel,
        }
    }

    pub fn without_control_bits(self, config: u64) -> u64 {
        if matches!(self, Layout::Intel | Layout::Amd) { config & !CONTROL_BITS } else { config }
    }

    /// The number that a vendor's manual files the event under.
    pub fn event_number(self, config: u64) -> u64 {
        match self {
            Layout::Intel => config & 0xff,
            Layout::Amd => config & 0xff | (config >> 32 & 0xf) << 8,
            Layout::Netburst => config >> 57 & 0x3f,
            Layout::Arm => config & 0xffff,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Code {
    pub config: u64,
    pub config1: u64,
    pub register: Option<Register>,
    /// A bit for each counter that may count it; 0 where any may.
    pub counters: u64,
}

impl fmt::Display for Code {
    /// As `resolve` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.config)?;
        if self.config1 == 0 { Ok(()) } else { write!(f, ":{:#x}", self.config1) }
    }
}

impl Code {
    pub fn of(attr: &Attr) -> Code {
        Code { config: attr.config[0], config1: attr.config[1], ..Default::default() }
    }

    pub fn words(&self) -> (u64, u64) {
        (self.config, self.config1)
    }

    /// Why counting this does not give what its name says.
    pub fn departure(&self) -> Option<String> {
        let reason = "the hardware follows a random sample of accesses, and so counts a fraction";
        (self.register == Some(Register::Latency)).then(|| reason.to_owned())
    }

    pub fn describe(&self, layout: Layout) -> String {
        let Code { config, config1, .. } = *self;
        let mut facts = vec![format!("Event {:#x}", layout.event_number(config))];
        let mask = match layout {
            Layout::Intel | Layout::Amd => config >> 8 & 0xff | (config >> 40 & 0xff) << 8,
            Layout::Netburst => config >> 41 & 0xffff,
            Layout::Arm => 0,
        };
        facts.extend((mask != 0).then(|| format!("unit mask {mask:#x}")));
        if matches!(layout, Layout::Intel | Layout::Amd) {
            facts.extend(x86_filters(config));
        }
        facts.extend(self.register.map(|register| match register {
            Register::Offcore => format!("offcore response {config1:#x}"),
            Register::Latency => format!("latency above {config1} cycles"),
            Register::Frontend => format!("front-end filter {config1:#x}"),
        }));
        for (kind, first) in [("general", 0), ("fixed", FIRST_FIXED)] {
            let list: CpuList = (0..32).filter(|n| self.counters >> (first + n) & 1 == 1).collect();
            facts.extend((!list.is_empty()).then(|| format!("on {kind} counter {list}")));
        }
        facts.join(", ")
    }
}

fn x86_filters(config: u64) -> impl Iterator<Item = String> {
    let is_set = |bit: u32| config >> bit & 1 == 1;
    let threshold = (config & THRESHOLD) >> 24;
    let what = if config & EDGE != 0 { "runs of cycles" } else { "cycles" };
    let comparison = if is_set(23) { "fewer than" } else { "at least" };
    let filters = [
        (threshold > 0).then(|| format!("{what} with {comparison} {threshold}")),
        (threshold == 0 && config & EDGE != 0).then(|| "rising edges".to_owned()),
        is_set(21).then(|| "on any thread of the core".to_owned()),
    ];
    filters.into_iter().flatten()
}
