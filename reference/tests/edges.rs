//! Bad input, the ends of the number range, and the smallest sizes.

use lievae_reference::nalgebra::{DMatrix, DVector, Matrix2, dmatrix};
use lievae_reference::*;

type Matrix<T = f64> = DMatrix<T>;

/// Every Lie function on one pair. The first two take only `y`.
fn all<T: Real>(x: &Matrix<T>, y: &Matrix<T>) -> [Result<Matrix<T>, Error>; 7] {
    [
        expm(y),
        expm1(y),
        expm_frechet(x, y).map(|(_, derivative)| derivative),
        commutator(x, y),
        bch(x, y, 5),
        order_swap(x, y),
        bch_deviation(x, y).map(|deviation| dmatrix![deviation]),
    ]
}

#[test]
fn nan_and_infinities_are_refused_in_either_argument() {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let (good, bad) = (Matrix::identity(2, 2), dmatrix![0.0, 0.0; bad, 0.0]);
        for result in all(&good, &bad).iter().chain(&all(&bad, &good)[2..]) {
            assert_eq!(result, &Err(Error::NotFinite));
        }
    }
}

#[test]
fn oblong_and_mismatched_shapes_are_refused() {
    let [square, oblong, larger] =
        [(2, 2), (2, 3), (3, 3)].map(|(r, c)| Matrix::<f64>::zeros(r, c));
    let shape = |found| {
        Err(Error::Shape {
            expected: (2, 2),
            found,
        })
    };
    for result in all(&square, &oblong)
        .iter()
        .chain(&all(&oblong, &square)[2..])
    {
        assert_eq!(result, &shape((2, 3)));
    }
    for result in &all(&square, &larger)[2..] {
        assert_eq!(result, &shape((3, 3)));
    }
}

#[test]
fn an_absurd_order_is_refused_and_the_largest_converges() {
    let (x, y) = (dmatrix![0.0, 0.3; 0.0, 0.0], dmatrix![0.0, 0.0; 0.3, 0.0]);
    for order in [0, MAX_BCH_ORDER + 1, usize::MAX] {
        assert_eq!(
            bch(&x, &y, order),
            Err(Error::Order {
                order,
                max: MAX_BCH_ORDER
            })
        );
    }
    let product = expm(&bch(&x, &y, MAX_BCH_ORDER).unwrap()).unwrap();
    assert!((product - dmatrix![1.09, 0.3; 0.3, 1.0]).norm() < 4.0 * f64::EPSILON);
}

#[test]
fn empty_matrices_give_empty_results() {
    let empty = Matrix::<f64>::zeros(0, 0);
    let [matrices @ .., deviation] = all(&empty, &empty).map(Result::unwrap);
    assert!(matrices.iter().all(|result| *result == empty));
    assert_eq!(deviation, dmatrix![0.0]);
}

#[test]
fn one_by_one_matrices_are_numbers() {
    let (x, y) = (0.5_f64, -3.0_f64);
    let expected = [y.exp(), y.exp_m1(), x.exp() * y, 0.0, x + y, 0.0, 0.0];
    for (found, expected) in all(&dmatrix![x], &dmatrix![y]).into_iter().zip(expected) {
        assert!((found.unwrap()[0] - expected).abs() <= 4.0 * f64::EPSILON * expected.abs());
    }
}

#[test]
fn huge_decay_underflows_to_zero() {
    for rate in [1e40, 1e300, f64::MAX] {
        assert_eq!(
            expm(&Matrix2::new(-rate, 1.0, 1.0, -rate)),
            Ok(Matrix2::zeros())
        );
        // At the last rate the 1-norm overflows.
        let chain = expm(&Matrix2::new(-rate, 0.0, rate, 0.0)).unwrap();
        assert!((chain - Matrix2::new(0.0, 0.0, 1.0, 1.0)).norm() < 4.0 * f64::EPSILON);
    }
}

#[test]
fn a_column_whose_sum_overflows_many_times_is_scaled_enough() {
    // The first coordinate decays at once, and feeds all that it had to each of the others.
    let n = 64;
    let spread = Matrix::from_fn(n, n, |i, j| {
        f64::from(j == 0) * if i == 0 { -1.0 } else { 1.0 }
    });
    let error = expm1(&(&spread * f64::MAX)).unwrap() - &spread;
    assert!(error.norm() < 4.0 * f64::EPSILON * spread.norm());
}

/// exp(x) and its derivative from every degree and scaling, held to the golden cases' tolerance.
fn assert_scalars_are_accurate<T: Real>() {
    let roundoff = T::default_epsilon().into() / 2.0;
    let sizes = (-400..=130).map(|k| (f64::from(k) / 32.0).exp());
    for x in sizes.flat_map(|size| [size, -size]).map(T::nearest) {
        let (g, l) = expm_frechet(&dmatrix![x], &dmatrix![T::one()]).unwrap();
        let (found, x): (_, f64) = ([expm(&dmatrix![x]).unwrap()[0], g[0], l[0]], x.into());
        for error in found.map(|found| (found.into() / x.exp() - 1.0).abs()) {
            assert!(
                error <= 10.0 * x.abs().max(2.0) * roundoff,
                "{error:e} at {x}"
            );
        }
    }
}

#[test]
fn no_series_cancels_or_stops_short() {
    assert_scalars_are_accurate::<f64>();
    assert_scalars_are_accurate::<f32>();
}

fn assert_scales_do_not_matter<T: Real>(b: T, diagonal: T) {
    let [cosh, sinh] = [T::one().cosh(), T::one().sinh()];
    let a = Matrix2::new(diagonal, b, b.recip(), diagonal);
    let g = Matrix2::new(cosh, sinh * b, sinh / b, cosh) * diagonal.exp();
    for (found, expected) in [
        (expm(&a), g),
        (expm1(&a), g - Matrix2::identity()),
        (expm_frechet(&a, &a).map(|(_, l)| l), a * g),
    ] {
        let errors = (found.unwrap() - expected).component_div(&expected).abs();
        let bound = T::default_epsilon() * T::nearest(10.0);
        assert!(errors.iter().all(|&error| error <= bound), "{errors}");
    }
}

#[test]
fn a_tiny_entry_opposite_a_huge_one_is_not_scaled_away() {
    for b in [1e3, 1e100, 1e160, 1e300, 1e-200] {
        assert_scales_do_not_matter::<f64>(b, 0.0);
        assert_scales_do_not_matter::<f64>(b, 0.5);
    }
    for b in [1e10, 1e20, 1e37] {
        assert_scales_do_not_matter::<f32>(b, 0.0);
        assert_scales_do_not_matter::<f32>(b, 0.5);
    }
}

#[test]
fn a_singular_matrix_is_told_from_a_badly_scaled_one() {
    let identity = Matrix::identity(3, 3);
    for k in (1..50).map(f64::from) {
        let g = dmatrix![k, 7.0, k + 7.0; 11.0, 13.0, 24.0; 5.0, k, k + 5.0];
        assert_eq!(conjugate(&g, &identity), Err(Error::Singular));
        assert_eq!(group_ad(&g), Err(Error::Singular));
    }
    let g = dmatrix![1e-100, 0.0, 1e100; 0.0, 1.0, 0.0; 0.0, 0.0, 1e100];
    assert!(group_ad(&g).is_ok());
}

#[test]
fn structure_constants_scale_with_tiny_and_huge_generators() {
    for size in [1e-170, 1e170] {
        let affine = [dmatrix![size, 0.0; 0.0, 0.0], dmatrix![0.0, size; 0.0, 0.0]];
        let c = LieAlgebra::new(&affine, 1e-10).and_then(|algebra| algebra.structure_constants());
        let error = &c.unwrap()[0] / size - dmatrix![0.0, 0.0; 0.0, 1.0];
        assert!(error.norm() < 8.0 * f64::EPSILON);
    }
}

#[test]
fn a_coordinate_paired_with_itself_has_its_own_speed() {
    assert_eq!(
        pair_uncertainty(&dmatrix![4.0, 1.0; 1.0, 9.0], 1, 1),
        Ok(3.0)
    );
}

/// Tries every pair of 2×2 matrices made of two of these magnitudes, in a few patterns of sign.
fn assert_finite_or_overflow<T: Real>(magnitudes: [T; 6]) {
    let pairs = magnitudes.iter().flat_map(|&a| magnitudes.map(|b| (a, b)));
    let matrices: Vec<_> = pairs
        .flat_map(|(a, b)| [dmatrix![a, b; -b, a], dmatrix![-a, b; a, -b]])
        .collect();
    for x in &matrices {
        for result in matrices.iter().flat_map(|y| all(x, y)) {
            match result {
                Ok(found) => assert!(found.iter().all(T::is_finite), "{found} from {x}"),
                Err(error) => assert_eq!(error, Error::Overflow),
            }
        }
    }
}

#[test]
fn results_are_finite_or_an_overflow_across_the_whole_range() {
    assert_finite_or_overflow([0.0, 5e-324, 1.0, 709.0, 1e155, f64::MAX]);
    assert_finite_or_overflow([0.0, 1e-45, 1.0, 88.0, 1e20, f32::MAX]);
}

#[test]
fn the_commutator_sees_what_its_products_round_away() {
    // XY and YX differ by (1 + h)² − (1 + 2h) = h², far below the last bit of either.
    let h = 2.0_f64.powi(-30);
    let x = Matrix2::new(0.0, 1.0 + h, 1.0, 0.0);
    let y = Matrix2::new(0.0, 1.0 + 2.0 * h, 1.0 + h, 0.0);
    assert_eq!(
        commutator(&x, &y),
        Ok(Matrix2::new(h * h, 0.0, 0.0, -h * h))
    );
}

#[test]
fn a_large_boost_commutes_with_its_inverse() {
    // The product of the exponentials is I, but its rounding errors are near 1e10.
    let x = Matrix2::new(1.0, 29.0, 31.0, -2.0);
    assert_eq!(bch_deviation(&x, &-x), Ok(0.0));
    assert_eq!(order_swap(&x, &-x), Ok(Matrix2::zeros()));
}

/// Multiplies the state by a gain.
struct Gain(f64);

impl Decoder for Gain {
    fn decode(&self, state: &Matrix) -> Result<DVector<f64>, Error> {
        Ok(DVector::from_column_slice(state.as_slice()) * self.0)
    }

    fn jvp(&self, _: &Matrix, direction: &Matrix) -> Result<DVector<f64>, Error> {
        self.decode(direction)
    }
}

#[test]
fn the_geometry_refuses_bad_input_and_bad_decoders() {
    let a = [dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]];
    let (state, tall) = (dmatrix![1.0; 2.0], dmatrix![1.0; 2.0; 3.0]);
    let shape = |expected, found| Err(Error::Shape { expected, found });
    assert_eq!(
        group_element(&a[..0], &[]),
        Err(Error::Generator { index: 0, count: 0 })
    );
    assert_eq!(group_element(&a, &[1.0]), shape((2, 1), (1, 1)));
    assert_eq!(group_element(&a, &[1.0, f64::NAN]), Err(Error::NotFinite));
    assert_eq!(group_element(&a, &[1e3, 1e3]), Err(Error::Overflow));
    assert_eq!(
        state_jacobian_by_t(&a, &[0.0; 2], &tall),
        shape((2, 1), (3, 1))
    );
    assert_eq!(pullback_metric(&Gain(1e200), &state), Err(Error::Overflow));
    assert_eq!(
        pullback_metric(&Gain(f64::NAN), &state),
        Err(Error::NotFinite)
    );
    assert_eq!(
        decoded_order_swap(&Gain(f64::NAN), &a[0], &a[1], &state),
        Err(Error::NotFinite)
    );
    assert_eq!(
        pair_uncertainty(&a[0], 0, 2),
        Err(Error::Generator { index: 2, count: 2 })
    );
}

#[test]
fn the_decoded_order_swap_keeps_half_its_digits_at_every_scale() {
    for h in (0..60).map(|k| 0.1_f64.powf(f64::from(k) / 4.0)) {
        // These shears have exp(X) exp(Y) − exp(Y) exp(X) = diag(h², −h²).
        let (x, y) = (dmatrix![0.0, h; 0.0, 0.0], dmatrix![0.0, 0.0; h, 0.0]);
        let delta = decoded_order_swap(&Gain(1.0), &x, &y, &dmatrix![3.0; 4.0]).unwrap();
        assert!(
            (delta / (5.0 * h * h) - 1.0).abs() < f64::EPSILON.sqrt(),
            "{delta} at {h}"
        );
    }
}
