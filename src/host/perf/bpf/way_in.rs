//! Times the kernel's way to a hook and back, which no program can see. It is a third of a short hook's cost.

use super::{LoadError, raw_program};
use aya::Ebpf;
use std::sync::OnceLock;
use std::time::Instant;

const CALLS: u32 = 40;
const ROUNDS: usize = 8;

/// In nanoseconds. It is what an empty hook adds to a thread's giving itself the name that it has.
pub(super) fn measure(programs: &mut Ebpf) -> Result<u64, LoadError> {
    static OF_THIS_KERNEL: OnceLock<u64> = OnceLock::new();
    if let Some(&known) = OF_THIS_KERNEL.get() {
        return Ok(known);
    }
    let name = rustix::thread::name().map_err(std::io::Error::from)?;
    let round = |_| {
        let started = Instant::now();
        (0..CALLS).for_each(|_| _ = rustix::thread::set_name(&name));
        (started.elapsed() / CALLS).as_nanos() as u64
    };
    let quickest = || (0..ROUNDS).map(round).min().unwrap_or(0);
    let hook = raw_program(programs, "on_rename");
    hook.load()?;
    let bare = quickest();
    hook.attach("task_rename")?;
    let hooked = quickest();
    hook.unload()?;
    Ok(*OF_THIS_KERNEL.get_or_init(|| hooked.saturating_sub(bare)))
}
