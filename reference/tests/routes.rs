//! Functions that choose a route by size, scale or cancellation, on each side of each choice.

use lievae_reference::nalgebra::{DMatrix, DVector, dmatrix};
use lievae_reference::*;

type Matrix = DMatrix<f64>;

/// A matrix with no pattern, whose 2-norm is near 1 if it is square.
fn scattered(rows: usize, columns: usize, seed: usize) -> Matrix {
    let entry = |i, j| ((1 + i + rows * j + 977 * seed) as f64).powi(2).sin();
    Matrix::from_fn(rows, columns, entry) / (2.0 * rows as f64).sqrt()
}

/// Within a relative `roundings`·ε of the type `T`.
#[track_caller]
fn assert_close<T: Real>(found: &DMatrix<T>, expected: &Matrix, roundings: f64) {
    let (epsilon, found): (f64, Matrix) = (T::default_epsilon().into(), found.map(Into::into));
    let used = (found - expected).norm() / (epsilon * expected.norm());
    assert!(used <= roundings, "{used} roundings are past {roundings}");
}

/// Multiples of 1/`steps`, whose short sums and products are exact in `f32`.
fn coarse(a: Matrix, steps: f64) -> Matrix {
    a.map(|x| (x * steps).round() / steps)
}

fn single(a: &Matrix) -> DMatrix<f32> {
    a.clone().cast()
}

/// In `f64` the textbook formulas have digits to spare for `f32`.
#[test]
fn swap_and_deviation_keep_their_digits_at_each_scale_and_gap() -> Result<(), Error> {
    for n in [2, 3, 7, 33, 130] {
        for (size, other, gap) in [
            (1e-2, 1e-2, 1.0),
            (1.0, 1.0, 1.0),
            (1.0, 1e-3, 1.0),
            (4.0, 4.0, 1.0),
            (1e-2, 1e-2, 1e-2),
            (1.0, 1.0, 1e-3),
            (4.0, -4.0, 1e-3),
        ] {
            let (x, noise) = (scattered(n, n, 0), scattered(n, n, 1));
            let y = (&x * (1.0 - gap) + noise * gap) * other;
            let narrow = [single(&(x * size)), single(&y)];
            let [x, y] = narrow.each_ref().map(|a| a.map(f64::from));
            let (a, b) = (expm(&x)?, expm(&y)?);
            // A product rounds by √n, and a squaring doubles what came before.
            let roundings = 8.0 * (n as f64).sqrt() * size.max(1.0);
            let swap = order_swap(&narrow[0], &narrow[1])?;
            assert_close(&swap, &(&a * &b - &b * &a), roundings);
            let deviation = dmatrix![bch_deviation(&narrow[0], &narrow[1])?];
            let textbook = dmatrix![(&a * &b - expm(&(x + y))?).norm()];
            assert_close(&deviation, &textbook, roundings);
        }
    }
    Ok(())
}

#[test]
fn a_paths_defect_keeps_its_digits_at_each_scale_and_gap() -> Result<(), Error> {
    for (n, m) in [(2, 2), (3, 7), (7, 100), (33, 13)] {
        for (size, gap) in [(-8, 0), (0, 0), (4, 0), (-6, -6), (0, -8), (4, -8)] {
            let [size, gap] = [size, gap].map(|k| 2.0_f64.powi(k));
            let skew = |seed| scattered(n, n, seed) - scattered(n, n, seed).transpose();
            let own = |seed| coarse(scattered(n, n, seed) / size.max(1.0), 128.0) * gap;
            let generators = [1, 2, 3, 4, 5].map(|seed| coarse(skew(0), 8.0) + own(seed));
            let points = coarse(scattered(5, m + 1, 6).transpose(), 16.0) * size;
            let chord = points.row(m) - points.row(0);
            let straight = group_element(&generators, chord.as_slice())?;
            let found = path_defect(&generators.each_ref().map(single), &single(&points))?;
            let roundings = 8.0 * ((n * m) as f64).sqrt() * size.max(1.0);
            let textbook = path_product(&generators, &points)? - straight;
            assert_close(&found, &textbook, roundings);
        }
    }
    Ok(())
}

#[test]
fn a_path_that_goes_far_and_returns_does_not_magnify_its_rounding() -> Result<(), Error> {
    // One generator commutes with itself.
    let out_and_back = Vec::from_iter((0..16).chain((0..=16).rev()).map(f64::from));
    for corners in [&[0.0, 24.0, 16.0, 8.0, 0.0][..], &out_and_back] {
        let points = Matrix::from_column_slice(corners.len(), 1, corners);
        let defect = path_defect(&[dmatrix![1.0, 2.0; 3.0, -1.0]], &points)?;
        assert_eq!(defect.norm(), 0.0);
    }
    // The identity commutes with all, so only the square counts, whose factors are unipotent.
    let (e, f) = (dmatrix![0.0, 1.0; 0.0, 0.0], dmatrix![0.0, 0.0; 1.0, 0.0]);
    let mut corners = vec![[0.0; 3]];
    corners.extend((-12..=0).map(|k| [k.into(), 0.0, 0.0]));
    corners.extend([[0.0, 3.0, 0.0], [0.0, 3.0, 3.0], [0.0, 0.0, 3.0], [0.0; 3]]);
    let points = Matrix::from_row_slice(corners.len(), 3, corners.as_flattened());
    let found = path_defect(&[Matrix::identity(2, 2), e, f], &points)?;
    let exact = dmatrix![90.0, -27.0; 27.0, -9.0];
    // Eight for each step, on the condition number of the first exponential.
    assert_close(&found, &exact, 8.0 * (corners.len() + 12) as f64);
    Ok(())
}

#[test]
fn a_long_paths_signature_is_that_of_its_corners_one_by_one() -> Result<(), Error> {
    for (m, d) in [(1, 2), (64, 2), (65, 3), (200, 11)] {
        let points = coarse(scattered(d, m + 1, 0).transpose(), 64.0);
        let (mut l, mut areas) = (DVector::zeros(d), Matrix::zeros(d, d));
        let mut third = Matrix::zeros(d * d, d);
        for x in (0..m).map(|k| (points.row(k + 1) - points.row(k)).transpose()) {
            let (c, lead) = (&l * x.transpose() - &x * l.transpose(), &l - &x);
            // Twelve times the level, which is exact.
            third += Matrix::from_fn(d * d, d, |jk, i| {
                let (j, k) = (jk % d, jk / d);
                6.0 * (areas[(i, j)] * x[k] - x[i] * areas[(j, k)]) + lead[i] * c[(j, k)]
                    - c[(i, j)] * lead[k]
            });
            (areas, l) = (areas + c / 2.0, l + x);
        }
        let signature = LogSignature::new(&points)?;
        assert_eq!((signature.increment(), signature.areas()), (&l, &areas));
        let found = Matrix::from_fn(d * d, d, |jk, i| 12.0 * signature.third_level()[i][jk]);
        assert!((found - &third).norm() <= 4.0 * f64::EPSILON * third.norm());
    }
    Ok(())
}

/// The value of a bracket such as `[X,[X,Y]]`.
fn evaluated(bracket: &str, x: &Matrix, y: &Matrix) -> Matrix {
    let mut stack = Vec::<Matrix>::new();
    for sign in bracket.chars() {
        match sign {
            'X' => stack.push(x.clone()),
            'Y' => stack.push(y.clone()),
            ']' => {
                let (v, u) = (stack.pop().unwrap(), stack.pop().unwrap());
                stack.push(&u * &v - &v * &u);
            }
            _ => {}
        }
    }
    stack.pop().unwrap()
}

#[test]
fn the_lyndon_terms_sum_to_the_series_at_each_degree() -> Result<(), Error> {
    let (x, y) = (scattered(4, 4, 0) * 2.0, scattered(4, 4, 1) * 2.0);
    let mut parts = vec![Matrix::zeros(4, 4); 15];
    for term in LyndonSeries::new(15)?.terms() {
        let c = *term.coefficient.numer() as f64 / *term.coefficient.denom() as f64;
        parts[term.word.len() - 1] += evaluated(&term.bracket, &x, &y) * c;
    }
    for order in 1..=15 {
        assert!(parts[order - 1].norm() > 1e-6);
        let sum = parts[..order].iter().sum();
        assert_close(&bch(&x, &y, order)?, &sum, 64.0);
        assert_close(&LyndonSeries::new(order)?.evaluate(&x, &y)?, &sum, 64.0);
    }
    Ok(())
}

#[test]
fn the_highest_degree_has_the_published_counts() -> Result<(), Error> {
    // Casas and Murua, 2009.
    let series = LyndonSeries::new(MAX_LYNDON_DEGREE)?;
    let kept = series.terms().filter(|t| *t.coefficient.numer() != 0);
    assert_eq!((series.terms().len(), kept.count()), (111_013, 76_760));
    Ok(())
}

#[test]
fn the_series_converges_to_the_logarithm_at_every_size() -> Result<(), Error> {
    for n in [2, 5, 33, 130] {
        let (x, y) = (scattered(n, n, 0) / 4.0, scattered(n, n, 1) / 4.0);
        let log = logm(&(expm(&x)? * expm(&y)?))?;
        assert_close(&bch(&x, &y, 21)?, &log, 32.0 * (n as f64).sqrt());
    }
    Ok(())
}

#[test]
fn brackets_that_cancel_are_taken_precisely() -> Result<(), Error> {
    // The products differ by h², far below their last bit.
    let h = 2.0_f64.powi(-30);
    let x = dmatrix![0.0, 1.0 + h; 1.0, 0.0];
    let y = dmatrix![0.0, 1.0 + 2.0 * h; 1.0 + h, 0.0];
    assert_eq!(bch(&x, &y, 2)?[0], h * h / 2.0);
    let generators = [x, y, dmatrix![1.0, 0.0; 0.0, -1.0]];
    // This tolerance takes X and Y for one direction, which leaves the third coordinate well defined.
    let algebra = LieAlgebra::new(&generators, 1e-6)?;
    let found = dmatrix![
        algebra.structure_constants()?[0][(2, 1)],
        algebra.ad(&[1.0, 0.0, 0.0])?[(2, 1)]
    ];
    assert_close(&found, &dmatrix![h * h, h * h], 8.0);
    let corner = LogSignature::new(&dmatrix![0.0, 0.0; h, 0.0; h, h])?;
    let predicted = corner.predicted_defect(&generators[..2], 2)?;
    assert_close(&dmatrix![predicted[0]], &dmatrix![h.powi(4) / 2.0], 8.0);
    Ok(())
}

fn unit(n: usize, i: usize, j: usize) -> Matrix {
    Matrix::from_fn(n, n, |r, c| f64::from((r, c) == (i, j)))
}

#[test]
fn the_centre_of_a_span_that_is_not_closed_commutes_with_it() -> Result<(), Error> {
    // [E, F] is orthogonal to the span, so that every structure constant is 0.
    let third = unit(3, 2, 2);
    let generators = [unit(3, 0, 1), unit(3, 1, 0) + &third, &third * 5.0];
    let algebra = LieAlgebra::new(&generators, 1e-10)?;
    let centre = algebra.centre()?;
    assert_eq!(centre.len(), 1);
    assert_close(&centre[0].abs(), &third, 16.0);
    assert_close(
        &dmatrix![algebra.closure_residual()],
        &dmatrix![2.0_f64.sqrt()],
        16.0,
    );
    assert!(algebra.derived_series()?.iter().map(Vec::len).eq([3, 0]));
    Ok(())
}

#[test]
fn the_triangular_matrices_are_solvable_and_their_centre_is_the_identity() -> Result<(), Error> {
    let (n, g) = (8, expm(&scattered(8, 8, 0))?);
    let units = (0..n).flat_map(|j| (0..=j).map(move |i| unit(n, i, j)));
    let generators = batch(units, |a| conjugate(&g, &a))?;
    let algebra = LieAlgebra::new(&generators, 1e-10)?;
    let series = algebra.derived_series()?;
    assert!(series.iter().map(Vec::len).eq([36, 28, 21, 10, 0]));
    // Each change of basis has a condition of at most e².
    for last in batch(&series[3], |a| conjugate(&expm(&-scattered(8, 8, 0))?, a))? {
        let far = last.map_with_location(|i, j, x| if j >= i + 4 { x } else { 0.0 });
        assert_close(&last, &far, 64.0 * 4.0_f64.exp());
    }
    let (centre, identity) = (algebra.centre()?, Matrix::identity(n, n).normalize());
    assert_eq!(centre.len(), 1);
    assert_close(&centre[0].abs(), &identity, 64.0 * 4.0_f64.exp());
    Ok(())
}

#[test]
fn an_algebras_matrices_hold_the_coordinates_of_each_image() -> Result<(), Error> {
    let generators = Vec::from_iter((0..9).map(|k| scattered(14, 14, k) * (k + 1) as f64));
    let (algebra, t) = (LieAlgebra::new(&generators, 1e-10)?, scattered(9, 1, 9));
    let x: Matrix = generators.iter().zip(&t).map(|(a, &t)| a * t).sum();
    let g = expm(&scattered(14, 14, 10))?;
    let columns = |map: &dyn Fn(&Matrix) -> Result<Matrix, Error>| {
        batch(&generators, |a| algebra.coordinates(&map(a)?)).map(|t| Matrix::from_columns(&t))
    };
    assert_close(
        &algebra.ad(t.as_slice())?,
        &columns(&|a| commutator(&x, a))?,
        64.0,
    );
    assert_close(
        &algebra.group_ad(&g)?,
        &columns(&|a| conjugate(&g, a))?,
        64.0,
    );
    for (constants, x) in algebra.structure_constants()?.iter().zip(&generators) {
        assert_close(constants, &columns(&|a| commutator(x, a))?, 64.0);
    }
    Ok(())
}

#[test]
fn the_operators_are_kronecker_products_with_either_inversion() -> Result<(), Error> {
    for n in [1, 2, 12, 13] {
        let (x, identity) = (scattered(n, n, 0), Matrix::identity(n, n));
        assert_eq!(
            ad(&x)?,
            x.kronecker(&identity) - identity.kronecker(&x.transpose())
        );
        let expected = expm(&x)?.kronecker(&expm(&-x.transpose())?);
        assert_close(&group_ad(&expm(&x)?)?, &expected, 16.0);
        assert_eq!(group_ad(&(x * 0.0)), Err(Error::Singular));
    }
    assert_eq!(ad(&dmatrix![1e308, 0.0; 0.0, -1e308]), Err(Error::Overflow));
    assert_eq!(
        group_ad(&dmatrix![1e20_f32, 0.0; 0.0, 1e-20]),
        Err(Error::Overflow)
    );
    Ok(())
}

#[test]
fn dexp_is_inverted_on_each_side_of_the_series_limit() -> Result<(), Error> {
    for (n, size) in [2, 7, 33]
        .iter()
        .flat_map(|&n| [1e-9, 0.5, 1.2, 1.8, 2.2, 2.9].map(|s| (n, s)))
    {
        // A skew matrix has every eigenvalue of ad X on the line of the poles, which start at π.
        let (x, y) = (scattered(n, n, 0), scattered(n, n, 1));
        let x = &x - x.transpose();
        let x = &x * (size / x.singular_values().max());
        let roundings = 8.0 * (n as f64).sqrt() * size / size.sin();
        assert_close(
            &dexp_inverse(&x, &dexp(&x, &y)?)?,
            &y,
            roundings * size.max(1.0),
        );
    }
    Ok(())
}

#[test]
fn the_condition_of_a_symmetric_matrix_is_found_by_a_search_that_ends_early() -> Result<(), Error> {
    // Then ‖L‖₂ is ‖exp A‖₂.
    let a = scattered(12, 12, 0) * 3.0;
    let symmetric = &a + a.transpose();
    let g = expm(&symmetric)?;
    let expected = g.singular_values().max() * symmetric.norm() / g.norm();
    assert_close(
        &dmatrix![expm_condition(&symmetric)?],
        &dmatrix![expected],
        144.0,
    );
    Ok(())
}

#[test]
fn a_sum_tells_a_bad_term_from_an_overflow() {
    let mut generators = vec![dmatrix![1e308]; 5];
    assert_eq!(group_element(&generators, &[-1.0; 5]), Err(Error::Overflow));
    for k in [1, 4] {
        generators[k][0] = f64::INFINITY;
        assert_eq!(group_element(&generators, &[0.0; 5]), Err(Error::NotFinite));
        generators[k][0] = 0.0;
    }
    assert_eq!(jacobian_metric(&dmatrix![1e200; 0.0]), Err(Error::Overflow));
    assert_eq!(
        jacobian_metric(&dmatrix![1.0, f32::NAN]),
        Err(Error::NotFinite)
    );
}

#[test]
fn a_jacobians_metric_is_the_same_in_any_layout() -> Result<(), Error> {
    let whole = coarse(scattered(9, 1200, 0).transpose(), 16.0);
    let view = whole.view_with_steps((1, 1), (599, 3), (1, 2));
    let owned = Matrix::from_fn(599, 3, |i, j| view[(i, j)]);
    assert_eq!(jacobian_metric(&view)?, owned.tr_mul(&owned));
    assert_eq!(
        jacobian_metric(&single(&owned))?,
        single(&owned.tr_mul(&owned))
    );
    assert_eq!(jacobian_metric(&Matrix::zeros(0, 2))?, Matrix::zeros(2, 2));
    Ok(())
}
