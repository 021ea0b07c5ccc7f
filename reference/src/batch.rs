//! Many calls at once.

use crate::Error;

/// \[f(x₁), f(x₂), …\] for any function of this crate, with the place of the first failure.
///
/// Each item gets its own scaling and degree, so each result equals the single call's bit for bit,
/// whatever else is in the batch.
///
/// ```
/// # use lievae_reference::{nalgebra::*, *};
/// let turns = [0.1, 2.0].map(|angle| Matrix2::new(0.0, -angle, angle, 0.0));
/// assert_eq!(batch(&turns, expm)?[1], expm(&turns[1])?);
/// let pairs = batch(turns.iter().zip(&turns), |(a, e)| expm_frechet(a, e))?;
/// assert_eq!(pairs[0], expm_frechet(&turns[0], &turns[0])?);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`Error::Batch`], with the index and the error of the first item that fails.
pub fn batch<Item, Output>(
    items: impl IntoIterator<Item = Item>,
    mut function: impl FnMut(Item) -> Result<Output, Error>,
) -> Result<Vec<Output>, Error> {
    let call = |(index, item)| {
        function(item).map_err(|error| Error::Batch {
            index,
            error: Box::new(error),
        })
    };
    items.into_iter().enumerate().map(call).collect()
}
