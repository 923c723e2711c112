//! `why --prometheus`: the answer about a window that has ended, as text or JSON.

use crate::cli::args::WhyArgs;
use crate::cli::progress::with_progress;
use crate::cli::{Error, numbers, output};
use crate::derive::Span;
use crate::stored::Server;
use crate::stored::inquiry::{CourseJson, FleetRanking, StoredAnswer};
use std::io::{self, Write};

/// Of the rows of each table. The JSON has all.
const MOST_LISTED: usize = 30;

pub fn run(server: &Server, window: Span, args: &WhyArgs) -> Result<(), Error> {
    match &args.target {
        Some(target) => {
            let answer = with_progress(server, || server.why(target, None, window, args.compare))?;
            match args.json {
                true => output::json(&answer)?,
                false => super::print_lines(&answer.answer.first_line(), &lines(&answer))?,
            }
        }
        None => {
            let ranking = with_progress(server, || server.ranking(window))?;
            if args.json { output::json(&ranking) } else { print_ranking(&ranking) }?;
        }
    }
    Ok(())
}

/// The text below the first line.
pub fn lines(stored: &StoredAnswer) -> Vec<String> {
    let StoredAnswer { answer, node, window, searched, course, replicas, change, warnings, .. } =
        stored;
    let stretch = searched.map(|all| format!(", the worst stretch from {all}")).unwrap_or_default();
    let mut lines = vec![format!("On {node}, from {window}{stretch}.")];
    lines.extend(course.iter().flat_map(of_course).chain(answer.lines()));
    let mut section = |heading: String, content: Vec<String>| {
        lines.extend([heading].into_iter().chain(content.iter().map(|line| format!("  {line}"))));
    };
    if let Some(replicas) = replicas {
        section("Replicas:".into(), replicas.lines());
    }
    if let Some(compared) = change {
        let heading = format!("All of {}, against {}:", compared.workload, compared.then);
        section(
            heading,
            [vec![compared.change.summary.clone()], compared.change.findings.clone()].concat(),
        );
    }
    [lines, warnings.clone()].concat()
}

fn of_course(course: &CourseJson) -> [String; 2] {
    let CourseJson { began, ended, incident, window, lost, .. } = course;
    let (start, end) = (incident.start.beside(window.end), incident.end.beside(window.end));
    let began = if began.is_some() { "It began at" } else { "It was already going on at" };
    let ended = if ended.is_some() { "ended at" } else { "still went on at" };
    let lost = Vec::from_iter(lost.iter().map(|loss| loss.map(|loss| loss as f32)));
    let most = lost.iter().flatten().copied().fold(0.0, f32::max);
    let (from, to) = (window.start.beside(window.end), window.end.beside(window.end));
    let line = numbers::sparkline(&lost, most);
    [
        format!("{began} {start}, and {ended} {end}:"),
        format!("  {from} {line} {to}, up to {most:.2} s lost in a second"),
    ]
}

fn print_ranking(ranking: &FleetRanking) -> io::Result<()> {
    let FleetRanking { window, workloads, neighbours, nodes, cgroups, warnings, .. } = ranking;
    let found = match (workloads.len(), warnings.is_empty() && ranking.unknown.is_empty()) {
        (0, true) => "Nothing is held back".into(),
        (0, false) => "Nothing was seen to be held back".into(),
        (count, _) => format!("{count} held back"),
    };
    let mut out = io::stdout();
    let counted =
        |count: usize, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    let (cgroups, nodes) = (counted(*cgroups, "cgroup"), counted(*nodes, "node"));
    writeln!(out, "{found}, of {cgroups} on {nodes}, from {window}.")?;
    let row = |stored: &StoredAnswer| {
        let [name, cause, share, seconds, culprit, also] = super::ranking_row(&stored.answer);
        let until = stored.window.end.beside(window.end);
        [name, stored.node.clone(), cause, share, seconds, until, culprit, also]
    };
    if !workloads.is_empty() {
        let header = ["WORKLOAD", "NODE", "CAUSE", "SHARE", "SECONDS", "UNTIL", "CULPRIT", "ALSO"];
        output::table(Some(header), workloads.iter().take(MOST_LISTED).map(row))?;
        let rest = if workloads.len() > MOST_LISTED { " --json lists the rest." } else { "" };
        writeln!(out, "Name one for the evidence and the remedy.{rest}")?;
    }
    if !neighbours.is_empty() {
        writeln!(out)?;
        let rows = neighbours.iter().take(MOST_LISTED);
        let rows = rows
            .map(|one| [one.name.clone(), format!("{:.2}", one.seconds), one.victims.to_string()]);
        output::table(Some(["NEIGHBOUR", "SECONDS BEHIND IT", "VICTIMS"]), rows)?;
    }
    for one in &ranking.unknown {
        super::print_lines(&one.answer.first_line(), &lines(one)[..1])?;
    }
    warnings.iter().try_for_each(|warning| writeln!(out, "{}", output::printable(warning)))
}
