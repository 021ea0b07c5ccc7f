//! The library's errors, as the exceptions of `lievae.errors`.

use lievae_reference::Error;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(lievae.errors, LieError);
import_exception!(lievae.errors, NoLogarithmError);
import_exception!(lievae.errors, NotFiniteError);
import_exception!(lievae.errors, OrderError);
import_exception!(lievae.errors, RadiusError);
import_exception!(lievae.errors, ResultOverflowError);
import_exception!(lievae.errors, ShapeError);
import_exception!(lievae.errors, SingularError);

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    let cause = match error {
        Error::Batch { error, .. } => *error,
        other => other,
    };
    match cause {
        Error::NoLogarithm => NoLogarithmError::new_err(message),
        Error::NotFinite => NotFiniteError::new_err(message),
        Error::Order { .. } => OrderError::new_err(message),
        Error::Radius => RadiusError::new_err(message),
        Error::Overflow => ResultOverflowError::new_err(message),
        Error::Shape { .. } | Error::Size { .. } | Error::Generator { .. } => {
            ShapeError::new_err(message)
        }
        Error::Singular => SingularError::new_err(message),
        _ => LieError::new_err(message),
    }
}

/// An order, for which a negative or huge integer is an `OrderError` like any other out of range.
pub fn as_order(object: &Bound<PyAny>) -> PyResult<usize> {
    let integer = object
        .py()
        .import("operator")?
        .call_method1("index", (object,))?;
    integer
        .extract()
        .map_err(|_| OrderError::new_err(format!("the order {integer} is out of range")))
}
