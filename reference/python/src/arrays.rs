//! From anything that NumPy takes for a real array to nalgebra's matrices, and back.

use lievae_reference::nalgebra::{DMatrix, DMatrixView, DVector, Dyn};
use lievae_reference::{Error, Real, batch};
use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::errors::{ShapeError, raise};

pub type Object<'py> = Bound<'py, PyAny>;
pub type View<'a, T = f64> = DMatrixView<'a, T, Dyn, Dyn>;

/// What transposing the arguments does. Unless it matters, NumPy's rows may stand as columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Transposes {
    /// f(Xᵀ, Yᵀ) = f(X, Y)ᵀ.
    Commute,
    /// f(Yᵀ, Xᵀ) = f(X, Y)ᵀ.
    Reverse,
    Matter,
}

/// The shape of the result for one n×n matrix.
#[derive(Clone, Copy)]
pub enum Gives {
    Number,
    Matrix,
    Operator,
}

/// The object itself if it is an array, and else what NumPy makes of it. It must be real.
pub fn real_array<'py>(object: &Object<'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let array = match object.cast::<PyUntypedArray>() {
        Ok(array) => array.clone(),
        Err(_) => {
            let numpy = object.py().import("numpy")?;
            numpy.call_method1("asarray", (object,))?.cast_into()?
        }
    };
    let dtype = array.dtype();
    if b"biuf".contains(&dtype.kind()) {
        Ok(array)
    } else {
        Err(PyTypeError::new_err(format!(
            "expected real numbers, found {dtype}"
        )))
    }
}

/// Whether this is a `float32` array, in either byte order.
pub fn is_single(array: &Bound<PyUntypedArray>) -> bool {
    let dtype = array.dtype();
    dtype.kind() == b'f' && dtype.itemsize() == size_of::<f32>()
}

/// An aligned, C-contiguous array of `T`: the object itself if it is one, and else a copy.
fn array<'py, T: Element>(object: &Object<'py>) -> PyResult<PyReadonlyArrayDyn<'py, T>> {
    if let Ok(array) = object.cast::<PyArrayDyn<T>>()
        && array.is_c_contiguous()
        && array.data().is_aligned()
    {
        return Ok(array.try_readonly()?);
    }
    let copy = real_array(object)?.call_method1("astype", (T::get_dtype(object.py()), "C"))?;
    Ok(copy.cast_into::<PyArrayDyn<T>>()?.try_readonly()?)
}

fn wrong_shape(expected: &str, found: &[usize]) -> PyErr {
    ShapeError::new_err(format!("expected {expected}, found the shape {found:?}"))
}

/// The entries of an array of any shape, in C order.
pub fn flattened(object: &Object) -> PyResult<DVector<f64>> {
    Ok(DVector::from_column_slice(array(object)?.as_slice()?))
}

pub fn vector(object: &Object) -> PyResult<Vec<f64>> {
    let array = array(object)?;
    match array.shape() {
        [_] => Ok(array.as_slice()?.to_vec()),
        shape => Err(wrong_shape("a vector", shape)),
    }
}

/// Item k of a stack of matrices in C order.
fn item<T: Real>(entries: &[T], k: usize, rows: usize, columns: usize) -> View<'_, T> {
    let entries = &entries[k * rows * columns..][..rows * columns];
    View::from_slice_with_strides(entries, rows, columns, columns, 1)
}

/// The transpose of such an n×n item, which is contiguous to nalgebra.
fn transposed_item<T: Real>(entries: &[T], k: usize, n: usize) -> View<'_, T> {
    View::from_slice_with_strides(&entries[k * n * n..][..n * n], n, n, 1, n)
}

/// Lends a matrix to `work` as it lies in memory.
pub fn with_view<R>(object: &Object, work: impl FnOnce(View) -> R) -> PyResult<R> {
    let array = array(object)?;
    let &[rows, columns] = array.shape() else {
        return Err(wrong_shape("a matrix", array.shape()));
    };
    Ok(work(item(array.as_slice()?, 0, rows, columns)))
}

/// Lends the transposes of a stack of square matrices to `work`.
pub fn with_transposes<R>(object: &Object, work: impl FnOnce(&[View]) -> R) -> PyResult<R> {
    let array = array(object)?;
    let (count, n) = match *array.shape() {
        [count, rows, columns] if rows == columns => (count, rows),
        _ => return Err(wrong_shape("a stack of square matrices", array.shape())),
    };
    let entries = array.as_slice()?;
    Ok(work(&Vec::from_iter(
        (0..count).map(|k| transposed_item(entries, k, n)),
    )))
}

pub fn matrix(object: &Object) -> PyResult<DMatrix<f64>> {
    with_view(object, |view| {
        DMatrix::from_fn(view.nrows(), view.ncols(), |i, j| view[(i, j)])
    })
}

pub fn matrices(object: &Object) -> PyResult<Vec<DMatrix<f64>>> {
    with_transposes(object, |stack| stack.iter().map(View::transpose).collect())
}

fn shaped<'py, T: Element>(
    py: Python<'py>,
    entries: Vec<T>,
    shape: &[usize],
) -> PyResult<Object<'py>> {
    let array = PyArray1::from_vec(py, entries);
    match shape {
        [] => array.as_any().get_item(0),
        _ => Ok(array.reshape(shape)?.into_any()),
    }
}

pub fn from_vector<'py>(py: Python<'py>, vector: &DVector<f64>) -> Object<'py> {
    PyArray1::from_slice(py, vector.as_slice()).into_any()
}

pub fn from_matrix<'py>(py: Python<'py>, matrix: &DMatrix<f64>) -> PyResult<Object<'py>> {
    shaped(
        py,
        matrix.transpose().data.into(),
        &[matrix.nrows(), matrix.ncols()],
    )
}

/// A stack of n×n matrices, which may be empty.
pub fn from_matrices<'py>(
    py: Python<'py>,
    matrices: &[DMatrix<f64>],
    n: usize,
) -> PyResult<Object<'py>> {
    let mut entries = Vec::with_capacity(matrices.len() * n * n);
    for matrix in matrices {
        entries.extend_from_slice(matrix.transpose().as_slice());
    }
    shaped(py, entries, &[matrices.len(), n, n])
}

/// Runs `work` without the GIL, and returns its matrix as an array.
pub fn detached<'py>(
    py: Python<'py>,
    work: impl Send + FnOnce() -> Result<DMatrix<f64>, Error>,
) -> PyResult<Object<'py>> {
    from_matrix(py, &py.detach(work).map_err(raise)?)
}

/// Stacks of n×n matrices, broadcast to one shape.
fn stacks<'py, T: Element>(objects: &[&Object<'py>]) -> PyResult<Vec<PyReadonlyArrayDyn<'py, T>>> {
    let arrays = objects
        .iter()
        .map(|object| array(object))
        .collect::<PyResult<Vec<_>>>()?;
    let first = arrays[0].shape();
    let n = first.last().copied().unwrap_or_default();
    if let Some(other) = arrays
        .iter()
        .find(|array| !array.shape().ends_with(&[n, n]))
    {
        return Err(wrong_shape("square matrices of one size", other.shape()));
    }
    let Some(other) = arrays.iter().find(|array| array.shape() != first) else {
        return Ok(arrays);
    };
    let numpy = other.py().import("numpy")?;
    let shape = numpy
        .call_method1("broadcast_shapes", (first, other.shape()))
        .map_err(|_| {
            wrong_shape(
                &format!("a batch that broadcasts with {first:?}"),
                other.shape(),
            )
        })?;
    let broadcast = |a: &PyReadonlyArrayDyn<'py, T>| {
        array(&numpy.call_method1("broadcast_to", (a.as_any(), &shape))?)
    };
    arrays.iter().map(broadcast).collect()
}

/// Applies a function of `N` matrices with `M` results along the leading axes, without the GIL.
pub fn map<'py, T: Real + Element, const N: usize, const M: usize>(
    objects: [&Object<'py>; N],
    transposes: Transposes,
    gives: Gives,
    function: impl Sync + Fn([View<T>; N]) -> Result<[DMatrix<T>; M], Error>,
) -> PyResult<Object<'py>> {
    let (py, arrays) = (objects[0].py(), stacks::<T>(&objects)?);
    let mut shape = arrays[0].shape().to_vec();
    let n = shape.split_off(shape.len() - 2)[0];
    let inputs = arrays
        .iter()
        .map(|array| array.as_slice())
        .collect::<Result<Vec<_>, _>>()?;
    let call = |k: usize| {
        let results = function(std::array::from_fn(|i| match transposes {
            Transposes::Commute => transposed_item(inputs[i], k, n),
            Transposes::Reverse => transposed_item(inputs[N - 1 - i], k, n),
            Transposes::Matter => item(inputs[i], k, n, n),
        }))?;
        Ok(results.map(|matrix| match transposes {
            Transposes::Matter => Vec::from(matrix.transpose().data),
            _ => Vec::from(matrix.data),
        }))
    };
    let outputs = py.detach(|| {
        if shape.is_empty() {
            return call(0);
        }
        let count: usize = shape.iter().product();
        let mut outputs = [(); M].map(|()| Vec::new());
        batch(0..count, |k| {
            for (all, item) in outputs.iter_mut().zip(call(k)?) {
                all.reserve_exact((count - k) * item.len());
                all.extend(item);
            }
            Ok(())
        })?;
        Ok(outputs)
    });
    match gives {
        Gives::Number => {}
        Gives::Matrix => shape.extend([n; 2]),
        Gives::Operator => shape.extend([n * n; 2]),
    }
    let outputs = outputs
        .map_err(raise)?
        .into_iter()
        .map(|entries| shaped(py, entries, &shape));
    let mut outputs = outputs.collect::<PyResult<Vec<_>>>()?;
    match M {
        1 => Ok(outputs.remove(0)),
        _ => Ok(pyo3::types::PyTuple::new(py, outputs)?.into_any()),
    }
}
