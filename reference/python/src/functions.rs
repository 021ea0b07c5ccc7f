//! The functions of square matrices, which take leading batch axes.

use lievae_reference as lie;
use lievae_reference::nalgebra::DMatrix;
use pyo3::prelude::*;

use crate::arrays::{Gives, Object, Transposes, is_single, map, real_array};
use crate::errors::{as_order, raise};

/// Defines each function for `float32` if all its matrices are, and for `float64` otherwise.
macro_rules! batched {
    ($(
        $(#[$doc:meta])*
        $name:ident($($matrix:ident),+ $(; $order:ident)?) -> $gives:ident, $transposes:ident, $results:expr;
    )+) => {
        $(
            $(#[$doc])*
            #[pyfunction]
            fn $name<'py>(
                $($matrix: &Object<'py>,)+
                $(#[pyo3(from_py_with = as_order)] $order: usize,)?
            ) -> PyResult<Object<'py>> {
                let arrays = [$(real_array($matrix)?),+];
                let objects = arrays.each_ref().map(Bound::as_any);
                let (transposes, gives) = (Transposes::$transposes, Gives::$gives);
                if arrays.iter().all(is_single) {
                    map::<f32, _, _>(objects, transposes, gives, |[$($matrix),+]| {
                        lie::$name($(&$matrix,)+ $($order)?).map($results)
                    })
                } else {
                    map::<f64, _, _>(objects, transposes, gives, |[$($matrix),+]| {
                        lie::$name($(&$matrix,)+ $($order)?).map($results)
                    })
                }
            }
        )+

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)+
            module.add_function(wrap_pyfunction!(bch_coefficients, module)?)
        }
    };
}

batched! {
    /// exp(A) = Σ Aᵏ/k!.
    ///
    /// >>> expm([[0, 1], [0, 0]]).tolist()
    /// [[1.0, 1.0], [0.0, 1.0]]
    expm(a) -> Matrix, Commute, |m| [m];

    /// exp(A) − I, accurate however small A is.
    ///
    /// >>> expm1([[1e-30]]).item()
    /// 1e-30
    expm1(a) -> Matrix, Commute, |m| [m];

    /// The pair exp(A), L(A, E), where L(A, E) = d/dh exp(A + hE) at h = 0.
    ///
    /// >>> [m.item() for m in expm_frechet([[0]], [[3]])]
    /// [1.0, 3.0]
    expm_frechet(a, e) -> Matrix, Commute, |(m, l)| [m, l];

    /// L(Aᵀ, G): the gradient of a loss by A, if G is its gradient by exp(A).
    ///
    /// >>> expm_adjoint([[0, 1], [0, 0]], [[1, 0], [0, 1]]).round(12).tolist()
    /// [[1.0, 0.0], [1.0, 1.0]]
    expm_adjoint(a, g) -> Matrix, Commute, |m| [m];

    /// The relative condition number ‖L(A, ·)‖₂ ‖A‖_F / ‖exp(A)‖_F.
    ///
    /// >>> round(expm_condition([[-1000]]))
    /// 1000
    expm_condition(a) -> Number, Commute, |x| [DMatrix::from_element(1, 1, x)];

    /// The real X with exp(X) = A whose eigenvalues have imaginary parts in (−π, π).
    ///
    /// >>> logm([[0, -1], [1, 0]]).round(4).tolist()
    /// [[0.0, -1.5708], [1.5708, 0.0]]
    logm(a) -> Matrix, Commute, |m| [m];

    /// The pair log(A), d/dh log(A + hE) at h = 0.
    ///
    /// >>> [m.round(4).item() for m in logm_frechet([[4]], [[1]])]
    /// [1.3863, 0.25]
    logm_frechet(a, e) -> Matrix, Commute, |(m, l)| [m, l];

    /// L_log(Aᵀ, G): the gradient of a loss by A, if G is its gradient by log(A).
    ///
    /// >>> logm_adjoint([[4]], [[1]]).round(12).item()
    /// 0.25
    logm_adjoint(a, g) -> Matrix, Commute, |m| [m];

    /// [X, Y] = XY − YX, to about one and a half times the working precision.
    ///
    /// >>> commutator([[0, 1], [0, 0]], [[0, 0], [1, 0]]).tolist()
    /// [[1.0, 0.0], [0.0, -1.0]]
    commutator(x, y) -> Matrix, Reverse, |m| [m];

    /// The n²×n² matrix that takes Y.ravel() to [X, Y].ravel().
    ///
    /// >>> ad([[1, 0], [0, -1]]).diagonal().tolist()
    /// [0.0, 2.0, -2.0, 0.0]
    ad(x) -> Operator, Commute, |m| [m];

    /// The n²×n² matrix Ad_G that takes Y.ravel() to (G Y G⁻¹).ravel().
    ///
    /// >>> group_ad([[2, 0], [0, 1]]).diagonal().tolist()
    /// [1.0, 2.0, 0.5, 1.0]
    group_ad(g) -> Operator, Commute, |m| [m];

    /// Ad_G Y = G Y G⁻¹.
    ///
    /// >>> conjugate([[2, 0], [0, 1]], [[0, 1], [0, 0]]).tolist()
    /// [[0.0, 2.0], [0.0, 0.0]]
    conjugate(g, y) -> Matrix, Matter, |m| [m];

    /// dexp_X(Y) = L(X, Y) exp(−X) = Σ ad_Xᵏ Y/(k + 1)!.
    ///
    /// >>> dexp([[1, 0], [0, 0]], [[0, 1], [0, 0]])[0, 1].round(4).item()
    /// 1.7183
    dexp(x, y) -> Matrix, Matter, |m| [m];

    /// The W with dexp_X(W) = Y.
    ///
    /// >>> dexp_inverse([[1, 0], [0, 0]], [[0, 1], [0, 0]])[0, 1].round(4).item()
    /// 0.582
    dexp_inverse(x, y) -> Matrix, Matter, |m| [m];

    /// The series X + Y + ½[X, Y] + … of log(exp(X) exp(Y)) through degree `order`, from 1 to 64.
    ///
    /// >>> bch([[0, 1], [0, 0]], [[0, 0], [1, 0]], 2).tolist()
    /// [[0.5, 1.0], [1.0, -0.5]]
    bch(x, y; order) -> Matrix, Reverse, |m| [m];

    /// A bound on ‖log(exp(X) exp(Y)) − bch(X, Y, order)‖_F, for ‖X‖₂ + ‖Y‖₂ < 1.0868 at least.
    ///
    /// >>> bool(bch_remainder_bound([[0, 0.1], [0, 0]], [[0, 0], [0.1, 0]], 12) < 1e-12)
    /// True
    bch_remainder_bound(x, y; order) -> Number, Commute, |x| [DMatrix::from_element(1, 1, x)];

    /// ‖exp(X + Y) − exp(X) exp(Y)‖_F, accurate when X and Y nearly commute.
    ///
    /// >>> f"{bch_deviation([[0, 1e-9], [0, 0]], [[0, 0], [1e-9, 0]]):.4}"
    /// '7.071e-19'
    bch_deviation(x, y) -> Number, Reverse, |x| [DMatrix::from_element(1, 1, x)];

    /// exp(X) exp(Y) − exp(Y) exp(X), accurate when X and Y nearly commute.
    ///
    /// >>> f"{order_swap([[0, 1e-9], [0, 0]], [[0, 0], [1e-9, 0]])[0, 0]:.4}"
    /// '1e-18'
    order_swap(x, y) -> Matrix, Reverse, |m| [m];
}

/// (w, [w], c_w) for each Lyndon word w of log(eˣeʸ) = Σ c_w [w], through a degree from 1 to 20.
///
/// >>> bch_coefficients(3)[3]
/// ('XXY', '[X,[X,Y]]', Fraction(1, 12))
#[pyfunction]
fn bch_coefficients(
    py: Python<'_>,
    #[pyo3(from_py_with = as_order)] degree: usize,
) -> PyResult<Vec<(String, String, Object<'_>)>> {
    let series = py
        .detach(|| lie::LyndonSeries::new(degree))
        .map_err(raise)?;
    let fraction = py.import("fractions")?.getattr("Fraction")?;
    let entry = |term: lie::LyndonTerm| {
        Ok((
            term.word,
            term.bracket,
            fraction.call1(term.coefficient.into_raw())?,
        ))
    };
    series.terms().map(entry).collect()
}
