//! `pmu-exporter check --from-cadvisor`: cAdvisor's perf JSON as our config.

use super::args::Query;
use super::{Error, Flags};
use crate::catalog::{BY_TYPE, generic_name};
use crate::config::ConfigFile;
use crate::host::Pmu;
use crate::model::text::{parse_number, snake_case};
use crate::model::{CONFIG_FIELDS, Engine, TYPE_CACHE, TYPE_RAW};
use serde::Deserialize;
use serde_json::{Value, json};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CadvisorFile {
    core: Option<CadvisorSection>,
    uncore: Option<CadvisorSection>,
    /// Before cAdvisor had uncore events, those of the cores stood at the top.
    events: Option<Vec<CadvisorEntry>>,
    custom_events: Option<Vec<CustomEvent>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct CadvisorSection {
    events: Option<Vec<CadvisorEntry>>,
    custom_events: Option<Vec<CustomEvent>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an event's name, or a list of names")]
enum CadvisorEntry {
    One(String),
    Group(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CustomEvent {
    name: String,
    #[serde(rename = "type")]
    kind: Option<u32>,
    config: Vec<String>,
}

pub fn run(file: &Path, query: &Query, flags: &Flags) -> Result<ExitCode, Error> {
    let (text, host) = (ConfigFile::read(file).map_err(Error::Usage)?, flags.host()?);
    let in_file = |cause| Error::Usage(format!("{}: {cause}", file.display()));
    // This host's type numbers say nothing about another machine's.
    let pmus = if query.cpu.is_some() { &[] } else { &host.pmus[..] };
    let yaml = convert(text.text(), pmus).map_err(in_file)?;
    let config = ConfigFile::from_bytes(Path::new("the converted config"), yaml.as_bytes()).parse();
    let catalog = flags.catalog(query.cpu.as_ref(), &host)?;
    crate::plan::plan(&config.map_err(in_file)?, Engine::Bpf, &host.online(), &catalog)
        .map_err(|problem| in_file(problem.cause))?;
    std::io::stdout().write_all(yaml.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn convert(json: &str, pmus: &[Pmu]) -> Result<String, String> {
    let CadvisorFile { core, uncore, events, custom_events } =
        serde_json::from_str(json).map_err(|error| error.to_string())?;
    if core.is_some() && (events.is_some() || custom_events.is_some()) {
        return Err("it lists events both at the top and under `core`; keep one list".into());
    }
    let core = core.unwrap_or(CadvisorSection { events, custom_events }).entries(false, pmus)?;
    let uncore = uncore.unwrap_or_default().entries(true, pmus)?;
    if core.is_empty() && uncore.is_empty() {
        return Err("no event is listed under core.events or uncore.events".into());
    }
    let off = json!({"enabled": false});
    let config = json!({
        "cgroups": if core.is_empty() { off.clone() } else { json!({"per_cpu": true, "events": core}) },
        "host": if uncore.is_empty() { off } else { json!({"events": uncore}) },
    });
    serde_yaml::to_string(&config).map_err(|error| error.to_string())
}

impl CadvisorSection {
    fn entries(&self, is_uncore: bool, pmus: &[Pmu]) -> Result<Vec<Value>, String> {
        let event =
            |name: &String| match self.custom_events.iter().flatten().find(|c| c.name == *name) {
                Some(custom) => {
                    let event = custom
                        .event_name(is_uncore, pmus)
                        .map_err(|cause| format!("the custom event {name:?} {cause}"))?;
                    Ok(json!({"event": event, "name": snake_case(name).trim_end_matches("_total")}))
                }
                None if is_uncore && name.contains('/') => {
                    Ok(json!(format!("{}/", name.trim_end_matches('/'))))
                }
                None => Ok(json!(name)),
            };
        let entry = |listed: &CadvisorEntry| match listed {
            CadvisorEntry::One(name) => event(name),
            CadvisorEntry::Group(names) if names.len() == 1 => event(&names[0]),
            CadvisorEntry::Group(names) => {
                Ok(json!({"group": names.iter().map(event).collect::<Result<Vec<_>, String>>()?}))
            }
        };
        self.events.iter().flatten().map(entry).collect()
    }
}

impl CustomEvent {
    fn event_name(&self, is_uncore: bool, pmus: &[Pmu]) -> Result<String, String> {
        let words = self.config.iter().map(|word| parse_number(word)).collect::<Option<Vec<_>>>();
        let words = words.filter(|words| (1..=3).contains(&words.len()));
        let words = words.ok_or("needs one to three numbers in `config`")?;
        let on_pmu = |pmu: &str| {
            let terms =
                CONFIG_FIELDS.iter().zip(&words).map(|(field, word)| format!("{field}={word:#x}"));
            format!("{pmu}/{}/", terms.collect::<Vec<_>>().join(","))
        };
        let prefix = self.name.split_once('/').filter(|_| is_uncore);
        match (prefix, self.kind.unwrap_or(0), &words[..]) {
            (Some((pmu, _)), ..) => Ok(on_pmu(pmu)),
            (_, 0, _) if is_uncore => Err("needs a `type`, or a PMU before a `/` in its name".into()),
            (_, kind @ ..=TYPE_CACHE, _) => generic_name(kind, words[0]).map(str::to_owned).ok_or(
                "is no hardware, software or cache event of the kernel's; list a tracepoint as subsystem:name".into(),
            ),
            (_, TYPE_RAW, [config]) => Ok(format!("r{config:x}")),
            (_, TYPE_RAW, [config, config1]) => Ok(format!("r{config:x}:{config1:#x}")),
            (_, TYPE_RAW, _) => Ok(on_pmu("cpu")),
            (_, kind, _) => Ok(on_pmu(&pmu_of_type(kind, pmus))),
        }
    }
}

/// The kernel numbers its PMUs anew at each boot, so a name is better wherever one is known.
fn pmu_of_type(kind: u32, pmus: &[Pmu]) -> String {
    pmus.iter().find(|pmu| pmu.kind == kind).map(|pmu| pmu.name.clone()).unwrap_or_else(|| {
        let name = format!("{BY_TYPE}{kind}");
        tracing::warn!(
            "No PMU is known to have the type {kind}, so the config has {name}. The number can \
             change with a reboot; write the PMU's name, or convert on the host that it is for."
        );
        name
    })
}
