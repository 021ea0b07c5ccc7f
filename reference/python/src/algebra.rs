//! What algebra some generators span, and paths in their coordinates.

use lievae_reference as lie;
use pyo3::prelude::*;

use crate::arrays::{
    Object, detached, from_matrices, from_matrix, from_vector, is_single, matrices, matrix,
    real_array, vector, with_view,
};
use crate::errors::{as_order, raise};

/// The span of a d×n×n stack of generators, examined as a Lie algebra.
///
/// Ranks are decided in an orthonormal basis, where anything up to `tolerance` counts as zero.
/// By default it is 1e-8, and 1e-4 for `float32` generators.
///
/// >>> affine = LieAlgebra([[[1, 0], [0, 0]], [[0, 1], [0, 0]]])
/// >>> affine.dimension, affine.is_closed, affine.killing_signature(), len(affine.centre())
/// (2, True, (1, 0, 1), 0)
/// >>> [len(basis) for basis in affine.derived_series()]
/// [2, 1, 0]
#[pyclass(frozen, module = "lievae")]
pub struct LieAlgebra {
    algebra: lie::LieAlgebra,
    size: usize,
}

#[pymethods]
impl LieAlgebra {
    #[new]
    #[pyo3(signature = (generators, tolerance = None))]
    fn new(py: Python, generators: &Object, tolerance: Option<f64>) -> PyResult<Self> {
        let array = real_array(generators)?;
        let tolerance = tolerance.unwrap_or(if is_single(&array) { 1e-4 } else { 1e-8 });
        let generators = matrices(&array)?;
        let algebra = py
            .detach(|| lie::LieAlgebra::new(&generators, tolerance))
            .map_err(raise)?;
        Ok(Self {
            algebra,
            size: generators[0].nrows(),
        })
    }

    /// The dimension of the span.
    #[getter]
    fn dimension(&self) -> usize {
        self.algebra.dimension()
    }

    /// √(Σ_{a<b} ‖the part of [B_a, B_b] outside the span‖²_F), for an orthonormal basis B.
    #[getter]
    fn closure_residual(&self) -> f64 {
        self.algebra.closure_residual()
    }

    /// Whether the closure residual is within the tolerance.
    #[getter]
    fn is_closed(&self) -> bool {
        self.algebra.is_closed()
    }

    /// The t for which Σ t_j A_j is nearest to X.
    fn coordinates<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let t = with_view(x, |x| self.algebra.coordinates(&x))?;
        Ok(from_vector(x.py(), &t.map_err(raise)?))
    }

    /// The array c with [A_i, A_j] = Σ_k c[i, j, k] A_k.
    fn structure_constants<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let mut ads = py
            .detach(|| self.algebra.structure_constants())
            .map_err(raise)?;
        ads.iter_mut().for_each(|ad| ad.transpose_mut());
        from_matrices(py, &ads, ads.len())
    }

    /// The matrix whose column j holds the coordinates of [Σ t_i A_i, A_j].
    fn ad<'py>(&self, py: Python<'py>, t: &Object) -> PyResult<Object<'py>> {
        let t = vector(t)?;
        detached(py, || self.algebra.ad(&t))
    }

    /// The matrix whose column j holds the coordinates of G A_j G⁻¹.
    fn group_ad<'py>(&self, py: Python<'py>, g: &Object) -> PyResult<Object<'py>> {
        let g = matrix(g)?;
        detached(py, || self.algebra.group_ad(&g))
    }

    /// K_ij = tr(ad A_i ad A_j).
    fn killing_form<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        detached(py, || self.algebra.killing_form())
    }

    /// The numbers of positive, negative and zero eigenvalues of the Killing form on the span.
    fn killing_signature(&self, py: Python) -> PyResult<(usize, usize, usize)> {
        let signature = py
            .detach(|| self.algebra.killing_signature())
            .map_err(raise)?;
        Ok((signature.positive, signature.negative, signature.zero))
    }

    /// An orthonormal basis of the X in the span with [X, A_j] = 0 for every j.
    fn centre<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        from_matrices(
            py,
            &py.detach(|| self.algebra.centre()).map_err(raise)?,
            self.size,
        )
    }

    /// Orthonormal bases of g, [g, g], [[g, g], [g, g]], …, for as long as they shrink.
    fn derived_series<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let series = py.detach(|| self.algebra.derived_series()).map_err(raise)?;
        series
            .iter()
            .map(|basis| from_matrices(py, basis, self.size))
            .collect()
    }
}

/// Levels 1 to 3 of log(exp(x₁) ⊗ ⋯ ⊗ exp(x_m)), for the steps x_k between the rows of `points`.
///
/// >>> LogSignature([[0, 0], [1, 0], [1, 1]]).areas.tolist()
/// [[0.0, 0.5], [-0.5, 0.0]]
#[pyclass(frozen, module = "lievae")]
pub struct LogSignature(lie::LogSignature);

#[pymethods]
impl LogSignature {
    #[new]
    fn new(py: Python, points: &Object) -> PyResult<Self> {
        with_view(points, |points| {
            py.detach(|| lie::LogSignature::new(&points))
        })?
        .map(Self)
        .map_err(raise)
    }

    /// Level 1: the last point less the first.
    #[getter]
    fn increment<'py>(&self, py: Python<'py>) -> Object<'py> {
        from_vector(py, self.0.increment())
    }

    /// Level 2: the Lévy areas ½∫ (t_i dt_j − t_j dt_i).
    #[getter]
    fn areas<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        from_matrix(py, self.0.areas())
    }

    /// Level 3: the coefficients of e_i ⊗ e_j ⊗ e_k.
    #[getter]
    fn third_level<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        from_matrices(py, self.0.third_level(), self.0.increment().len())
    }

    /// The prediction of `path_defect` from the levels up to `level`, which is from 1 to 3.
    fn predicted_defect<'py>(
        &self,
        generators: &Object<'py>,
        #[pyo3(from_py_with = as_order)] level: usize,
    ) -> PyResult<Object<'py>> {
        let (py, generators) = (generators.py(), matrices(generators)?);
        detached(py, || self.0.predicted_defect(&generators, level))
    }
}

/// exp(X₁) ⋯ exp(X_m), where X_k = Σ_j (points[k, j] − points[k − 1, j]) A_j.
///
/// >>> path_product([[[0, 1], [0, 0]], [[0, 0], [1, 0]]], [[0, 0], [1, 0], [1, 1]]).tolist()
/// [[2.0, 1.0], [1.0, 1.0]]
#[pyfunction]
pub fn path_product<'py>(
    py: Python<'py>,
    generators: &Object,
    points: &Object,
) -> PyResult<Object<'py>> {
    let (generators, points) = (matrices(generators)?, matrix(points)?);
    detached(py, || lie::path_product(&generators, &points))
}

/// exp(X₁) ⋯ exp(X_m) − exp(X₁ + … + X_m), accurate on tiny paths. See `path_product`.
///
/// >>> corner = [[0, 0], [1e-9, 0], [1e-9, 1e-9]]
/// >>> f"{path_defect([[[0, 1], [0, 0]], [[0, 0], [1, 0]]], corner)[0, 0]:.4}"
/// '5e-19'
#[pyfunction]
pub fn path_defect<'py>(
    py: Python<'py>,
    generators: &Object,
    points: &Object,
) -> PyResult<Object<'py>> {
    let (generators, points) = (matrices(generators)?, matrix(points)?);
    detached(py, || lie::path_defect(&generators, &points))
}
