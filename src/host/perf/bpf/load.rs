//! Loads the program for one plan, and attaches its hooks.

use super::rows::RowMaps;
use super::*;
use aya::maps::Map;
use aya::programs::{ProgramError, ProgramType};
use aya::sys::{BpfHelper, is_helper_supported};
use aya::{Btf, EbpfLoader};
use std::error::Error;

/// The allocator aligns it as the reader of ELF needs.
fn object() -> Vec<u8> {
    let packed = include_bytes!(concat!(env!("OUT_DIR"), "/charge.bpf.o.deflate"));
    miniz_oxide::inflate::decompress_to_vec(packed).expect("the build has deflated it")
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
        let sizes = Sizes { cpus: 1, cgroup_limit: 1, counts_waits: true, ..Sizes::default() };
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
        let words = setup.lay_out();
        let shared_pieces = sizes.shared_pieces() as u32;
        let window_word = row_words - if sizes.has_windows { super::window_word::COUNT } else { 0 };
        let scheduler_word = if sizes.counts_waits { window_word - SCHEDULER_WORDS } else { 0 };
        let needs = |words: &[usize]| words.iter().any(|word| setup.words.contains(word));
        let counts_blocks = needs(&[word::IO, word::MEMORY, word::KERNEL]);
        let times_reclaim = needs(&[word::MEMORY, word::RECLAIM]);
        let counts_lost_time = times_reclaim || needs(&[word::INTERRUPTS, word::STEAL]);
        let may_sample = needs(&[word::INTERRUPTS]) && setup.has_ticks && !setup.may_time_handlers;
        let [cpustat_distance, kstat_distance] = per_cpu::distances()?;
        let cpustat_distance = cpustat_distance.filter(|_| may_sample);
        let kstat_distance = kstat_distance.filter(|_| setup.may_pass_over);
        let mut programs = EbpfLoader::new()
            .override_global("row_words", &(row_words as u32), true)
            .override_global("cpu_count", &sizes.cpus, true)
            .override_global("group_count", &words.group_count, true)
            .override_global("first_words", &words.first_words, true)
            .override_global("widths", &words.widths, true)
            .override_global("software_words", &words.software_words, true)
            .override_global("software_count", &words.software_count, true)
            .override_global("clock_count", &words.clock_count, true)
            .override_global("clock_words", &words.clock_words, true)
            .override_global("switches_word", &words.switches_word, true)
            .override_global("word_flags", &words.word_flags, true)
            .override_global("read_price", &setup.read_price(sizes), true)
            .override_global("window_word", &(window_word as u32), true)
            .override_global("kstat_distance", &kstat_distance.unwrap_or(0), true)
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
        let tallies = PerCpuArray::try_from(Map::PerCpuArray(take("tallies")))?;
        sys::set_descriptor(holder.fd().as_fd(), 0, counters.as_raw_fd())
            .map_err(std::io::Error::from)?;

        let types = Btf::from_sys_fs()?;
        let features = Features::ask(&mut programs)?;
        let way_in_ns = way_in::measure(&mut programs)?;
        let counts_waits = sizes.counts_waits && features.has_waits;
        let needs_census = counts_waits && counts_blocks;
        for (name, is_needed) in [
            ("flush", true),
            ("on_move", true),
            ("pass_over", kstat_distance.is_some()),
            ("show_last_totals", true),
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
            ("on_timer", "hrtimer_expire_entry", sizes.has_windows),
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
            is_hardware: (0..groups.len()).map(|group| setup.is_hardware(group)).collect(),
            groups,
            uses_clocks,
            cpus: (0..sizes.cpus).map(|_| CpuState::new(row_words - ID_WORDS)).collect(),
            shared_side: 0,
            may_pass_over: kstat_distance.is_some(),
            tallies,
            way_in_ns,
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
}

/// `lockdown=confidentiality` withholds the helper that reads the kernel's memory, and none of the
/// ring buffer's, which came later.
pub fn is_locked_down() -> bool {
    let has = |helper| is_helper_supported(ProgramType::RawTracePoint, helper).ok();
    has(BpfHelper::BPF_FUNC_probe_read_kernel) == Some(false)
        && has(BpfHelper::BPF_FUNC_ringbuf_query) == Some(true)
}
