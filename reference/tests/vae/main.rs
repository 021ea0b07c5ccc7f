//! The slow VAE, against PyTorch's values and against its own definitions.

mod baselines;
mod model;
mod networks;
mod operators;
mod pytorch;

/// Fails unless |found − expected| ≤ `tolerance` · |expected|, and so on NaN.
#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    let close = (found - expected).abs() <= tolerance * expected.abs();
    assert!(
        close,
        "{found:e} is not {expected:e} to within {tolerance:e}"
    );
}
