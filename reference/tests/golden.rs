//! Hard cases whose answers were computed with mpmath and confirmed at twice the digits.
//!
//! A line of `golden.jsonl` is `{id, op, kind, a, b?, order?, expect, tol}`. It passes when
//! ‖found − expect‖_F ≤ tol·‖expect‖_F, or ≤ tol where `expect` is zero. The tolerance is
//! max(10·cond·u, 20u), for the unit roundoff u. `fresh.jsonl` has one more case of each kind, from
//! `scripts/fresh_cases.py`.

use lievae_reference::nalgebra::{DMatrix, dmatrix};
use lievae_reference::{Error, bch, bch_deviation, expm, expm_frechet, expm1, logm, order_swap};
use serde_json::Value;

type Matrix = DMatrix<f64>;

const SETS: [(&str, &str); 2] = [
    ("golden", include_str!("golden.jsonl")),
    ("fresh", include_str!("fresh.jsonl")),
];

fn matrix(value: &Value) -> Matrix {
    match value.as_array() {
        Some(rows) => Matrix::from_fn(rows.len(), rows.len(), |i, j| rows[i][j].as_f64().unwrap()),
        None => dmatrix![value.as_f64().unwrap()],
    }
}

/// The Frobenius norm, for entries from 1e-304 to 1e306.
fn norm(a: &Matrix) -> f64 {
    a.iter().copied().fold(0.0, f64::hypot)
}

/// Runs one operation's cases in each set, and prints the largest share of a tolerance used.
fn check(op: &str, counts: [usize; 2], run: impl Fn(&Matrix, &Value) -> Result<Matrix, Error>) {
    let share = |case: &Value| match (run(&matrix(&case["a"]), case), case["expect"] == "error") {
        (Err(Error::Overflow), true) if op != "logm" => 0.0,
        (Err(Error::NoLogarithm), true) if op == "logm" => 0.0,
        (Ok(found), false) => {
            let expected = matrix(&case["expect"]);
            let scale = Some(norm(&expected))
                .filter(|&norm| norm > 0.0)
                .unwrap_or(1.0);
            // One tolerance is 0.
            match norm(&(found - expected)) / scale {
                0.0 => 0.0,
                error => error / case["tol"].as_f64().unwrap(),
            }
        }
        (other, _) => panic!("{} gave {other:?}", case["id"]),
    };
    for ((set, lines), count) in SETS.into_iter().zip(counts) {
        let shares: Vec<_> = lines
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|case| case["op"] == op)
            .map(|case| (share(&case), case))
            .collect();
        assert_eq!(shares.len(), count);
        for (share, case) in &shares {
            assert!(*share <= 1.0, "{} is off by {share} tolerances", case["id"]);
        }
        let worst = shares.iter().map(|(share, _)| *share).fold(0.0, f64::max);
        println!("{op}: {count} {set} cases pass, with at most {worst:.2} of the tolerance");
    }
}

#[test]
fn expm_cases() {
    check("expm", [30, 28], |a, _| expm(a));
}

#[test]
fn expm1_cases() {
    check("expm1", [10, 8], |a, _| expm1(a));
}

#[test]
fn expm_frechet_cases() {
    check("expm_frechet", [11, 10], |a, case| {
        Ok(expm_frechet(a, &matrix(&case["b"]))?.1)
    });
}

#[test]
fn bch_cases() {
    check("bch", [13, 6], |x, case| {
        bch(
            x,
            &matrix(&case["b"]),
            case["order"].as_u64().unwrap() as usize,
        )
    });
}

#[test]
fn bch_deviation_cases() {
    check("bch_deviation", [14, 10], |x, case| {
        Ok(dmatrix![bch_deviation(x, &matrix(&case["b"]))?])
    });
}

#[test]
fn order_swap_cases() {
    check("order_swap", [14, 10], |x, case| {
        order_swap(x, &matrix(&case["b"]))
    });
}

#[test]
fn logm_cases() {
    check("logm", [19, 17], |a, _| logm(a));
}
