//! A YAML file's text, and messages that point into it.

use super::values::Field;
use super::{ConfigError, document};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: usize = 256 << 10;

/// The default is empty, which gives the default settings.
#[derive(Clone, Default, PartialEq)]
pub struct ConfigFile {
    path: PathBuf,
    text: String,
    /// A flag has given the text, so a line of it means nothing to the user.
    is_of_flag: bool,
}

/// Refuses a larger file without reading it all.
pub fn read_at_most(file: &Path, limit: usize) -> Result<Vec<u8>, String> {
    let (mut bytes, shown) = (Vec::new(), file.display());
    std::fs::File::open(file)
        .and_then(|opened| opened.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {shown}: {error}"))?;
    match bytes.len() > limit {
        true => Err(format!("{shown}: the file is past the limit of {} KiB", limit >> 10)),
        false => Ok(bytes),
    }
}

impl ConfigFile {
    pub fn read(file: &Path) -> Result<ConfigFile, String> {
        Ok(ConfigFile::from_bytes(file, &read_at_most(file, MAX_FILE_BYTES)?))
    }

    pub fn from_bytes(file: &Path, bytes: &[u8]) -> ConfigFile {
        let text = encoding_rs::UTF_8.decode(bytes).0.into_owned();
        ConfigFile { path: file.to_owned(), text, is_of_flag: false }
    }

    /// The settings that a flag stands for, so that they are checked as a file's are.
    pub fn of_flag(flag: &str, settings: &serde_json::Value) -> ConfigFile {
        ConfigFile { path: flag.into(), text: settings.to_string(), is_of_flag: true }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `settings` also gets the file's directory, where relative paths start.
    pub(super) fn parse_with<T>(
        &self,
        settings: fn(Field, &Path) -> Result<T, ConfigError>,
    ) -> Result<T, String> {
        let root = document::parse(&self.text).map_err(|error| self.describe_syntax(&error))?;
        let directory = self.path.parent().unwrap_or(Path::new(""));
        settings(Field { key: "the config", node: &root }, directory)
            .map_err(|problem| self.describe(&problem))
    }

    pub fn describe(&self, problem: &ConfigError) -> String {
        self.message(document::line_of(&self.text, problem.place), &problem.cause)
    }

    fn describe_syntax(&self, error: &serde_yaml::Error) -> String {
        let line = error.location().map(|location| location.line());
        let text = line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or_default();
        let indent = &text[..text.len() - text.trim_start().len()];
        let remedy = if indent.contains('\t') {
            "; indent with spaces, not tabs"
        } else if error.to_string().starts_with("repetition limit") {
            "; the config expands past 100 aliases for each of its values"
        } else if text.starts_with("```") {
            "; remove the Markdown fence"
        } else if ["an alias", "unknown anchor"].iter().any(|part| error.to_string().contains(part))
        {
            "; put a glob in quotes"
        } else {
            ""
        };
        self.message(line, &format!("{error}{remedy}"))
    }

    fn message(&self, line: Option<usize>, cause: &str) -> String {
        // A no-break space is invisible, and often comes with text that is pasted from a web page.
        let is_pasted =
            |line: &str| line.split('#').next().is_some_and(|text| text.contains('\u{a0}'));
        let cause = match self.text.lines().position(is_pasted) {
            Some(index) => format!(
                "{cause}; line {} has a no-break space, which YAML takes for a letter",
                index + 1
            ),
            None => cause.to_owned(),
        };
        match line.filter(|_| !self.is_of_flag) {
            Some(line) => format!("{}, line {line}: {cause}", self.path.display()),
            None => format!("{}: {cause}", self.path.display()),
        }
    }
}
