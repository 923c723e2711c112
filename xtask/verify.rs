//! Asks the exporter and libpfm4 the same questions: every event, mask and pair of masks, each
//! modifier, and a raw mask.

use crate::libpfm::Tool;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;

const MODIFIERS: [&str; 13] = [
    "c=1",
    "c=2:i",
    "c=256",
    "i=0",
    "e=1",
    "e:c=3",
    "t",
    "intx",
    "intxcp=1",
    "ldlat=9",
    "fe_thres=5",
    "thr=2",
    "cmpl",
];

pub fn run(sources: &Path, exporter: &Path) -> Result<()> {
    let tool = Tool::build(sources)?;
    let (mut asked, mut differing) = (0, 0);
    for pmu in tool.pmus()? {
        let names = questions(&pmu, &tool.dump(&pmu)?)?;
        for names in names.chunks(5000) {
            let output = Command::new(exporter)
                .args(["resolve", "--json", "--cpu", &pmu])
                .args(names)
                .output()?;
            let answers: Vec<Value> = serde_json::from_slice(&output.stdout)?;
            // Of a hybrid CPU's answers, one at most is this PMU's.
            let mut by_name = HashMap::new();
            for answer in &answers {
                let best = by_name.entry(answer["input"].as_str()).or_insert(answer);
                if answer["status"] == "ok" {
                    *best = answer;
                }
            }
            for (name, expected) in names.iter().zip(tool.encode(&pmu, names)?) {
                let answer =
                    by_name.get(&Some(name)).with_context(|| format!("{name}: no answer"))?;
                let code = |field: &str| answer["terms"][0][field].as_str();
                let ours = code("config").zip(code("config1")).map(|(a, b)| format!("{a} {b}"));
                if ours != expected {
                    differing += 1;
                    println!(
                        "{}: ours {ours:?}, libpfm4's {expected:?} {}",
                        answer["input"], answer["reason"]
                    );
                }
            }
        }
        asked += names.len();
    }
    println!("{differing} of {asked} names differ");
    ensure!(differing == 0, "the exporter and libpfm4 disagree");
    Ok(())
}

fn questions(pmu: &str, dump: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for line in dump.lines() {
        let event: Value = serde_json::from_str(line)?;
        let base = format!("{pmu}::{}", event["name"].as_str().context("an event has no name")?);
        let masks = || event["masks"].as_array().into_iter().flatten();
        let all: Vec<_> = masks().filter_map(|mask| mask["name"].as_str()).collect();
        for single in all.iter().map(|mask| format!("{base}:{mask}")).chain([base.clone()]) {
            names.extend(MODIFIERS.map(|modifier| format!("{single}:{modifier}")));
            names.push(single);
        }
        // libpfm4 lets a number overwrite the mask that an alias brings; we refuse that.
        names.extend(event["alias"].is_null().then(|| format!("{base}:0x41")));
        for (index, first) in all.iter().enumerate() {
            names.extend(all[index + 1..].iter().map(|second| format!("{base}:{first}:{second}")));
        }
        // No aliases, since libpfm4 trips over a mask that comes three times.
        let plain = masks().filter(|mask| mask["alias"].is_null());
        let plain: Vec<_> = plain.filter_map(|mask| mask["name"].as_str()).collect();
        for index in 0..plain.len() {
            let spread = [index, index * 3 + 1, index * 7 + 5].map(|n| plain[n % plain.len()]);
            names.push(format!("{base}:{}", Vec::from_iter(BTreeSet::from(spread)).join(":")));
        }
    }
    Ok(names)
}
