//! The extension module behind the Python package `lievae`.

mod algebra;
mod arrays;
mod errors;
mod functions;
mod geometry;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::algebra::{LieAlgebra, LogSignature, path_defect, path_product};
    #[pymodule_export]
    use crate::geometry::{
        decoded_order_swap, group_element, jacobian_metric, latent_metric, pair_uncertainty,
        pullback_metric, state_jacobian_by_t,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::functions::register(module)
    }
}
