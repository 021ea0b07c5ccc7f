//! The FactorVAE metric (Kim and Mnih, 2018): with a factor held fixed, which code varies least?

use std::fmt;

use clap::ValueEnum;
use lievae_backend::noise::Distribution;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::draws::{Draws, noise};
use super::sample::{Groups, Sample};
use super::{Evaluation, argmax, counts, share, variance};

/// A categorical variable has collapsed if a batch of any points would be all of one category more
/// often than this. It would win those votes, whatever factor was held.
const UNANIMOUS: f64 = 0.05;

/// Whose numbers FVM is run with. Scores under different protocols cannot be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Protocol {
    /// disentanglement_lib's: means, with a threshold of 0.05
    #[default]
    #[value(aliases = ["dlib", "disentanglement-lib"])]
    DisentanglementLib,
    /// CLG-VAE's: means, with a threshold of 0.1
    Clg,
    /// CFASL's: sampled codes, 800 votes, and the accuracy on those same votes
    Cfasl,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no protocol is hidden");
        f.write_str(value.get_name())
    }
}

struct Rules {
    sampled: bool,
    /// The points that each code's overall variance comes from.
    overall: usize,
    /// The least standard deviation of a code that takes part.
    threshold: f64,
    batch: usize,
    votes: usize,
    /// Without any, the score is the accuracy on the training votes.
    test_votes: Option<usize>,
}

impl Protocol {
    fn rules(self) -> Rules {
        let usual = Rules {
            sampled: false,
            overall: 10_000,
            threshold: 0.05,
            batch: 64,
            votes: 10_000,
            test_votes: Some(5_000),
        };
        match self {
            Self::DisentanglementLib => usual,
            Self::Clg => Rules {
                threshold: 0.1,
                ..usual
            },
            Self::Cfasl => Rules {
                sampled: true,
                overall: 100,
                threshold: 0.06,
                batch: 100,
                votes: 800,
                test_votes: None,
            },
        }
    }
}

/// The factor that was held, and the variance of each code: the continuous ones, then the discrete.
type Vote = (usize, Vec<f64>);

/// Records `fvm` and `fvm_continuous`, which come from the same batches.
pub fn add(sample: &Sample, protocol: Protocol, result: &mut Evaluation) {
    let rules = protocol.rules();
    let election = Election { sample, rules };
    let rules = &election.rules;
    if rules.sampled && sample.deviations.is_none() {
        result.note(format!(
            "The protocol {protocol} samples the codes, and these have no `logvar`: `fvm` takes them as samples."
        ));
    }

    let [training, test] = sample.parts.clone();
    let (all, continuous) = (0..test.end, sample.codes.len());
    let mut draws = Draws::new("fvm.overall", sample.seed, 0);
    let points: Vec<_> = (0..rules.overall).map(|_| draws.below(all.end)).collect();
    let overall = election.variances(&points, "fvm.overall", 0);
    let (active, idle): (Vec<_>, Vec<_>) =
        (0..continuous).partition(|&code| overall[code].sqrt() >= rules.threshold);
    if !idle.is_empty() {
        result.note(format!(
            "`fvm` leaves out {} of {continuous} continuous codes as collapsed, with a standard deviation below {}.",
            idle.len(),
            rules.threshold
        ));
    }
    let mut with_discrete = active.clone();
    for (variable, categories) in sample.categories.iter().enumerate() {
        let unanimous = |&count: &usize| (count as f64 / all.end as f64).powi(rules.batch as i32);
        if counts(categories).iter().map(unanimous).sum::<f64>() <= UNANIMOUS
            && overall[continuous + variable] > 0.0
        {
            with_discrete.push(continuous + variable);
        } else {
            result.note(format!(
                "`fvm` leaves out categorical variable {variable} as collapsed: nearly all points take one category."
            ));
        }
    }

    let voters = rules.test_votes.map_or(all, |_| training);
    let votes = election.votes(&sample.groups(voters), "fvm.train", rules.votes);
    let test_votes =
        (rules.test_votes).map(|count| election.votes(&sample.groups(test), "fvm.test", count));
    for (name, codes) in [("fvm", &with_discrete), ("fvm_continuous", &active)] {
        let winner = |(_, variances): &Vote| {
            argmax(codes.iter().map(|&code| -variances[code] / overall[code]))
        };
        let mut tally = vec![vec![0; sample.factors.len()]; codes.len()];
        for vote in &votes {
            if let Some(code) = winner(vote) {
                tally[code][vote.0] += 1;
            }
        }
        let right =
            |vote: &Vote| winner(vote).and_then(|code| argmax(&tally[code])) == Some(vote.0);
        let judged = test_votes.as_ref().unwrap_or(&votes);
        result.record(name, share(judged.iter().map(right)));
    }
    result.fvm_protocol = Some(protocol);
    result.active_codes = Some(active);
}

struct Election<'a> {
    sample: &'a Sample,
    rules: Rules,
}

impl Election<'_> {
    fn votes(&self, groups: &[Groups], name: &str, count: usize) -> Vec<Vote> {
        let vote = |number| {
            let mut draws = Draws::new(name, self.sample.seed, number);
            let factor = draws.below(groups.len());
            let batch = groups[factor].batch(self.rules.batch, &mut draws);
            (factor, self.variances(&batch, name, number))
        };
        (0..count).into_par_iter().map(vote).collect()
    }

    /// Each code's variance on some points. The name and the number key the noise of sampled codes.
    fn variances(&self, points: &[usize], name: &str, number: usize) -> Vec<f64> {
        let Sample { codes, seed, .. } = self.sample;
        let deviations = self.sample.deviations.as_ref();
        let sampling = deviations.filter(|_| self.rules.sampled).map(|deviations| {
            let (name, count) = (format!("{name}.noise"), codes.len() * points.len());
            let normal = noise(&name, *seed, number, Distribution::Normal, count);
            (deviations, normal)
        });
        let continuous = codes.iter().enumerate().map(|(j, code)| {
            let mut values: Vec<_> = points.iter().map(|&point| code[point]).collect();
            if let Some((deviations, normal)) = &sampling {
                for (k, &point) in points.iter().enumerate() {
                    values[k] += deviations[j][point] * f64::from(normal[j * points.len() + k]);
                }
            }
            variance(&values)
        });
        let discrete = self.sample.categories.iter().map(|categories| {
            let taken: Vec<_> = points.iter().map(|&point| categories[point]).collect();
            gini_variance(&taken)
        });
        continuous.chain(discrete).collect()
    }
}

/// Gini's form of the variance, Σᵢⱼ d(xᵢ, xⱼ) / 2n(n − 1), where d is 1 between different categories.
fn gini_variance(categories: &[usize]) -> f64 {
    let n = categories.len();
    let equal: usize = counts(categories).iter().map(|count| count * count).sum();
    (n * n - equal) as f64 / (2 * n * (n - 1)) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gini_variance_of_two_categories_is_that_of_their_indicator() {
        let indicator = variance(&[0.0, 1.0, 1.0, 0.0, 1.0]);
        assert!((gini_variance(&[4, 2, 2, 4, 2]) - indicator).abs() < 1e-15);
        assert_eq!(gini_variance(&[0, 1, 2]), 0.5);
    }
}
