//! The true factors of variation behind a data set.

use serde::{Deserialize, Serialize};

use super::Error;

/// Named, discrete factors, and the value that each image takes of each, as an index from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factors {
    names: Vec<String>,
    sizes: Vec<usize>,
    /// A row of indices for each image, unless the images are the whole grid in order.
    table: Option<Vec<usize>>,
}

impl Factors {
    /// Every combination of these names and sizes, once, with the last factor changing fastest.
    pub fn grid(factors: &[(impl AsRef<str>, usize)]) -> Self {
        let (names, sizes) = factors
            .iter()
            .map(|(name, size)| (name.as_ref().to_owned(), *size))
            .unzip();
        Self {
            names,
            sizes,
            table: None,
        }
    }

    /// Any combinations of these names and sizes: `indices` holds one row for each image.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless there are factors, the rows are whole, and every index is below
    /// its factor's size.
    pub fn table(factors: &[(impl AsRef<str>, usize)], indices: Vec<usize>) -> Result<Self, Error> {
        let grid = Self::grid(factors);
        let (sizes, width) = (&grid.sizes, factors.len());
        let in_range = |row: &[usize]| row.iter().zip(sizes).all(|(index, size)| index < size);
        if width == 0
            || !indices.len().is_multiple_of(width)
            || !indices.chunks(width).all(in_range)
        {
            return Err(Error::Invalid(format!(
                "the indices are not whole rows within the factor sizes {sizes:?}"
            )));
        }
        let cells = sizes
            .iter()
            .try_fold(width, |cells, &size| cells.checked_mul(size));
        let is_grid = cells == Some(indices.len())
            && indices
                .chunks(width)
                .enumerate()
                .all(|(image, row)| grid.image_at(row) == Some(image));
        Ok(Self {
            table: (!is_grid).then_some(indices),
            ..grid
        })
    }

    /// Each factor's name.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// How many values each factor takes.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The number of images described.
    pub fn images(&self) -> usize {
        match &self.table {
            Some(table) => table.len() / self.sizes.len(),
            None => self.sizes.iter().product(),
        }
    }

    /// Whether the images are every combination in order, so that [`Self::image_at`] finds any.
    pub fn is_grid(&self) -> bool {
        self.table.is_none()
    }

    /// The index that `image` takes of each factor.
    ///
    /// # Panics
    /// If `image` is out of range.
    pub fn of(&self, image: usize) -> Vec<usize> {
        let mut indices = vec![0; self.sizes.len()];
        self.write(image, &mut indices);
        indices
    }

    /// The image with these indices; `None` if they are out of range or this is not a grid.
    pub fn image_at(&self, indices: &[usize]) -> Option<usize> {
        if !self.is_grid() || indices.len() != self.sizes.len() {
            return None;
        }
        let mut digits = indices.iter().zip(&self.sizes);
        digits.try_fold(0, |image, (index, size)| {
            (index < size).then(|| image * size + index)
        })
    }

    /// The factors of these images alone; `None` if there are no factors.
    pub(super) fn select(&self, images: &[usize]) -> Option<Self> {
        let factors = Vec::from_iter(self.names.iter().zip(self.sizes.iter().copied()));
        Self::table(
            &factors,
            images.iter().flat_map(|&image| self.of(image)).collect(),
        )
        .ok()
    }

    /// [`Self::of`], without allocating.
    pub(super) fn write(&self, image: usize, indices: &mut [usize]) {
        assert!(
            image < self.images(),
            "no image {image} among {}",
            self.images()
        );
        if let Some(table) = &self.table {
            let width = self.sizes.len();
            return indices.copy_from_slice(&table[image * width..][..width]);
        }
        let mut rest = image;
        for (index, size) in indices.iter_mut().zip(&self.sizes).rev() {
            (rest, *index) = (rest / size, rest % size);
        }
    }
}
