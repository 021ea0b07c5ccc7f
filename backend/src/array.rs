//! Number types, and arrays on the host.

/// The number type of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DType {
    /// Single precision, the type of all arithmetic.
    F32,
    /// Bytes, as images are stored.
    U8,
    /// Words, as keys for noise are given.
    U32,
}

impl DType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F32 | Self::U32 => 4,
        }
    }
}

/// A Rust type that a variable can hold.
pub trait Element: bytemuck::Pod {
    /// The number type that it stands for.
    const DTYPE: DType;
}

impl Element for f32 {
    const DTYPE: DType = DType::F32;
}

impl Element for u8 {
    const DTYPE: DType = DType::U8;
}

impl Element for u32 {
    const DTYPE: DType = DType::U32;
}

/// A row-major f32 array on the host.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// The size of each axis; empty for a scalar.
    pub shape: Vec<usize>,
    /// The elements, last axis fastest.
    pub data: Vec<f32>,
}

impl Array {
    /// An array of the given elements.
    ///
    /// # Panics
    /// Unless there are as many elements as the shape holds.
    pub fn new(shape: &[usize], data: Vec<f32>) -> Self {
        assert_eq!(volume(shape), data.len(), "elements of a {shape:?} array");
        Self {
            shape: shape.to_vec(),
            data,
        }
    }

    /// An array whose element at each row-major index is `element(index)`.
    pub fn from_fn(shape: &[usize], element: impl FnMut(usize) -> f32) -> Self {
        Self::new(shape, (0..volume(shape)).map(element).collect())
    }

    /// An array of zeros.
    pub fn zeros(shape: &[usize]) -> Self {
        Self::new(shape, vec![0.0; volume(shape)])
    }

    /// The elements at one index of the first axis.
    pub fn row(&self, index: usize) -> &[f32] {
        let len = volume(&self.shape[1..]);
        &self.data[index * len..][..len]
    }

    /// A copy of the given indices of the first axis.
    pub fn rows(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let mut taken = Self::zeros(&[&[0], &self.shape[1..]].concat());
        for index in indices {
            taken.shape[0] += 1;
            taken.data.extend(self.row(index));
        }
        taken
    }
}

/// The number of elements in a shape.
pub(crate) fn volume(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// The strides of a row-major array, in elements.
pub(crate) fn dense_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len())
        .map(|next| volume(&shape[next..]))
        .collect()
}

/// Whether a view steps through its memory as a row-major array would.
pub(crate) fn is_dense(shape: &[usize], strides: &[usize]) -> bool {
    let dense = dense_strides(shape);
    (0..shape.len()).all(|axis| shape[axis] == 1 || strides[axis] == dense[axis])
}
