//! `stat -- COMMAND`: its totals, and its exit status.

use super::lines::{ColumnKind, Content, Sheet};
use super::{print, require_counts};
use crate::cli::args::StatArgs;
use crate::cli::output::{printable, terminal_size, wrap};
use crate::cli::reading::exporter_warning;
use crate::cli::tasks::run_command;
use crate::cli::wanted::Wanted;
use crate::cli::{Error, Flags, numbers};
use crate::derive::{Interval, ScopeInterval};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

pub fn run(args: &StatArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let wanted = Wanted::new(&args.watch, flags)?;
    let mut out: Box<dyn Write> = match &args.output {
        Some(file) => Box::new(File::create(file).map_err(|error| {
            Error::Usage(format!("--output: cannot write {}: {error}", file.display()))
        })?),
        None => Box::new(io::stderr()),
    };
    let rival = exporter_warning(&flags.procfs, false);
    let run = match run_command(&args.command, wanted, flags, require_counts)? {
        Ok(run) => run,
        Err(error) => {
            let program = printable(&args.command[0].to_string_lossy());
            crate::export::logging::write_line(format!("error: cannot run {program}: {error}\n"));
            // As a shell has them.
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let [before, after] = &run.readings;
    let scope = &Interval::between(before, after).scopes[0];
    let sheet = Sheet::new(scope);
    let mut notes = Vec::from_iter(rival.into_iter().chain(after.explanations()));
    notes.extend(without_a_turn(scope).filter(|_| run.has_counted));
    notes.extend(run.status.signal().map(|number| {
        let name = signal_hook::low_level::signal_name(number).unwrap_or("a signal");
        format!("{name} has ended the command")
    }));
    let written = if args.json {
        sheet.lines.iter().try_for_each(|line| {
            let mut object = print::object(&sheet, line, sheet.seconds);
            object["notes"] = notes.clone().into();
            print::write_object(&mut out, &object)
        })
    } else if args.output.is_none() && io::stderr().is_terminal() {
        out.write_all(for_people(&sheet, &notes).as_bytes())
    } else {
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        print::pairs(&mut out, &sheet, sheet.seconds)
    };
    if let Some((error, file)) = written.err().zip(args.output.as_ref()) {
        return Err(Error::Failed(format!("cannot write {}: {error}", file.display())));
    }
    let status = run.status.code().or(run.status.signal().map(|number| 128 + number));
    Ok(ExitCode::from(status.unwrap_or(1) as u8))
}

/// The events that have no figure, and no status that says why.
fn without_a_turn(scope: &ScopeInterval) -> Option<String> {
    let rises = scope.events.iter().zip(&scope.rows.first()?.rises);
    let absent = rises.filter(|(event, rise)| event.reason.is_none() && rise.is_none());
    let names = Vec::from_iter(absent.map(|(event, _)| event.name.as_str()));
    (!names.is_empty()).then(|| {
        let cause =
            "had counters for too little of the time; run it for longer, or count fewer events";
        format!("{} {cause}", names.join(", "))
    })
}

fn for_people(sheet: &Sheet, notes: &[String]) -> String {
    let mut text = String::new();
    for line in &sheet.lines {
        let command = printable(line.labels.get("command").unwrap_or_default());
        let mode = if line.labels.get("mode").is_some() { ", in user mode only" } else { "" };
        text += &format!("\nCounts of `{command}` in {:.3} s{mode}:\n\n", sheet.seconds);
        let figures = sheet.columns.iter().zip(&line.figures);
        for (column, figure) in figures.filter(|(c, _)| c.kind != ColumnKind::TopdownCount) {
            let figure = match (figure, &column.content) {
                (Some(figure), _) => numbers::grouped(column.shown(*figure)),
                (None, Content::Count) => "not counted".to_owned(),
                (None, _) => continue,
            };
            let indent = if column.is_part { "  " } else { "" };
            text += &format!("{figure:>20}  {indent}{}\n", column.name);
        }
    }
    for note in notes {
        text += &format!("\n{}\n", wrap(&printable(note), terminal_size().0.into()).join("\n"));
    }
    text
}
