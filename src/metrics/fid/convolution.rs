//! Convolutions, as matrix products.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::maps::Maps;
use super::winograd::Winograd;

/// The pixels in one product, few enough that it is still in the cache when its bias is added.
const BLOCK: usize = 384;

/// The shape of a convolution.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub inputs: usize,
    pub outputs: usize,
    pub kernel: [usize; 2],
    pub stride: usize,
    /// Whether zeros keep the size. It needs a stride of 1.
    pub padded: bool,
}

impl Geometry {
    pub fn padding(&self) -> [usize; 2] {
        self.kernel
            .map(|size| usize::from(self.padded) * (size / 2))
    }

    /// Room for the result.
    pub fn output(&self, input: &Maps) -> Maps {
        let (sizes, padding) = ([input.height, input.width], self.padding());
        let size = [0, 1].map(|k| (sizes[k] + 2 * padding[k] - self.kernel[k]) / self.stride + 1);
        Maps::empty(input.images, size, self.outputs)
    }
}

/// Buffers that one convolution after another works in.
pub type Scratch = [Vec<f32>; 4];

/// At least `len` numbers of a buffer, with whatever they last held, from the start of a cache line.
pub fn room(buffer: &mut Vec<f32>, len: usize) -> &mut [f32] {
    buffer.resize(buffer.len().max(len + 15), 0.0);
    let start = buffer.as_ptr().align_offset(64);
    &mut buffer[start..][..len]
}

pub enum Convolution {
    /// With weights of kernel height × kernel width × inputs × outputs.
    Direct(Geometry, Vec<f32>),
    Winograd(Winograd),
}

impl Convolution {
    /// From weights of kernel height × kernel width × inputs × outputs.
    pub fn new(geometry: Geometry, weights: Vec<f32>) -> Self {
        if geometry.stride == 1 && geometry.kernel != [1, 1] {
            Self::Winograd(Winograd::new(geometry, &weights))
        } else {
            Self::Direct(geometry, weights)
        }
    }

    /// With a bias, the result is also rectified.
    pub fn apply(&self, input: &Maps, bias: Option<&[f32]>, scratch: &mut Scratch) -> Maps {
        let (geometry, weights) = match self {
            Self::Winograd(winograd) => return winograd.apply(input, bias, scratch),
            Self::Direct(geometry, weights) => (geometry, weights),
        };
        let Geometry {
            inputs,
            outputs,
            kernel,
            stride,
            ..
        } = *geometry;
        let (mut out, [patches, sums, ..]) = (geometry.output(input), scratch);
        let (pixels, run) = (out.images * out.height * out.width, kernel[1] * inputs);
        for start in (0..pixels).step_by(BLOCK) {
            let count = BLOCK.min(pixels - start);
            let patches = if kernel == [1, 1] {
                &input.data[start * inputs..][..count * inputs]
            } else {
                let patches = room(patches, count * kernel[0] * run);
                for (pixel, patch) in (start..).zip(patches.chunks_mut(kernel[0] * run)) {
                    let (row, x) = (pixel / out.width, pixel % out.width * stride);
                    let (image, top) = (row / out.height, row % out.height * stride);
                    for (y, part) in (top..).zip(patch.chunks_mut(run)) {
                        part.copy_from_slice(&input.row(image, y)[x * inputs..][..run]);
                    }
                }
                patches
            };
            let sums = room(sums, count * outputs);
            product(sums, patches, weights, outputs);
            append(&mut out, sums, bias);
        }
        out
    }
}

/// out = a·b, for row-major matrices of which the last two have this many columns.
pub fn product(out: &mut [f32], a: &[f32], b: &[f32], columns: usize) {
    let (rows, inner) = (out.len() / columns, b.len() / columns);
    matmul(
        MatMut::from_column_major_slice_mut(out, columns, rows),
        Accum::Replace,
        MatRef::from_column_major_slice(b, columns, inner),
        MatRef::from_column_major_slice(a, inner, rows),
        1.0,
        Par::Seq,
    );
}

/// Appends whole pixels. With a bias, adds it and rectifies them, keeping NaN as it is.
pub fn append(out: &mut Maps, pixels: &[f32], bias: Option<&[f32]>) {
    let start = out.data.len();
    out.data.extend(pixels);
    let (Some(bias), pixels) = (bias, &mut out.data[start..]) else {
        return;
    };
    // Only a small closure is inlined, and so gets the wider vectors.
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for pixel in pixels.chunks_exact_mut(bias.len()) {
                for (x, bias) in pixel.iter_mut().zip(bias) {
                    *x = if *x + bias < 0.0 { 0.0 } else { *x + bias };
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use lievae_backend::noise::Distribution;

    use super::*;
    use crate::metrics::draws::noise;

    #[test]
    fn every_kind_of_convolution_agrees_with_the_definition() {
        let kernels = [[1, 1], [3, 3], [5, 5], [1, 7], [7, 1], [1, 3], [3, 1]];
        let unpadded = [([3, 3], 1, false), ([3, 3], 2, false)];
        for (kernel, stride, padded) in kernels.map(|k| (k, 1, true)).into_iter().chain(unpadded) {
            let (inputs, outputs) = (16, 48);
            let geometry = Geometry {
                inputs,
                outputs,
                kernel,
                stride,
                padded,
            };
            let terms = kernel[0] * kernel[1] * inputs;
            let weights = noise("weights", 0, 0, Distribution::Normal, terms * outputs);
            let mut input = Maps::empty(3, [29, 18], inputs);
            input.data = noise("input", 0, 0, Distribution::Normal, 3 * 29 * 18 * inputs);
            let mut dirty = [(); 4].map(|()| vec![f32::NAN; 1 << 20]);
            let out = Convolution::new(geometry, weights.clone()).apply(&input, None, &mut dirty);

            assert_eq!(out.data.len(), 3 * out.height * out.width * outputs);
            for (k, found) in out.data.iter().enumerate() {
                let (row, x) = (k / outputs / out.width, k / outputs % out.width);
                let term = |t: usize| {
                    let (tap, [top, left]) = (t / inputs, geometry.padding());
                    let y = (row % out.height * stride + tap / kernel[1]).checked_sub(top)?;
                    let x = (x * stride + tap % kernel[1]).checked_sub(left)?;
                    let row = (y < input.height).then(|| input.row(row / out.height, y))?;
                    Some(row.get(x * inputs + t % inputs)? * weights[t * outputs + k % outputs])
                };
                let expected: f32 = (0..terms).filter_map(term).sum();
                // A tenth of what the features are allowed, of the sum's usual size.
                let bound = 1e-4 * (terms as f32).sqrt();
                assert!(
                    (found - expected).abs() < bound,
                    "{kernel:?}: {found} {expected}"
                );
            }
        }
    }
}
