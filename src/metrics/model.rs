//! The metrics of a model on images.

use lievae_backend::Array;
use lievae_backend::noise::Distribution;
use rayon::prelude::*;

use super::draws::{noise, points};
use super::{Evaluation, Generated, Metric, Options, Representation, factor_scores, fid};
use crate::data::{Dataset, read_batch};
use crate::settings::Likelihood;
use crate::{Codes, Error, Inference, Settings};

/// The most images behind `recon`.
const RECON_IMAGES: usize = 10_000;

/// The decoded images in memory at once.
const CHUNK: usize = 256;

/// Scores a model, which was trained with `settings`, on images and on whatever factors they have.
///
/// ```no_run
/// use lievae::{Device, Run, metrics};
///
/// let model = Run::open("runs/first")?.model()?;
/// let (mut inference, data) = (model.on(Device::default())?, model.settings.open_data()?);
/// let result = metrics::evaluate(&mut inference, &model.settings, &*data, &Default::default())?;
/// println!("{:?}", result.scores);
/// # Ok::<(), lievae::Error>(())
/// ```
///
/// # Errors
/// Those of [`Inference::encode`], [`Inference::decode`] and, for FID, [`compare`](super::compare).
/// [`Error::Input`] if a code is NaN, or if nothing that was asked for can be measured. Otherwise
/// what cannot is explained in [`Evaluation::notes`].
pub fn evaluate(
    model: &mut Inference,
    settings: &Settings,
    data: &dyn Dataset,
    options: &Options,
) -> Result<Evaluation, Error> {
    let mut result = Evaluation::default();
    // First, so that missing weights are found before any long work.
    let inception = (options.wants(Metric::Fid))
        .then(|| fid::network(options))
        .transpose()?;
    let factors = data.factors().filter(|_| options.wants_factors());
    if let Some(factors) = factors {
        factor_scores::expect_points(factors, data.len(), "images")?;
    } else if options.wants_factors() {
        result.note("The data has no factors, and FVM, the β-VAE score, MIG, SAP, DCI and the match of the categories need them.");
    }

    let [for_recon, for_factors, for_fid] = [
        (options.wants(Metric::Recon), RECON_IMAGES),
        (factors.is_some(), options.points),
        (inception.is_some(), options.fid_images),
    ]
    .map(|(wanted, most)| if wanted { most.min(data.len()) } else { 0 });
    let most = for_recon.max(for_factors).max(for_fid);
    let images = points(data.len(), most, options.seed);
    let codes = model.encode(data, &images)?;
    let representation = Representation::of(&codes, &settings.categories)?;

    if for_recon > 0 {
        let ([t, logits], mut sums) = (draw(&codes, options.seed), [0.0; 2]);
        for (number, images) in images[..for_recon].chunks(CHUNK).enumerate() {
            let mut pixels = vec![0; images.len() * data.shape().bytes()];
            read_batch(data, images, &mut pixels);
            for (sum, latents) in sums
                .iter_mut()
                .zip([[&codes.mu, &codes.logits], [&t, &logits]])
            {
                let [t, logits] =
                    latents.map(|all| all.rows((number * CHUNK..).take(images.len())));
                *sum += loss(settings.likelihood, &model.decode(&t, &logits)?, &pixels);
            }
        }
        result.record("recon", sums[0] / for_recon as f64);
        result.record("recon_sampled", sums[1] / for_recon as f64);
    }

    if let Some(factors) = factors {
        let rows: Vec<_> = (0..for_factors).collect();
        let (codes, factors) = ((&representation, &*rows), (factors, &images[..for_factors]));
        factor_scores::add(codes, factors, options, &mut result);
    }

    if let Some(inception) = inception {
        let [t, logits] = match options.fid_of {
            Generated::Reconstructions => [codes.mu, codes.logits],
            Generated::Samples => {
                // The prior is the posterior all of whose parameters are zero.
                let [mu, logvar, logits] = [codes.mu, codes.logvar, codes.logits]
                    .map(|posterior| Array::zeros(&[for_fid, posterior.shape[1]]));
                draw(&Codes { mu, logvar, logits }, options.seed)
            }
        };
        let made = fid::Images {
            count: for_fid,
            features: Box::new(|inception, rows| {
                let [t, logits] = [&t, &logits].map(|all| all.rows(rows.clone()));
                // As bytes, since published FID is of saved pictures.
                let decoded = model.decode(&t, &logits)?.data;
                let pixels = Vec::from_iter(decoded.iter().map(|x| (x * 255.0).round() as u8));
                inception.features(&pixels, data.shape())
            }),
        };
        let real = fid::Images::of(data, images[..for_fid].to_vec());
        fid::add(&inception, [real, made], &mut result)?;
        result.fid_of = result.fid_images.map(|_| options.fid_of);
    }
    result.finish()
}

/// Latents from the posteriors, and logits whose likeliest categories are a draw from them (Gumbel's trick).
fn draw(codes: &Codes, seed: u64) -> [Array; 2] {
    let Codes { mu, logvar, logits } = codes;
    let normal = noise("latents", seed, 0, Distribution::Normal, mu.data.len());
    let uniform = noise(
        "categories",
        seed,
        0,
        Distribution::Uniform,
        logits.data.len(),
    );
    [
        Array::from_fn(&mu.shape, |k| {
            mu.data[k] + (logvar.data[k] / 2.0).exp() * normal[k]
        }),
        Array::from_fn(&logits.shape, |k| logits.data[k] - (-uniform[k].ln()).ln()),
    ]
}

/// The sum over all pixels.
fn loss(likelihood: Likelihood, decoded: &Array, pixels: &[u8]) -> f64 {
    let of_pixel = |(&p, &byte): (&f32, &u8)| {
        let x = f32::from(byte) / 255.0;
        f64::from(match likelihood {
            Likelihood::SquaredError => (p - x).powi(2),
            Likelihood::CrossEntropy => {
                // f32 rounds a sure pixel to 0 or 1, whose loss would be infinite if it is wrong.
                let p = p.clamp(f32::MIN_POSITIVE, 1f32.next_down());
                -x * p.ln() - (1.0 - x) * (-p).ln_1p()
            }
        })
    };
    let size = decoded.row(0).len();
    let images = decoded.data.par_chunks(size).zip(pixels.par_chunks(size));
    let each: Vec<f64> = images
        .map(|(decoded, pixels)| decoded.iter().zip(pixels).map(of_pixel).sum())
        .collect();
    each.iter().sum()
}
