//! Variables on a device, and the plans that run on them.

use std::collections::HashMap;

use crate::array::volume;
use crate::{Array, DType, Element, Error, Isa, Plan, cpu};

/// Where plans run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Device {
    /// The threads of rayon's current pool. Their number never changes a bit of any result.
    Cpu(Isa),
}

impl Default for Device {
    /// The fastest that this machine has.
    fn default() -> Self {
        Self::Cpu(Isa::best())
    }
}

impl Device {
    /// Every device that this machine has, the fastest first.
    pub fn available() -> Vec<Self> {
        Isa::available().into_iter().map(Self::Cpu).collect()
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Cpu(isa) => write!(f, "cpu ({isa})"),
        }
    }
}

/// What a device does for a session. Buffers and programs are numbered in order of creation.
pub(crate) trait Executor: Send {
    fn allocate(&mut self, bytes: usize) -> Result<usize, Error>;
    fn upload(&mut self, buffer: usize, bytes: &[u8]) -> Result<(), Error>;
    fn download(&self, buffer: usize, bytes: &mut [u8]) -> Result<(), Error>;
    /// Prepares a plan whose variables are in the given buffers.
    fn load(&mut self, plan: &Plan, variables: &[usize]) -> Result<usize, Error>;
    fn run(&mut self, program: usize) -> Result<(), Error>;
}

/// A plan that the session which returned this is ready to run.
#[derive(Clone, Copy, Debug)]
pub struct Program(usize);

/// A set of named variables on one device. All the plans that it loads share them, and one arena.
pub struct Session {
    executor: Box<dyn Executor>,
    slots: HashMap<String, Slot>,
    /// For each program that has not run yet, its variables, and whether it reads them.
    unchecked: HashMap<usize, Vec<(String, bool)>>,
}

struct Slot {
    buffer: usize,
    dtype: DType,
    shape: Vec<usize>,
    set: bool,
}

impl Session {
    /// A session with no variables.
    pub fn new(device: Device) -> Self {
        let executor = match device {
            Device::Cpu(isa) => Box::new(cpu::Cpu::new(isa)),
        };
        Self {
            executor,
            slots: HashMap::new(),
            unchecked: HashMap::new(),
        }
    }

    /// Prepares a plan, and allocates all that it needs.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if the session has one of its variables in another shape or type;
    /// [`Error::Memory`] if it does not fit.
    pub fn load(&mut self, plan: &Plan) -> Result<Program, Error> {
        let buffers = plan
            .variables
            .iter()
            .map(|v| Ok(self.slot(&v.name, v.dtype, &v.shape)?.buffer));
        let buffers = buffers.collect::<Result<Vec<_>, Error>>()?;
        let program = self.executor.load(plan, &buffers)?;
        self.unchecked.insert(
            program,
            plan.variables
                .iter()
                .map(|v| (v.name.clone(), v.read))
                .collect(),
        );
        Ok(Program(program))
    }

    /// Runs a program once.
    ///
    /// # Errors
    /// [`Error::Unset`] if it reads a variable that has no value.
    pub fn run(&mut self, Program(program): Program) -> Result<(), Error> {
        if let Some(variables) = self.unchecked.get(&program) {
            if let Some((name, _)) = variables
                .iter()
                .find(|(name, read)| *read && !self.slots[name].set)
            {
                return Err(Error::Unset(name.clone()));
            }
            for (name, _) in self.unchecked.remove(&program).into_iter().flatten() {
                self.slots.entry(name).and_modify(|slot| slot.set = true);
            }
        }
        self.executor.run(program)
    }

    /// Gives a variable a value.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if it has another shape or type; [`Error::Memory`] if it does not fit.
    ///
    /// # Panics
    /// Unless there are as many elements as the shape holds.
    pub fn set<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        data: &[T],
    ) -> Result<(), Error> {
        assert_eq!(
            volume(shape),
            data.len(),
            "elements of `{name}`, which is {shape:?}"
        );
        let slot = self.slot(name, T::DTYPE, shape)?;
        slot.set = true;
        let buffer = slot.buffer;
        self.executor.upload(buffer, bytemuck::cast_slice(data))
    }

    /// The value of an f32 variable.
    ///
    /// # Errors
    /// [`Error::Unset`] if it has none; [`Error::Mismatch`] if it has another type.
    pub fn get(&self, name: &str) -> Result<Array, Error> {
        let slot = self
            .slots
            .get(name)
            .filter(|slot| slot.set)
            .ok_or_else(|| Error::Unset(name.into()))?;
        expect_type(name, (slot.dtype, &slot.shape), (DType::F32, &slot.shape))?;
        let mut array = Array::zeros(&slot.shape);
        self.executor
            .download(slot.buffer, bytemuck::cast_slice_mut(&mut array.data))?;
        Ok(array)
    }

    fn slot(&mut self, name: &str, dtype: DType, shape: &[usize]) -> Result<&mut Slot, Error> {
        if !self.slots.contains_key(name) {
            let buffer = self.executor.allocate(volume(shape) * dtype.bytes())?;
            self.slots.insert(
                name.into(),
                Slot {
                    buffer,
                    dtype,
                    shape: shape.to_vec(),
                    set: false,
                },
            );
        }
        let slot = self
            .slots
            .get_mut(name)
            .expect("it was there or has been added");
        expect_type(name, (slot.dtype, &slot.shape), (dtype, shape))?;
        Ok(slot)
    }
}

pub(crate) fn expect_type(
    name: &str,
    held: (DType, &[usize]),
    asked: (DType, &[usize]),
) -> Result<(), Error> {
    if held == asked {
        return Ok(());
    }
    let [held, asked] = [held, asked].map(|(dtype, shape)| format!("{dtype:?} {shape:?}"));
    Err(Error::Mismatch {
        name: name.into(),
        held,
        asked,
    })
}
