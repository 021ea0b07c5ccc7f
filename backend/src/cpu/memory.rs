//! The executor's memory.

use std::cell::RefCell;
use std::ops::Range;

use memmap2::{MmapMut, MmapRaw};

use crate::Error;
use crate::plan::ALIGNMENT;

/// Blocks from this size up are asked for in huge pages, which spares a step most of its TLB misses.
const HUGE_PAGE: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Memory {
    /// Variables and constants.
    pub buffers: Vec<Block>,
    /// Values that pass from one stage to another.
    pub arena: Block,
    /// The running stage's packed weights and partial sums.
    pub workspace: Block,
}

/// Page-aligned memory that many threads may use at once, through pointers.
#[derive(Default)]
pub(super) struct Block {
    map: Option<MmapRaw>,
    /// Changes whenever the contents may have.
    pub version: u64,
}

impl Block {
    pub fn new(bytes: usize) -> Result<Self, Error> {
        let size = if bytes >= HUGE_PAGE {
            bytes.next_multiple_of(HUGE_PAGE)
        } else {
            bytes
        };
        let map = MmapMut::map_anon(size).map_err(|cause| Error::Memory {
            bytes,
            cause: cause.to_string(),
        })?;
        // Only advice: a kernel without huge pages refuses it, and nothing else changes.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self {
            map: Some(map.into()),
            version: 0,
        })
    }

    /// Makes the block at least this large. Its contents are lost if it grows.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        if self.map.is_none() || self.len() < bytes {
            *self = Self::new(bytes.max(ALIGNMENT))?;
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.map.as_ref().map_or(0, MmapRaw::len)
    }

    /// The address of `bytes` bytes at `offset`.
    pub fn address(&self, offset: usize, bytes: usize) -> *mut u8 {
        let map = self.map.as_ref().filter(|map| offset + bytes <= map.len());
        map.expect("the access lies within the block")
            .as_mut_ptr()
            .wrapping_add(offset)
    }

    pub fn floats(&self, range: Range<usize>) -> *mut [f32] {
        let address = self.address(
            range.start * size_of::<f32>(),
            range.len() * size_of::<f32>(),
        );
        std::ptr::slice_from_raw_parts_mut(address.cast(), range.len())
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.version += 1;
        // SAFETY: `address` checks the range, and `&mut self` excludes any other access.
        unsafe {
            self.address(offset, bytes.len())
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: `address` checks the range, and a stage, the only other writer, needs `&mut Memory`.
        unsafe {
            self.address(offset, bytes.len())
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len())
        }
    }
}

/// A count of floats, rounded up so that what follows them stays aligned.
pub(super) fn aligned(floats: usize) -> usize {
    floats.next_multiple_of(ALIGNMENT / size_of::<f32>())
}

/// Lends `work` aligned memory of this thread's, with arbitrary contents. It is kept for the next
/// call, so only the first steps allocate.
pub(super) fn with_scratch<R>(floats: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local! {
        // A stack, since a thread that waits for others takes up more work meanwhile.
        static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
    }
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if buffer.len() < floats + aligned(1) {
        buffer = vec![0.0; floats + aligned(1)];
    }
    let start = buffer.as_ptr().align_offset(ALIGNMENT);
    let result = work(&mut buffer[start..][..floats]);
    SPARE.with_borrow_mut(|spare| spare.push(buffer));
    result
}
