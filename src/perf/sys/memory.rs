//! Keeps the exporter's own memory small.

use procfs::process::{MMPermissions, MemoryMap};
use rustix::mm::{Advice, madvise};
use std::alloc::{GlobalAlloc, Layout, System};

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

/// The system's allocator, except that it aligns blocks itself. glibc seldom reuses a block that it
/// has aligned, so the state of gzip would take new memory for scrape after scrape.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// What `malloc` gives anyway.
const PLAIN_ALIGNMENT: usize = 2 * size_of::<usize>();

/// For a block that needs more: a plain one with room to align it, and for its offset before it.
fn padded(layout: Layout) -> Option<Layout> {
    let padded = Layout::from_size_align(layout.size() + layout.align(), PLAIN_ALIGNMENT);
    padded.ok().filter(|_| layout.align() > PLAIN_ALIGNMENT)
}

/// # Safety
/// `allocate` must be one of `System`'s functions, and `layout` must not be empty.
unsafe fn aligned(layout: Layout, allocate: unsafe fn(&System, Layout) -> *mut u8) -> *mut u8 {
    // SAFETY: the offset is from `PLAIN_ALIGNMENT` to `layout.align()`. So the word before the block
    // is aligned, and both lie within the padded size.
    unsafe {
        let outer = allocate(&System, padded(layout).unwrap_or(layout));
        if padded(layout).is_none() || outer.is_null() {
            return outer;
        }
        let offset = layout.align() - outer.addr() % layout.align();
        outer.add(offset).cast::<usize>().sub(1).write(offset);
        outer.add(offset)
    }
}

// SAFETY: each block is one of `System`'s, or lies within one that is freed with it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives no empty layout.
        unsafe { aligned(layout, System::alloc) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller gives no empty layout.
        unsafe { aligned(layout, System::alloc_zeroed) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has the block from `aligned`, with this layout.
        unsafe {
            let offset = padded(layout).map_or(0, |_| *block.cast::<usize>().sub(1));
            System.dealloc(block.sub(offset), padded(layout).unwrap_or(layout));
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller has the block from this allocator, and gives a size that is valid
        // with its alignment. The old and the new block both hold the bytes that are copied.
        unsafe {
            if layout.align() <= PLAIN_ALIGNMENT {
                return System.realloc(block, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    #[derive(Clone, Copy, PartialEq, Debug)]
    #[repr(align(256))]
    struct Aligned(usize);

    #[test]
    fn a_block_stays_aligned_and_whole_as_it_grows_and_shrinks() {
        let mut items = Vec::new();
        for number in 0..1000 {
            items.push(Aligned(number));
            items.shrink_to_fit();
            assert_eq!(items.as_ptr().addr() % 256, 0);
        }
        assert_eq!(items, Vec::from_iter((0..1000).map(Aligned)));
    }
}
