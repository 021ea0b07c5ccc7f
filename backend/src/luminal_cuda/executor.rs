//! Keeps the variables on the host, and passes them through a compiled graph for each run.

use std::sync::Arc;

use bytemuck::Pod;

use super::decompose::{sources, targets};
use super::worker::Worker;
use crate::array::volume;
use crate::cpu::Cpu;
use crate::noise::Stream;
use crate::plan::{Buffer, Kernel};
use crate::session::Executor;
use crate::{DType, Error, Isa, Plan};

pub(crate) struct LuminalCuda {
    /// Holds the buffers, and runs nothing.
    host: Cpu,
    programs: Vec<Program>,
}

struct Program {
    plan: Arc<Plan>,
    variables: Vec<usize>,
    worker: Worker,
}

impl LuminalCuda {
    pub fn new() -> Result<Self, Error> {
        super::name()?;
        Ok(Self {
            host: Cpu::new(Isa::best(), crate::Precision::F32)?,
            programs: Vec::new(),
        })
    }
}

impl Program {
    /// The present value of one of the plan's sources. Luminal has neither integers nor noise.
    fn source(&self, host: &Cpu, buffer: Buffer, len: usize) -> Result<Vec<f32>, Error> {
        match buffer {
            Buffer::Variable(index) => match self.plan.variables[index].dtype {
                DType::F32 => self.read(host, index, |x: f32| x),
                DType::U8 => self.read(host, index, |x: u8| x.into()),
                DType::U32 => self.read(host, index, |x: u32| x as f32),
            },
            Buffer::Result(index) => {
                let task = &self.plan.tasks[index];
                let key = &task.inputs[0];
                let (&Kernel::Noise(distribution, stream), Buffer::Variable(variable)) =
                    (&task.kernel, key.buffer)
                else {
                    unreachable!("{task:?} is not noise from a variable");
                };
                let words = self.read(host, variable, |word: u32| word)?;
                let key = std::array::from_fn(|k| words[k * key.strides[0]]);
                let mut draws = vec![0.0; len];
                Stream { key, stream }.fill(distribution, &mut draws);
                Ok(draws)
            }
            Buffer::Constant(_) => unreachable!("constants are part of the graph"),
        }
    }

    fn read<T: Pod, U>(
        &self,
        host: &Cpu,
        index: usize,
        convert: impl Fn(T) -> U,
    ) -> Result<Vec<U>, Error> {
        let mut elements = vec![T::zeroed(); volume(&self.plan.variables[index].shape)];
        host.download(
            self.variables[index],
            bytemuck::cast_slice_mut(&mut elements),
        )?;
        Ok(elements.into_iter().map(convert).collect())
    }
}

impl Executor for LuminalCuda {
    fn allocate(&mut self, bytes: usize) -> Result<usize, Error> {
        self.host.allocate(bytes)
    }

    fn upload(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.host.upload(buffer, offset, bytes)
    }

    fn download(&self, buffer: usize, bytes: &mut [u8]) -> Result<(), Error> {
        self.host.download(buffer, bytes)
    }

    fn gather(
        &mut self,
        target: usize,
        table: usize,
        row_bytes: usize,
        rows: &[usize],
    ) -> Result<(), Error> {
        self.host.gather(target, table, row_bytes, rows)
    }

    fn load(&mut self, plan: &Plan, variables: &[usize], _: &[usize]) -> Result<usize, Error> {
        let plan = Arc::new(plan.clone());
        self.programs.push(Program {
            worker: Worker::start(plan.clone())?,
            plan,
            variables: variables.to_vec(),
        });
        Ok(self.programs.len() - 1)
    }

    fn run(&mut self, program: usize) -> Result<(), Error> {
        let program = &mut self.programs[program];
        let inputs = sources(&program.plan)
            .map(|(buffer, len)| program.source(&self.host, buffer, len))
            .collect::<Result<_, _>>()?;
        let outputs = program.worker.run(inputs)?;
        for ((index, _), value) in targets(&program.plan).zip(outputs) {
            self.host
                .upload(program.variables[index], 0, bytemuck::cast_slice(&value))?;
        }
        Ok(())
    }
}
