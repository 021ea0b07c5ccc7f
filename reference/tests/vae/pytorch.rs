//! Values and directional derivatives of a PyTorch implementation in float64, at the same inputs.

use lievae_reference::vae::{Hinge, Vae};

use crate::assert_close;
use crate::networks::{Network, with_direction};

/// Some thousands of roundings: the longest sums have 12,288 terms, and derivatives mix signs.
const TOLERANCE: f64 = 1e-12;

const SQUARED_ERROR_THROUGH_G: &[(&str, f64, f64)] = &[
    ("recon", 1221.0167911007863, -17808.189322708004),
    ("consistency", 230.77674925030368, -33583.2132393685),
    ("kl", 4.401401317932041, -222.10430882254536),
    ("mi", 1.6062377126919059, -7.692191723233017),
    ("usage", 0.6586433260657689, 9.619073335715038),
    ("rec_shape", 0.43295688290656054, 0.40144517201161223),
    ("shape_sep", 0.14485554746621276, 0.20452415773215218),
    ("loss", 1249.6334010495914, -21396.230791168964),
    ("d 0", 0.4212455049707814, -56.844855686572394),
    ("d 1", 1.462815515781738, -56.34176144600042),
    ("d 2", 0.3056939844316392, -51.368861133673256),
    ("delta 0", 1.424225285510724, -202.8714944068389),
    ("delta 1", 2.6210635441481127, -193.26020186400953),
    ("delta 2", 0.6732393145432741, -83.24769878749434),
    ("hinge", 141.6039320215931, -5672.3734697605005),
];

const CROSS_ENTROPY_THROUGH_G_HAT: &[(&str, f64, f64)] = &[
    ("recon", 8535.110159152575, -380.5552833433829),
    ("mi", 1.67643752815196, -5.920749683592022),
    ("rec_shape", 0.4510831642105827, 0.579437843376003),
    ("loss", 8563.76925151628, -3967.530326727165),
];

fn check(bce: bool, use_g_hat: bool, expected: &[(&str, f64, f64)]) {
    let mut network = Network::full();
    network.settings.bce = bce;
    let (images, noise) = network.batch(use_g_hat);
    let parameters = with_direction(&network.parameters(), |_| true);
    // The second pair's hinge is slack, and the third pair's rows wrap round the batch.
    let hinge = Hinge {
        c: 8.0,
        decay: 0.75,
        samples: 2,
        d_bar: vec![2.0, 0.0, 3.0],
        delta_bar: vec![1.0, 90.0, 2.0],
    };
    let step = Vae::new(network.settings, parameters)
        .unwrap()
        .step(&images, &noise, Some(&hinge));
    for &(name, value, derivative) in expected {
        let found = match name.split_once(' ') {
            Some(("d", pair)) => step.d[pair.parse::<usize>().unwrap()],
            Some((_, pair)) => step.delta[pair.parse::<usize>().unwrap()],
            None => step.terms[name],
        };
        let errors = [
            found.value / value - 1.0,
            found.derivative / derivative - 1.0,
        ];
        println!(
            "{name}: value off by {:.0e}, derivative by {:.0e}",
            errors[0], errors[1]
        );
        assert_close(found.value, value, TOLERANCE);
        assert_close(found.derivative, derivative, TOLERANCE);
    }
}

#[test]
fn squared_error_through_g() {
    check(false, false, SQUARED_ERROR_THROUGH_G);
}

#[test]
fn cross_entropy_through_g_hat() {
    check(true, true, CROSS_ENTROPY_THROUGH_G_HAT);
}
