//! Runs a formula's code on as many elements at a time as half of the vector registers hold.

use std::ops::Range;

use pulp::Simd;

use super::code::{Action, Code};
use crate::cpu::{math, prefetch};
use crate::plan::ALIGNMENT;

/// The most elements in the accumulator, with any instruction set.
pub(super) const CHUNK: usize = 256;

/// The memory of one line of a formula: element i is at `start` + i·`step`, and the step is 0 or 1.
/// With 0 it is one chunk, which serves for all.
#[derive(Clone, Copy, Default)]
pub(super) struct Line {
    pub start: *mut f32,
    pub step: usize,
}

/// # Safety
/// For these elements, each line that the code names must be readable, and writable if it is stored.
#[inline(always)]
pub(super) unsafe fn run<S: Simd>(simd: S, code: &[Code], lines: &[Line], mut left: Range<usize>) {
    // SAFETY: the caller's promise covers every part of the range.
    unsafe {
        match S::REGISTER_COUNT {
            32.. => chunks::<S, 16>(simd, code, lines, &mut left),
            _ => chunks::<S, 8>(simd, code, lines, &mut left),
        }
        chunks::<S, 1>(simd, code, lines, &mut left);
        chunks::<_, 1>(pulp::Scalar::new(), code, lines, &mut left);
    }
}

/// Takes whole chunks of `R` vectors from the front of `left`.
///
/// # Safety
/// As for [`run`].
#[inline(always)]
unsafe fn chunks<S: Simd, const R: usize>(
    simd: S,
    code: &[Code],
    lines: &[Line],
    left: &mut Range<usize>,
) {
    let (zero, len) = (simd.splat_f32s(0.0), R * S::F32_LANES);
    while left.len() >= len {
        let mut held = [zero; R];
        let at = |line: usize| {
            let Line { start, step } = lines[line];
            start.wrapping_add(left.start * step).cast::<S::f32s>()
        };
        // Macros, since a closure is compiled for the instruction set only if it is inlined.
        macro_rules! each {
            (|$x:ident $(, $line:ident)*| $value:expr) => {{
                $(let $line = at($line);)*
                for k in 0..R {
                    // SAFETY: the chunk lies within `left`.
                    $(let $line = unsafe { $line.add(k).read_unaligned() };)*
                    let $x = held[k];
                    held[k] = $value;
                }
            }};
        }
        macro_rules! select {
            ($test:expr, $then:expr, $otherwise:expr) => {
                simd.select_f32s(simd.greater_than_f32s($test, zero), $then, $otherwise)
            };
        }
        // These need the registers for themselves.
        macro_rules! spilled {
            ($function:expr) => {{
                let mut copy = held;
                for x in bytemuck::cast_slice_mut::<_, f32>(&mut copy) {
                    *x = $function(*x);
                }
                held = copy;
            }};
        }
        // Memory delivers about a byte while an action does an element. With nothing waiting, the
        // table serves: it is in the cache anyway.
        let share = len / ALIGNMENT * ALIGNMENT;
        let (mut ahead, pace) = match prefetch::next(share * code.len()) {
            Some(address) => (address, share),
            None => (lines.as_ptr().cast(), 0),
        };
        for &(action, [y, z]) in code {
            for offset in (0..share).step_by(ALIGNMENT) {
                prefetch::line(ahead.wrapping_add(offset));
            }
            ahead = ahead.wrapping_add(pace);
            match action {
                Action::Set => each!(|_x, y| y),
                Action::Store => {
                    let to = at(y);
                    for (k, vector) in held.into_iter().enumerate() {
                        // SAFETY: the chunk lies within `left`.
                        unsafe { to.add(k).write_unaligned(vector) };
                    }
                }
                Action::Add => each!(|x, y| simd.add_f32s(x, y)),
                Action::Sub => each!(|x, y| simd.sub_f32s(x, y)),
                Action::SubFrom => each!(|x, y| simd.sub_f32s(y, x)),
                Action::Mul => each!(|x, y| simd.mul_f32s(x, y)),
                Action::Div => each!(|x, y| simd.div_f32s(x, y)),
                Action::DivInto => each!(|x, y| simd.div_f32s(y, x)),
                Action::Test => each!(|x, y, z| select!(x, y, z)),
                Action::Then => each!(|x, y, z| select!(y, x, z)),
                Action::Otherwise => each!(|x, y, z| select!(y, z, x)),
                Action::Neg => each!(|x| simd.neg_f32s(x)),
                Action::Sqrt => each!(|x| simd.sqrt_f32s(x)),
                // NaN passes.
                Action::Relu => each!(|x| simd.select_f32s(simd.less_than_f32s(x, zero), zero, x)),
                Action::Exp => spilled!(math::exp),
                Action::Expm1 => spilled!(math::expm1),
                Action::Log => spilled!(math::log),
                Action::Sigmoid => spilled!(math::sigmoid),
                Action::Softplus => spilled!(math::softplus),
            }
        }
        left.start += len;
    }
}
