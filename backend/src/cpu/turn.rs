//! Transposes a matrix.

/// The floats in a line of the cache.
const LINE: usize = 16;

/// `to[k·to_stride + j] = from[j·from_stride + k]`, for j < `lines` and k < `len`.
pub(super) fn turn(
    [lines, len]: [usize; 2],
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
) {
    if from_stride.max(to_stride) <= 4 * LINE {
        return by_fours([lines, len], (from, from_stride), (to, to_stride));
    }
    // With long strides that are powers of two, the cache cannot hold a block's lines between
    // visits. So each is written once, whole.
    let [whole_lines, whole_len] = [lines, len].map(|size| size / LINE * LINE);
    for j in (0..whole_lines).step_by(LINE) {
        for k in (0..whole_len).step_by(LINE) {
            let mut block = [[0.0; LINE]; LINE];
            let from = (&from[j * from_stride + k..], from_stride);
            by_fours([LINE; 2], from, (block.as_flattened_mut(), LINE));
            for (i, line) in block.iter().enumerate() {
                to[(k + i) * to_stride + j..][..LINE].copy_from_slice(line);
            }
        }
    }
    for [j, k, lines, len] in [
        [0, whole_len, whole_lines, len - whole_len],
        [whole_lines, 0, lines - whole_lines, len],
    ] {
        if lines * len > 0 {
            by_fours(
                [lines, len],
                (&from[j * from_stride + k..], from_stride),
                (&mut to[k * to_stride + j..], to_stride),
            );
        }
    }
}

#[inline(always)]
fn by_fours(
    [lines, len]: [usize; 2],
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
) {
    let (whole_lines, whole_len) = (lines / 4 * 4, len / 4 * 4);
    for j in (0..whole_lines).step_by(4) {
        let [p, q, r, s] = [0, 1, 2, 3].map(|i| {
            from[(j + i) * from_stride..][..whole_len]
                .as_chunks::<4>()
                .0
        });
        for (block, (((p, q), r), s)) in p.iter().zip(q).zip(r).zip(s).enumerate() {
            for (k, row) in in_registers([*p, *q, *r, *s]).into_iter().enumerate() {
                to[(4 * block + k) * to_stride + j..][..4].copy_from_slice(&row);
            }
        }
    }
    for j in 0..lines {
        for k in if j < whole_lines { whole_len } else { 0 }..len {
            to[k * to_stride + j] = from[j * from_stride + k];
        }
    }
}

#[inline(always)]
fn in_registers(block: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    {
        let [mut p, mut q, mut r, mut s] = bytemuck::cast(block);
        // SAFETY: every x86-64 processor has SSE.
        unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut p, &mut q, &mut r, &mut s) };
        bytemuck::cast([p, q, r, s])
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|k| block.map(|line| line[k]))
}
