//! The system's allocator, except that it aligns blocks itself. glibc seldom reuses a block that it
//! has aligned, so the state of gzip would take new memory for scrape after scrape.

use std::alloc::{GlobalAlloc, Layout, System};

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
