//! Where a plan's time goes.

use crate::array::volume;
use crate::plan::Kernel;

/// The time of one kernel, or of all that have one name.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelTime {
    /// Its kind and its sizes.
    pub name: String,
    /// Its time in one run. On a CPU this is its threads' total, divided by their number.
    pub seconds: f64,
    /// For a product or a convolution, twice its multiplications as it is defined; otherwise zero.
    pub operations: usize,
}

impl Kernel {
    /// A name, and the operations of [`KernelTime`], for these shapes of the inputs and the output.
    pub(crate) fn describe(&self, inputs: &[&[usize]], output: &[usize]) -> (String, usize) {
        let (kind, shape, multiplications) = match self {
            Self::Map(formula) => (
                if formula.len() == 1 {
                    "copy"
                } else {
                    "formula"
                },
                output,
                0,
            ),
            Self::Noise(..) => ("noise", output, 0),
            Self::Reduce(..) => ("reduce", inputs[0], 0),
            Self::Take(_) => ("take", output, 0),
            Self::Spread(_) => ("spread", output, 0),
            Self::Matmul(_) => (
                "matmul",
                inputs[0],
                volume(inputs[0]) * output[output.len() - 1],
            ),
            Self::Conv => ("conv", inputs[0], volume(output) * volume(&inputs[1][1..])),
            Self::ConvTranspose => (
                "conv_transpose",
                inputs[0],
                volume(inputs[0]) * volume(&inputs[1][1..]),
            ),
            Self::ConvWeights => (
                "conv_weights",
                inputs[0],
                volume(inputs[1]) * volume(&output[1..]),
            ),
        };
        let result = if shape == output {
            String::new()
        } else {
            format!(" to {output:?}")
        };
        (format!("{kind} {shape:?}{result}"), 2 * multiplications)
    }
}
