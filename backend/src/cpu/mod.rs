//! The CPU executor: stages run tile by tile on all cores, through vector kernels chosen at run time.

mod arithmetic;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_bf16.rs")]
mod bf16;
mod gemm;
mod isa;
mod kernels;
mod math;
mod memory;
mod stage;
mod walk;

pub use isa::Isa;

use crate::session::Executor;
use crate::{Error, KernelTime, Plan, Precision};
use arithmetic::Arithmetic;
use memory::{Block, Memory};
use stage::LoadedStage;

pub(crate) struct Cpu {
    arithmetic: Arithmetic,
    memory: Memory,
    programs: Vec<Vec<LoadedStage>>,
}

impl Cpu {
    pub fn new(isa: Isa, precision: Precision) -> Result<Self, Error> {
        Ok(Self {
            arithmetic: isa.arithmetic(precision)?,
            memory: Memory::default(),
            programs: Vec::new(),
        })
    }
}

impl Executor for Cpu {
    fn allocate(&mut self, bytes: usize) -> Result<usize, Error> {
        self.memory.buffers.push(Block::new(bytes)?);
        Ok(self.memory.buffers.len() - 1)
    }

    fn upload(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.memory.buffers[buffer].write(offset, bytes);
        Ok(())
    }

    fn download(&self, buffer: usize, bytes: &mut [u8]) -> Result<(), Error> {
        self.memory.buffers[buffer].read(0, bytes);
        Ok(())
    }

    fn gather(
        &mut self,
        target: usize,
        table: usize,
        row_bytes: usize,
        rows: &[usize],
    ) -> Result<(), Error> {
        let mut row = vec![0; row_bytes];
        for (position, index) in rows.iter().enumerate() {
            self.memory.buffers[table].read(index * row_bytes, &mut row);
            self.memory.buffers[target].write(position * row_bytes, &row);
        }
        Ok(())
    }

    fn load(
        &mut self,
        plan: &Plan,
        variables: &[usize],
        constants: &[usize],
    ) -> Result<usize, Error> {
        let staged = plan.staged();
        let load = |stage| LoadedStage::new(stage, variables, constants, self.arithmetic);
        let stages: Vec<_> = staged.stages.iter().map(load).collect();
        self.memory.arena.reserve(staged.arena_bytes)?;
        self.memory.workspace.reserve(
            stages
                .iter()
                .map(LoadedStage::workspace_bytes)
                .max()
                .unwrap_or(0),
        )?;
        self.programs.push(stages);
        Ok(self.programs.len() - 1)
    }

    fn run(&mut self, program: usize) -> Result<(), Error> {
        let (stages, memory) = (&self.programs[program], &mut self.memory);
        // Entering the pool once spares every stage the hand-over from an outside thread.
        rayon::scope(|_| stages.iter().for_each(|stage| stage.run(memory, false)));
        Ok(())
    }

    fn profile(&mut self, program: usize) -> Result<Vec<KernelTime>, Error> {
        let (stages, memory, mut times) = (&self.programs[program], &mut self.memory, Vec::new());
        rayon::scope(|_| {
            stages
                .iter()
                .for_each(|stage| times.extend(stage.profile(memory)))
        });
        Ok(times)
    }

    fn peak(&self) -> Option<f64> {
        Some(
            rayon::broadcast(|_| self.arithmetic.peak())
                .into_iter()
                .sum(),
        )
    }
}
