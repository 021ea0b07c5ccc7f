//! One step of training as one plan: noise, loss, hinge, gradients, the optimiser and the running means.
//!
//! The host reads nothing back after a step. Each step leaves its scalars in a row of a journal,
//! which is read every few steps. A step whose exponentials meet a norm past their range changes no
//! state, and neither does any after it, so the host finds the state from just before it.

use lievae_backend::{Graph, Plan, Tensor, lie};

use super::hinge::hinge;
use super::journal::Journal;
use super::optimizer::Optimizer;
use super::schedule::Stage;
use super::{Phase, Schedule, clusters};
use crate::Settings;
use crate::data::ImageShape;
use crate::model::curriculum::{Curriculum, faded, interpolated};
use crate::model::{Model, Objective, Scope, Term, parameters};

/// The values of a [`Clock`].
pub(super) const CLOCK: &str = "input.clock";
/// Positive once a step has met a norm past its range.
pub(super) const HALTED: &str = "halted";

/// What the host tells a step, besides its images and the key of its noise.
pub(super) struct Clock<'g> {
    /// The number of the step, from 1.
    number: Tensor<'g>,
    /// The share of the run that is done before it, and the share that is left.
    done: Tensor<'g>,
    left: Tensor<'g>,
    /// The time of the [`Curriculum`].
    staged: Tensor<'g>,
    /// Its row of the journal.
    row: Tensor<'g>,
    /// The C of the hinge.
    c: Tensor<'g>,
}

impl<'g> Clock<'g> {
    /// The clock after `done` steps.
    pub fn values(done: u64, schedule: Schedule, row: usize, c: f64) -> [f32; 6] {
        let steps = schedule.steps;
        let share = |part: u64| part as f64 / steps as f64;
        [
            (done + 1) as f64,
            share(done),
            share(steps - done),
            schedule.staged(done),
            row as f64,
            c,
        ]
        .map(|value| value as f32)
    }

    fn read(graph: &'g Graph) -> Self {
        let values = graph.read(CLOCK, &[6]);
        let [number, done, left, staged, row, c] =
            std::array::from_fn(|k| values.take(0, [k]).reshape(&[]));
        Self {
            number,
            done,
            left,
            staged,
            row,
            c,
        }
    }
}

pub(super) struct StepPlan {
    pub plan: Plan,
    pub journal: Journal,
    /// Whether the model has an [`Action`](crate::model::Action) to diagnose.
    pub acts: bool,
    /// The state variables other than the weights, with their shapes. Each starts at zero.
    pub variables: Vec<(String, Vec<usize>)>,
}

/// State variables with their old and new values.
#[derive(Default)]
pub(super) struct Updates<'g>(Vec<(String, Tensor<'g>, Tensor<'g>)>);

impl<'g> Updates<'g> {
    /// Takes a sample into the running mean of this name, and returns the new mean.
    pub fn running_mean(&mut self, name: &str, decay: f64, sample: Tensor<'g>) -> Tensor<'g> {
        let old = sample.graph().read(name, &sample.shape());
        let new = old * decay as f32 + sample * (1.0 - decay) as f32;
        self.0.push((name.into(), old, new));
        new
    }

    /// Gives each variable what `choose` makes of its old and new values.
    pub fn write(self, choose: impl Fn(Tensor<'g>, Tensor<'g>) -> Tensor<'g>) {
        for (name, old, new) in self.0 {
            old.graph().write(&name, choose(old, new));
        }
    }
}

pub(super) fn compile(
    model: &dyn Model,
    settings: &Settings,
    image: ImageShape,
    Stage { phase, clustering }: Stage,
    doublings: u32,
) -> StepPlan {
    let graph = Graph::new();
    let mut scope = Scope::new(&graph, doublings);
    let (clock, mut updates) = (Clock::read(&graph), Updates::default());
    if phase == Phase::One {
        scope.curriculum = Curriculum::at(clock.staged, settings);
    }

    let images = scope.batch(settings, image);
    let Objective { mut terms, action } = model.objective(&scope, images);
    if clustering {
        let value = clusters::cross_entropy(&scope, model.encode(&scope, images), &mut updates);
        terms.push(Term::new("cluster", 1.0, value));
    }
    if let (Phase::Two, Some(action)) = (phase, &action) {
        terms.push(Term::new(
            "hinge",
            settings.lambda_unc,
            hinge(&scope, action, settings, clock.c, &mut updates),
        ));
    }
    let beta = interpolated(&settings.beta_schedule, clock.staged);
    let weighted = terms.iter().filter(|term| term.weight != 0.0);
    let loss = weighted.fold(graph.fill(&[], 0.0), |sum, term| {
        let value = faded(term.value, beta.filter(|_| term.name == "kl"));
        sum + value * ramp(clock.done, term.warm_up) * term.weight as f32
    });

    let (names, weights): (Vec<_>, Vec<_>) = scope.parameters().into_iter().unzip();
    let gradients = loss.gradients(&weights);
    let squares = gradients
        .iter()
        .fold(graph.fill(&[], 0.0), |sum, gradient| {
            sum + gradient.square().sum_all()
        });
    let optimizer = Optimizer::new(
        settings,
        parameters::of_encoders(model, settings, image),
        ramp(clock.left, settings.rate_decay) * settings.learning_rate as f32,
        clock.number,
    );
    let limit = settings.clip_norm as f32;
    let clipping = (limit > 0.0).then(|| {
        let norm = squares.sqrt();
        (norm - limit).if_positive(limit / norm, norm.filled(1.0))
    });
    let moved: Vec<_> = (names.into_iter().zip(weights).zip(gradients))
        .filter_map(|((name, old), gradient)| {
            let descent = optimizer.descent(&mut updates, &name, gradient, clipping)?;
            Some((name, old, old - descent))
        })
        .collect();
    let variables = updates
        .0
        .iter()
        .map(|(name, old, _)| (name.clone(), old.shape()))
        .collect();
    updates.0.extend(moved);

    let norm = scope.largest_norm();
    let before = graph.read(HALTED, &[]);
    let halted = before.if_positive(before, norm - lie::range(doublings));
    graph.write(HALTED, halted);
    updates.write(|old, new| halted.if_positive(old, new));

    let scalars = terms.iter().map(|term| (term.name, term.value));
    let totals = [("loss", loss), ("gradient_norm", squares.sqrt())];
    let journal = Journal::write(clock.row, norm, scalars.chain(totals));
    StepPlan {
        acts: action.is_some(),
        plan: graph.compile(),
        journal,
        variables,
    }
}

/// min(1, share / length): a linear rise over `length`, if it has any.
fn ramp(share: Tensor, length: f64) -> Tensor {
    let one = share.filled(1.0);
    if length > 0.0 {
        (length as f32 - share).if_positive(share / length as f32, one)
    } else {
        one
    }
}
