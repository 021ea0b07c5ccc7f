//! Finds an operand's bytes for one tile.

use std::ops::Range;
use std::slice;

use super::memory::Memory;
use crate::stages::{Operand, Place};

/// Where an operand's bytes are.
pub(super) struct Binding {
    pub base: Base,
    /// From one row to the next; zero if every tile uses the whole operand.
    pub row_bytes: usize,
    /// What one row spans, or the whole operand.
    pub span: usize,
}

pub(super) enum Base {
    Buffer(usize),
    Arena(usize),
    Tile(usize),
}

/// One tile's rows, and the memory that their operands are in.
pub(super) struct Tile<'a> {
    pub memory: &'a Memory,
    pub rows: Range<usize>,
    pub local: *mut u8,
}

impl Binding {
    pub fn new(operand: &Operand, variables: &[usize], constants: &[usize]) -> Self {
        let axes = operand
            .shape
            .iter()
            .zip(&operand.strides)
            .skip(usize::from(operand.by_rows));
        let last: usize = axes.map(|(size, stride)| (size - 1) * stride).sum();
        let element = operand.dtype.bytes();
        Self {
            base: match operand.place {
                Place::Variable(index) => Base::Buffer(variables[index]),
                Place::Constant(index) => Base::Buffer(constants[index]),
                Place::Arena(offset) => Base::Arena(offset),
                Place::Tile(offset) => Base::Tile(offset),
            },
            row_bytes: if operand.by_rows {
                operand.strides[0] * element
            } else {
                0
            },
            span: (last + 1) * element,
        }
    }
}

impl<'a> Tile<'a> {
    /// For the operands that are not divided by rows.
    pub fn whole(memory: &'a Memory) -> Self {
        Self {
            memory,
            rows: 0..1,
            local: std::ptr::null_mut(),
        }
    }

    pub fn locate(&self, binding: &Binding) -> (*mut u8, usize) {
        let start = self.rows.start * binding.row_bytes;
        let bytes = (self.rows.len() - 1) * binding.row_bytes + binding.span;
        let address = match binding.base {
            Base::Buffer(index) => self.memory.buffers[index].address(start, bytes),
            Base::Arena(offset) => self.memory.arena.address(offset + start, bytes),
            Base::Tile(offset) => self.local.wrapping_add(offset),
        };
        (address, bytes)
    }

    pub fn input(&self, binding: &Binding) -> &'a [u8] {
        let (address, bytes) = self.locate(binding);
        // SAFETY: the range is checked against its block, or lies in the tile's memory as planned. The
        // schedule lets a stage write to it only in this tile's rows, and so only on this thread.
        unsafe { slice::from_raw_parts(address, bytes) }
    }

    pub fn output(&self, binding: &Binding) -> *mut [f32] {
        let (address, bytes) = self.locate(binding);
        std::ptr::slice_from_raw_parts_mut(address.cast(), bytes / size_of::<f32>())
    }
}
