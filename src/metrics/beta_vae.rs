//! The β-VAE score (Higgins et al., 2017): can a linear classifier tell which factor pairs share?

use faer::Mat;
use rayon::prelude::*;

use super::draws::Draws;
use super::sample::{Sample, TEST, TRAIN};
use super::{logistic, mean, share};

/// The pairs behind each of the classifier's points.
const PAIRS: usize = 64;

pub fn score(sample: &Sample) -> f64 {
    let (features, factors) = points(sample, 0, TRAIN);
    let classifier = logistic::fit(&features, &factors, sample.factors.len());
    let (features, factors) = points(sample, 1, TEST);
    let predicted = classifier.predict(&features);
    share(predicted.iter().zip(&factors).map(|(a, b)| a == b))
}

/// Rows of the mean |z₁ − z₂| over pairs from one part of the sample, and the factor that each row's share.
fn points(sample: &Sample, part: usize, count: usize) -> (Mat<f64>, Vec<usize>) {
    let groups = sample.groups(sample.parts[part].clone());
    let point = |number| {
        let mut draws = Draws::new("beta_vae", sample.seed, part * TRAIN + number);
        let factor = draws.below(groups.len());
        let pairs = [(); PAIRS].map(|()| groups[factor].pair(&mut draws));
        let apart = |code: &Vec<f64>| mean(pairs.iter().map(|&[a, b]| (code[a] - code[b]).abs()));
        (sample.codes.iter().map(apart).collect(), factor)
    };
    let (rows, factors): (Vec<Vec<f64>>, _) = (0..count).into_par_iter().map(point).unzip();
    let features = Mat::from_fn(count, sample.codes.len(), |i, j| rows[i][j]);
    (features, factors)
}
