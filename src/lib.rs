//! A variational autoencoder whose latents act through a learned matrix Lie group.

pub mod data;
