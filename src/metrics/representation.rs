//! The codes of some points, from any model.

use std::ops::Range;

use super::argmax;
use crate::{Codes, Error};

/// What a model makes of each point: continuous codes, and perhaps their variances and categories.
#[derive(Clone, Debug, PartialEq)]
pub struct Representation {
    pub(super) width: usize,
    pub(super) mu: Vec<f64>,
    pub(super) logvar: Option<Vec<f64>>,
    /// For each categorical variable, each point's likeliest category.
    pub(super) categories: Vec<Vec<usize>>,
    /// Whether the logits were taken as one variable for want of sizes.
    pub(super) sizes_assumed: bool,
}

impl Representation {
    /// Continuous codes, with a row of `width` values for each point.
    ///
    /// # Errors
    /// [`Error::Input`] unless there are whole rows, and every value is within f32's range.
    pub fn new(width: usize, mu: Vec<f64>) -> Result<Self, Error> {
        if width == 0 || !mu.len().is_multiple_of(width) {
            return Err(Error::Input(format!(
                "{} values are not whole rows of {width} codes",
                mu.len()
            )));
        }
        within("codes", &mu, width, -LARGEST..LARGEST)?;
        Ok(Self {
            width,
            mu,
            logvar: None,
            categories: Vec::new(),
            sizes_assumed: false,
        })
    }

    /// A model's posteriors. `categories` has the size of each categorical variable, and is ignored
    /// if the logits have no columns.
    ///
    /// # Errors
    /// Those of [`new`](Self::new), [`with_logvar`](Self::with_logvar) and
    /// [`with_logits`](Self::with_logits).
    pub fn of(codes: &Codes, categories: &[usize]) -> Result<Self, Error> {
        let wide = |values: &[f32]| values.iter().map(|&x| x.into()).collect::<Vec<f64>>();
        let width = codes.mu.shape.last().copied().unwrap_or(0);
        let continuous =
            Self::new(width, wide(&codes.mu.data))?.with_logvar(wide(&codes.logvar.data))?;
        if codes.logits.data.is_empty() {
            return Ok(continuous);
        }
        continuous.with_logits(&wide(&codes.logits.data), categories)
    }

    /// Adds the logarithm of each code's variance, which [`Protocol::Cfasl`](super::Protocol) samples with.
    ///
    /// # Errors
    /// [`Error::Input`] unless there is one for each code, and each variance is within f32's range.
    pub fn with_logvar(mut self, logvar: Vec<f64>) -> Result<Self, Error> {
        if logvar.len() != self.mu.len() {
            return Err(Error::Input(format!(
                "there are {} log-variances for {} codes",
                logvar.len(),
                self.mu.len()
            )));
        }
        let range = f64::NEG_INFINITY..LARGEST.ln();
        within("log-variances", &logvar, self.width, range)?;
        self.logvar = Some(logvar);
        Ok(self)
    }

    /// Adds categorical variables of these sizes, whose logits lie side by side in each row.
    ///
    /// # Errors
    /// [`Error::Input`] unless there is such a row for each point, with no NaN in it.
    pub fn with_logits(mut self, logits: &[f64], sizes: &[usize]) -> Result<Self, Error> {
        let width = sizes.iter().fold(0, |sum: usize, &k| sum.saturating_add(k));
        if sizes.contains(&0) || width.checked_mul(self.points()) != Some(logits.len()) {
            return Err(Error::Input(format!(
                "the logits have {} columns, which are not categorical variables of the sizes {sizes:?}",
                logits.len() as f64 / self.points().max(1) as f64
            )));
        }
        within("logits", logits, width, f64::NEG_INFINITY..f64::INFINITY)?;
        let mut start = 0;
        for size in sizes {
            let likeliest = |row: &[f64]| argmax(&row[start..start + size]);
            self.categories
                .push(logits.chunks(width).filter_map(likeliest).collect());
            start += size;
        }
        Ok(self)
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.mu.len() / self.width
    }
}

/// Within this, no sum of squares can overflow.
const LARGEST: f64 = f32::MAX as f64;

/// Refuses NaN, and what is out of range.
pub(super) fn within(
    what: &str,
    values: &[f64],
    width: usize,
    range: Range<f64>,
) -> Result<(), Error> {
    match values.iter().position(|value| !range.contains(value)) {
        None => Ok(()),
        Some(place) => Err(Error::Input(format!(
            "the {what} have {:e} in row {}, column {} (from 0), which cannot be scored",
            values[place],
            place / width,
            place % width
        ))),
    }
}
