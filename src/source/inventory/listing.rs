//! One look at the cgroups that a config selects, for those who count nothing.

use super::bounds::{Bounds, series_allowance};
use super::hierarchy::{count_descendants, is_v2};
use super::path_map::PathMap;
use super::pod_names::PodNames;
use super::selection::{Selection, is_default};
use super::shares::in_turn;
use super::tree::{Cgroup, Tree};
use crate::config::{CgroupConfig, Globs};
use crate::model::Labels;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Listing {
    tree: Tree,
    names: PodNames,
    config: CgroupConfig,
    selection: Selection,
    selected: PathMap<()>,
}

/// For each cgroup, the CPU time of all tasks in it and below it.
pub struct CpuTimes(PathMap<Duration>);

/// How the CPU time between two [`CpuTimes`] is divided.
pub struct WorkSplit {
    pub in_series: Duration,
    /// The cgroup whose own tasks have worked most outside all series. It is never the root.
    pub busiest_outside: Option<Arc<Path>>,
}

impl Listing {
    pub fn new(root: &Path, config: &CgroupConfig, container_logs: &Path) -> Listing {
        Listing::to_depth(None, root, config, container_logs)
    }

    fn to_depth(depth: Option<usize>, root: &Path, config: &CgroupConfig, logs: &Path) -> Listing {
        let (selection, mut names) = (Selection::of(config), PodNames::new(logs.into()));
        let tree = Tree::list(root.into(), depth, Bounds::new(selection.clone(), config.limit));
        tree.cgroups().for_each(|cgroup| names.note_cgroup(&cgroup.path, Some(cgroup.id)));
        names.refresh();
        names.pods.custom_rules = config.labels.clone();
        let paths = tree.cgroups().map(|cgroup| &cgroup.path);
        let selected = paths.filter(|p| selection.selects(p, || is_default(p, &names.pods)));
        let selected = selected.map(|path| (path.clone(), ())).collect();
        Listing { tree, names, config: config.clone(), selection, selected }
    }

    /// Those that would be counted.
    fn within_limit(&self) -> impl Iterator<Item = &Cgroup> {
        let selected = self.selected.iter().filter_map(|(path, ())| self.tree.get(path));
        let allowance = series_allowance(&self.selection, self.config.limit);
        in_turn(selected, allowance).into_iter().take(self.config.limit)
    }

    /// Of each cgroup that would be counted, as far as they are known.
    pub fn labels(&self) -> Vec<Labels> {
        let labels = |cgroup: &Cgroup| self.names.pods.labels_of(&cgroup.path, Instant::now());
        self.within_limit().map(|cgroup| labels(cgroup).so_far().clone()).collect()
    }

    /// The globs and patterns that no cgroup matches, each with its key.
    pub fn unmatched(&self) -> Vec<(&'static str, &str)> {
        let CgroupConfig { include, also_include, exclude, labels, .. } = &self.config;
        let paths = || self.tree.cgroups().map(|cgroup| &*cgroup.path);
        let of_globs = |globs: &Globs| BTreeSet::from_iter(paths().flat_map(|p| globs.matching(p)));
        let mut lists = Vec::from_iter(include.iter().map(|g| ("include", g.texts(), of_globs(g))));
        lists.extend([
            ("also_include", also_include.texts(), of_globs(also_include)),
            ("labels", labels.patterns(), paths().flat_map(|p| labels.matching(p)).collect()),
            ("exclude", exclude.texts(), of_globs(exclude)),
        ]);
        let mut unmatched = Vec::new();
        for (key, texts, matched) in lists {
            let rest = texts.iter().enumerate().filter(|(index, _)| !matched.contains(index));
            unmatched.extend(rest.map(|(_, text)| (key, text.as_str())));
        }
        unmatched
    }

    /// Each cgroup whose work is in the series of one around it too, and the nearest such one.
    pub fn counted_twice(&self) -> Vec<[&Path; 2]> {
        let inner = self.selected.iter().filter(|_| self.selection.is_recursive());
        inner
            .filter_map(|(inner, ())| Some([&**inner, self.selected_around(inner.parent()?)?]))
            .collect()
    }

    fn selected_around<'a>(&self, cgroup: &'a Path) -> Option<&'a Path> {
        cgroup.ancestors().find(|path| self.selected.contains_key(path))
    }

    /// `None` under cgroup v1, which keeps CPU time in another hierarchy.
    pub fn cpu_times(&self) -> Option<CpuTimes> {
        let usage = |Cgroup { path, .. }: &Cgroup| Some((path.clone(), self.tree.cpu_time(path)?));
        let is_inner = |cgroup: &&Cgroup| {
            cgroup.path.parent().is_some_and(|parent| self.selected_around(parent).is_some())
        };
        let outer = self.tree.cgroups().filter(|cgroup| !is_inner(cgroup));
        is_v2(self.tree.root()).then(|| CpuTimes(outer.filter_map(usage).collect()))
    }

    pub fn split(&self, before: &CpuTimes, after: &CpuTimes) -> WorkSplit {
        let (mut in_series, mut outside) = (Duration::ZERO, PathMap::<Duration>::default());
        for (path, total) in after.0.iter() {
            let Some(time) = before.0.get(path).map(|start| total.saturating_sub(*start)) else {
                continue;
            };
            if let Some(of_parent) = path.parent().and_then(|parent| outside.get_mut(parent)) {
                *of_parent = of_parent.saturating_sub(time);
            }
            // A sandbox gets a series once it works.
            let is_sandbox = || self.selection.may_select(path) && self.names.pods.is_sandbox(path);
            match self.selected.contains_key(path) || is_sandbox() {
                true => in_series += time,
                false => _ = outside.insert(path.clone(), time),
            }
        }
        outside.remove(Path::new("/"));
        let busiest = outside.iter().filter(|(_, time)| !time.is_zero()).max_by_key(|o| o.1);
        WorkSplit { in_series, busiest_outside: busiest.map(|(path, _)| path.clone()) }
    }
}

/// The cgroups that `config` would count now.
pub fn list_selected(root: &Path, config: &CgroupConfig, container_logs: &Path) -> Vec<Cgroup> {
    let listing = Listing::to_depth(Selection::of(config).depth(), root, config, container_logs);
    listing.within_limit().cloned().collect()
}

/// How many cgroups `config` would follow now, or a little more. One with a long path counts twice.
pub fn count_followed(root: &Path, config: &CgroupConfig) -> usize {
    // Listing takes time and memory, so the kernel's figure will do while it shows no flood.
    let usual = config.limit.saturating_mul(2).saturating_add(1000);
    count_descendants(root).filter(|&count| count <= usual).unwrap_or_else(|| {
        let selection = Selection::of(config);
        Tree::list(root.into(), selection.depth(), Bounds::new(selection, config.limit))
            .total_weight()
    })
}
