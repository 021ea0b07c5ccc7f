//! Runs the metrics that hold codes against the true factors, where the data allows them.

use super::sample::Sample;
use super::{
    Evaluation, Metric, Options, Representation, beta_vae, categories, dci, draws, fvm,
    information, sap, variance,
};
use crate::Error;
use crate::data::Factors;

/// A code whose standard deviation is below this has collapsed, by disentanglement_lib's measure.
const COLLAPSED: f64 = 0.05;

/// Scores codes against the factors of the same points.
///
/// # Errors
/// [`Error::Input`] if they differ in their number of points, or if nothing that was asked for can
/// be measured. Otherwise what cannot is explained in [`Evaluation::notes`].
pub fn score(
    codes: &Representation,
    factors: &Factors,
    options: &Options,
) -> Result<Evaluation, Error> {
    expect_points(factors, codes.points(), "codes")?;
    let mut result = Evaluation::default();
    if options.names(Metric::Recon) || options.names(Metric::Fid) {
        result.note("`recon` and `fid` need a model and its images, and these are only codes.");
    }
    if codes.sizes_assumed {
        result.note(
            "`logits` is taken as one categorical variable; if it is several, give --categories.",
        );
    }
    if options.wants_factors() {
        let rows = draws::points(codes.points(), options.points, options.seed);
        add((codes, &rows), (factors, &rows), options, &mut result);
    }
    result.finish()
}

pub fn expect_points(factors: &Factors, points: usize, of: &str) -> Result<(), Error> {
    if factors.images() == points {
        return Ok(());
    }
    Err(Error::Input(format!(
        "there are {points} rows of {of} and {} of factors; each needs one row for each point",
        factors.images()
    )))
}

/// Adds the scores of the points whose codes are at some rows, and whose factors are at some others.
pub fn add(
    codes: (&Representation, &[usize]),
    factors: (&Factors, &[usize]),
    options: &Options,
    result: &mut Evaluation,
) {
    let Some(sample) = &Sample::new(codes, factors, options.seed, result) else {
        return;
    };
    result.points = Some(codes.1.len());
    result.factors = sample.factors.iter().map(|f| f.name.clone()).collect();
    if (sample.codes.iter()).all(|code| variance(code).sqrt() < COLLAPSED) {
        result.note(format!(
            "The continuous codes have collapsed: each has a standard deviation below {COLLAPSED}."
        ));
    }

    let two_factors = (sample.factors.len() > 1, "two factors that vary");
    let two_codes = (sample.codes.len() > 1, "two codes");
    let allows = |result: &mut Evaluation, name: &str, (holds, need): (bool, &str)| {
        if !holds {
            result.note(format!("`{name}` is left out: it needs {need}."));
        }
        holds
    };
    if options.wants(Metric::Fvm) && allows(result, "fvm", two_factors) {
        fvm::add(sample, options.fvm_protocol, result);
    }
    if options.wants(Metric::BetaVae) && allows(result, "beta_vae", two_factors) {
        result.record("beta_vae", beta_vae::score(sample));
    }
    if options.wants(Metric::Mig) && allows(result, "mig", two_codes) {
        result.record("mig", information::mig(sample));
    }
    if options.wants(Metric::Sap) && allows(result, "sap", two_codes) {
        result.record("sap", sap::by_classifiers(sample));
        result.record("sap_continuous", sap::by_correlation(sample));
    }
    if options.wants(Metric::Dci) {
        let dci = dci::Dci::of(sample);
        if allows(result, "dci_disentanglement", two_factors) {
            result.record("dci_disentanglement", dci.disentanglement());
        }
        if allows(result, "dci_completeness", two_codes) {
            result.record("dci_completeness", dci.completeness());
        }
        result.record("dci_informativeness", dci.informativeness);
        result.dci_importance = dci.importance;
    }
    // A model with no discrete code lacks nothing, so only a request by name earns a note.
    let discrete = (!sample.categories.is_empty(), "a discrete code");
    let wanted = options.names(Metric::Categories) || options.metrics.is_empty() && discrete.0;
    if wanted && allows(result, "categories", discrete) {
        categories::add(sample, result);
    }
}
