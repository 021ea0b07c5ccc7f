//! What joins the training late, what is left out of it, and the relative hinge.

use lievae::settings::OptimizerKind;

use super::*;

/// Phase 1 has 40 steps, and these name 4,000, so they shrink to a hundredth.
fn staged() -> Settings {
    let mut s = settings();
    (s.categories, s.lambda_shape_sep, s.lambda_rec_shape) = (vec![3], 0.0, 0.0);
    s.latent_starts = vec![0, 1000, 3000];
    s.beta_schedule = vec![(1000, 8.0), (2000, 2.0), (4000, 0.5)];
    s.cluster_window = Some([1200, 2700]);
    s
}

/// The names of the weights that differ.
fn moved(before: &State, after: &State) -> Vec<String> {
    let all = before.model.weights.iter();
    all.filter(|(name, weight)| after.model.weights[*name] != **weight)
        .map(|(name, _)| name.clone())
        .collect()
}

#[test]
fn a_generator_stays_as_it_began_until_its_latent_joins() {
    let first = start(&staged());
    for (end, joined) in [(8, 1), (11, 2), (28, 2), (31, 4)] {
        let state = train(first.clone(), end, u64::MAX).unwrap().1;
        let [old, new] = [&first, &state].map(|state| &state.model.weights["generators"]);
        let changed: Vec<_> = (0..4).map(|j| old.row(j) != new.row(j)).collect();
        assert_eq!(
            changed,
            [0, 1, 2, 3].map(|j| j < joined),
            "after step {end}"
        );
    }
}

#[test]
fn beta_follows_its_schedule_and_keeps_its_last_value() {
    let mut s = staged();
    (s.alpha, s.lambda_unc, s.cluster_window) = (0.0, 0.0, None);
    (
        s.lambda_mi,
        s.lambda_rec_shape,
        s.lambda_shape,
        s.lambda_shape_sep,
    ) = (0.0, 0.0, 0.0, 0.0);
    let records = train(start(&s), 50, u64::MAX).unwrap().0;
    for (done, factor) in [
        (0, 8.0),
        (10, 8.0),
        (15, 5.0),
        (30, 1.25),
        (40, 0.5),
        (49, 0.5),
    ] {
        let terms = &records[done].terms;
        let expected = terms["recon"] + s.beta as f32 * factor * terms["kl"];
        let error = (terms["loss"] - expected).abs();
        assert!(
            error <= 8.0 * f32::EPSILON * expected,
            "after {done} steps: {terms:?}"
        );
    }
}

#[test]
fn a_taught_code_learns_only_in_its_window_and_reaches_the_decoder_after_it() {
    let mut state = start(&staged());
    // The code fades in over the window's last 1.28 steps.
    for (end, taught, decoded) in [
        (12, false, Some(false)),
        (25, true, Some(false)),
        (27, true, None),
        (60, false, Some(true)),
    ] {
        let (records, next) = train(state.clone(), end, u64::MAX).unwrap();
        assert!(
            records
                .iter()
                .all(|r| r.terms.contains_key("cluster") == taught)
        );
        let names = moved(&state, &next);
        assert_eq!(
            names
                .iter()
                .any(|name| name.starts_with("discrete_encoder")),
            taught
        );
        // An even mixture moves all rows of the table alike.
        let [old, new] = [&state, &next].map(|state| &state.model.weights["embedding.table"]);
        let change = |row: usize| new.row(row)[0] - old.row(row)[0];
        let apart = (change(0) - change(1)).abs() > 1e-5;
        assert!(
            decoded.is_none_or(|decoded| decoded == apart),
            "up to step {end}"
        );
        state = next;
    }
}

#[test]
fn cutting_a_staged_run_anywhere_changes_nothing() {
    let (records, end) = train(start(&staged()), 45, u64::MAX).unwrap();
    let (mut cut, middle) = train(start(&staged()), 19, 5).unwrap();
    let (rest, other) = train(middle, 45, 7).unwrap();
    cut.extend(rest);
    assert_eq!((cut, other.model.weights), (records, end.model.weights));
}

#[test]
fn the_encoders_have_their_own_rate_and_may_keep_their_biases() {
    for optimizer in [OptimizerKind::Adam, OptimizerKind::Muon] {
        let mut s = settings();
        (s.optimizer, s.conv_widths, s.g_hat_share) = (optimizer, Some(vec![16, 16]), 0.0);
        let first = start(&s);
        let whole = train(first.clone(), 1, 1).unwrap().1;
        (s.encoder_rate, s.encoder_biases) = (0.25, false);
        let slowed = train(start(&s), 1, 1).unwrap().1;
        for (name, factor) in [
            ("image_encoder.conv.1.weight", 0.25),
            ("image_encoder.conv.1.bias", 0.0),
            ("group_encoder.out.bias", 0.25),
            ("decoder.deconv.0.bias", 1.0),
        ] {
            let [old, full, found] = [&first, &whole, &slowed].map(|s| &s.model.weights[name].data);
            assert_ne!(old, full);
            for ((old, full), found) in old.iter().zip(full).zip(found) {
                let error = (found - old - factor * (full - old)).abs();
                assert!(
                    error <= 2.0 * f32::EPSILON * (old.abs() + full.abs()),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn a_predictor_that_no_term_needs_is_neither_run_nor_updated() {
    let mut s = settings();
    (s.lambda_mi, s.lambda_rec_shape) = (0.0, 0.0);
    let (records, state) = train(start(&s), 2, 2).unwrap();
    assert!(!records[0].terms.contains_key("mi"));
    assert!(
        state
            .model
            .weights
            .keys()
            .any(|name| name.starts_with("predictor"))
    );
    assert!(
        state
            .variables
            .keys()
            .all(|name| !name.contains("predictor"))
    );
}

#[test]
fn the_relative_hinge_is_the_mean_square_of_each_pairs_share_of_shortfall() {
    let mut s = settings();
    s.relative_hinge = true;
    let (records, state) = train(start(&s), 41, u64::MAX).unwrap();
    let c = state.calibration.unwrap().adapted;
    let [d, delta] = ["mean.d", "mean.delta"].map(|name| &state.variables[name].data);
    let expected = mean(d.iter().zip(delta).map(|(&d, &delta)| {
        let wanted = c * f64::from(d);
        ((wanted - f64::from(delta)) / (wanted + s.epsilon))
            .max(0.0)
            .powi(2)
    }));
    let found = f64::from(records[40].terms["hinge"]);
    assert!(
        expected > 1e-3 && (found - expected).abs() <= 8.0 * ROUNDOFF,
        "{found}, not {expected}"
    );
}

#[test]
fn a_curriculum_that_cannot_be_followed_is_refused() {
    for (key, value, complaint) in [
        ("beta_schedule", "[[5, 1], [5, 2]]", "must rise"),
        ("beta_schedule", "[[5, -1]]", "factors of beta_schedule"),
        ("cluster_window", "[9, 3]", "must rise"),
        ("categories", "[2, 2]", "one categorical variable"),
    ] {
        let mut s = staged();
        s.set(key, value).unwrap();
        let error = s.validate().unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
