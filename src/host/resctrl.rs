//! What the resctrl filesystem can monitor.

use super::files::read_trimmed;
use crate::model::{Cause, ResctrlEvent};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Resctrl {
    pub root: PathBuf,
    /// `None` where it is not mounted.
    features: Option<String>,
}

impl Resctrl {
    pub fn read(root: &Path) -> Resctrl {
        let features = || read_trimmed(&root.join("info/L3_MON/mon_features")).unwrap_or_default();
        Resctrl { root: root.into(), features: root.join("info").exists().then(features) }
    }

    pub fn why_not(&self, event: ResctrlEvent) -> Option<Cause> {
        let Some(features) = &self.features else {
            return Some(Cause::NoResctrl(self.root.clone()));
        };
        let is_listed = features.lines().any(|feature| feature == event.file());
        (!is_listed)
            .then(|| Cause::NotInCatalog(format!("this CPU's resctrl has no {}", event.file())))
    }
}
