//! Measures how many of the events that toplev, Intel's metric files and likwid use resolve, and
//! compares likwid's codes with ours.

use crate::likwid;
use crate::other_tools::spell;
use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

const LEAST_SHARE: f64 = 0.97;

/// Each of toplev's models, its CPU, and its type of core.
const TOPLEV_MODELS: [(&str, &str, &str); 29] = [
    ("snb_client", "sandybridge", ""),
    ("jkt_server", "jaketown", ""),
    ("ivb_client", "ivybridge", ""),
    ("ivb_server", "ivytown", ""),
    ("hsw_client", "haswell", ""),
    ("hsx_server", "haswellx", ""),
    ("bdw_client", "broadwell", ""),
    ("bdx_server", "broadwellx", ""),
    ("skl_client", "skylake", ""),
    ("skx_server", "skylakex", ""),
    ("clx_server", "cascadelakex", ""),
    ("icl_client", "icelake", ""),
    ("icx_server", "icelakex", ""),
    ("spr_server", "sapphirerapids", ""),
    ("spr_max_server", "sapphirerapids", ""),
    ("gnr_server", "graniterapids", ""),
    ("adl_glc", "alderlake", "cpu_core"),
    ("adl_grt", "alderlake", "cpu_atom"),
    ("mtl_rwc", "meteorlake", "cpu_core"),
    ("mtl_cmt", "meteorlake", "cpu_atom"),
    ("lnl_lnc", "lunarlake", "cpu_core"),
    ("lnl_skt", "lunarlake", "cpu_atom"),
    ("ptl_cgc", "pantherlake", "cpu_core"),
    ("srf", "sierraforest", ""),
    ("ehl", "elkhartlake", ""),
    ("slm", "silvermont", ""),
    ("knl", "knightslanding", ""),
    ("simple", "skylake", ""),
    ("icl_client", "tigerlake", ""),
];

/// What these tools list beside events: a pattern, and what it is.
const NOT_EVENTS: [(&str, &str); 4] = [
    ("^interval-", "the elapsed time"),
    (":retire_latency$", "a sampled latency"),
    ("^(TEMP_CORE|VOLTAGE_CORE|QPI_RATE)$", "a level in a register"),
    ("^MERGE$", "the second counter of a pair"),
];

/// The names that a tool uses on each CPU and type of core. The type is empty unless it is hybrid.
type Uses = BTreeMap<(String, String), BTreeSet<String>>;

pub fn run(sources: &Path, exporter: &Path) -> Result<()> {
    let tools = [
        ("toplev's models", toplev(&sources.join("pmu-tools"))?),
        ("Intel's metric files", intel(&sources.join("perfmon"))?),
        ("likwid's x86 groups", likwid_groups(&sources.join("likwid"))?),
    ];
    let mut summaries = Vec::new();
    for (tool, uses) in tools {
        summaries.push(measure(tool, &uses, exporter)?);
    }
    let (comparison, is_reachable) = compare_likwid(&sources.join("likwid"), exporter)?;
    println!();
    summaries.iter().for_each(|(summary, _)| println!("{summary}"));
    println!("{comparison}");
    ensure!(summaries.iter().all(|(_, share)| *share >= LEAST_SHARE), "too few events resolve");
    ensure!(is_reachable, "some of likwid's codes differ from ours");
    Ok(())
}

/// Prints the misses, and returns a summary and the share of the events that resolve.
fn measure(tool: &str, uses: &Uses, exporter: &Path) -> Result<(String, f64)> {
    let patterns = NOT_EVENTS.map(|(pattern, what)| (Regex::new(pattern).expect(pattern), what));
    let (mut resolved, mut events, mut left_out) = (0, 0, BTreeMap::<_, usize>::new());
    for ((cpu, pmu), names) in uses {
        let answers = resolve(exporter, cpu, names)?;
        for name in names {
            if let Some((_, what)) = patterns.iter().find(|(pattern, _)| pattern.is_match(name)) {
                *left_out.entry(what).or_default() += 1;
                continue;
            }
            let is_own = |answer: &&Value| {
                answer["pmu"].as_str().is_none_or(|own| own == pmu || !own.starts_with("cpu_"))
            };
            let own: Vec<_> = answers[name].iter().filter(is_own).collect();
            events += 1;
            match own.iter().find(|answer| answer["status"] != "ok") {
                None if !own.is_empty() => resolved += 1,
                miss => println!(
                    "{tool}: {cpu} {pmu} {name}: {}",
                    miss.unwrap_or(&&Value::Null)["reason"]
                ),
            }
        }
    }
    let share = f64::from(resolved) / f64::from(events);
    let left_out: String =
        left_out.iter().map(|(what, n)| format!("; {n} more name {what}")).collect();
    Ok((
        format!(
            "{tool}: {resolved} of {events} events resolve, {:.1}%{left_out}",
            (1000.0 * share).floor() / 10.0
        ),
        share,
    ))
}

/// Returns a summary, and whether every code can be had, if need be with the prefix `likwid::`.
fn compare_likwid(likwid: &Path, exporter: &Path) -> Result<(String, bool)> {
    let (mut all, mut hidden, mut wrong, mut approximate) = (0, 0, 0, 0);
    let (mut seen, mut contradicted) = (HashMap::new(), 0);
    for (architecture, _, cpus) in likwid::ARCHITECTURES {
        let events = likwid::events(likwid, architecture)?;
        for cpu in cpus.split(' ') {
            let codes =
                events.iter().filter_map(|e| Some((&e.name, spell(e.core_code(architecture)?))));
            // An offcore event of this name has no code without its options.
            let codes = codes.filter(|(name, _)| !name.ends_with("_OPTIONS"));
            let mut codes: Vec<_> = codes.collect();
            // Zen 4 has a second file, for Bergamo. The first file holds.
            codes.retain(|(name, code)| {
                let earlier = seen.insert((cpu, name.to_string()), code.clone());
                contradicted +=
                    usize::from(earlier.as_ref().is_some_and(|earlier| earlier != code));
                earlier.is_none()
            });
            let names =
                codes.iter().flat_map(|(name, _)| [name.to_string(), format!("likwid::{name}")]);
            let answers = resolve(exporter, cpu, &names.collect())?;
            for (name, code) in codes {
                let [plain, prefixed] =
                    [name.clone(), format!("likwid::{name}")].map(|name| &answers[&name][0]);
                all += 1;
                approximate += usize::from(
                    prefixed["reason"].as_str().is_some_and(|r| r.contains("likwid's code")),
                );
                if code_of(prefixed).as_ref() != Some(&code) {
                    wrong += 1;
                    println!(
                        "likwid's codes: {cpu} {name} is {code}, and ours {:?}",
                        code_of(prefixed)
                    );
                } else if code_of(plain).as_ref() != Some(&code) {
                    hidden += 1;
                    println!(
                        "likwid's codes: {cpu} {name} is {code} only with likwid::, and else {:?}",
                        code_of(plain)
                    );
                }
            }
        }
    }
    let summary = format!(
        "likwid's core events: {} of {all} have its code, {hidden} have it only with likwid::, and \
         {wrong} differ; {approximate} are marked, since the vendor has another code; \
         {contradicted} more are left out, since another of its files for that CPU contradicts them",
        all - hidden - wrong
    );
    Ok((summary, wrong == 0))
}

fn code_of(answer: &Value) -> Option<String> {
    let [term] = &answer["terms"].as_array()?[..] else { return None };
    let config = term.get("native_config").unwrap_or(&term["config"]).as_str()?;
    Some(match term["config1"].as_str()? {
        "0x0" => config.to_owned(),
        config1 => format!("{config}:{config1}"),
    })
}

/// For each name, an answer for each PMU.
fn resolve(
    exporter: &Path,
    cpu: &str,
    names: &BTreeSet<String>,
) -> Result<HashMap<String, Vec<Value>>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    if names.is_empty() {
        return Ok(by_name);
    }
    let output =
        Command::new(exporter).args(["resolve", "--json", "--cpu", cpu]).args(names).output()?;
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    for answer in serde_json::from_slice::<Vec<Value>>(&output.stdout).context(errors)? {
        let input = answer["input"].as_str().context("an answer has no input")?;
        by_name.entry(input.to_owned()).or_default().push(answer);
    }
    Ok(by_name)
}

fn toplev(pmu_tools: &Path) -> Result<Uses> {
    let (mut uses, event) = (Uses::new(), Regex::new(r#"EV\("([^"]+)""#)?);
    for (model, cpu, pmu) in TOPLEV_MODELS {
        let file = pmu_tools.join(format!("{model}_ratios.py"));
        let text = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
        let names = event.captures_iter(&text).map(|found| found[1].to_owned());
        uses.entry((cpu.into(), pmu.into())).or_default().extend(names);
    }
    Ok(uses)
}

/// Each file of metrics on the first CPU that `mapfile.csv` gives it.
fn intel(perfmon: &Path) -> Result<Uses> {
    let (mut uses, mut seen) = (Uses::new(), BTreeSet::new());
    let mapfile = fs::read_to_string(perfmon.join("mapfile.csv"))?;
    for line in mapfile.lines() {
        let [pattern, _, path, "metrics", .., role] = line.split(',').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        if !seen.insert(path) {
            continue;
        }
        let cpu = pattern
            .split_once('[')
            .map_or(pattern.to_owned(), |(model, steps)| format!("{model}{steps:.1}"));
        let pmu =
            if role.is_empty() { String::new() } else { format!("cpu_{}", role.to_lowercase()) };
        let json: Value = serde_json::from_slice(&fs::read(perfmon.join(&path[1..]))?)?;
        let metrics =
            json["Metrics"].as_array().with_context(|| format!("{path} has no Metrics"))?;
        let events = metrics.iter().filter_map(|metric| metric["Events"].as_array()).flatten();
        let names = events.filter_map(|event| event["Name"].as_str()).map(str::to_owned);
        uses.entry((cpu, pmu)).or_default().extend(names);
    }
    Ok(uses)
}

fn likwid_groups(likwid: &Path) -> Result<Uses> {
    let mut uses = Uses::new();
    for (_, folder, cpus) in likwid::ARCHITECTURES {
        let cpu = cpus.split(' ').next().unwrap_or(cpus);
        uses.entry((cpu.into(), String::new()))
            .or_default()
            .extend(likwid::group_events(likwid, folder)?);
    }
    Ok(uses)
}
