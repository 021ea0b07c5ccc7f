//! The CPU executor: stages run tile by tile on all cores, through vector kernels chosen at run time.

mod arithmetic;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_bf16.rs")]
mod bf16;
mod binding;
mod gemm;
mod isa;
mod kernels;
mod math;
mod memory;
mod prefetch;
mod stage;
mod step;
mod turn;
mod walk;

pub use isa::Isa;

use crate::plan::{Buffer, Task};
use crate::session::Executor;
use crate::{Error, KernelTime, Plan, Precision};
use arithmetic::Arithmetic;
use memory::{Block, Memory};
use stage::LoadedStage;
use step::Loader;

pub(crate) struct Cpu {
    arithmetic: Arithmetic,
    memory: Memory,
    programs: Vec<Program>,
}

struct Program {
    stages: Vec<LoadedStage>,
    /// The buffers of the variables that it writes.
    written: Vec<usize>,
}

impl Cpu {
    pub fn new(isa: Isa, precision: Precision) -> Result<Self, Error> {
        Ok(Self {
            arithmetic: isa.arithmetic(precision)?,
            memory: Memory::default(),
            programs: Vec::new(),
        })
    }

    fn each_stage(
        &mut self,
        program: usize,
        mut run: impl FnMut(&LoadedStage, &mut Memory) + Send,
    ) {
        let (Program { stages, written }, memory) = (&self.programs[program], &mut self.memory);
        // Entering the pool once spares every stage the hand-over from an outside thread.
        rayon::scope(|_| stages.iter().for_each(|stage| run(stage, memory)));
        written
            .iter()
            .for_each(|&buffer| memory.buffers[buffer].version += 1);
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
        let target = |task: &Task| {
            if let Buffer::Variable(index) = task.output.buffer {
                Some(variables[index])
            } else {
                None
            }
        };
        let (staged, written) = (
            plan.staged(),
            plan.tasks.iter().filter_map(target).collect::<Vec<_>>(),
        );
        let loader = Loader {
            arithmetic: self.arithmetic,
            variables,
            constants,
            written: &written,
        };
        let stages = staged
            .stages
            .iter()
            .map(|stage| LoadedStage::new(stage, &loader))
            .collect::<Result<Vec<_>, _>>()?;
        self.memory.arena.reserve(staged.arena_bytes)?;
        self.memory.workspace.reserve(
            stages
                .iter()
                .map(LoadedStage::workspace_bytes)
                .max()
                .unwrap_or(0),
        )?;
        self.programs.push(Program { stages, written });
        Ok(self.programs.len() - 1)
    }

    fn run(&mut self, program: usize) -> Result<(), Error> {
        self.each_stage(program, |stage, memory| stage.run(memory, false));
        Ok(())
    }

    fn profile(&mut self, program: usize) -> Result<Vec<KernelTime>, Error> {
        let mut times = Vec::new();
        self.each_stage(program, |stage, memory| times.extend(stage.profile(memory)));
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
