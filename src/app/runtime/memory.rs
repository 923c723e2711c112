//! Estimates the memory that a plan takes, as the exporter's cgroup is charged for it.
//!
//! `cargo bench -- memory` holds the estimate against measurements.

use crate::config::CgroupConfig;
use crate::export::metrics::MAX_BYTES_IN_DOWNLOAD;
use crate::host::Host;
use crate::host::perf::bpf::Sizes;
use crate::http::{ROW_BYTES, VALUE_BYTES, most_kept_bytes};
use crate::model::{Engine, Scope};
use crate::plan::Plan;
use crate::source::inventory::{MemoryRoom, count_followed, find_root};
use crate::source::{BpfSource, ScopeLayout, descriptors, in_use};

/// The heap at rest, stacks, page tables, and the code that is in use.
const PROCESS: usize = 7 << 20;
/// A container with long names, with its share of its pod's and its sandbox's cgroup, and the
/// kernel's inodes and watches for them.
const CGROUP: usize = 4600;
/// The cgroups that `CGROUP` covers: a pod with a sandbox and two containers has four.
const DIRECTORIES_PER_CONTAINER: usize = 2;
/// Any other cgroup. One that is left out is still watched, and its names are still known.
const UNCOUNTED_CGROUP: usize = 1600;
/// A counter's file in the kernel, and the exporter's handle to it.
const DESCRIPTOR: usize = 600;
/// For each row: in the store and in the sources' sums, and then in a snapshot.
const ROW: [usize; 2] = [200, ROW_BYTES];
/// The same for each of its values.
const VALUE: [usize; 2] = [112, VALUE_BYTES];
/// In the store, for an event that is refused.
const ABSENT_VALUE: usize = 48;
/// For each row and each group of hardware counters.
const ESTIMATOR: usize = 450;
/// More for one that takes turns, and so keeps its last measurement.
const MEASUREMENT: usize = 250;
/// The latest, one that waits to be encoded, and one that OTLP pushes.
const SNAPSHOTS: usize = 3;
/// For each value of a container: its line in a compressed response.
const LINE: usize = 140;
/// For each cgroup in the one interval that is derived at a time, and for each of its values.
const INTERVAL: [usize; 2] = [600, 56];
/// A response before it is compressed, the compressor, and a few clients' sockets.
const ENCODING: usize = 2 << 20;
/// While the BPF program loads, the kernel's type information takes this many times its file's size.
const TYPE_INFORMATION: f64 = 3.5;

pub struct MemoryEstimate {
    fixed: Footprint,
    of_cgroup: Footprint,
    /// The cgroups that are followed now, counted or not.
    directories: usize,
    /// Under the BPF engine: the program's sizes, and what loading it takes for a moment.
    bpf: Option<(Sizes, usize)>,
}

#[derive(Clone, Copy, Default)]
struct Footprint {
    lasting: usize,
    in_snapshot: usize,
    in_response: usize,
}

impl Footprint {
    fn add_rows(&mut self, rows: usize, layout: &ScopeLayout) {
        let values = layout.metrics.shape().width;
        let hardware = layout.groups.iter().filter(|group| group.is_hardware());
        let estimators: usize =
            hardware.map(|group| ESTIMATOR + usize::from(group.takes_turns) * MEASUREMENT).sum();
        let refused = layout.metrics.events.iter().filter(|e| e.placements.is_empty());
        let absent: usize = refused.map(|report| 1 + report.event.kind().buckets()).sum();
        let counted = values - absent;
        self.lasting += rows * (ROW[0] + counted * VALUE[0] + absent * ABSENT_VALUE + estimators);
        self.in_snapshot += rows * (ROW[1] + values * VALUE[1]);
        self.in_response += rows * counted * LINE;
    }
}

/// Walks the tree of cgroups that `engine` would follow.
pub fn count_directories(engine: Engine, config: &CgroupConfig, host: &Host) -> usize {
    let root = find_root(&host.mounts, config.root.as_deref(), engine).ok();
    root.filter(|_| config.enabled).map_or(0, |root| count_followed(&root, config))
}

impl MemoryEstimate {
    pub fn new(plan: &Plan, engine: Engine, config: &CgroupConfig, host: &Host) -> MemoryEstimate {
        MemoryEstimate::among(count_directories(engine, config, host), plan, engine, config, host)
    }

    /// With the result of [`count_directories`].
    pub fn among(
        directories: usize,
        plan: &Plan,
        engine: Engine,
        config: &CgroupConfig,
        host: &Host,
    ) -> MemoryEstimate {
        let [fds, fds_per_cgroup] = descriptors(plan, engine, config);
        let lasting = |lasting| Footprint { lasting, ..Footprint::default() };
        let mut fixed = lasting(PROCESS + DESCRIPTOR * fds);
        let mut of_cgroup = lasting(CGROUP + DESCRIPTOR * fds_per_cgroup);
        for layout in [Scope::Host, Scope::Uncore].map(|scope| ScopeLayout::new(scope, plan)) {
            fixed.add_rows(layout.cpus.iter().count(), &layout);
        }
        let layout = ScopeLayout::of_engine(plan);
        of_cgroup.add_rows(layout.cgroup_rows(config.per_cpu).len(), &layout);
        of_cgroup.in_response += INTERVAL[0] + INTERVAL[1] * layout.metrics.shape().width;
        // At worst, each cgroup is alone in its aggregate.
        let aggregates = usize::from(!config.aggregate.by.is_empty());
        of_cgroup.add_rows(aggregates, &layout);
        for source in in_use(plan) {
            let cost = source.cost_in(plan, config);
            fixed.lasting += cost.bytes;
            of_cgroup.lasting += cost.bytes_per_cgroup;
            if source.open.is_some() {
                let layout = ScopeLayout::new(Scope::Cgroup, &source.part_of(plan));
                of_cgroup.add_rows(1 + aggregates, &layout);
            }
        }
        let loading = (TYPE_INFORMATION * host.btf_bytes.unwrap_or(0) as f64) as usize;
        let loads_bpf = engine == Engine::Bpf && layout.counts_anything();
        let bpf = loads_bpf.then(|| (BpfSource::sizes(&layout, config), loading));
        MemoryEstimate { fixed, of_cgroup, directories, bpf }
    }

    /// With so many cgroups, running or ended. The peak comes when a new plan is opened beside the
    /// old one, while clients stall, pages are open and `why` is asked.
    pub fn peak_bytes(&self, cgroups: usize) -> usize {
        let uncounted = self.directories.saturating_sub(DIRECTORIES_PER_CONTAINER * cgroups);
        let lasting =
            self.fixed.lasting + cgroups * self.of_cgroup.lasting + uncounted * UNCOUNTED_CGROUP;
        let snapshot = self.fixed.in_snapshot + cgroups * self.of_cgroup.in_snapshot;
        let (maps, new_plan) = self.bpf.as_ref().map_or((0, 0), |(sizes, loading)| {
            let maps = Sizes { cgroup_limit: sizes.cgroup_limit.min(cgroups), ..sizes.clone() };
            (maps.map_bytes(), maps.map_bytes() + loading)
        });
        let response = self.fixed.in_response + cgroups * self.of_cgroup.in_response;
        let responses = ENCODING + response + MAX_BYTES_IN_DOWNLOAD;
        lasting + maps + new_plan + SNAPSHOTS * snapshot + most_kept_bytes(snapshot) + responses
    }

    /// The peak if all cgroups that are there now were counted, as far as `cgroups.limit` allows.
    pub fn peak_bytes_for_all(&self, config: &CgroupConfig) -> usize {
        self.peak_bytes(MemoryRoom::cgroups_for(self.directories.min(config.limit).max(1)))
    }

    pub fn bytes_per_cgroup(&self) -> usize {
        self.of_cgroup.lasting + SNAPSHOTS * self.of_cgroup.in_snapshot + self.of_cgroup.in_response
    }

    /// The most cgroups whose peak is within `limit`.
    pub fn cgroups_within(&self, limit: usize) -> usize {
        let (mut fits, mut too_many) = (0, limit / CGROUP + 1);
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            *(if self.peak_bytes(middle) <= limit { &mut fits } else { &mut too_many }) = middle;
        }
        fits
    }
}
