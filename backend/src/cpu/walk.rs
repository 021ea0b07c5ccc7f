//! Reads a strided view in row-major order.

use super::turn::turn;
use crate::plan::View;

/// A view's merged axes, as (size, stride).
#[derive(Clone, Debug)]
pub(super) struct Walk(Vec<(usize, usize)>);

impl Walk {
    pub fn new(shape: &[usize], strides: &[usize]) -> Self {
        Self(View::merged_axes(shape, strides))
    }

    /// A walk of the view with its axes in the given order.
    pub fn permuted(shape: &[usize], strides: &[usize], order: [usize; 4]) -> Self {
        Self::new(
            &order.map(|axis| shape[axis]),
            &order.map(|axis| strides[axis]),
        )
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.0[..], [(_, 1)])
    }

    /// The number of elements after which the view repeats, if it does.
    pub fn period(&self) -> Option<usize> {
        (self.0[0].1 == 0).then(|| elements(&self.0[1..]))
    }

    /// Fills `out` with the view's elements from number `start` on.
    #[inline(always)]
    pub fn gather<T: Copy>(
        &self,
        source: &[T],
        start: usize,
        out: &mut [f32],
        convert: impl Fn(T) -> f32,
    ) {
        let (&(run, step), outer) = self.0.split_last().expect("a walk has an axis");
        let (mut index, mut offset, mut rest) = ([0; 6], 0, start / run);
        for (axis, &(size, stride)) in outer.iter().enumerate().rev() {
            (index[axis], rest) = (rest % size, rest / size);
            offset += index[axis] * stride;
        }
        let (mut skip, mut out) = (start % run, out);
        while !out.is_empty() {
            let piece;
            (piece, out) = out.split_at_mut(out.len().min(run - skip));
            let from = &source[offset + skip * step..][..(piece.len() - 1) * step + 1];
            match step {
                0 => piece.fill(convert(from[0])),
                1 => piece
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, &x)| *to = convert(x)),
                _ => piece
                    .iter_mut()
                    .enumerate()
                    .for_each(|(k, to)| *to = convert(from[k * step])),
            }
            skip = 0;
            for (axis, &(size, stride)) in outer.iter().enumerate().rev() {
                index[axis] += 1;
                offset += stride;
                if index[axis] < size {
                    break;
                }
                index[axis] = 0;
                offset -= size * stride;
            }
        }
    }

    /// Copies the whole view to `out`.
    pub fn copy(&self, source: &[f32], out: &mut [f32]) {
        let (&(lines, line_stride), outer) = self.0.split_last().expect("a walk has an axis");
        let Some(unit) = outer.iter().position(|&(_, stride)| stride == 1) else {
            return self.gather(source, 0, out, |x| x);
        };
        // The source runs along another axis than the result does: those two make matrices to turn.
        let (before, len, between) = (&outer[..unit], outer[unit].0, &outer[unit + 1..]);
        let out_stride = elements(between) * lines;
        for (i, out) in out
            .chunks_mut(len * out_stride)
            .take(elements(before))
            .enumerate()
        {
            for j in 0..elements(between) {
                let from = &source[offset(before, i) + offset(between, j)..];
                turn(
                    [lines, len],
                    (from, line_stride),
                    (&mut out[j * lines..], out_stride),
                );
            }
        }
    }
}

fn elements(axes: &[(usize, usize)]) -> usize {
    axes.iter().map(|&(size, _)| size).product()
}

/// Where element number `index` of these axes lies.
fn offset(axes: &[(usize, usize)], mut index: usize) -> usize {
    let along = |&(size, stride): &(usize, usize)| {
        let position;
        (index, position) = (index / size, index % size);
        position * stride
    };
    axes.iter().rev().map(along).sum()
}
