//! The pull-back geometry of a Jacobian, or of a decoder written in Python.

use std::sync::OnceLock;

use lievae_reference::nalgebra::{DMatrix, DVector};
use lievae_reference::{self as lie, Decoder, Error};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::{
    Object, detached, flattened, from_matrix, matrices, matrix, vector, with_transposes, with_view,
};
use crate::errors::{ShapeError, raise};

/// A Python object with the methods of `lievae.Decoder`, and the first exception that they raised.
struct Foreign {
    decoder: Py<PyAny>,
    failure: OnceLock<PyErr>,
}

impl Foreign {
    /// Runs `work`, which holds the GIL only while it is in the decoder.
    fn lend<R: Send>(
        decoder: &Object,
        work: impl Send + FnOnce(&Self) -> Result<R, Error>,
    ) -> PyResult<R> {
        let foreign = Self {
            decoder: decoder.clone().unbind(),
            failure: OnceLock::new(),
        };
        let result = decoder.py().detach(|| work(&foreign));
        foreign
            .failure
            .into_inner()
            .map_or_else(|| result.map_err(raise), Err)
    }

    fn call(&self, method: &str, arguments: &[&DMatrix<f64>]) -> Result<DVector<f64>, Error> {
        let image = Python::attach(|py| {
            let arrays = arguments.iter().map(|argument| from_matrix(py, argument));
            let arrays = PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?;
            flattened(&self.decoder.bind(py).call_method1(method, arrays)?)
        });
        image.map_err(|exception| {
            let problem = self.failure.get_or_init(|| exception).to_string();
            Error::Model {
                name: method.into(),
                problem,
            }
        })
    }
}

impl Decoder for Foreign {
    fn decode(&self, state: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.call("decode", &[state])
    }

    fn jvp(&self, state: &DMatrix<f64>, direction: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
        self.call("jvp", &[state, direction])
    }
}

/// G(t) = exp(Σ t_j A_j).
///
/// >>> group_element([[[0, 1], [0, 0]]], [3]).tolist()
/// [[1.0, 3.0], [0.0, 1.0]]
#[pyfunction]
pub fn group_element<'py>(
    py: Python<'py>,
    generators: &Object,
    t: &Object,
) -> PyResult<Object<'py>> {
    let t = vector(t)?;
    with_transposes(generators, |transposes| {
        detached(py, || Ok(lie::group_element(transposes, &t)?.transpose()))
    })?
}

/// The Jacobian Z of (G(t) e_s).ravel() by t.
///
/// >>> state_jacobian_by_t([[[0, 1], [0, 0]]], [3], [[0], [2]]).tolist()
/// [[2.0], [0.0]]
#[pyfunction]
pub fn state_jacobian_by_t<'py>(
    py: Python<'py>,
    generators: &Object,
    t: &Object,
    e_s: &Object,
) -> PyResult<Object<'py>> {
    let (generators, t, e_s) = (matrices(generators)?, vector(t)?, matrix(e_s)?);
    detached(py, || lie::state_jacobian_by_t(&generators, &t, &e_s))
}

/// The pull-back metric JᵀJ of a Jacobian with a row for each output.
///
/// >>> jacobian_metric([[3], [4]]).item()
/// 25.0
#[pyfunction]
pub fn jacobian_metric<'py>(py: Python<'py>, jacobian: &Object) -> PyResult<Object<'py>> {
    with_view(jacobian, |view| {
        detached(py, || lie::jacobian_metric(&view))
    })?
}

/// M = JᵀJ, where J is the Jacobian of the decoder's image by state.ravel().
///
/// >>> from types import SimpleNamespace
/// >>> pullback_metric(SimpleNamespace(jvp=lambda s, v: 2 * s * v), [[3]]).item()
/// 36.0
#[pyfunction]
pub fn pullback_metric<'py>(decoder: &Object<'py>, state: &Object) -> PyResult<Object<'py>> {
    let state = matrix(state)?;
    from_matrix(
        decoder.py(),
        &Foreign::lend(decoder, |decoder| lie::pullback_metric(decoder, &state))?,
    )
}

/// The metric ZᵀMZ on the coordinates t, at the cost of one `decoder.jvp` for each generator.
///
/// >>> from types import SimpleNamespace
/// >>> latent_metric(SimpleNamespace(jvp=lambda s, v: v), [[[3]]], [0], [[1]]).item()
/// 9.0
#[pyfunction]
pub fn latent_metric<'py>(
    decoder: &Object<'py>,
    generators: &Object,
    t: &Object,
    e_s: &Object,
) -> PyResult<Object<'py>> {
    let (generators, t, e_s) = (matrices(generators)?, vector(t)?, matrix(e_s)?);
    let metric = Foreign::lend(decoder, |decoder| {
        lie::latent_metric(decoder, &generators, &t, &e_s)
    })?;
    from_matrix(decoder.py(), &metric)
}

/// U_ij = √λ_max of rows and columns i and j of a latent metric.
///
/// >>> pair_uncertainty([[5, 4], [4, 5]], 0, 1)
/// 3.0
#[pyfunction]
pub fn pair_uncertainty(metric: &Object, i: isize, j: isize) -> PyResult<f64> {
    let absent = |k| ShapeError::new_err(format!("there is no generator {k}"));
    let [i, j] = [i, j].map(|k| usize::try_from(k).map_err(|_| absent(k)));
    let (i, j) = (i?, j?);
    with_view(metric, |view| lie::pair_uncertainty(&view, i, j))?.map_err(raise)
}

/// Δ = ‖decode(exp(X) exp(Y) s) − decode(exp(Y) exp(X) s)‖₂, accurate where that would cancel.
///
/// >>> from types import SimpleNamespace
/// >>> plain = SimpleNamespace(decode=lambda s: s, jvp=lambda s, v: v)
/// >>> f"{decoded_order_swap(plain, [[0, 1e-9], [0, 0]], [[0, 0], [1e-9, 0]], [[3], [4]]):.4}"
/// '5e-18'
#[pyfunction]
pub fn decoded_order_swap(
    decoder: &Object,
    x: &Object,
    y: &Object,
    state: &Object,
) -> PyResult<f64> {
    let (x, y, state) = (matrix(x)?, matrix(y)?, matrix(state)?);
    Foreign::lend(decoder, |decoder| {
        lie::decoded_order_swap(decoder, &x, &y, &state)
    })
}
