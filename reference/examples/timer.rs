//! Times this library and nalgebra's `exp()` on request, for `benches/performance/lie`.
//!
//! A request is a line `[function, shapes]`, with a `[count, rows, columns]` for each argument, and
//! then the arguments' entries in C order, as little-endian `f64`. The answer is a line with the
//! seconds for one call. A function of single matrices is called on each matrix of its stacks.

use std::hint::black_box;
use std::io::{BufRead, Read};
use std::time::{Duration, Instant};

use lievae_reference::nalgebra::{DMatrix, DVector, Matrix3, Matrix6};
use lievae_reference::*;

type Matrix = DMatrix<f64>;
type Outcome<T = f64> = Result<T, Box<dyn std::error::Error>>;

/// The seconds for one call, from the first run of calls that takes a millisecond.
fn seconds<R>(call: impl Fn() -> Result<R, Error>) -> Outcome {
    let mut calls = 1;
    loop {
        let start = Instant::now();
        for _ in 0..calls {
            black_box(black_box(&call)()?);
        }
        match start.elapsed() {
            time if time < Duration::from_millis(1) => calls *= 4,
            time => return Ok(time.as_secs_f64() / f64::from(calls)),
        }
    }
}

/// The seconds for one call on each pair, as a batch if there are several.
fn each<M, R>(a: &[M], b: &[M], call: impl Fn(&M, &M) -> Result<R, Error>) -> Outcome {
    match (a, b) {
        ([a], [b]) => seconds(|| call(a, b)),
        _ => seconds(|| batch(a.iter().zip(b), |(a, b)| call(a, b))),
    }
}

/// The squares of a state's entries, at sixteen gains.
struct Squares;

impl Decoder for Squares {
    fn decode(&self, state: &Matrix) -> Result<DVector<f64>, Error> {
        self.jvp(state, &(state / 2.0))
    }

    fn jvp(&self, state: &Matrix, direction: &Matrix) -> Result<DVector<f64>, Error> {
        let (slopes, mut image) = (state.component_mul(direction) * 2.0, Vec::new());
        for gain in (1..=16).map(f64::from) {
            image.extend(slopes.as_slice().iter().map(|slope| gain * slope));
        }
        Ok(image.into())
    }
}

/// nalgebra has no derivative, so it gets the exponential of [A E; 0 A].
fn doubled(a: &Matrix, e: &Matrix) -> Matrix {
    let n = a.nrows();
    let mut blocks = Matrix::identity(2, 2).kronecker(a);
    blocks.view_mut((0, n), (n, n)).copy_from(e);
    blocks
}

fn time(function: &str, stacks: &[Vec<Matrix>]) -> Outcome {
    let [a, b, c] = [0, 1, 2].map(|k| &stacks[k.min(stacks.len() - 1)][..]);
    let (x, y, z) = (&a[0], &b[0], &c[0]);
    let order = z[0] as usize;
    let fixed = |m: &Matrix| [Matrix3::from_column_slice(m.as_slice())];
    if let Some(method) = function.strip_prefix("LieAlgebra.") {
        return time_method(&LieAlgebra::new(a, 1e-8)?, method, y);
    }
    match function {
        "expm" => each(a, a, |a, _| expm(a)),
        "expm f32" => {
            let a: Vec<_> = a.iter().map(|a| a.clone().cast::<f32>()).collect();
            each(&a, &a, |a, _| expm(a))
        }
        "expm Matrix3" => each(&fixed(x), &fixed(x), |a, _| expm(a)),
        "expm1" => each(a, a, |a, _| expm1(a)),
        "expm_frechet" => each(a, b, expm_frechet),
        "expm_frechet Matrix3" => each(&fixed(x), &fixed(y), expm_frechet),
        "expm_adjoint" => each(a, b, expm_adjoint),
        "expm_condition" => each(a, a, |a, _| expm_condition(a)),
        "logm" => each(a, a, |a, _| logm(a)),
        "logm_frechet" => each(a, b, logm_frechet),
        "logm_adjoint" => each(a, b, logm_adjoint),
        "ad" => each(a, a, |a, _| ad(a)),
        "group_ad" => each(a, a, |a, _| group_ad(a)),
        "conjugate" => each(a, b, conjugate),
        "dexp" => each(a, b, dexp),
        "dexp_inverse" => each(a, b, dexp_inverse),
        "commutator" => each(a, b, commutator),
        "bch" => each(a, b, |a, b| bch(a, b, order)),
        "bch_remainder_bound" => each(a, b, |a, b| bch_remainder_bound(a, b, order)),
        "bch_coefficients" => seconds(|| Ok(Vec::from_iter(LyndonSeries::new(order)?.terms()))),
        "order_swap" => each(a, b, order_swap),
        "bch_deviation" => each(a, b, bch_deviation),
        "LieAlgebra" => seconds(|| LieAlgebra::new(a, 1e-8)),
        "path_product" => seconds(|| path_product(a, y)),
        "path_defect" => seconds(|| path_defect(a, y)),
        "LogSignature" => seconds(|| LogSignature::new(x)),
        "LogSignature.predicted_defect" => {
            let signature = LogSignature::new(x)?;
            seconds(|| signature.predicted_defect(b, order))
        }
        "group_element" => seconds(|| group_element(a, y.as_slice())),
        "state_jacobian_by_t" => seconds(|| state_jacobian_by_t(a, y.as_slice(), z)),
        "pullback_metric" => seconds(|| pullback_metric(&Squares, x)),
        "jacobian_metric" => seconds(|| jacobian_metric(x)),
        "latent_metric" => seconds(|| latent_metric(&Squares, a, y.as_slice(), z)),
        "pair_uncertainty" => seconds(|| pair_uncertainty(x, y[0] as usize, order)),
        "decoded_order_swap" => seconds(|| decoded_order_swap(&Squares, x, y, z)),
        "nalgebra expm" => seconds(|| Ok(x.exp())),
        "nalgebra expm Matrix3" => each(&fixed(x), &fixed(x), |a, _| Ok(a.exp())),
        "nalgebra expm_frechet" => {
            let blocks = doubled(x, y);
            seconds(|| Ok(blocks.exp()))
        }
        "nalgebra expm_frechet Matrix3" => {
            let blocks = Matrix6::from_column_slice(doubled(x, y).as_slice());
            seconds(|| Ok(blocks.exp()))
        }
        _ => Err(format!("no function is called {function}").into()),
    }
}

fn time_method(algebra: &LieAlgebra, method: &str, argument: &Matrix) -> Outcome {
    match method {
        "coordinates" => seconds(|| algebra.coordinates(argument)),
        "structure_constants" => seconds(|| algebra.structure_constants()),
        "ad" => seconds(|| algebra.ad(argument.as_slice())),
        "group_ad" => seconds(|| algebra.group_ad(argument)),
        "killing_form" => seconds(|| algebra.killing_form()),
        "killing_signature" => seconds(|| algebra.killing_signature()),
        "centre" => seconds(|| algebra.centre()),
        "derived_series" => seconds(|| algebra.derived_series()),
        _ => Err(format!("no method is called {method}").into()),
    }
}

fn read_stack(input: &mut impl Read, [count, rows, columns]: [usize; 3]) -> Outcome<Vec<Matrix>> {
    let mut bytes = vec![[0; 8]; count * rows * columns];
    input.read_exact(bytes.as_flattened_mut())?;
    let entries: Vec<_> = bytes.into_iter().map(f64::from_le_bytes).collect();
    let matrix = |entries| Matrix::from_row_slice(rows, columns, entries);
    Ok(entries.chunks(rows * columns).map(matrix).collect())
}

fn main() -> Outcome<()> {
    let (mut input, mut line) = (std::io::stdin().lock(), String::new());
    while input.read_line(&mut line)? > 0 {
        let (function, shapes): (String, Vec<[usize; 3]>) = serde_json::from_str(&line)?;
        let stacks = shapes.iter().map(|&shape| read_stack(&mut input, shape));
        println!(
            "{}",
            time(&function, &stacks.collect::<Outcome<Vec<_>>>()?)?
        );
        line.clear();
    }
    Ok(())
}
