//! The exponential, its derivative and its condition, and the order swap.

use std::f64::consts::PI;

use lievae_reference::nalgebra::dmatrix;
use lievae_reference::*;

use crate::{Matrix, assert_close, scattered};

#[test]
fn the_condition_number_is_that_of_the_whole_jacobian() -> Result<(), Error> {
    // Near a rotation the largest singular values crowd together, and the iteration is slowest.
    let near_turn = (scattered(6, 0) - scattered(6, 0).transpose()) * 6.0 + scattered(6, 1) * 0.1;
    let general = [1, 2, 5, 10].map(|n| scattered(n, 0) * 6.0);
    for a in general.into_iter().chain([near_turn]) {
        let n = a.nrows();
        let unit = |k| Matrix::from_fn(n, n, |i, j| f64::from(i + n * j == k));
        let columns = batch(0..n * n, |k| expm_frechet(&a, &unit(k)))?;
        let gain = Matrix::from_fn(n * n, n * n, |i, k| columns[k].1[i])
            .singular_values()
            .max();
        let ratio = expm_condition(&a)? / (gain * a.norm() / expm(&a)?.norm());
        assert_close(&dmatrix![ratio], &dmatrix![1.0], (n * n) as f64);
    }
    Ok(())
}

#[test]
fn a_dense_matrix_far_from_normal_loses_no_more_than_its_condition() -> Result<(), Error> {
    // A reflection whose entries are ±½ fills in a triangular matrix of integers without rounding.
    let q = Matrix::identity(4, 4).add_scalar(-0.5);
    for seed in 0..20 {
        let t = (scattered(4, seed).upper_triangle() * 2000.0).map(f64::round);
        let t = Matrix::from_fn(4, 4, |i, j| if i == j { 1.0 - i as f64 } else { t[(i, j)] });
        let (a, g) = (&q * &t * &q, &q * expm(&t)? * &q);
        let bound = 5.0 * f64::EPSILON * expm_condition(&t)?;
        assert!((expm(&a)? - &g).norm() <= bound * g.norm());
        let l = &a * &g;
        assert!((expm_frechet(&a, &a)?.0 - &g).norm() <= bound * g.norm());
        assert!((expm_frechet(&a, &a)?.1 - l).norm() <= bound * a.norm() * g.norm());
    }
    Ok(())
}

#[test]
fn the_order_swap_of_two_half_turns_keeps_its_digits() -> Result<(), Error> {
    // J² = −I, so exp(θJ) = cos θ + J sin θ.
    // Their bases have no pattern, which would keep the rounding errors from mattering.
    let turn = |seed| conjugate(&expm(&scattered(2, seed))?, &dmatrix![0.0, -1.0; 1.0, 0.0]);
    let (j, k) = (turn(0)?, turn(1)?);
    let angle = PI - 1e-6;
    let expected = commutator(&j, &k)? * angle.sin().powi(2);
    let condition = angle / angle.sin();
    assert_close(
        &order_swap(&(j * angle), &(k * angle))?,
        &expected,
        condition * expected.norm(),
    );
    Ok(())
}

#[test]
fn the_order_swap_of_unlike_scales_keeps_its_digits() -> Result<(), Error> {
    let (x, y) = (
        dmatrix![-2.09, -14198.0; -0.00137, -3.37],
        dmatrix![-0.045, 0.7; -0.028, -0.26],
    );
    // Written out, the difference loses only some two bits here.
    let expected = commutator(&expm(&x)?, &expm(&y)?)?;
    assert_close(&order_swap(&x, &y)?, &expected, expected.norm());
    Ok(())
}

#[test]
fn the_condition_number_of_a_huge_shear_is_a_sixth_of_its_square() -> Result<(), Error> {
    // N² = 0, so L(N, E) = E + (NE + EN)/2 + NEN/6, and the last term is all that counts.
    let ratio = expm_condition(&dmatrix![0.0, 1e100; 0.0, 0.0])? / (1e200 / 6.0);
    assert_close(&dmatrix![ratio], &dmatrix![1.0], 1.0);
    Ok(())
}

#[test]
fn a_matrix_of_rank_one_has_its_closed_form_at_every_size() -> Result<(), Error> {
    // Products and norms change their method with the size, and take the last rows separately.
    for n in (1..=40).chain(127..=130) {
        let weight = |i| if i + 1 == n { 1.0 } else { 0.01 / n as f64 };
        let a = Matrix::from_fn(n, n, |i, _| 30.0 * weight(i));
        // A² = λA for λ = tr A, which is also the condition.
        let expected = &a * (a.trace().exp_m1() / a.trace());
        assert_close(&expm1(&a)?, &expected, a.trace() * expected.norm());
    }
    Ok(())
}

#[test]
fn no_series_stops_short_where_the_powers_fall_unevenly() -> Result<(), Error> {
    // A cycle with one weak link has large powers up to Aⁿ⁻¹, and then Aⁿ is a small multiple of I.
    for (n, k) in (2..=4).flat_map(|n| (0..240).map(move |k| (n, k))) {
        let link = |i, j| f64::from((i + 1) % n == j);
        let weight = |j| if j == 0 { 0.85_f64.powi(k) } else { 7.9 };
        let a = Matrix::from_fn(n, n, |i, j| link(i, j) * weight(j));
        let e = Matrix::from_element(n, n, 1.0);
        // No term is negative, so the series as written is exact to rounding.
        let (mut term, mut slope) = (Matrix::identity(n, n), Matrix::zeros(n, n));
        let (mut g, mut l) = (term.clone(), slope.clone());
        for degree in (1..50).map(f64::from) {
            slope = (&slope * &a + &term * &e) / degree;
            term = &term * &a / degree;
            (g, l) = (g + &term, l + &slope);
        }
        assert_close(&expm(&a)?, &g, g.norm());
        assert_close(&expm_frechet(&a, &e)?.1, &l, l.norm());
    }
    Ok(())
}

#[test]
fn the_deviation_of_a_stretch_and_a_shear_is_exact_at_every_size() -> Result<(), Error> {
    for a in (-50..400).map(|k| 0.97_f64.powi(k)) {
        // The two differ in one entry, by a·eᵃ − (eᵃ − 1) = Σ (k − 1) aᵏ/k!.
        let (mut term, mut expected) = (a, 0.0);
        for k in (2..50).map(f64::from) {
            term *= a / k;
            expected += (k - 1.0) * term;
        }
        let found = bch_deviation(&dmatrix![a, 0.0; 0.0, 0.0], &dmatrix![0.0, a; 0.0, 0.0])?;
        assert_close(&dmatrix![found], &dmatrix![expected], a.max(1.0) * expected);
    }
    Ok(())
}

#[test]
fn the_order_swap_with_one_half_turn_keeps_its_digits() -> Result<(), Error> {
    let (x, j, angle) = (scattered(2, 0), dmatrix![0.0, -1.0; 1.0, 0.0], PI - 1e-6);
    let expected = commutator(&expm(&x)?, &j)? * angle.sin();
    let condition = angle / angle.sin();
    assert_close(
        &order_swap(&x, &(j * angle))?,
        &expected,
        condition * expected.norm(),
    );
    Ok(())
}
