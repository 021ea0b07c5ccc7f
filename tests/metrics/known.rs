//! Codes whose scores are known, and data that allows only some scores.

use lievae::data::Factors;
use lievae::metrics::{Metric, Options, Protocol, Representation, factors_from_values, score};
use lievae::{Array, Codes};

use crate::{asking, expect, expect_note, matrix, random_factors, scored, uniform};

const SIZES: [usize; 3] = [2, 4, 5];
const POINTS: usize = 3000;
/// Four standard errors of a share of the 1,000 test points, at worst.
const OF_POINTS: f64 = 0.064;
/// What bins and correlations find in 2,000 points of noise is of the order of 20 bins / 2,000.
const BIAS: f64 = 0.02;

/// Codes from each point's factors, the column, and noise.
fn codes(
    factors: &Factors,
    width: usize,
    code: impl Fn(&[f64], usize, f64) -> f64,
) -> Representation {
    let entry = |i, j| {
        let own: Vec<_> = factors.of(i).iter().map(|&index| index as f64).collect();
        code(&own, j, uniform(9, i * width + j))
    };
    Representation::new(width, matrix(factors.images(), width, entry)).unwrap()
}

#[track_caller]
fn expect_perfect(factors: &Factors, codes: &Representation) {
    let result = scored(codes, factors, &[]);
    for name in ["fvm", "fvm_continuous", "beta_vae", "dci_informativeness"] {
        expect(&result, name, 1.0, 0.0);
    }
    for name in [
        "mig",
        "sap_continuous",
        "dci_disentanglement",
        "dci_completeness",
    ] {
        expect(&result, name, 1.0, BIAS);
    }
    for protocol in [Protocol::Clg, Protocol::Cfasl] {
        let mut options = asking(&[Metric::Fvm]);
        options.fvm_protocol = protocol;
        expect(&score(codes, factors, &options).unwrap(), "fvm", 1.0, 0.0);
    }
}

#[test]
fn perfect_codes_score_one() {
    let factors = random_factors(POINTS, &SIZES);
    expect_perfect(&factors, &codes(&factors, 3, |own, j, _| own[j]));
}

#[test]
fn permuted_and_rescaled_codes_score_one() {
    let factors = random_factors(POINTS, &SIZES);
    let moved =
        |own: &[f64], j: usize, _| own[(j + 1) % 3] * [-0.3, 1e6, 40.0][j] + [5.0, 0.0, -1e9][j];
    expect_perfect(&factors, &codes(&factors, 3, moved));
}

#[test]
fn perfect_codes_among_fifty_columns_of_noise_score_one() {
    let factors = random_factors(POINTS, &SIZES);
    let hidden = |own: &[f64], j: usize, noise| if j % 20 == 7 { own[j / 20] } else { noise };
    expect_perfect(&factors, &codes(&factors, 53, hidden));
}

/// One line for each class cannot tell many values of one code apart, so only two give a known SAP.
#[test]
fn sap_of_perfect_binary_codes_is_certainty_less_chance() {
    let factors = random_factors(POINTS, &[2, 2, 2]);
    for (width, scale) in [(3, 1.0), (3, -1e4), (53, 1.0)] {
        let code =
            |own: &[f64], j: usize, noise| own.get(width - 1 - j).map_or(noise, |x| x * scale);
        let result = scored(&codes(&factors, width, code), &factors, &[Metric::Sap]);
        expect(&result, "sap", 0.5, OF_POINTS);
    }
}

#[test]
fn noise_scores_chance() {
    let factors = random_factors(POINTS, &SIZES);
    let result = scored(&codes(&factors, 6, |_, _, noise| noise), &factors, &[]);
    for name in ["fvm", "beta_vae"] {
        expect(&result, name, 1.0 / 3.0, OF_POINTS);
    }
    for name in [
        "mig",
        "sap",
        "sap_continuous",
        "dci_disentanglement",
        "dci_completeness",
    ] {
        expect(&result, name, 0.0, BIAS);
    }
    expect(
        &result,
        "dci_informativeness",
        (0.5 + 0.25 + 0.2) / 3.0,
        OF_POINTS,
    );
}

/// Drawn with replacement, the test points would be training points, and the trees would know them.
#[test]
fn noise_on_few_points_is_not_learned_by_heart() {
    let factors = random_factors(300, &[4, 4]);
    let result = scored(
        &codes(&factors, 10, |_, _, noise| noise),
        &factors,
        &[Metric::Dci],
    );
    expect(
        &result,
        "dci_informativeness",
        0.25,
        4.0 * (0.25f64 * 0.75 / 200.0).sqrt(),
    );
    expect_note(&result, "have 300 points");
}

#[test]
fn copies_of_a_code_close_the_gaps_and_share_the_importance() {
    let factors = random_factors(POINTS, &SIZES);
    let twice = codes(&factors, 6, |own, j, _| own[j % 3] * [1.0, -1.0][j / 3]);
    let result = scored(&twice, &factors, &[Metric::Mig, Metric::Dci]);
    expect(&result, "mig", 0.0, 1e-12);
    expect(
        &result,
        "dci_completeness",
        1.0 - 2f64.ln() / 6f64.ln(),
        1e-9,
    );
}

#[test]
fn the_discrete_code_counts_as_one_more_code() {
    let factors = random_factors(POINTS, &SIZES);
    let one_hot = |i, k| f64::from(k == [2, 0, 3, 1][factors.of(i)[1]]);
    let both =
        codes(&factors, 2, |own, j, _| own[2 * j]).with_logits(&matrix(POINTS, 4, one_hot), &[4]);
    let result = scored(&both.unwrap(), &factors, &[Metric::Fvm, Metric::Categories]);
    expect(&result, "fvm", 1.0, 0.0);
    expect(&result, "fvm_continuous", 2.0 / 3.0, 0.027);
    expect(&result, "category_nmi", 1.0, 1e-12);
    expect(&result, "category_accuracy", 1.0, 0.0);
    let matched: Vec<_> = result.categories.iter().map(|of| of.nmi > BIAS).collect();
    assert_eq!(matched, [false, true, false]);
}

#[test]
fn a_category_that_nearly_all_points_take_steals_no_votes() {
    let factors = random_factors(POINTS, &SIZES);
    let rare = matrix(POINTS, 2, |i, k| f64::from(k == 1 && i % 100 == 0));
    let blurred = codes(&factors, 3, |own, j, noise| own[j] + noise / 10.0);
    let result = scored(
        &blurred.with_logits(&rare, &[2]).unwrap(),
        &factors,
        &[Metric::Fvm],
    );
    expect(&result, "fvm", 1.0, 0.0);
    expect_note(&result, "categorical variable 0 as collapsed");
}

#[test]
fn logits_with_no_columns_are_no_discrete_code() {
    let factors = Factors::grid(&[("x", 10), ("y", 12)]);
    let mu = Array::from_fn(&[120, 2], |k| factors.of(k / 2)[k % 2] as f32);
    let (logvar, logits) = (Array::zeros(&[120, 2]), Array::zeros(&[120, 0]));
    let codes = Representation::of(&Codes { mu, logvar, logits }, &[3]).unwrap();
    let result = scored(&codes, &factors, &[]);
    assert_eq!(result.get("fvm"), result.get("fvm_continuous"));
    assert_eq!(
        (result.get("category_nmi"), result.categories.len()),
        (None, 0)
    );
}

#[test]
fn collapsed_codes_get_low_scores_and_an_explanation() {
    let factors = random_factors(POINTS, &SIZES);
    let result = scored(&codes(&factors, 4, |_, _, _| 0.1), &factors, &[]);
    for name in [
        "fvm",
        "mig",
        "sap",
        "sap_continuous",
        "dci_disentanglement",
        "dci_completeness",
    ] {
        expect(&result, name, 0.0, 1e-12);
    }
    expect(&result, "beta_vae", 1.0 / 3.0, OF_POINTS);
    expect_note(&result, "have collapsed");
    assert_eq!(result.active_codes, Some(vec![]));
}

#[test]
fn the_protocols_differ_in_their_thresholds_and_their_sampling() {
    let factors = random_factors(POINTS, &[2, 2]);
    // Standard deviations of 0.5 and 0.075, under noise of 20.
    let small = codes(&factors, 2, |own, j, _| own[j] * [1.0, 0.15][j]);
    let small = small.with_logvar(vec![6.0; 2 * POINTS]).unwrap();
    for (protocol, active, fvm) in [
        (Protocol::DisentanglementLib, vec![0, 1], 1.0),
        (Protocol::Clg, vec![0], 0.5),
        (Protocol::Cfasl, vec![0, 1], 0.5),
    ] {
        let mut options = asking(&[Metric::Fvm]);
        options.fvm_protocol = protocol;
        let result = score(&small, &factors, &options).unwrap();
        expect(&result, "fvm", fvm, 4.0 * (0.25f64 / 800.0).sqrt());
        assert_eq!(
            (result.fvm_protocol, result.active_codes),
            (Some(protocol), Some(active))
        );
    }
}

#[test]
fn constant_and_continuous_factors_are_left_out() {
    let plain = random_factors(600, &[3, 4]);
    let value = |i, k| {
        [
            7.0,
            plain.of(i)[0] as f64,
            uniform(5, i),
            plain.of(i)[1] as f64,
        ][k]
    };
    let padded = factors_from_values(4, &matrix(600, 4, value)).unwrap();
    let codes = codes(&plain, 3, |own, j, noise| own[j % 2] + 2.0 * noise);
    let metrics = [Metric::Fvm, Metric::Mig, Metric::Dci];
    let result = scored(&codes, &padded, &metrics);
    assert_eq!(result.scores, scored(&codes, &plain, &metrics).scores);
    assert_eq!(result.factors, ["factor_1", "factor_3"]);
    expect_note(&result, "`factor_0` is constant");
    expect_note(&result, "`factor_2` is left out");
}

#[test]
fn one_code_or_one_factor_allows_only_some_scores() {
    for (width, sizes, missing) in [
        (1, &[3, 4][..], ["mig", "sap", "dci_completeness"]),
        (2, &[3], ["fvm", "beta_vae", "dci_disentanglement"]),
    ] {
        let factors = random_factors(300, sizes);
        let result = scored(
            &codes(&factors, width, |own, _, noise| own[0] + noise),
            &factors,
            &[],
        );
        assert!(result.get("dci_informativeness").is_some());
        for name in missing {
            assert_eq!(result.get(name), None);
            expect_note(&result, &format!("`{name}` is left out"));
        }
    }
}

#[test]
fn what_allows_no_score_is_an_error_that_says_why() {
    for (points, sizes, words) in [
        (49, [2, 2], "too few"),
        (99, [1, 1], "constant"),
        (60, [50, 50], "too few"),
    ] {
        let factors = random_factors(points, &sizes);
        let error = score(
            &codes(&factors, 2, |own, j, _| own[j]),
            &factors,
            &Options::default(),
        );
        assert!(error.unwrap_err().to_string().contains(words));
    }
    for bad in [f64::NAN, f64::INFINITY, -1e300] {
        let error = Representation::new(2, vec![0.0, 0.0, 0.0, bad]).unwrap_err();
        assert!(error.to_string().contains("row 1, column 1"));
    }
}

#[test]
fn a_seed_gives_the_same_scores_on_any_number_of_threads() {
    let factors = random_factors(600, &SIZES);
    let codes = codes(&factors, 4, |own, j, noise| own[j % 3] + 6.0 * noise);
    let with = |seed, threads| {
        let mut options = Options::default();
        options.seed = seed;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap()
            .install(|| score(&codes, &factors, &options).unwrap())
    };
    let first = with(3, 1);
    assert_eq!(first, with(3, 3));
    assert_ne!(first.scores, with(4, 3).scores);
}
