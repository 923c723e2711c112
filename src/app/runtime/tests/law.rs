//! The published cgroups and the remainder add up to all that tasks did, and no series falls.
//!
//! Directories stand for cgroups. The `perf` engine runs on the scripted kernel, and the BPF engine on
//! a scripted source in place of its program.

use super::*;
use crate::app::runtime::source_set::SourceEntry;
use crate::host::perf::bpf::{Charges, IDLE};
use crate::source::inventory::Inventory;
use crate::source::{Attribution, DrainReport, Health, Notices, ScopeLayout, Source};
use crate::store::Writer;
use crate::testing::seeded;
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

const PATHS: [&str; 8] = [
    "a.service",
    "a.service/x.service",
    "a.service/x.service/plain",
    "a.service/plain",
    "b.service",
    "plain",
    "plain/c.service",
    "plain/c.service/d.service",
];

/// Keys of `cgroups`. No selection has one cgroup's work in two series.
const SELECTIONS: [&str; 7] = [
    "",
    "include: ['/*']",
    "exclude: ['/a.service']",
    "exclude: ['/a.service/**']",
    "limit: 2",
    "retention: 0s",
    "include: ['/*/*']",
];

#[derive(Clone, Debug)]
enum Step {
    /// Makes the cgroup, or removes and makes it again.
    Create(usize),
    Remove(usize),
    MoveTask(usize, usize),
    Work(usize, u64),
    /// The exporter's thread wakes for inotify.
    Notice,
    Drain,
    Scrape,
    /// More cgroups work and end than keep their series.
    Evict,
    Reload(usize, bool),
}

/// What the BPF program would have for user space.
#[derive(Default)]
struct Program {
    /// A cgroup, its parent, and its time and count.
    charges: Vec<[u64; 3]>,
    created: Vec<CreatedCgroup>,
}

struct ScriptedSource {
    program: Arc<Mutex<Program>>,
    flushed: Charges,
    attribution: Attribution,
    health: Health,
    layout: ScopeLayout,
}

impl Source for ScriptedSource {
    fn flush(&mut self) {
        for [cgroup, parent, amount] in self.program.lock().unwrap().charges.drain(..) {
            self.flushed.set_parent(cgroup, parent);
            self.flushed.add(cgroup, 0, 0, &[amount; 3]);
        }
    }

    fn drain(&mut self, inventory: &Inventory, store: &mut Writer) -> DrainReport {
        self.attribution.write(&self.flushed, &self.layout, inventory, store, &mut self.health);
        self.flushed.clear();
        self.health.note_open(self.layout.groups[0].events());
        self.health.finish(&self.layout)
    }

    fn discard(&mut self) {
        *self.program.lock().unwrap() = Program::default();
    }

    fn take_notices(&mut self) -> Notices {
        let created = std::mem::take(&mut self.program.lock().unwrap().created);
        Notices { created, needs_drain: false }
    }
}

struct World {
    rig: Rig,
    program: Arc<Mutex<Program>>,
    /// The cgroup of each task; empty for the root.
    tasks: [&'static str; 2],
    /// Every config has only aggregates.
    aggregates: bool,
    next_name: u64,
    work: u128,
    /// By the innermost service that it was done in.
    work_in: BTreeMap<String, u128>,
    /// The last value of each series that a scrape has ever shown, by its cgroup and start time.
    seen: BTreeMap<(String, SystemTime), u128>,
    last_scrape: BTreeMap<String, u128>,
}

impl World {
    fn new(is_bpf: bool) -> World {
        World::with(is_bpf, false)
    }

    fn with(is_bpf: bool, aggregates: bool) -> World {
        let mut world = World {
            rig: Rig::of_events("faults", CGROUPS_ONLY),
            program: Arc::default(),
            tasks: [""; 2],
            aggregates,
            next_name: 0,
            work: 0,
            work_in: BTreeMap::new(),
            seen: BTreeMap::new(),
            last_scrape: BTreeMap::new(),
        };
        world.take(Step::Reload(0, is_bpf));
        world
    }

    fn id(&self, path: &Path) -> Option<u64> {
        Some(self.rig.fixture.path("cgroup").join(path).metadata().ok()?.ino())
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Create(n) => self.create(PATHS[n]),
            Step::Remove(n) => self.remove(PATHS[n]),
            Step::MoveTask(task, n) if self.id(PATHS[n].as_ref()).is_some() => {
                self.tasks[task] = PATHS[n]
            }
            Step::MoveTask(task, _) => self.tasks[task] = "",
            Step::Work(task, amount) => self.work(self.tasks[task], amount),
            Step::Notice => self.rig.collector.borrow_mut().follow_changes(),
            Step::Drain => self.rig.collector.borrow_mut().drain(),
            Step::Scrape => self.scrape(),
            Step::Evict => self.run_many_brief_cgroups(),
            Step::Reload(selection, is_bpf) => self.reload(SELECTIONS[selection], is_bpf),
        }
    }

    fn create(&mut self, path: &str) {
        self.remove(path);
        let path = Path::new(path);
        if let Some(parent_id) = self.id(path.parent().unwrap()) {
            std::fs::create_dir(self.rig.fixture.path("cgroup").join(path)).unwrap();
            let (id, name) = (self.id(path).unwrap(), path.file_name().unwrap().into());
            self.program.lock().unwrap().created.push(CreatedCgroup { id, parent_id, name });
        }
    }

    /// Moves it out of the tree, since a real removal could let the next cgroup have its inode.
    fn remove(&mut self, path: &str) {
        self.next_name += 1;
        let [from, to] = [format!("cgroup/{path}"), format!("removed-{}", self.next_name)];
        std::fs::rename(self.rig.fixture.path(&from), self.rig.fixture.path(&to)).ok();
        self.tasks
            .iter_mut()
            .filter(|task| Path::new(task).starts_with(path))
            .for_each(|task| *task = "");
    }

    fn work(&mut self, path: &str, amount: u64) {
        let lineage: Vec<_> =
            Path::new(path).ancestors().map(|path| self.id(path).unwrap()).collect();
        self.charge(&lineage, amount);
        let service = Path::new(path).ancestors().find(|path| path.extension().is_some());
        let service = service.map_or(String::new(), |path| format!("/{}", path.display()));
        *self.work_in.entry(service).or_default() += u128::from(amount);
    }

    /// `lineage` starts with the cgroup that did the work, and ends with the root.
    fn charge(&mut self, lineage: &[u64], amount: u64) {
        self.work += u128::from(amount);
        let charges = &mut self.program.lock().unwrap().charges;
        charges.push([IDLE, 0, 1_000_000]);
        for (level, &cgroup) in lineage.iter().enumerate() {
            let parent = lineage.get(level + 1).copied().unwrap_or(0);
            charges.push([cgroup, parent, if level == 0 { amount } else { 0 }]);
        }
        self.rig.each_group(|mut group| {
            if group.cgroup.is_none_or(|id| lineage.contains(&id)) {
                group.reading.enabled += amount;
                group.reading.running += amount;
                group.reading.values[0] += amount;
            }
        });
    }

    /// They are gone before the exporter can see them.
    fn run_many_brief_cgroups(&mut self) {
        let parent_id = self.id("".as_ref()).unwrap();
        for _ in 0..2100 {
            self.next_name += 1;
            let (id, name) =
                (1 << 62 | self.next_name, format!("{}.service", self.next_name).into());
            self.program.lock().unwrap().created.push(CreatedCgroup { id, parent_id, name });
            self.charge(&[id, parent_id], 1);
        }
    }

    fn reload(&mut self, keys: &str, is_bpf: bool) {
        let only = if self.aggregates { "aggregate: {by: unit, only: true}, " } else { "" };
        let yaml = format!("events: [faults]\n{CGROUPS_ONLY}\ncgroups: {{{only}{keys}}}");
        let program = Arc::<Mutex<Program>>::default();
        self.rig.switch(&yaml, |sources| {
            if is_bpf {
                let plan = plans(&self.rig.fixture, &sources.config, |_| ()).for_bpf;
                let layout = ScopeLayout::new(Scope::Cgroup, &plan);
                let (metrics, attribution, health) = (
                    layout.metrics.clone(),
                    Attribution::new(&layout, false),
                    Health::new(&layout),
                );
                let source = ScriptedSource {
                    program: program.clone(),
                    flushed: attribution.no_charges(),
                    attribution,
                    health,
                    layout,
                };
                sources.entries = vec![SourceEntry::new(metrics, Some(Box::new(source)))];
            }
        });
        self.program = program;
    }

    fn scrape(&mut self) {
        let snapshot = self.rig.read();
        let rows = snapshot.aggregates.as_ref().map_or(&snapshot.scopes[0].rows, |sums| &sums.rows);
        let name = |row: Row| {
            let label = row.label(if self.aggregates { "unit" } else { "cgroup" });
            label.unwrap_or("no unit").to_owned()
        };
        let remainder = snapshot.scopes[0].unattributed.iter().map(|row| (String::new(), row));
        let before = std::mem::take(&mut self.last_scrape);
        for (cgroup, row) in rows.iter().map(|row| (name(row), row)).chain(remainder) {
            let count = row.count(0).unwrap();
            assert!(before.get(&cgroup).is_none_or(|&before| before <= count), "{cgroup} fell");
            self.seen.insert((cgroup.clone(), row.since()), count);
            assert!(self.last_scrape.insert(cgroup, count).is_none(), "a series stands twice");
        }
        assert_eq!(self.seen.values().sum::<u128>(), self.work, "{:?}", self.last_scrape);
    }
}

fn everyday_step() -> impl Strategy<Value = Step> {
    let path = || 0..PATHS.len();
    prop_oneof![
        5 => path().prop_map(Step::Create),
        1 => path().prop_map(Step::Remove),
        5 => (0..2_usize, path()).prop_map(|(task, path)| Step::MoveTask(task, path)),
        6 => (0..2_usize, 1..1000_u64).prop_map(|(task, amount)| Step::Work(task, amount)),
        2 => Just(Step::Notice),
        1 => Just(Step::Drain),
        2 => Just(Step::Scrape),
    ]
}

fn any_step() -> impl Strategy<Value = Step> {
    let reload =
        (0..SELECTIONS.len(), any::<bool>()).prop_map(|(keys, is_bpf)| Step::Reload(keys, is_bpf));
    prop_oneof![90 => everyday_step(), 9 => reload, 1 => Just(Step::Evict)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn the_cgroups_and_the_remainder_add_up(is_bpf: bool, steps in prop::collection::vec(any_step(), 20..120)) {
        let mut world = World::new(is_bpf);
        steps.into_iter().chain([Step::Scrape]).for_each(|step| world.take(step));
    }

    #[test]
    fn the_aggregates_and_the_remainder_add_up(is_bpf: bool, steps in prop::collection::vec(any_step(), 20..120)) {
        let mut world = World::with(is_bpf, true);
        steps.into_iter().chain([Step::Scrape]).for_each(|step| world.take(step));
    }

    #[test]
    fn under_bpf_each_service_has_exactly_its_own_work(steps in prop::collection::vec(everyday_step(), 20..120)) {
        let mut world = World::new(true);
        steps.into_iter().chain([Step::Scrape]).for_each(|step| world.take(step));
        world.last_scrape.retain(|_, count| *count > 0);
        prop_assert_eq!(world.last_scrape, world.work_in);
    }
}

#[test]
fn a_service_that_is_evicted_and_comes_back_does_not_fall() {
    use Step::*;
    for scrapes_its_end in [false, true] {
        let mut world = World::new(true);
        let end = if scrapes_its_end { Scrape } else { Notice };
        for step in [MoveTask(0, 0), Work(0, 5000), Scrape, Remove(0), end, Evict, Notice] {
            world.take(step);
        }
        [Create(0), MoveTask(0, 0), Work(0, 100), Scrape]
            .into_iter()
            .for_each(|step| world.take(step));
        assert_eq!((world.last_scrape["/a.service"], world.last_scrape[""]), (5100, 100));
        assert_eq!(world.rig.read().cgroups.unwrap().evicted, 101);
    }
}
