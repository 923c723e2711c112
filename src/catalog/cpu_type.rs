//! The rows of `data/cpus.txt`: which tables belong to which CPU.

use super::data;
use crate::host::{AMD, CpuId, HYGON, INTEL};
use crate::model::CpuList;
use crate::model::text::snake_case;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// One type of core of one CPU.
#[derive(Debug)]
pub struct CpuType {
    pub name: &'static str,
    pub pmu: &'static str,
    ids: &'static str,
    counters: &'static str,
    own: Files,
    shared: Files,
    other_names: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "only the generated docs page has sections"))]
    pub section: &'static str,
}

#[derive(Clone, Copy, Debug, Default)]
struct Files {
    libpfm: &'static str,
    perf: &'static str,
    portable: &'static str,
}

pub static CPU_TYPES: LazyLock<Vec<CpuType>> = LazyLock::new(|| {
    let (mut rows, mut shared, mut section) = (Vec::new(), Files::default(), "");
    for (_, line) in data::lines(include_str!("../../data/cpus.txt")) {
        if let (["shared", libpfm, perf, portable], title) = data::columns(line) {
            (shared, section) = (Files { libpfm, perf, portable }, title);
        } else {
            let ([name, pmu, ids, counters, libpfm, perf, portable], other_names) =
                data::columns(line);
            let own = Files { libpfm, perf, portable };
            rows.push(CpuType { name, pmu, ids, counters, own, shared, other_names, section });
        }
    }
    rows
});

const VENDORS: [(&str, &str); 3] = [("intel", INTEL), ("amd", AMD), ("hygon", HYGON)];

impl CpuType {
    /// A row for each type of core that the CPU has, the fastest first.
    pub fn all_of(id: &CpuId) -> impl Iterator<Item = &'static CpuType> + use<> {
        let first = CpuType::of(id);
        CPU_TYPES.iter().filter(|row| row.ids == first.ids)
    }

    pub fn of(id: &CpuId) -> &'static CpuType {
        let matches = |row: &&CpuType| row.ids.split('+').any(|pattern| matches(pattern, id));
        CPU_TYPES.iter().find(matches).expect("the last row matches every CPU")
    }

    /// Takes libpfm4's and perf's names for their tables too.
    pub fn named(name: &str) -> Option<&'static CpuType> {
        let bare = |name: &str| snake_case(name).replace('_', "");
        let wanted = bare(name);
        let find = |column: fn(&CpuType) -> &'static str| {
            let has_name = |row: &&CpuType| data::list(column(row)).any(|n| bare(n) == wanted);
            CPU_TYPES.iter().find(has_name)
        };
        find(|row| if row.is_known() { row.name } else { "-" })
            .or_else(|| find(|row| row.other_names))
            .or_else(|| find(|row| row.own.libpfm))
            .or_else(|| find(|row| row.own.perf))
    }

    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = CPU_TYPES.iter().map(|row| row.name).collect();
        names.dedup();
        names
    }

    pub fn is_known(&self) -> bool {
        self.name != "unknown"
    }

    /// How many general counters a thread has, and which fixed ones.
    pub fn counters(&self) -> (u32, CpuList) {
        let (general, fixed) = self.counters.split_once('+').unwrap_or((self.counters, ""));
        (general.parse().unwrap_or(0), fixed.parse().unwrap_or_default())
    }

    /// The first CPU that the row lists.
    pub fn example(&self) -> CpuId {
        let mut fields = self.ids.split('+').next().unwrap_or_default().split('-');
        let vendor = fields.next().unwrap_or_default();
        let mut next = |radix| Some(*ranges(fields.next()?, radix).next()?.start());
        if vendor == "arm" {
            let [implementer, part] = [next(16), next(16)].map(|n| u64::from(n.unwrap_or(0)));
            return CpuId::Arm { midr: implementer << 24 | 0xf << 16 | part << 4 };
        }
        CpuId::X86 {
            vendor: VENDORS.iter().find(|v| v.0 == vendor).map_or(vendor, |v| v.1).to_owned(),
            family: next(10).unwrap_or(0),
            model: next(16).unwrap_or(0),
            stepping: next(16),
        }
    }

    /// The files of native events: the CPU's own, then those of its architecture.
    pub fn tables(&self) -> [Vec<String>; 2] {
        [(self.own, "perf"), (self.shared, "architecture")].map(|(files, perf_folder)| {
            in_folder(perf_folder, files.perf).chain(in_folder("libpfm4", files.libpfm)).collect()
        })
    }

    /// The file of perf's uncore events, which need not exist.
    pub fn uncore_table(&self) -> Option<String> {
        in_folder("perf-uncore", self.own.perf).next()
    }

    /// Whether `id`, which is of this type, is one of `cpus`: a list of types, or patterns of ids.
    pub fn is_among(&self, cpus: &str, id: &CpuId) -> bool {
        match cpus.split_once('-') {
            Some(("intel" | "amd" | "arm" | "*", _)) => cpus.split('+').any(|own| matches(own, id)),
            _ => data::list(cpus).any(|name| name == self.name),
        }
    }

    /// The file of PAPI's definitions, which need not exist.
    pub fn papi_file(&self) -> Option<String> {
        in_folder("papi", self.own.libpfm).next()
    }

    /// The files of our own definitions, in the order in which they apply.
    pub fn portable_files(&self) -> impl Iterator<Item = String> {
        in_folder("portable", self.own.portable).chain(in_folder("portable", self.shared.portable))
    }
}

fn in_folder(folder: &str, column: &str) -> impl Iterator<Item = String> {
    data::list(column).map(move |name| format!("{folder}/{name}"))
}

fn ranges(field: &str, radix: u32) -> impl Iterator<Item = RangeInclusive<u32>> {
    field.split(',').map(move |item| {
        let number = |text| u32::from_str_radix(text, radix).expect("cpus.txt is well-formed");
        match item.split_once("..") {
            _ if item == "*" => 0..=u32::MAX,
            Some((first, last)) => number(first)..=number(last),
            None => number(item)..=number(item),
        }
    })
}

fn matches(pattern: &str, id: &CpuId) -> bool {
    let (vendor, numbers) = match *id {
        CpuId::X86 { ref vendor, family, model, stepping } => (
            VENDORS.iter().find(|known| known.1 == vendor).map_or("", |known| known.0),
            [(Some(family), 10), (Some(model), 16), (stepping, 16)],
        ),
        CpuId::Arm { midr } => {
            let midr = midr as u32;
            ("arm", [(Some(midr >> 24), 16), (Some(midr >> 4 & 0xfff), 16), (None, 16)])
        }
    };
    let mut fields = pattern.split('-');
    fields.next().is_some_and(|wanted| wanted == vendor || wanted == "*")
        && fields.zip(numbers).all(|(field, (number, radix))| {
            number.is_none_or(|number| ranges(field, radix).any(|range| range.contains(&number)))
        })
}
