//! The names in one of the kubelet's links to a container's log.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::path::Path;
use std::sync::Arc;

/// A shorter rest of an id could be another container's.
const MIN_ID_DIGITS: usize = 4;

/// The pod's uid, the container's id, the namespace, the pod and the container, with `/` between them.
/// A node has thousands of links, and five strings would take three times the memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLink(Arc<str>);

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
        let id = id.filter(|id| !id.contains('/')).unwrap_or_default();
        Some(LogLink([uid, id, namespace, pod, container].join("/").into()))
    }

    fn part(&self, number: usize) -> &str {
        self.0.split('/').nth(number).unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(2)
    }

    pub fn pod(&self) -> &str {
        self.part(3)
    }

    pub fn container(&self) -> &str {
        self.part(4)
    }

    /// The kubelet cuts a link's name to 255 bytes, so it may have only the start of the id.
    pub fn is_of(&self, container_id: &str) -> bool {
        self.part(1).len() >= MIN_ID_DIGITS && container_id.starts_with(self.part(1))
    }
}

impl Borrow<str> for LogLink {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Each with the number of files that say the same, as two with names that were cut can.
#[derive(Default)]
pub struct Links(BTreeMap<LogLink, u32>);

impl Links {
    pub fn insert(&mut self, link: LogLink) {
        *self.0.entry(link).or_default() += 1;
    }

    pub fn remove(&mut self, link: &LogLink) {
        let rest = self.0.remove(link).map_or(0, |count| count - 1);
        self.0.extend((rest > 0).then(|| (link.clone(), rest)));
    }

    pub fn of_pod<'a>(&'a self, uid: &str) -> impl Iterator<Item = &'a LogLink> {
        let from_first = self.0.range::<str, _>((Included(&*format!("{uid}/")), Unbounded));
        from_first.map(|(link, _)| link).take_while(move |link| link.uid() == uid)
    }
}
