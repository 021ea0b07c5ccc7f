//! The fixed list of cases.

use lievae_backend::Array;
use lievae_backend::noise::Distribution;

use super::Operator::{self, *};
use super::{Case, Exponentials, Expression, Input, Step, tiny_model, tiny_settings, uniform};
use crate::Settings;
use crate::data::ImageShape;
use crate::settings::{Likelihood, ModelKind};
use crate::train::Phase;

/// Every operator, the exponentials across their range, and whole steps of every model, by name.
pub fn cases() -> Vec<(String, Box<dyn Case>)> {
    fn boxed<C: Case + 'static>((name, case): (String, C)) -> (String, Box<dyn Case>) {
        (name, Box::new(case))
    }
    let expressions = operators()
        .into_iter()
        .chain(convolutions())
        .chain(special_inputs());
    let all = expressions
        .map(boxed)
        .chain(exponentials().into_iter().map(boxed));
    let steps = steps().into_iter().chain(baseline_steps());
    all.chain(steps.map(boxed)).collect()
}

fn plain(operator: Operator, shapes: &[&[usize]]) -> (String, Expression) {
    (
        format!("{operator:?} of {shapes:?}"),
        Expression::of(operator, shapes, 0),
    )
}

fn operators() -> Vec<(String, Expression)> {
    let (cube, wide): (&[usize], &[usize]) = (&[5, 3, 37], &[67, 129]);
    let unary = [
        Detach,
        Neg,
        Exp,
        ExpM1,
        Sigmoid,
        Softplus,
        Relu,
        Scale(1.0),
        Scale(-0.3),
    ];
    let mut all: Vec<_> = unary.into_iter().map(|op| plain(op, &[wide])).collect();
    for operator in [Add, Sub, Mul, Div] {
        all.push(plain(operator.clone(), &[cube, cube]));
        all.push(plain(operator, &[&[67, 1, 3], &[29, 1]]));
    }
    for axes in [0..1, 1..2, 1..3, 0..3] {
        all.push(plain(Sum(axes.clone()), &[&[67, 5, 19]]));
        all.push(plain(Max(axes), &[&[67, 5, 19]]));
    }
    all.extend([
        plain(IfPositive, &[cube, &[37], &[5, 1, 1]]),
        plain(Reshape(vec![37, 15]), &[cube]),
        plain(Permute(vec![2, 0, 1]), &[cube]),
        plain(Broadcast(vec![2, 5, 3, 37]), &[&[5, 1, 37]]),
        plain(Take(0, vec![4, 0, 0, 2]), &[cube]),
        plain(Take(1, vec![128, 3, 4, 5, 3]), &[wide]),
        plain(Spread(0, vec![6, 1, 1, 2, 3], 8), &[cube]),
        plain(Spread(1, vec![0, 1, 2], 4), &[cube]),
        plain(Concat(1), &[cube, &[5, 1, 37], cube]),
        plain(LogSumExp(0), &[wide]),
        plain(LogSoftmax(1), &[wide]),
        plain(OneHotArgmax, &[cube]),
        plain(Matmul, &[&[1, 1], &[1, 1]]),
        plain(Matmul, &[&[70, 33], &[33, 49]]),
        plain(Matmul, &[&[9, 600], &[600, 7]]),
        plain(Linear, &[&[37, 100], &[21, 100]]),
        plain(Matmul, &[&[13, 10, 7], &[13, 7, 20]]),
    ]);
    all
}

/// Each count of the larger image's channels has a kernel, or a tail of a vector, of its own.
fn convolutions() -> Vec<(String, Expression)> {
    let sizes = [
        [9, 5, 3, 1, 32],
        [1, 1, 1, 2, 3],
        [3, 4, 6, 3, 17],
        [2, 3, 2, 4, 1],
        [5, 2, 1, 19, 40],
        // Whole vectors of channels go by Winograd's method: in even blocks, and in several bands
        // of blocks that hang over an odd edge.
        [3, 2, 4, 16, 32],
        [1, 15, 17, 16, 16],
    ];
    let each = |[batch, height, width, large, small]: [usize; 5]| {
        let weights: &[usize] = &[small, large, 4, 4];
        let large: &[usize] = &[batch, 2 * height, 2 * width, large];
        let small: &[usize] = &[batch, height, width, small];
        [
            plain(Conv, &[large, weights]),
            plain(ConvTranspose, &[small, weights]),
            plain(ConvWeights, &[large, small]),
        ]
    };
    sizes.into_iter().flat_map(each).collect()
}

/// Operands that are views, lie exactly on a kink, or are not f32 variables.
fn special_inputs() -> Vec<(String, Expression)> {
    let drawn = |shape: &[usize], map: fn(f32) -> f32| {
        let x = uniform("special", 0, shape);
        Array::new(shape, x.data.into_iter().map(map).collect())
    };
    let variable = |shape: &[usize]| Input::Variable(drawn(shape, |x| x));
    let mapped = |map| vec![Input::Variable(drawn(&[9, 35], map))];
    let whole = || mapped(|x| (2.0 * x).round());
    let bytes = || Input::Bytes(drawn(&[3, 4, 6, 3], |x| (128.0 * (x + 1.0)).floor()));
    let noise = |distribution| vec![Input::Noise(distribution, vec![7, 11]), variable(&[11])];
    let case = |name: &str, inputs, nodes: &[(Operator, &[usize])]| {
        (name.to_owned(), Expression::chain(inputs, nodes, 0))
    };
    vec![
        case(
            "Ln over 26 decades",
            mapped(|x| (30.0 * x).exp()),
            &[(Ln, &[0])],
        ),
        case(
            "Sqrt, also of zero",
            mapped(|x| x.max(0.0)),
            &[(Sqrt, &[0])],
        ),
        case("ExpM1 near zero", mapped(|x| 1e-6 * x), &[(ExpM1, &[0])]),
        case(
            "Sigmoid in its tails",
            mapped(|x| 100.0 * x),
            &[(Sigmoid, &[0])],
        ),
        case(
            "Softplus in its tails",
            mapped(|x| 100.0 * x),
            &[(Softplus, &[0])],
        ),
        case(
            "LogSoftmax past overflow",
            mapped(|x| 100.0 + x),
            &[(LogSoftmax(1), &[0])],
        ),
        case("Relu at zero", whole(), &[(Relu, &[0])]),
        case("Max with ties", whole(), &[(Max(1..2), &[0])]),
        case("OneHotArgmax with ties", whole(), &[(OneHotArgmax, &[0])]),
        case(
            "Matmul of two transposes",
            vec![variable(&[33, 9]), variable(&[41, 33])],
            &[
                (Permute(vec![1, 0]), &[0]),
                (Permute(vec![1, 0]), &[1]),
                (Matmul, &[2, 3]),
            ],
        ),
        case(
            "Matmul of a broadcast and a permuted batch",
            vec![variable(&[6, 5]), variable(&[17, 5, 11])],
            &[
                (Broadcast(vec![11, 6, 5]), &[0]),
                (Permute(vec![2, 1, 0]), &[1]),
                (Matmul, &[2, 3]),
            ],
        ),
        case("Scale of bytes", vec![bytes()], &[(Scale(1.0), &[0])]),
        case(
            "Conv of bytes",
            vec![bytes(), variable(&[5, 3, 4, 4])],
            &[(Conv, &[0, 1])],
        ),
        case(
            "uniform noise",
            noise(Distribution::Uniform),
            &[(Mul, &[0, 1])],
        ),
        case(
            "normal noise",
            noise(Distribution::Normal),
            &[(Mul, &[0, 1])],
        ),
    ]
}

fn exponentials() -> Vec<(String, Exponentials)> {
    let list = [
        ("at tiny norms", 10, [1e-4, 2e-4], false, 5),
        ("at very unequal norms", 7, [3.0, 1e-6], false, 3),
        ("at the series' edge", 2, [0.499, 0.001], false, 0),
        ("at the edge of their range", 20, [15.0, 1.0], false, 5),
        ("of long rotations", 3, [40.0, 24.0], true, 7),
    ];
    let case = |(name, n, norms, skew, doublings)| {
        let (batch, seed) = (3, 0);
        (
            format!("exponentials {name}"),
            Exponentials {
                batch,
                n,
                norms,
                skew,
                doublings,
                seed,
            },
        )
    };
    list.map(case).into()
}

fn steps() -> Vec<(String, Step)> {
    let (binary, real) = (Likelihood::CrossEntropy, Likelihood::SquaredError);
    let list = [
        (Phase::One, [8, 8, 1], binary, vec![3], false),
        (Phase::One, [7, 5, 3], real, vec![2, 4], true),
        (Phase::Two, [5, 6, 3], real, vec![3, 2, 2], false),
        (Phase::Two, [3, 9, 1], binary, vec![4], true),
    ];
    let case = |(phase, size, likelihood, categories, g_hat)| {
        let [height, width, channels]: [usize; 3] = size;
        let image = ImageShape {
            height,
            width,
            channels,
        };
        let name = format!(
            "a step of Phase {} on {image}: {likelihood:?}, categories {categories:?}, through {}",
            u8::from(phase),
            if g_hat { "Ĝ" } else { "G" },
        );
        let settings = Settings {
            likelihood,
            categories,
            g_hat_share: f64::from(g_hat),
            ..tiny_settings()
        };
        (
            name,
            Step::new(&settings, image, phase).expect("the settings are valid"),
        )
    };
    list.map(case).into()
}

fn baseline_steps() -> Vec<(String, Step)> {
    let (binary, real) = (Likelihood::CrossEntropy, Likelihood::SquaredError);
    let list = [
        ("β-VAE", ModelKind::BetaVae, binary, false, false),
        ("LG-VAE through Ĝ", ModelKind::LgVae, real, true, false),
        (
            "CLG-VAE with a split exponential",
            ModelKind::ClgVae,
            binary,
            false,
            true,
        ),
        ("CFASL", ModelKind::Cfasl, real, false, false),
    ];
    let image = ImageShape {
        height: 6,
        width: 5,
        channels: 3,
    };
    let case = |(name, model, likelihood, g_hat, split_exponential)| {
        let settings = Settings {
            likelihood,
            split_exponential,
            g_hat_share: f64::from(g_hat),
            ..tiny_model(model)
        };
        let step = Step::new(&settings, image, Phase::One).expect("the settings are valid");
        (format!("a step of {name} on {image}: {likelihood:?}"), step)
    };
    list.map(case).into()
}
