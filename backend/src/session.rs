//! Variables on a device, and the plans that run on them.

use std::collections::HashMap;
use std::ops::Range;

use crate::array::volume;
use crate::{Array, DType, Device, Element, Error, KernelTime, Plan};

/// What a device does for a session. Buffers and programs are numbered in order of creation.
///
/// Calls take effect in order, and only `download` need wait for those before it.
pub(crate) trait Executor: Send {
    fn allocate(&mut self, bytes: usize) -> Result<usize, Error>;
    fn upload(&mut self, buffer: usize, offset: usize, bytes: &[u8]) -> Result<(), Error>;
    fn download(&self, buffer: usize, bytes: &mut [u8]) -> Result<(), Error>;
    /// Copies the given rows of `table`, one after another, to `target`.
    fn gather(
        &mut self,
        target: usize,
        table: usize,
        row_bytes: usize,
        rows: &[usize],
    ) -> Result<(), Error>;
    /// Prepares a plan whose variables and constants are in the given buffers.
    fn load(
        &mut self,
        plan: &Plan,
        variables: &[usize],
        constants: &[usize],
    ) -> Result<usize, Error>;
    fn run(&mut self, program: usize) -> Result<(), Error>;

    /// The bytes that are free in memory apart from the host's, if the device has any.
    fn free_bytes(&self) -> Result<usize, Error> {
        Ok(0)
    }

    /// Runs a program, and times its kernels. Not every device can.
    fn profile(&mut self, _program: usize) -> Result<Vec<KernelTime>, Error> {
        Err(Error::Unavailable(
            "this device cannot time its kernels".into(),
        ))
    }

    /// The most operations a second that its products could do, if that can be measured.
    fn peak(&self) -> Option<f64> {
        None
    }
}

/// A plan that the session which returned this is ready to run.
#[derive(Clone, Copy, Debug)]
pub struct Program(usize);

/// Rows of bytes, such as a data set, on the device of the session that returned this.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    buffer: usize,
    rows: usize,
    row_bytes: usize,
}

/// The bytes of a table that the host holds at once.
const TABLE_CHUNK: usize = 8 << 20;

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
    ///
    /// # Errors
    /// [`Error::Unavailable`] if this machine does not have the device.
    pub fn new(device: Device) -> Result<Self, Error> {
        Ok(Self {
            executor: device.executor()?,
            slots: HashMap::new(),
            unchecked: HashMap::new(),
        })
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
        let mut constants = Vec::new();
        for constant in &plan.constants {
            let buffer = self.executor.allocate(size_of_val(&**constant))?;
            self.executor
                .upload(buffer, 0, bytemuck::cast_slice(constant))?;
            constants.push(buffer);
        }
        let program = self.executor.load(plan, &buffers, &constants)?;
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
        self.executor.upload(buffer, 0, bytemuck::cast_slice(data))
    }

    /// Times each kernel of a program that has run before. A kernel may be repeated, so the
    /// variables that the program writes are of no use afterwards.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the device cannot.
    pub fn profile(&mut self, Program(program): Program) -> Result<Vec<KernelTime>, Error> {
        self.executor.profile(program)
    }

    /// On a CPU, measures the operations a second that its threads do at the session's precision
    /// when nothing leaves their registers.
    pub fn peak(&self) -> Option<f64> {
        self.executor.peak()
    }

    /// The bytes that are free on the device; none if it has only the host's memory.
    ///
    /// # Errors
    /// [`Error::Device`] if the device fails.
    pub fn free_bytes(&self) -> Result<usize, Error> {
        self.executor.free_bytes()
    }

    /// Puts `rows` rows of `row_bytes` bytes on the device. `fill` is called for a few at a time, in
    /// order, so the host never holds them all.
    ///
    /// # Errors
    /// [`Error::Memory`] if they do not fit.
    pub fn table(
        &mut self,
        rows: usize,
        row_bytes: usize,
        mut fill: impl FnMut(Range<usize>, &mut [u8]),
    ) -> Result<Table, Error> {
        let buffer = self.executor.allocate(rows * row_bytes)?;
        let chunk_rows = TABLE_CHUNK.div_ceil(row_bytes).min(rows);
        let mut chunk = vec![0; chunk_rows * row_bytes];
        for start in (0..rows).step_by(chunk_rows) {
            let range = start..rows.min(start + chunk_rows);
            let bytes = &mut chunk[..range.len() * row_bytes];
            fill(range, bytes);
            self.executor.upload(buffer, start * row_bytes, bytes)?;
        }
        Ok(Table {
            buffer,
            rows,
            row_bytes,
        })
    }

    /// Gives a u8 variable the chosen rows of a table as its value, without a trip through the host.
    ///
    /// # Errors
    /// Those of [`set`](Self::set).
    ///
    /// # Panics
    /// Unless the table has those rows, and they fill the shape exactly.
    pub fn set_rows(
        &mut self,
        name: &str,
        shape: &[usize],
        table: Table,
        rows: &[usize],
    ) -> Result<(), Error> {
        let fits = volume(shape) == rows.len() * table.row_bytes
            && rows.iter().all(|&row| row < table.rows);
        assert!(
            fits,
            "`{name}`, which is {shape:?}, cannot take {rows:?} of {table:?}"
        );
        let slot = self.slot(name, DType::U8, shape)?;
        slot.set = true;
        let buffer = slot.buffer;
        self.executor
            .gather(buffer, table.buffer, table.row_bytes, rows)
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
