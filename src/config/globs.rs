//! Patterns over cgroup paths.

use super::values::Field;
use super::{ConfigError, ConfigFile};
use globset::{Glob, GlobBuilder, GlobSet};
use std::path::Path;

const MAX_GLOBS: usize = 1024;
const MAX_GLOB_BYTES: usize = 4096;
const MAX_LIST_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Globs {
    texts: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Checks them as those of a file are. An error names the `flag`.
    pub fn of_flag(flag: &str, texts: &[String]) -> Result<Globs, String> {
        let settings = serde_json::json!({"cgroups": {"include": texts}});
        Ok(ConfigFile::of_flag(flag, &settings).parse()?.cgroups.include.unwrap_or_default())
    }

    pub(super) fn read(list: Field) -> Result<Globs, ConfigError> {
        let items = list.list(MAX_GLOBS)?;
        if items.iter().flat_map(|item| item.text()).map(str::len).sum::<usize>() > MAX_LIST_BYTES {
            return Err(list
                .problem(format!("the globs are past the limit of {} KiB", MAX_LIST_BYTES >> 10)));
        }
        let globs = items.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?;
        let texts = globs.iter().map(|glob| glob.glob().to_owned()).collect();
        Ok(Globs { texts, set: GlobSet::new(globs).map_err(|error| list.problem(error))? })
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    /// The indexes of those that match.
    pub fn matching(&self, cgroup: &Path) -> Vec<usize> {
        // `/*` would match `/` too, so the root must be named on its own.
        match cgroup == Path::new("/") {
            true => (0..self.texts.len()).filter(|&index| self.texts[index] == "/").collect(),
            false => self.set.matches(cgroup),
        }
    }

    pub fn matches(&self, cgroup: &Path) -> bool {
        !self.texts.is_empty() && !self.matching(cgroup).is_empty()
    }

    /// How many path elements a match can have; `None` with `**`.
    pub fn depth(&self) -> Option<usize> {
        let depth = |text: &str| (!text.contains("**")).then(|| text.matches('/').count());
        self.texts.iter().try_fold(0, |deepest, text| Some(depth(text)?.max(deepest)))
    }
}

fn glob(item: Field) -> Result<Glob, ConfigError> {
    let text = item.text()?;
    if text.len() > MAX_GLOB_BYTES {
        return Err(item.problem(format!("this glob is past the limit of {MAX_GLOB_BYTES} bytes")));
    }
    if !text.starts_with('/') && !text.starts_with("**") {
        let remedy = format!("write \"/{text}\" for the top level or \"**/{text}\" for any");
        return Err(item.problem(format!("{text:?} does not start with `/`; {remedy}")));
    }
    let pattern = Some(text.trim_end_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or("/");
    // systemd writes `\x2d` in unit names, so a backslash is a plain character.
    let glob = GlobBuilder::new(pattern).literal_separator(true).backslash_escape(false).build();
    glob.map_err(|error| item.problem(format!("{text:?} is not a glob: {}", error.kind())))
}
