//! Regression trees of depth 3 that try every split of every feature.
//!
//! Each feature is sorted once for all trees, and a split keeps its points in order, so a node costs
//! one pass over them. Targets are summed as integers: equal splits then tie exactly. A draw picks
//! one of them, and all share the gain, so that copies of a code share its importance.

use std::ops::Range;

use super::draws::Draws;
use super::sample::TRAIN;

const DEPTH: usize = 3;
pub const LEAVES: usize = 1 << DEPTH;

/// The largest target as an integer. Times the square of the points, it must fit an i64.
const FULL_SCALE: i64 = 1 << 35;
const _: () = assert!(TRAIN <= 1 << 16 && 2 * (TRAIN * TRAIN) as i64 <= i64::MAX / FULL_SCALE);

/// A training point in one feature's order. Equal values have one rank.
#[derive(Clone, Copy, Default)]
struct Entry {
    point: u16,
    rank: u16,
}

/// Features, with the training points in the order of each.
pub struct Sorted<'a> {
    /// Each feature's values at the training points and at the test points.
    values: Vec<[&'a [f64]; 2]>,
    orders: Vec<Vec<Entry>>,
}

impl<'a> Sorted<'a> {
    pub fn new(values: Vec<[&'a [f64]; 2]>) -> Self {
        let order = |[x, _]: &[&[f64]; 2]| {
            let mut points: Vec<_> = (0..x.len()).collect();
            points.sort_by(|&a, &b| x[a].total_cmp(&x[b]));
            let ranks = points.chunk_by(|&a, &b| x[a] == x[b]).enumerate();
            let entries = ranks.flat_map(|(rank, equal)| {
                equal.iter().map(move |&point| Entry {
                    point: point as u16,
                    rank: rank as u16,
                })
            });
            entries.collect()
        };
        Self {
            orders: values.iter().map(order).collect(),
            values,
        }
    }

    pub fn width(&self) -> usize {
        self.values.len()
    }
}

/// Node k has the children 2k + 1 and 2k + 2. Each holds a feature and the most that it may be on the
/// left. A node that is not split sends all to the left.
pub struct Tree([(usize, f64); LEAVES - 1]);

impl Tree {
    /// The leaf of each training point (part 0) or test point (part 1).
    pub fn leaves(&self, features: &Sorted, part: usize) -> Vec<u8> {
        let tests = self
            .0
            .map(|(feature, most)| (features.values[feature][part], most));
        let leaf = |point: usize| {
            let descend = |node: usize, _| {
                let (values, most) = tests[node];
                2 * node + 1 + usize::from(values[point] > most)
            };
            ((0..DEPTH).fold(0, descend) - (LEAVES - 1)) as u8
        };
        (0..tests[0].0.len()).map(leaf).collect()
    }
}

/// Memory that one tree after another is grown in.
#[derive(Default)]
pub struct Grower {
    targets: Vec<i64>,
    goes_left: Vec<bool>,
    /// For each depth below the root, each feature's order, with the points of a node side by side.
    levels: [Vec<Vec<Entry>>; DEPTH - 1],
}

impl Grower {
    /// The greedy least-squares tree. Adds to each feature's gain the squared error that it removes.
    pub fn grow(
        &mut self,
        features: &Sorted,
        targets: &[f64],
        mut ties: Draws,
        gains: &mut [f64],
    ) -> Tree {
        let (points, width) = (targets.len(), features.width());
        let largest = targets.iter().fold(1e-150, |top, x| x.abs().max(top));
        let scale = FULL_SCALE as f64 / largest;
        self.targets.clear();
        self.targets
            .extend(targets.iter().map(|x| (x * scale) as i64));
        self.goes_left.resize(points, false);
        for level in &mut self.levels {
            level.resize_with(width, || vec![Entry::default(); points]);
        }

        let mut tree = Tree([(0, f64::INFINITY); LEAVES - 1]);
        let mut nodes: Vec<(usize, Range<usize>)> = vec![(0, 0..points)];
        while let Some((node, own)) = nodes.pop() {
            let depth = (node + 1).ilog2() as usize;
            let (above, below) = self.levels.split_at_mut(depth);
            let orders = above.last().unwrap_or(&features.orders);
            let target = |entry: &Entry| self.targets[usize::from(entry.point)];
            let total = orders[0][own.clone()].iter().map(target).sum();

            // Each feature that has the best gain, and the number of points on its left.
            let (mut best, mut equals) = (0.0, Vec::new());
            for (feature, order) in orders.iter().enumerate() {
                let split = best_split(&order[own.clone()], &self.targets, total, best);
                if let Some((gain, left)) = split {
                    if gain > best {
                        equals.clear();
                    }
                    best = gain;
                    equals.push((feature, left));
                }
            }
            if equals.is_empty() {
                continue;
            }
            for &(feature, _) in &equals {
                gains[feature] += best / (own.len() * equals.len()) as f64 / scale / scale;
            }
            let &(feature, left) = ties.pick(&equals);
            let (order, x) = (&orders[feature], features.values[feature][0]);
            let middle = own.start + left;
            let [low, high] = [middle - 1, middle].map(|place| x[usize::from(order[place].point)]);
            tree.0[node] = (feature, low.midpoint(high).min(high.next_down()));

            let Some(next) = below.first_mut() else {
                continue;
            };
            for place in own.clone() {
                self.goes_left[usize::from(order[place].point)] = place < middle;
            }
            for (from, to) in orders.iter().zip(next) {
                divide(
                    &from[own.clone()],
                    &self.goes_left,
                    left,
                    &mut to[own.clone()],
                );
            }
            nodes.push((2 * node + 1, own.start..middle));
            nodes.push((2 * node + 2, middle..own.end));
        }
        tree
    }
}

/// The gain and the left size of a feature's best split, unless that gain is 0 or below `least`.
///
/// With l points on the left whose targets sum to s, of n that sum to t, it is (ns − lt)² / l(n − l),
/// which is n times the squared error that the split removes.
#[inline(never)]
fn best_split(order: &[Entry], targets: &[i64], total: i64, least: f64) -> Option<(f64, usize)> {
    const MARGIN: f64 = 1.0 - 1e-12;
    let n = order.len() as i64;
    let (mut best, mut bar) = (None, least * MARGIN);
    // None of this can overflow, by `FULL_SCALE`; the wrapping forms only spare the checks.
    let mut excess = 0i64;
    for (left, pair) in (1..n).zip(order.windows(2)) {
        let target = targets[usize::from(pair[0].point)];
        excess = excess.wrapping_add(target.wrapping_mul(n).wrapping_sub(total));
        let (square, sizes) = (
            (excess as f64).powi(2),
            left.wrapping_mul(n.wrapping_sub(left)) as f64,
        );
        // The bar spares nearly every division, and its margin lets ties through.
        if square > bar * sizes && pair[0].rank != pair[1].rank {
            let gain = square / sizes;
            if best.map_or(gain >= least, |(best, _)| gain > best) {
                (best, bar) = (Some((gain, left as usize)), gain * MARGIN);
            }
        }
    }
    best
}

/// Puts the `left` points that go left before the others, keeping the order within each side.
fn divide(from: &[Entry], goes_left: &[bool], left: usize, to: &mut [Entry]) {
    let (mut left, mut right) = (0usize, left);
    for &entry in from {
        let is_left = goes_left[usize::from(entry.point)];
        to[std::hint::select_unpredictable(is_left, left, right)] = entry;
        left = left.wrapping_add(usize::from(is_left));
        right = right.wrapping_add(usize::from(!is_left));
    }
}
