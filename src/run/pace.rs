//! What the clock decides: how many steps to take at once, and when to save. It changes no result.

use std::time::{Duration, Instant};

/// A request to stop is noticed within this time, or within one step if that is longer. A GPU
/// idles unless it is given several steps at once.
const STRIDE: Duration = Duration::from_millis(50);
/// The most training that a kill can cost.
pub(super) const SAVE_INTERVAL: Duration = Duration::from_secs(120);
/// Where saving is slow, the interval grows to this many times as long as a save.
const INTERVAL_PER_SAVE: u32 = 10;

pub(super) struct Pace {
    stride: u64,
    interval: Duration,
    next_save: Instant,
}

impl Pace {
    pub fn new(interval: Duration) -> Self {
        Self {
            stride: 1,
            interval,
            next_save: Instant::now() + interval,
        }
    }

    /// The most steps to take before looking up.
    pub fn stride(&self) -> u64 {
        self.stride
    }

    pub fn took(&mut self, steps: usize, time: Duration) {
        self.stride = ((STRIDE.div_duration_f64(time) * steps as f64) as u64).max(1);
    }

    pub fn is_time_to_save(&self) -> bool {
        Instant::now() >= self.next_save
    }

    pub fn saved_in(&mut self, time: Duration) {
        self.next_save = Instant::now() + self.interval.max(time * INTERVAL_PER_SAVE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_steps_go_one_at_a_time_and_quick_ones_together() {
        let mut pace = Pace::new(SAVE_INTERVAL);
        assert_eq!(pace.stride(), 1);
        pace.took(4, STRIDE / 8);
        assert_eq!(pace.stride(), 32);
        pace.took(2, STRIDE * 40);
        assert_eq!(pace.stride(), 1);
    }

    #[test]
    fn a_slow_save_puts_off_the_next() {
        let mut pace = Pace::new(Duration::ZERO);
        assert!(pace.is_time_to_save());
        pace.saved_in(Duration::from_secs(60));
        assert!(!pace.is_time_to_save());
    }
}
