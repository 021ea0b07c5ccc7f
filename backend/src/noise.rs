//! Counter-based noise: each number is a function of a key, a stream and its own index.
//!
//! There is no generator state to save or to share between threads, so a run draws the same noise on
//! every device and after a resume. The function is Philox4x32-10 (Salmon et al., SC 2011).

use std::f64::consts::TAU;

/// What is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Uniform on the open interval (0, 1).
    Uniform,
    /// Standard normal.
    Normal,
}

/// An endless, indexable sequence of noise.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    /// Usually [`key`] of a seed and a step.
    pub key: [u32; 4],
    /// Tells apart the sequences that share a key.
    pub stream: u32,
}

/// The key of one step of one run.
pub fn key(seed: u64, step: u64) -> [u32; 4] {
    [
        seed as u32,
        (seed >> 32) as u32,
        step as u32,
        (step >> 32) as u32,
    ]
}

impl Stream {
    /// The 128 random bits at an index.
    pub fn bits(self, index: u32) -> [u32; 4] {
        let [mut k0, mut k1, c2, c3] = self.key;
        let mut c = [index, self.stream, c2, c3];
        for _ in 0..10 {
            let p = u64::from(c[0]) * 0xD251_1F53;
            let q = u64::from(c[2]) * 0xCD9E_8D57;
            c = [
                (q >> 32) as u32 ^ c[1] ^ k0,
                q as u32,
                (p >> 32) as u32 ^ c[3] ^ k1,
                p as u32,
            ];
            k0 = k0.wrapping_add(0x9E37_79B9);
            k1 = k1.wrapping_add(0xBB67_AE85);
        }
        c
    }

    /// Fills `out` with the first draws of the sequence.
    pub fn fill(self, distribution: Distribution, out: &mut [f32]) {
        for (index, four) in (0..).zip(out.chunks_mut(4)) {
            // 23 bits and a half are exact in f32, so neither end of the interval is ever drawn.
            let u = self
                .bits(index)
                .map(|word| (f64::from(word >> 9) + 0.5) / f64::from(1 << 23));
            let draws = match distribution {
                Distribution::Uniform => [[u[0], u[1]], [u[2], u[3]]],
                Distribution::Normal => [box_muller(u[0], u[1]), box_muller(u[2], u[3])],
            };
            for (slot, &draw) in four.iter_mut().zip(draws.as_flattened()) {
                *slot = draw as f32;
            }
        }
    }
}

fn box_muller(u: f64, v: f64) -> [f64; 2] {
    let radius = (-2.0 * u.ln()).sqrt();
    let (sin, cos) = (TAU * v).sin_cos();
    [radius * cos, radius * sin]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_its_published_known_answers() {
        let zeros = Stream {
            key: [0; 4],
            stream: 0,
        };
        assert_eq!(
            zeros.bits(0),
            [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]
        );
        let ones = Stream {
            key: [u32::MAX; 4],
            stream: u32::MAX,
        };
        assert_eq!(
            ones.bits(u32::MAX),
            [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]
        );
    }

    #[test]
    fn draws_have_the_moments_of_their_distribution() {
        // (distribution, power, its mean, its variance)
        let moments = [
            (Distribution::Uniform, 1, 0.5, 1.0 / 12.0),
            (Distribution::Uniform, 2, 1.0 / 3.0, 4.0 / 45.0),
            (Distribution::Normal, 1, 0.0, 1.0),
            (Distribution::Normal, 2, 1.0, 2.0),
            (Distribution::Normal, 4, 3.0, 96.0),
        ];
        let mut draws = vec![0.0; 100_001];
        let count = draws.len() as f64;
        for (distribution, power, expected, variance) in moments {
            Stream {
                key: key(7, 3),
                stream: 1,
            }
            .fill(distribution, &mut draws);
            let mean = draws.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / count;
            let standard_error = (variance / count).sqrt();
            assert!(
                (mean - expected).abs() < 4.0 * standard_error,
                "{distribution:?}^{power}"
            );
        }
    }
}
