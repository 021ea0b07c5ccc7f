//! The pairs, their screening and the algebra.

use lievae::diagnostics::{Class, Options};
use lievae::reference::nalgebra::DMatrix;
use lievae::reference::{
    bch_deviation, commutator, decoded_order_swap, latent_metric, pair_uncertainty,
};
use lievae::train::Calibration;
use lievae::{Device, Error};

use crate::planted::*;

/// Two turns that the decoder sees, and two that it does not.
fn two_blocks() -> Vec<DMatrix<f64>> {
    vec![turn(0, 1), turn(1, 2), turn(3, 4), turn(4, 5)]
}

fn classes(model: &lievae::Trained, options: &Options) -> Vec<Class> {
    let pairs = diagnose(model, &images(20), options).pairs;
    pairs.iter().map(|pair| pair.class).collect()
}

#[test]
fn planted_pairs_get_their_classes_at_any_scale() {
    let mut expected = [Class::Commutative; 6];
    (expected[0], expected[5]) = (Class::StronglyNonCommutative, Class::AlgebraicOnly);
    for (name, factor) in [
        ("generators", 1.0),
        ("generators", 1e-4),
        ("generators", 4.0),
        ("decoder.deconv.1.weight", 1e-4),
        ("decoder.deconv.1.weight", 30.0),
    ] {
        let mut model = planted(&two_blocks());
        scale(&mut model, name, factor);
        for options in [AT_MEAN, Options::default()] {
            assert_eq!(classes(&model, &options), expected, "{name} × {factor}");
        }
    }
}

#[test]
fn a_model_whose_pairs_are_all_alike_gets_their_class() {
    let stretch = entries(&[(0, 0, 0.5), (1, 1, 0.5)]);
    for (generators, class) in [
        ([turn(0, 1), stretch, turn(3, 4)], Class::Commutative),
        ([turn(3, 4), turn(4, 5), turn(5, 3)], Class::AlgebraicOnly),
        (
            [turn(0, 1), turn(1, 2), turn(2, 0)],
            Class::StronglyNonCommutative,
        ),
    ] {
        assert_eq!(classes(&planted(&generators), &AT_MEAN), [class; 3]);
    }
}

#[test]
fn d_delta_u_and_their_errors_match_the_reference() {
    let mut faint = random(3);
    scale(&mut faint, "generators", 1e-3);
    // The 66 pairs of 12 latents take two passes, and 11 images leave a batch part empty.
    for (model, is_planted) in [
        (planted(&two_blocks()), true),
        (faint, false),
        (random(12), false),
    ] {
        let (data, exact) = (images(11), Exact::new(&model));
        let points: Vec<_> = (0..11).map(|index| exact.point(&data, index)).collect();
        let metric = |p: &Point| latent_metric(&exact.vae, &exact.generators, &p.t, &p.origin);
        let metrics: Vec<_> = points.iter().map(|p| metric(p).unwrap()).collect();
        let measures = |(i, j): (usize, usize)| {
            let each = |(p, metric): (&Point, _)| {
                let [x, y] = [i, j].map(|k| &exact.generators[k] * p.t[k]);
                let delta = decoded_order_swap(&exact.vae, &x, &y, &p.state);
                [bch_deviation(&x, &y), delta, pair_uncertainty(metric, i, j)].map(Result::unwrap)
            };
            let all: Vec<_> = points.iter().zip(&metrics).map(each).collect();
            [0, 1, 2].map(|k| mean(&Vec::from_iter(all.iter().map(|values| values[k]))))
        };
        let expected: Vec<_> = model.settings.pairs().into_iter().map(measures).collect();
        for device in Device::available() {
            let found = model.on(device).unwrap().diagnose(&data, &AT_MEAN).unwrap();
            assert_eq!((found.images, found.pairs.len()), (11, expected.len()));
            for (pair, exact_pair) in found.pairs.iter().zip(&expected) {
                let found = [
                    (pair.d, pair.d_se),
                    (pair.delta, pair.delta_se),
                    (pair.u, pair.u_se),
                ];
                for (k, ((value, se), [mean, error])) in
                    found.into_iter().zip(exact_pair).enumerate()
                {
                    // What is planted as zero is held to the size of the visible pair's measure.
                    let size = if is_planted {
                        mean.max(expected[0][k][0])
                    } else {
                        *mean
                    };
                    assert_agrees(value, *mean, size);
                    assert_agrees(se.unwrap(), *error, size);
                }
                let bracket = commutator(&exact.generators[pair.i], &exact.generators[pair.j]);
                assert_eq!(pair.commutator, bracket.unwrap().norm());
            }
        }
    }
}

#[test]
fn r_bar_is_given_at_both_values_of_c() {
    let (model, data) = (random(4), images(9));
    let calibration = Some(Calibration {
        calibrated: 3.0,
        adapted: 0.5,
    });
    let found = diagnose(
        &model,
        &data,
        &Options {
            calibration,
            ..AT_MEAN
        },
    );
    for (c, r_bar) in [(3.0, found.r_bar_calibrated), (0.5, found.r_bar)] {
        let ratios = found
            .pairs
            .iter()
            .map(|pair| pair.delta / (c * pair.d + 1e-8));
        assert_agrees(r_bar, ratios.sum::<f64>() / 6.0, r_bar);
    }
    assert!(!found.c_provisional && diagnose(&model, &data, &AT_MEAN).c_provisional);
}

#[test]
fn standard_errors_are_the_spread_between_seeds() {
    let (mut model, data) = (random(3).on(Device::default()).unwrap(), images(4000));
    let calibration = Some(Calibration {
        calibrated: 1.0,
        adapted: 1.0,
    });
    let draw = |seed| {
        let options = Options {
            seed,
            images: Some(96),
            calibration,
            ..Options::default()
        };
        let found = model.diagnose(&data, &options).unwrap();
        let pair = found.pairs[0];
        [
            (pair.delta, pair.delta_se),
            (pair.r, pair.r_se),
            (found.r_bar, found.r_bar_se),
        ]
    };
    let draws: Vec<_> = (0..50).map(draw).collect();
    for k in 0..3 {
        let (values, errors): (Vec<_>, Vec<_>) =
            draws.iter().map(|x| (x[k].0, x[k].1.unwrap())).unzip();
        let ratio = mean(&values)[1] * 50f64.sqrt() / mean(&errors)[0];
        // The deviation of 50 draws is known to a tenth.
        assert!((ratio - 1.0).abs() < 0.3, "measure {k}: {ratio}");
    }
}

#[test]
fn a_pair_with_a_collapsed_latent_is_marked_and_left_out_of_the_algebra() {
    let mut model = random(3);
    for name in ["group_encoder.out.weight", "group_encoder.out.bias"] {
        let values = &mut model.weights.get_mut(name).unwrap().data;
        let width = values.len() / 6;
        values
            .chunks_mut(width)
            .skip(1)
            .step_by(3)
            .for_each(|row| row.fill(0.0));
    }
    let found = diagnose(&model, &images(5), &Options::default());
    assert!(
        found
            .pairs
            .iter()
            .map(|pair| pair.collapsed)
            .eq([true, false, true])
    );
    assert_eq!(
        found.r_bar_active.unwrap().value,
        found.pairs[1].r_calibrated
    );
    assert_eq!(found.algebra.unwrap().latents, [0, 2]);
}

#[test]
fn screening_decodes_the_top_pairs_and_knows_what_it_missed() {
    let (mut model, data) = (random(8), images(64));
    let generators = model.weights.get_mut("generators").unwrap();
    generators.data[..4 * N * N]
        .iter_mut()
        .for_each(|x| *x *= 0.2);
    let whole = diagnose(&model, &data, &AT_MEAN);
    let c = 2.0 * whole.c;
    let calibration = Some(Calibration {
        calibrated: c,
        adapted: c,
    });
    let found = diagnose(
        &model,
        &data,
        &Options {
            screen: Some(4),
            calibration,
            ..AT_MEAN
        },
    );
    let mut violations = [0.0; 2];
    for (pair, all) in found.pairs.iter().zip(&whole.pairs) {
        assert_agrees(pair.d, all.d, all.d);
        assert_eq!(
            (pair.u, pair.decoded_images),
            (all.u, if pair.screened_out { 16 } else { 64 })
        );
        if !pair.screened_out {
            assert!(pair.i >= 4, "{pair:?}");
            assert_agrees(pair.delta, all.delta, all.delta);
        }
        // Δ and D are of the same images, also where few of those were decoded.
        assert_agrees(pair.delta / (c * pair.d), pair.r, pair.r);
        assert!(
            (pair.delta - all.delta).abs() <= 4.0 * pair.delta_se.unwrap(),
            "{pair:?}, not {all:?}"
        );
        violations[usize::from(pair.screened_out)] += (c * all.d - all.delta).max(0.0).powi(2);
    }
    let (screening, missed) = (
        found.screening.unwrap(),
        violations[1] / (violations[0] + violations[1]),
    );
    assert_eq!((screening.decoded, whole.screening), (4, None));
    assert!(
        (screening.missed / missed - 1.0).abs() < 0.2,
        "{screening:?}, not {missed}"
    );
    assert!(screening.missed_at_most >= missed);
}

#[test]
fn known_algebras_are_named() {
    let algebra = |generators: &[DMatrix<f64>]| {
        diagnose(&planted(generators), &images(3), &AT_MEAN)
            .algebra
            .unwrap()
    };
    let so3 = algebra(&[turn(1, 2), turn(2, 0) * 0.01, turn(0, 1)]);
    // With norms of 1 in place of √2, [A₀, A₁] = A₂/√2 and the Killing form is −I.
    for (k, expected) in [0.0, 0.0, 0.5f64.sqrt()].into_iter().enumerate() {
        assert_agrees(so3.structure_constants[0][1][k], expected, 1.0);
        assert_agrees(so3.killing_form[2][k], -f64::from(k == 2), 1.0);
    }
    let shear = |row, column| entries(&[(row, column, 0.5)]);
    let stretch = entries(&[(0, 0, 0.5), (1, 1, -0.5)]);
    for (found, closure, words) in [
        (so3, 1.0, "so(3)"),
        (algebra(&[shear(0, 1), shear(1, 0), stretch]), 1.0, "sl(2)"),
        (
            algebra(&[turn(0, 1), shear(0, 2), shear(1, 2)]),
            1.0,
            "solvable",
        ),
        (algebra(&[turn(0, 1), turn(2, 3)]), 1.0, "abelian"),
        (algebra(&[turn(0, 1), turn(1, 2)]), 0.0, "do not close"),
    ] {
        assert!(found.words.contains(words), "{}", found.words);
        assert_agrees(found.closure, closure, 1.0);
    }
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let mut model = random(3);
    let mut inference = model.on(Device::default()).unwrap();
    for (images_wanted, screen) in [(Some(0), None), (None, Some(0))] {
        let options = Options {
            images: images_wanted,
            screen,
            ..AT_MEAN
        };
        assert!(matches!(
            inference.diagnose(&images(2), &options),
            Err(Error::Input(_))
        ));
    }
    let one = inference.diagnose(&images(1), &AT_MEAN).unwrap();
    assert_eq!(
        (one.pairs[0].d_se, one.r_bar_se, one.ranking.uncertainty),
        (None, None, None)
    );
    scale(&mut model, "decoder.expand.weight", f32::NAN);
    let error = model
        .on(Device::default())
        .unwrap()
        .diagnose(&images(2), &AT_MEAN);
    assert!(error.unwrap_err().to_string().contains("image 0 is NaN"));
}
