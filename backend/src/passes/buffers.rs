//! Packs values into one block of memory, reusing what is no longer needed.

use std::ops::RangeInclusive;

use crate::plan::ALIGNMENT;

/// A value's need for memory.
pub(crate) struct Need {
    pub bytes: usize,
    /// From the time that it is written to the last time that it is read.
    pub alive: RangeInclusive<usize>,
}

/// An offset for each need, and the size of the block. The largest are placed first, each at the
/// lowest offset that is free for as long as it lives.
pub(crate) fn pack(needs: &[Need]) -> (Vec<usize>, usize) {
    let mut order: Vec<_> = (0..needs.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(needs[index].bytes));
    let mut offsets = vec![0; needs.len()];
    // (start, end, need), in order of start.
    let mut placed: Vec<(usize, usize, &Need)> = Vec::new();
    for index in order {
        let need = &needs[index];
        let bytes = need.bytes.next_multiple_of(ALIGNMENT);
        let mut offset = 0;
        for &(start, end, other) in &placed {
            let coexist =
                other.alive.start() <= need.alive.end() && need.alive.start() <= other.alive.end();
            if coexist && start < offset + bytes {
                offset = offset.max(end);
            }
        }
        offsets[index] = offset;
        placed.insert(
            placed.partition_point(|&(start, ..)| start < offset),
            (offset, offset + bytes, need),
        );
    }
    (
        offsets,
        placed.iter().map(|&(_, end, _)| end).max().unwrap_or(0),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_values_alternates_between_two_buffers() {
        let needs: Vec<_> = (0..6)
            .map(|time| Need {
                bytes: 100,
                alive: time..=time + 1,
            })
            .collect();
        assert_eq!(pack(&needs), (vec![0, 128, 0, 128, 0, 128], 256));
    }
}
