//! The effect of order along a whole path of moves, beside its prediction from the log-signature.

use std::fmt;
use std::str::FromStr;

use lievae_backend::Array;
use lievae_reference::nalgebra::DMatrix;
use lievae_reference::{LogSignature, group_element, path_defect};
use serde::Serialize;

use super::Estimate;
use super::plans::Start;
use super::statistics::mean;
use crate::data::Dataset;
use crate::words::{count, number, with_error};
use crate::{Error, Inference};

/// Moves of the latents, one after another. With X_k the sum of amount·A_latent over move k, the
/// path acts on a state as exp(X₁)·exp(X₂)⋯, and the straight path as exp(X₁ + X₂ + …).
///
/// As text, commas part the moves, and `&` joins the latents of one move:
///
/// ```
/// use lievae::diagnostics::Path;
///
/// assert_eq!("0:1, 3:1, 0:-1, 3:-1".parse::<Path>()?, Path::square(0, 3, 1.0));
/// assert_eq!("0:1 & 2:0.5".parse::<Path>()?, Path(vec![vec![(0, 1.0), (2, 0.5)]]));
/// # Ok::<(), lievae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Path(pub Vec<Vec<(usize, f64)>>);

impl Path {
    /// The closed loop along i, along j, back along i and back along j.
    pub fn square(i: usize, j: usize, side: f64) -> Self {
        let moves = [(i, side), (j, side), (i, -side), (j, -side)];
        Self(moves.map(|step| vec![step]).into())
    }

    /// Its corners, a row for each, from the origin.
    fn points(&self, d: usize) -> Result<DMatrix<f64>, Error> {
        let mut points = DMatrix::zeros(self.0.len() + 1, d);
        for (k, step) in self.0.iter().enumerate() {
            points.set_row(k + 1, &points.row(k).into_owned());
            for &(latent, amount) in step {
                *points.get_mut((k + 1, latent)).ok_or_else(|| {
                    let last = d - 1;
                    Error::Settings(format!(
                        "the path moves latent {latent}, but the latents are 0 to {last}"
                    ))
                })? += amount;
            }
        }
        Ok(points)
    }
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let part = |part: &str| {
            let parsed = part.split_once(':').and_then(|(latent, amount)| {
                let amount = amount.trim().parse::<f64>().ok().filter(|x| x.is_finite());
                latent.trim().parse().ok().zip(amount)
            });
            parsed.ok_or_else(|| {
                let part = part.trim();
                Error::Settings(format!(
                    "`{part}` is not a move: a path is written LATENT:AMOUNT,…, as in 0:1,1:1,0:-1,1:-1"
                ))
            })
        };
        let moves = text
            .split(',')
            .map(|step| step.split('&').map(part).collect());
        Ok(Self(moves.collect::<Result<_, _>>()?))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let step = |step: &Vec<(usize, f64)>| {
            let parts = step
                .iter()
                .map(|(latent, amount)| format!("{latent}:{amount}"));
            parts.collect::<Vec<_>>().join("&")
        };
        f.write_str(&self.0.iter().map(step).collect::<Vec<_>>().join(","))
    }
}

/// How far a path ends from the straight path with the same net move, which for a closed loop is
/// no move at all. Distances between images are means over the images tried.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathEffect {
    /// The path, as text.
    pub path: String,
    /// The number of images that it was tried on.
    pub images: usize,
    /// The signed area that it encloses in the plane of each pair (i, j), where that is not zero.
    pub areas: Vec<(usize, usize, f64)>,
    /// The distance between the two ends in the group, ‖exp(X₁)·exp(X₂)⋯ − exp(X₁ + X₂ + …)‖.
    pub defect: f64,
    /// The distance between their images: the decoded effect of order.
    pub decoded: Estimate,
    /// That distance as predicted by the log-signature to level 2, the areas, and to level 3.
    pub predicted: [Estimate; 2],
    /// The distance from the image at the path's end to each of those predictions of it.
    pub prediction_error: [Estimate; 2],
}

impl fmt::Display for PathEffect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Path {}, on {}: order changes the image by {}.",
            self.path,
            count(self.images as u64, "image"),
            with_error(self.decoded.value, self.decoded.se)
        )?;
        (0..2).try_for_each(|k| {
            write!(
                f,
                " Level {} of the log-signature predicts {}, and its image is off by {}.",
                k + 2,
                number(self.predicted[k].value),
                number(self.prediction_error[k].value)
            )
        })
    }
}

/// The end of a path less that of the straight one, in the group: exact, and at levels 2 and 3.
struct Defects {
    straight: DMatrix<f64>,
    exact: DMatrix<f64>,
    predicted: [DMatrix<f64>; 2],
    areas: DMatrix<f64>,
}

impl Defects {
    fn new(generators: &[DMatrix<f64>], path: &Path) -> Result<Self, Error> {
        let points = path.points(generators.len())?;
        let signature = LogSignature::new(&points)?;
        let [second, third] = [2, 3].map(|level| signature.predicted_defect(generators, level));
        Ok(Self {
            straight: group_element(generators, signature.increment().as_slice())?,
            exact: path_defect(generators, &points)?,
            predicted: [second?, third?],
            areas: signature.areas().clone(),
        })
    }

    /// States and their changes: from the straight end to the true one and to both predictions,
    /// then from the true one to both predictions.
    fn moves(&self, state: &DMatrix<f64>) -> [[DMatrix<f64>; 2]; 5] {
        let (straight, change) = (&self.straight * state, &self.exact * state);
        let [a, b] = self
            .predicted
            .each_ref()
            .map(|x| [straight.clone(), x * state]);
        let end = &straight + &change;
        let [c, d] = self
            .predicted
            .each_ref()
            .map(|x| [end.clone(), (x - &self.exact) * state]);
        [[straight, change], a, b, c, d]
    }
}

impl Inference {
    /// Tries a path on the state Ĝ·e_s of each image at `indices`.
    ///
    /// # Errors
    /// [`Error::Settings`] if it moves a latent that the model lacks; [`Error::Input`] if there is no
    /// image or generator, or the path leads past f32's range, and [`Error::Reference`] if past f64's;
    /// those of [`encode`](Self::encode).
    pub fn path_effect(
        &mut self,
        data: &dyn Dataset,
        indices: &[usize],
        path: &Path,
    ) -> Result<PathEffect, Error> {
        let defects = Defects::new(&self.generators()?, path)?;
        if indices.is_empty() {
            return Err(Error::Input("there is no image to try the path on".into()));
        }
        let mut distances = Vec::new();
        for states in self.states(data, indices)?.chunks(self.images_at_once()) {
            let moves: Vec<_> = states
                .iter()
                .flat_map(|state| defects.moves(state))
                .collect();
            let [.., pixels] = self.compare(&moves)?;
            let norm = |row| {
                pixels
                    .row(row)
                    .iter()
                    .map(|&x| f64::from(x).powi(2))
                    .sum::<f64>()
                    .sqrt()
            };
            distances.extend((0..moves.len()).map(norm));
        }
        let [decoded, a, b, c, d] =
            [0, 1, 2, 3, 4].map(|k| mean(distances[k..].iter().step_by(5).copied()));
        let pairs = self.about.settings.pairs().into_iter();
        let areas = pairs.map(|(i, j)| (i, j, defects.areas[(i, j)]));
        Ok(PathEffect {
            path: path.to_string(),
            images: indices.len(),
            areas: areas.filter(|area| area.2 != 0.0).collect(),
            defect: defects.exact.norm(),
            decoded,
            predicted: [a, b],
            prediction_error: [c, d],
        })
    }

    /// The images at a path's end and as predicted at levels 2 and 3, the image at the straight
    /// path's end, and the distances between the two. Each has those three rows.
    pub(crate) fn path_images(&mut self, start: &Start, path: &Path) -> Result<[Array; 3], Error> {
        self.compare(&Defects::new(&start.generators, path)?.moves(&start.state)[..3])
    }
}
