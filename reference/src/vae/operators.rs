//! Products, convolutions and the matrix exponential, each as its definition reads.

use std::ops::Range;

use super::scalar::{Scalar, norm};
use super::tensor::{Tensor, permute};

/// The side of every convolution's kernel. Its stride is 2 and its padding 1.
pub(super) const KERNEL: usize = 4;

/// The matrix product over the last two axes: `[…, m, k]` by `[…, k, n]` gives `[…, m, n]`.
///
/// # Panics
/// Unless both have two axes or more, their leading axes are equal, and k agrees.
pub fn matmul<T: Scalar>(a: &Tensor<T>, b: &Tensor<T>) -> Tensor<T> {
    let ((batch, m, k), (b_batch, b_rows, n)) = (matrices(a), matrices(b));
    let fit = batch == b_batch && k == b_rows;
    assert!(fit, "cannot multiply {:?} by {:?}", a.shape, b.shape);
    let mut out = zeros(&[batch, &[m, n]].concat());
    for (row, out_row) in out.data.chunks_mut(n.max(1)).enumerate() {
        for l in 0..k {
            let (factor, b_row) = (a.data[row * k + l], &b.data[(row / m * k + l) * n..][..n]);
            for (sum, &entry) in out_row.iter_mut().zip(b_row) {
                *sum += factor * entry;
            }
        }
    }
    out
}

/// The 4×4 convolution with stride 2 and padding 1:
/// `out[b, o, y, x] = Σ w[o, c, p, q] · x[b, c, 2y + p − 1, 2x + q − 1]`.
///
/// `x` is `[B, C, H, W]`, `w` is `[O, C, 4, 4]`, and the result is `[B, O, ⌊H/2⌋, ⌊W/2⌋]`.
///
/// # Panics
/// On any other shapes.
pub fn conv2d<T: Scalar>(x: &Tensor<T>, w: &Tensor<T>) -> Tensor<T> {
    let ([batch, inputs, height, width], [outputs, ..]) = (x.lengths(), w.lengths::<4>());
    assert_eq!(
        w.shape,
        [outputs, inputs, KERNEL, KERNEL],
        "the weight's shape"
    );
    let links = links(height, width);
    let mut out = zeros(&[batch, outputs, height / 2, width / 2]);
    for b in 0..batch {
        for (o, c) in grid(outputs, inputs) {
            let (image, kernel) = (&x.data[plane(x, b, c)], &w.data[plane(w, o, c)]);
            let target = plane(&out, b, o);
            let sums = &mut out.data[target];
            for link in &links {
                sums[link.coarse] += kernel[link.tap] * image[link.fine];
            }
        }
    }
    out
}

/// The adjoint of [`conv2d`] in its image:
/// `out[b, o, 2y + p − 1, 2x + q − 1] += w[c, o, p, q] · x[b, c, y, x]`.
///
/// `x` is `[B, C, H, W]`, `w` is `[C, O, 4, 4]`, and the result is `[B, O, 2H, 2W]`.
///
/// # Panics
/// On any other shapes.
pub fn conv_transpose2d<T: Scalar>(x: &Tensor<T>, w: &Tensor<T>) -> Tensor<T> {
    let ([batch, inputs, height, width], [_, outputs, _, _]) = (x.lengths(), w.lengths());
    assert_eq!(
        w.shape,
        [inputs, outputs, KERNEL, KERNEL],
        "the weight's shape"
    );
    let links = links(2 * height, 2 * width);
    // With the output's channels last, each link is one loop over neighbours in memory.
    let w = permute(w, &[0, 2, 3, 1]);
    let mut out = zeros(&[batch, 2 * height, 2 * width, outputs]);
    for (b, c) in grid(batch, inputs) {
        let image = &x.data[plane(x, b, c)];
        for link in &links {
            let weights = &w.data[(c * KERNEL * KERNEL + link.tap) * outputs..][..outputs];
            let sums = &mut out.data[(b * 4 * height * width + link.fine) * outputs..][..outputs];
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += weight * image[link.coarse];
            }
        }
    }
    permute(&out, &[0, 3, 1, 2])
}

/// The exponential of each matrix in `[…, n, n]`: the Taylor series of A/2ˢ, squared s times.
///
/// It shares no code with the crate's fast exponential, so that each can check the other.
///
/// # Panics
/// Unless the last two axes are of one length.
pub fn expm<T: Scalar>(a: &Tensor<T>) -> Tensor<T> {
    let (_, n, columns) = matrices(a);
    assert_eq!(n, columns, "the matrices must be square");
    let each = a.data.chunks((n * n).max(1));
    let data = each.flat_map(|entries| taylor_expm(&Tensor::new(&[n, n], entries.to_vec())).data);
    Tensor::new(&a.shape, data.collect())
}

fn taylor_expm<T: Scalar>(a: &Tensor<T>) -> Tensor<T> {
    // At norms up to 1 the first term left out, of the value or the derivative, is below 2⁻⁶¹.
    const DEGREE: u32 = 20;
    let halvings = norm(&a.data).value().log2().ceil();
    let squarings = halvings.clamp(0.0, f64::MAX_EXP.into()) as i32;
    let small = a.map(|entry| entry * 0.5_f64.powi(squarings).into());
    let identity = Tensor::from_fn(&a.shape, |i| T::from(f64::from(i[0] == i[1])));
    let series = (1..=DEGREE).rev().fold(identity.clone(), |tail, k| {
        identity.zip(&matmul(&small, &tail), |one, term| {
            one + term / f64::from(k).into()
        })
    });
    (0..squarings).fold(series, |g, _| matmul(&g, &g))
}

/// One product of a convolution: the offsets of a kernel entry and of the two pixels that it joins.
struct Link {
    tap: usize,
    coarse: usize,
    fine: usize,
}

/// Every link between an image of this size and the image of half its size, the padding's aside.
fn links(height: usize, width: usize) -> Vec<Link> {
    let mut links = Vec::new();
    for (tap, (p, q)) in grid(KERNEL, KERNEL).enumerate() {
        for (coarse, (y, x)) in grid(height / 2, width / 2).enumerate() {
            let (padded_y, padded_x) = (2 * y + p, 2 * x + q);
            if (1..=height).contains(&padded_y) && (1..=width).contains(&padded_x) {
                let fine = (padded_y - 1) * width + padded_x - 1;
                links.push(Link { tap, coarse, fine });
            }
        }
    }
    links
}

fn grid(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |i| (0..columns).map(move |j| (i, j)))
}

/// Where `x[i, j, :, :]` lies in the data.
fn plane<T>(x: &Tensor<T>, i: usize, j: usize) -> Range<usize> {
    let [_, planes, height, width] = x.lengths();
    let start = (i * planes + j) * height * width;
    start..start + height * width
}

/// The leading axes, the rows and the columns of a stack of matrices.
fn matrices<T>(x: &Tensor<T>) -> (&[usize], usize, usize) {
    match &x.shape[..] {
        [batch @ .., rows, columns] => (batch, *rows, *columns),
        shape => panic!("expected matrices, found {shape:?}"),
    }
}

fn zeros<T: Scalar>(shape: &[usize]) -> Tensor<T> {
    Tensor::new(shape, vec![T::zero(); shape.iter().product()])
}
