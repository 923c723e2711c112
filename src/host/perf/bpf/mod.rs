//! Loads `charge.bpf.c`, gives it counters, and takes the charges that it has made.

mod charges;
mod per_cpu;
mod rows;
mod scheduler;
mod sizes;
/// The allocator aligns it as the reader of ELF needs.
fn object() -> Vec<u8> {
    let packed = include_bytes!(concat!(env!("OUT_DIR"), "/charge.bpf.o.deflate"));
    miniz_oxide::inflate::decompress_to_vec(packed).expect("the build has deflated it")
}

#[cfg(test)]
mod tests;

pub use charges::{Charges, IDLE};
pub use scheduler::{Features, LATENCY_BOUNDS, SCHEDULER_WORDS, word};
pub use sizes::{MAX_COUNTERS, MAX_GROUPS, Sizes, TIME_WORDS, group_ranges};

use super::{Errno, sys};
use crate::model::CreatedCgroup;
use aya::maps::{Map, MapData, PerCpuArray, RingBuf};
use aya::programs::{
    BtfTracePoint, ProgramError, ProgramType, RawTracePoint, RawTracePointRunOptions, TestRun,
};
use aya::sys::{BpfHelper, is_helper_supported};
use aya::{Btf, Ebpf, EbpfLoader};
use rows::RowMaps;
use sizes::{ID_WORDS, MAX_ROW_WORDS};
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// These are also in the C code.
const BUSY: u32 = 1;
const UNFINISHED: u32 = 2;
const MAP_HALF_FULL: u32 = 0;
const TASK_MOVED: u32 = 1;
/// A program does some hundred steps in a run, so this is more than any host's threads need.
const MOST_RUNS: usize = 1 << 15;

/// The kernel has left a switch out of `sched_switch`, so a later plan need not wait for that again.
static MISSES_SWITCHES: AtomicBool = AtomicBool::new(false);

pub struct GroupCounters<'a> {
    pub group: usize,
    /// With [`Charger::uses_clocks`], a hardware group's clock comes last.
    pub counters: Vec<BorrowedFd<'a>>,
}

/// What the program needs to know of the plan and the machine, beside its sizes.
#[derive(Default)]
pub struct Setup {
    /// The group and the place in it of each counter whose total in the kernel is up to date once
    /// its group's first counter has been read.
    pub followers: Vec<(usize, usize)>,
    /// For each CPU whose shared time is counted, the other thread of its core.
    pub siblings: BTreeMap<u32, u32>,
    pub counts_all_cpus: bool,
    /// Those of the scheduler's that are needed. Some others are counted anyway.
    pub words: Vec<usize>,
    /// Where the kernel keeps no total of the interrupts' time, hooks may be put on each.
    pub may_time_handlers: bool,
    /// No counted CPU is in `nohz_full`, where ticks sample nothing.
    pub has_ticks: bool,
}

#[derive(Debug)]
pub struct LoadError {
    pub errno: Option<Errno>,
    /// The verifier has seen the program, so `EACCES` is its verdict and not a security module's.
    pub is_from_verifier: bool,
    pub cause: String,
}

impl<E: Error + 'static> From<E> for LoadError {
    fn from(error: E) -> LoadError {
        let chain = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let io = chain().find_map(|error| error.downcast_ref::<std::io::Error>());
        // A verifier's log follows on further lines.
        let text = error.to_string();
        tracing::debug!(causes = ?Vec::from_iter(chain().map(ToString::to_string)), "BPF does not load");
        let first = text.split(['\n', '.']).next().unwrap_or_default();
        let cause = io.map(ToString::to_string).filter(|io| !first.contains(io));
        let has_log = |error: &(dyn Error + 'static)| match error.downcast_ref() {
            Some(ProgramError::LoadError { verifier_log, .. }) => {
                !verifier_log.to_string().is_empty()
            }
            _ => false,
        };
        LoadError {
            is_from_verifier: chain().any(has_log),
            errno: io.and_then(Errno::from_io_error),
            cause: cause.map_or(first.to_owned(), |io| format!("{first}: {io}")),
        }
    }
}

/// Detaches the programs when dropped.
pub struct Charger {
    programs: Ebpf,
    counters: OwnedFd,
    rows: RowMaps,
    notices: RingBuf<MapData>,
    is_half_full: bool,
    row_words: usize,
    groups: Vec<Range<usize>>,
    /// The kernel lets no program read a counter's times, so each hardware group needs a clock.
    pub uses_clocks: bool,
    /// Of the tables and the shared map that the CPUs charge to.
    side: usize,
    errors: PerCpuArray<MapData, [u64; 4]>,
    siblings: BTreeMap<u32, u32>,
    /// `on_arrival` is loaded, and not attached. It adds to each switch, and most kernels do not need it.
    can_watch_arrivals: bool,
    pub features: Features,
    /// Of a task's lack of memory on a CPU, only reclaim and compaction are timed.
    pub misses_some_stalls: bool,
    /// The interrupts' time is what the kernel samples at its ticks.
    pub samples_interrupts: bool,
    /// The plan asks for it, and the kernel has what it takes.
    counts_waits: bool,
    /// Tasks that were blocked before the start have yet to be looked for.
    needs_census: bool,
}

impl Charger {
    /// Every CPU starts out stopped.
    pub fn load(sizes: &Sizes, setup: &Setup) -> Result<Charger, LoadError> {
        // The kernel does not change, so a later plan need not make the failed attempt again.
        static USES_CLOCKS: AtomicBool = AtomicBool::new(false);
        let uses_clocks = USES_CLOCKS.load(Relaxed);
        let load = |uses_clocks| Charger::load_and_attach(sizes, setup, uses_clocks);
        // The loader parses all of the kernel's type information.
        let loaded = sys::with_large_blocks_mapped(|| {
            load(uses_clocks).or_else(|error| match error.errno {
                Some(Errno::INVAL) if !uses_clocks => load(true),
                _ => Err(error),
            })
        });
        USES_CLOCKS.fetch_or(loaded.as_ref().is_ok_and(|charger| charger.uses_clocks), Relaxed);
        loaded
    }

    /// Loads the program as if for waits, to see what it finds in this kernel.
    pub fn try_features() -> Result<Features, LoadError> {
        let sizes =
            Sizes { widths: vec![], cpus: 1, by_cpu: false, cgroup_limit: 1, counts_waits: true };
        Charger::load(&sizes, &Setup::default()).map(|charger| charger.features)
    }

    fn load_and_attach(
        sizes: &Sizes,
        setup: &Setup,
        uses_clocks: bool,
    ) -> Result<Charger, LoadError> {
        let (row_words, groups) = (sizes.row_words(), group_ranges(sizes.widths.iter().copied()));
        let counters = sys::create_counter_array(sizes.cpus * row_words as u32)
            .map_err(std::io::Error::from)?;
        // Where no program may load, aya's probes would take the kernel for one without features.
        aya::sys::is_program_supported(ProgramType::RawTracePoint)?;
        let (mut widths, mut follows_leader) = ([0; MAX_GROUPS], [0u8; MAX_ROW_WORDS]);
        widths.iter_mut().zip(&sizes.widths).for_each(|(to, &width)| *to = width as u32);
        for &(group, counter) in &setup.followers {
            follows_leader[ID_WORDS + groups[group].start + TIME_WORDS + counter] = 1;
        }
        let shared_pieces = sizes.shared_pieces() as u32;
        let scheduler_word = if sizes.counts_waits { row_words - SCHEDULER_WORDS } else { 0 };
        let needs = |words: &[usize]| words.iter().any(|word| setup.words.contains(word));
        let counts_blocks = needs(&[word::IO, word::MEMORY, word::KERNEL]);
        let times_reclaim = needs(&[word::MEMORY, word::RECLAIM]);
        let counts_lost_time = times_reclaim || needs(&[word::INTERRUPTS, word::STEAL]);
        let may_sample = needs(&[word::INTERRUPTS]) && setup.has_ticks && !setup.may_time_handlers;
        let cpustat_distance = if may_sample { per_cpu::cpustat_distance()? } else { None };
        let mut programs = EbpfLoader::new()
            .override_global("row_words", &(row_words as u32), true)
            .override_global("cpu_count", &sizes.cpus, true)
            .override_global("group_count", &(groups.len() as u32), true)
            .override_global("widths", &widths, true)
            .override_global("follows_leader", &follows_leader, true)
            .override_global("uses_clocks", &u32::from(uses_clocks), true)
            .override_global("table_blocks", &(sizes.table_blocks() as u32), true)
            .override_global("index_bits", &sizes.index_entries().ilog2(), true)
            .override_global("by_cpu", &u32::from(sizes.by_cpu), true)
            .override_global("wake_at", &(shared_pieces / 2), true)
            .override_global("scheduler_word", &(scheduler_word as u32), true)
            .override_global("counts_blocks", &u32::from(counts_blocks), true)
            .override_global("counts_lost_time", &u32::from(counts_lost_time), true)
            .override_global("cpustat_distance", &cpustat_distance.unwrap_or(0), true)
            .override_global("counts_latency", &u32::from(needs(&[word::LATENCY])), true)
            .override_global("pair_count", &(sizes.pairs() as u32), true)
            .override_global("last_waiter", &(sizes.waiters() as u32 - 1), true)
            .override_global("counts_all_cpus", &u32::from(setup.counts_all_cpus), true)
            .map_max_entries("cpu_states", sizes.cpus)
            .map_max_entries("pairs", 2 * sizes.cpus * sizes.pairs() as u32)
            .map_max_entries("waiters", sizes.waiters() as u32)
            .map_max_entries("histories", sizes.histories() as u32)
            .map_max_entries("throttlings", sizes.throttlings() as u32)
            .map_max_entries("tables", sizes.all_blocks() as u32)
            .map_max_entries("indexes", sizes.cpus * sizes.index_entries() as u32)
            .map_max_entries("shared0", shared_pieces)
            .map_max_entries("shared1", shared_pieces)
            .load(&object())?;

        let mut take = |name| match programs.take_map(name) {
            Some(
                Map::Array(map)
                | Map::PerCpuArray(map)
                | Map::HashMap(map)
                | Map::ArrayOfMaps(map)
                | Map::RingBuf(map),
            ) => map,
            _ => unreachable!("the object has the map {name}"),
        };
        // These stay open until the programs are loaded.
        let (holder, tables) = (take("counters"), [take("tables"), take("pairs")]);
        let rows = RowMaps::new(sizes, &tables, [take("shared0"), take("shared1")])
            .map_err(std::io::Error::from)?;
        let notices = RingBuf::try_from(Map::RingBuf(take("notices")))?;
        let errors = PerCpuArray::try_from(Map::PerCpuArray(take("errors")))?;
        sys::set_descriptor(holder.fd().as_fd(), 0, counters.as_raw_fd())
            .map_err(std::io::Error::from)?;

        let types = Btf::from_sys_fs()?;
        let features = Features::ask(&mut programs)?;
        let counts_waits = sizes.counts_waits && features.has_waits;
        let needs_census = counts_waits && counts_blocks;
        for (name, is_needed) in [
            ("flush", true),
            ("on_move", true),
            ("note_reader", counts_waits),
            ("find_blocked", needs_census),
        ] {
            if is_needed {
                raw_program(&mut programs, name).load()?;
            }
        }
        let can_watch_arrivals =
            match typed_program(&mut programs, "on_arrival").load("sched_exit_tp", &types) {
                // The tracepoint came with Linux 6.16.
                Err(ProgramError::Btf(_)) => false,
                loaded => loaded.map(|()| true)?,
            };
        raw_program(&mut programs, "on_move").attach("cgroup_attach_task")?;
        for (name, tracepoint, is_needed) in [
            ("on_switch", "sched_switch", true),
            ("on_mkdir", "cgroup_mkdir", true),
            ("after_move", "cgroup_attach_task", true),
            ("on_migrate", "sched_migrate_task", counts_waits),
            ("on_task_freed", "sched_process_free", counts_waits),
            ("on_wakeup", "sched_wakeup", counts_waits && features.delays_dequeue),
        ] {
            if is_needed {
                let program = typed_program(&mut programs, name);
                program.load(tracepoint, &types)?;
                program.attach()?;
            }
        }
        let times_reclaim = counts_waits && features.has_pressure && times_reclaim;
        let misses_some_stalls = times_reclaim && !scheduler::time_reclaim(&mut programs, &types)?;
        if counts_waits && !features.has_interrupt_time && setup.may_time_handlers {
            scheduler::time_handlers(&mut programs)?;
        }
        let mut charger = Charger {
            programs,
            counters,
            rows,
            notices,
            is_half_full: false,
            row_words,
            groups,
            uses_clocks,
            side: 0,
            errors,
            siblings: setup.siblings.clone(),
            can_watch_arrivals,
            features,
            misses_some_stalls,
            samples_interrupts: cpustat_distance.is_some() && !features.has_interrupt_time,
            counts_waits,
            needs_census,
        };
        charger.watch_arrivals_if_needed();
        Ok(charger)
    }

    /// After a failure, such as for want of a descriptor, the next call tries again.
    fn watch_arrivals_if_needed(&mut self) {
        if self.can_watch_arrivals && MISSES_SWITCHES.load(Relaxed) {
            let attached = typed_program(&mut self.programs, "on_arrival").attach();
            self.can_watch_arrivals = attached.is_err();
        }
    }

    /// Stops `cpu` while `groups` get new counters, and starts it from where they stand.
    pub fn set_counters<'a>(
        &mut self,
        cpu: u32,
        groups: impl IntoIterator<Item = GroupCounters<'a>>,
    ) -> Result<(), Errno> {
        self.flush(cpu, true)?;
        for GroupCounters { group, counters } in groups {
            let Range { start, end } = self.groups[group];
            // A clock takes the slot of the running time.
            for (word, counter) in (start + TIME_WORDS..end).chain([start + 1]).zip(counters) {
                let slot = cpu as usize * self.row_words + ID_WORDS + word;
                sys::set_descriptor(self.counters.as_fd(), slot as u32, counter.as_raw_fd())?;
            }
        }
        self.flush(cpu, false)
    }

    fn flush(&mut self, cpu: u32, stop: bool) -> Result<(), Errno> {
        let sibling = self.siblings.get(&cpu).map_or(0, |&sibling| u64::from(sibling) + 1);
        self.run(Some(cpu), "flush", &[self.side as u64, stop.into(), sibling])
    }

    /// Without a `cpu`, in this thread.
    fn run(&mut self, cpu: Option<u32>, name: &str, args: &[u64]) -> Result<(), Errno> {
        let mut runs = 0;
        while runs < MOST_RUNS {
            let mut options = RawTracePointRunOptions { cpu, ..Default::default() };
            options.args[..args.len()].copy_from_slice(args);
            match raw_program(&mut self.programs, name).test_run(options) {
                // It has cut into a program that cannot be preempted, and so ends in microseconds.
                Ok(ran) if ran.return_value == BUSY => {}
                Ok(ran) if ran.return_value == UNFINISHED => runs += 1,
                Ok(_) => return Ok(()),
                Err(error) => return Err(LoadError::from(error).errno.unwrap_or(Errno::IO)),
            }
        }
        Err(Errno::TIMEDOUT)
    }

    /// So that the flushes have all waits in progress. `cpu` is one that has been started.
    fn prepare_for_waits(&mut self, cpu: u32) -> Result<(), Errno> {
        self.run(None, "note_reader", &[])?;
        if self.needs_census {
            match self.run(Some(cpu), "find_blocked", &[]) {
                // It has gone offline, and the next reading has another.
                Err(Errno::NXIO) => {}
                ran => {
                    self.needs_census = false;
                    return ran;
                }
            }
        }
        Ok(())
    }

    /// Everything up to now, which leaves the kernel with no row for a cgroup that has gone.
    /// `cpus` are those that have counters. What was taken before a failure is in `into`.
    pub fn drain(
        &mut self,
        cpus: impl Iterator<Item = u32>,
        into: &mut Charges,
    ) -> Result<(), Errno> {
        self.is_half_full = false;
        let (old_side, mut has_spilled, mut outcome) = (self.side, false, Ok(()));
        let mut cpus = cpus.peekable();
        if let Some(&first) = cpus.peek().filter(|_| self.counts_waits) {
            outcome = self.prepare_for_waits(first);
        }
        self.side ^= 1;
        for cpu in cpus {
            match self.flush(cpu, false) {
                // An offline CPU cannot be turned, and its table has what it did before.
                turned @ (Ok(()) | Err(Errno::NXIO)) => {
                    has_spilled |= self.rows.take_table(cpu, old_side, turned.is_ok(), into)
                }
                Err(errno) => outcome = Err(errno),
            }
        }
        if has_spilled {
            outcome = self.rows.take_shared(old_side, into).and(outcome);
        }
        if self.uses_clocks {
            self.groups.iter().for_each(|group| into.ignore_drift(group.start));
        }
        outcome
    }

    /// Readable when [`Self::take_created`] should be called.
    pub fn notices(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }

    /// The cgroups that have been made since the last call, in order. Sees to the program's alerts.
    pub fn take_created(&mut self) -> Vec<CreatedCgroup> {
        let (mut created, mut with_moved_task) = (Vec::new(), BTreeSet::new());
        while let Some(notice) = self.notices.next() {
            let Some((ids, name)) = notice.split_first_chunk::<16>() else {
                match [0, 1].map(|n| u32::from_ne_bytes(notice.as_chunks().0[n])) {
                    [MAP_HALF_FULL, _] => self.is_half_full = true,
                    [TASK_MOVED, cpu] => _ = with_moved_task.insert(cpu),
                    _ => MISSES_SWITCHES.store(true, Relaxed),
                }
                continue;
            };
            let [id, parent_id] = [0, 1].map(|n| u64::from_ne_bytes(ids.as_chunks().0[n]));
            created.push(CreatedCgroup { id, parent_id, name: OsStr::from_bytes(name).into() });
        }
        for cpu in with_moved_task {
            // On a CPU that has gone offline, the task runs no more.
            self.run(Some(cpu), "on_move", &[]).ok();
        }
        self.watch_arrivals_if_needed();
        created
    }

    /// As of the last [`Self::take_created`].
    pub fn is_half_full(&self) -> bool {
        self.is_half_full
    }

    /// Since the program was loaded.
    /// Full maps, missed switches, lost waits and evicted pairs.
    pub fn errors(&self) -> [u64; 4] {
        let by_cpu = self.errors.get(&0, 0).expect("an array has its entry");
        std::array::from_fn(|index| by_cpu.iter().map(|errors| errors[index]).sum())
    }
}

/// `lockdown=confidentiality` withholds the helper that reads the kernel's memory, and none of the
/// ring buffer's, which came later.
pub fn is_locked_down() -> bool {
    let has = |helper| is_helper_supported(ProgramType::RawTracePoint, helper).ok();
    has(BpfHelper::BPF_FUNC_probe_read_kernel) == Some(false)
        && has(BpfHelper::BPF_FUNC_ringbuf_query) == Some(true)
}

fn program<'a>(programs: &'a mut Ebpf, name: &str) -> &'a mut aya::programs::Program {
    programs.program_mut(name).expect("the object has the program")
}

fn raw_program<'a>(programs: &'a mut Ebpf, name: &str) -> &'a mut RawTracePoint {
    program(programs, name).try_into().expect("its section is of that kind")
}

fn typed_program<'a>(programs: &'a mut Ebpf, name: &str) -> &'a mut BtfTracePoint {
    program(programs, name).try_into().expect("its section is of that kind")
}
