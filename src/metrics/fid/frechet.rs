//! The Fréchet distance between the normal distributions that fit two sets of features.
//!
//! No covariance is formed. With Σ = AᵀA, tr (Σ₁Σ₂)^½ is the sum of the singular values of A₁A₂ᵀ, which
//! is as accurate for singular covariances, as of fewer images than features, as for any others.

use faer::{Col, Mat};
use lievae_backend::Array;

use crate::Error;

/// The rows that are kept are folded into a square when they are this many times as many as the columns.
const SLACK: usize = 4;

/// The mean and the covariance of features that arrive a batch at a time, in bounded memory.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    count: usize,
    /// One more than the number of features.
    width: usize,
    /// A row-major M whose MᵀM is that of the rows [1, features] so far.
    rows: Vec<f64>,
}

impl Moments {
    /// Takes in a row of features for each of some images.
    ///
    /// # Errors
    /// [`Error::Input`] unless it is a matrix of finite numbers, as wide as those before it.
    pub fn add(&mut self, features: &Array) -> Result<(), Error> {
        let (count, width) = match features.shape[..] {
            [count, width @ (1..)] if self.count == 0 || self.width == width + 1 => (count, width),
            ref shape => {
                return Err(Error::Input(format!(
                    "features of the shape {shape:?} are not rows of one length"
                )));
            }
        };
        if !features.data.iter().all(|x| x.is_finite()) {
            return Err(Error::Input("the features include NaN or infinity".into()));
        }
        (self.count, self.width) = (self.count + count, width + 1);
        for row in features.data.chunks(width) {
            self.rows.push(1.0);
            self.rows.extend(row.iter().map(|&x| f64::from(x)));
            if self.rows.len() >= SLACK * self.width * self.width {
                let square = self.folded();
                self.rows.clear();
                self.rows
                    .extend(square.row_iter().flat_map(|row| row.iter()));
            }
        }
        Ok(())
    }

    /// ‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½), with unbiased covariances. Within rounding of 0, it is 0.
    ///
    /// # Errors
    /// [`Error::Input`] unless each has two images or more, and both have the same features.
    pub fn distance(&self, other: &Self) -> Result<f64, Error> {
        if self.count.min(other.count) < 2 || self.width != other.width {
            return Err(Error::Input(
                "a Fréchet distance needs two or more images on each side, with the same features"
                    .into(),
            ));
        }
        let ((mean_1, root_1), (mean_2, root_2)) = rayon::join(|| self.fit(), || other.fit());
        let singular_values = (&root_1 * root_2.transpose())
            .singular_values()
            .map_err(|_| lievae_reference::Error::NoConvergence)?;
        let traces = root_1.squared_norm_l2() + root_2.squared_norm_l2();
        let shared: f64 = singular_values.iter().sum();
        let distance = (&mean_1 - mean_2).squared_norm_l2() + traces - 2.0 * shared;
        let relative = 16.0 * self.width as f64 * f64::EPSILON;
        let rounding = relative * (traces + relative * mean_1.squared_norm_l2());
        Ok(if distance <= rounding { 0.0 } else { distance })
    }

    /// An M with no more rows than columns.
    fn folded(&self) -> Mat<f64> {
        let (height, width) = (self.rows.len() / self.width, self.width);
        let all = Mat::from_fn(height, width, |i, j| self.rows[i * width + j]);
        if height > width {
            all.qr().thin_R().to_owned()
        } else {
            all
        }
    }

    /// The mean, and an A whose AᵀA is the covariance: the features less their part along the ones.
    fn fit(&self) -> (Col<f64>, Mat<f64>) {
        let (all, count) = (self.folded(), self.count as f64);
        let (ones, features) = (all.col(0), all.subcols(1, self.width - 1));
        let mean = features.transpose() * ones / count;
        let centred = |i, j| (features[(i, j)] - ones[i] * mean[j]) / (count - 1.0).sqrt();
        let root = Mat::from_fn(features.nrows(), features.ncols(), centred);
        (mean, root)
    }
}
