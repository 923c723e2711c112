//! `pmu-exporter resolve`.

use super::args::ResolveArgs;
use super::{Error, Flags, output};
use crate::model::{CONFIG_FIELDS, Event, Fidelity, Mode, Target, Term};
use serde::Serialize;
use std::process::ExitCode;

#[derive(Clone, Copy, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Verdict {
    Ok,
    Unsupported,
    #[default]
    Invalid,
}

#[derive(Default, Serialize)]
struct Answer {
    input: String,
    name: Option<String>,
    metric: Option<String>,
    pmu: Option<String>,
    status: Verdict,
    reason: Option<String>,
    mode: Option<Mode>,
    fidelity: Option<Fidelity>,
    formula: Option<String>,
    terms: Vec<Term>,
}

pub fn run(args: &ResolveArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let catalog = flags.catalog_with_warning(args.query.cpu.as_ref(), &flags.host()?)?;
    let mut answers = Vec::new();
    for input in &args.events {
        match catalog.resolve(input) {
            Ok(event) => answers.extend(event.targets.iter().map(|target| answer(&event, target))),
            Err(reason) => {
                answers.push(Answer {
                    input: input.clone(),
                    reason: Some(reason),
                    ..Default::default()
                });
            }
        }
    }
    if args.query.json {
        output::json(&answers)?;
    } else {
        output::table(None, answers.iter().flat_map(rows))?;
    }
    let all_ok = answers.iter().all(|answer| answer.status == Verdict::Ok);
    Ok(if all_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn answer(event: &Event, target: &Target) -> Answer {
    let known = Answer {
        input: event.input.clone(),
        name: Some(event.name.clone()),
        metric: Some(event.metric.clone()),
        pmu: Some(target.pmu.clone()),
        mode: Some(event.mode),
        ..Default::default()
    };
    match &target.encoding {
        Err(state) => {
            let status = if target.is_misused { Verdict::Invalid } else { Verdict::Unsupported };
            Answer { status, reason: Some(state.reason.clone()), ..known }
        }
        Ok(encoding) => Answer {
            status: Verdict::Ok,
            name: Some(match event.is_code {
                true => {
                    encoding.terms[0].native.clone() + &event.mode.modifiers(event.guest_filter)
                }
                false => event.name.clone(),
            }),
            reason: encoding.departure.clone(),
            fidelity: Some(encoding.fidelity()),
            formula: Some(encoding.formula()),
            terms: encoding.terms.clone(),
            ..known
        },
    }
}

fn rows(answer: &Answer) -> Vec<[String; 2]> {
    let verdict =
        answer.fidelity.map_or(answer.status.to_string(), |f| format!("{}, {f}", answer.status));
    let mut rows = vec![[answer.input.clone(), verdict]];
    let details = [
        ("name", &answer.name),
        ("metric", &answer.metric),
        ("pmu", &answer.pmu),
        ("reason", &answer.reason),
        ("formula", &answer.formula.clone().filter(|formula| formula != "N0")),
    ];
    rows.extend(
        details.iter().filter_map(|(key, value)| Some([format!("  {key}"), (*value).clone()?])),
    );
    for (index, Term { native, attr, native_config, .. }) in answer.terms.iter().enumerate() {
        let words = CONFIG_FIELDS.into_iter().zip(attr.config).enumerate();
        let words =
            words.filter(|(index, (_, value))| *index == 0 || *value != 0).map(|(_, word)| word);
        let words = words.chain(native_config.map(|config| ("native_config", config)));
        let codes: String = words.map(|(field, value)| format!(" {field}={value:#x}")).collect();
        rows.push([format!("  N{index}"), format!("{native}  type={}{codes}", attr.kind)]);
    }
    rows
}
