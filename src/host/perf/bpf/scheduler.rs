//! What the program takes from the scheduler, what a kernel has of that, and the hooks that it needs.

use super::{LoadError, program, raw_program};
use aya::programs::{FEntry, TestRun};
use aya::{Btf, Ebpf};
use std::sync::OnceLock;

/// The words of a charge that follow its groups, in nanoseconds. They are also in the C code.
pub mod word {
    /// The whole wait for a CPU comes before these two parts of it, and the throttled part after.
    pub const BEHIND_SELF: usize = 1;
    pub const BEHIND_OTHERS: usize = 2;
    pub const IO: usize = 4;
    /// Blocked, and so without [`RECLAIM`].
    pub const MEMORY: usize = 5;
    pub const KERNEL: usize = 6;
    pub const SMT_SHARED: usize = 7;
    pub const INTERRUPTS: usize = 8;
    pub const STEAL: usize = 9;
    pub const RECLAIM: usize = 10;
    /// The sum of the waits that have ended. How many fell in each bucket follows it.
    pub const LATENCY: usize = 11;
}

/// Also in the C code.
pub const LATENCY_BOUNDS: [u64; 4] = [1_000_000, 5_000_000, 25_000_000, 100_000_000];
pub const SCHEDULER_WORDS: usize = word::LATENCY + 1 + LATENCY_BOUNDS.len() + 1;

/// The tracepoints around reclaim and compaction, without `_begin` and `_end`.
const RECLAIMS: [&str; 4] = [
    "mm_vmscan_direct_reclaim",
    "mm_vmscan_memcg_reclaim",
    "mm_vmscan_node_reclaim",
    "mm_compaction",
];
/// x86 has tracepoints of their own for the interrupts of the timer and of other CPUs.
const X86_VECTORS: [&str; 5] =
    ["local_timer", "call_function", "call_function_single", "reschedule", "irq_work"];

static OF_THIS_KERNEL: OnceLock<Features> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Features {
    pub has_waits: bool,
    pub(super) delays_dequeue: bool,
    /// PSI is on, and so marks the tasks that lack memory.
    pub has_pressure: bool,
    pub has_interrupt_time: bool,
    pub has_steal_time: bool,
    /// The program can find a CPU's run queue, and so its total of switches.
    pub has_run_queue: bool,
}

impl Features {
    /// Known once the program has been loaded.
    pub fn of_this_kernel() -> Option<Features> {
        OF_THIS_KERNEL.get().copied()
    }

    pub(super) fn ask(programs: &mut Ebpf) -> Result<Features, LoadError> {
        let program = raw_program(programs, "features");
        program.load()?;
        let bits = program.test_run(Default::default())?.return_value;
        program.unload()?;
        let [
            has_waits,
            delays_dequeue,
            has_pressure,
            has_interrupt_time,
            has_steal_time,
            has_run_queue,
        ] = std::array::from_fn(|bit| bits >> bit & 1 != 0);
        let found = Features {
            has_waits,
            delays_dequeue,
            has_pressure,
            has_interrupt_time,
            has_steal_time,
            has_run_queue,
        };
        Ok(*OF_THIS_KERNEL.get_or_init(|| found))
    }
}

/// Returns whether all that PSI calls a stall is timed. A start is hooked after its end, here and
/// below, so that nothing is timed for ever.
pub(super) fn time_reclaim(programs: &mut Ebpf, types: &Btf) -> Result<bool, LoadError> {
    let hooks = [("after_stall", "psi_memstall_leave"), ("on_stall", "psi_memstall_enter")];
    let attached = hooks.into_iter().try_for_each(|(name, function)| {
        let hook: &mut FEntry = program(programs, name).try_into()?;
        hook.load(function, types)?;
        hook.attach().map(drop)
    });
    let Err(error) = attached else { return Ok(true) };
    tracing::debug!(%error, "reclaim is timed by its tracepoints");
    attach_around(programs, ["on_reclaim", "after_reclaim"], &RECLAIMS, ["begin", "end"])?;
    Ok(false)
}

pub(super) fn time_handlers(programs: &mut Ebpf) -> Result<(), LoadError> {
    let (hard, ends) = ([&["irq_handler"][..], &X86_VECTORS].concat(), ["entry", "exit"]);
    attach_around(programs, ["on_softirq", "after_softirq"], &["softirq"], ends)?;
    attach_around(programs, ["on_irq", "after_irq"], &hard, ends)
}

/// Every kernel has the first of `spans`. One that lacks another does not do that work.
fn attach_around(
    programs: &mut Ebpf,
    names: [&str; 2],
    spans: &[&str],
    ends: [&str; 2],
) -> Result<(), LoadError> {
    for (name, end) in names.into_iter().zip(ends).rev() {
        let hook = raw_program(programs, name);
        hook.load()?;
        for (index, span) in spans.iter().enumerate() {
            match hook.attach(&format!("{span}_{end}")).map_err(LoadError::from) {
                Err(LoadError { errno: Some(super::Errno::NOENT), .. }) if index > 0 => {}
                attached => _ = attached?,
            }
        }
    }
    Ok(())
}
