//! The laws of the bracket and the exponential.
//!
//! Norms are Frobenius norms. Every term of exp(A)'s series is bounded by that of e^‖A‖, which is
//! therefore the scale of its rounding errors.

use std::f64::consts::LN_2;

use lievae_proptests::*;
use lievae_reference::nalgebra::{DMatrix, SMatrix};
use lievae_reference::*;
use proptest::prelude::*;

type Matrix = DMatrix<f64>;

/// The rounding error allowed to an expression in exponentials of these matrices.
///
/// Rounding A itself moves exp(A) by ε‖A‖e^‖A‖, which is exp's condition and no method avoids it.
fn exp_roundoff(arguments: &[&Matrix]) -> f64 {
    let norm: f64 = arguments.iter().map(|a| a.norm()).sum();
    roundoff(arguments[0].nrows()) * (1.0 + norm) * norm.exp()
}

/// The entries of every Lie function's result, in `f64`.
macro_rules! every_function {
    ($x:expr, $y:expr) => {{
        let (x, y) = ($x, $y);
        let wide =
            |entries: &[_]| -> Vec<f64> { entries.iter().copied().map(Into::into).collect() };
        [
            wide(expm(x)?.as_slice()),
            wide(expm1(x)?.as_slice()),
            wide(expm_frechet(x, y)?.1.as_slice()),
            wide(commutator(x, y)?.as_slice()),
            wide(bch(x, y, 4)?.as_slice()),
            wide(order_swap(x, y)?.as_slice()),
            wide(&[bch_deviation(x, y)?]),
        ]
    }};
}

/// The rounding error allowed to each result of `every_function`, by the size of its leading term.
fn every_bound(x: &Matrix, y: &Matrix) -> [f64; 7] {
    let (a, b, unit) = (x.norm(), y.norm(), exp_roundoff(&[x, y]));
    [1.0, a, b, a * b, a + b, a * b, a * b].map(|scale| unit * scale)
}

proptest! {
    #![proptest_config(config(1024))]

    #[test]
    fn the_bracket_is_antisymmetric([x, y] in algebra_elements(1..=20)) {
        prop_assert_eq!(commutator(&x, &y)?, -commutator(&y, &x)?);
    }

    #[test]
    fn the_bracket_obeys_the_jacobi_identity([x, y, z] in algebra_elements(1..=20)) {
        let nested = |a, b, c| commutator(a, &commutator(b, c)?);
        let bound = roundoff(x.nrows()) * x.norm() * y.norm() * z.norm();
        prop_assert_close!(nested(&x, &y, &z)? + nested(&y, &z, &x)?, -nested(&z, &x, &y)?, bound);
    }

    #[test]
    fn exp_of_negation_is_the_inverse(a in algebra_element(1..=20)) {
        let (n, g, g_inverse) = (a.nrows(), expm(&a)?, expm(&-&a)?);
        let bound = roundoff(n) * (1.0 + a.norm()) * g.norm() * g_inverse.norm();
        prop_assert_close!(g * g_inverse, Matrix::identity(n, n), bound);
    }

    #[test]
    fn det_of_exp_is_exp_of_trace(a in algebra_element(1..=20)) {
        // An error δ in G changes log det G by tr(G⁻¹δ).
        let g = expm(&a)?;
        let bound = roundoff(a.nrows()) * (1.0 + a.norm()) * g.norm() * expm(&-&a)?.norm();
        prop_assert_close!(g.determinant() / a.trace().exp(), 1.0, bound);
    }

    #[test]
    fn ad_of_exp_is_exp_of_ad([x, y] in algebra_elements(1..=5)) {
        let n = x.nrows();
        let identity = Matrix::identity(n, n);
        let ad = identity.kronecker(&x) - x.transpose().kronecker(&identity);
        let moved = expm(&ad)? * Matrix::from_column_slice(n * n, 1, y.as_slice());
        let conjugate = expm(&x)? * &y * expm(&-&x)?;
        let bound = exp_roundoff(&[&x, &x]) * y.norm();
        prop_assert_close!(conjugate.as_slice(), moved.as_slice(), bound);
    }

    #[test]
    fn expm1_is_a_times_the_mean_of_the_exponential(a in algebra_element(1..=20)) {
        // The corner of exp [[A, I], [0, 0]] is the mean of exp(hA) over h in [0, 1].
        let n = a.nrows();
        let mut block = Matrix::zeros(2 * n, 2 * n);
        block.view_mut((0, 0), (n, n)).copy_from(&a);
        block.view_mut((0, n), (n, n)).fill_with_identity();
        let mean = slow_expm(&block).view((0, n), (n, n)).into_owned();
        prop_assert_close!(expm1(&a)?, &a * mean, exp_roundoff(&[&a]) * a.norm());
    }

    #[test]
    fn the_frechet_derivative_is_the_corner_of_a_block_exponential(
        [a, e] in algebra_elements(1..=12),
    ) {
        // exp [[A, E], [0, A]] = [[exp A, L(A, E)], [0, exp A]].
        let n = a.nrows();
        let mut block = Matrix::identity(2, 2).kronecker(&a);
        block.view_mut((0, n), (n, n)).copy_from(&e);
        let whole = slow_expm(&block);
        let [left, right] = [0, n].map(|column| whole.view((0, column), (n, n)).into_owned());
        let ((g, derivative), bound) = (expm_frechet(&a, &e)?, exp_roundoff(&[&block]));
        prop_assert_close!(g, left, bound);
        prop_assert_close!(derivative, right, bound * e.norm());
    }

    #[test]
    fn bch_leaves_an_error_of_the_next_order(
        [x, y] in algebra_elements(2..=8),
        order in 1..=8_usize,
        halvings in 5..=12,
    ) {
        // The series is majorised by −ln(2 − eˢ), s = ‖X‖ + ‖Y‖, whose term of degree k is below
        // (s / ln 2)ᵏ. The exponential then stretches the remainder by at most 1/(2 − eˢ).
        let [x, y] = [x, y].map(|a| a * 0.5_f64.powi(halvings));
        let s = x.norm() + y.norm();
        let remainder = (s / LN_2).powi(order as i32 + 1) / (1.0 - s / LN_2);
        let bound = remainder / (2.0 - s.exp()) + roundoff(x.nrows()) * s;
        let (f, h) = (expm1(&x)?, expm1(&y)?);
        prop_assert_close!(expm1(&bch(&x, &y, order)?)?, &f * &h + &f + &h, bound);
    }

    #[test]
    fn the_deviation_of_small_arguments_is_half_the_bracket(
        [x, y] in algebra_elements(1..=20),
        scale in small_scale(),
    ) {
        // The difference's term of degree k + 2 is below ½‖[X, Y]‖ (‖X‖ + ‖Y‖)ᵏ/k!.
        let [x, y] = [x, y].map(|a| a * scale);
        let half = commutator(&x, &y)?.norm() / 2.0;
        let bound = half * ((x.norm() + y.norm()).exp_m1() + roundoff(x.nrows()));
        prop_assert_close!(bch_deviation(&x, &y)?, half, bound);
    }

    #[test]
    fn the_deviation_is_its_textbook_formula([x, y] in algebra_elements(1..=12)) {
        let textbook = (expm(&(&x + &y))? - expm(&x)? * expm(&y)?).norm();
        prop_assert_close!(bch_deviation(&x, &y)?, textbook, exp_roundoff(&[&x, &y]));
    }

    #[test]
    fn the_order_swap_is_the_bracket_of_the_exponentials([x, y] in algebra_elements(1..=12)) {
        let bracket = commutator(&expm1(&x)?, &expm1(&y)?)?;
        let bound = exp_roundoff(&[&x, &y]) * x.norm() * y.norm();
        prop_assert_close!(order_swap(&x, &y)?, bracket, bound);
    }

    #[test]
    fn a_pair_that_nearly_commutes_has_the_same_swap_and_deviation(
        [x, e] in algebra_elements(2..=12),
        gap in small_scale(),
    ) {
        let y = e * gap - &x / 2.0;
        let (f, g, bound) = (expm1(&x)?, expm1(&y)?, exp_roundoff(&[&x, &y]));
        prop_assert_close!(order_swap(&x, &y)?, commutator(&f, &g)?, bound * x.norm() * y.norm());
        let textbook = (&f * &g + f + g - expm1(&(&x + &y))?).norm();
        prop_assert_close!(bch_deviation(&x, &y)?, textbook, bound * (x.norm() + y.norm()));
    }

    #[test]
    fn f32_agrees_with_f64([x, y] in algebra_elements(1..=12)) {
        let [x32, y32] = [x, y].map(|a| a.cast::<f32>());
        let [x, y] = [&x32, &y32].map(|a| a.map(f64::from));
        let (narrow, wide) = (every_function!(&x32, &y32), every_function!(&x, &y));
        let coarser = f64::from(f32::EPSILON) / f64::EPSILON;
        for (k, bound) in every_bound(&x, &y).into_iter().enumerate() {
            prop_assert_close!(narrow[k], wide[k], coarser * bound);
        }
    }

    #[test]
    fn fixed_sizes_and_views_equal_dynamic_matrices([x, y] in algebra_elements(6..=6)) {
        // 3×3 and 6×6 lie on either side of the switch to the tiled product.
        let fixed = [&x, &y].map(|a| SMatrix::<f64, 6, 6>::from_column_slice(a.as_slice()));
        prop_assert_eq!(every_function!(&fixed[0], &fixed[1]), every_function!(&x, &y));

        let views = [&x, &y].map(|a| a.fixed_view::<3, 3>(1, 2));
        let [x, y] = [&x, &y].map(|a| a.view((1, 2), (3, 3)).into_owned());
        prop_assert_eq!(every_function!(&views[0], &views[1]), every_function!(&x, &y));
    }
}

/// The plain Taylor exponential of the reference VAE, which shares no code with `expm`.
fn slow_expm(a: &Matrix) -> Matrix {
    // exp(Aᵀ) = exp(A)ᵀ, so the order of the entries does not matter.
    let n = a.nrows();
    Matrix::from_vec(
        n,
        n,
        vae::expm(&vae::Tensor::new(&[n, n], a.as_slice().to_vec())).data,
    )
}
