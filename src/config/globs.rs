//! Patterns over cgroup paths.

use super::ConfigError;
use super::values::Field;
use globset::{Glob, GlobBuilder, GlobSet};
use std::path::Path;

const MAX_GLOBS: usize = 1024;
const MAX_GLOB_BYTES: usize = 4096;
const MAX_LIST_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct Globs {
    set: GlobSet,
    /// `/*` would match `/` too, so the root must be named on its own.
    names_root: bool,
    /// How many path elements a match can have; `None` with `**`.
    depth: Option<usize>,
}

impl Globs {
    pub(super) fn read(list: Field) -> Result<Globs, ConfigError> {
        let items = list.list(MAX_GLOBS)?;
        if items.iter().flat_map(|item| item.text()).map(str::len).sum::<usize>() > MAX_LIST_BYTES {
            return Err(list
                .problem(format!("the globs are past the limit of {} KiB", MAX_LIST_BYTES >> 10)));
        }
        let globs = items.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?;
        let depth =
            |glob: &Glob| (!glob.glob().contains("**")).then(|| glob.glob().matches('/').count());
        Ok(Globs {
            names_root: globs.iter().any(|glob| glob.glob() == "/"),
            depth: globs.iter().try_fold(0, |deepest, glob| Some(depth(glob)?.max(deepest))),
            set: GlobSet::new(globs).map_err(|error| list.problem(error))?,
        })
    }

    pub fn matches(&self, cgroup: &Path) -> bool {
        if cgroup == Path::new("/") { self.names_root } else { self.set.is_match(cgroup) }
    }

    pub fn depth(&self) -> Option<usize> {
        self.depth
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
