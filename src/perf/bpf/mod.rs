//! Loads `charge.bpf.c`, gives it counters, and takes the charges that it has made.

#[cfg(test)]
mod tests;

use super::{Errno, sys};
use crate::model::{BpfErrors, CreatedCgroup};
use aya::maps::{Array, Map, MapData, RingBuf};
use aya::programs::{BtfTracePoint, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Btf, Ebpf, EbpfLoader};
use std::error::Error;
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub const CHUNK_WIDTH: usize = 8;
/// The last is for the group's clock.
const CHUNK_SLOTS: usize = CHUNK_WIDTH + 1;
pub const MAX_CHUNKS: usize = 64;
/// In place of a cgroup's id, for the time in which a CPU had no task to run.
pub const IDLE: u64 = u64::MAX;
const BATCH: usize = 512;

/// What one cgroup used of one chunk of counters, since the last drain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    pub cgroup: u64,
    /// 0 unless charges are kept by CPU.
    pub cpu: u32,
    pub chunk: usize,
    /// Known in chunk 0, which every ancestor has too. 0 for the root.
    pub parent: u64,
    pub enabled: u64,
    pub running: u64,
    pub values: [u64; CHUNK_WIDTH],
}

/// The sizes that the program is loaded with.
pub struct Sizes {
    /// How many counters each chunk has.
    pub widths: Vec<u8>,
    /// One more than the highest CPU number.
    pub cpus: u32,
    pub by_cpu: bool,
    /// Entries in each of the two maps.
    pub capacity: u32,
}

pub struct ChunkCounters<'a> {
    pub chunk: usize,
    pub counters: &'a [BorrowedFd<'a>],
    pub clock: Option<BorrowedFd<'a>>,
}

#[derive(Debug)]
pub struct LoadError {
    pub errno: Option<Errno>,
    pub cause: String,
}

impl<E: Error + 'static> From<E> for LoadError {
    fn from(error: E) -> LoadError {
        let chain = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let io = chain().find_map(|error| error.downcast_ref::<std::io::Error>());
        // A verifier's log follows on further lines.
        let text = error.to_string();
        tracing::debug!(text, "BPF does not load");
        let first = text.split(['\n', '.']).next().unwrap_or_default();
        let cause = io.map(ToString::to_string).filter(|io| !first.contains(io));
        LoadError {
            errno: io.and_then(Errno::from_io_error),
            cause: cause.map_or(first.to_owned(), |io| format!("{first}: {io}")),
        }
    }
}

/// Detaches the programs when dropped.
pub struct Charger {
    programs: Ebpf,
    counters: OwnedFd,
    charges: [MapData; 2],
    notices: RingBuf<MapData>,
    is_half_full: bool,
    chunks: usize,
    /// The kernel lets no program read a counter's times, so each hardware group needs a clock.
    pub uses_clocks: bool,
    /// The map that the CPUs charge to.
    side: usize,
    errors: Array<MapData, [u64; 2]>,
}

impl Charger {
    /// Every CPU starts out stopped.
    pub fn load(sizes: &Sizes) -> Result<Charger, LoadError> {
        // The kernel does not change, so a later plan need not make the failed attempt again.
        static USES_CLOCKS: AtomicBool = AtomicBool::new(false);
        let uses_clocks = USES_CLOCKS.load(Relaxed);
        let loaded =
            Charger::load_and_attach(sizes, uses_clocks).or_else(|error| match error.errno {
                Some(Errno::INVAL) if !uses_clocks => Charger::load_and_attach(sizes, true),
                _ => Err(error),
            });
        USES_CLOCKS.fetch_or(loaded.as_ref().is_ok_and(|charger| charger.uses_clocks), Relaxed);
        // The kernel's type information took some 20 MiB.
        sys::release_free_memory();
        loaded
    }

    fn load_and_attach(sizes: &Sizes, uses_clocks: bool) -> Result<Charger, LoadError> {
        let chunks = sizes.widths.len();
        let counters = sys::create_counter_array(sizes.cpus * (chunks * CHUNK_SLOTS) as u32)
            .map_err(std::io::Error::from)?;
        let mut widths = [0; MAX_CHUNKS];
        widths[..chunks].copy_from_slice(&sizes.widths);
        let mut programs = EbpfLoader::new()
            .override_global("chunk_count", &(chunks as u32), true)
            .override_global("widths", &widths, true)
            .override_global("by_cpu", &u32::from(sizes.by_cpu), true)
            .override_global("uses_clocks", &u32::from(uses_clocks), true)
            .override_global("wake_at", &(sizes.capacity / 2), true)
            .map_max_entries("last_readings", chunks as u32)
            .map_max_entries("charges0", sizes.capacity)
            .map_max_entries("charges1", sizes.capacity)
            .load(aya::include_bytes_aligned!("charge.bpf.o"))?;

        let mut take = |name| match programs.take_map(name) {
            Some(
                Map::Array(map) | Map::HashMap(map) | Map::ArrayOfMaps(map) | Map::RingBuf(map),
            ) => map,
            _ => unreachable!("the object has the map {name}"),
        };
        let (holder, charges) = (take("counters"), [take("charges0"), take("charges1")]);
        let notices = RingBuf::try_from(Map::RingBuf(take("notices")))?;
        let errors = Array::try_from(Map::Array(take("errors")))?;
        sys::set_descriptor(holder.fd().as_fd(), 0, counters.as_raw_fd())
            .map_err(std::io::Error::from)?;

        let types = Btf::from_sys_fs()?;
        for (name, tracepoint) in [("on_switch", "sched_switch"), ("on_mkdir", "cgroup_mkdir")] {
            let program: &mut BtfTracePoint = program(&mut programs, name).try_into()?;
            program.load(tracepoint, &types)?;
            program.attach()?;
        }
        let on_move: &mut RawTracePoint = program(&mut programs, "on_move").try_into()?;
        on_move.load()?;
        on_move.attach("cgroup_attach_task")?;
        <&mut RawTracePoint>::try_from(program(&mut programs, "flush"))?.load()?;
        Ok(Charger {
            programs,
            counters,
            charges,
            notices,
            is_half_full: false,
            chunks,
            uses_clocks,
            side: 0,
            errors,
        })
    }

    /// Stops `cpu` while `chunks` get new counters, and starts it from where they stand.
    pub fn set_counters<'a>(
        &mut self,
        cpu: u32,
        chunks: impl IntoIterator<Item = ChunkCounters<'a>>,
    ) -> Result<(), Errno> {
        self.flush(cpu, true)?;
        for ChunkCounters { chunk, counters, clock } in chunks {
            let first = (cpu as usize * self.chunks + chunk) * CHUNK_SLOTS;
            let clock = clock.iter().map(|clock| ((first + CHUNK_WIDTH) as u32, clock));
            for (slot, counter) in (first as u32..).zip(counters).chain(clock) {
                sys::set_descriptor(self.counters.as_fd(), slot, counter.as_raw_fd())?;
            }
        }
        self.flush(cpu, false)
    }

    fn flush(&mut self, cpu: u32, stop: bool) -> Result<(), Errno> {
        let mut options = RawTracePointRunOptions { cpu: Some(cpu), ..Default::default() };
        options.args[..2].copy_from_slice(&[self.side as u64, stop.into()]);
        let flush = <&mut RawTracePoint>::try_from(program(&mut self.programs, "flush"));
        let ran = flush.and_then(|flush| flush.test_run(options));
        ran.map(drop).map_err(|error| LoadError::from(error).errno.unwrap_or(Errno::IO))
    }

    /// Everything up to now, which leaves the kernel with no entry for a cgroup that has gone.
    /// `cpus` are those that have counters. What was taken before a failure is in `into`.
    pub fn drain(
        &mut self,
        cpus: impl Iterator<Item = u32>,
        into: &mut Vec<Charge>,
    ) -> Result<(), Errno> {
        self.is_half_full = false;
        self.side ^= 1;
        // An offline CPU has nothing to charge.
        let failures: Vec<_> = cpus
            .filter_map(|cpu| self.flush(cpu, false).err())
            .filter(|e| *e != Errno::NXIO)
            .collect();
        let map = self.charges[self.side ^ 1].fd().as_fd();
        sys::drain_map::<2, { 3 + CHUNK_WIDTH }>(map, BATCH, |&[cgroup, place], value| {
            let [parent, enabled, mut running, values @ ..] = *value;
            // The two times then come from clocks that NTP may part by up to 1/2000.
            if self.uses_clocks && enabled.abs_diff(running) < enabled / 1000 {
                running = enabled;
            }
            let (cpu, chunk) = (place as u32, (place >> 32) as usize);
            into.push(Charge { cgroup, cpu, chunk, parent, enabled, running, values });
        })?;
        failures.first().map_or(Ok(()), |errno| Err(*errno))
    }

    /// Readable when [`Self::take_created`] should be called.
    pub fn notices(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }

    /// The cgroups that have been made since the last call, in order.
    pub fn take_created(&mut self) -> Vec<CreatedCgroup> {
        let mut created = Vec::new();
        while let Some(notice) = self.notices.next() {
            let Some((ids, name)) = notice.split_first_chunk::<16>() else {
                self.is_half_full = true;
                continue;
            };
            let [id, parent_id] = [0, 1].map(|n| u64::from_ne_bytes(ids.as_chunks().0[n]));
            created.push(CreatedCgroup { id, parent_id, name: OsStr::from_bytes(name).into() });
        }
        created
    }

    /// As of the last [`Self::take_created`].
    pub fn is_half_full(&self) -> bool {
        self.is_half_full
    }

    /// Since the program was loaded.
    pub fn errors(&self) -> BpfErrors {
        let [map_full, missed_switches] = self.errors.get(&0, 0).expect("an array has its entry");
        BpfErrors { map_full, missed_switches }
    }
}

fn program<'a>(programs: &'a mut Ebpf, name: &str) -> &'a mut aya::programs::Program {
    programs.program_mut(name).expect("the object has the program")
}
