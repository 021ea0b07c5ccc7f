//! Plans through the stock `luminal_cuda` compiler, on a GPU or on the stand-in driver.
//!
//! With neither, each test says that it was skipped, or fails if `LIEVAE_REQUIRE_GPU` is set.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use lievae::backend::{self, Graph, Session, Tensor};
use lievae::data::ImageShape;
use lievae::selfcheck::Operator::{self, *};
use lievae::selfcheck::{
    self, Case, Expression, Input, ROUNDOFF, Step, execute, tiny_settings, uniform,
};
use lievae::train::Phase;
use lievae::{Array, Device};
use lievae_proptests::*;
use proptest::test_runner::TestRunner;

/// Runs a test on the device, if there is one.
fn on_device(test: impl FnOnce(Device)) {
    static SKIPPED: AtomicUsize = AtomicUsize::new(0);
    match Device::luminal_cuda() {
        Ok(device) => test(device),
        Err(why) if std::env::var_os("LIEVAE_REQUIRE_GPU").is_some() => panic!("{why}"),
        Err(why) => {
            let count = SKIPPED.fetch_add(1, Ordering::Relaxed) + 1;
            // Unlike `eprintln!`, this is shown for a test that passes.
            let line = format!("luminal-cuda: {count} skipped: {why}\n");
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
    }
}

/// Holds a graph on variables of these shapes, with elements in (0, 2), to the reference.
fn check(shapes: &[&[usize]], nodes: &[(Operator, &[usize])]) {
    let variable = |(k, shape): (usize, &&[usize])| {
        let drawn = uniform("x", k as u64, shape);
        Input::Variable(Array::from_fn(shape, |index| drawn.data[index] + 1.0))
    };
    let expression = Expression::chain(shapes.iter().enumerate().map(variable).collect(), nodes, 0);
    on_device(|device| all_pass(&expression.check(&[device]).unwrap()).unwrap());
}

/// The value of `x` after some runs of x ← `next(x)`.
fn iterate(device: Device, x: &[f32], times: usize, next: impl Fn(Tensor) -> Tensor) -> Vec<f32> {
    let (graph, x) = (Graph::new(), Array::new(&[x.len()], x.to_vec()));
    graph.write("x", next(graph.read("x", &x.shape)));
    let session = execute(&graph.compile(), device, &[("x".into(), x)].into(), times);
    session.unwrap().get("x").unwrap().data
}

/// Fails unless each function gives what it gives on the CPU, NaN for NaN, at zero and beyond the numbers.
fn check_extremes(functions: &[fn(Tensor) -> Tensor]) {
    let x = [f32::NEG_INFINITY, f32::INFINITY, f32::NAN, 0.0];
    let same = |(a, b): (&f32, &f32)| a == b || (a.is_nan() && b.is_nan());
    on_device(|device| {
        for (k, function) in functions.iter().enumerate() {
            let [found, expected] =
                [device, Device::default()].map(|on| iterate(on, &x, 1, function));
            assert!(
                found.iter().zip(&expected).all(same),
                "function {k} gave {found:?}, not {expected:?}"
            );
        }
    });
}

/// Every operator, the exponentials, and both phases' losses, gradients and running means.
#[test]
fn the_fixed_list_passes() {
    on_device(|device| {
        for verdict in selfcheck::run(&[device]) {
            assert_eq!(verdict.failures(), [""; 0], "{}", verdict.name);
        }
    });
}

/// A step's case holds Adam's first moment, and so the gradient, to the reference. The reference has
/// no optimiser, so the rest of the update is held to Adam's definition, in f64, on that moment.
#[test]
fn both_phases_move_the_weights_by_a_step_of_adam() {
    let image = ImageShape {
        height: 8,
        width: 7,
        channels: 3,
    };
    on_device(|device| {
        for phase in [Phase::One, Phase::Two] {
            let step = Step::new(&tiny_settings(), image, phase).unwrap();
            all_pass(&step.check(&[device]).unwrap()).unwrap();
            let (before, (_, after)) = (&step.state.model, step.take(device).unwrap());
            let [first, second] =
                [0.9_f64, 0.999].map(|beta| 1.0 - beta.powf(before.step as f64 + 1.0));
            for (name, old) in &before.weights {
                let [m, v] = ["m", "v"]
                    .map(|moment| &after.variables[&format!("adam.{moment}.{name}")].data);
                assert!(m.iter().any(|&m| m != 0.0), "{name} has no gradient");
                for (k, &old) in old.data.iter().enumerate() {
                    let (old, m) = (f64::from(old), f64::from(m[k]));
                    let square = 0.001 * (m / 0.1).powi(2);
                    let descent = before.settings.learning_rate * (m / first)
                        / ((square / second).sqrt() + 1e-8);
                    let new = f64::from(after.model.weights[name].data[k]);
                    // At most 16 roundings lead to the moment or the descent, and one more to the weight.
                    let bound = ROUNDOFF * (16.0 * descent.abs() + new.abs());
                    assert!(
                        (f64::from(v[k]) - square).abs() <= 16.0 * ROUNDOFF * square,
                        "adam.v.{name}"
                    );
                    assert!(
                        (new - (old - descent)).abs() <= bound,
                        "{name}: {new} from {old} - {descent}"
                    );
                }
            }
        }
    });
}

#[test]
fn random_graphs_agree_with_the_reference() {
    on_device(|device| {
        let agrees = |recipe: Recipe| all_pass(&recipe.expression().check(&[device])?);
        TestRunner::new(config(32)).run(&graph(), agrees).unwrap();
    });
}

#[test]
fn a_factor_near_minus_one_is_not_a_subtraction() {
    check(&[&[7], &[7]], &[(Scale(-1.00005), &[1]), (Add, &[0, 2])]);
}

#[test]
fn a_negation_that_is_added_keeps_its_other_users() {
    check(
        &[&[7], &[7]],
        &[(Neg, &[1]), (Add, &[0, 2]), (Mul, &[2, 3])],
    );
}

#[test]
fn a_product_can_have_a_permuted_batch() {
    let nodes: [(Operator, &[usize]); 3] = [
        (Permute(vec![1, 0, 2]), &[0]),
        (Broadcast(vec![3, 4, 5]), &[1]),
        (Matmul, &[2, 3]),
    ];
    check(&[&[2, 3, 4], &[4, 5]], &nodes);
}

#[test]
fn a_product_can_have_a_padded_factor() {
    check(
        &[&[3, 2], &[4, 5]],
        &[(Spread(1, vec![1, 2], 4), &[0]), (Matmul, &[2, 1])],
    );
}

#[test]
fn terms_that_look_like_a_matrix_product_keep_their_other_users() {
    check(
        &[&[3, 1, 4], &[1, 5, 4]],
        &[(Mul, &[0, 1]), (Sum(2..3), &[2]), (Div, &[2, 3])],
    );
}

#[test]
fn a_transpose_survives_a_product_with_one_and_a_reshape() {
    let nodes: [(Operator, &[usize]); 4] = [
        (Permute(vec![1, 0]), &[0]),
        (Scale(1.0), &[1]),
        (Reshape(vec![12]), &[2]),
        (Sqrt, &[3]),
    ];
    check(&[&[3, 4]], &nodes);
}

#[test]
fn a_slice_can_be_reshaped() {
    check(
        &[&[3, 4]],
        &[(Take(1, vec![1, 2]), &[0]), (Reshape(vec![2, 3]), &[1])],
    );
}

#[test]
fn a_function_applies_to_the_padding_too() {
    check(
        &[&[3, 4]],
        &[(Spread(1, vec![1, 2, 3, 4], 6), &[0]), (Exp, &[1])],
    );
}

#[test]
fn a_second_run_is_not_stale() {
    on_device(|device| assert_eq!(iterate(device, &[1.0, 2.0], 3, |x| x * 2.0), [8.0, 16.0]));
}

#[test]
fn functions_take_infinities_and_nan() {
    check_extremes(&[
        |x| x.relu(),
        |x| x.exp(),
        |x| x.exp_m1(),
        |x| x.ln(),
        |x| x.sigmoid(),
        |x| x.softplus(),
    ]);
}

#[test]
fn a_choice_keeps_the_branch_taken_and_nothing_of_the_other() {
    check_extremes(&[
        |x| x.if_positive(x.filled(3.0), x),
        |x| (-x).if_positive(x.filled(3.0), x),
        |x| x.filled(1.0).if_positive(x.filled(3.0), x),
        |x| x.exp().if_positive(x, x.filled(3.0)),
    ]);
}

#[test]
fn a_maximum_is_nan_if_any_element_is() {
    check_extremes(&[|x| {
        x.reshape(&[2, 2])
            .max(1..2)
            .broadcast(&[2, 2])
            .reshape(&[4])
    }]);
}

#[test]
fn slices_and_joins_keep_nan_in_its_place() {
    check_extremes(&[|x| Tensor::concat(&[x.take(0, 3..4), x.take(0, 0..3)], 0)]);
}

/// A norm of many values would hide an error in the small ones, so each is a case of its own.
#[test]
fn expm1_and_softplus_keep_their_relative_accuracy_near_zero() {
    let near_zero = [1e-30, -1e-7, 1e-3, -0.49, 0.51].map(|x| (ExpM1, x));
    let cases = near_zero
        .into_iter()
        .chain([-4.0, -8.0].map(|x| (Softplus, x)));
    on_device(|device| {
        for (operator, x) in cases {
            let input = Input::Variable(Array::new(&[], vec![x]));
            let case = Expression::chain(vec![input], &[(operator, &[0])], 0);
            all_pass(&case.check(&[device]).unwrap()).unwrap();
        }
        // Where 1 + eˣ rounds to 1, ln(1 + eˣ) is eˣ to within a rounding.
        let ratios = iterate(device, &[-18.0, -80.0], 1, |x| x.softplus() / x.exp());
        for ratio in ratios {
            assert!((f64::from(ratio) - 1.0).abs() <= 4.0 * ROUNDOFF, "{ratio}");
        }
    });
}

/// It has 2³¹ products, one more than Luminal can index.
#[test]
fn a_convolution_of_256_images_is_refused() {
    on_device(|device| {
        let graph = Graph::new();
        let (x, w) = (
            graph.read("x", &[256, 32, 32, 32]),
            graph.read("w", &[64, 32, 4, 4]),
        );
        graph.write("y", x.conv(w));
        let loaded = Session::new(device).unwrap().load(&graph.compile());
        let advises = |text: &str| text.contains("smaller batch");
        assert!(
            matches!(&loaded, Err(backend::Error::Unavailable(text)) if advises(text)),
            "{loaded:?}"
        );
    });
}

#[test]
fn a_session_can_move_to_another_thread() {
    on_device(|device| {
        let graph = Graph::new();
        graph.write("x", graph.read("x", &[2]) + 1.0);
        let mut session = Session::new(device).unwrap();
        let program = session.load(&graph.compile()).unwrap();
        session.set("x", &[2], &[1.0f32, 2.0]).unwrap();
        let moved =
            std::thread::spawn(move || session.run(program).and_then(|()| session.get("x")));
        assert_eq!(moved.join().unwrap().unwrap().data, [2.0, 3.0]);
    });
}
