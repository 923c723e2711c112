//! Keeps glibc's heap from holding memory that is free, since the cgroup is charged for it.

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
