//! Loads `charge.bpf.c`, gives it counters, and takes the charges that it has made.

mod charges;
mod load;
mod per_cpu;
mod rows;
mod scheduler;
mod setup;
mod sizes;
#[cfg(test)]
mod tests;
mod way_in;

pub use charges::{Charge, Charges, IDLE, OVERFLOW, Turns, UNREAD, window_word};
pub use load::{LoadError, is_locked_down};
pub use scheduler::{Features, LATENCY_BOUNDS, SCHEDULER_WORDS, word};
pub use setup::{Counter, Setup, most_readings};
pub use sizes::{MAX_COUNTERS, MAX_GROUPS, Sizes, TIME_WORDS, group_ranges};

use super::{Errno, sys};
use crate::model::CreatedCgroup;
use aya::Ebpf;
use aya::maps::{MapData, PerCpuArray, RingBuf};
use aya::programs::{BtfTracePoint, RawTracePoint, RawTracePointRunOptions, TestRun};
use rows::RowMaps;
use sizes::ID_WORDS;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// These are also in the C code.
const BUSY: u32 = 1;
const UNFINISHED: u32 = 2;
const ASLEEP: u32 = 3;
const MAP_HALF_FULL: u32 = 0;
const TASK_MOVED: u32 = 1;
/// A program does some hundred steps in a run, so this is more than any host's threads need.
const MOST_RUNS: usize = 1 << 15;
/// A counter that rises once in so many nanoseconds is as good as still. Cycles rise some 300 times as fast.
const STILL_NS: u64 = 100;
pub const TALLIES: usize = 8;
const OVERHEAD: usize = 4;

/// The kernel has left a switch out of `sched_switch`, so a later plan need not wait for that again.
static MISSES_SWITCHES: AtomicBool = AtomicBool::new(false);

pub struct GroupCounters<'a> {
    pub group: usize,
    /// With [`Charger::uses_clocks`], a hardware group's clock comes last.
    pub counters: Vec<BorrowedFd<'a>>,
}

/// What a flush is to do. Also in the C code.
#[derive(Clone, Copy)]
enum Errand {
    Turn,
    Stop,
    OnlyTotals,
}

struct CpuState {
    /// Of the table that it charges to.
    side: usize,
    /// Its counters were as good as still the last time that it idled, as they are not where it polls.
    sleeps_when_idle: bool,
    /// Of a row's counts, for all tasks: as the program has last shown them, and their rises since
    /// [`Charger::take_gains`].
    totals: Vec<u64>,
    gains: Vec<u64>,
}

impl CpuState {
    fn new(width: usize) -> CpuState {
        CpuState { side: 0, sleeps_when_idle: false, totals: vec![0; width], gains: vec![0; width] }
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
    is_hardware: Vec<bool>,
    /// The kernel lets no program read a counter's times, so each hardware group needs a clock.
    pub uses_clocks: bool,
    cpus: Vec<CpuState>,
    /// Of the shared map that the CPUs charge to.
    shared_side: usize,
    may_pass_over: bool,
    tallies: PerCpuArray<MapData, [u64; TALLIES + 1]>,
    /// What the kernel adds to each run of a hook.
    way_in_ns: u64,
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
        self.flush(cpu, Errand::Stop)?;
        self.note_totals(cpu);
        for GroupCounters { group, counters } in groups {
            let Range { start, end } = self.groups[group];
            // A clock takes the slot of the running time. That of the enabled time tells that a group is open.
            let words = [start].into_iter().chain(start + TIME_WORDS..end).chain([start + 1]);
            for (word, counter) in words.zip(counters.first().into_iter().chain(&counters)) {
                let slot = cpu as usize * self.row_words + ID_WORDS + word;
                sys::set_descriptor(self.counters.as_fd(), slot as u32, counter.as_raw_fd())?;
            }
        }
        self.flush(cpu, Errand::Turn)?;
        let state = &mut self.cpus[cpu as usize];
        state.totals = self.rows.totals(cpu).collect();
        state.sleeps_when_idle = false;
        Ok(())
    }

    fn flush(&mut self, cpu: u32, errand: Errand) -> Result<(), Errno> {
        let sibling = self.siblings.get(&cpu).map_or(0, |&sibling| u64::from(sibling) + 1);
        let sides = self.cpus[cpu as usize].side | self.shared_side << 1;
        self.run(Some(cpu), "flush", &[sides as u64, errand as u64, sibling]).map(drop)
    }

    /// Without a `cpu`, in this thread.
    fn run(&mut self, cpu: Option<u32>, name: &str, args: &[u64]) -> Result<u32, Errno> {
        let mut runs = 0;
        while runs < MOST_RUNS {
            let mut options = RawTracePointRunOptions { cpu, ..Default::default() };
            options.args[..args.len()].copy_from_slice(args);
            match raw_program(&mut self.programs, name).test_run(options) {
                // It has cut into a program that cannot be preempted, and so ends in microseconds.
                Ok(ran) if ran.return_value == BUSY => {}
                Ok(ran) if ran.return_value == UNFINISHED => runs += 1,
                Ok(ran) => return Ok(ran.return_value),
                Err(error) => return Err(LoadError::from(error).errno.unwrap_or(Errno::IO)),
            }
        }
        Err(Errno::TIMEDOUT)
    }

    /// Flushes `cpu`, unless it has slept since it was last turned. Returns whether it has.
    fn visit(&mut self, cpu: u32, errand: Errand) -> Result<bool, Errno> {
        let args = [cpu.into(), self.shared_side as u64];
        let may_sleep = self.may_pass_over && self.cpus[cpu as usize].sleeps_when_idle;
        let has_slept = may_sleep && self.run(None, "pass_over", &args) == Ok(ASLEEP);
        let flushed = if has_slept { Ok(()) } else { self.flush(cpu, errand) };
        if flushed == Err(Errno::NXIO) {
            self.run(None, "show_last_totals", &args)?;
        }
        self.note_totals(cpu);
        flushed.map(|()| has_slept)
    }

    fn note_totals(&mut self, cpu: u32) {
        let CpuState { totals, gains, .. } = &mut self.cpus[cpu as usize];
        for ((total, gain), now) in totals.iter_mut().zip(gains).zip(self.rows.totals(cpu)) {
            *gain = gain.saturating_add(now.saturating_sub(*total));
            *total = now.max(*total);
        }
    }

    /// What `cpu` has counted for all tasks, up to its last flush and since the last call, in the words of a charge.
    pub fn take_gains(&mut self, cpu: u32) -> Vec<u64> {
        let gains = &mut self.cpus[cpu as usize].gains;
        let mut gains = std::mem::replace(gains, vec![0; gains.len()]);
        for (words, &is_hardware) in self.groups.iter().zip(&self.is_hardware) {
            if !is_hardware {
                gains[words.start + 1] = gains[words.start];
            } else if self.uses_clocks {
                charges::ignore_drift(&mut gains[words.clone()]);
            }
        }
        gains
    }

    /// The next drain flushes each CPU, whether or not it has slept.
    pub fn wake_all(&mut self) {
        self.cpus.iter_mut().for_each(|cpu| cpu.sleeps_when_idle = false);
    }

    /// Brings [`Self::take_gains`] up to now, and leaves the cgroups' rows for a later drain.
    pub fn read_totals(&mut self, cpus: impl Iterator<Item = u32>) -> Result<(), Errno> {
        let outcomes = cpus.map(|cpu| self.visit(cpu, Errand::OnlyTotals).err());
        outcomes.flatten().filter(|&errno| errno != Errno::NXIO).last().map_or(Ok(()), Err)
    }

    /// By the idle row of a table that has yet to be taken.
    fn sleeps_when_idle(&self, cpu: u32, side: usize) -> bool {
        let (idle, totals) = (self.rows.idle_counts(cpu, side), &self.cpus[cpu as usize].totals);
        let hardware = self.groups.iter().zip(&self.is_hardware).filter(|(_, is)| **is);
        hardware.filter(|(words, _)| totals[words.start] > 0).all(|(words, _)| {
            let (times, counts) = idle[words.clone()].split_at(TIME_WORDS);
            let running = times[1].load(Relaxed);
            running > 0 && counts.iter().all(|count| count.load(Relaxed) <= running / STILL_NS)
        })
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
                    self.wake_all();
                    return ran.map(drop);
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
        let (old_shared_side, mut has_spilled, mut outcome) = (self.shared_side, false, Ok(()));
        let mut cpus = cpus.peekable();
        if let Some(&first) = cpus.peek().filter(|_| self.counts_waits) {
            outcome = self.prepare_for_waits(first);
        }
        self.shared_side ^= 1;
        for cpu in cpus {
            let old_side = self.cpus[cpu as usize].side;
            self.cpus[cpu as usize].side ^= 1;
            let visited = self.visit(cpu, Errand::Turn);
            let has_turned = visited == Ok(false);
            if has_turned {
                self.cpus[cpu as usize].sleeps_when_idle = self.sleeps_when_idle(cpu, old_side);
            } else {
                self.cpus[cpu as usize].side = old_side;
            }
            match visited {
                Ok(true) => {}
                // An offline CPU cannot be turned, and its table has what it did before.
                Ok(false) | Err(Errno::NXIO) => {
                    has_spilled |= self.rows.take_table(cpu, old_side, has_turned, into)
                }
                Err(errno) => outcome = Err(errno),
            }
        }
        if has_spilled {
            outcome = self.rows.take_shared(old_shared_side, into).and(outcome);
        }
        if self.uses_clocks {
            into.ignore_drift();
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

    /// Since the program was loaded: full maps, missed switches, lost waits and evicted pairs; the
    /// nanoseconds of all hooks, and the switches; the nanoseconds of readings, and their number.
    pub fn tallies(&self) -> [u64; TALLIES] {
        let by_cpu = self.tallies.get(&0, 0).expect("an array has its entry");
        let sum = |index| by_cpu.iter().map(|tallies| tallies[index]).sum::<u64>();
        let mut tallies = std::array::from_fn(sum);
        // The program's last is the number of runs.
        tallies[OVERHEAD] += self.way_in_ns * sum(TALLIES);
        tallies
    }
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
