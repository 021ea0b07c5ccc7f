//! Whole steps of every model, and of both phases.

use lievae::data::ImageShape;
use lievae::reference::vae::{self, Hinge};
use lievae::selfcheck::{Case, Step, step_inputs, tiny_model, tiny_settings};
use lievae::settings::{Likelihood, ModelKind};
use lievae::train::Phase;
use lievae::{Device, Settings, model};
use lievae_proptests::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const SMALL: ImageShape = ImageShape {
    height: 8,
    width: 7,
    channels: 3,
};

prop_compose! {
    fn commutator()(
        (n, d, columns) in (2..=4_usize, 2..=4_usize, prop::option::of(1..=3_usize)),
        categories in vec(2..=4_usize, 1..=3),
        widths in vec(1..=5_usize, 1..=3),
        batch in 1..=7_usize,
        (binary, g_hat) in any::<(bool, bool)>(),
        seed in 0..1000_u64,
    ) -> Settings {
        let mut s = tiny_settings();
        (s.n, s.d, s.columns, s.categories) = (n, d, columns, categories);
        (s.conv_widths, s.batch, s.seed, s.g_hat_share) = (Some(widths), batch, seed, g_hat.into());
        s.likelihood = if binary { Likelihood::CrossEntropy } else { Likelihood::SquaredError };
        s
    }
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn terms_means_and_gradients_agree_with_the_reference(
        settings in commutator(),
        (height, width, channels) in (1..=9_usize, 1..=9_usize, 1..=3_usize),
        phase in select(vec![Phase::One, Phase::Two]),
    ) {
        agrees(&Step::new(&settings, ImageShape { height, width, channels }, phase)?)?;
    }
}

const BASELINES: [ModelKind; 4] = [
    ModelKind::BetaVae,
    ModelKind::LgVae,
    ModelKind::ClgVae,
    ModelKind::Cfasl,
];

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn the_baselines_terms_and_gradients_agree_with_the_reference(
        shared in commutator(),
        (height, width, channels) in (1..=9_usize, 1..=9_usize, 1..=3_usize),
        (split, section_size, threshold) in (any::<bool>(), 1..=3_usize, 0.0..2.0),
    ) {
        for model in BASELINES {
            let mut s = tiny_model(model);
            (s.n, s.d, s.batch, s.seed) = (shared.n, shared.d, shared.batch.max(2), shared.seed);
            (s.conv_widths, s.likelihood) = (shared.conv_widths.clone(), shared.likelihood);
            (s.section_size, s.section_threshold) = (section_size, threshold);
            if model != ModelKind::BetaVae {
                (s.g_hat_share, s.split_exponential) = (shared.g_hat_share, split);
            }
            agrees(&Step::new(&s, ImageShape { height, width, channels }, Phase::One)?)?;
        }
    }
}

#[test]
fn phase1_and_the_control_agree_with_the_reference() {
    for (model, phase) in [
        (ModelKind::Phase1, Phase::One),
        (ModelKind::Control, Phase::Two),
    ] {
        agrees(&Step::new(&tiny_model(model), SMALL, phase).unwrap()).unwrap();
    }
}

/// A dead network, or a tolerance as large as the value, would let anything pass.
#[test]
fn a_step_has_no_idle_parameter_and_would_show_an_error_of_one_percent() {
    let mut all = vec![(tiny_settings(), Phase::Two)];
    all.extend(
        BASELINES[..3]
            .iter()
            .map(|&model| (tiny_model(model), Phase::One)),
    );
    // The slope of `parallel` goes as 1/cos, and at f32's rounding is known only to a few percent.
    let mut cfasl = tiny_model(ModelKind::Cfasl);
    cfasl.lambda_codebook = 0.0;
    all.push((cfasl, Phase::One));
    for (settings, phase) in all {
        let (model, step) = (settings.model, Step::new(&settings, SMALL, phase).unwrap());
        for comparison in step.check(&[Device::default()]).unwrap() {
            assert!(comparison.passed(), "{model:?}: {comparison}");
            assert!(
                comparison.tolerance < 0.01 * comparison.size,
                "{model:?}: {comparison}"
            );
        }
    }
}

#[test]
fn threads_change_no_bit_of_a_full_size_step() {
    let mut settings = Settings::preset("3dshapes").unwrap();
    settings.batch = 37;
    let image = ImageShape {
        height: 64,
        width: 64,
        channels: 3,
    };
    for phase in [Phase::One, Phase::Two] {
        let step = Step::new(&settings, image, phase).unwrap();
        let on = |threads| {
            let (record, state) = on_threads(threads, || step.take(Device::default())).unwrap();
            (record, bits(&state.model.weights), bits(&state.variables))
        };
        let alone = on(1);
        for threads in [2, 3, 7] {
            assert!(on(threads) == alone, "{phase:?} on {threads} threads");
        }
    }
}

/// Here D and Δ are below one f32 rounding of what Eq 1 and Eq 2 subtract. In f64 the formulas as
/// written still have seven digits, so the reference can judge them.
#[test]
fn d_and_delta_keep_their_relative_accuracy_at_the_papers_initial_scale() {
    let mut settings = tiny_settings();
    (
        settings.init_scale,
        settings.phase2_decay,
        settings.pair_samples,
    ) = (2e-4, 0.0, Some(5));
    let step = Step::new(&settings, SMALL, Phase::Two).unwrap();
    let trained = &step.state.model;
    let exact: vae::Vae<f64> = model::CommutatorVae::new(&settings, SMALL)
        .reference(&trained.weights, |_, _, weight| weight)
        .unwrap();
    let (images, noise) = step_inputs(&settings, &step.data, trained.step);
    let hinge = Hinge {
        c: 1.0,
        decay: 0.0,
        samples: 5,
        d_bar: vec![0.0; 3],
        delta_bar: vec![0.0; 3],
    };
    let exact = exact.step(&images, &noise, Some(&hinge));
    assert!(
        exact.delta.iter().all(|&delta| delta < f32::EPSILON.into()),
        "{:?}",
        exact.delta
    );

    // Sixteen layers lead to Δ, each allowed eight roundings.
    let tolerance = 128.0 * lievae::selfcheck::ROUNDOFF;
    for device in Device::available() {
        let (_, state) = step.take(device).unwrap();
        for (name, exact) in [("mean.d", &exact.d), ("mean.delta", &exact.delta)] {
            for (&found, exact) in state.variables[name].data.iter().zip(exact) {
                let error = (f64::from(found) / exact - 1.0).abs();
                assert!(
                    error <= tolerance,
                    "{name} on {device}: {found:e}, not {exact:e}"
                );
            }
        }
    }
}
