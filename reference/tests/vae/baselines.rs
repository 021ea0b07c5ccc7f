//! The baselines' terms, on cases that can be worked by hand.

use std::collections::BTreeMap;

use lievae_reference::vae::{Baseline, BaselineNoise, BaselineSettings, Tensor};

use crate::assert_close;
use crate::networks::{Parameters, draw};

const SETTINGS: BaselineSettings = BaselineSettings {
    height: 2,
    width: 2,
    bce: true,
    split_exponential: false,
    tau: 1e-4,
    section_threshold: 0.2,
    alpha: 0.1,
    beta: 4.0,
    lambda_hessian: 40.0,
    lambda_commute: 20.0,
    lambda_codebook: 1.0,
    lambda_section: 1.0,
    lambda_encoder: 1.0,
    lambda_decoder: 0.1,
};

/// Entries of 2×2 matrices: the two projections, and the two shifts.
const E11: [f64; 4] = [1.0, 0.0, 0.0, 0.0];
const E22: [f64; 4] = [0.0, 0.0, 0.0, 1.0];
const E12: [f64; 4] = [0.0, 1.0, 0.0, 0.0];
const E21: [f64; 4] = [0.0, 0.0, 1.0, 0.0];

/// CFASL with n = d = 2 and one matrix in each section. Its posterior is N(0, I), so t is the noise.
fn parameters(generators: [[f64; 4]; 2], codebook: [[f64; 4]; 2]) -> Parameters<f64> {
    let mut all = Parameters::new();
    for (name, shape, outputs, scale) in [
        ("image_encoder.conv.0", &[3, 1, 4, 4][..], 3, 1.0),
        ("image_encoder.hidden", &[5, 3], 5, 1.0),
        ("image_encoder.out", &[4, 5], 4, 1.0),
        ("mu_encoder.hidden", &[16, 4], 16, 1.0),
        ("mu_encoder.out", &[2, 16], 2, 0.0),
        ("logvar_encoder.hidden", &[16, 4], 16, 1.0),
        ("logvar_encoder.out", &[2, 16], 2, 0.0),
        ("selector", &[6, 8], 6, 0.0),
        ("decoder.hidden", &[9, 4], 9, 1.0),
        ("decoder.expand", &[8, 9], 8, 1.0),
        ("decoder.deconv.0", &[8, 1, 4, 4], 1, 1.0),
    ] {
        for (part, shape) in [("weight", shape), ("bias", &[outputs])] {
            let name = format!("{name}.{part}");
            all.insert(name.clone(), draw(&name, shape).map(|x| scale * x));
        }
    }
    for (name, matrices) in [("generators", generators), ("codebook", codebook)] {
        all.insert(name.into(), Tensor::new(&[2, 2, 2], matrices.concat()));
    }
    all
}

/// The latents are (1, 1) and (e, 1). The first section is switched on, and the second off.
fn step(parameters: Parameters<f64>, split_exponential: bool) -> BTreeMap<&'static str, f64> {
    let noise = BaselineNoise {
        normal: Tensor::new(&[2, 2], vec![1.0, 1.0, std::f64::consts::E, 1.0]),
        use_g_hat: false,
        gumbel: Tensor::new(&[1, 2, 2], vec![0.0, 1.0, 1.0, 0.0]),
        choices: vec![0, 0],
    };
    let settings = BaselineSettings {
        split_exponential,
        ..SETTINGS
    };
    let images = draw("images", &[2, 1, 2, 2]).map(f64::abs);
    Baseline::new(settings, parameters)
        .unwrap()
        .step(&images, &noise)
}

#[test]
fn the_penalties_take_the_true_commutator() {
    // E12·E21 = E11 and E21·E12 = E22. Both are symmetric, so subtracting transposes would give 0.
    let terms = step(parameters([E12, E21], [E12, E21]), false);
    assert_close(terms["hessian"], 2.0 / 4.0, 1e-15);
    assert_close(terms["commute"], 4.0 / 4.0, 1e-15);
    assert_close(terms["commutative"], 4.0 / 16.0, 1e-15);
    let terms = step(parameters([E11, E22], [E11, E22]), false);
    assert_eq!([terms["hessian"], terms["commute"]], [0.0; 2]);
}

#[test]
fn the_split_changes_a_step_only_if_the_generators_do_not_commute() {
    let both =
        |generators| [false, true].map(|split| step(parameters(generators, [E11, E22]), split));
    let [whole, split] = both([E11, E22]);
    assert_close(split["loss"], whole["loss"], 1e-13);
    let [whole, split] = both([E12, E21]);
    assert!((split["consistency"] / whole["consistency"] - 1.0).abs() > 0.01);
}

#[test]
fn a_codebook_of_scalings_along_the_axes_is_perfect() {
    // exp(E11) takes (1, 1) to (e, 1), and each matrix moves one latent.
    let terms = step(parameters([E12, E21], [E11, E22]), false);
    for name in [
        "orthogonal",
        "sparse",
        "commutative",
        "encoder_equivariance",
    ] {
        assert!(terms[name].abs() < 1e-28, "{name} is {}", terms[name]);
    }
    assert_close(terms["parallel"], -1e-9, 1e-6);
    assert_close(terms["section"], 2.0 * 2f64.ln(), 1e-15);
    assert_close(terms["decoder_equivariance"], terms["recon"], 1e-13);
}

#[test]
fn a_codebook_whose_sections_are_alike_is_not() {
    let e = std::f64::consts::E;
    let identity = [1.0, 0.0, 0.0, 1.0];
    let terms = step(parameters([E12, E21], [identity; 2]), false);
    // Each move is (1 − e)·t, so two sections have the cosines of the latents with each other.
    let between = (e + 1.0).powi(2) / (2.0 * (e * e + 1.0));
    assert_close(terms["orthogonal"], (1.0 + between) / 4.0, 1e-14);
    assert_close(terms["parallel"], -between.ln() / 2.0, 1e-7);
    assert_close(terms["sparse"], (e - 1.0).powi(4), 1e-13);
    let misses = (e - 1.0).powi(2) + (1.0 / e - 1.0).powi(2);
    assert_close(terms["encoder_equivariance"], misses / 2.0, 1e-14);
}

#[test]
fn a_missing_or_stray_parameter_is_named() {
    for (gone, named) in [("selector.bias", "selector.bias"), ("codebook", "selector")] {
        let mut all = parameters([E11, E22], [E11, E22]);
        all.remove(gone);
        let error = Baseline::new(SETTINGS, all).unwrap_err().to_string();
        assert!(error.contains(named), "{error}");
    }
}
