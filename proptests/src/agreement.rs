//! The two ways in which the back end is judged: by the reference, and bit for bit by itself.

use lievae::Device;
use lievae::model::Weights;
use lievae::selfcheck::{Case, Comparison};
use proptest::prop_assert;
use proptest::test_runner::TestCaseResult;

/// Fails unless the case agrees with the reference on every device of this machine.
pub fn agrees(case: &impl Case) -> TestCaseResult {
    all_pass(&case.check(&Device::available())?)
}

/// Fails unless there are comparisons, and all of them pass.
pub fn all_pass(comparisons: &[Comparison]) -> TestCaseResult {
    prop_assert!(!comparisons.is_empty());
    for comparison in comparisons {
        prop_assert!(comparison.passed(), "{comparison}");
    }
    Ok(())
}

/// The bits of every element, so that zeros of two signs differ.
pub fn bits(arrays: &Weights) -> Vec<u32> {
    let elements = arrays.values().flat_map(|array| &array.data);
    elements.map(|x| x.to_bits()).collect()
}

/// Does the work in a pool of this many threads.
pub fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.expect("threads can be started").install(work)
}
