//! Luminal 0.2.0's faults, none of which may reach a result.

use lievae::backend::noise::Distribution;
use lievae::backend::{Graph, Tensor};
use lievae::model::Weights;
use lievae::selfcheck::Operator::{self, *};
use lievae::selfcheck::{Expression, Input, Route, execute, uniform};
use lievae::{Array, Device};
use lievae_proptests::*;

/// Holds a chain of operators on the numbers 1 to 12 to the reference, compiled and interpreted.
fn check(operators: &[Operator]) {
    let expression = Expression {
        inputs: vec![Input::Variable(Array::from_fn(&[3, 4], |k| k as f32 + 1.0))],
        nodes: operators
            .iter()
            .cloned()
            .zip((0..).map(|k| vec![k]))
            .collect(),
        outputs: vec![("y".into(), operators.len())],
        seed: 0,
    };
    let routes = [
        Route::compiled(&Device::available()),
        vec![Route::Interpreted],
    ]
    .concat();
    all_pass(&expression.check_by(&routes).unwrap()).unwrap();
}

/// The value of `x` after some runs of x ← `next(x)`.
fn iterate(x: Array, times: usize, next: impl Fn(Tensor) -> Tensor) -> Vec<f32> {
    let graph = Graph::new();
    graph.write("x", next(graph.read("x", &x.shape)));
    let variables = Weights::from([("x".into(), x)]);
    let session = execute(&graph.compile(), Device::default(), &variables, times);
    session.unwrap().get("x").unwrap().data
}

#[test]
fn a_transpose_survives_a_product_with_one_and_a_reshape() {
    check(&[Permute(vec![1, 0]), Scale(1.0), Reshape(vec![12]), Sqrt]);
}

#[test]
fn a_slice_can_be_reshaped() {
    check(&[Take(1, vec![1, 2]), Reshape(vec![2, 3])]);
}

#[test]
fn a_function_applies_to_the_padding_too() {
    check(&[Spread(1, vec![1, 2, 3, 4], 6), Exp]);
}

#[test]
fn relu_takes_minus_infinity_to_zero_and_keeps_nan() {
    let x = Array::new(&[3], vec![f32::NEG_INFINITY, f32::INFINITY, f32::NAN]);
    let y = iterate(x, 1, |x| x.relu());
    assert_eq!(y[..2], [0.0, f32::INFINITY]);
    assert!(y[2].is_nan());
}

#[test]
fn different_sources_of_one_shape_are_not_merged() {
    let drawn = |name| uniform(name, 0, &[4]);
    let inputs = vec![
        Input::Variable(drawn("a")),
        Input::Variable(drawn("b")),
        Input::Constant(drawn("c")),
        Input::Constant(drawn("d")),
        Input::Noise(Distribution::Normal, vec![4]),
        Input::Noise(Distribution::Normal, vec![4]),
    ];
    agrees(&Expression::chain(
        inputs,
        &[(Concat(0), &[0, 1, 2, 3, 4, 5])],
        0,
    ))
    .unwrap();
}

#[test]
fn equal_sources_of_different_shapes_are_not_merged() {
    let y = iterate(Array::zeros(&[]), 1, |x| {
        let ones = |shape: &[usize]| x.graph().constant(&Array::from_fn(shape, |_| 1.0));
        let fills = x.graph().fill(&[2], 1.0).sum_all() * x.graph().fill(&[5], 1.0).sum_all();
        fills + ones(&[2, 3]).matmul(ones(&[3, 2])).sum_all()
    });
    assert_eq!(y, [22.0]);
}

#[test]
fn operators_that_differ_in_the_order_of_their_operands_are_not_merged() {
    let inputs = ["a", "b"].map(|name| Input::Variable(uniform(name, 0, &[4, 4])));
    let nodes: [(Operator, &[usize]); 6] = [
        (Matmul, &[0, 1]),
        (Matmul, &[1, 0]),
        (Sub, &[0, 1]),
        (Sub, &[1, 0]),
        (Sub, &[0, 0]),
        (Concat(0), &[2, 3, 4, 5, 6]),
    ];
    agrees(&Expression::chain(inputs.into(), &nodes, 0)).unwrap();
}

#[test]
fn a_second_run_is_not_stale() {
    assert_eq!(
        iterate(Array::new(&[2], vec![1.0, 2.0]), 3, |x| x * 2.0),
        [8.0, 16.0]
    );
}

/// It has 2³¹ products, one more than Luminal can index.
#[test]
fn a_convolution_of_256_images_gives_each_what_it_gets_alone() {
    let (images, weights) = (
        uniform("x", 0, &[256, 32, 32, 32]),
        uniform("w", 0, &[64, 32, 4, 4]),
    );
    let convolve = |x: Array| {
        let graph = Graph::new();
        graph.write(
            "y",
            graph.read("x", &x.shape).conv(graph.constant(&weights)),
        );
        let session = execute(
            &graph.compile(),
            Device::default(),
            &[("x".into(), x)].into(),
            1,
        );
        session.unwrap().get("y").unwrap()
    };
    let all = convolve(images.clone());
    for image in [0, 128, 255] {
        assert!(
            all.row(image) == convolve(images.rows([image])).data,
            "image {image}"
        );
    }
}
