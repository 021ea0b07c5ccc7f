//! The text of a kernel.

use std::fmt::Write;

use crate::DType;
use crate::op::{Binary, Formula, Instruction, Unary};
use crate::plan::{Buffer, View};

/// A kernel and its grid. Its one argument is an array of pointers. The text names no address, so
/// equal kernels of different plans are compiled once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Source {
    pub name: String,
    pub text: String,
    pub blocks: u32,
    pub threads: u32,
}

impl Source {
    /// `declarations` stand before the kernel, which has `body` and calls its argument `operands`.
    pub(super) fn new(
        name: String,
        declarations: &str,
        body: &str,
        operands: usize,
        [blocks, threads]: [usize; 2],
    ) -> Self {
        // Unless it is told that one block is enough, the assembler may spill to fit another.
        let elements = include_str!("../kernels/elements.cu");
        let head = format!(
            "extern \"C\" __global__ void __launch_bounds__({threads}, 1) {name}(Operands<{operands}> operands)"
        );
        Self {
            text: format!("{elements}\n{declarations}\n{head} {{\n{body}}}\n"),
            name,
            blocks: blocks as u32,
            threads: threads as u32,
        }
    }
}

/// Copies `rows` rows of a table. Its operands are the table, the rows' numbers and the target.
pub(in crate::cuda) fn gather(rows: usize, row_bytes: usize) -> Source {
    let word = if row_bytes.is_multiple_of(16) {
        "SixteenBytes"
    } else {
        "unsigned char"
    };
    let body = format!(
        "gather_row<{row_bytes}>((const {word}*)operands.at[0], (const unsigned long long*)operands.at[1], ({word}*)operands.at[2]);\n"
    );
    Source::new(
        "gather".into(),
        include_str!("../kernels/gather.cu"),
        &body,
        3,
        [rows, 256],
    )
}

/// The buffers that a kernel has mentioned so far, and whether it writes to each.
#[derive(Default)]
pub(super) struct Operands(pub Vec<(Buffer, bool)>);

impl Operands {
    /// An expression for the start of a view's buffer.
    pub fn pointer(&mut self, view: &View, written: bool) -> String {
        let slot = self
            .0
            .iter()
            .position(|(buffer, _)| *buffer == view.buffer)
            .unwrap_or_else(|| {
                self.0.push((view.buffer, false));
                self.0.len() - 1
            });
        self.0[slot].1 |= written;
        let element = match view.dtype {
            DType::F32 => "float",
            DType::U8 => "unsigned char",
            DType::U32 => "unsigned",
        };
        format!("(({element}*)operands.at[{slot}])")
    }
}

/// An expression for the offset of element `i`, in row-major order, of a view.
pub(super) fn offset(shape: &[usize], strides: &[usize]) -> String {
    let axes = View::merged_axes(shape, strides);
    let (mut terms, mut inner) = (Vec::new(), 1);
    for (axis, &(size, stride)) in axes.iter().enumerate().rev() {
        let wrap = if axis > 0 {
            format!(" % {size}u")
        } else {
            String::new()
        };
        terms.extend((stride > 0).then(|| format!("i / {inner}u{wrap} * {stride}u")));
        inner *= size;
    }
    if terms.is_empty() {
        "0u".into()
    } else {
        terms.join(" + ")
    }
}

/// Statements that return a formula's value. `load` gives an expression for each operand.
pub(super) fn statements(formula: &Formula, mut load: impl FnMut(usize) -> String) -> String {
    let mut text = String::new();
    for (line, &instruction) in formula.iter().enumerate() {
        let value = match instruction {
            Instruction::Load(slot) => load(slot),
            Instruction::Constant(value) => format!("__uint_as_float({:#x}u)", value.to_bits()),
            Instruction::Unary(op, x) => format!("{}(v{x})", function(op)),
            Instruction::Binary(op, x, y) => format!("v{x} {} v{y}", symbol(op)),
            Instruction::Select(test, then, otherwise) => {
                format!("v{test} > 0.f ? v{then} : v{otherwise}")
            }
        };
        write!(text, "const float v{line} = {value}; ").expect("a string takes any text");
    }
    text + &format!("return v{};", formula.len() - 1)
}

fn function(op: Unary) -> &'static str {
    match op {
        Unary::Copy | Unary::Detach => "",
        Unary::Neg => "-",
        Unary::Exp => "expf",
        Unary::Expm1 => "expm1f",
        Unary::Log => "logf",
        Unary::Sqrt => "sqrtf",
        Unary::Sigmoid => "sigmoid",
        Unary::Softplus => "softplus",
        Unary::Relu => "relu",
    }
}

fn symbol(op: Binary) -> char {
    match op {
        Binary::Add => '+',
        Binary::Sub => '-',
        Binary::Mul => '*',
        Binary::Div => '/',
    }
}
