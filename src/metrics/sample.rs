//! The points that the factor metrics see, in a training part and a test part that share none.
//!
//! disentanglement_lib draws both with replacement from all the data. On a small data set that tests
//! on training points, and noise would score well.

use std::collections::BTreeMap;
use std::ops::Range;

use super::draws::Draws;
use super::{Evaluation, Representation};
use crate::data::Factors;

/// The most points that a classifier or a histogram is fitted to.
pub const TRAIN: usize = 10_000;
/// The most that it is tested on.
pub const TEST: usize = 5_000;

const FEWEST_POINTS: usize = 50;
/// With fewer points for each of its values, on average, a factor is left out.
const POINTS_A_VALUE: usize = 10;

/// Codes and factors as columns. The first two thirds of the points are the training part.
pub struct Sample {
    pub codes: Vec<Vec<f64>>,
    /// The posterior's standard deviations, where they are known.
    pub deviations: Option<Vec<Vec<f64>>>,
    pub categories: Vec<Vec<usize>>,
    /// Those that can be scored.
    pub factors: Vec<Factor>,
    pub parts: [Range<usize>; 2],
    /// The first [`TRAIN`] of the training part.
    pub train: Range<usize>,
    /// The first [`TEST`] of the test part.
    pub test: Range<usize>,
    pub seed: u64,
}

pub struct Factor {
    pub name: String,
    /// Each point's index, as the data has it.
    pub indices: Vec<usize>,
    /// Each point's value, numbered so that those in `train` are `0..classes`.
    pub labels: Vec<usize>,
    pub classes: usize,
}

impl Sample {
    /// Point k has the codes of `rows[k]` and the factors of `images[k]`. `None`, with a note, if
    /// nothing can be scored.
    pub fn new(
        (codes, rows): (&Representation, &[usize]),
        (factors, images): (&Factors, &[usize]),
        seed: u64,
        result: &mut Evaluation,
    ) -> Option<Self> {
        let points = rows.len();
        if points < FEWEST_POINTS {
            result.note(format!(
                "The factor metrics need at least {FEWEST_POINTS} points, and these are too few: {points}."
            ));
            return None;
        }
        let split = points * 2 / 3;
        let (train, test) = (0..split.min(TRAIN), split..points.min(split + TEST));
        let fitted = train.len() + test.len();

        let table: Vec<_> = images.iter().map(|&image| factors.of(image)).collect();
        let mut scored = Vec::new();
        for (k, name) in factors.names().iter().enumerate() {
            let factor = Factor::new(name, table.iter().map(|row| row[k]).collect(), train.end);
            let values = Groups::by(&factor.labels, train.clone().chain(test.clone())).len();
            if factor.classes == 1 {
                result.note(format!(
                    "The factor `{name}` is constant on the training points, and is left out."
                ));
            } else if values * POINTS_A_VALUE > fitted {
                result.note(format!(
                    "The factor `{name}` is left out: it takes {values} values on {fitted} points, which is \
                     too few points for each ({POINTS_A_VALUE} are needed). If it is continuous, put it in bins."
                ));
            } else {
                scored.push(factor);
            }
        }
        if scored.is_empty() {
            result.note("No factor is left for the factor metrics.");
            return None;
        }
        if fitted < TRAIN + TEST {
            result.note(format!(
                "The factor metrics have {points} points, where published ones have {} or more, so \
                 they are noisier and may be lower.",
                TRAIN + TEST
            ));
        }

        let columns = |values: &[f64], map: fn(f64) -> f64| {
            let column = |j| rows.iter().map(move |row| row * codes.width + j);
            (0..codes.width)
                .map(|j| column(j).map(|place| map(values[place])).collect())
                .collect()
        };
        let drawn = |all: &Vec<usize>| rows.iter().map(|&row| all[row]).collect();
        Some(Self {
            codes: columns(&codes.mu, |mu| mu),
            deviations: (codes.logvar.as_ref()).map(|all| columns(all, |x| (x / 2.0).exp())),
            categories: codes.categories.iter().map(drawn).collect(),
            factors: scored,
            parts: [0..split, split..points],
            train,
            test,
            seed,
        })
    }

    /// The training and the test points of a column.
    pub fn split<'a, T>(&self, column: &'a [T]) -> [&'a [T]; 2] {
        [&column[self.train.clone()], &column[self.test.clone()]]
    }

    /// For each factor, these points by its value.
    pub fn groups(&self, points: Range<usize>) -> Vec<Groups> {
        let of = |factor: &Factor| Groups::new(&factor.labels, points.clone());
        self.factors.iter().map(of).collect()
    }
}

impl Factor {
    fn new(name: &str, indices: Vec<usize>, train: usize) -> Self {
        let mut numbers = BTreeMap::new();
        let mut number = |&index: &usize| {
            let next = numbers.len();
            *numbers.entry(index).or_insert(next)
        };
        let labels: Vec<_> = indices.iter().map(&mut number).collect();
        Self {
            name: name.into(),
            classes: labels[..train].iter().max().map_or(0, |last| last + 1),
            indices,
            labels,
        }
    }
}

/// Points that share a factor's value with at least one other.
pub struct Groups {
    groups: Vec<Vec<usize>>,
    /// Each point's group, and its place there.
    members: Vec<(usize, usize)>,
}

impl Groups {
    /// [`POINTS_A_VALUE`] sees to it that each part has a group.
    fn new(labels: &[usize], points: Range<usize>) -> Self {
        let mut groups = Self::by(labels, points);
        groups.retain(|group| group.len() > 1);
        let members = (groups.iter().enumerate())
            .flat_map(|(k, group)| (0..group.len()).map(move |place| (k, place)))
            .collect();
        Self { groups, members }
    }

    fn by(labels: &[usize], points: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for point in points {
            groups.entry(labels[point]).or_default().push(point);
        }
        groups.into_values().collect()
    }

    /// A batch, drawn with replacement, that shares a value. Values come up as often as they occur.
    pub fn batch(&self, size: usize, draws: &mut Draws) -> Vec<usize> {
        let group = &self.groups[draws.pick(&self.members).0];
        (0..size).map(|_| *draws.pick(group)).collect()
    }

    /// Two different points that share a value.
    pub fn pair(&self, draws: &mut Draws) -> [usize; 2] {
        let &(group, place) = draws.pick(&self.members);
        let group = &self.groups[group];
        let other = (place + 1 + draws.below(group.len() - 1)) % group.len();
        [group[place], group[other]]
    }
}
