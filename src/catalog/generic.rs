//! perf's generic cache and software events, which the kernel maps to native codes.

use crate::model::text::{fold, same_name};
use crate::model::{TYPE_CACHE, TYPE_HARDWARE, TYPE_SOFTWARE, Unit};
use std::sync::LazyLock;

#[derive(Debug)]
pub struct Generic {
    pub name: String,
    pub aliases: &'static [&'static str],
    pub kind: u32,
    pub config: u64,
    pub description: String,
}

/// Name, aliases and description. The position is the kernel's number for the event.
type Listed = (&'static str, &'static [&'static str], &'static str);

/// The portable events that the kernel has a number for, which is their position.
const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

const SOFTWARE: [Listed; 12] = [
    ("cpu-clock", &[], "Time on a CPU by its own clock; for the host, idle time too"),
    ("task-clock", &[], "Time on a CPU; for the host, idle time too"),
    ("page-faults", &["faults"], "Page faults"),
    ("context-switches", &["cs"], "Switches from one task to another"),
    ("cpu-migrations", &["migrations"], "Tasks that arrived from another CPU"),
    ("minor-faults", &["page-faults-min"], "Page faults served without I/O"),
    ("major-faults", &["page-faults-maj"], "Page faults that needed I/O"),
    ("alignment-faults", &[], "Unaligned accesses that the kernel fixed up"),
    ("emulation-faults", &[], "Instructions that the kernel emulated"),
    ("dummy", &[], "A placeholder that never occurs"),
    ("bpf-output", &[], "A channel for BPF programs, which never counts"),
    ("cgroup-switches", &[], "Switches to a task in another cgroup"),
];

pub const CPU_CLOCK: u64 = 0;
pub const TASK_CLOCK: u64 = 1;
pub const PAGE_FAULTS: u64 = 2;
pub const CONTEXT_SWITCHES: u64 = 3;
pub const CPU_MIGRATIONS: u64 = 4;

/// Of the software events, five are.
pub fn is_fault(code: u64) -> bool {
    matches!(code, PAGE_FAULTS | 5..=8)
}

/// Spellings, what it is, and the operations that perf allows on it, by their number.
const CACHES: [(&[&str], &str, &[usize]); 7] = [
    (&["L1-dcache", "l1-data", "l1-d", "l1d"], "level 1 data cache", &[0, 1, 2]),
    (&["L1-icache", "l1-instruction", "l1-i", "l1i"], "level 1 instruction cache", &[0, 2]),
    (&["LLC"], "last-level cache", &[0, 1, 2]),
    (&["dTLB", "d-tlb", "data-tlb"], "data TLB", &[0, 1, 2]),
    (&["iTLB", "i-tlb", "instruction-tlb"], "instruction TLB", &[0]),
    (&["branch", "bpu", "btb", "bpc"], "branch predictor", &[0]),
    (&["node"], "local NUMA node", &[0, 1, 2]),
];

/// Singular, plural and perf's other word.
const OPERATIONS: [[&str; 3]; 3] = [
    ["load", "loads", "read"],
    ["store", "stores", "write"],
    ["prefetch", "prefetches", "prefetch"],
];

pub static ALL: LazyLock<Vec<Generic>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (cache, (spellings, what, operations)) in CACHES.iter().enumerate() {
        for &operation in *operations {
            let [singular, plural, _] = OPERATIONS[operation];
            let results = [(plural.to_owned(), "reach"), (format!("{singular}-misses"), "miss")];
            for (result, (suffix, verb)) in results.into_iter().enumerate() {
                all.push(Generic {
                    name: format!("{}-{suffix}", spellings[0]),
                    aliases: &[],
                    kind: TYPE_CACHE,
                    config: cache_config(cache, operation, result),
                    description: format!(
                        "What the kernel takes for {plural} that {verb} the {what}"
                    ),
                });
            }
        }
    }
    all.extend(SOFTWARE.iter().zip(0..).map(|(&(name, aliases, description), config)| Generic {
        name: name.to_owned(),
        aliases,
        kind: TYPE_SOFTWARE,
        config,
        description: description.to_owned(),
    }));
    all
});

impl Generic {
    pub fn is_clock(&self) -> bool {
        self.kind == TYPE_SOFTWARE && self.config < 2
    }

    pub fn unit(&self) -> Unit {
        if self.is_clock() { Unit::NANOSECONDS } else { Unit::COUNT }
    }
}

pub fn find(name: &str) -> Option<&'static Generic> {
    let is_named = |event: &&Generic| {
        same_name(&event.name, name) || event.aliases.iter().any(|alias| same_name(alias, name))
    };
    ALL.iter().find(is_named)
}

/// Takes perf's looser spellings, such as `l1d-read-miss` and `dTLB-misses`. Some CPUs have native
/// events of such names, which go first.
pub fn find_respelled(name: &str) -> Option<&'static Generic> {
    by_code(TYPE_CACHE, respelled_cache(name)?)
}

pub fn hardware_number(name: &str) -> Option<u64> {
    HARDWARE.iter().position(|known| *known == name).map(|number| number as u64)
}

/// Drops what libpfm4 puts before a generic event, as in `perf::PERF_COUNT_HW_CPU_CYCLES`.
pub fn without_libpfm_prefix(name: &str) -> &str {
    ["perf::", "PERF_COUNT_HW_", "PERF_COUNT_SW_"].iter().fold(name, |name, prefix| {
        let split = name.split_at_checked(prefix.len());
        split.filter(|(start, _)| same_name(start, prefix)).map_or(name, |(_, rest)| rest)
    })
}

pub fn by_code(kind: u32, config: u64) -> Option<&'static Generic> {
    ALL.iter().find(|event| (event.kind, event.config) == (kind, config))
}

/// The name of what the kernel knows by these numbers.
pub fn generic_name(kind: u32, config: u64) -> Option<&'static str> {
    match kind {
        TYPE_HARDWARE => HARDWARE.get(usize::try_from(config).ok()?).copied(),
        _ => by_code(kind, config).map(|event| event.name.as_str()),
    }
}

fn cache_config(cache: usize, operation: usize, result: usize) -> u64 {
    (cache | operation << 8 | result << 16) as u64
}

fn respelled_cache(name: &str) -> Option<u64> {
    let name = fold(name);
    let (cache, rest) = CACHES.iter().enumerate().find_map(|(cache, (spellings, ..))| {
        let after = |spelling: &&str| name.strip_prefix(&fold(spelling))?.strip_prefix('_');
        Some((cache, spellings.iter().find_map(after)?))
    })?;
    let operation = |word| OPERATIONS.iter().position(|words| words.contains(&word));
    let result = |word| match word {
        "refs" | "reference" | "ops" | "access" => Some(0),
        "miss" | "misses" => Some(1),
        _ => None,
    };
    let (operation, result) = match rest.split_once('_') {
        Some((first, second)) => (operation(first)?, result(second)?),
        None => operation(rest).map(|op| (op, 0)).or_else(|| Some((0, result(rest)?)))?,
    };
    Some(cache_config(cache, operation, result))
}
