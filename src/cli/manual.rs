//! `pmu-exporter manual` and `completions`, both made from the flags' definitions.

use super::Error;
use super::args::Cli;
use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use std::io::{Write, stdout};
use std::process::ExitCode;

const EXTRA_SECTIONS: [(&str, &[(&str, &str)]); 3] = [
    (
        "EXIT STATUS",
        &[
            ("0", "All is well"),
            ("1", "Something asked for is unknown or unavailable"),
            ("2", "Bad usage or a bad config"),
        ],
    ),
    (
        "SIGNALS",
        &[
            ("SIGHUP", "Reloads the config and the web config"),
            ("SIGTERM", "Ends the process with status 0"),
        ],
    ),
    (
        "ENVIRONMENT",
        &[(
            "OTEL_EXPORTER_OTLP_*, OTEL_METRIC_EXPORT_*, OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME",
            "OpenTelemetry's standard settings. An endpoint turns OTLP on",
        )],
    ),
];

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode, Error> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, which has every subcommand's options.
pub fn page() -> Result<ExitCode, Error> {
    let (command, out) = (Cli::command(), &mut stdout());
    let (man, mut rest) = (Man::new(command.clone()), Roff::new());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;
    rest.control("SH", ["COMMANDS"]);
    let text =
        |text: Option<&clap::builder::StyledStr>| text.map(ToString::to_string).unwrap_or_default();
    for subcommand in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        let mut subcommand = subcommand.clone().disable_help_flag(true);
        subcommand.build();
        rest.control("SS", [subcommand.get_name()]).text([roman(text(subcommand.get_about()))]);
        subcommand
            .get_arguments()
            .for_each(|arg| item(&mut rest, &arg.to_string(), &text(arg.get_help())));
    }
    for (section, items) in EXTRA_SECTIONS {
        rest.control("SH", [section]);
        items.iter().for_each(|(name, text)| item(&mut rest, name, text));
    }
    rest.to_writer(out)?;
    Ok(ExitCode::SUCCESS)
}

fn item(page: &mut Roff, name: &str, text: &str) {
    page.control("TP", []).text([bold(name)]).text([roman(text)]);
}
