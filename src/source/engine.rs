//! Chooses how cgroups are counted.

use super::{BpfSource, waits};
use crate::config::CgroupConfig;
use crate::host::perf::ErrorContext;
use crate::host::perf::bpf::Features;
use crate::host::{Host, Mount};
use crate::model::{Cause, Engine};
use crate::source::inventory::{HybridRoots, find_root, is_v2};
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct EngineChoice {
    /// `Bpf` or `Perf`.
    pub engine: Engine,
    /// The directory that the label `/` stands for, or why the engine cannot count.
    pub root: Result<PathBuf, Cause>,
    /// Why `auto` is not the BPF engine.
    pub fallback_cause: Option<Cause>,
}

/// Loads the BPF program, and says why it cannot take the measurements that sources leave to it.
pub fn try_engine(config: &CgroupConfig, host: &Host, errors: &ErrorContext) -> Option<Cause> {
    let choice = choose_engine(config, &host.mounts, || BpfSource::try_waits(errors));
    let of_perf = || Cause::of_missing_waits(choice.fallback_cause.as_ref());
    choice.root.err().or((choice.engine == Engine::Perf).then(of_perf))
}

/// Why a loaded program cannot take one of those measurements, even where it is listed by name.
pub fn engine_lacks(metric: usize) -> Option<Cause> {
    waits::lack(Features::of_this_kernel()?, true, metric)
}

/// `try_bpf` is called where the config and the mounts allow that engine.
pub fn choose_engine(
    config: &CgroupConfig,
    mounts: &[Mount],
    try_bpf: impl FnOnce() -> Result<(), Cause>,
) -> EngineChoice {
    let root = |engine| find_root(mounts, config.root.as_deref(), engine);
    let perf = |fallback_cause: Option<Cause>| {
        let root = root(Engine::Perf);
        let has_v2 = mounts.iter().any(|mount| mount.filesystem == "cgroup2");
        let is_ruled_out = has_v2 && config.root.is_some();
        let fallback_cause = fallback_cause.map(|cause| match (&root, cause) {
            // The perf engine has found its cgroups, so they must not be reported as missing.
            (Ok(root), cause) if cause.is_of_hierarchy() => Cause::BpfNeedsOtherRoot(root.clone()),
            (_, Cause::BpfNeedsCgroupV2(root)) if is_ruled_out => Cause::BpfNeedsOtherRoot(root),
            (_, cause) => cause,
        });
        EngineChoice { engine: Engine::Perf, root, fallback_cause }
    };
    if config.engine == Engine::Perf {
        return perf(None);
    }
    let hybrid = HybridRoots::find(mounts, config);
    if let Some(roots) = hybrid.filter(|roots| roots.is_v2_left_out(config) == Some(true)) {
        return perf(Some(Cause::WorkloadsOnlyInV1(roots.v1)));
    }
    let bpf_root = root(Engine::Bpf).and_then(|root| match is_v2(&root) {
        true => try_bpf().map(|()| root),
        false => Err(Cause::BpfNeedsCgroupV2(root)),
    });
    match bpf_root {
        Err(cause) if config.engine == Engine::Auto => perf(Some(cause)),
        root => EngineChoice { engine: Engine::Bpf, root, fallback_cause: None },
    }
}
