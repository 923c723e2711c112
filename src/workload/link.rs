//! The names in one of the kubelet's links to a container's log.

use std::path::Path;

/// A shorter rest of an id could be another container's.
const MIN_ID_DIGITS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLink {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub container: String,
    /// The kubelet cuts a link's name to 255 bytes, so this may be only the start of the id.
    id: String,
}

impl LogLink {
    /// Reads `<pod>_<namespace>_<container>-<id>.log`, which points to
    /// `…/<namespace>_<pod>_<uid>/<container>/<restarts>.log`.
    pub fn parse(name: &str, target: &Path) -> Option<LogLink> {
        let mut directories = target.parent()?.iter().rev().map(|part| part.to_str());
        let (container, pod_directory) = (directories.next()??, directories.next()??);
        let (namespace, rest) = pod_directory.split_once('_')?;
        let (pod, uid) = rest.split_once('_')?;
        // To Prometheus, an empty label is none.
        if [namespace, pod, uid].contains(&"") {
            return None;
        }
        let id =
            name.strip_suffix(".log")?.strip_prefix(&format!("{pod}_{namespace}_{container}-"));
        let [namespace, pod, uid, container, id] =
            [namespace, pod, uid, container, id.unwrap_or_default()].map(str::to_owned);
        Some(LogLink { namespace, pod, uid, container, id })
    }

    pub fn is_of(&self, container_id: &str) -> bool {
        self.id.len() >= MIN_ID_DIGITS && container_id.starts_with(&self.id)
    }
}
