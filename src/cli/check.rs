//! `pmu-exporter check`: a config's plan and cost. It opens counters only to time a switch.

use super::args::CheckArgs;
use super::checks::Check;
use super::outlook::{self, Outlook};
use super::ratio_list::{self, ListedRatio};
use super::savings::{Saving, savings};
use super::switch_cost::SwitchReport;
use super::{Error, Flags, output, progress, selection};
use crate::app::runtime::MemoryEstimate;
use crate::app::setup;
use crate::catalog::{Catalog, name_term_hints};
use crate::config::Config;
use crate::host::probe::switched_off;
use crate::host::{Cpu, CpuId, Host};
use crate::model::*;
use crate::plan::{self, Advice, CountedEntries, Group, Origin, Plan};
use crate::source::inventory::Listing;
use crate::source::{Cost, Declaration, choose_engine, in_use};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

#[derive(Serialize)]
struct CheckReport {
    cpu: String,
    engine: Engine,
    groups: Vec<GroupReport>,
    events: Vec<Outlook>,
    /// Against multiplexing.
    advice: Vec<Advice>,
    /// The events that some or all CPUs cannot count.
    problems: Vec<Problem>,
    ratios: Vec<ListedRatio>,
    cost: CostReport,
    savings: Vec<Saving>,
    /// About the cgroups that are selected on this host, and about events' names.
    warnings: Vec<Warning>,
    #[serde(skip)]
    lacks_what_was_asked: bool,
}

#[derive(Serialize)]
struct CostReport {
    #[serde(flatten)]
    counts: Cost,
    /// An estimate of the peak.
    memory_bytes: usize,
    memory_bytes_per_cgroup: usize,
    switch: SwitchReport,
}

#[derive(Serialize)]
struct GroupReport {
    name: String,
    pmu: String,
    scopes: BTreeSet<Scope>,
    cpus: String,
    events: Vec<String>,
    expected_coverage: f64,
    coverage_is_upper_bound: bool,
    /// In the order in which they are opened.
    counters: Vec<Term>,
}

#[derive(Serialize)]
struct Warning {
    name: &'static str,
    detail: String,
    remedy: String,
}

#[derive(Serialize)]
struct Problem {
    event: String,
    scope: Scope,
    status: Status,
    reason: String,
}

pub fn run(args: &CheckArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let mut cpus = Vec::from_iter(args.cpu.iter().map(|(_, id)| Some(id)));
    cpus.resize(cpus.len().max(1), None);
    let reports = cpus.into_iter().map(|cpu| check(cpu, args, flags));
    let reports = progress::while_busy("Checking", || reports.collect::<Result<Vec<_>, _>>())?;
    match (&reports[..], args.json) {
        ([report], true) => output::json(report),
        ([report], false) => output::table(None, rows(report)),
        (_, true) => output::json(&reports),
        (_, false) => {
            compare(args.cpu.iter().map(|(name, _)| name.as_str()).zip(&reports).collect())
        }
    }?;
    let fails = reports.iter().any(|report| report.lacks_what_was_asked);
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn compare(reports: Vec<(&str, &CheckReport)>) -> std::io::Result<()> {
    let columns = Vec::from_iter(reports.iter().map(|(name, report)| (*name, &report.events[..])));
    let notes = reports.iter().flat_map(|(name, report)| {
        notes(report).map(move |[kind, note]| vec![name.to_string(), kind, note])
    });
    let tables =
        [output::lay_out(outlook::comparison(&columns).into_iter()), output::lay_out(notes)];
    writeln!(std::io::stdout(), "{}", tables.join("\n\n").trim_end())
}

fn notes(report: &CheckReport) -> impl Iterator<Item = [String; 2]> {
    let advice =
        outlook::advice_sentences(&report.advice).into_iter().map(|s| ["Advice".into(), s]);
    advice.chain(outlook::departures(&report.events).into_iter().map(|s| ["Approximate".into(), s]))
}

/// Without a `cpu`, it is this host's.
fn check(cpu: Option<&CpuId>, args: &CheckArgs, flags: &Flags) -> Result<CheckReport, Error> {
    let ((source, config), mut host) = (flags.config()?, flags.host()?);
    setup::access_control(flags)?;
    setup::destination(&config).map_err(Error::Usage)?;
    let mut catalog = flags.catalog_with_warning(cpu, &host)?;
    if args.no_watchdog {
        catalog.assume_watchdog_off();
    }
    if let Some(id) = cpu {
        assume_cpus(id, config.cpus.as_ref(), &mut host, &mut catalog);
    }
    // Loading the program would open counters, so the kernel's type information stands for that.
    let choice = choose_engine(&config.cgroups, &host.mounts, || {
        host.btf_bytes.map(drop).ok_or(Cause::KernelLacks("CONFIG_DEBUG_INFO_BTF"))
    });
    let is_for_other_host = cpu.is_some() && config.cgroups.engine == Engine::Auto;
    let engine = if is_for_other_host { Engine::Bpf } else { choice.engine };
    let lacks_pmu = !catalog.cores[0].is_present;
    let refusal = |event: &Event| match cpu {
        Some(_) => None,
        None if lacks_pmu && event.class() == PmuClass::Core => {
            Some(State::unsupported("this host has no PMU; --cpu plans for one that has"))
        }
        None => switched_off(event).map(State::from),
    };
    let earlier = CountedEntries::default();
    plan::choose_entries(&config, &host.online(), &mut catalog, &earlier, |event, _| {
        refusal(event).is_none()
    });
    let mut plan = crate::source::plan(&config, engine, &host, &catalog)
        .map_err(|problem| Error::Usage(source.describe(&problem)))?;
    refuse(&mut plan, refusal);
    let root = choice.root.ok().filter(|_| config.cgroups.enabled);
    let list = |root| Listing::new(root, &config.cgroups, &flags.container_logs);
    let unmeasured = |reason| SwitchReport::not_measured(&config, reason);
    // Each takes long on a large node.
    let (listing, switch) = std::thread::scope(|scope| {
        let listing = scope.spawn(|| root.as_deref().map(list));
        let switch = match (cpu, &root) {
            (Some(_), _) => unmeasured("--cpu plans for another host"),
            _ if args.no_measure => unmeasured("--no-measure is given"),
            (_, None) => unmeasured("no cgroup is counted"),
            _ => SwitchReport::measure(&config, engine, (&host, &catalog), |plan| {
                refuse(plan, refusal)
            }),
        };
        (listing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), switch)
    });
    let cgroups = listing.as_ref().map(Listing::labels).unwrap_or_default();
    let shares = plan::expected_coverage(&plan, &catalog);
    let advice = plan::advise(&plan, &config, engine, &host.online(), &mut catalog);
    let cost =
        |config: &Config| crate::source::cost(&plan, engine, config, (&host, &catalog), &cgroups);
    let counts = cost(&config);
    let reviewed = listing.iter().filter(|_| cpu.is_none());
    let checks = reviewed.flat_map(|listing| selection::review(listing, &flags.procfs));
    let warning =
        |Check { name, detail, remedy, .. }| Some(Warning { name, detail, remedy: remedy? });
    let memory = MemoryEstimate::new(&plan, engine, &config.cgroups, &host);
    Ok(CheckReport {
        cpu: catalog.cores[0].id.to_string(),
        engine,
        events: outlook::outlooks(&plan, &shares),
        advice,
        groups: plan
            .groups
            .iter()
            .zip(plan.group_names().into_iter().zip(shares))
            .map(|(group, (name, share))| describe(&plan, group, name, share))
            .chain(in_use(&plan).map(|source| describe_source(&plan, source)))
            .collect(),
        problems: problems(&plan).collect(),
        ratios: ratio_list::list(&plan, &config.ratios.list),
        cost: CostReport {
            memory_bytes: memory.peak_bytes(counts.cgroups),
            memory_bytes_per_cgroup: memory.bytes_per_cgroup(),
            counts,
            switch,
        },
        savings: savings(&config, cpu.is_none(), cost),
        warnings: checks.chain(name_warnings(&plan)).filter_map(warning).collect(),
        lacks_what_was_asked: lacks_what_was_asked(&plan),
    })
}

fn name_warnings(plan: &Plan) -> impl Iterator<Item = Check> {
    let hints = name_term_hints(plan.events.iter().map(|planned| &*planned.event));
    let remedy = "name the metric with the key `name:`, unless dashboards use its present name";
    hints.into_iter().map(move |detail| Check::warn("name_term", detail, remedy))
}

/// Gives another CPU the config's `cpus`, or this host's, in equal parts to its types of core.
pub fn assume_cpus(id: &CpuId, listed: Option<&CpuList>, host: &mut Host, catalog: &mut Catalog) {
    let types = catalog.cores.len();
    let at_least_one_each = || (0..host.cpus.len().max(types) as u32).collect();
    let numbers: Vec<_> = listed.cloned().unwrap_or_else(at_least_one_each).iter().collect();
    host.cpus = numbers
        .iter()
        .map(|&number| Cpu {
            number,
            id: id.clone(),
            core: number as i32,
            package: 0,
            numa_node: None,
            l3: None,
            siblings: CpuList::default(),
        })
        .collect();
    for (index, core) in catalog.cores.iter_mut().enumerate() {
        let part =
            (index * numbers.len()).div_ceil(types)..((index + 1) * numbers.len()).div_ceil(types);
        core.pmu.cpus = Some(numbers[part].iter().copied().collect());
    }
    for pmu in catalog.others.iter_mut().filter(|pmu| pmu.class == PmuClass::Uncore) {
        pmu.cpus = Some(numbers.iter().take(1).copied().collect());
    }
    host.pmus = catalog.cores.iter().map(|core| core.pmu.clone()).collect();
}

/// Takes out what the kernel would refuse.
pub fn refuse(plan: &mut Plan, refusal: impl Fn(&Event) -> Option<State>) {
    for index in 0..plan.events.len() {
        if let Some(state) = refusal(&plan.events[index].event).filter(|_| plan.is_placed(index)) {
            plan.groups.iter_mut().for_each(|group| group.members.retain(|m| m.event != index));
            plan.refuse(index, state);
        }
    }
    plan.groups.retain(|group| !group.members.is_empty());
}

fn describe(plan: &Plan, group: &Group, name: String, expected_coverage: f64) -> GroupReport {
    let planned = || group.members.iter().map(|member| &plan.events[member.event]);
    let mut seen = BTreeSet::new();
    let terms = || group.members.iter().flat_map(|member| &member.encoding.terms);
    // Only a leader is no event's term.
    let counter =
        |attr| terms().find(|term| term.attr == attr).cloned().unwrap_or(Term::new("slots", attr));
    GroupReport {
        name,
        pmu: group.pmu.clone(),
        scopes: planned().map(|planned| planned.scope).collect(),
        cpus: group.cpus.to_string(),
        events: planned()
            .map(|p| p.event.metric.clone())
            .filter(|name| seen.insert(name.clone()))
            .collect(),
        expected_coverage,
        coverage_is_upper_bound: plan::coverage_is_upper_bound(plan, group),
        counters: group.attrs().into_iter().map(counter).collect(),
    }
}

/// To the user, a source's events are one group that always runs.
fn describe_source(plan: &Plan, source: &Declaration) -> GroupReport {
    let events = Vec::from_iter(source.counted(plan).into_iter().map(|(event, _)| event));
    let encodings = events.iter().flat_map(|event| &event.targets[0].encoding);
    GroupReport {
        name: events[0].metric.clone(),
        pmu: source.name.into(),
        scopes: [Scope::Cgroup].into(),
        cpus: plan.cpus.to_string(),
        events: events.iter().map(|event| event.metric.clone()).collect(),
        expected_coverage: 1.0,
        coverage_is_upper_bound: false,
        counters: encodings.flat_map(|encoding| encoding.terms.clone()).collect(),
    }
}

fn problems(plan: &Plan) -> impl Iterator<Item = Problem> {
    plan.events.iter().enumerate().filter_map(|(index, planned)| {
        let (refusal, reason) =
            planned.refusal.as_ref().map(|state| (state.status, state.reason()))?;
        let status = if plan.is_placed(index) { Status::Partial } else { refusal };
        Some(Problem { event: planned.event.metric.clone(), scope: planned.scope, status, reason })
    })
}

/// A set need only have some of its events.
fn lacks_what_was_asked(plan: &Plan) -> bool {
    let events = || plan.events.iter().enumerate();
    events().any(|(index, planned)| match &planned.origin {
        Origin::Default => false,
        Origin::Listed => !plan.is_placed(index),
        set => !events().any(|(other, p)| p.origin == *set && plan.is_placed(other)),
    })
}

fn rows(report: &CheckReport) -> Vec<[String; 2]> {
    let mut rows =
        vec![["CPU".into(), report.cpu.clone()], ["Engine".into(), report.engine.to_string()]];
    for group @ GroupReport { name, pmu, scopes, cpus, events, counters, .. } in &report.groups {
        let scopes: Vec<&str> = scopes.iter().map(Into::into).collect();
        let natives: Vec<_> = counters.iter().map(|term| term.native.as_str()).collect();
        let coverage = match group.coverage_is_upper_bound {
            true => "not known: this PMU may have too few counters for all its groups".to_owned(),
            false => format!("{:.0}% of the time", 100.0 * group.expected_coverage),
        };
        rows.extend([
            [
                format!("Group {name}"),
                format!("{pmu} on CPUs {cpus}, for {}", scopes.join(" and ")),
            ],
            ["  events".into(), events.join(", ")],
            ["  counters".into(), natives.join(", ")],
            ["  expected coverage".into(), coverage],
        ]);
    }
    for Problem { event, scope, status, reason } in &report.problems {
        rows.push([format!("{event} ({scope})"), format!("{status}: {reason}")]);
    }
    rows.extend(notes(report));
    rows.extend(ratio_list::rows(&report.ratios));
    let Cost { fds, series, cgroups, fds_per_cgroup, series_per_cgroup, .. } = report.cost.counts;
    let with = |each: String| {
        format!("with the {cgroups} cgroups that are selected now; {each} more for each")
    };
    rows.push(["Descriptors".into(), format!("{fds}, {}", with(fds_per_cgroup.to_string()))]);
    rows.push(["Series".into(), format!("{series}, {}", with(series_per_cgroup.to_string()))]);
    for Saving { setting, series, saved } in &report.savings {
        rows.push([String::new(), format!("{series} with {setting}, which saves {saved}")]);
    }
    let peak = text::mebibytes(report.cost.memory_bytes);
    let each = format!("{} KiB", report.cost.memory_bytes_per_cgroup.div_ceil(1 << 10));
    rows.push(["Memory".into(), format!("about {peak} at the peak, {}", with(each))]);
    rows.push(["A switch".into(), report.cost.switch.sentence()]);
    for Warning { detail, remedy, .. } in &report.warnings {
        rows.extend([["Warning".into(), detail.clone()], ["  to do".into(), remedy.clone()]]);
    }
    rows
}
