//! Each operator twice: as an expression of the back end, and by its definition.

use std::ops::Range;

use lievae_backend::{Tensor, lie};
use lievae_reference::vae::{self, Scalar, permute};

type Exact<T> = vae::Tensor<T>;

/// The method of [`Tensor`], or the function of [`lie`], that has the same name.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Operator {
    Detach,
    Neg,
    Exp,
    ExpM1,
    Ln,
    Sqrt,
    Sigmoid,
    Softplus,
    Relu,
    Add,
    Sub,
    Mul,
    Div,
    IfPositive,
    /// A product with a number.
    Scale(f32),
    Reshape(Vec<usize>),
    Permute(Vec<usize>),
    Broadcast(Vec<usize>),
    /// The axis and the positions.
    Take(usize, Vec<usize>),
    /// The axis, the positions and the axis's new size.
    Spread(usize, Vec<usize>, usize),
    Concat(usize),
    Sum(Range<usize>),
    Max(Range<usize>),
    LogSumExp(usize),
    LogSoftmax(usize),
    OneHotArgmax,
    Matmul,
    Linear,
    Conv,
    ConvTranspose,
    /// The gradient of ⟨conv(large, w), small⟩ by w, so its derivatives are second derivatives.
    ConvWeights,
    /// [`lie::expm1`], with this many doublings.
    Expm1(u32),
    /// [`lie::Pair::defect`], with this many doublings.
    Defect(u32),
    /// [`lie::Pair::swap`], with this many doublings.
    Swap(u32),
}

impl Operator {
    /// Applies the operator to tensors of the back end.
    ///
    /// # Panics
    /// If there are too few, or their shapes do not fit it.
    pub fn build<'g>(&self, x: &[Tensor<'g>]) -> Tensor<'g> {
        match self {
            Self::Detach => x[0].detach(),
            Self::Neg => -x[0],
            Self::Exp => x[0].exp(),
            Self::ExpM1 => x[0].exp_m1(),
            Self::Ln => x[0].ln(),
            Self::Sqrt => x[0].sqrt(),
            Self::Sigmoid => x[0].sigmoid(),
            Self::Softplus => x[0].softplus(),
            Self::Relu => x[0].relu(),
            Self::Add => x[0] + x[1],
            Self::Sub => x[0] - x[1],
            Self::Mul => x[0] * x[1],
            Self::Div => x[0] / x[1],
            Self::IfPositive => x[0].if_positive(x[1], x[2]),
            Self::Scale(factor) => x[0] * *factor,
            Self::Reshape(shape) => x[0].reshape(shape),
            Self::Permute(order) => x[0].permute(order),
            Self::Broadcast(shape) => x[0].broadcast(shape),
            Self::Take(axis, at) => x[0].take(*axis, at.clone()),
            Self::Spread(axis, at, size) => x[0].spread(*axis, at.clone(), *size),
            Self::Concat(axis) => Tensor::concat(x, *axis),
            Self::Sum(axes) => x[0].sum(axes.clone()),
            Self::Max(axes) => x[0].max(axes.clone()),
            Self::LogSumExp(axis) => x[0].log_sum_exp(*axis),
            Self::LogSoftmax(axis) => x[0].log_softmax(*axis),
            Self::OneHotArgmax => x[0].one_hot_argmax(),
            Self::Matmul => x[0].matmul(x[1]),
            Self::Linear => x[0].linear(x[1]),
            Self::Conv => x[0].conv(x[1]),
            Self::ConvTranspose => x[0].conv_transpose(x[1]),
            Self::ConvWeights => {
                let weights = x[0].graph().fill(&[x[1].size(3), x[0].size(3), 4, 4], 0.0);
                (x[0].conv(weights) * x[1]).gradients(&[weights])[0]
            }
            Self::Expm1(doublings) => lie::expm1(x[0], *doublings),
            Self::Defect(doublings) => lie::pair(x[0], x[1], *doublings).defect,
            Self::Swap(doublings) => lie::pair(x[0], x[1], *doublings).swap,
        }
    }

    pub(super) fn define<T: Scalar>(&self, x: &[&Exact<T>]) -> Exact<T> {
        let nchw = |slot: usize| permute(x[slot], &[0, 3, 1, 2]);
        let nhwc = |images| permute(&images, &[0, 2, 3, 1]);
        let product = |a: usize, b: usize| vae::matmul(&vae::expm(x[a]), &vae::expm(x[b]));
        match self {
            Self::Detach => x[0].map(|x| x.value().into()),
            Self::Neg => x[0].map(T::neg),
            Self::Exp => x[0].map(T::exp),
            Self::ExpM1 => x[0].map(|x| x.chain(x.value().exp_m1(), x.value().exp())),
            Self::Ln => x[0].map(T::ln),
            Self::Sqrt => x[0].map(|x| match x.value().sqrt() {
                0.0 => T::zero(),
                root => x.chain(root, 0.5 / root),
            }),
            Self::Sigmoid => x[0].map(vae::sigmoid),
            Self::Softplus => x[0].map(vae::softplus),
            Self::Relu => x[0].map(vae::relu),
            Self::Add => elementwise(x, |x| x[0] + x[1]),
            Self::Sub => elementwise(x, |x| x[0] - x[1]),
            Self::Mul => elementwise(x, |x| x[0] * x[1]),
            Self::Div => elementwise(x, |x| x[0] / x[1]),
            Self::IfPositive => elementwise(x, |x| if x[0].value() > 0.0 { x[1] } else { x[2] }),
            Self::Scale(factor) => x[0].map(|x| x * f64::from(*factor).into()),
            Self::Reshape(shape) => vae::reshape(x[0], shape),
            Self::Permute(order) => permute(x[0], order),
            Self::Broadcast(shape) => Exact::from_fn(shape, |index| repeated(x[0], index)),
            Self::Take(axis, at) => along(x[0], *axis..axis + 1, |line| {
                at.iter().map(|&k| line[k]).collect()
            }),
            Self::Spread(axis, at, size) => along(x[0], *axis..axis + 1, |line| {
                let mut sums = vec![T::zero(); *size];
                at.iter().zip(line).for_each(|(&k, &x)| sums[k] += x);
                sums
            }),
            Self::Concat(axis) => concat(x, *axis),
            Self::Sum(axes) => along(x[0], axes.clone(), |line| vec![line.iter().copied().sum()]),
            Self::Max(axes) => along(x[0], axes.clone(), |line| {
                let ties: Vec<_> = largest(line).map(|k| line[k]).collect();
                let mean = ties.iter().copied().sum::<T>() / (ties.len() as f64).into();
                vec![mean.chain(ties[0].value(), 1.0)]
            }),
            Self::LogSumExp(axis) => along(x[0], *axis..axis + 1, |line| vec![log_sum_exp(line)]),
            Self::LogSoftmax(axis) => along(x[0], *axis..axis + 1, |line| {
                let total = log_sum_exp(line);
                line.iter().map(|&x| x - total).collect()
            }),
            Self::OneHotArgmax => along(x[0], x[0].shape.len() - 1..x[0].shape.len(), |line| {
                let first = largest(line).next();
                (0..line.len())
                    .map(|k| f64::from(Some(k) == first).into())
                    .collect()
            }),
            Self::Matmul => vae::matmul(x[0], x[1]),
            Self::Linear => vae::matmul(x[0], &permute(x[1], &[1, 0])),
            Self::Conv => nhwc(vae::conv2d(&nchw(0), x[1])),
            Self::ConvTranspose => nhwc(vae::conv_transpose2d(&nchw(0), x[1])),
            Self::ConvWeights => conv_weights(x[0], x[1]),
            Self::Expm1(_) => vae::expm(x[0]).zip(&vae::expm(&x[0].map(|_| T::zero())), T::sub),
            Self::Defect(_) => product(0, 1).zip(&vae::expm(&x[0].zip(x[1], T::add)), T::sub),
            Self::Swap(_) => product(0, 1).zip(&product(1, 0), T::sub),
        }
    }
}

/// The element of `x` that broadcasting puts at an index.
fn repeated<T: Scalar>(x: &Exact<T>, index: &[usize]) -> T {
    let own = index[index.len() - x.shape.len()..].iter().zip(&x.shape);
    x.data[own.fold(0, |offset, (&i, &size)| offset * size + i.min(size - 1))]
}

fn elementwise<T: Scalar>(x: &[&Exact<T>], apply: impl Fn(&[T]) -> T) -> Exact<T> {
    let rank = x.iter().map(|x| x.shape.len()).max().unwrap_or(0);
    let size = |from_end| {
        let sizes = x.iter().filter_map(|x| x.shape.iter().nth_back(from_end));
        sizes.copied().fold(1, usize::max)
    };
    let shape: Vec<_> = (0..rank).rev().map(size).collect();
    let mut operands = Vec::new();
    Exact::from_fn(&shape, |index| {
        operands.clear();
        operands.extend(x.iter().map(|x| repeated(x, index)));
        apply(&operands)
    })
}

/// Replaces each line of elements along a run of axes. The new line lies along the first of them.
fn along<T: Scalar>(x: &Exact<T>, axes: Range<usize>, apply: impl Fn(&[T]) -> Vec<T>) -> Exact<T> {
    let volume = |sizes: &[usize]| sizes.iter().product::<usize>();
    let (length, inner) = (volume(&x.shape[axes.clone()]), volume(&x.shape[axes.end..]));
    let outer = x.data.len() / (length * inner);
    let lines = permute(&vae::reshape(x, &[outer, length, inner]), &[0, 2, 1]);
    let results: Vec<_> = lines.data.chunks(length).flat_map(apply).collect();
    let mut shape = x.shape.clone();
    shape[axes.clone()].fill(1);
    shape[axes.start] = results.len() / (outer * inner);
    let results = Exact::new(&[outer, inner, shape[axes.start]], results);
    vae::reshape(&permute(&results, &[0, 2, 1]), &shape)
}

fn concat<T: Scalar>(parts: &[&Exact<T>], axis: usize) -> Exact<T> {
    let mut shape = parts[0].shape.clone();
    shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
    let outer: usize = shape[..axis].iter().product();
    let blocks = (0..outer).flat_map(|k| {
        parts.iter().flat_map(move |part| {
            let length = part.data.len() / outer;
            &part.data[k * length..][..length]
        })
    });
    Exact::new(&shape, blocks.copied().collect())
}

/// The positions that attain the maximum.
fn largest<T: Scalar>(line: &[T]) -> impl Iterator<Item = usize> {
    let top = line.iter().map(|x| x.value()).fold(f64::MIN, f64::max);
    (0..line.len()).filter(move |&k| line[k].value() == top)
}

fn log_sum_exp<T: Scalar>(line: &[T]) -> T {
    line.iter().map(|x| x.exp()).sum::<T>().ln()
}

/// w[s, l, p, q] = Σ small[b, y, x, s] · large[b, 2y + p − 1, 2x + q − 1, l].
fn conv_weights<T: Scalar>(large: &Exact<T>, small: &Exact<T>) -> Exact<T> {
    let (pixels, channels) = (&small.shape[..3], large.shape[3]);
    let patches = Exact::from_fn(&[&[channels, 4, 4], pixels].concat(), |i| {
        let [y, x] = [(4, 1), (5, 2)].map(|(at, tap)| (2 * i[at] + i[tap]).wrapping_sub(1));
        if y < large.shape[1] && x < large.shape[2] {
            large.at(&[i[3], y, x, i[0]])
        } else {
            T::zero()
        }
    });
    let (count, outputs) = (pixels.iter().product(), small.shape[3]);
    let sums = vae::matmul(
        &vae::reshape(&patches, &[16 * channels, count]),
        &vae::reshape(small, &[count, outputs]),
    );
    vae::reshape(&permute(&sums, &[1, 0]), &[outputs, channels, 4, 4])
}
