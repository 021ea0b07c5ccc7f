//! Tests that need a GPU.

use std::io::Write;

use lievae::{Device, Precision};

/// The GPU in f32. Without one this says that the test is skipped, past the test runner's capture.
///
/// # Panics
/// If there is none although `LIEVAE_REQUIRE_GPU` is set.
pub fn gpu(test: &str) -> Option<Device> {
    let found = Device::cuda(Precision::F32).inspect_err(|why| {
        assert!(std::env::var_os("LIEVAE_REQUIRE_GPU").is_none(), "{why}");
        writeln!(
            std::io::stderr(),
            "skipped: {test} needs a GPU; .ci/cuda runs it on a stand-in"
        )
        .expect("standard error is open");
    });
    found.ok()
}
