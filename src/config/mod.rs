//! The config file: YAML in, validated settings out.

mod document;
mod events;
mod globs;
#[cfg(test)]
mod tests;
mod values;

pub use document::Place;
pub use events::{EventEntry, EventRequest};
pub use globs::Globs;

use crate::model::{CpuList, Engine, HostBy};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;
use values::{Block, Field};

const MAX_FILE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    pub cpus: Option<CpuList>,
    pub host: HostConfig,
    pub cgroups: CgroupConfig,
    pub min_read_interval: Duration,
}

#[derive(Clone, Debug)]
pub struct HostConfig {
    pub enabled: bool,
    pub by: HostBy,
    /// `None` asks for the default events.
    pub events: Option<Vec<EventEntry>>,
}

#[derive(Clone, Debug)]
pub struct CgroupConfig {
    pub enabled: bool,
    pub engine: Engine,
    pub root: Option<PathBuf>,
    /// `None` asks for containers and services.
    pub include: Option<Globs>,
    pub exclude: Globs,
    pub limit: usize,
    pub retention: Duration,
    pub per_cpu: bool,
    pub events: Option<Vec<EventEntry>>,
}

/// Something wrong at a place in the file. [`Source::describe`] adds the file and line.
#[derive(Debug)]
pub struct Problem {
    pub place: Place,
    pub cause: String,
}

/// A config's text. The default is empty, which gives the default settings.
#[derive(Default)]
pub struct Source {
    file: PathBuf,
    text: String,
}

impl Source {
    pub fn read(file: &Path) -> Result<Source, String> {
        let mut bytes = Vec::new();
        std::fs::File::open(file)
            .and_then(|opened| opened.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read the config {}: {error}", file.display()))?;
        if bytes.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 10;
            return Err(format!("{}: the file is past the limit of {limit} KiB", file.display()));
        }
        Ok(Source::from_bytes(file, &bytes))
    }

    pub fn from_bytes(file: &Path, bytes: &[u8]) -> Source {
        Source { file: file.to_owned(), text: encoding_rs::UTF_8.decode(bytes).0.into_owned() }
    }

    pub fn parse(&self) -> Result<Config, String> {
        if let Some(line) = document::line_of_runaway_brackets(&self.text) {
            let limit = document::MAX_DEPTH;
            return Err(
                self.message(Some(line), &format!("nesting is deeper than the limit of {limit}"))
            );
        }
        let root = document::parse(&self.text).map_err(|error| self.describe_syntax(&error))?;
        settings(Field { key: "the config", node: &root })
            .map_err(|problem| self.describe(&problem))
    }

    pub fn describe(&self, problem: &Problem) -> String {
        self.message(document::line_of(&self.text, problem.place), &problem.cause)
    }

    fn describe_syntax(&self, error: &serde_yaml::Error) -> String {
        let line = error.location().map(|location| location.line());
        let text = line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or_default();
        let indent = &text[..text.len() - text.trim_start().len()];
        let remedy = if indent.contains('\t') {
            "; indent with spaces, not tabs"
        } else if text.starts_with("```") {
            "; remove the Markdown fence"
        } else if text.contains('*') && !text.contains(['"', '\'']) {
            "; put a glob in quotes"
        } else {
            ""
        };
        self.message(line, &format!("{error}{remedy}"))
    }

    fn message(&self, line: Option<usize>, cause: &str) -> String {
        // It comes with text that is pasted from a web page, and cannot be seen.
        let is_pasted =
            |line: &str| line.split('#').next().is_some_and(|text| text.contains('\u{a0}'));
        let cause = match self.text.lines().position(is_pasted) {
            Some(index) => format!(
                "{cause}; line {} has a no-break space, which YAML takes for a letter",
                index + 1
            ),
            None => cause.to_owned(),
        };
        match line {
            Some(line) => format!("{}, line {line}: {cause}", self.file.display()),
            None => format!("{}: {cause}", self.file.display()),
        }
    }
}

fn settings(root: Field) -> Result<Config, Problem> {
    let top = root.block(&["events", "cpus", "host", "cgroups", "min_read_interval"])?;
    let section = |key, keys: &[&str]| top.get(key).map_or(Ok(Block::EMPTY), |f| f.block(keys));
    let shared_events = top.read("events", events::read)?;
    let events = |block: &Block| Ok(block.read("events", events::read)?.or(shared_events.clone()));

    let host = section("host", &["enabled", "by", "events"])?;
    let cgroups = section(
        "cgroups",
        &[
            "enabled",
            "engine",
            "root",
            "include",
            "exclude",
            "limit",
            "retention",
            "per_cpu",
            "events",
        ],
    )?;
    Ok(Config {
        cpus: top.read("cpus", cpus)?.flatten(),
        host: HostConfig {
            enabled: host.read("enabled", Field::flag)?.unwrap_or(true),
            by: host.read("by", Field::choice)?.unwrap_or(HostBy::Cpu),
            events: events(&host)?,
        },
        cgroups: CgroupConfig {
            enabled: cgroups.read("enabled", Field::flag)?.unwrap_or(true),
            engine: cgroups.read("engine", Field::choice)?.unwrap_or(Engine::Auto),
            root: cgroups.read("root", Field::text)?.map(PathBuf::from),
            include: cgroups.read("include", Globs::read)?,
            exclude: cgroups.read("exclude", Globs::read)?.unwrap_or_default(),
            limit: cgroups.read("limit", Field::positive)?.unwrap_or(2000),
            retention: cgroups
                .read("retention", Field::duration)?
                .unwrap_or(Duration::from_mins(5)),
            per_cpu: cgroups.read("per_cpu", Field::flag)?.unwrap_or(false),
            events: events(&cgroups)?,
        },
        min_read_interval: (top.read("min_read_interval", Field::duration)?)
            .unwrap_or(Duration::from_millis(100)),
    })
}

fn cpus(field: Field) -> Result<Option<CpuList>, Problem> {
    let items = field.list(usize::MAX)?.into_iter().map(Field::text);
    let text = items.collect::<Result<Vec<_>, _>>()?.join(",");
    if text.eq_ignore_ascii_case("all") {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|cause| field.problem(cause))
}
