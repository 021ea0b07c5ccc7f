//! Fetches the next steps' operands from memory while a product or a formula keeps the vector units busy.
//!
//! What passes between stages is too large for any cache, and the step that first touches it, often
//! a mere ReLU, would otherwise spend most of its time waiting.

use std::cell::Cell;

/// The bytes asked for with each term of a register tile's sum: about what memory delivers meanwhile.
pub(super) const BYTES_A_TERM: usize = 32;
/// The most operands that can be waiting. One stage may update a dozen parameters, with four each.
const CAPACITY: usize = 64;

thread_local! {
    /// Starts and lengths, the next last.
    static WAITING: [Cell<(*const u8, usize)>; CAPACITY] = const { [const { Cell::new((std::ptr::null(), 0)) }; CAPACITY] };
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

/// Replaces what this thread's kernels will fetch. The memory is never read, so any address will do.
pub(super) fn expect(
    operands: impl DoubleEndedIterator<Item = (*const u8, usize)> + ExactSizeIterator,
) {
    let waiting = operands.take(CAPACITY).rev();
    COUNT.set(waiting.len());
    WAITING.with(|slots| {
        slots
            .iter()
            .zip(waiting)
            .for_each(|(slot, operand)| slot.set(operand))
    });
}

/// Where the next `bytes` to fetch start, if anything is waiting.
#[inline(always)]
pub(super) fn next(bytes: usize) -> Option<*const u8> {
    let last = COUNT.get().checked_sub(1)?;
    let (start, len) = WAITING.with(|slots| {
        let (start, len) = slots[last].get();
        slots[last].replace((start.wrapping_add(bytes), len.saturating_sub(bytes)))
    });
    COUNT.set(last + usize::from(len > bytes));
    Some(start)
}

/// Starts to bring a line to the second-level cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and faults at no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}
