//! The scalars of the last few steps, which stay on the device until the host reads them all at once.

use std::collections::BTreeMap;

use lievae_backend::{Array, Session, Tensor};

use super::{Phase, Record};
use crate::Error;
use crate::model::G_HAT;
use crate::model::ranged::NORM;

/// The most steps between two readings.
pub(super) const ROWS: usize = 16;

/// A variable with a row for each step.
#[derive(Clone)]
pub(super) struct Journal {
    variable: String,
    /// Causes come before their effects, so the first that is not finite is the one to blame.
    columns: Vec<&'static str>,
}

impl Journal {
    /// Makes a step put its largest `norm`, and then the other `scalars`, in the row of this number.
    pub fn write<'g>(
        row: Tensor<'g>,
        norm: Tensor<'g>,
        scalars: impl IntoIterator<Item = (&'static str, Tensor<'g>)>,
    ) -> Self {
        let graph = row.graph();
        let all = [(NORM, norm)].into_iter().chain(scalars);
        let (columns, values): (Vec<_>, Vec<_>) =
            all.map(|(name, value)| (name, value.reshape(&[1]))).unzip();
        let variable = format!("journal.{}", columns.len());
        let rows = graph.constant(&Array::from_fn(&[ROWS, 1], |row| row as f32));
        let old = graph.read(&variable, &[ROWS, columns.len()]);
        let elsewhere = (rows - row).square();
        let new = elsewhere.if_positive(old, Tensor::concat(&values, 0));
        graph.write(&variable, new);
        Self { variable, columns }
    }

    pub fn clear(&self, session: &mut Session) -> Result<(), Error> {
        let blank = Array::zeros(&[ROWS, self.columns.len()]);
        Ok(session.set(&self.variable, &blank.shape, &blank.data)?)
    }

    pub fn read(&self, session: &Session) -> Result<Array, Error> {
        Ok(session.get(&self.variable)?)
    }

    /// The largest norm that the exponentials of a row's step were given.
    pub fn norm(row: &[f32]) -> f32 {
        row[0]
    }

    /// A row as the log has it, or [`Error::Diverged`] if any of it is not finite.
    pub fn record(&self, row: &[f32], step: u64, phase: Phase) -> Result<Record, Error> {
        let mut terms = BTreeMap::new();
        for (&name, &value) in self.columns.iter().zip(row) {
            if !value.is_finite() {
                return Err(Error::diverged(step, name, value));
            }
            terms.insert(name.to_owned(), value);
        }
        Ok(Record {
            step,
            phase,
            g_hat: terms.remove(G_HAT).is_some_and(|mark| mark > 0.0),
            terms,
            diagnostic: None,
        })
    }
}
