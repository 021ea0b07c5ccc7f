//! Times this library and nalgebra's `exp()` on request, for `benches/peers/compare_expm.py`.
//!
//! Each line of standard input is `{op, peer, n, a, e}`, where `a` and `e` list the entries of n×n
//! matrices, row by row. The answer is a line with the microseconds for one pass over all of them.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use lievae_reference::nalgebra::{DMatrix, Matrix3, Matrix6};
use lievae_reference::{expm, expm_frechet, logm};
use serde_json::Value;

/// The least time of a pass, over batches of passes that take about a millisecond.
fn microseconds<M, R>(pairs: &[(M, M)], call: impl Fn(&M, &M) -> R) -> f64 {
    let time = |passes: u32| {
        let start = Instant::now();
        for _ in 0..passes {
            for (a, e) in pairs {
                black_box(call(black_box(a), black_box(e)));
            }
        }
        start.elapsed()
    };
    let long_enough = |&passes: &u32| time(passes) > Duration::from_micros(500);
    let passes = (0..20).map(|k| 1 << k).find(long_enough).unwrap_or(1);
    let best = (0..4).map(|_| time(passes)).min().unwrap_or_default();
    best.as_secs_f64() * 1e6 / f64::from(passes)
}

/// nalgebra has no derivative, so it gets the exponential of [A E; 0 A].
fn doubled(a: &DMatrix<f64>, e: &DMatrix<f64>) -> DMatrix<f64> {
    let n = a.nrows();
    let mut blocks = DMatrix::identity(2, 2).kronecker(a);
    blocks.view_mut((0, n), (n, n)).copy_from(e);
    blocks
}

fn time(request: &Value) -> Result<f64, Box<dyn Error>> {
    let n: usize = serde_json::from_value(request["n"].clone())?;
    let [a, e] = ["a", "e"].map(|key| serde_json::from_value::<Vec<f64>>(request[key].clone()));
    let (a, e, matrix) = (a?, e?, |entries| DMatrix::from_row_slice(n, n, entries));
    let pairs: Vec<_> = a
        .chunks(n * n)
        .map(matrix)
        .zip(e.chunks(n * n).map(matrix))
        .collect();
    let (a, e) = &pairs[0];
    let fixed = || {
        [[a, e]
            .map(|m| Matrix3::from_column_slice(m.as_slice()))
            .into()]
    };
    let name = |key: &str| request[key].as_str().unwrap_or_default();
    Ok(match (name("op"), name("peer")) {
        ("expm", "rust") => microseconds(&pairs, |a, _| expm(a)),
        ("expm", "rust_fixed") => microseconds(&fixed(), |a: &Matrix3<f64>, _| expm(a)),
        ("expm", "nalgebra") => microseconds(&pairs, |a, _| a.exp()),
        ("expm", "nalgebra_fixed") => microseconds(&fixed(), |a: &Matrix3<f64>, _| a.exp()),
        ("expm_frechet", "rust") => microseconds(&pairs, expm_frechet),
        ("expm_frechet", "rust_fixed") => {
            microseconds(&fixed(), |a: &Matrix3<f64>, e| expm_frechet(a, e))
        }
        ("expm_frechet", "nalgebra") => {
            let blocks: Vec<_> = pairs
                .iter()
                .map(|(a, e)| (doubled(a, e), e.clone()))
                .collect();
            microseconds(&blocks, |a, _| a.exp())
        }
        ("expm_frechet", "nalgebra_fixed") => {
            let blocks = Matrix6::from_column_slice(doubled(a, e).as_slice());
            microseconds(&[(blocks, blocks)], |a, _| a.exp())
        }
        ("logm", "rust") => microseconds(&pairs, |a, _| logm(a)),
        other => return Err(format!("nothing is called {other:?}").into()),
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        println!("{}", time(&serde_json::from_str(&line?)?)?);
    }
    Ok(())
}
