//! A model's settings and weights as the reference takes them.

use std::collections::BTreeMap;

use lievae_reference::vae;

use super::parameters::{self, Shapes};
use super::{Weights, named};
use crate::data::ImageShape;
use crate::settings::Likelihood;
use crate::{Error, Settings};

/// The weights that are a model's `own`. Any other belongs to a term from outside the crate, which
/// the reference does not know. `number` makes a scalar of each, given its parameter's name and its index.
pub(super) fn tensors<T>(
    own: &Shapes,
    weights: &Weights,
    number: impl Fn(&str, usize, f64) -> T,
) -> BTreeMap<String, vae::Tensor<T>> {
    let known = weights.iter().filter(|(name, _)| own.contains_key(*name));
    let each = known.map(|(name, array)| {
        let entries = array.data.iter().enumerate();
        let data = entries.map(|(index, &x)| number(name, index, x.into()));
        (name.clone(), vae::Tensor::new(&array.shape, data.collect()))
    });
    each.collect()
}

/// Any of the models with no discrete code.
pub(crate) fn baseline<T: vae::Scalar>(
    s: &Settings,
    image: ImageShape,
    weights: &Weights,
    number: impl Fn(&str, usize, f64) -> T,
) -> Result<vae::Baseline<T>, Error> {
    let settings = vae::BaselineSettings {
        height: image.height,
        width: image.width,
        bce: s.likelihood == Likelihood::CrossEntropy,
        split_exponential: s.split_exponential,
        tau: s.tau,
        section_threshold: s.section_threshold,
        alpha: s.alpha,
        beta: s.beta,
        lambda_hessian: s.lambda_hessian,
        lambda_commute: s.lambda_commute,
        lambda_codebook: s.lambda_codebook,
        lambda_section: s.lambda_section,
        lambda_encoder: s.lambda_encoder,
        lambda_decoder: s.lambda_decoder,
    };
    let own = parameters::all(&*named(s, image), s, image);
    Ok(vae::Baseline::new(
        settings,
        tensors(&own, weights, number),
    )?)
}
