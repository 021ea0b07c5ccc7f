//! What a diagnosis finds.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Algebra, Audit, Estimate, ImageScore, Ranking, Screening};
use crate::words::{count, number, part, with_error};

/// A pair is commutative up to this [`relative_commutator`](Pair::relative_commutator), and
/// otherwise algebraic only up to this [`visibility`](Pair::visibility).
pub const THRESHOLD: f64 = 0.01;
/// A latent whose mean KL is below this many nats tells next to nothing of the image.
pub const COLLAPSED_BELOW: f64 = 0.1;
/// The pairs that the text lists.
const LISTED: usize = 45;
/// What the columns of the text mean.
const LEGEND: &str = "\
    D is how far two latents' generators are from commuting, and Δ how much the image changes when they swap order.\n\
    U is how fast it changes with them at all. R is Δ/(C·D), and Phase 2 trains its mean, R̄, toward 1 or more.";

/// Where order matters in a model, on some images.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where the images came from.
    pub data: String,
    /// How many of them were measured.
    pub images: usize,
    /// Whether t was μ and the categories the likeliest, and not drawn from the posterior.
    pub at_mean: bool,
    /// The step of the model.
    pub step: u64,
    /// C as adapted.
    pub c: f64,
    /// C as calibrated.
    pub c_calibrated: f64,
    /// Whether no C was given, so that both are calibrated from this very measurement.
    pub c_provisional: bool,
    /// R̄ at the adapted C: the mean of the pairs' [`r`](Pair::r).
    pub r_bar: f64,
    /// Its standard error, by a jackknife over groups of images.
    pub r_bar_se: Option<f64>,
    /// R̄ at the calibrated C. Lowering C raises R̄ for nothing, so this is the one to judge by.
    pub r_bar_calibrated: f64,
    /// Its standard error.
    pub r_bar_calibrated_se: Option<f64>,
    /// R̄ at the calibrated C over the pairs with no collapsed latent, if there are any.
    pub r_bar_active: Option<Estimate>,
    /// The [`THRESHOLD`] of the classes.
    pub threshold: f64,
    /// Each latent, in order.
    pub latents: Vec<Latent>,
    /// Each pair, in the order (0, 1), (0, 2), …, (1, 2), ….
    pub pairs: Vec<Pair>,
    /// What screening left out, if it left any pair out.
    pub screening: Option<Screening>,
    /// The algebra of the latents that have not collapsed, if there are two or more.
    pub algebra: Option<Algebra>,
    /// How well the [`scores`](Self::scores) rank the images by their reconstruction error.
    pub ranking: Ranking,
    /// The uncertainty of the images, or of an even spread of them, by rising index.
    #[serde(skip)]
    pub scores: Vec<ImageScore>,
    /// The disagreement with the reference on a few of the measurements.
    pub audit: Audit,
}

/// A continuous latent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Latent {
    /// Its number, from 0.
    pub index: usize,
    /// Its mean KL from the prior, in nats.
    pub kl: f64,
    /// Whether that is under [`COLLAPSED_BELOW`].
    pub collapsed: bool,
}

impl Latent {
    /// Each latent of some posteriors, from their means and log-variances, of which each row has `d`.
    pub(crate) fn all(d: usize, mu: &[f32], logvar: &[f32]) -> Vec<Self> {
        let latent = |index: usize| {
            let own = mu.iter().zip(logvar).skip(index).step_by(d);
            let kl = crate::pairs::mean(own.map(|(&mu, &logvar)| {
                let [mu, logvar] = [mu, logvar].map(f64::from);
                0.5 * (mu * mu + logvar.exp_m1() - logvar)
            }));
            Self {
                index,
                kl,
                collapsed: kl < COLLAPSED_BELOW,
            }
        };
        (0..d).map(latent).collect()
    }
}

/// Two latents. Each measure is a mean over images, and its standard error is `None` for one image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pair {
    /// The first latent, from 0.
    pub i: usize,
    /// The second, which is the larger.
    pub j: usize,
    /// The BCH deviation D (Eq 1).
    pub d: f64,
    /// Its standard error.
    pub d_se: Option<f64>,
    /// The decoded order swap Δ (Eq 2).
    pub delta: f64,
    /// Its standard error.
    pub delta_se: Option<f64>,
    /// U, the fastest that the image changes under a unit velocity of the two latents (Eq 3).
    pub u: f64,
    /// Its standard error.
    pub u_se: Option<f64>,
    /// R = Δ / (C·D + ε) at the adapted C.
    pub r: f64,
    /// Its standard error.
    pub r_se: Option<f64>,
    /// R at the calibrated C.
    pub r_calibrated: f64,
    /// Its standard error.
    pub r_calibrated_se: Option<f64>,
    /// ‖\[A_i, A_j\]‖. It depends on no image, and so has no error.
    pub commutator: f64,
    /// That over ‖A_i‖·‖A_j‖: from 0 to √2, whatever the generators' scales.
    pub relative_commutator: f64,
    /// Δ over what the decoder would show of a random matrix of the swap's size, 2D.
    pub visibility: f64,
    /// What those two make of the pair.
    pub class: Class,
    /// Whether either latent has collapsed.
    pub collapsed: bool,
    /// Whether screening left it out, so that R, and Δ as a multiple of D, rest on a few images.
    pub screened_out: bool,
    /// The number of images that Δ and R rest on.
    pub decoded_images: usize,
}

impl Pair {
    /// The columns of a table of pairs.
    pub(crate) const COLUMNS: &str = "i j class collapsed d d_se delta delta_se u u_se r r_se \
        r_calibrated r_calibrated_se commutator relative_commutator visibility screened_out \
        decoded_images";

    /// Its row in a table for readers: the latents, the commutator, D, Δ, U, R at the calibrated C,
    /// and the class with any marks.
    pub(crate) fn cells(&self) -> [String; 7] {
        let marks = [
            (self.collapsed, " (collapsed)"),
            (self.screened_out, " (screened out)"),
        ];
        let marks: String = marks
            .iter()
            .filter(|mark| mark.0)
            .map(|mark| mark.1)
            .collect();
        [
            format!("{}, {}", self.i, self.j),
            number(self.commutator),
            with_error(self.d, self.d_se),
            with_error(self.delta, self.delta_se),
            with_error(self.u, self.u_se),
            with_error(self.r_calibrated, self.r_calibrated_se),
            format!("{}{marks}", self.class),
        ]
    }

    /// max(0, C·D − Δ)².
    pub(crate) fn violation(&self, c: f64) -> f64 {
        (c * self.d - self.delta).max(0.0).powi(2)
    }
}

/// How a pair fails to commute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The generators commute: D ≈ 0 and Δ ≈ 0.
    Commutative,
    /// They do not, but the decoder is blind to it: D > 0 and Δ ≈ 0.
    AlgebraicOnly,
    /// They do not, and the images show it.
    StronglyNonCommutative,
}

impl Class {
    pub(crate) const ALL: [Self; 3] = [
        Self::Commutative,
        Self::AlgebraicOnly,
        Self::StronglyNonCommutative,
    ];

    pub(super) fn of(relative_commutator: f64, visibility: f64) -> Self {
        if relative_commutator <= THRESHOLD {
            Self::Commutative
        } else if visibility <= THRESHOLD {
            Self::AlgebraicOnly
        } else {
            Self::StronglyNonCommutative
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Commutative => "commutative",
            Self::AlgebraicOnly => "algebraic only",
            Self::StronglyNonCommutative => "strongly non-commutative",
        })
    }
}

impl Serialize for Class {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Diagnosis {
    /// The pairs from the largest Δ down, and those with a collapsed latent after all others.
    pub fn ranked(&self) -> Vec<&Pair> {
        let mut pairs: Vec<_> = self.pairs.iter().collect();
        pairs.sort_by(|a, b| (a.collapsed.cmp(&b.collapsed)).then(b.delta.total_cmp(&a.delta)));
        pairs
    }

    /// How many pairs are of each class, in a sentence or two.
    pub(crate) fn census(&self) -> String {
        let counted = |collapsed: bool| {
            let pairs = || self.pairs.iter().filter(|pair| pair.collapsed == collapsed);
            let of_class = Class::ALL.into_iter().rev().filter_map(|class| {
                let found = pairs().filter(|pair| pair.class == class).count();
                (found > 0).then(|| match pairs().count() {
                    1 => class.to_string(),
                    all => format!("{} {class}", part(found, all)),
                })
            });
            let classes = of_class.collect::<Vec<_>>().join(", ");
            (pairs().count() as u64, classes)
        };
        let [active, idle] = [false, true].map(counted);
        let mut sentences = Vec::new();
        if active.0 > 0 {
            let pairs = count(active.0, "pair");
            sentences.push(format!("The active latents make {pairs}: {}.", active.1));
        }
        if idle.0 > 0 {
            let pairs = count(idle.0, "pair");
            sentences.push(format!("A collapsed latent is in {pairs}: {}.", idle.1));
        }
        sentences.join(" ")
    }

    /// How the images were chosen and encoded, as a phrase.
    pub(crate) fn method(&self) -> String {
        let how = if self.at_mean {
            "at the posterior's mean"
        } else {
            "with latents drawn from the posterior"
        };
        format!("{}, {how}", count(self.images as u64, "image"))
    }

    /// What screening left out, in a sentence.
    pub(crate) fn screened(&self) -> Option<String> {
        let screening = self.screening?;
        let few = self.pairs.iter().map(|pair| pair.decoded_images).min()?;
        Some(format!(
            "Screening decoded the top {} of {} on every image, and the rest on {few}. \
             Those hold an estimated {:.0}% of the violation, and at most {:.0}%.",
            screening.decoded,
            count(self.pairs.len() as u64, "pair"),
            100.0 * screening.missed,
            100.0 * screening.missed_at_most
        ))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "Step {}, on {}: {}\n",
            self.step,
            self.method(),
            self.data
        )?;
        let line = |f: &mut fmt::Formatter, cells: [&str; 7]| {
            let [pair, commutator, d, delta, u, r, class] = cells;
            writeln!(
                f,
                "{pair:<9}{commutator:<11}{d:<20}{delta:<20}{u:<20}{r:<20}{class}"
            )
        };
        line(
            f,
            [
                "pair",
                "‖[A, A]‖",
                "D",
                "Δ",
                "U",
                "R, calibrated C",
                "class",
            ],
        )?;
        for pair in self.ranked().into_iter().take(LISTED) {
            let cells = pair.cells();
            line(f, cells.each_ref().map(String::as_str))?;
        }
        if self.pairs.len() > LISTED {
            let more = self.pairs.len() - LISTED;
            writeln!(f, "… and {more} more, which --json and --out give")?;
        }
        writeln!(f, "\n{LEGEND}")?;
        let calibrated = with_error(self.r_bar_calibrated, self.r_bar_calibrated_se);
        let c = number(self.c_calibrated);
        if self.c_provisional {
            writeln!(
                f,
                "\nC is not calibrated yet. R̄ at a provisional C of {c}: {calibrated}"
            )?;
        } else {
            let adapted = with_error(self.r_bar, self.r_bar_se);
            writeln!(f, "\nR̄ at the calibrated C of {c}: {calibrated}")?;
            writeln!(f, "R̄ at the adapted C of {}: {adapted}", number(self.c))?;
        }
        writeln!(f, "{}", self.census())?;
        let algebra = self.algebra.as_ref().map(|algebra| algebra.words.clone());
        for sentence in [self.screened(), algebra, self.ranking.words()]
            .iter()
            .flatten()
        {
            writeln!(f, "{sentence}")?;
        }
        let errors = self
            .audit
            .terms()
            .map(|(term, x)| format!("{term} {x:.0e}"));
        let errors = errors.collect::<Vec<_>>().join(", ");
        write!(f, "Relative errors against the reference: {errors}")
    }
}
