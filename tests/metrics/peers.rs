//! Imperfect codes, held to what scikit-learn made of them. agreement.py writes those values and tolerances.

use std::collections::BTreeMap;

use lievae::data::Factors;
use lievae::metrics::{Evaluation, Metric, Protocol, Representation, score};

use crate::{asking, expect, matrix, random_factors, scored, uniform};

const SIZES: [usize; 4] = [2, 3, 5, 8];

/// Mixed and blurred factors, one code between the thresholds of FVM, and a fair guess at one factor.
fn imperfect(points: usize, mixing: f64) -> (Representation, Factors) {
    let factors = random_factors(points, &SIZES);
    let mut mu = matrix(points, 6, |i, j| {
        let weight = |k: usize| f64::from(k == j) + mixing * (uniform(2, k * 6 + j) - 0.5);
        let terms = factors.of(i).into_iter().enumerate();
        let mixed: f64 = terms
            .map(|(k, index)| index as f64 / SIZES[k] as f64 * weight(k))
            .sum();
        mixed + mixing * (uniform(3, i * 6 + j) - 0.5) / 2.0
    });
    let moment = |power| {
        mu[4..]
            .iter()
            .step_by(6)
            .map(|x| x.powi(power))
            .sum::<f64>()
            / points as f64
    };
    let shrink = 0.08 / (moment(2) - moment(1).powi(2)).sqrt();
    for (k, x) in mu.iter_mut().enumerate() {
        *x = f64::from((*x * if k % 6 == 4 { shrink } else { 4.0 }) as f32);
    }
    let logit = |i, k| f64::from(factors.of(i)[1] == k) + 1.2 * uniform(4, i * 3 + k);
    let codes = Representation::new(6, mu)
        .and_then(|codes| codes.with_logvar(vec![-1.0; points * 6]))
        .and_then(|codes| codes.with_logits(&matrix(points, 3, logit), &[3]));
    (codes.unwrap(), factors)
}

#[track_caller]
fn expect_stored(case: &str, result: &Evaluation) {
    let stored: BTreeMap<String, BTreeMap<String, [f64; 2]>> =
        serde_json::from_str(include_str!("factors.json")).unwrap();
    for (name, &[value, tolerance]) in &stored[case] {
        expect(result, name, value, tolerance);
    }
}

#[test]
fn mig_sap_dci_and_the_categories_agree_on_the_same_split() {
    for mixing in [0.25, 1.0] {
        let (codes, factors) = imperfect(1800, mixing);
        let metrics = [Metric::Mig, Metric::Sap, Metric::Dci, Metric::Categories];
        expect_stored(
            &format!("same split, mixing {mixing:?}"),
            &scored(&codes, &factors, &metrics),
        );
    }
}

#[test]
fn fvm_and_the_beta_vae_score_agree_within_sampling_error() {
    let (codes, factors) = imperfect(60_000, 2.5);
    expect_stored("votes", &scored(&codes, &factors, &[Metric::BetaVae]));
    for (protocol, seeds) in [
        (Protocol::DisentanglementLib, 1),
        (Protocol::Clg, 1),
        (Protocol::Cfasl, 20),
    ] {
        let mut mean = Evaluation::default();
        mean.scores = vec![("fvm", 0.0), ("fvm_continuous", 0.0)];
        for seed in 0..seeds {
            let mut options = asking(&[Metric::Fvm]);
            (options.fvm_protocol, options.seed) = (protocol, seed);
            let result = score(&codes, &factors, &options).unwrap();
            for (name, mean) in &mut mean.scores {
                *mean += result.get(name).unwrap() / seeds as f64;
            }
        }
        expect_stored(&format!("votes, {protocol}"), &mean);
    }
}
