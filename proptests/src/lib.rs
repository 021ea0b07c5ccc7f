//! Property tests of the Lie identities, and of the back end against the reference.
//!
//! The laws are in `tests/`. This library holds what they share: the runner's settings, a
//! comparison that NaN cannot pass, and strategies for matrices and for graphs.

mod agreement;
mod close;
mod gpu;
mod graphs;
mod matrices;

pub use agreement::{agrees, all_pass, bits, on_threads};
pub use close::{Distance, roundoff};
pub use gpu::gpu;
pub use graphs::{Recipe, graph};
pub use matrices::{algebra_element, algebra_elements, coordinates, matrix, small_scale};
use proptest::test_runner::{Config, RngSeed};

/// Settings for `cases` cases that are the same on every run, and that write no file on failure.
///
/// Setting `PROPTEST_RNG_SEED` tries other cases, and `PROPTEST_CASES` more or fewer.
pub fn config(cases: u32) -> Config {
    let defaults = Config::default();
    let rng_seed = match defaults.rng_seed {
        RngSeed::Random => RngSeed::Fixed(0),
        chosen => chosen,
    };
    Config {
        cases: std::env::var_os("PROPTEST_CASES").map_or(cases, |_| defaults.cases),
        rng_seed,
        failure_persistence: None,
        ..defaults
    }
}
