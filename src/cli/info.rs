//! `pmu-exporter info`.

use super::{Error, Flags, output};
use crate::catalog::{Catalog, Counter, CpuType, set_names};
use crate::host::perf::Linux;
use crate::host::{CpuId, Host, Pmu};
use crate::model::*;
use crate::source::SOURCES;
use serde::Serialize;
use std::collections::BTreeMap;
use std::process::ExitCode;
use strum::VariantNames;

#[derive(Serialize)]
struct Info {
    cpu: CpuInfo,
    pmus: Vec<PmuInfo>,
    perf_event_paranoid: Option<i32>,
    notes: Vec<String>,
    /// Every value of each kind of constant.
    constants: BTreeMap<&'static str, Vec<&'static str>>,
}

#[derive(Serialize)]
struct CpuInfo {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    brand: Option<String>,
    #[serde(flatten)]
    parts: IdParts,
    hypervisor: Option<String>,
    online: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum IdParts {
    X86 { vendor: String, family: u32, model: u32, stepping: Option<u32> },
    Arm { implementer: u64, part: u64, variant: u64, revision: u64 },
}

#[derive(Serialize)]
struct PmuInfo {
    name: String,
    sysfs_name: String,
    #[serde(rename = "type")]
    kind: u32,
    class: PmuClass,
    cpus: Option<String>,
    capabilities: Vec<Capability>,
    counters: Vec<Counter>,
    terms: Vec<String>,
    events: Vec<String>,
}

pub fn run(json: bool, flags: &Flags) -> Result<ExitCode, Error> {
    let host = flags.probed_host(&Linux::new(), None)?;
    let info = gather(&host, &flags.catalog(None, &host)?);
    if json { output::json(&info) } else { output::table(None, rows(&info)) }?;
    Ok(ExitCode::SUCCESS)
}

/// For the status page. It opens no counter.
pub fn as_json(flags: &Flags) -> Result<Vec<u8>, Error> {
    let host = flags.host()?;
    Ok(serde_json::to_vec(&gather(&host, &flags.catalog(None, &host)?))
        .map_err(std::io::Error::from)?)
}

fn gather(host: &Host, catalog: &Catalog) -> Info {
    let describe = |pmu: &Pmu| PmuInfo {
        name: pmu.name.clone(),
        sysfs_name: pmu.name.clone(),
        kind: pmu.kind,
        class: pmu.class,
        cpus: pmu.cpus.as_ref().map(ToString::to_string),
        capabilities: match pmu.class {
            PmuClass::Software | PmuClass::Tracepoint => vec![Capability::User, Capability::Kernel],
            _ => Vec::new(),
        },
        counters: Vec::new(),
        terms: pmu.formats.keys().cloned().collect(),
        events: pmu.events.keys().cloned().collect(),
    };
    let present = || catalog.cores.iter().filter(|core| core.is_present);
    let cores = present().map(|core| PmuInfo {
        name: core.name.clone(),
        capabilities: core.capabilities(),
        counters: core.counters.all.clone(),
        ..describe(&core.pmu)
    });
    let mut notes = Vec::from_iter(catalog.unknown_cpu());
    notes.extend(
        catalog.limit_notes().iter().map(|note| format!("On this host, {}.", note.reason())),
    );
    if present().next().is_none() {
        notes.push("This host has no core PMU, so hardware events cannot be counted.".to_owned());
    }
    if present().any(|core| core.counters.all.is_empty()) {
        notes.push("The number of counters is unknown; finding it takes CAP_PERFMON.".to_owned());
    }
    let id = &host.cpus[0].id;
    let cpu = CpuInfo {
        id: id.to_string(),
        kind: CpuType::of(id).name.to_owned(),
        brand: host.processor.brand.clone().filter(|_| host.processor.id.as_ref() == Some(id)),
        parts: match id.clone() {
            CpuId::X86 { vendor, family, model, stepping } => {
                IdParts::X86 { vendor, family, model, stepping }
            }
            CpuId::Arm { midr } => IdParts::Arm {
                implementer: midr >> 24 & 0xff,
                part: midr >> 4 & 0xfff,
                variant: midr >> 20 & 0xf,
                revision: midr & 0xf,
            },
        },
        hypervisor: host.processor.hypervisor.clone(),
        online: host.online().to_string(),
    };
    let pmus = cores.chain(catalog.others.iter().map(describe)).collect();
    Info { cpu, pmus, perf_event_paranoid: host.paranoid, notes, constants: constants() }
}

fn constants() -> BTreeMap<&'static str, Vec<&'static str>> {
    let of_pmus = PmuClass::VARIANTS.iter().filter(|name| name.parse() != Ok(PmuClass::Source));
    let classes = Vec::from_iter(of_pmus.copied().chain(SOURCES.iter().map(|source| source.name)));
    let enums = [
        ("capability", Capability::VARIANTS),
        ("class", &classes),
        ("component", Component::VARIANTS),
        ("counter_kind", CounterKind::VARIANTS),
        ("disposition", Disposition::VARIANTS),
        ("engine", Engine::VARIANTS),
        ("fidelity", Fidelity::VARIANTS),
        ("mode", Mode::VARIANTS),
        ("scope", Scope::VARIANTS),
        ("status", Status::VARIANTS),
    ];
    let enums = enums.into_iter().map(|(kind, names)| (kind, names.to_vec()));
    enums.chain([("cpu_type", CpuType::names()), ("set", set_names())]).collect()
}

fn rows(info: &Info) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    let mut add =
        |key: &str, value: String| rows.extend((!value.is_empty()).then(|| [key.into(), value]));
    add("CPU", info.cpu.id.clone());
    add("  type", info.cpu.kind.clone());
    add("  brand", info.cpu.brand.clone().unwrap_or_default());
    add("  hypervisor", info.cpu.hypervisor.clone().unwrap_or_default());
    add("  online", info.cpu.online.clone());
    for pmu in &info.pmus {
        add(&format!("PMU {}", pmu.name), format!("{}, type {}", pmu.class, pmu.kind));
        add("  cpus", pmu.cpus.clone().unwrap_or_default());
        let capabilities: Vec<&str> = pmu.capabilities.iter().map(Into::into).collect();
        add("  capabilities", capabilities.join(", "));
        for Counter { kind, index, counts, disposition } in &pmu.counters {
            let counts = counts.map(|event| format!(", counts {event}")).unwrap_or_default();
            add(&format!("  {kind} counter {index}"), format!("{disposition}{counts}"));
        }
        add("  terms", pmu.terms.join(", "));
        add("  events", pmu.events.join(", "));
    }
    add("perf_event_paranoid", info.perf_event_paranoid.map(|n| n.to_string()).unwrap_or_default());
    add("Constants", "the names that output, labels and logs use".into());
    info.constants.iter().for_each(|(kind, names)| add(&format!("  {kind}"), names.join(", ")));
    info.notes.iter().for_each(|note| add("Note", note.clone()));
    rows
}
