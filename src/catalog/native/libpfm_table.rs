//! The lines of `data/libpfm4` and `data/libpfm4-uncore`, which `xtask/libpfm_tool.c` writes.

use super::perf_json::{Hex, Register};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LibpfmEvent {
    pub name: String,
    pub config: Hex,
    /// Another event, perhaps with masks and modifiers, that this name stands for.
    pub alias: Option<String>,
    pub counters: Hex,
    /// Where set, the masks go to `config1`.
    pub register: Option<Register>,
    /// Separated by spaces.
    pub modifiers: String,
    /// Each group of masks needs one of them, or has a default.
    pub groups: u32,
    /// A bit for each group that may go without.
    pub optional_groups: Hex,
    pub one_group_only: bool,
    pub edge_needs_threshold: bool,
    /// How wide a number in place of the masks may be.
    pub raw_mask_bits: u32,
    /// The term of an uncore PMU's filter without which it counts nothing.
    pub needs: Option<String>,
    pub masks: Vec<Mask>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mask {
    pub name: String,
    pub bits: Hex,
    /// Other masks and modifiers that this name stands for.
    pub alias: Option<String>,
    pub counters: Hex,
    /// Replaces the event's number.
    pub event: Option<Hex>,
    pub group: u32,
    pub default: bool,
    /// Goes with no other mask of its group.
    pub alone: bool,
    pub bars_later_groups: bool,
    /// Goes only with masks of its own group and the first.
    pub bars_other_groups: bool,
    pub takes_latency: bool,
    pub takes_bubbles: bool,
    /// The modifiers that `bits` sets, separated by spaces.
    pub presets: String,
    /// The bits of `config1` that an uncore event's mask sets, and those that it clears.
    pub filter: Hex,
    pub clears: Hex,
    /// As an event's.
    pub needs: Option<String>,
    /// Goes only with a mask of that group.
    pub needs_group: Option<u32>,
}

impl LibpfmEvent {
    /// `EVENT:MASK` for each mask.
    pub fn with_each_mask(&self) -> impl Iterator<Item = String> {
        self.masks.iter().map(|mask| format!("{}:{}", self.name, mask.name))
    }

    pub fn mask_names(&self) -> Vec<&str> {
        self.masks.iter().map(|mask| mask.name.as_str()).collect()
    }
}
