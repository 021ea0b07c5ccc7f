//! A dense row-major array, and the operators that only move its entries about.

use std::ops::Range;

/// A dense array in row-major order: the last index varies fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T> {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The entries, as many as the product of the lengths.
    pub data: Vec<T>,
}

impl<T> Tensor<T> {
    /// The tensor with this shape and these entries.
    ///
    /// # Panics
    /// Unless the entries fill the shape.
    pub fn new(shape: &[usize], data: Vec<T>) -> Self {
        let count: usize = shape.iter().product();
        assert_eq!(data.len(), count, "the entries must fill {shape:?}");
        let shape = shape.to_vec();
        Self { shape, data }
    }

    /// The tensor whose entry at each index is `entry(index)`.
    pub fn from_fn(shape: &[usize], mut entry: impl FnMut(&[usize]) -> T) -> Self {
        let mut index = vec![0; shape.len()];
        let data = (0..shape.iter().product()).map(|mut offset: usize| {
            for (i, length) in index.iter_mut().zip(shape).rev() {
                (offset, *i) = (offset / length, offset % length);
            }
            entry(&index)
        });
        Self::new(shape, data.collect())
    }

    /// The lengths of a tensor that must have `RANK` axes.
    pub(super) fn lengths<const RANK: usize>(&self) -> [usize; RANK] {
        let lengths = self.shape[..].try_into();
        lengths.unwrap_or_else(|_| panic!("expected {RANK} axes, found {:?}", self.shape))
    }

    /// The entries whose first index is `i`.
    pub(super) fn row(&self, i: usize) -> &[T] {
        let length = self.data.len() / self.shape[0];
        &self.data[i * length..][..length]
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[T]> {
        (0..self.shape[0]).map(|i| self.row(i))
    }
}

impl<T: Copy> Tensor<T> {
    /// `f` of each entry.
    pub fn map<U>(&self, f: impl FnMut(T) -> U) -> Tensor<U> {
        Tensor::new(&self.shape, self.data.iter().copied().map(f).collect())
    }

    /// `f` of each entry and its counterpart in `other`.
    ///
    /// # Panics
    /// Unless the shapes are equal.
    pub fn zip<U: Copy, V>(&self, other: &Tensor<U>, mut f: impl FnMut(T, U) -> V) -> Tensor<V> {
        assert_eq!(self.shape, other.shape, "the shapes must be equal");
        let pairs = self.data.iter().zip(&other.data);
        Tensor::new(&self.shape, pairs.map(|(&a, &b)| f(a, b)).collect())
    }

    /// The entry at `index`.
    ///
    /// # Panics
    /// Unless the index is within the shape.
    pub fn at(&self, index: &[usize]) -> T {
        assert_eq!(
            index.len(),
            self.shape.len(),
            "an index has one number an axis"
        );
        let offset = index
            .iter()
            .zip(&self.shape)
            .fold(0, |offset, (i, length)| {
                assert!(i < length, "{index:?} is outside {:?}", self.shape);
                offset * length + i
            });
        self.data[offset]
    }

    /// Some of the columns of a matrix.
    pub(super) fn columns(&self, range: Range<usize>) -> Self {
        let shape = [self.shape[0], range.len()];
        Self::from_fn(&shape, |i| self.at(&[i[0], range.start + i[1]]))
    }

    /// The entries whose first index is below `count`.
    pub(super) fn first_rows(&self, count: usize) -> Self {
        Self::from_fn(&[&[count], &self.shape[1..]].concat(), |i| self.at(i))
    }

    /// Matrix `i` of a stack.
    pub(super) fn matrix(&self, i: usize) -> Self {
        Self::new(&self.shape[1..], self.row(i).to_vec())
    }

    /// The matrix with one row for each value of the first index.
    pub(super) fn flatten(&self) -> Self {
        reshape(self, &[self.shape[0], self.shape[1..].iter().product()])
    }
}

/// The same entries in the same order, under another shape.
///
/// # Panics
/// Unless the entries fill the shape.
pub fn reshape<T: Copy>(x: &Tensor<T>, shape: &[usize]) -> Tensor<T> {
    Tensor::new(shape, x.data.clone())
}

/// The tensor whose axis k is axis `axes[k]` of `x`, as in `torch.permute`.
///
/// # Panics
/// Unless `axes` names each axis once.
pub fn permute<T: Copy>(x: &Tensor<T>, axes: &[usize]) -> Tensor<T> {
    let rank = x.shape.len();
    let complete = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
    assert!(complete, "{axes:?} must name each of {rank} axes once");
    let shape: Vec<usize> = axes.iter().map(|&axis| x.shape[axis]).collect();
    let mut source = vec![0; rank];
    Tensor::from_fn(&shape, |index| {
        for (&axis, &i) in axes.iter().zip(index) {
            source[axis] = i;
        }
        x.at(&source)
    })
}
