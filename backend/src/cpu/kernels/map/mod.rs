//! Evaluates a formula a block of elements at a time. The inputs that are not dense are first
//! gathered, into memory that stays in the first-level cache.

mod code;
mod machine;

use pulp::{Simd, WithSimd};

use super::{Call, Inputs, Routine};
use crate::DType;
use crate::array::volume;
use crate::cpu::Isa;
use crate::cpu::walk::Walk;
use crate::op::{Formula, Instruction};
use crate::stages::{MAX_KEPT, MAX_LINES, Step};
use code::Code;
use machine::{CHUNK, Line};

const MAX_BLOCK: usize = 8 * CHUNK;

pub(super) struct Map {
    isa: Isa,
    code: Vec<Code>,
    /// The lines that the code names.
    homes: Vec<(usize, Home)>,
    sources: Vec<Source>,
    is_copy: bool,
    block: usize,
    scratch_floats: usize,
}

/// Where a line is. Those that are neither an input nor a result have an offset in the scratch memory.
#[derive(Clone, Copy)]
enum Home {
    Input(usize),
    Result(usize),
    /// A block of the input with this number.
    Gathered(usize, usize),
    /// A chunk of an input that is one number throughout, of a constant, or of a value on the way.
    Uniform(usize, usize),
    Constant(usize, f32),
    Passing(usize),
}

struct Source {
    walk: Walk,
    dtype: DType,
}

impl Map {
    pub fn new(formula: &Formula, step: &Step, tile: usize, isa: Isa) -> Self {
        let sources: Vec<_> = (step.inputs.iter())
            .map(|input| Source {
                walk: Walk::new(&input.shape, &input.strides),
                dtype: input.dtype,
            })
            .collect();
        // What repeats, as a bias does, is gathered only once if the block is a multiple of it.
        let periods = sources.iter().filter_map(|source| source.walk.period());
        let unit = periods.fold(CHUNK, |unit, period| {
            (unit..=MAX_BLOCK)
                .step_by(unit)
                .find(|common| common % period == 0)
                .unwrap_or(unit)
        });
        let elements = tile * volume(&step.output.shape[usize::from(step.output.by_rows)..]);
        let block = elements.min(2 * CHUNK).next_multiple_of(unit);

        let kept = step.kept.iter().map(|&(line, _)| line);
        let code = code::translate(formula, &Vec::from_iter(kept.chain([formula.len() - 1])));
        let mut scratch_floats = 0;
        let mut reserve = |len: usize| {
            scratch_floats += len;
            scratch_floats - len
        };
        let updated =
            |slot: usize| (step.results()).position(|to| to.place == step.inputs[slot].place);
        let mut home = |line: usize| match formula.get(line) {
            None => Home::Result(line - formula.len()),
            Some(&Instruction::Load(slot)) => match (updated(slot), &sources[slot]) {
                (Some(index), _) => Home::Result(index),
                (_, source) if source.walk.is_dense() && source.dtype == DType::F32 => {
                    Home::Input(slot)
                }
                (_, source) if source.walk.period() == Some(1) => {
                    Home::Uniform(reserve(CHUNK), slot)
                }
                _ => Home::Gathered(reserve(block), slot),
            },
            Some(&Instruction::Constant(value)) => Home::Constant(reserve(CHUNK), value),
            Some(_) => Home::Passing(reserve(CHUNK)),
        };
        let mut named: Vec<_> = code.iter().flat_map(|&(_, lines)| lines).collect();
        named.sort_unstable();
        named.dedup();
        Self {
            isa,
            homes: named.into_iter().map(|line| (line, home(line))).collect(),
            is_copy: formula[..] == [Instruction::Load(0)],
            code,
            sources,
            block,
            scratch_floats,
        }
    }
}

impl Routine for Map {
    fn scratch_floats(&self) -> usize {
        self.scratch_floats
    }

    fn run(&self, call: Call) {
        self.isa.dispatch(Evaluation(self, call));
    }
}

struct Evaluation<'m, 'c>(&'m Map, Call<'c>);

impl WithSimd for Evaluation<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(map, call) = self;
        if map.is_copy {
            return map.sources[0].load(call.inputs, 0, 0, call.output);
        }
        let len = call.output.len();
        let mut results = [std::ptr::null_mut(); MAX_KEPT + 1];
        for (start, result) in
            (results.iter_mut()).zip(call.kept.iter_mut().chain([&mut &mut *call.output]))
        {
            *start = result[..len].as_mut_ptr();
        }
        let scratch = call.scratch[..map.scratch_floats].as_mut_ptr();
        // SAFETY: each home has its own part of the scratch memory, and the slice is used up before
        // the machine runs.
        let part =
            |at: usize, len: usize| unsafe { std::slice::from_raw_parts_mut(scratch.add(at), len) };
        let mut lines = [Line::default(); MAX_LINES + MAX_KEPT + 1];
        for start in (0..len).step_by(map.block) {
            let count = map.block.min(len - start);
            for &(line, home) in &map.homes {
                let (start, step) = match home {
                    Home::Gathered(at, slot) => {
                        let source = &map.sources[slot];
                        if start == 0 || source.walk.period().is_none_or(|p| map.block % p > 0) {
                            source.load(call.inputs, slot, start, part(at, count));
                        }
                        (scratch.wrapping_add(at).wrapping_sub(start), 1)
                    }
                    _ if start > 0 => continue,
                    Home::Input(slot) => {
                        (call.inputs.get::<f32>(slot)[..len].as_ptr().cast_mut(), 1)
                    }
                    Home::Result(index) => (results[index], 1),
                    Home::Uniform(at, slot) => {
                        map.sources[slot].load(call.inputs, slot, 0, part(at, CHUNK.min(len)));
                        (scratch.wrapping_add(at), 0)
                    }
                    Home::Constant(at, value) => {
                        part(at, CHUNK.min(len)).fill(value);
                        (scratch.wrapping_add(at), 0)
                    }
                    Home::Passing(at) => (scratch.wrapping_add(at), 0),
                };
                lines[line] = Line { start, step };
            }
            // SAFETY: every line that the code names now spans this block, or a chunk. It stores
            // only results and values on the way.
            unsafe { machine::run(simd, &map.code, &lines, start..start + count) };
        }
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
