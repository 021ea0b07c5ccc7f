//! Every operator's value, forward derivative and reverse gradient, on random shapes.

use lievae::backend::lie::range;
use lievae::selfcheck::Operator::{self, *};
use lievae::selfcheck::{self, Exponentials, Expression, Input, uniform};
use lievae::{Array, Device};
use lievae_proptests::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Shapes from a few elements to several tiles of several blocks.
fn shape() -> impl Strategy<Value = Vec<usize>> {
    let size = prop_oneof![3 => 1..=5_usize, 2 => 6..=40_usize, 1 => 41..=300_usize];
    vec(size, 1..=4).prop_filter("too large", |shape| {
        shape.iter().product::<usize>() <= 20_000
    })
}

/// Counts on both sides of one, two, three and four vectors of every width.
fn columns() -> impl Strategy<Value = usize> {
    prop_oneof![
        1..=9_usize,
        select(vec![15, 16, 17, 24, 31, 32, 33, 40, 48, 49, 64, 70])
    ]
}

fn variable(name: &str, seed: u64, shape: &[usize]) -> Input {
    Input::Variable(uniform(name, seed, shape))
}

/// The shape with some axes made one, and some leading axes dropped.
fn shrunk(shape: &[usize], mask: usize) -> Vec<usize> {
    let size = |(axis, &size): (usize, &usize)| if mask >> axis & 1 == 1 { 1 } else { size };
    let sizes = shape.iter().enumerate().map(size);
    sizes.skip(mask / 16 % (shape.len() + 1)).collect()
}

#[test]
fn the_fixed_list_passes_on_every_device() {
    for verdict in selfcheck::run(&Device::available()) {
        assert_eq!(verdict.failures(), [""; 0], "{}", verdict.name);
    }
}

/// One of the three convolutions between images of these sizes and channels.
fn convolution(
    kind: usize,
    [batch, height, width, large, small]: [usize; 5],
    seed: u64,
) -> Expression {
    let weights = [small, large, 4, 4];
    let (large, small) = (
        [batch, 2 * height, 2 * width, large],
        [batch, height, width, small],
    );
    match kind {
        0 => Expression::of(Conv, &[&large, &weights], seed),
        1 => Expression::of(ConvTranspose, &[&small, &weights], seed),
        _ => Expression::of(ConvWeights, &[&large, &small], seed),
    }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn functions_of_one_number(
        operator in select(vec![Detach, Neg, Exp, ExpM1, Ln, Sqrt, Sigmoid, Softplus, Relu, Scale(0.3)]),
        shape in shape(),
        seed: u64,
    ) {
        let positive = matches!(operator, Ln | Sqrt);
        let x = uniform("x", seed, &shape).data.into_iter().map(|x| 3.0 * x);
        let x = Array::new(&shape, x.map(|x| if positive { x.exp() } else { x }).collect());
        agrees(&Expression::chain(vec![Input::Variable(x)], &[(operator, &[0])], seed))?;
    }

    #[test]
    fn arithmetic_broadcasts(
        operator in select(vec![Add, Sub, Mul, Div, IfPositive]),
        shape in shape(),
        masks in prop::array::uniform3(prop_oneof![Just(0), 0..80_usize]),
        seed: u64,
    ) {
        let shapes = masks.map(|mask| shrunk(&shape, mask));
        let operands = if operator == IfPositive { 3 } else { 2 };
        let shapes: Vec<_> = shapes.iter().take(operands).map(Vec::as_slice).collect();
        agrees(&Expression::of(operator, &shapes, seed))?;
    }

    #[test]
    fn reductions(kind in 0..7, shape in shape(), start: Index, length: Index, seed: u64) {
        let axis = start.index(shape.len());
        let axes = axis..axis + 1 + length.index(shape.len() - axis);
        let operator = match kind {
            0 | 1 => Sum(axes),
            2 | 3 => Max(axes),
            4 => LogSumExp(axis),
            5 => LogSoftmax(axis),
            _ => OneHotArgmax,
        };
        agrees(&Expression::of(operator, &[&shape], seed))?;
    }

    #[test]
    fn indexing(kind in 0..3, shape in shape(), axis: Index, at in vec(any::<Index>(), 1..9), seed: u64) {
        let axis = axis.index(shape.len());
        let at: Vec<_> = at.iter().map(|k| k.index(shape[axis])).collect();
        let mut taken = shape.clone();
        taken[axis] = at.len();
        agrees(&match kind {
            0 => Expression::of(Take(axis, at), &[&shape], seed),
            1 => Expression::of(Spread(axis, at, shape[axis]), &[&taken], seed),
            _ => Expression::of(Concat(axis), &[&taken, &shape], seed),
        })?;
    }

    #[test]
    fn views(
        (shape, order) in shape().prop_flat_map(|shape| {
            let order = Just(Vec::from_iter(0..shape.len())).prop_shuffle();
            (Just(shape), order)
        }),
        mask in 0..80_usize,
        seed: u64,
    ) {
        let x = variable("x", seed, &shrunk(&shape, mask));
        let nodes: [(Operator, &[usize]); 3] =
            [(Broadcast(shape.clone()), &[0]), (Permute(order), &[1]), (Reshape(shape), &[2])];
        agrees(&Expression::chain(vec![x], &nodes, seed))?;
    }

    #[test]
    fn products_of_any_strides(
        batch in select(vec![None, None, Some(1), Some(3), Some(13)]),
        m in prop_oneof![3 => 1..=18_usize, 1 => 60..=140_usize],
        (k, n) in (columns(), columns()),
        layouts in prop::array::uniform2(0..3),
        seed: u64,
    ) {
        let m = if batch.is_some() { m.min(20) } else { m };
        let view = |side: usize| {
            let shape: Vec<_> = batch.into_iter().chain([[m, k], [k, n]][side]).collect();
            let rank = shape.len();
            let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
            match layouts[side] {
                0 => (shape, Scale(1.0)),
                1 => (order.iter().map(|&axis| shape[axis]).collect(), Permute(order)),
                _ => (shape[1..].to_vec(), Broadcast(shape)),
            }
        };
        let [(a, left), (b, right)] = [0, 1].map(view);
        let inputs = vec![variable("a", seed, &a), variable("b", seed, &b)];
        agrees(&Expression::chain(inputs, &[(left, &[0]), (right, &[1]), (Matmul, &[2, 3])], seed))?;
    }

    #[test]
    fn dense_layers(rows in 1..=140_usize, inputs in prop_oneof![columns(), 500..=600_usize], outputs in 1..=9_usize, seed: u64) {
        agrees(&Expression::of(Linear, &[&[rows.min(3000 / inputs), inputs], &[outputs, inputs]], seed))?;
    }

    #[test]
    fn convolutions(
        kind in 0..3_usize,
        sizes in (select(vec![1, 2, 3, 9, 19, 37]), 1..=13_usize, 1..=13_usize, prop_oneof![1..=4_usize, columns()], columns())
            .prop_map(<[usize; 5]>::from)
            .prop_filter("too slow for the reference", |sizes| sizes.iter().product::<usize>() <= 30_000),
        seed: u64,
    ) {
        agrees(&convolution(kind, sizes, seed))?;
    }

    /// Whole vectors of channels, which in f32 go by Winograd's method.
    #[test]
    fn convolutions_in_blocks(
        kind in 0..3_usize,
        sizes in (select(vec![1, 2, 5, 19]), 2..=8_usize, 2..=8_usize, select(vec![16, 32]), select(vec![16, 48]))
            .prop_map(<[usize; 5]>::from)
            .prop_filter("too slow for the reference", |sizes| sizes.iter().product::<usize>() <= 30_000),
        seed: u64,
    ) {
        agrees(&convolution(kind, sizes, seed))?;
    }

    #[test]
    fn exponentials_across_their_range(
        (batch, n) in (1..=5_usize, 2..=12_usize),
        doublings in 0..=6_u32,
        shares in prop::array::uniform2(prop_oneof![Just(1.0), 0.01..1.0, (-6.0..0.0).prop_map(|e| 10_f64.powf(e))]),
        skew: bool,
        seed: u64,
    ) {
        let scale = f64::from(range(doublings)) / (shares[0] + shares[1]).max(1.0);
        let norms = shares.map(|share| share * scale);
        agrees(&Exponentials { batch, n, norms, skew, doublings, seed })?;
    }
}
