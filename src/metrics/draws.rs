//! Random choices, on the noise that training uses, so that no upgrade of a crate changes a score.

use lievae_backend::noise::{Distribution, Stream};

use crate::model::stream;

/// A sequence of choices that a name, a seed and a number determine.
pub struct Draws {
    stream: Stream,
    drawn: u32,
    bits: [u32; 4],
}

impl Draws {
    pub fn new(name: &str, seed: u64, number: usize) -> Self {
        Self {
            stream: stream(name, seed, number as u64),
            drawn: 0,
            bits: [0; 4],
        }
    }

    /// Uniform on 0..count.
    pub fn below(&mut self, count: usize) -> usize {
        let half = (self.drawn % 2 * 2) as usize;
        if half == 0 {
            self.bits = self.stream.bits(self.drawn / 2);
        }
        self.drawn += 1;
        let word = u128::from(self.bits[half]) << 32 | u128::from(self.bits[half + 1]);
        ((word * count as u128) >> 64) as usize
    }

    pub fn pick<'a, T>(&mut self, among: &'a [T]) -> &'a T {
        &among[self.below(among.len())]
    }

    /// Up to `most` different numbers below `count`. A smaller draw is the start of a larger one.
    pub fn distinct(mut self, count: usize, most: usize) -> Vec<usize> {
        let mut all: Vec<_> = (0..count).collect();
        for place in 0..most.min(count) {
            all.swap(place, place + self.below(count - place));
        }
        all.truncate(most);
        all
    }
}

/// The images or rows that every metric takes its own from the start of.
pub fn points(count: usize, most: usize, seed: u64) -> Vec<usize> {
    Draws::new("points", seed, 0).distinct(count, most)
}

pub fn noise(
    name: &str,
    seed: u64,
    number: usize,
    distribution: Distribution,
    count: usize,
) -> Vec<f32> {
    let mut draws = vec![0.0; count];
    stream(name, seed, number as u64).fill(distribution, &mut draws);
    draws
}
