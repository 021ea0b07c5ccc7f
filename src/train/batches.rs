//! The order of the data.

use crate::model::stream;

/// An endless sequence of shuffles of a data set, cut into batches. A batch depends only on the
/// seed and the step, and may span two shuffles, so no image is ever left out.
#[derive(Clone, Debug)]
pub struct Batches {
    seed: u64,
    batch: u64,
    order: Vec<usize>,
    /// The number of the shuffle that `order` holds.
    epoch: Option<u64>,
}

impl Batches {
    /// The batches of a data set with `images` images, of which there must be at least one.
    pub fn new(images: usize, batch: usize, seed: u64) -> Self {
        Self {
            seed,
            batch: batch as u64,
            order: vec![0; images],
            epoch: None,
        }
    }

    /// The images of a step, from 0.
    pub fn at(&mut self, step: u64) -> Vec<usize> {
        let images = self.order.len() as u64;
        let positions = step * self.batch..(step + 1) * self.batch;
        positions
            .map(|position| self.shuffle(position / images)[(position % images) as usize])
            .collect()
    }

    /// Fisher and Yates's shuffle, on our own noise so that no upgrade of a crate can reorder a run.
    fn shuffle(&mut self, epoch: u64) -> &[usize] {
        if self.epoch.replace(epoch) != Some(epoch) {
            let noise = stream("order", self.seed, epoch);
            for index in 0..self.order.len() {
                let [low, high, ..] = noise.bits(index as u32).map(u64::from);
                self.order[index] = index;
                self.order
                    .swap(index, ((high << 32 | low) % (index as u64 + 1)) as usize);
            }
        }
        &self.order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_epoch_is_a_new_order_of_all_images() {
        let mut batches = Batches::new(10, 4, 1);
        let drawn: Vec<_> = (0..5).flat_map(|step| batches.at(step)).collect();
        assert_ne!(drawn[..10], drawn[10..]);
        for epoch in drawn.chunks(10) {
            assert!((0..10).all(|image| epoch.contains(&image)), "{epoch:?}");
        }
    }

    #[test]
    fn a_batch_does_not_depend_on_those_before_it() {
        let mut used = Batches::new(7, 16, 3);
        used.at(40);
        assert_eq!(used.at(9), Batches::new(7, 16, 3).at(9));
        assert_ne!(used.at(9), Batches::new(7, 16, 4).at(9));
    }
}
