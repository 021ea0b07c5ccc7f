//! The estimates of D and Δ that one step of Phase 2 makes.

use lievae_backend::Tensor;

use super::{deviations, one_hot, repeated};
use crate::Settings;
use crate::model::{Action, Scope};

/// The variable that lists the pairs of a screened hinge. Each diagnostic chooses them anew.
pub(crate) const SCREENED: &str = "hinge.pairs";

/// D and Δ for every pair. Pair p gets the rows (p·m + r) mod batch, r < m.
pub(crate) fn estimates<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    settings: &Settings,
) -> [Tensor<'g>; 2] {
    let (pairs, batch, d) = (settings.pairs(), action.t.size(0), action.t.size(1));
    let m = samples(settings, pairs.len());
    let rows = || 0..pairs.len() * m;
    let scaled = |side: fn((usize, usize)) -> usize| {
        let generator = |row: usize| side(pairs[row / m]);
        let t = action
            .t
            .reshape(&[batch * d, 1, 1])
            .take(0, rows().map(|row| row % batch * d + generator(row)));
        t * action.generators.take(0, rows().map(generator))
    };
    means(scope, action, [scaled(|p| p.0), scaled(|p| p.1)], m)
}

/// As [`estimates`], but only the `count` pairs of [`SCREENED`] are measured, and they share the
/// batch. All others have the values of `otherwise`.
pub(crate) fn screened_estimates<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    settings: &Settings,
    count: usize,
    otherwise: [Tensor<'g>; 2],
) -> [Tensor<'g>; 2] {
    let (batch, d, n) = (action.t.size(0), action.t.size(1), action.group.size(1));
    let (m, all) = (samples(settings, count), otherwise[0].size(0));
    let pairs = scope.graph().read(SCREENED, &[count, 2]);
    let [i, j] = [0, 1].map(|side| pairs.take(1, [side]));
    let t = action.t.take(0, (0..count * m).map(|row| row % batch));
    let scaled = [i, j].map(|side| {
        let amounts = t * repeated(one_hot(side, d), m);
        let x = amounts.matmul(action.generators.flatten());
        x.reshape(&[count * m, n, n])
    });
    // The place of (i, j) in the order of all pairs.
    let places = one_hot(i * ((2 * d - 1) as f32 - i) / 2.0 + j - i - 1.0, all);
    let measured = places.sum(0..1).reshape(&[all]);
    let found = means(scope, action, scaled, m);
    [0, 1].map(|which| {
        let placed = found[which].reshape(&[1, count]).matmul(places);
        measured.if_positive(placed.reshape(&[all]), otherwise[which])
    })
}

/// The samples m that each of some pairs gets.
fn samples(settings: &Settings, pairs: usize) -> usize {
    let share = (settings.batch / pairs).max(1);
    settings.pair_samples.unwrap_or(share)
}

/// The means of D and of Δ over each m rows.
fn means<'g>(
    scope: &Scope<'g>,
    action: &Action<'g>,
    scaled: [Tensor<'g>; 2],
    m: usize,
) -> [Tensor<'g>; 2] {
    let (rows, batch) = (scaled[0].size(0), action.t.size(0));
    let states = action.state.take(0, (0..rows).map(|row| row % batch));
    let [d, distances] = deviations(scope, &action.decoder, scaled, states);
    [d, distances.row_norms()].map(|values| {
        let by_pair = values.reshape(&[rows / m, m]);
        by_pair.mean(1..2).reshape(&[rows / m])
    })
}
