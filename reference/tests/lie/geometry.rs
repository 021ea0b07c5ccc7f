//! Metrics and the decoded order swap, for decoders whose answers are known.

use lievae_reference::nalgebra::{DVector, dmatrix, dvector};
use lievae_reference::*;

use crate::{Matrix, assert_close};

#[test]
fn the_metric_of_a_tall_jacobian_sums_every_row() -> Result<(), Error> {
    let jacobian = Matrix::from_fn(1000, 7, |i, j| ((i * i + 3 * j + i * j) % 11) as f64);
    assert_eq!(jacobian_metric(&jacobian)?, jacobian.tr_mul(&jacobian));
    Ok(())
}

/// Squares each entry of the state. The squares pass through a sum with `inner`, which rounds them,
/// and `outer` is added to the image.
struct Squares {
    inner: f64,
    outer: f64,
}

impl Decoder for Squares {
    fn decode(&self, state: &Matrix) -> Result<DVector<f64>, Error> {
        let image = state.map(|x| (x * x + self.inner) - self.inner + self.outer);
        Ok(DVector::from_column_slice(image.as_slice()))
    }

    fn jvp(&self, state: &Matrix, direction: &Matrix) -> Result<DVector<f64>, Error> {
        Ok(DVector::from_column_slice(state.component_mul(direction).as_slice()) * 2.0)
    }
}

#[test]
fn the_decoded_order_swap_keeps_the_digits_that_the_images_round_away() -> Result<(), Error> {
    // Large images with steps of any size, and a decoder that cancels with steps below √ε.
    for (inner, outer, first) in [(0.0, 0.0, 1), (0.0, 1e18, 1), (1e18, 0.0, 14)] {
        for h in (first..40).map(|k| 0.5_f64.powi(k)) {
            let (x, y) = (dmatrix![0.0, h; 0.0, 0.0], dmatrix![0.0, 0.0; h, 0.0]);
            // The two orders lie h²·(p, −q)/2 to either side of the middle.
            let (p, q, h2) = (3e6, 4e6, h * h);
            let middle = [p + h * q + h2 * p / 2.0, q + h * p + h2 * q / 2.0];
            let expected = 2.0 * h2 * f64::hypot(middle[0] * p, middle[1] * q);
            let found = decoded_order_swap(&Squares { inner, outer }, &x, &y, &dmatrix![p; q])?;
            assert_close(&dmatrix![found], &dmatrix![expected], expected);
        }
    }
    Ok(())
}

#[test]
fn the_pullback_metric_lists_the_state_row_by_row() -> Result<(), Error> {
    let (inner, outer) = (0.0, 0.0);
    let metric = pullback_metric(&Squares { inner, outer }, &dmatrix![1.0, 2.0; 3.0, 4.0])?;
    assert_eq!(
        metric,
        Matrix::from_diagonal(&dvector![4.0, 16.0, 36.0, 64.0])
    );
    Ok(())
}
