//! The table of workloads: which cgroups are selected by default, and the labels that their paths give.
//!
//! docs/workloads.md has examples, and says where the rules come from.

use crate::model::text::path_text;
use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

/// The labels that the exporter itself gives a cgroup, in the order in which it writes them.
pub const LABEL_NAMES: [&str; 13] = [
    "cgroup",
    "namespace",
    "pod",
    "workload",
    "container",
    "container_id",
    "unit",
    "vm",
    "machine",
    "slurm_job",
    "nomad_alloc",
    "nomad_task",
    "uid",
];

/// What comes before a container's id in the name of its cgroup. Most cgroups are containers, so
/// they are told without a regular expression.
const CONTAINER_PREFIXES: [&str; 9] = [
    "",
    "cri-containerd-",
    "crio-",
    "docker-",
    "libpod-",
    "libpod-payload-",
    "nerdctl-",
    "kata_",
    "runtime-rs-",
];

/// The first pattern that matches a path decides, and each of its named captures is a label.
const WORKLOADS: [&str; 19] = [
    // podman's containers and their monitors lie in machine.slice, but are no machines.
    r"/libpod-(?:conmon-)?[0-9a-f]+\.scope$",
    // libvirt with systemd, and without. Old versions have no id before the name.
    r"/machine-qemu\\x2d(?:embed\\x2d[0-9a-f]{8}\\x2d)?(?:\d+\\x2d)?(?<vm>[^/]+)\.scope$",
    r"/machine-lxc\\x2d(?:\d+\\x2d)?(?<machine>[^/]+)\.scope$",
    r"/(?:qemu-\d+-)?(?<vm>[^/]+)\.libvirt-qemu$",
    r"/(?:lxc-\d+-)?(?<machine>[^/]+)\.libvirt-lxc$",
    // Proxmox numbers its VMs and its containers alike.
    r"/qemu\.slice/(?<vm>\d+)\.scope$",
    r"/lxc/(?<machine>(?<vm>\d+))$",
    // Firecracker's jailer.
    r"^/firecracker/(?<vm>[^/]+)$",
    // LXC and Incus.
    r"/(?:lxc\.payload[./]|lxc/)(?<machine>[^/]+)$",
    // systemd-nspawn.
    r"/(?<unit>systemd-nspawn@(?<machine>[^/]+)\.service)$",
    r"(?:/machine-|/machine\.slice/(?:machine-)?)(?<machine>[^/]+)\.scope$",
    // Slurm under cgroup v2, which names a job by its SLUID since 26.05, and under v1.
    r"slurmstepd\.scope/(?:job_)?(?<slurm_job>\d+|s[0-9A-Z]{13})$",
    r"/slurm(?:_[^/]+)?/uid_\d+/job_(?<slurm_job>\d+)$",
    // Nomad under cgroup v2, and under v1.
    r"/nomad\.slice/(?:[^/]+\.slice/)?(?<nomad_alloc>[0-9a-f-]+)\.(?<nomad_task>[^/]+)\.scope$",
    r"/nomad/(?<nomad_alloc>[0-9a-f-]+)\.(?<nomad_task>[^/]+)$",
    // A user's login sessions.
    r"/user\.slice/user-(?<uid>\d+)\.slice$",
    // A systemd service, and Quadlet's container in one. systemd puts `_` before a name that
    // could be taken for a file of the kernel's.
    r"/_?(?<unit>[^/]*\.service)(?:/libpod-payload-[0-9a-f]+)?$",
    // The services of Talos and of OpenRC.
    r"^/(?:system/(?:extensions/)?|podruntime/|openrc\.)(?<unit>[^/]+)$",
    r"^/(?<unit>init)$",
];

/// A short pattern such as `.{999}{999}` would else take megabytes.
const MAX_COMPILED_BYTES: usize = 512 << 10;

static BUILT_IN: LazyLock<PathRules> =
    LazyLock::new(|| PathRules::new(&WORKLOADS).expect("the table is tested"));

/// Regular expressions over the bytes of a cgroup's path.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    set: RegexSet,
    /// Each is compiled when it first matches, since a host needs few of them.
    each: Vec<OnceLock<Regex>>,
}

impl PathRules {
    pub fn new(patterns: &[&str]) -> Result<PathRules, regex::Error> {
        let set =
            RegexSetBuilder::new(patterns).unicode(false).size_limit(MAX_COMPILED_BYTES).build()?;
        Ok(PathRules { set, each: vec![OnceLock::new(); patterns.len()] })
    }

    pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
        RegexBuilder::new(pattern).unicode(false).size_limit(MAX_COMPILED_BYTES).build()
    }

    pub fn patterns(&self) -> &[String] {
        self.set.patterns()
    }

    /// The indexes of the patterns that match.
    pub fn matching(&self, cgroup: &Path) -> impl Iterator<Item = usize> + use<> {
        self.set.matches(cgroup.as_os_str().as_bytes()).into_iter()
    }

    /// The names and values of the captures of one pattern. An empty one is no label.
    pub fn captures<'a>(
        &'a self,
        index: usize,
        cgroup: &'a Path,
    ) -> impl Iterator<Item = (&'a str, String)> {
        let compile = || PathRules::compile(&self.patterns()[index]).expect("the set has it");
        let regex = self.each[index].get_or_init(compile);
        let captures = regex.captures(cgroup.as_os_str().as_bytes());
        regex.capture_names().flatten().filter_map(move |name| {
            let value = captures.as_ref()?.name(name).filter(|value| !value.is_empty())?;
            Some((name, path_text(OsStr::from_bytes(value.as_bytes()).as_ref())))
        })
    }
}

/// `name` is the last element of a path.
pub fn container_id(name: &str) -> Option<&str> {
    // A runtime can name a cgroup `<pod slice>:cri-containerd:<id>`.
    let name = name.rsplit(':').next()?;
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let is_id = |id: &&str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    CONTAINER_PREFIXES.iter().filter_map(|prefix| name.strip_prefix(prefix)).find(is_id)
}

pub fn container_id_of(cgroup: &Path) -> Option<&str> {
    container_id(cgroup.file_name()?.to_str()?)
}

/// Whether the cgroup holds a container, a service, a VM, a job or a user's sessions.
pub fn is_workload(cgroup: &Path) -> bool {
    container_id_of(cgroup).is_some() || built_in_labels(cgroup).next().is_some()
}

/// Those that the table gives this very cgroup.
pub fn built_in_labels(cgroup: &Path) -> impl Iterator<Item = (&str, String)> {
    let first = BUILT_IN.matching(cgroup).next();
    // Names of machines hold no other character that systemd escapes.
    let unescape = |(name, value): (_, String)| match name {
        "vm" | "machine" => (name, value.replace(r"\x2d", "-").replace(r"\x5f", "_")),
        _ => (name, value),
    };
    first.into_iter().flat_map(|index| BUILT_IN.captures(index, cgroup)).map(unescape)
}

/// Whether people would call the cgroup so: by its path, its unit, its VM or its job.
pub fn has_name(cgroup: &Path, name: &str) -> bool {
    let own = cgroup.file_name().unwrap_or_default().to_string_lossy();
    let unescaped = own.replace("\\x2d", "-");
    let stem =
        [".service", ".scope", ".slice"].iter().find_map(|kind| unescaped.strip_suffix(kind));
    cgroup == Path::new("/").join(name)
        || !own.is_empty() && [Some(&*own), Some(&unescaped), stem].contains(&Some(name))
        || container_id_of(cgroup).is_none()
            && built_in_labels(cgroup).any(|(_, value)| value == name)
}
