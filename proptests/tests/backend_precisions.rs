//! Layers in tf32 and bf16, on every device that has them.

use std::io::Write;

use lievae::data::ImageShape;
use lievae::selfcheck::Operator::{self, Conv, ConvTranspose, ConvWeights, Linear};
use lievae::selfcheck::{Case, Expression, Input, Route, Step, tiny_settings, uniform};
use lievae::train::{Phase, Trainer};
use lievae::{Array, Device, Precision, bench};
use lievae_proptests::{all_pass, bits, config, on_threads};
use proptest::prelude::*;
use proptest::sample::select;

const SMALL: ImageShape = ImageShape {
    height: 8,
    width: 7,
    channels: 3,
};

fn reduced_devices() -> Vec<Device> {
    let each =
        |device: Device| [Precision::Tf32, Precision::Bf16].map(|precision| device.at(precision));
    Device::available()
        .into_iter()
        .flat_map(each)
        .flatten()
        .collect()
}

/// A layer's result on a device, from operands that are first passed through `round`.
fn evaluate(
    operator: &Operator,
    shapes: [&[usize]; 2],
    device: Device,
    round: impl Fn(f32) -> f32,
) -> Vec<f32> {
    let operand = |k: usize| {
        // The last bit is set so that no operand lies half-way between two roundings.
        let odd = uniform("operand", k as u64, shapes[k])
            .data
            .into_iter()
            .map(|x| f32::from_bits(x.to_bits() | 1));
        Input::Constant(Array::new(shapes[k], odd.map(&round).collect()))
    };
    let layer = Expression::chain(
        vec![operand(0), operand(1)],
        &[(operator.clone(), &[0, 1])],
        0,
    );
    layer
        .evaluate(&Route::compiled(&[device])[0])
        .unwrap()
        .pop_first()
        .unwrap()
        .1
        .data
}

proptest! {
    #![proptest_config(config(96))]

    /// Small integers are exact at every precision, and so are their sums in any order.
    #[test]
    fn layers_of_integers_equal_those_in_f32(
        kind in 0..4,
        (batch, height, width) in (select(vec![1, 2, 3, 9, 37]), 1..=9_usize, 1..=9_usize),
        [large, small] in prop::array::uniform2(prop_oneof![1..=6_usize, select(vec![15, 16, 17, 32, 34, 48, 65])]),
    ) {
        let (weights, matrix) = ([small, large, 4, 4], [[batch * height, large * width], [small, large * width]]);
        let (large, small) = ([batch, 2 * height, 2 * width, large], [batch, height, width, small]);
        let (operator, shapes): (_, [&[usize]; 2]) = match kind {
            0 => (Conv, [&large, &weights]),
            1 => (ConvTranspose, [&small, &weights]),
            2 => (ConvWeights, [&large, &small]),
            _ => (Linear, [&matrix[0], &matrix[1]]),
        };
        let on = |device| evaluate(&operator, shapes, device, |x| (3.0 * x).round());
        for device in reduced_devices() {
            prop_assert!(on(device) == on(Device::default()), "on {device}");
        }
    }

    /// The gradients multiply by both factors transposed.
    #[test]
    fn dense_layers_and_their_derivatives_agree_with_the_reference([m, k, n] in prop::array::uniform3(1..=21_usize), seed: u64) {
        for device in reduced_devices() {
            all_pass(&Expression::of(Linear, &[&[m, k], &[n, k]], seed).check(&[device])?)?;
        }
    }
}

/// Sharper than any tolerance for the precision itself: only the operands may lose digits.
#[test]
fn a_reduced_layer_is_the_f32_layer_of_its_rounded_operands() {
    if reduced_devices().is_empty() {
        writeln!(
            std::io::stderr(),
            "skipped: the 5 tests of tf32 and bf16, which no device here has"
        )
        .unwrap();
    }
    let layers: [(_, [&[usize]; 2]); 5] = [
        (Conv, [&[2, 6, 4, 5], &[7, 5, 4, 4]]),
        (ConvTranspose, [&[2, 3, 2, 8], &[8, 3, 4, 4]]),
        (ConvTranspose, [&[2, 3, 2, 8], &[8, 5, 4, 4]]),
        (ConvWeights, [&[3, 6, 4, 5], &[3, 3, 2, 7]]),
        (Linear, [&[19, 40], &[9, 40]]),
    ];
    for (device, (operator, shapes)) in reduced_devices()
        .into_iter()
        .flat_map(|device| layers.clone().map(|layer| (device, layer)))
    {
        let unit = (device.precision().epsilon() / Precision::F32.epsilon()) as u32;
        let found = evaluate(&operator, shapes, device, |x| x);
        let expected = evaluate(&operator, shapes, Device::default(), |x| {
            f32::from_bits((x.to_bits() + unit / 2) / unit * unit)
        });
        let magnitudes = evaluate(&operator, shapes, Device::default(), f32::abs);
        for ((found, expected), magnitude) in found.iter().zip(expected).zip(magnitudes) {
            // At most 80 terms, each of which a tensor core may truncate.
            assert!(
                (found - expected).abs() <= 80.0 * f32::EPSILON * magnitude,
                "{operator:?} on {device}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn reduced_steps_agree_with_the_reference() {
    for phase in [Phase::One, Phase::Two] {
        let step = Step::new(&tiny_settings(), SMALL, phase).unwrap();
        for device in reduced_devices() {
            all_pass(&step.check(&[device]).unwrap()).unwrap();
        }
    }
}

#[test]
fn a_run_repeats_to_the_bit_and_its_lie_algebra_stays_in_f32() {
    let (mut settings, data) = (tiny_settings(), bench::random_images(SMALL, 11, 0).unwrap());
    (settings.steps, settings.batch) = (Some(4), 37);
    for device in reduced_devices()
        .into_iter()
        .filter(|device| device.precision() == Precision::Bf16)
    {
        let run = || {
            let mut trainer = Trainer::new(&settings, &data, device).unwrap();
            let records: Vec<_> = (0..4).flat_map(|_| trainer.advance(1).unwrap()).collect();
            (records, bits(&trainer.state().unwrap().model.weights))
        };
        let first = on_threads(3, run);
        assert!(on_threads(1, run) == first, "on {device}");
        assert_eq!(
            [first.0[0].phase, first.0[3].phase],
            [Phase::One, Phase::Two]
        );
        for audit in first
            .0
            .iter()
            .map(|record| record.diagnostic.as_ref().unwrap().audit)
        {
            let f32_level = 32.0 * Precision::F32.epsilon();
            assert!(
                audit.g < f32_level && audit.d < f32_level && audit.delta > f32_level,
                "{audit:?} on {device}"
            );
        }
    }
}
