//! Writes `data/perf-uncore`, in the format of `src/catalog/uncore/perf_table.rs`.

use crate::perf_files::{self, Entry, files_below, uncore_entries};
use crate::{data_dir, perfmon};
use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Fields that go to a term of the kernel's as they are.
const PLAIN_FIELDS: [(&str, &str); 9] = [
    ("CounterMask", "thresh"),
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
    ("NodeType", "type"),
];

#[derive(Clone, Default)]
struct Row {
    pmu: String,
    terms: Vec<String>,
    is_deprecated: bool,
    identifier: String,
    refusal: Option<String>,
}

/// By the folded name, which is the order of the file.
type Table = BTreeMap<String, (String, Row)>;

pub fn write(sources: &Path) -> Result<()> {
    let intel_files = perfmon::uncore_files(&sources.join("perfmon"))?;
    for arch in ["perf/x86", "perf/arm64"].map(|arch| sources.join(arch)) {
        for (folder, cpus) in perf_files::folders(&arch)? {
            let files = intel_files.iter().filter(|file| cpus.is_match(&file.cpu));
            let intels = uncore_entries(BTreeSet::from_iter(files.map(|file| file.path.clone())))?;
            let perfs = uncore_entries(files_below(&arch.join(&folder))?)?;
            let name = folder.rsplit('/').next().unwrap_or(&folder);
            write_table(name, merge(name, &intels, &perfs)?)?;
        }
    }
    // The PMUs of a system on a chip go with no type of core.
    let mut files = files_below(&sources.join("perf/arm64"))?;
    files.retain(|file| file.parent().is_some_and(|folder| folder.ends_with("sys")));
    write_table("arm-systems", merge("", &[], &uncore_entries(files)?)?)
}

/// Intel's entries win, since perf's are converted from them, and lose `ExtSel`, some `UMaskExt`
/// and the place of `FILTER_VALUE`. But only perf knows the kernel's codes for fixed counters.
fn merge(cpu: &str, intels: &[Entry], perfs: &[Entry]) -> Result<Table> {
    let mut table = Table::new();
    for entry in perfs {
        let row = row(cpu, entry, false)?;
        let earlier = table.insert(fold(entry.name()), (entry.name().into(), row.clone()));
        if earlier.is_some_and(|(_, earlier)| earlier.pmu != row.pmu) {
            bail!("{cpu} has {} on two PMUs", entry.name());
        }
    }
    for entry in intels {
        let key = fold(entry.name());
        let perfs = table.get(&key).or(table.get(&key.replace("unc_m_mc", "unc_mc")));
        let mut row = row(cpu, entry, true)?;
        match perfs {
            Some((_, perfs)) if !entry.is_programmable() || perfs.refusal.is_some() => {
                row = perfs.clone()
            }
            None if entry.name().ends_with("FREERUN") => {
                row.refusal = Some("is a free-running counter to which perf gives no code".into())
            }
            None if !entry.is_programmable() => row.terms = vec!["event=0xff".into()],
            _ => {}
        }
        table.insert(key, (entry.name().into(), row));
    }
    Ok(table)
}

fn fold(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

fn row(cpu: &str, entry: &Entry, is_intels: bool) -> Result<Row> {
    let mut row = Row {
        pmu: kernels_name(cpu, entry),
        terms: code(entry)?,
        is_deprecated: entry.text("Deprecated") == "1",
        identifier: entry.text("Compat").to_owned(),
        refusal: None,
    };
    let filters = entry.text("Filter").split(',').map(str::trim).filter(|text| !text.is_empty());
    for filter in filters {
        match is_intels {
            true => add_intels_filter(&mut row, entry, filter)?,
            false => row.terms.push(perfs_filter(filter)?),
        }
    }
    if entry.text("MetricName") == entry.name() && entry.text("Filter").is_empty() {
        row.refusal = Some(format!("is perf's metric {}", entry.text("MetricExpr")));
    }
    Ok(row)
}

fn code(entry: &Entry) -> Result<Vec<String>> {
    let keys = [("ConfigCode", "config"), ("EventidCode", "eventid")];
    let (key, term) = (keys.into_iter().find(|(key, _)| !entry.text(key).is_empty()))
        .unwrap_or(("EventCode", "event"));
    let mut terms =
        vec![format!("{term}={:#x}", entry.number(key)? | entry.number("ExtSel")? << 8)];
    let (mask, extension) = (entry.number("UMask")?, entry.number("UMaskExt")?);
    let mut fields = match entry.text("Unit") {
        // Here the extension repeats the two other masks, or stands in for one.
        "IIO" => {
            let or_else = |own, repeated| if own == 0 { repeated } else { own };
            vec![
                ("umask", mask),
                ("ch_mask", or_else(entry.number("PortMask")?, extension >> 4 & 0xfff)),
                ("fc_mask", or_else(entry.number("FCMask")?, extension >> 16)),
            ]
        }
        _ => vec![("umask", mask | extension << 8)],
    };
    for (key, term) in PLAIN_FIELDS {
        fields.push((term, entry.number(key)?));
    }
    fields.retain(|(_, value)| *value != 0);
    terms.extend(fields.iter().map(|(term, value)| format!("{term}={value:#x}")));
    Ok(terms)
}

/// perf's files put Skylake's second filter register in the half of `config1` that is the first's.
fn perfs_filter(filter: &str) -> Result<String> {
    let (term, value) = filter.split_once('=').with_context(|| format!("the filter {filter}"))?;
    let value = perf_files::number(value)?;
    Ok(format!("{}={value:#x}", if term == "config1" { "filter1" } else { term }))
}

/// Intel's files name the register bits that an event depends on, and seldom give them a value.
fn add_intels_filter(row: &mut Row, entry: &Entry, filter: &str) -> Result<()> {
    let name = entry.name();
    let band = name.strip_prefix("UNC_P_FREQ_BAND").and_then(|rest| rest.get(..1));
    let term = match filter {
        "Filter1" => format!("filter1={:#x}", entry.number("FILTER_VALUE")?),
        // With no state chosen, a lookup counts nothing.
        "CBoFilter[22:18]" | "CBoFilter0[22:18]" | "CBoFilter0[23:17]" | "CHAFilter0[26:17]" => {
            "filter_state=*".into()
        }
        "CBoFilter[17:10]" | "CBoFilter1[17:10]" | "CBoFilter1[15:0]" => "filter_nid=?".into(),
        "CBoFilter[31:23]" | "CBoFilter1[28:20]" => "filter_opc=?".into(),
        "CHAFilter1" => "filter_all_op=0x1".into(),
        "QPIMask0[17:0]" => "mask0=?".into(),
        "QPIMatch0[17:0]" => "match0=?".into(),
        _ if band.is_some() => format!("filter_band{}=?", band.unwrap_or_default()),
        _ if ["HA_", "IRPFilter", "CHAFilter0"].iter().any(|start| filter.starts_with(start))
            || name.contains("FILTER_MATCH") && filter.starts_with("UBoxFilter") =>
        {
            let register = filter.split('[').next().unwrap_or(filter);
            row.refusal = Some(format!("needs a filter in {register} that sysfs has no term for"));
            return Ok(());
        }
        // These are part of the code, have a default, or stand on events that they do not affect.
        "na" | "null" | "fc" | "chnl" | "CtrCtrl[55:32]" | "CHAFilter1[31:0]" | "CHAfilter1"
        | "PCUFilter[7:0]" | "UBoxFilter[3:0]" | "QPIMask1[19:16]" | "QPIMatch1[19:16]" => {
            return Ok(());
        }
        _ => bail!("{name} has the unknown filter {filter}"),
    };
    row.terms.push(term);
    Ok(())
}

/// As `names_pmu` takes it.
fn kernels_name(cpu: &str, entry: &Entry) -> String {
    let unit = entry.text("Unit").to_lowercase();
    let is_sapphire = ["sapphirerapids", "emeraldrapids"].contains(&cpu);
    match unit.as_str() {
        "l3pmc" | "dfpmc" | "umcpmc" => format!("amd_{}", unit.trim_end_matches("pmc")),
        "arm_cmn" | "ali_drw" => unit,
        _ if unit.starts_with("hisi_") => unit.replace(',', "*_") + "*",
        _ if unit.starts_with("imx") => unit + "*",
        // The first box has the fixed counter.
        "arb" if !entry.is_programmable() => "uncore_cbox_0".into(),
        "cbo" => "uncore_cbox".into(),
        "sbo" => "uncore_sbox".into(),
        "hac_cbo" => "uncore_hac_cbox".into(),
        "imc_dclk" => "uncore_imc".into(),
        "mchbm" => "uncore_hbm".into(),
        "mdf" if !is_sapphire => "uncore_mdf_sbo".into(),
        "ubox" if is_sapphire => "uncore_type_5".into(),
        _ => format!("uncore_{}", unit.trim_end_matches(" ll")),
    }
}

fn write_table(name: &str, table: Table) -> Result<()> {
    let line = |(name, row): (String, Row)| {
        let mut line = format!("{name} {} {}", row.pmu, row.terms.join(","));
        line += if row.is_deprecated { " deprecated" } else { "" };
        line.extend(
            (!row.identifier.is_empty()).then(|| format!(" identifier={}", row.identifier)),
        );
        line.extend(row.refusal.map(|reason| format!(" ! {reason}")));
        line + "\n"
    };
    if !table.is_empty() {
        let text: String = table.into_values().map(line).collect();
        std::fs::write(data_dir().join(format!("perf-uncore/{name}.txt")), text)?;
    }
    Ok(())
}
