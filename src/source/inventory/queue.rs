//! How much to read of an inotify queue.

use inotify::Inotify;

pub const EVENT_BUFFER_BYTES: usize = 4096;

/// For no more events than are there now, or a workload could keep the collector reading for ever.
pub fn reads_for_queued_events(inotify: &Inotify) -> u64 {
    // No event takes a tenth of the buffer, so a read fills more than half of it.
    rustix::io::ioctl_fionread(inotify).unwrap_or(0).div_ceil(EVENT_BUFFER_BYTES as u64 / 2)
}
