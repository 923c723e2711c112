//! Keeps the exporter's own memory small.

use procfs::process::{MMPermissions, MemoryMap};
use rustix::mm::{Advice, madvise};

/// Call it before any thread starts. glibc gives memory back only from its main heap.
pub fn use_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and only sets a limit.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Gives freed heap memory back to the kernel. musl does so by itself.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and is safe to call from any thread.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Unmaps the program's code and constants, so that the kernel can reclaim what only planning
/// needs. What is still in use comes back from the page cache.
pub fn release_unused_code() {
    let addresses = [release_unused_code as *const () as u64, "a constant".as_ptr() as u64];
    let Ok(maps) = procfs::process::Process::myself().and_then(|own| own.maps()) else { return };
    let is_own = |map: &MemoryMap| {
        addresses.iter().any(|address| (map.address.0..map.address.1).contains(address))
            && map.inode != 0
            && !map.perms.contains(MMPermissions::WRITE)
    };
    for (start, end) in maps.into_iter().filter(is_own).map(|map| map.address) {
        // SAFETY: code and plain text need no relocation, so nothing has written to these mappings
        // of the program's file, and they read the same afterwards.
        unsafe { madvise(start as _, (end - start) as usize, Advice::LinuxDontNeed) }.ok();
    }
}

/// For work that grows a very large vector. In glibc's heap that would be copied and so held twice,
/// whereas a mapping of its own is moved. Afterwards, scrapes reuse their blocks in the heap again.
pub fn with_large_blocks_mapped<T>(work: impl FnOnce() -> T) -> T {
    let map_blocks_from = |_bytes: i32| {
        #[cfg(target_env = "gnu")]
        // SAFETY: they take no pointer, and only set limits, under the main heap's lock.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, _bytes);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * _bytes);
        }
    };
    map_blocks_from(128 << 10);
    let outcome = work();
    map_blocks_from(16 << 20);
    release_free_memory();
    outcome
}
