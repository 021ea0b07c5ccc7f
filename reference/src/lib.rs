//! Exact matrix Lie numerics and pull-back geometry on nalgebra.
