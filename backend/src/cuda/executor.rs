//! Runs each plan as one CUDA graph.

use super::cache::functions;
use super::compile::{self, Compiled, Lowered};
use super::detect::{Gpu, gpu};
use super::driver::{Call, Function, Graph, Memory, Stream};
use super::tune::tune;
use crate::plan::Buffer;
use crate::session::Executor;
use crate::{Error, KernelTime, Plan, Precision};

pub(crate) struct Cuda {
    gpu: &'static Gpu,
    precision: Precision,
    stream: Stream,
    programs: Vec<Program>,
    buffers: Vec<Memory>,
    /// The values that pass between the kernels of whichever program is running.
    arena: Option<Memory>,
    gather: Option<Gather>,
}

struct Program {
    compiled: Compiled,
    functions: Vec<&'static Function>,
    variables: Vec<usize>,
    constants: Vec<usize>,
    /// Made at the first run. It holds the arena's address, and is dropped if that changes.
    graph: Option<Graph>,
}

/// The last gather, which a run of steps repeats with other rows.
struct Gather {
    /// The target, the table, and the bytes and number of the rows.
    made_for: [usize; 4],
    rows: Memory,
    call: Call,
}

impl Cuda {
    pub fn new(precision: Precision) -> Result<Self, Error> {
        let gpu = gpu()?;
        Ok(Self {
            gpu,
            precision,
            stream: Stream::new(&gpu.context)?,
            programs: Vec::new(),
            buffers: Vec::new(),
            arena: None,
            gather: None,
        })
    }

    fn reserve_arena(&mut self, bytes: usize) -> Result<(), Error> {
        if self
            .arena
            .as_ref()
            .is_none_or(|arena| arena.bytes() < bytes)
        {
            self.programs
                .iter_mut()
                .for_each(|program| program.graph = None);
            // The old one goes first, so that both need never fit.
            self.arena = None;
            self.arena = Some(Memory::new(&self.gpu.context, bytes)?);
        }
        Ok(())
    }

    fn calls(&mut self, program: usize) -> Result<Vec<Call>, Error> {
        self.reserve_arena(self.programs[program].compiled.arena_bytes)?;
        let (program, arena) = (
            &self.programs[program],
            self.arena.as_ref().expect("it has just been reserved"),
        );
        let address = |buffer: &Buffer| match *buffer {
            Buffer::Variable(index) => self.buffers[program.variables[index]].at(0, 0),
            Buffer::Constant(index) => self.buffers[program.constants[index]].at(0, 0),
            Buffer::Result(_) => arena.at(
                program.compiled.places[buffer].start,
                program.compiled.places[buffer].len(),
            ),
        };
        let launches = program.compiled.launches.iter().zip(&program.functions);
        Ok(launches
            .map(|(launch, function)| {
                Call::new(
                    function,
                    &launch.source,
                    launch.operands.iter().map(address).collect(),
                )
            })
            .collect())
    }
}

impl Executor for Cuda {
    fn allocate(&mut self, bytes: usize) -> Result<usize, Error> {
        self.buffers.push(Memory::new(&self.gpu.context, bytes)?);
        Ok(self.buffers.len() - 1)
    }

    fn upload(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        self.stream.upload(&self.buffers[buffer], offset, bytes)
    }

    fn download(&self, buffer: usize, bytes: &mut [u8]) -> Result<(), Error> {
        self.stream.download(&self.buffers[buffer], bytes)
    }

    fn gather(
        &mut self,
        target: usize,
        table: usize,
        row_bytes: usize,
        rows: &[usize],
    ) -> Result<(), Error> {
        let made_for = [target, table, row_bytes, rows.len()];
        let numbers: Vec<_> = rows.iter().map(|&row| row as u64).collect();
        let gather = match self.gather.take() {
            Some(gather) if gather.made_for == made_for => gather,
            _ => {
                let (source, rows) = (
                    compile::gather(rows.len(), row_bytes),
                    Memory::new(&self.gpu.context, size_of_val(&*numbers))?,
                );
                let operands = [&self.buffers[table], &rows, &self.buffers[target]]
                    .map(|memory| memory.at(0, 0));
                Gather {
                    made_for,
                    call: Call::new(
                        functions(self.gpu, &[&source])?[0],
                        &source,
                        operands.into(),
                    ),
                    rows,
                }
            }
        };
        let gather = self.gather.insert(gather);
        self.stream
            .upload(&gather.rows, 0, bytemuck::cast_slice(&numbers))?;
        self.stream.launch(&gather.call)
    }

    fn load(
        &mut self,
        plan: &Plan,
        variables: &[usize],
        constants: &[usize],
    ) -> Result<usize, Error> {
        let lowered = Lowered::new(plan, self.precision)?;
        // What cannot fit is refused before anything is compiled. No tiling changes the arena.
        self.reserve_arena(lowered.compile(|product| product.tilings()[0]).arena_bytes)?;
        let tilings = tune(self.gpu, &mut self.stream, lowered.products.values())?;
        let compiled = lowered.compile(|product| tilings[product]);
        let functions = functions(
            self.gpu,
            &compiled
                .launches
                .iter()
                .map(|launch| &launch.source)
                .collect::<Vec<_>>(),
        )?;
        self.programs.push(Program {
            compiled,
            functions,
            variables: variables.to_vec(),
            constants: constants.to_vec(),
            graph: None,
        });
        Ok(self.programs.len() - 1)
    }

    fn run(&mut self, program: usize) -> Result<(), Error> {
        let graph = match self.programs[program].graph.take() {
            Some(graph) => graph,
            None => {
                let calls = self.calls(program)?;
                let after = self.programs[program]
                    .compiled
                    .launches
                    .iter()
                    .map(|launch| &launch.after[..]);
                Graph::new(&self.gpu.context, calls.into_iter().zip(after))?
            }
        };
        self.stream
            .launch_graph(self.programs[program].graph.insert(graph))
    }

    fn free_bytes(&self) -> Result<usize, Error> {
        self.gpu.context.free_bytes()
    }

    fn profile(&mut self, program: usize) -> Result<Vec<KernelTime>, Error> {
        let calls = self.calls(program)?;
        let launches = self.programs[program].compiled.launches.iter().zip(calls);
        launches
            .map(|(launch, call)| {
                Ok(KernelTime {
                    name: launch.source.name.clone(),
                    seconds: self.stream.time(&call)?,
                    operations: launch.operations,
                })
            })
            .collect()
    }
}
