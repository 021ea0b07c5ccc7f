//! What a decoder makes of the group's action: the pull-back metric, and its uncertainty.
//!
//! A state s′ = G(t) e_s is an n×columns matrix, and `vec` lists a matrix row by row.

use nalgebra::allocator::Allocator;
use nalgebra::{DMatrix, DVector, DefaultAllocator, Dim, Matrix, OMatrix, Storage};

use crate::arguments::{all_finite, argument, dynamic, entries, norm_in_range, same_shape};
use crate::decompose::gram;
use crate::defect::exponentials_and_swap;
use crate::exponential::exp;
use crate::generators::algebra_element;
use crate::real::euclidean_norm;
use crate::square::Square;
use crate::{Error, Real, expm_frechet};

/// A differentiable map from states to images, each image a vector of one fixed length.
///
/// ```
/// use lievae_reference::nalgebra::{self, DMatrix, DVector, dmatrix};
/// use lievae_reference::{Decoder, Error, latent_metric, pair_uncertainty};
///
/// /// Shows the state as it is.
/// struct Plain;
///
/// impl Decoder for Plain {
///     fn decode(&self, state: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
///         Ok(DVector::from_column_slice(state.as_slice()))
///     }
///
///     fn jvp(&self, _: &DMatrix<f64>, direction: &DMatrix<f64>) -> Result<DVector<f64>, Error> {
///         self.decode(direction)
///     }
/// }
///
/// // At (1, 0), the first generator stretches at speed 3 and the second turns at speed 1.
/// let generators = [dmatrix![3.0, 0.0; 0.0, 0.0], dmatrix![0.0, -1.0; 1.0, 0.0]];
/// let metric = latent_metric(&Plain, &generators, &[0.0, 0.0], &dmatrix![1.0; 0.0])?;
/// assert_eq!(pair_uncertainty(&metric, 0, 1)?, 3.0);
/// # Ok::<(), Error>(())
/// ```
pub trait Decoder<T: Real = f64> {
    /// The image x̂ of a state.
    ///
    /// # Errors
    /// The decoder's own, such as [`Error::Shape`] for a state that it cannot take.
    fn decode(&self, state: &DMatrix<T>) -> Result<DVector<T>, Error>;

    /// The Jacobian-vector product: d/dh x̂(state + h·direction) at h = 0.
    ///
    /// # Errors
    /// As for [`decode`](Self::decode).
    fn jvp(&self, state: &DMatrix<T>, direction: &DMatrix<T>) -> Result<DVector<T>, Error>;
}

/// The group element G(t) = exp(Σ t_j A_j).
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let shear = [dmatrix![0.0, 1.0; 0.0, 0.0]];
/// assert_eq!(group_element(&shear, &[3.0])?, dmatrix![1.0, 3.0; 0.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Generator`] if there is no generator; [`Error::Shape`] unless all are square and of one
/// size, with one coordinate each; [`Error::NotFinite`]; [`Error::Overflow`].
pub fn group_element<T: Real, D: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    t: &[T],
) -> Result<OMatrix<T, D, D>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    exp(algebra_element(generators, t)?)
}

/// The Jacobian Z of vec(G(t) e_s) by t, which has n·columns rows and a column for each generator.
///
/// Column j is vec(L(Σ t_k A_k, A_j) e_s), where L is the derivative of [`expm_frechet`].
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let shear = [dmatrix![0.0, 1.0; 0.0, 0.0]];
/// assert_eq!(state_jacobian_by_t(&shear, &[3.0], &dmatrix![0.0; 2.0])?, dmatrix![2.0; 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// As for [`group_element`], and [`Error::Shape`] unless `e_s` has n rows.
pub fn state_jacobian_by_t<T: Real, D: Dim, R: Dim, C: Dim>(
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    t: &[T],
    e_s: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<DMatrix<T>, Error> {
    let generators: Vec<_> = generators.iter().map(dynamic).collect();
    let derivatives = state_derivatives(&generators, t, &dynamic(e_s))?;
    let entry = |k, j: usize| derivatives[j][(k / e_s.ncols(), k % e_s.ncols())];
    Ok(DMatrix::from_fn(e_s.len(), t.len(), entry))
}

/// The pull-back metric M = JᵀJ, where J is the Jacobian of the image by vec(state).
///
/// It costs one [`Decoder::jvp`] for each entry of the state. Where only ZᵀMZ is wanted,
/// [`latent_metric`] costs one for each generator.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// # struct Plain;
/// # impl Decoder for Plain {
/// #     fn decode(&self, s: &DMatrix<f64>) -> Result<DVector<f64>, Error> { Ok(s.column(0).into()) }
/// #     fn jvp(&self, _: &DMatrix<f64>, v: &DMatrix<f64>) -> Result<DVector<f64>, Error> { self.decode(v) }
/// # }
/// // `Plain` shows the state as it is: see `Decoder`.
/// assert_eq!(pullback_metric(&Plain, &dmatrix![3.0; 4.0])?, DMatrix::identity(2, 2));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// The decoder's; [`Error::NotFinite`] for the state or an image; [`Error::Shape`] if the images'
/// lengths differ; [`Error::Overflow`].
pub fn pullback_metric<T: Real, R: Dim, C: Dim>(
    decoder: &(impl Decoder<T> + ?Sized),
    state: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<DMatrix<T>, Error> {
    let state = &dynamic(state);
    all_finite(state.as_slice(), Error::NotFinite)?;
    let (n, columns) = state.shape();
    let unit = |k| {
        DMatrix::from_fn(n, columns, |i, j| {
            T::nearest(f64::from(i * columns + j == k))
        })
    };
    metric_along(decoder, state, (0..state.len()).map(unit))
}

/// The pull-back metric JᵀJ of any Jacobian J, which has a row for each output.
///
/// For the Jacobian of the image by t, it is the [`latent_metric`] that [`pair_uncertainty`] takes.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// assert_eq!(jacobian_metric(&Vector2::new(3.0, 4.0))?, dmatrix![25.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::NotFinite`]; [`Error::Overflow`].
pub fn jacobian_metric<T: Real, R: Dim, C: Dim>(
    jacobian: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<DMatrix<T>, Error> {
    // A NaN or an infinity in J shows on the diagonal.
    gram(jacobian)
        .map(T::nearest)
        .in_range()
        .or_else(|overflow| {
            all_finite(&entries(jacobian), Error::NotFinite)?;
            Err(overflow)
        })
}

/// The d×d metric ZᵀMZ on the coordinates t: the inner products of the images ∂x̂/∂t_j.
///
/// Z is [`state_jacobian_by_t`], and M is [`pullback_metric`] at G(t) e_s, which is never formed.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// # struct Plain;
/// # impl Decoder for Plain {
/// #     fn decode(&self, s: &DMatrix<f64>) -> Result<DVector<f64>, Error> { Ok(s.column(0).into()) }
/// #     fn jvp(&self, _: &DMatrix<f64>, v: &DMatrix<f64>) -> Result<DVector<f64>, Error> { self.decode(v) }
/// # }
/// // `Plain` shows the state as it is: see `Decoder`.
/// let shear = [dmatrix![0.0, 1.0; 0.0, 0.0]];
/// assert_eq!(latent_metric(&Plain, &shear, &[3.0], &dmatrix![0.0; 2.0])?, dmatrix![4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of both.
pub fn latent_metric<T: Real, D: Dim, R: Dim, C: Dim>(
    decoder: &(impl Decoder<T> + ?Sized),
    generators: &[Matrix<T, D, D, impl Storage<T, D, D>>],
    t: &[T],
    e_s: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<DMatrix<T>, Error> {
    let (generators, e_s) = (
        &generators.iter().map(dynamic).collect::<Vec<_>>(),
        &dynamic(e_s),
    );
    let state = act(&group_element(generators, t)?, e_s)?;
    metric_along(
        decoder,
        &state,
        state_derivatives(generators, t, e_s)?.into_iter(),
    )
}

/// U_ij = √λ_max of rows and columns i and j of a [`latent_metric`] (Dehdarirad et al., Eq 3 and
/// Theorem 1): the fastest that the image changes under a unit velocity in (t_i, t_j).
/// U_ii is that in t_i alone.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// assert_eq!(pair_uncertainty(&dmatrix![5.0, 4.0; 4.0, 5.0], 0, 1)?, 3.0);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Shape`] unless the metric is square; [`Error::Generator`] unless it has rows i and j;
/// [`Error::NotFinite`]; [`Error::Overflow`].
pub fn pair_uncertainty<T: Real, D: Dim>(
    latent_metric: &Matrix<T, D, D, impl Storage<T, D, D>>,
    i: usize,
    j: usize,
) -> Result<T, Error> {
    let (index, count) = (i.max(j), latent_metric.nrows());
    same_shape((count, count), latent_metric.shape())?;
    if index >= count {
        return Err(Error::Generator { index, count });
    }
    let block = [(i, i), (i, j), (j, j)].map(|at| latent_metric[at]);
    all_finite(&block, Error::NotFinite)?;
    let [a, b, c]: [f64; 3] = block.map(Into::into);
    let b = if i == j { 0.0 } else { b };
    let largest_eigenvalue = a.midpoint(c) + a.midpoint(-c).hypot(b);
    norm_in_range(largest_eigenvalue.max(0.0).sqrt())
}

/// The decoded order swap Δ = ‖x̂(exp(X) exp(Y) s) − x̂(exp(Y) exp(X) s)‖₂
/// (Dehdarirad et al., Eq 2).
///
/// For the pair i, j, X is t_i A_i, Y is t_j A_j, and the state s is Ĝ e_s.
///
/// The step between the two states comes from [`order_swap`](crate::order_swap). Where it is below
/// √ε of the state, or the two images differ from the decoder's derivative at the midpoint only by
/// their own rounding, subtracting them would cancel, and that derivative stands in for their
/// difference.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// # struct Plain;
/// # impl Decoder for Plain {
/// #     fn decode(&self, s: &DMatrix<f64>) -> Result<DVector<f64>, Error> { Ok(s.column(0).into()) }
/// #     fn jvp(&self, _: &DMatrix<f64>, v: &DMatrix<f64>) -> Result<DVector<f64>, Error> { self.decode(v) }
/// # }
/// // `Plain` shows the state as it is: see `Decoder`.
/// let (x, y) = (dmatrix![0.0, 1e-9; 0.0, 0.0], dmatrix![0.0, 0.0; 1e-9, 0.0]);
/// let delta = decoded_order_swap(&Plain, &x, &y, &dmatrix![3.0; 4.0])?;
/// assert!((delta - 5e-18).abs() < 1e-32);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`order_swap`](crate::order_swap) and of the decoder; [`Error::Shape`] unless the state
/// has n rows and the images have one length; [`Error::NotFinite`] for the state or an image.
pub fn decoded_order_swap<T: Real, D: Dim, R: Dim, C: Dim>(
    decoder: &(impl Decoder<T> + ?Sized),
    x: &Matrix<T, D, D, impl Storage<T, D, D>>,
    y: &Matrix<T, D, D, impl Storage<T, D, D>>,
    state: &Matrix<T, R, C, impl Storage<T, R, C>>,
) -> Result<T, Error> {
    let (n, state) = (x.nrows(), &dynamic(state));
    let [a, b, swap] = exponentials_and_swap(argument(&dynamic(x), n)?, argument(&dynamic(y), n)?)?;
    let (step, start) = (act(&swap, state)?, act(&b, &act(&a, state)?)?);
    let [length, scale] = [&step, &start].map(|m| euclidean_norm(m.as_slice()));
    let midpoint = &start + &step * T::nearest(0.5);
    let end = decoder.decode(&(&start + &step))?;
    let (before, linear) = (decoder.decode(&start)?, decoder.jvp(&midpoint, &step)?);
    for image in [&end, &before, &linear] {
        same_shape(end.shape(), image.shape())?;
        all_finite(image.as_slice(), Error::NotFinite)?;
    }
    let subtracted = &end - before;
    let epsilon: f64 = T::default_epsilon().into();
    let rounding = 8.0 * epsilon * euclidean_norm(end.as_slice());
    let cancels = length < epsilon.sqrt() * scale
        || euclidean_norm((&subtracted - &linear).as_slice()) < rounding;
    let change = if cancels { linear } else { subtracted };
    norm_in_range(euclidean_norm(change.as_slice()))
}

/// ∂(G(t) e_s)/∂t_j for each j.
fn state_derivatives<T: Real>(
    generators: &[DMatrix<T>],
    t: &[T],
    e_s: &DMatrix<T>,
) -> Result<Vec<DMatrix<T>>, Error> {
    let a = algebra_element(generators, t)?;
    let derivative = |generator| act(&expm_frechet(&a, generator)?.1, e_s);
    generators.iter().map(derivative).collect()
}

/// G s, for a finite square G.
fn act<T: Real>(g: &DMatrix<T>, state: &DMatrix<T>) -> Result<DMatrix<T>, Error> {
    same_shape((g.ncols(), state.ncols()), state.shape())?;
    all_finite(state.as_slice(), Error::NotFinite)?;
    let moved = g * state;
    all_finite(moved.as_slice(), Error::Overflow).map(|()| moved)
}

/// The inner products of the decoder's derivatives along some directions.
fn metric_along<T: Real>(
    decoder: &(impl Decoder<T> + ?Sized),
    state: &DMatrix<T>,
    directions: impl ExactSizeIterator<Item = DMatrix<T>>,
) -> Result<DMatrix<T>, Error> {
    let (columns, mut rows, mut jacobian) = (directions.len(), None, Vec::new());
    for direction in directions {
        let image = decoder.jvp(state, &direction)?;
        same_shape((*rows.get_or_insert(image.len()), 1), image.shape())?;
        jacobian.reserve_exact(columns * image.len() - jacobian.len());
        jacobian.extend_from_slice(image.as_slice());
    }
    jacobian_metric(&DMatrix::from_vec(rows.unwrap_or(0), columns, jacobian))
}
