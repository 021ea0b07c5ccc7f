//! The mean and the standard deviation over seeds, with every run accounted for.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::Serialize;

use super::{Job, Scores, Status, Sweep};
use crate::metrics::{Metric, Options};

/// What a run's summary adds to its scores. A table shows the first two unless it is told otherwise.
pub(super) const OF_SUMMARY: [&str; 4] = ["c_calibrated", "r_bar_calibrated", "c", "r_bar"];

/// A sweep's results.
#[derive(Clone, Debug, Serialize)]
pub struct Table {
    /// The scores that Markdown and LaTeX show. The rows and the CSV have all of them.
    pub columns: Vec<String>,
    /// One for each data set, model and variant.
    pub rows: Vec<Row>,
    /// What the scores were taken on, and how.
    pub sources: Vec<String>,
    /// Each run that failed, and why; what the evaluations remarked on.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) measured: Vec<String>,
    #[serde(skip)]
    pub(super) runs: Vec<(Job, Status)>,
}

/// The runs that differ only in their seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The name of the data.
    pub data: String,
    /// The name of the model.
    pub model: String,
    /// The name of the variant, if any.
    pub variant: String,
    /// The number of runs with scores.
    pub finished: usize,
    /// The number whose last attempt failed.
    pub failed: usize,
    /// The number of the rest.
    pub unfinished: usize,
    /// Each score that some run has.
    pub scores: BTreeMap<String, Statistic>,
}

/// One score over the seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Statistic {
    /// The mean.
    pub mean: f64,
    /// The sample standard deviation, with n − 1 below the line; none for one run.
    pub std: Option<f64>,
    /// The number of runs that have this score.
    pub n: usize,
}

impl Statistic {
    fn of(values: &[f64]) -> Self {
        let n = values.len();
        let mean = values.iter().sum::<f64>() / n as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let std = (n > 1).then(|| (squares / (n - 1) as f64).sqrt());
        Self { mean, std, n }
    }
}

/// A metric's name and its aliases, among which are the names of all its scores.
fn names(metric: Metric) -> Vec<String> {
    let value = metric.to_possible_value().expect("no metric is hidden");
    value.get_name_and_aliases().map(Into::into).collect()
}

/// Every name that a score of an evaluation can have, in order.
pub(super) fn score_names() -> impl Iterator<Item = String> {
    Metric::value_variants().iter().copied().flat_map(names)
}

/// Refuses now what would otherwise show only after the training.
pub(super) fn check_columns(columns: &[String], options: &Options) -> Result<(), String> {
    if options.points == 0 || options.fid_images == 0 {
        return Err("in [evaluate], `points` and `fid_images` must be above 0".into());
    }
    for column in columns
        .iter()
        .filter(|name| !OF_SUMMARY.contains(&name.as_str()))
    {
        let metric = Metric::from_str(column, false).map_err(|_| {
            let known: Vec<_> = score_names().chain(OF_SUMMARY.map(Into::into)).collect();
            format!(
                "there is no column `{column}`; there are {}",
                known.join(", ")
            )
        })?;
        let by_default = options.metrics.is_empty() && metric != Metric::Fid;
        if !by_default && !options.metrics.contains(&metric) {
            return Err(format!(
                "the column `{column}` needs `{}` among the `metrics` of [evaluate]",
                names(metric)[0]
            ));
        }
    }
    Ok(())
}

fn finished(runs: &[(Job, Status)]) -> impl Iterator<Item = (&Job, &Scores)> {
    runs.iter().filter_map(|(job, status)| match status {
        Status::Finished(scores) => Some((job, &**scores)),
        _ => None,
    })
}

impl Row {
    fn new(runs: &[(Job, Status)]) -> Self {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        for (name, &value) in finished(runs).flat_map(|(_, scores)| &scores.values) {
            values.entry(name).or_default().push(value);
        }
        let failed = runs.iter().filter(|run| matches!(run.1, Status::Failed(_)));
        let (job, finished, failed) = (&runs[0].0, finished(runs).count(), failed.count());
        Self {
            data: job.data.clone(),
            model: job.model.clone(),
            variant: job.variant.clone(),
            finished,
            failed,
            unfinished: runs.len() - finished - failed,
            scores: (values.into_iter())
                .map(|(name, values)| (name.clone(), Statistic::of(&values)))
                .collect(),
        }
    }
}

impl Table {
    pub(super) fn new(sweep: &Sweep) -> Self {
        let runs = sweep
            .jobs
            .iter()
            .map(|job| (job.clone(), sweep.status(job)));
        let runs: Vec<_> = runs.collect();
        let alike = |(a, _): &(Job, Status), (b, _): &(Job, Status)| {
            (&a.data, &a.model, &a.variant) == (&b.data, &b.model, &b.variant)
        };
        let rows: Vec<_> = runs.chunk_by(alike).map(Row::new).collect();
        let is_measured = |name: &String| rows.iter().any(|row| row.scores.contains_key(name));
        let with = |summary: &[&str]| -> Vec<String> {
            let all = score_names().chain(summary.iter().map(|&name| name.into()));
            all.filter(is_measured).collect()
        };
        // A name such as `dci` stands for all of that metric's scores.
        let spelt_out = |column: &String| {
            let scores = Metric::from_str(column, false).map_or(Vec::new(), names);
            let scores: Vec<_> = scores.into_iter().filter(is_measured).collect();
            if scores.is_empty() || is_measured(column) {
                vec![column.clone()]
            } else {
                scores
            }
        };
        Self {
            columns: match &sweep.columns[..] {
                [] => with(&OF_SUMMARY[..2]),
                chosen => chosen.iter().flat_map(spelt_out).collect(),
            },
            measured: with(&OF_SUMMARY),
            sources: sources(&runs, &sweep.evaluate),
            notes: notes(&runs),
            rows,
            runs,
        }
    }

    /// The numbers of runs that are finished, failed and unfinished.
    pub fn counts(&self) -> [usize; 3] {
        let sum = |count: fn(&Row) -> usize| self.rows.iter().map(count).sum();
        [
            sum(|row| row.finished),
            sum(|row| row.failed),
            sum(|row| row.unfinished),
        ]
    }
}

fn sources(runs: &[(Job, Status)], options: &Options) -> Vec<String> {
    let images = finished(runs).map(|(job, scores)| format!("{}: {}.", job.data, scores.images));
    let mut lines = Vec::from_iter(images.collect::<BTreeSet<_>>());
    if finished(runs).any(|(_, scores)| scores.values.contains_key("fvm")) {
        lines.push(format!("FVM's protocol: {}.", options.fvm_protocol));
    }
    let precisions = finished(runs).filter_map(|(_, scores)| Some(scores.precision?.to_string()));
    let precisions = Vec::from_iter(precisions.collect::<BTreeSet<_>>());
    if !precisions.is_empty() {
        lines.push(format!("Trained in {}.", precisions.join(" and ")));
    }
    lines
}

fn notes(runs: &[(Job, Status)]) -> Vec<String> {
    let failures = runs.iter().filter_map(|(job, status)| match status {
        Status::Failed(reason) => Some(format!("{} failed: {reason}", job.folder)),
        _ => None,
    });
    let mut remarks = BTreeMap::<_, Vec<_>>::new();
    for (job, scores) in finished(runs) {
        for note in &scores.notes {
            remarks.entry(note).or_default().push(&job.folder);
        }
    }
    let remarks = remarks.into_iter().map(|(note, runs)| match runs[..] {
        [run] => format!("{run}: {note}"),
        _ => format!("{} runs, {} among them: {note}", runs.len(), runs[0]),
    });
    failures.chain(remarks).collect()
}
