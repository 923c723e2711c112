//! On a host with both versions of cgroups, an old runtime makes its containers' cgroups only in v1.
//! The BPF engine would not see them.

use super::bounds::Bounds;
use super::hierarchy::find_root;
use super::selection::Selection;
use super::tree::Tree;
use crate::config::CgroupConfig;
use crate::host::Mount;
use crate::model::Engine;
use crate::model::workload::is_workload;
use std::path::PathBuf;
use std::time::Duration;

/// A runtime makes and removes a container's cgroups in one hierarchy after the other.
const BETWEEN_HIERARCHIES: Duration = Duration::from_millis(200);

/// What `engine: auto` can choose between.
#[derive(Clone)]
pub struct HybridRoots {
    pub v1: PathBuf,
    v2: PathBuf,
}

impl HybridRoots {
    pub fn find(mounts: &[Mount], config: &CgroupConfig) -> Option<HybridRoots> {
        let root = |engine| find_root(mounts, config.root.as_deref(), engine).ok();
        let (v1, v2) = (root(Engine::Perf)?, root(Engine::Bpf)?);
        (config.enabled && config.engine == Engine::Auto && v1 != v2)
            .then_some(HybridRoots { v1, v2 })
    }

    /// Whether most of what is selected in v1 is missing from v2. `None` while v1 has nothing to
    /// tell by.
    pub fn is_v2_left_out(&self, config: &CgroupConfig) -> Option<bool> {
        let selection = Selection::of(config);
        let look = || {
            let bounds = Bounds::new(selection.clone(), config.limit);
            let tree = Tree::list(self.v1.clone(), selection.depth(), bounds);
            // What a workload makes inside its own cgroup has no say.
            let paths = tree.cgroups().filter(|c| c.owner.is_none()).map(|c| &c.path);
            let selected = paths.filter(|path| selection.selects(path, || is_workload(path)));
            // Every hierarchy has the root.
            let below_root = selected.filter_map(|path| path.strip_prefix("/").ok());
            let below_root = below_root.filter(|path| !path.as_os_str().is_empty());
            let (found, missing): (Vec<_>, Vec<_>) =
                below_root.partition(|path| self.v2.join(path).exists());
            (found.len() + missing.len() > 0).then_some(missing.len() > found.len())
        };
        if !look()? {
            return Some(false);
        }
        std::thread::sleep(BETWEEN_HIERARCHIES);
        look()
    }
}
