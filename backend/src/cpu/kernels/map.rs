//! Evaluates a formula a block of elements at a time. Each instruction is one vector loop over a
//! block that stays in the first-level cache, so its dispatch costs next to nothing.

use super::{Call, Inputs, Routine};
use crate::DType;
use crate::array::volume;
use crate::cpu::walk::Walk;
use crate::cpu::{Isa, math, prefetch};
use crate::op::{Binary, Formula, Instruction, Unary};
use crate::stages::Step;

/// The floats that all of a formula's lines share: half of a small first-level cache.
const WORKING_SET: usize = 4096;
/// What one turn of an unrolled vector loop covers.
const UNROLLED: usize = 64;
const MAX_BLOCK: usize = 1024;

pub(super) struct Map {
    isa: Isa,
    formula: Formula,
    sources: Vec<Source>,
    block: usize,
}

struct Source {
    walk: Walk,
    dtype: DType,
    /// Whether instructions can read it where it lies.
    in_place: bool,
    /// Whether it is the same in every block, as a bias is.
    repeats: bool,
}

impl Map {
    pub fn new(formula: &Formula, step: &Step, tile: usize, isa: Isa) -> Self {
        let walks: Vec<_> = step
            .inputs
            .iter()
            .map(|input| Walk::new(&input.shape, &input.strides))
            .collect();
        let unit = walks
            .iter()
            .filter_map(Walk::period)
            .fold(UNROLLED, |unit, period| {
                (unit..=MAX_BLOCK)
                    .step_by(unit)
                    .find(|common| common % period == 0)
                    .unwrap_or(unit)
            });
        let elements = tile * volume(&step.output.shape[usize::from(step.output.by_rows)..]);
        let block = (WORKING_SET / formula.len())
            .clamp(4 * UNROLLED, MAX_BLOCK)
            .min(elements)
            .next_multiple_of(unit);
        let source = |(walk, input): (Walk, &crate::stages::Operand)| Source {
            dtype: input.dtype,
            in_place: walk.is_dense() && input.dtype == DType::F32,
            repeats: walk.period().is_some_and(|period| block % period == 0),
            walk,
        };
        Self {
            isa,
            formula: formula.clone(),
            sources: walks.into_iter().zip(&step.inputs).map(source).collect(),
            block,
        }
    }

    #[inline(always)]
    fn evaluate(
        &self,
        Call {
            inputs,
            output,
            scratch,
            ..
        }: Call,
    ) {
        // An input that is read in place is looked up once, not for every block.
        let mut direct = [None; 3 * crate::op::MAX_FORMULA_OPERATORS + 1];
        for (line, instruction) in self.formula.iter().enumerate() {
            if let &Instruction::Load(slot) = instruction
                && self.sources[slot].in_place
            {
                direct[line] = Some(inputs.get::<f32>(slot));
            }
        }
        for (start, result) in (0..).step_by(self.block).zip(output.chunks_mut(self.block)) {
            let len = result.len();
            for (line, &instruction) in self.formula.iter().enumerate() {
                let (earlier, own) = scratch.split_at_mut(line * self.block);
                let value = |line: usize| match direct[line] {
                    Some(input) => &input[start..][..len],
                    None => &earlier[line * self.block..][..len],
                };
                let last = line + 1 == self.formula.len();
                let out = if last { &mut *result } else { &mut own[..len] };
                let kept = start > 0 && !last;
                if !matches!(instruction, Instruction::Constant(_) | Instruction::Load(_)) {
                    // Memory delivers about a byte while an operator does an element.
                    prefetch::some(len);
                }
                match instruction {
                    Instruction::Constant(_) if kept => {}
                    Instruction::Constant(constant) => out.fill(constant),
                    Instruction::Load(_) if direct[line].is_some() && !last => {}
                    Instruction::Load(slot) if kept && self.sources[slot].repeats => {}
                    Instruction::Load(slot) => self.sources[slot].load(inputs, slot, start, out),
                    Instruction::Unary(op, x) => unary(op, value(x), out),
                    Instruction::Binary(op, x, y) => binary(op, value(x), value(y), out),
                    Instruction::Select(test, then, otherwise) => {
                        select(value(test), value(then), value(otherwise), out)
                    }
                }
            }
        }
    }
}

impl Routine for Map {
    fn scratch_floats(&self) -> usize {
        self.formula.len() * self.block
    }

    fn run(&self, call: Call) {
        self.isa.dispatch(
            #[inline(always)]
            || self.evaluate(call),
        );
    }
}

impl Source {
    #[inline(always)]
    fn load(&self, inputs: Inputs, slot: usize, start: usize, out: &mut [f32]) {
        match self.dtype {
            DType::F32 => self.walk.gather(inputs.get(slot), start, out, |x: f32| x),
            DType::U8 => self
                .walk
                .gather(inputs.get(slot), start, out, |x: u8| x.into()),
            DType::U32 => self
                .walk
                .gather(inputs.get(slot), start, out, |x: u32| x as f32),
        }
    }
}

#[inline(always)]
fn unary(op: Unary, x: &[f32], out: &mut [f32]) {
    macro_rules! each {
        ($function:expr) => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = $function(x);
            }
        };
    }
    match op {
        Unary::Copy | Unary::Detach => out.copy_from_slice(x),
        Unary::Neg => each!(std::ops::Neg::neg),
        Unary::Exp => each!(math::exp),
        Unary::Expm1 => each!(math::expm1),
        Unary::Log => each!(math::log),
        Unary::Sqrt => each!(f32::sqrt),
        Unary::Sigmoid => each!(math::sigmoid),
        Unary::Softplus => each!(math::softplus),
        Unary::Relu => each!(math::relu),
    }
}

#[inline(always)]
fn binary(op: Binary, x: &[f32], y: &[f32], out: &mut [f32]) {
    macro_rules! each {
        ($op:expr) => {
            for ((out, &x), &y) in out.iter_mut().zip(x).zip(y) {
                *out = $op.apply(x, y);
            }
        };
    }
    // Each arm names its operator, so that no loop has the choice inside it.
    match op {
        Binary::Add => each!(Binary::Add),
        Binary::Sub => each!(Binary::Sub),
        Binary::Mul => each!(Binary::Mul),
        Binary::Div => each!(Binary::Div),
    }
}

#[inline(always)]
fn select(test: &[f32], then: &[f32], otherwise: &[f32], out: &mut [f32]) {
    for (((out, &test), &then), &otherwise) in out.iter_mut().zip(test).zip(then).zip(otherwise) {
        // As a mask: written with `if`, the choice is made between addresses, and becomes a gather.
        let mask = u32::from(test > 0.0).wrapping_neg();
        *out = f32::from_bits(then.to_bits() & mask | otherwise.to_bits() & !mask);
    }
}
