//! PAPI's presets for one PMU, as weighted sums in the format of `data/portable`.

use crate::libpfm::Tool;
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;

/// Modifiers that ask for what is counted anyway.
const GUEST_AND_HOST: &str = ":mg=1:mh=1";

type Sum = Vec<(i64, String)>;

pub fn definitions(csv: &str, pmu: &str, tool: &Tool) -> Result<String> {
    let mut presets = BTreeMap::<String, Sum>::new();
    // A run of CPU lines opens a section, which holds for all of them.
    let (mut applies, mut in_heading) = (false, false);
    for line in csv.lines() {
        let fields = line.split(',').map(str::trim).filter(|field| !field.is_empty());
        let fields: Vec<_> = fields
            .take_while(|f| !f.starts_with('#') && !["NOTE", "LDESC", "SDESC"].contains(f))
            .collect();
        match fields[..] {
            ["CPU", name] => (applies, in_heading) = (applies && in_heading || name == pmu, true),
            ["PRESET", name, kind, ref rest @ ..] => {
                in_heading = false;
                // PAPI's GPU presets stand among those of one CPU.
                if applies && !name.starts_with("PAPI_CUDA_") {
                    let sum =
                        sum(kind, rest, &presets).with_context(|| format!("{pmu}: {line}"))?;
                    presets.insert(name.to_owned(), sum);
                }
            }
            _ => {}
        }
    }
    let mut text = String::new();
    for (name, sum) in presets {
        let natives: Vec<_> = sum.iter().map(|(_, native)| native.clone()).collect();
        let (own, shared) = (tool.encode(pmu, &natives)?, tool.encode("ix86arch", &natives)?);
        if own.iter().zip(shared).all(|(own, shared)| own.is_some() || shared.is_some()) {
            text += &format!("{name} = {}\n", spell(&sum));
        } else {
            text += &format!(
                "{name} ! PAPI's definition uses an event that libpfm4 rejects on this CPU\n"
            );
            eprintln!("{pmu}: {name} = {}: rejected by libpfm4", spell(&sum));
        }
    }
    Ok(text)
}

fn sum(kind: &str, fields: &[&str], earlier: &BTreeMap<String, Sum>) -> Result<Sum> {
    let operand = |name: &&str| {
        earlier.get(*name).cloned().unwrap_or(vec![(1, name.replace(GUEST_AND_HOST, ""))])
    };
    let first_and_rest = |weight| {
        let operands = fields.iter().map(operand).enumerate();
        Ok(operands
            .flat_map(|(index, sum)| times(if index == 0 { 1 } else { weight }, sum))
            .collect())
    };
    match kind {
        "NOT_DERIVED" => Ok(operand(&fields[0])),
        "DERIVED_ADD" => first_and_rest(1),
        "DERIVED_SUB" => first_and_rest(-1),
        // The others only tag what the first counts.
        "DERIVED_CMPD" => first_and_rest(0),
        "DERIVED_POSTFIX" => {
            postfix(fields[0], &fields[1..].iter().map(operand).collect::<Vec<_>>())
        }
        other => bail!("{other} is no weighted sum"),
    }
}

fn times(factor: i64, sum: Sum) -> Sum {
    sum.into_iter().map(|(weight, native)| (weight * factor, native)).collect()
}

fn postfix(formula: &str, operands: &[Sum]) -> Result<Sum> {
    enum Item {
        Constant(i64),
        Sum(Sum),
    }
    let mut stack = Vec::new();
    for token in formula.split('|').filter(|token| !token.is_empty()) {
        let item = if let Some(index) = token.strip_prefix('N') {
            Item::Sum(operands.get(index.parse::<usize>()?).context("no such operand")?.clone())
        } else if let Ok(constant) = token.parse() {
            Item::Constant(constant)
        } else {
            match (stack.pop(), stack.pop(), token) {
                (Some(Item::Sum(b)), Some(Item::Sum(a)), "+") => Item::Sum([a, b].concat()),
                (Some(Item::Sum(b)), Some(Item::Sum(a)), "-") => {
                    Item::Sum([a, times(-1, b)].concat())
                }
                (Some(Item::Constant(k)), Some(Item::Sum(a)), "*")
                | (Some(Item::Sum(a)), Some(Item::Constant(k)), "*") => Item::Sum(times(k, a)),
                (Some(Item::Constant(b)), Some(Item::Constant(a)), "/") if a % b == 0 => {
                    Item::Constant(a / b)
                }
                _ => bail!("{formula} is no weighted sum"),
            }
        };
        stack.push(item);
    }
    match (stack.pop(), stack.is_empty()) {
        (Some(Item::Sum(sum)), true) => Ok(sum),
        _ => bail!("{formula} is malformed"),
    }
}

fn spell(sum: &Sum) -> String {
    let term = |(weight, native): &(i64, String)| {
        let sign = if *weight < 0 { "-" } else { "+" };
        let factor = if weight.abs() == 1 { String::new() } else { format!("{} * ", weight.abs()) };
        format!(" {sign} {factor}{native}")
    };
    sum.iter().map(term).collect::<String>().trim_start_matches(" + ").to_owned()
}
