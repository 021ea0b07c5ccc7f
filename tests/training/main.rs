//! Training and inference through the library, on tiny models.

mod curriculum;
mod stored_model;

use lievae::backend::{Tensor, lie};
use lievae::data::{Dataset, ImageShape, InMemory};
use lievae::model::{self, CommutatorVae, Model, Objective, Posterior, Scope, Weights};
use lievae::reference::{Decoder, vae};
use lievae::selfcheck::{Case, ROUNDOFF, Step, channels_first, tiny_settings};
use lievae::train::{Diagnostic, Phase, Record, State, Trainer};
use lievae::{Device, Error, Run, Settings};

const IMAGE: ImageShape = ImageShape {
    height: 8,
    width: 7,
    channels: 1,
};

/// A bright 3×3 square at each of its 30 places.
fn squares() -> InMemory {
    let pixels = (0..30 * IMAGE.bytes()).map(|k| {
        let (place, y, x) = (k / IMAGE.bytes(), k / 7 % 8, k % 7);
        255 * u8::from(y.wrapping_sub(place / 5) < 3 && x.wrapping_sub(place % 5) < 3)
    });
    InMemory::new(IMAGE, pixels.collect()).unwrap()
}

/// Twelve epochs of ten steps. Phase 1 has four, and C is frozen for two more.
fn settings() -> Settings {
    let mut s = tiny_settings();
    (s.phase1_epochs, s.phase2_epochs, s.c_freeze_epochs) = (4, 8, 2);
    (s.steps, s.diagnose_every, s.learning_rate) = (Some(120), 6, 3e-3);
    (s.batch, s.d, s.hidden, s.conv_widths) = (12, 4, 16, Some(vec![8, 8]));
    s
}

fn start(settings: &Settings) -> State {
    State::new(settings, &*model::named(settings, IMAGE), &squares()).unwrap()
}

/// Goes on from a state until `end` steps are done, at most `stride` steps a call.
fn train(state: State, end: u64, stride: u64) -> Result<(Vec<Record>, State), Error> {
    let (data, model) = (squares(), model::named(&state.model.settings, IMAGE));
    let mut trainer = Trainer::resume(state, model, &data, Device::default())?;
    let mut records = Vec::new();
    while trainer.step() < end {
        records.extend(trainer.advance(stride.min(end - trainer.step()))?);
    }
    Ok((records, trainer.state()?))
}

fn diagnostics(records: &[Record]) -> impl Iterator<Item = (u64, &Diagnostic)> {
    records
        .iter()
        .filter_map(|record| Some((record.step, record.diagnostic.as_ref()?)))
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_close(found: f64, expected: f64, roundings: f64) {
    let tolerance = roundings * ROUNDOFF * expected.abs();
    assert!(
        (found - expected).abs() <= tolerance,
        "{found}, not {expected}"
    );
}

#[test]
fn a_run_that_is_cut_saved_and_loaded_equals_one_never_stopped() {
    let whole = train(start(&settings()), 120, u64::MAX).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    let (mut records, mut state) = (Vec::new(), start(&settings()));
    for (end, stride) in [
        (1, 1),
        (6, 2),
        (39, 5),
        (40, 1),
        (41, 9),
        (70, 7),
        (73, 1),
        (120, 3),
    ] {
        let (more, reached) = train(state, end, stride).unwrap();
        records.extend(more);
        reached.save(&path).unwrap();
        state = State::load(&path).unwrap();
    }
    assert_eq!(records, whole.0);
    assert!(state == whole.1);
}

#[test]
fn a_norm_past_the_plans_range_loses_and_repeats_no_step() {
    let mut settings = settings();
    (settings.init_scale, settings.learning_rate) = (0.02, 0.01);
    let narrow = || State {
        doublings: 0,
        ..start(&settings)
    };
    let (records, state) = train(narrow(), 120, u64::MAX).unwrap();
    assert!(records.iter().map(|record| record.step).eq(1..=120));
    let outgrown = records
        .iter()
        .position(|record| record.terms["algebra_norm"] > lie::range(0));
    let outgrown = outgrown.expect("the norm outgrows the range");
    assert!(
        outgrown > 0 && records[outgrown - 1].diagnostic.is_none(),
        "it must do so amid a call"
    );
    assert!(state.doublings > 0);

    // One step a call leaves none queued behind the one that halts.
    assert!(train(narrow(), 120, 1).unwrap() == (records.clone(), state));
    // A plan that never halts differs by rounding, and a step lost or repeated by far more.
    let (wide, _) = train(start(&settings), outgrown as u64 + 3, u64::MAX).unwrap();
    for (wide, narrow) in wide.iter().zip(&records) {
        assert_close(
            narrow.terms["loss"].into(),
            wide.terms["loss"].into(),
            16.0 * wide.step as f64,
        );
    }
}

#[test]
fn a_rebuilt_step_agrees_with_the_reference() {
    for phase in [Phase::One, Phase::Two] {
        let mut step = Step::new(&tiny_settings(), IMAGE, phase).unwrap();
        step.state.doublings = 0;
        assert!(step.take(Device::default()).unwrap().1.doublings > 1);
        for comparison in step.check(&[Device::default()]).unwrap() {
            assert!(comparison.passed(), "{comparison}");
        }
    }
}

#[test]
fn a_nan_is_blamed_on_the_first_term_that_it_reaches() {
    let (_, healthy) = train(start(&settings()), 7, u64::MAX).unwrap();
    for (parameter, blamed) in [
        ("generators", "algebra_norm"),
        ("image_encoder.conv.0.weight", "algebra_norm"),
        ("decoder.hidden.bias", "recon"),
        ("predictor.conv.1.bias", "mi"),
    ] {
        let mut state = healthy.clone();
        state.model.weights.get_mut(parameter).unwrap().data[0] = f32::NAN;
        let error = train(state, 120, u64::MAX).err();
        assert!(
            matches!(&error, Some(Error::Diverged { step: 8, term, value }) if term == blamed && value.is_nan()),
            "{parameter}: {error:?}"
        );
    }
}

#[test]
fn a_run_that_diverges_keeps_its_last_good_state() {
    // The first hinge overflows.
    let mut settings = settings();
    (settings.c_min, settings.c_max) = (1e30, 1e30);
    settings.precision = Some(lievae::Precision::F32);
    let (folder, data) = (tempfile::tempdir().unwrap(), squares());
    let run = Run::create(folder.path(), &settings, &data).unwrap();
    let error = run.train(&data, Device::default()).unwrap_err();
    assert!(matches!(error, Error::Stopped { step: 40, .. }), "{error}");
    assert!(
        error.to_string().contains("step 41: `hinge` is inf"),
        "{error}"
    );

    let (records, good) = train(start(&settings), 40, u64::MAX).unwrap();
    assert!(State::load(&folder.path().join("checkpoint.safetensors")).unwrap() == good);
    assert!(run.model().unwrap() == good.model);
    assert_eq!(run.records().unwrap(), records);
}

/// A model whose reference decoder has one layer's weights 1% too large.
struct Misdescribed(CommutatorVae);

impl Model for Misdescribed {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.0.encode(scope, images)
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g> {
        self.0.decode(scope, t, logits)
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        self.0.objective(scope, images)
    }

    fn reference_decoder(&self, weights: &Weights) -> Result<Box<dyn Decoder + Sync>, Error> {
        let number = |name: &str, _, x: f64| {
            if name == "decoder.expand.weight" {
                1.01 * x
            } else {
                x
            }
        };
        Ok(Box::new(self.0.reference(weights, number)?))
    }
}

#[test]
fn the_audit_stops_a_model_that_disagrees_with_its_reference() {
    let (data, model) = (
        squares(),
        Misdescribed(CommutatorVae::new(&settings(), IMAGE)),
    );
    let mut trainer = Trainer::resume(
        start(&settings()),
        Box::new(model),
        &data,
        Device::default(),
    )
    .unwrap();
    let error = trainer.advance(u64::MAX).unwrap_err();
    assert!(
        matches!(
            error,
            Error::Drifted {
                step: 6,
                term: "Δ",
                ..
            }
        ),
        "{error}"
    );
    assert_eq!(trainer.last_good().model.step, 0);
}

#[test]
fn c_is_calibrated_from_the_running_means_of_phase_1() {
    let (records, state) = train(start(&settings()), 40, u64::MAX).unwrap();
    assert!(
        diagnostics(&records)
            .map(|(step, _)| step)
            .eq([6, 12, 18, 24, 30, 36, 40])
    );
    let ratio = |pair: usize| {
        let running = |of: fn(&Diagnostic) -> &Vec<f32>| {
            let measured = diagnostics(&records).map(|(_, each)| f64::from(of(each)[pair]));
            measured.reduce(|mean, new| 0.8 * mean + 0.2 * new).unwrap()
        };
        running(|each| &each.pairs.delta) / (running(|each| &each.pairs.d) + 1e-8)
    };
    let mut ratios: Vec<_> = (0..6).map(ratio).collect();
    ratios.sort_by(f64::total_cmp);
    // The 90th percentile of six lies at rank 4.5. Each mean is rounded to f32 six times.
    let c = state.calibration.unwrap();
    assert_close(c.calibrated, ratios[4].midpoint(ratios[5]), 12.0);
    assert_eq!(c.adapted, c.calibrated);
    assert_eq!(
        train(start(&settings()), 39, u64::MAX)
            .unwrap()
            .1
            .calibration,
        None
    );
}

#[test]
fn c_is_frozen_and_then_adapts_once_an_epoch() {
    let (_, state) = train(start(&settings()), 40, u64::MAX).unwrap();
    let calibrated = state.calibration.unwrap().calibrated;
    let (data, model) = (squares(), model::named(&settings(), IMAGE));
    let mut trainer = Trainer::resume(state, model, &data, Device::default()).unwrap();
    let mut c = calibrated;
    for step in 41..=120 {
        let (record, state) = (
            trainer.advance(1).unwrap().remove(0),
            trainer.state().unwrap(),
        );
        assert_eq!((record.step, record.phase), (step, Phase::Two));
        let [d, delta] = ["mean.d", "mean.delta"].map(|name| &state.variables[name].data);
        let gaps = |c: f64| (0..6).map(move |pair| c * f64::from(d[pair]) - f64::from(delta[pair]));
        if step > 60 && step % 10 == 0 {
            c *= (0.05 * (0.5 - mean(gaps(c).map(|gap| f64::from(gap > 0.0))))).exp();
        }
        assert_close(state.calibration.unwrap().adapted, c, 1e-6);
        if let Some(each) = record.diagnostic {
            let (d, delta) = (&each.pairs.d, &each.pairs.delta);
            let r_bar =
                |c: f64| mean((0..6).map(|p| f64::from(delta[p]) / (c * f64::from(d[p]) + 1e-8)));
            assert_close(each.r_bar, r_bar(c), 1e-6);
            assert_close(each.r_bar_calibrated, r_bar(calibrated), 1e-6);
            assert_eq!(each.f_active, mean(gaps(c).map(|gap| f64::from(gap > 0.0))));
        }
    }
    assert_ne!(c, calibrated);
}

#[test]
fn training_lowers_the_loss() {
    let (records, _) = train(start(&settings()), 120, u64::MAX).unwrap();
    for term in ["loss", "recon"] {
        let over =
            |records: &[Record]| mean(records.iter().map(|record| record.terms[term].into()));
        let (early, late) = (over(&records[..10]), over(&records[110..]));
        assert!(late < 0.75 * early, "{term} went from {early} to {late}");
    }
}

#[test]
fn the_hinge_raises_r_bar() {
    let cases = [(0.0, None), (1e4, None), (1e4, Some(3))];
    let [control, hinged, screened] = cases.map(|case| {
        let mut settings = settings();
        (settings.lambda_unc, settings.hinge_pairs) = case;
        let (records, _) = train(start(&settings), 120, u64::MAX).unwrap();
        mean(diagnostics(&records[90..]).map(|(_, each)| each.r_bar_calibrated))
    });
    assert!(
        hinged > control.max(1.0) && screened > control.max(1.0),
        "R̄ is {hinged}, {screened} when screened, and {control} with no hinge"
    );
}

/// The state at the end of Phase 1, with a C so large that every hinge is active.
fn before_the_hinge(hinge_pairs: Option<usize>) -> State {
    let mut settings = settings();
    (settings.c_min, settings.c_max, settings.hinge_pairs) = (100.0, 100.0, hinge_pairs);
    (settings.pair_samples, settings.phase2_decay) = (Some(settings.batch), 0.0);
    train(start(&settings), 40, u64::MAX).unwrap().1
}

#[test]
fn a_screened_hinge_measures_the_top_pairs_and_leaves_the_rest() {
    let screened = before_the_hinge(Some(2));
    let mut whole = screened.clone();
    whole.model.settings.hinge_pairs = None;
    let chosen = &screened.variables["hinge.pairs"];
    let is_chosen = |(i, j)| chosen.data.chunks(2).any(|row| row == [i as f32, j as f32]);
    let chosen: Vec<_> = settings().pairs().into_iter().map(is_chosen).collect();
    let d = &screened.variables["mean.d"].data;
    let rank = |pair: usize| d.iter().filter(|&&other| other > d[pair]).count();
    assert!((0..6).all(|pair| chosen[pair] == (rank(pair) < 2)));

    let [(records, after), (_, all)] =
        [&screened, &whole].map(|state| train(state.clone(), 41, 1).unwrap());
    for name in ["mean.d", "mean.delta"] {
        for (pair, &chosen) in chosen.iter().enumerate() {
            let expected = if chosen { &all } else { &screened };
            let [found, expected] =
                [&after, expected].map(|state| state.variables[name].data[pair]);
            assert_close(found.into(), expected.into(), 64.0);
        }
    }
    let [d, delta] = ["mean.d", "mean.delta"].map(|name| &after.variables[name].data);
    let hinge = mean((0..6).map(|p| f64::from(100.0 * d[p] - delta[p]).powi(2)));
    assert_close(records[0].terms["hinge"].into(), hinge, 64.0);
}

#[test]
fn a_screened_run_resumes_exactly_and_says_what_it_misses() {
    let state = before_the_hinge(Some(2));
    let (records, whole) = train(state.clone(), 60, u64::MAX).unwrap();
    assert!(train(train(state, 51, 2).unwrap().1, 60, 5).unwrap().1 == whole);
    let [d, delta, chosen] =
        ["mean.d", "mean.delta", "hinge.pairs"].map(|name| &whole.variables[name].data);
    let mut violations = [0.0; 2];
    for (p, (i, j)) in settings().pairs().into_iter().enumerate() {
        let chosen = chosen.chunks(2).any(|row| row == [i as f32, j as f32]);
        violations[usize::from(chosen)] += (100.0 * f64::from(d[p]) - f64::from(delta[p])).powi(2);
    }
    let missed = diagnostics(&records).last().unwrap().1.missed.unwrap();
    assert_close(missed, violations[0] / (violations[0] + violations[1]), 1.0);
}

#[test]
fn inference_equals_the_reference_for_any_number_of_images() {
    let mut settings = settings();
    settings.categories = vec![3, 2];
    let (data, trained) = (
        squares(),
        train(start(&settings), 20, u64::MAX).unwrap().1.model,
    );
    let exact = CommutatorVae::new(&settings, IMAGE)
        .reference(&trained.weights, |_, _, x| x)
        .unwrap();
    let widen = |x: &lievae::Array| vae::Tensor::new(&x.shape, x.data.clone()).map(f64::from);
    // Eight roundings for each of at most eight layers, of numbers whose size is about one.
    let assert_agree = |found: vae::Tensor<f64>, exact: &vae::Tensor<f64>| {
        let errors = found.zip(exact, |found, exact| {
            (found - exact).abs() / exact.abs().max(1.0)
        });
        assert!(
            errors.data.iter().all(|&error| error <= 64.0 * ROUNDOFF),
            "{errors:?}"
        );
    };
    for device in Device::available() {
        let mut inference = trained.on(device).unwrap();
        for count in [1, 37, 300] {
            let indices: Vec<_> = (0..count).map(|k| (7 * k + 3) % data.len()).collect();
            let codes = inference.encode(&data, &indices).unwrap();
            let expected = exact.encode(&channels_first(&data, &indices));
            assert_agree(widen(&codes.mu), &expected.mu);
            assert_agree(widen(&codes.logvar), &expected.logvar);
            assert_agree(widen(&codes.logits), &expected.logits);

            let code = vae::Tensor::from_fn(&[count, 5], |i| {
                let (logits, mut own) =
                    (codes.logits.row(i[0]), if i[1] < 3 { 0..3 } else { 3..5 });
                f64::from(own.all(|other| logits[other] <= logits[i[1]]))
            });
            let images = inference.decode(&codes.mu, &codes.logits).unwrap();
            assert_agree(
                vae::permute(&widen(&images), &[0, 3, 1, 2]),
                &exact.decode(&widen(&codes.mu), &code),
            );
        }
    }
}
